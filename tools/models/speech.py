"""Two text-to-speech models, as their publishers exported them, what to feed them and how to judge them."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tools.project import MODELS

KOKORO = "onnx-community/Kokoro-82M-v1.0-ONNX"
# The repository of each model, and the file of each of its forms there.
SPEECH_MODELS = {
    "piper": ("rhasspy/piper-voices", {"float": "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"}),
    "kokoro": (KOKORO, {"float": "onnx/model.onnx", "dynamic": "onnx/model_quantized.onnx"}),
}
SAMPLE_RATES = {"piper": 22050, "kokoro": 24000}


def speech_file(name: str, form: str) -> Path:
    return MODELS / f"{name}.{form}.onnx"


def speech_feeds(name: str, phonemes: int, seed: int = 0) -> dict[str, NDArray[Any]]:
    """Random phonemes. Piper's noise is turned off, so that engines can be compared."""
    rng = np.random.default_rng(seed)
    if name == "kokoro":
        # 43 to 68 are Kokoro's ids for a to z. A seeded style stands in for a voice's.
        style = rng.normal(0, 0.15, (1, 256)).astype(np.float32)
        ids = [0, *rng.integers(43, 69, phonemes), 0]
        return {"input_ids": np.array([ids], np.int64), "style": style, "speed": np.ones(1, np.float32)}
    # Piper marks the start and the end, and puts a blank after each phoneme.
    ids = [1, 0, *(part for phoneme in rng.integers(14, 39, phonemes) for part in (phoneme, 0)), 2]
    return {
        "input": np.array([ids], np.int64),
        "input_lengths": np.array([len(ids)], np.int64),
        "scales": np.array([0, 1, 0], np.float32),
    }


def spectrogram(sound: NDArray[Any], frames: int = 24, window: int = 512) -> NDArray[Any]:
    """Log power in equal shares of the sound, since quantization changes its phases and its length."""
    windows = np.lib.stride_tricks.sliding_window_view(sound.ravel(), window)[:: window // 4]
    power = np.abs(np.fft.rfft(windows * np.hanning(window))) ** 2
    return np.asarray(np.log([share.mean(0) + 1e-6 for share in np.array_split(power, frames)]))

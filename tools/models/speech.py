"""Two text-to-speech models, as their publishers exported them, and what to feed them."""

import shutil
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


def speech_file(name: str, form: str) -> Path:
    return MODELS / f"{name}.{form}.onnx"


def download_speech_model(name: str) -> None:
    # Tests and benchmarks read this module too, and have neither the client nor the quantizers.
    from huggingface_hub import hf_hub_download

    from tools.models.networks import record_source
    from tools.models.quantize import written_whole

    repository, files = SPEECH_MODELS[name]
    record_source(name, repository)
    for form, file in files.items():
        if not (path := speech_file(name, form)).exists():
            with written_whole(path) as scratch:
                shutil.copyfile(hf_hub_download(repository, file), scratch)


def speech_feeds(name: str, phonemes: int, seed: int = 0) -> dict[str, NDArray[Any]]:
    """Random phonemes. Piper's noise is turned off, so that engines can be compared."""
    rng = np.random.default_rng(seed)
    if name == "kokoro":
        # Its ids of the small Latin letters. A seeded style stands in for a voice's.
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

"""Whisper-tiny's decoder as optimum merges it, with one branch for the prompt and one for later tokens."""

from pathlib import Path

import numpy as np
import onnxruntime
import transformers
from onnxruntime import quantization

from tools.models.catalog import TRANSCRIBER
from tools.models.decoder import run_module
from tools.models.networks import TRANSFORMERS, record_source
from tools.models.quantize import INPUT, written_whole
from tools.models.samples import TEXT, whisper_sound
from tools.project import MODELS

SOURCE = TRANSFORMERS["whisper_encoder"]
WORDS = 20


def export(path: Path) -> None:
    """Also writes the inputs: a prompt and a text after it, with the encoder's view of a sound."""
    record_source(TRANSCRIBER.name, SOURCE)
    with written_whole(path) as scratch, written_whole(MODELS / TRANSCRIBER.inputs) as inputs:
        folder = scratch.with_name("export")
        task = "automatic-speech-recognition-with-past"
        run_module("optimum.exporters.onnx", "-m", SOURCE, "--task", task, folder)
        (folder / "decoder_model_merged.onnx").replace(scratch)

        encoder = onnxruntime.InferenceSession(folder / "encoder_model.onnx")
        (heard,) = encoder.run(None, {"input_features": whisper_sound()[INPUT]})
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder, language="english", task="transcribe")
        text = " ".join(TEXT.read_text().split()[:WORDS])
        feeds = {
            "input_ids": np.array([tokenizer(text).input_ids]),
            "encoder_hidden_states": heard,
            "use_cache_branch": np.array([False]),
        }
        for value in onnxruntime.InferenceSession(scratch).get_inputs():
            if value.name.startswith("past"):
                feeds[value.name] = np.zeros((1, value.shape[1], 0, value.shape[3]), np.float32)
        np.savez(inputs, **feeds)


def quantize(path: Path) -> None:
    with written_whole(path) as scratch:
        quantization.quantize_dynamic(
            TRANSCRIBER.file("float"),
            scratch,
            weight_type=quantization.QuantType.QInt8,
            extra_options={"EnableSubgraph": True},
        )


WRITERS = {TRANSCRIBER.file("float"): export, TRANSCRIBER.file("dynamic"): quantize}

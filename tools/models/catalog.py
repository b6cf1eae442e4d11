"""The networks of `./dev models` and their files. The benchmark reads this too, so it imports no PyTorch."""

from dataclasses import dataclass
from pathlib import Path

from tools.project import MODELS

NNCF = "nncf"
# After optimum's O2 optimization, and then dynamic quantization.
OPTIMIZED = "o2"
# Weights in 4 bits, or everything in float16, as files for transformers.js have them.
SMALL_FORMS = ("q4", "q4f16", "bnb4", "fp16")
# Only `--all-forms` makes these, and only of the classic classifiers.
RARE_FORMS = ("s8s8", "u8u8", "qoperator")


@dataclass(frozen=True)
class Network:
    name: str
    # A file of samples, stacked along the batch axis. They calibrate the quantizers too.
    inputs: str
    # The quantized forms. The first is the usual one.
    forms: tuple[str, ...]
    is_transformer: bool = False
    # Forms in ONNX Runtime's own operators or in float16, which only that engine is compared on.
    runtime_forms: tuple[str, ...] = ()

    def file(self, form: str) -> Path:
        return MODELS / f"{self.name}.{form}.onnx"


CLASSIC_CLASSIFIERS = ["resnet18", "resnet50", "mobilenetv2"]
NETWORKS = {
    network.name: network
    for network in [
        *(Network(name, "photos.npz", ("u8s8", NNCF)) for name in CLASSIC_CLASSIFIERS),
        Network("efficientnet_b0", "photos.npz", ("u8s8", NNCF)),
        Network("yolov8n", "photos_640.npz", ("u8s8", NNCF)),
        Network("minilm", "tokens.npz", ("dynamic",), is_transformer=True, runtime_forms=SMALL_FORMS),
        Network(
            "distilbert",
            "passages.npz",
            ("u8s8", "dynamic", NNCF),
            is_transformer=True,
            runtime_forms=(OPTIMIZED,),
        ),
        Network("dinov2", "photos.npz", ("u8s8", "dynamic", NNCF), is_transformer=True),
        Network("whisper_encoder", "sound.npz", ("dynamic",), is_transformer=True),
    ]
}

# Whisper-tiny's decoder. Its inputs are those of one call on a whole text.
TRANSCRIBER = Network("whisper_decoder", "transcript.npz", ("dynamic",), is_transformer=True)

DECODER = "smollm2"
DECODER_FORMS = ("genai", "nbits", "qdq", "dynamic")
# A text of a few thousand tokens.
DECODER_TOKENS = MODELS / f"{DECODER}.tokens.npy"


def decoder_file(form: str) -> Path:
    """Of one of DECODER_FORMS, "float", or "gguf" for llama.cpp."""
    if form == "genai":
        return MODELS / f"{DECODER}.genai" / "model.onnx"
    return MODELS / (f"{DECODER}.gguf" if form == "gguf" else f"{DECODER}.{form}.onnx")

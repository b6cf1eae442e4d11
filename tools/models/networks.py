"""Where each float model comes from."""

import json
import shutil
import sys
from pathlib import Path

import timm
import torch
import transformers
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError

from tools.models.detector import Detector
from tools.models.quantize import INPUT, Samples, export, written_whole
from tools.project import MODELS

CLASSIFIERS = {
    "resnet18": "resnet18.a1_in1k",
    "resnet50": "resnet50.a1_in1k",
    "mobilenetv2": "mobilenetv2_100.ra_in1k",
    "efficientnet_b0": "efficientnet_b0.ra_in1k",
}
# Only timed, never judged by their answers, so random weights will do if the hub doesn't serve them.
OPTIONAL_WEIGHTS = {"mobilenetv2", "efficientnet_b0"}
MINILM = "Xenova/all-MiniLM-L6-v2"
TRANSFORMERS = {
    "distilbert": "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    "dinov2": "facebook/dinov2-small",
    "whisper_encoder": "openai/whisper-tiny",
}


def record_source(name: str, source: str) -> None:
    path = MODELS / "sources.json"
    sources = json.loads(path.read_text()) if path.exists() else {}
    path.write_text(json.dumps(sources | {name: source}, indent=2) + "\n")


def download(name: str, repository: str, file: str, path: Path) -> None:
    with written_whole(path) as scratch:
        shutil.copyfile(hf_hub_download(repository, file), scratch)
    record_source(name, repository)


def with_random_weights(name: str, network: torch.nn.Module, samples: Samples) -> torch.nn.Module:
    """Batch norm takes its statistics from the photos, so that activations keep a realistic range."""
    record_source(name, "random weights")
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = None
            # Without this shift a random network is chaotic: it turns one-step roundings into large errors.
            torch.nn.init.ones_(module.bias)
    with torch.no_grad():
        network.train()(torch.from_numpy(samples[INPUT]))
    return network


def load_classifier(name: str, samples: Samples) -> torch.nn.Module:
    architecture = CLASSIFIERS[name]
    try:
        hf_hub_download(f"timm/{architecture}", "model.safetensors")
    except (HfHubHTTPError, LocalEntryNotFoundError):
        if name not in OPTIONAL_WEIGHTS:
            raise
        print(f"timm/{architecture} can't be downloaded: {name} gets random weights", file=sys.stderr)
        return with_random_weights(name, timm.create_model(architecture), samples)
    record_source(name, f"timm/{architecture}")
    return timm.create_model(architecture, pretrained=True)


class HiddenStates(torch.nn.Module):  # type: ignore[misc]
    """A transformer without its head. The few logits of a head would hide most errors."""

    def __init__(self, name: str) -> None:
        super().__init__()
        # Downloaded first, because transformers reports a failed download as a missing file.
        hf_hub_download(TRANSFORMERS[name], "model.safetensors")
        record_source(name, TRANSFORMERS[name])
        model = transformers.AutoModel.from_pretrained(TRANSFORMERS[name])
        self.model = model.encoder if model.config.is_encoder_decoder else model

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        return self.model(*inputs).last_hidden_state


def write_float_model(name: str, samples: Samples, path: Path) -> None:
    torch.manual_seed(0)
    if name in CLASSIFIERS:
        export(load_classifier(name, samples), samples, path)
    elif name in TRANSFORMERS:
        export(HiddenStates(name), samples, path, "last_hidden_state")
    elif name == "yolov8n":
        detector = Detector(samples[INPUT].shape[-1])
        export(with_random_weights(name, detector, samples), samples, path, "detections")
    else:
        download(name, MINILM, "onnx/model.onnx", path)

"""Writes the real models into a folder, leaving alone those that are already there."""

import argparse
import json
import shutil
import sys
import warnings
from pathlib import Path

import numpy as np
import timm
import torch
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError
from numpy.typing import NDArray
from tokenizers import Tokenizer

from tools.models import photos, quantize
from tools.project import MODELS, ROOT

CLASSIFIERS = {
    "resnet18": "resnet18.a1_in1k",
    "resnet50": "resnet50.a1_in1k",
    "mobilenetv2": "mobilenetv2_100.ra_in1k",
}
# Only timed, never judged by its answers, so random weights will do if the hub doesn't serve it.
OPTIONAL_WEIGHTS = {"mobilenetv2"}
ENCODER = "Xenova/all-MiniLM-L6-v2"
ENCODER_TOKENS = 128


def is_missing(path: Path) -> bool:
    print(f"{path.name}: {'present' if path.exists() else 'making it'}", file=sys.stderr)
    return not path.exists()


def record_source(name: str, source: str) -> None:
    path = MODELS / "sources.json"
    sources = json.loads(path.read_text()) if path.exists() else {}
    path.write_text(json.dumps(sources | {name: source}, indent=2) + "\n")


def with_random_weights(architecture: str, images: NDArray[np.float32]) -> torch.nn.Module:
    """Batch norm takes its statistics from the photos, so that activations keep a realistic range."""
    torch.manual_seed(0)
    network: torch.nn.Module = timm.create_model(architecture)
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = None
            # Without this shift a random network is chaotic: it turns one-step roundings into large errors.
            torch.nn.init.ones_(module.bias)
    with torch.no_grad():
        network.train()(torch.from_numpy(images))
    return network


def load_classifier(name: str, images: NDArray[np.float32]) -> torch.nn.Module:
    architecture = CLASSIFIERS[name]
    try:
        hf_hub_download(f"timm/{architecture}", "model.safetensors")
    except (HfHubHTTPError, LocalEntryNotFoundError):
        if name not in OPTIONAL_WEIGHTS:
            raise
        print(f"timm/{architecture} can't be downloaded: {name} gets random weights", file=sys.stderr)
        record_source(name, "random weights")
        return with_random_weights(architecture, images)
    record_source(name, f"timm/{architecture}")
    network: torch.nn.Module = timm.create_model(architecture, pretrained=True)
    return network


def write_classifier(name: str, forms: list[str], images: NDArray[np.float32]) -> None:
    source = MODELS / f"{name}.float.onnx"
    if is_missing(source):
        quantize.export(load_classifier(name, images), images, source)
    for form in forms:
        if is_missing(path := MODELS / f"{name}.{form}.onnx"):
            quantize.quantize_static(source, form, images, path)


def write_encoder() -> None:
    source = MODELS / "minilm.float.onnx"
    if is_missing(source):
        with quantize.written_whole(source) as scratch:
            shutil.copyfile(hf_hub_download(ENCODER, "onnx/model.onnx"), scratch)
        record_source("minilm", ENCODER)
    if is_missing(path := MODELS / "minilm.dynamic.onnx"):
        quantize.quantize_dynamic(source, path)
    if is_missing(path := MODELS / "tokens.npz"):
        tokenizer = Tokenizer.from_file(hf_hub_download(ENCODER, "tokenizer.json"))
        tokenizer.enable_truncation(ENCODER_TOKENS)
        ids = np.array([tokenizer.encode((ROOT / "LICENSE").read_text()).ids], dtype=np.int64)
        np.savez(path, input_ids=ids, attention_mask=np.ones_like(ids), token_type_ids=np.zeros_like(ids))


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev models", description=__doc__)
    parser.add_argument("--all-forms", action="store_true", help="also write s8s8, u8u8 and QOperator")
    forms = list(quantize.FORMS) if parser.parse_args().all_forms else ["u8s8"]
    warnings.simplefilter("ignore", DeprecationWarning)

    MODELS.mkdir(exist_ok=True)
    images = photos.write_photos(MODELS)
    photos.write_class_names(MODELS / "imagenet_classes.txt")
    try:
        for name in CLASSIFIERS:
            write_classifier(name, forms, images)
        write_encoder()
    except (HfHubHTTPError, LocalEntryNotFoundError) as error:
        sys.exit(f"error: a download from Hugging Face failed: {error}")


if __name__ == "__main__":
    main()

"""Writes the real models into models/, leaving alone the files that are already there."""

import argparse
import sys
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import torch
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError

from tools.models import decoder, photos, quantize, transcriber
from tools.models.catalog import (
    CLASSIC_CLASSIFIERS,
    DECODER,
    NETWORKS,
    NNCF,
    OPTIMIZED,
    RARE_FORMS,
    SMALL_FORMS,
    TRANSCRIBER,
    Network,
)
from tools.models.networks import MINILM, TRANSFORMERS, download, write_float_model
from tools.models.samples import MAKERS
from tools.models.speech import SPEECH_MODELS, speech_file
from tools.project import MODELS


def is_missing(path: Path) -> bool:
    print(f"{path.relative_to(MODELS)}: {'present' if path.exists() else 'making it'}", file=sys.stderr)
    return not path.exists()


def write_network(network: Network, all_forms: bool) -> None:
    if is_missing(inputs := MODELS / network.inputs):
        with quantize.written_whole(inputs) as scratch:
            np.savez(scratch, **MAKERS[network.inputs]())  # type: ignore[arg-type]
    samples = dict(np.load(inputs))
    if is_missing(source := network.file("float")):
        write_float_model(network.name, samples, source)
    if network.name == "minilm" and is_missing(tokenizer := MODELS / "minilm.tokenizer.json"):
        download(network.name, MINILM, "tokenizer.json", tokenizer)
    rare_forms = RARE_FORMS if all_forms and network.name in CLASSIC_CLASSIFIERS else ()
    for form in (*network.forms, *network.runtime_forms, *rare_forms):
        if not is_missing(path := network.file(form)):
            continue
        if form == NNCF:
            quantize.quantize_with_nncf(source, samples, path, network.is_transformer)
        elif form in SMALL_FORMS:
            quantize.shrink(source, form, path)
        elif form == OPTIMIZED:
            quantize.optimize_and_quantize(TRANSFORMERS[network.name], path)
        elif form == "dynamic":
            quantize.quantize_dynamic(source, path)
        else:
            quantize.quantize_static(
                source, form, samples, path, **quantize.STATIC_SETTINGS.get(network.name, {})
            )


def write_missing(writers: Mapping[Path, Callable[[Path], None]]) -> None:
    for path, write in writers.items():
        if is_missing(path):
            write(path)


def download_speech_model(name: str) -> None:
    repository, files = SPEECH_MODELS[name]
    for form, file in files.items():
        if is_missing(path := speech_file(name, form)):
            download(name, repository, file, path)


def main() -> None:
    names = [*NETWORKS, DECODER, TRANSCRIBER.name, *SPEECH_MODELS]
    parser = argparse.ArgumentParser(prog="./dev models", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"{', '.join(names)} (default: all)")
    parser.add_argument("--all-forms", action="store_true", help="also write s8s8, u8u8 and QOperator")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(names):
        parser.error(f"no such network: {', '.join(sorted(unknown))}")
    warnings.simplefilter("ignore", DeprecationWarning)
    warnings.simplefilter("ignore", torch.jit.TracerWarning)

    MODELS.mkdir(exist_ok=True)
    photos.write_photos(MODELS / "photos")
    photos.write_class_names(MODELS / "imagenet_classes.txt")
    try:
        for name in arguments.names or names:
            if name == DECODER:
                write_missing(decoder.WRITERS)
            elif name == TRANSCRIBER.name:
                write_missing(transcriber.WRITERS)
            elif name in SPEECH_MODELS:
                download_speech_model(name)
            else:
                write_network(NETWORKS[name], arguments.all_forms)
    except (HfHubHTTPError, LocalEntryNotFoundError) as error:
        sys.exit(f"error: a download from Hugging Face failed: {error}")


if __name__ == "__main__":
    main()

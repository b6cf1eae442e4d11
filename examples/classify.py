"""Classifies a photo with an ImageNet model."""

import argparse
import sys
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

import blocq

MEAN = np.array([0.485, 0.456, 0.406], np.float32)
DEVIATION = np.array([0.229, 0.224, 0.225], np.float32)


def prepare(path: Path) -> NDArray[np.float32]:
    """The photo's central square, scaled and normalized."""
    photo = ImageOps.exif_transpose(Image.open(path)).convert("RGB")
    square = ImageOps.fit(photo, (256, 256)).crop((16, 16, 240, 240))
    pixels = (np.asarray(square, np.float32) / 255 - MEAN) / DEVIATION
    return pixels.transpose(2, 0, 1)[np.newaxis].astype(np.float32)


def classify(model: Path, photo: Path, classes: list[str]) -> None:
    session = blocq.Session(model)
    logits = session.run(None, {session.get_inputs()[0].name: prepare(photo)})[0].ravel()
    if logits.size != len(classes):
        sys.exit(f"the model gives {logits.size} scores, but there are {len(classes)} classes")
    odds = np.exp(logits - logits.max())
    for index in np.argsort(-logits)[:5]:
        print(f"{odds[index] / odds.sum():6.1%}  {classes[index]}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("photo", type=Path)
    parser.add_argument("classes", type=Path, help="a text file with a line for each class")
    arguments = parser.parse_args()
    try:
        classify(arguments.model, arguments.photo, arguments.classes.read_text().splitlines())
    except (blocq.Error, OSError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()

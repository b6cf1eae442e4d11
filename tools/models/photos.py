"""The photos that scikit-image and scikit-learn ship, prepared as the models expect."""

from pathlib import Path

import numpy as np
import skimage.data
import sklearn.datasets
import timm.data
from numpy.typing import NDArray
from PIL import Image, ImageOps


def load_photos() -> dict[str, Image.Image]:
    pixels = {
        "cat": skimage.data.chelsea(),
        "coffee": skimage.data.coffee(),
        "astronaut": skimage.data.astronaut(),
        "rocket": skimage.data.rocket(),
        "motorcycle": skimage.data.stereo_motorcycle()[0],
        "camera": skimage.data.camera(),
        "clock": skimage.data.clock(),
        "coins": skimage.data.coins(),
        "china": sklearn.datasets.load_sample_image("china.jpg"),
        "flower": sklearn.datasets.load_sample_image("flower.jpg"),
    }
    return {name: Image.fromarray(array).convert("RGB") for name, array in pixels.items()}


def for_classifiers() -> NDArray[np.float32]:
    prepare = timm.data.create_transform(224, interpolation="bicubic")
    return np.stack([prepare(photo).numpy() for photo in load_photos().values()])


def for_detectors(size: int) -> NDArray[np.float32]:
    squares = np.stack([np.asarray(ImageOps.fit(photo, (size, size))) for photo in load_photos().values()])
    return np.ascontiguousarray(squares.transpose(0, 3, 1, 2) / 255, dtype=np.float32)


def write_photos(folder: Path) -> None:
    """Writes each photo as it is and as a classifier's input."""
    folder.mkdir(exist_ok=True)
    for (name, photo), prepared in zip(load_photos().items(), for_classifiers(), strict=True):
        photo.save(folder / f"{name}.png")
        np.save(folder / f"{name}.npy", prepared[np.newaxis])


def write_class_names(path: Path) -> None:
    info = timm.data.ImageNetInfo()
    path.write_text("".join(f"{info.index_to_description(i)}\n" for i in range(info.num_classes())))

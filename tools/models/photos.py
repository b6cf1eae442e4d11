"""The photos that scikit-image and scikit-learn ship, prepared as ImageNet classifiers expect."""

from pathlib import Path

import numpy as np
import skimage.data
import sklearn.datasets
import timm.data
from numpy.typing import NDArray
from PIL import Image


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


def write_photos(folder: Path) -> NDArray[np.float32]:
    """Writes each photo as it is and as a model input, and returns all the inputs as one batch."""
    prepare = timm.data.create_transform(224, interpolation="bicubic")
    (folder / "photos").mkdir(exist_ok=True)
    inputs = []
    for name, photo in load_photos().items():
        inputs.append(prepare(photo).numpy())
        photo.save(folder / "photos" / f"{name}.png")
        np.save(folder / "photos" / f"{name}.npy", inputs[-1][np.newaxis])
    batch = np.stack(inputs)
    np.savez(folder / "photos.npz", input=batch)
    return batch


def write_class_names(path: Path) -> None:
    info = timm.data.ImageNetInfo()
    path.write_text("".join(f"{info.index_to_description(i)}\n" for i in range(info.num_classes())))

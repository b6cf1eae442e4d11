"""Trains the demo's CNN on scikit-learn's digits, and writes it in int8 with the held-out images."""

import tempfile
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from torch import nn

from tools.models import quantize

FOLDER = Path(__file__).parent
EPOCHS = 20
BATCH = 32


def conv_block(inputs: int, outputs: int) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()]


def train(images: NDArray[np.float32], labels: NDArray[np.int64]) -> nn.Module:
    torch.manual_seed(0)
    network = nn.Sequential(
        *conv_block(1, 16),
        *conv_block(16, 32),
        nn.MaxPool2d(2),
        *conv_block(32, 32),
        nn.Flatten(),
        nn.Linear(32 * 4 * 4, 10),
    )
    optimizer = torch.optim.AdamW(network.parameters(), lr=3e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, EPOCHS)
    x, y = torch.from_numpy(images), torch.from_numpy(labels)
    for _ in range(EPOCHS):
        for rows in torch.randperm(len(x)).split(BATCH):
            optimizer.zero_grad()
            nn.functional.cross_entropy(network(x[rows]), y[rows]).backward()
            optimizer.step()
        schedule.step()
    return network


def main() -> None:
    digits = load_digits()
    images = (digits.images[:, np.newaxis] / 16).astype(np.float32)
    train_images, test_images, train_labels, test_labels = train_test_split(
        images, digits.target.astype(np.int64), test_size=0.2, random_state=0, stratify=digits.target
    )
    with tempfile.TemporaryDirectory() as scratch:
        float_model = Path(scratch) / "float.onnx"
        samples = {quantize.INPUT: train_images[:256]}
        quantize.export(train(train_images, train_labels), samples, float_model)
        quantize.quantize_static(float_model, "u8s8", samples, FOLDER / "digits.onnx")
    np.save(FOLDER / "images.npy", test_images)
    np.save(FOLDER / "labels.npy", test_labels)


if __name__ == "__main__":
    main()

"""Classifies held-out handwritten digits with a small int8 CNN, offloaded and on the fallback."""

import statistics
import sys
import timeit
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import blocq

FOLDER = Path(__file__).parent
MODEL = FOLDER / "digits.onnx"
REQUIRED_ACCURACY = 0.95


def show_partition(session: blocq.Session, shape: tuple[int, ...]) -> None:
    report = session.explain(shapes={"input": shape})
    print(f"Partition of {MODEL.name} on {report['cpu']} ({report['isa']})")
    print(f"  {len(report['nodes'])} nodes run as {len(report['layers'])} layers,", end=" ")
    print(f"with {report['offloaded_mac_share']:.0%} of multiply-accumulates offloaded\n")
    for layer in report["layers"]:
        place = "fallback" if layer["region"] in (-1, None) else f"region {layer['region']}"
        print(f"  {place:10}{layer['op']:20}{layer['output_shape']!s:20}{layer['kernel']}")


def show_digits(images: NDArray[np.float32], guesses: NDArray[np.int64]) -> None:
    shades = " .:+#"
    for rows in images[:, 0].transpose(1, 0, 2):
        print("  " + "  ".join("".join(shades[round(pixel * 4)] for pixel in row) for row in rows))
    print("  " + "  ".join(f"{f'-> {guess}':^8}" for guess in guesses))


def median_milliseconds(session: blocq.Session, images: NDArray[np.float32]) -> float:
    times = timeit.repeat(lambda: session.run(None, {"input": images}), number=1, repeat=15)
    return 1000 * statistics.median(times)


def main() -> None:
    images, labels = np.load(FOLDER / "images.npy"), np.load(FOLDER / "labels.npy")
    offloaded = blocq.Session(MODEL)
    show_partition(offloaded, images.shape)

    guesses = offloaded.run(None, {"input": images})[0].argmax(axis=1)
    print()
    show_digits(images[:10], guesses[:10])
    right = int((guesses == labels).sum())
    print(f"\nAccuracy: {right} of {len(labels)} held-out digits ({right / len(labels):.1%})")

    fast = median_milliseconds(offloaded, images)
    slow = median_milliseconds(blocq.Session(MODEL, offload=False), images)
    print(f"Time: {fast:.2f} ms offloaded, {slow:.2f} ms on the fallback ({slow / fast:.1f}x)")
    if right < REQUIRED_ACCURACY * len(labels):
        sys.exit(f"error: accuracy is below {REQUIRED_ACCURACY:.0%}")


if __name__ == "__main__":
    main()

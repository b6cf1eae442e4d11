"""Weights that are quantized in blocks, as matrices with one block in each row.

Relax dequantizes only along an axis. In this form TVM can compile such a weight alone, and Blocq's importer
recognizes it and packs it at its own width.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class BlockRows:
    #: Bytes, of shape [outputs, blocks, block size].
    codes: NDArray[Any]
    #: Both of shape [outputs, blocks].
    scales: NDArray[Any]
    zero_points: NDArray[Any]
    #: Without the last block's padding.
    inputs: int

    def has_byte_zero_points(self) -> bool:
        return np.array_equal(self.zero_points.astype(self.codes.dtype), self.zero_points)


def _unpacked(packed: NDArray[Any], bits: int, outputs: int) -> NDArray[Any]:
    """A byte for each code. The first of a packed byte is in its lowest bits."""
    shifts = np.arange(0, 8, bits, dtype=np.uint8)
    codes: NDArray[Any] = (packed.reshape(outputs, -1, 1) >> shifts) & np.uint8(2**bits - 1)
    return codes.reshape(outputs, -1)


def of_matmul_nbits(
    attributes: dict[str, Any], packed: NDArray[Any], scales: NDArray[Any], zero_points: NDArray[Any] | None
) -> BlockRows:
    outputs, inputs, bits = attributes["N"], attributes["K"], attributes.get("bits", 4)
    blocks = -(-inputs // attributes["block_size"])
    if zero_points is None:
        zero_points = np.full((outputs, blocks), 2 ** (bits - 1))
    elif zero_points.dtype == np.uint8:
        zero_points = _unpacked(zero_points, bits, outputs)[:, :blocks]
    codes = _unpacked(packed, bits, outputs).reshape(outputs, blocks, attributes["block_size"])
    return BlockRows(codes, scales.reshape(outputs, blocks), zero_points.reshape(outputs, blocks), inputs)


def of_dequantize(
    axis: int, size: int, codes: NDArray[Any], scales: NDArray[Any], zero_points: NDArray[Any] | None
) -> BlockRows:
    """Reads a matrix with blocks of `size` along `axis`, which becomes the axis of the inputs."""
    if zero_points is None:
        zero_points = np.zeros_like(scales)
    codes, scales, zero_points = (np.moveaxis(array, axis, 1) for array in (codes, scales, zero_points))
    outputs, inputs = codes.shape
    padded = np.pad(codes, [(0, 0), (0, -inputs % size)])
    return BlockRows(padded.reshape(*scales.shape, size), scales, zero_points.reshape(outputs, -1), inputs)

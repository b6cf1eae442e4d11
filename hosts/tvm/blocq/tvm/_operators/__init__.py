"""Converters to ONNX for the Relax operators that Blocq takes."""

from . import contraction, elementwise, movement, normalization, quantization, window
from .operation import CONVERTERS, DeclinedError, Operation, require

__all__ = [
    "CONVERTERS",
    "DeclinedError",
    "Operation",
    "contraction",
    "elementwise",
    "movement",
    "normalization",
    "quantization",
    "require",
    "window",
]

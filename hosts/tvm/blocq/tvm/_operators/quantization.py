"""Quantize and dequantize. Relax is looser than ONNX about the types and shapes of their parameters."""

import numpy as np

from .._graph import Value, apply, cast, constant, reshaped
from .operation import BYTES, FLOAT, DeclinedError, Operation, converts, require

_QUANTIZED = (*BYTES, "int16", "uint16")


def exactly_as(value: Value, dtype: str) -> Value:
    """A zero point in the type of the tensor that it belongs to."""
    if value.dtype == dtype:
        return value
    if value.data is None or not np.array_equal(value.data.astype(dtype), value.data):
        raise DeclinedError(f"its zero point is {value.dtype}, and may not fit {dtype}")
    return constant(value.data.astype(dtype))


def _like(parameter: Value, other: Value) -> Value:
    """One of scale and zero point, as a scalar if both are single numbers and as a vector otherwise."""
    if not parameter.is_single():
        require(parameter.rank == 1, "its scale or zero point is not a vector")
        return parameter
    if other.is_single():
        return reshaped(parameter, [])
    if parameter.data is None or not isinstance(other.shape[0], int):
        raise DeclinedError("only one of its scale and zero point is per axis")
    return constant(np.full(other.shape[0], parameter.data.item(), parameter.dtype))


def _apply_linear(name: str, op: Operation, x: Value, quantized_type: str) -> Value:
    scale, zero_point = op.tensor(1, FLOAT), exactly_as(op.tensor(2), quantized_type)
    parameters = _like(scale, zero_point), _like(zero_point, scale)
    if scale.is_single() and zero_point.is_single():
        return apply(name, x, *parameters, dtype=op.dtype)
    require(x.rank > 0, "a scalar has no axis")
    return apply(name, x, *parameters, dtype=op.dtype, axis=op.attrs.axis % x.rank)


@converts("quantize")
def _quantize(op: Operation) -> Value:
    require(op.dtype in _QUANTIZED, f"it gives {op.dtype}")
    return _apply_linear("QuantizeLinear", op, op.tensor(0, FLOAT), op.dtype)


@converts("dequantize")
def _dequantize(op: Operation) -> Value:
    x = op.tensor(0, (*_QUANTIZED, "int32"))
    require(op.dtype in FLOAT, f"it gives {op.dtype}")
    if x.dtype == "int32":
        zero_point = op.tensor(2).data
        require(zero_point is not None and not zero_point.any(), "ONNX allows int32 no zero point but 0")
        if x.data is None:
            return _scaled_sums(op, x)
    return _apply_linear("DequantizeLinear", op, x, x.dtype)


def _scaled_sums(op: Operation, sums: Value) -> Value:
    """Cast and Mul are how ONNX models scale the sums of an integer conv or matmul."""
    scale = op.tensor(1, FLOAT)
    require(scale.is_single() or sums.rank > 0, "a scalar has no axis")
    shape = [] if scale.is_single() else [-1] + [1] * (sums.rank - 1 - op.attrs.axis % sums.rank)
    return apply("Mul", cast(sums, op.dtype), reshaped(scale, shape))

"""Norms, softmax and reductions."""

from functools import reduce

import numpy as np

from .._graph import Value, apply, constant, integers, is_static, transposed
from .operation import FLOAT, WIDE, Operation, converts, ints, require

_REDUCTIONS = {"mean": "ReduceMean", "sum": "ReduceSum", "max": "ReduceMax", "min": "ReduceMin"}
_PAIRWISE = {"sum": "Add", "max": "Max", "min": "Min"}


@converts("nn.softmax", "nn.log_softmax")
def _softmax(op: Operation) -> Value:
    return apply(
        "Softmax" if op.name == "nn.softmax" else "LogSoftmax", op.tensor(0, FLOAT), axis=op.attrs.axis
    )


@converts("nn.batch_norm")
def _batch_norm(op: Operation) -> list[Value]:
    x, scale, bias, mean, variance = (op.tensor(index, FLOAT) for index in range(5))
    require(not op.attrs.training, "it is in training mode")
    require(x.rank >= 2 and is_static(mean.shape), "it has no fixed channel axis")
    scale = scale if op.attrs.scale else constant(np.ones(mean.shape), x.dtype)
    bias = bias if op.attrs.center else constant(np.zeros(mean.shape), x.dtype)
    order = [axis for axis in range(x.rank) if axis != op.attrs.axis % x.rank]
    order.insert(1, op.attrs.axis % x.rank)
    result = apply(
        "BatchNormalization", transposed(x, order), scale, bias, mean, variance, epsilon=op.attrs.epsilon
    )
    return [transposed(result, ints(np.argsort(order))), mean, variance]


@converts("nn.layer_norm")
def _layer_norm(op: Operation) -> Value:
    x, scale, bias = (op.tensor(index, FLOAT) for index in range(3))
    axes = [axis % x.rank for axis in ints(op.attrs.axes)]
    require(axes and axes == list(range(x.rank - len(axes), x.rank)), "it does not normalize the last axes")
    require(op.attrs.scale and op.attrs.center, "it has no scale or no centre")
    return apply("LayerNormalization", x, scale, bias, axis=-len(axes), epsilon=op.attrs.epsilon)


def _stacked(x: Value, axis: int) -> list[Value]:
    """The tensors that were stacked along `axis` to make `x`, if any."""
    concat = x.made_by("Concat")
    if concat is None or concat.attributes["axis"] != axis:
        return []
    parts = [part.made_by("Unsqueeze") for part in concat.inputs if part]
    found = [part.operand(0) for part in parts if part and ints(part.operand(1).data) == [axis]]
    return found if len(found) == len(parts) > 1 else []


@converts(*_REDUCTIONS)
def _reduce(op: Operation) -> Value:
    x = op.tensor(0, FLOAT if op.name == "mean" else WIDE)
    axes = (
        list(range(x.rank))
        if op.attrs.axis is None
        else sorted(axis % x.rank for axis in ints(op.attrs.axis))
    )
    require(axes, "it has no axes")
    keep = bool(op.attrs.keepdims)
    if op.name == "mean" and keep and x.rank > 3 and axes == list(range(2, x.rank)):
        return apply("GlobalAveragePool", x)
    # The frontend writes ONNX's Sum, Max and Min as a reduction over a stack.
    if op.name in _PAIRWISE and len(axes) == 1 and not keep and (parts := _stacked(x, axes[0])):
        return reduce(lambda a, b: apply(_PAIRWISE[op.name], a, b), parts)
    return apply(_REDUCTIONS[op.name], x, integers(axis - x.rank for axis in axes), keepdims=int(keep))

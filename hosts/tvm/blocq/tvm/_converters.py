"""Converts expanded nodes to Relax where TVM's frontend lacks the operator or would lose symbolic sizes.

A converter that returns None leaves the node to TVM's own.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import tvm
from tvm import relax
from tvm.relax import op

from blocq import Error

#: The operators that take a ShapeExpr without conversion to a tensor, so that its symbolic sizes are kept.
READERS_OF_SHAPES = {"Concat", "Gather", "Reshape", "Slice"}

_Attributes = dict[str, Any]


def as_tensor(shape: relax.ShapeExpr) -> relax.Expr:
    if all(isinstance(size, tvm.tirx.IntImm) for size in shape):
        return relax.const([int(size) for size in shape], "int64")
    return op.shape_to_tensor(shape)


def _range(inputs: Any, attributes: _Attributes) -> relax.Expr | None:
    """A Range whose limit is a symbolic size, such as the length of an axis."""
    start, limit, delta = inputs[:3]
    if not tvm.ir.is_prim_expr(limit) or not all(isinstance(x, tvm.ir.GenericConst) for x in (start, delta)):
        return None
    return op.arange(start.value.numpy().item(), limit, delta.value.numpy().item(), "int64")


def _attention(inputs: Any, attributes: _Attributes) -> relax.Expr:
    """FusedAttention as the importer emits it: Q, K and V heads first, factor, mask, and causal offset."""
    query, key, value, factor, mask = inputs[:5]
    scores = op.multiply(op.matmul(query, op.permute_dims(key, [0, 1, 3, 2])), factor)
    if mask is not None:
        scores = op.add(scores, mask)
    if attributes.get("causal"):
        last_keys, keys = (op.arange(0, x.ty.shape[2], 1, "int64") for x in (query, key))
        if (offset := list(inputs)[-1]) is not None:
            last_keys = op.add(last_keys, offset)
        is_seen = op.less_equal(keys, op.expand_dims(last_keys, 1))
        scores = op.where(is_seen, scores, relax.const(-np.inf, "float32"))
    return op.matmul(op.nn.softmax(scores), value)


def _mask_from_index(inputs: Any, attributes: _Attributes) -> relax.Expr:
    index, key, past = inputs[0], inputs[1], inputs[2]
    if index.ty.ndim > 1:
        is_seen = op.expand_dims(op.greater(index, relax.const(0, "int32")), [1, 2][: 4 - index.ty.ndim])
    else:
        batch, count = key.ty.shape[0], index.ty.shape[0]
        length = list(key.ty.shape)[-2] + (0 if past is None else past.ty.shape[2])
        keys = op.astype(op.arange(0, length, 1, "int64"), "int32")
        equal = tvm.sym.Analyzer().can_prove_equal
        if not any(equal(count, size) for size in (batch, 2 * batch, 3 * batch + 2)):
            raise Error(f"a mask_index of length {count} is not known to fit a batch of {batch}")

        def bounds(first: Any) -> relax.Expr:
            return op.reshape(
                op.strided_slice(index, [0], [first], [first + batch], assume_inbound=True), [batch, 1, 1, 1]
            )

        is_seen = op.less(keys, bounds(0))
        if equal(count, 2 * batch):
            is_seen = op.logical_and(is_seen, op.greater_equal(keys, bounds(batch)))
    return op.where(is_seen, relax.const(0, "float32"), relax.const(attributes["hidden"], "float32"))


CONVERTERS: dict[str, Callable[[Any, _Attributes], relax.Expr | None]] = {
    "FusedAttention": _attention,
    "MaskFromIndex": _mask_from_index,
    "Range": _range,
}

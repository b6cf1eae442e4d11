"""Rewrites operators that Blocq has kernels for, but TVM's frontend lacks, into ones that it supports."""

from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from blocq import Error

from . import _block_weights


class Scope(Protocol):
    """What a lowering may ask about the graph around its node."""

    opset: int

    def rank(self, name: str) -> int | None: ...

    def fresh_name(self, stem: str) -> str: ...

    def stored(self, name: str) -> NDArray[Any] | None: ...


def refusal(node: onnx.NodeProto, cause: str) -> Error:
    return Error(f"node {node.name or node.output[0]!r} ({node.op_type}): {cause}")


class _Rewriter:
    """Emits the nodes that replace one node."""

    def __init__(self, node: onnx.NodeProto, scope: Scope) -> None:
        self.node = node
        self.scope = scope
        self.attributes: dict[str, Any] = {
            item.name: helper.get_attribute_value(item) for item in node.attribute
        }
        self.nodes: list[onnx.NodeProto] = []

    def input(self, index: int) -> str:
        """Empty if it is left out."""
        return str(self.node.input[index]) if index < len(self.node.input) else ""

    def refuse(self, cause: str) -> Error:
        return refusal(self.node, cause)

    def emit(self, op: str, *inputs: str, **attributes: Any) -> str:
        output = self.scope.fresh_name(self.node.output[0])
        self.nodes.append(helper.make_node(op, inputs, [output], **attributes))
        return output

    def constant(self, data: Any, dtype: str) -> str:
        return self.emit("Constant", value=numpy_helper.from_array(np.asarray(data, dtype)))

    def rank(self, name: str) -> int:
        rank = self.scope.rank(name)
        if rank is None:
            raise self.refuse(f"the rank of {name!r} is unknown")
        return rank

    def stored(self, index: int) -> NDArray[Any] | None:
        """The elements of a weight's input, or None if it is left out."""
        elements = self.scope.stored(self.input(index))
        if elements is None and self.input(index):
            raise self.refuse(f"{self.input(index)!r} is not a constant")
        return elements

    def block_rows(self, read: Callable[..., _block_weights.BlockRows], first: int) -> str:
        """The matrix [outputs, inputs] whose codes, scales and zero points are the inputs from `first` on."""
        try:
            rows = read(*(self.stored(first + offset) for offset in range(3)))
        except (KeyError, ValueError) as error:
            raise self.refuse(f"its weight does not fit its attributes: {error}") from None
        outputs, blocks, size = rows.codes.shape
        if not rows.has_byte_zero_points():
            weights = (rows.codes - rows.zero_points[..., None]) * rows.scales[..., None]
            return self.constant(weights.reshape(outputs, -1)[:, : rows.inputs], rows.scales.dtype.name)
        codes = self.constant(rows.codes.reshape(-1, size), rows.codes.dtype.name)
        scales = self.constant(rows.scales.ravel(), rows.scales.dtype.name)
        zero_points = self.constant(rows.zero_points.ravel(), rows.codes.dtype.name)
        weight = self.emit("DequantizeLinear", codes, scales, zero_points, axis=0)
        weight = self.emit("Reshape", weight, self.constant([outputs, blocks * size], "int64"))
        if rows.inputs == blocks * size:
            return weight
        return self.emit("Slice", weight, *(self.constant([n], "int64") for n in (0, rows.inputs, 1)))

    def dequantize(self, index: int, **attributes: Any) -> str:
        """Dequantizes the input at `index`, whose scale and zero point follow it."""
        x, scale, zero_point = (self.input(index + offset) for offset in range(3))
        return self.emit("DequantizeLinear", x, scale, zero_point, **attributes)

    def quantize(self, x: str, index: int) -> str:
        """Quantizes `x` with the scale and zero point at `index`."""
        return self.emit("QuantizeLinear", x, self.input(index), self.input(index + 1))

    def bias(self, index: int, scale_a: str, scale_b: str) -> str:
        """An int32 bias, whose scale is the product of the operands' scales."""
        return self.emit("DequantizeLinear", self.input(index), self.emit("Mul", scale_a, scale_b), axis=-1)

    def plus(self, x: str, addend: str) -> str:
        return self.emit("Add", x, addend) if addend else x


def _conv(r: _Rewriter) -> str:
    bias = [r.bias(8, r.input(1), r.input(4))] if r.input(8) else []
    return r.quantize(r.emit("Conv", r.dequantize(0), r.dequantize(3, axis=0), *bias, **r.attributes), 6)


def _matmul(r: _Rewriter) -> str:
    def operand(index: int, axis: int) -> str:
        if r.scope.rank(r.input(index + 1)) in (None, 0, 1):
            return r.dequantize(index, axis=axis)
        # DequantizeLinear has no form for parameters that vary along batch axes too.
        x, zero_point = (r.emit("Cast", r.input(index + offset), to=TensorProto.FLOAT) for offset in (0, 2))
        return r.emit("Mul", r.emit("Sub", x, zero_point), r.input(index + 1))

    per_row = r.scope.rank(r.input(1)) == 1 and r.scope.rank(r.input(0)) not in (0, 1)
    return r.quantize(r.emit("MatMul", operand(0, -2 if per_row else -1), operand(3, -1)), 6)


def _conv_integer(r: _Rewriter) -> str:
    def centred(x: str, zero_point: str) -> str:
        x = r.emit("Cast", x, to=TensorProto.INT32)
        return r.emit("Sub", x, r.emit("Cast", zero_point, to=TensorProto.INT32)) if zero_point else x

    weight_zero = r.input(3)
    if weight_zero and r.scope.rank(weight_zero) != 0:
        weight_zero = r.emit(
            "Reshape", weight_zero, r.constant([-1] + [1] * (r.rank(r.input(1)) - 1), "int64")
        )
    return r.emit("Conv", centred(r.input(0), r.input(2)), centred(r.input(1), weight_zero), **r.attributes)


def _simplified_layer_norm(r: _Rewriter) -> str:
    x, epsilon = r.input(0), r.constant(r.attributes.get("epsilon", 1e-5), "float32")
    axis = r.attributes.get("axis", -1)
    axes = list(range(axis if axis < 0 else axis - r.rank(x), 0))
    squares = r.emit("Mul", x, x)
    if r.scope.opset < 18:
        mean = r.emit("ReduceMean", squares, axes=axes)
    else:
        mean = r.emit("ReduceMean", squares, r.constant(axes, "int64"))
    return r.emit("Mul", r.emit("Div", x, r.emit("Sqrt", r.emit("Add", mean, epsilon))), r.input(1))


def _matmul_nbits(r: _Rewriter) -> str:
    groups = r.stored(4)
    if groups is not None and not np.array_equal(
        groups, np.arange(len(groups)) // r.attributes["block_size"]
    ):
        raise r.refuse("a g_idx that reorders the blocks is not supported")
    weight = r.block_rows(partial(_block_weights.of_matmul_nbits, r.attributes), 1)
    return r.plus(r.emit("MatMul", r.input(0), r.emit("Transpose", weight, perm=[1, 0])), r.input(5))


def _dequantize_blocks(r: _Rewriter) -> str:
    if r.rank(r.input(0)) != 2:
        raise r.refuse("only a matrix can be quantized in blocks")
    axis = r.attributes.get("axis", 1) % 2
    weight = r.block_rows(partial(_block_weights.of_dequantize, axis, r.attributes["block_size"]), 0)
    return weight if axis == 1 else r.emit("Transpose", weight, perm=[1, 0])


_LOWERINGS: dict[tuple[str, str], Callable[[_Rewriter], str]] = {
    ("", "ConvInteger"): _conv_integer,
    ("", "DequantizeLinear"): _dequantize_blocks,
    ("", "QLinearConv"): _conv,
    ("", "QLinearMatMul"): _matmul,
    ("", "SimplifiedLayerNormalization"): _simplified_layer_norm,
    ("com.microsoft", "MatMulNBits"): _matmul_nbits,
}


def operator_of(node: onnx.NodeProto) -> tuple[str, str]:
    """The node's domain and type, with ONNX's own domain always empty."""
    return "" if node.domain == "ai.onnx" else node.domain, node.op_type


def is_lowered(node: onnx.NodeProto) -> bool:
    if operator_of(node) == ("", "DequantizeLinear"):
        return any(item.name == "block_size" and item.i > 0 for item in node.attribute)
    return operator_of(node) in _LOWERINGS


def lower(node: onnx.NodeProto, scope: Scope) -> list[onnx.NodeProto]:
    """The standard nodes that stand for `node`, which may be itself."""
    if not is_lowered(node):
        return [node]
    rewriter = _Rewriter(node, scope)
    result = _LOWERINGS[operator_of(node)](rewriter)
    return [*rewriter.nodes, helper.make_node("Identity", [result], node.output[:1])]

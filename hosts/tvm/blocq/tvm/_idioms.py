"""Puts back together the ONNX operators that TVM's frontend takes apart, so that Blocq can fuse them."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from ._graph import Node, Value, apply, is_constant, reshaped, same_dim, sorted_nodes, transposed

# A pattern is a name, which matches any value but the same one each time; a number; None, for an input that
# is left out; ..., for anything; or a tuple of an operator and the patterns of its inputs.
Pattern = Any
Captures = dict[str, Value]

_GELU_FACTOR = math.sqrt(2 / math.pi)
_GELU_CUBIC = ("Mul", 0.044715 * _GELU_FACTOR, ("Mul", ("Mul", "x", "x"), "x"))
_GELU_TANH = ("Tanh", ("Add", ("Mul", _GELU_FACTOR, "x"), _GELU_CUBIC))

#: Each pattern, its operator, and that operator's attributes given the numbers that the pattern named.
_ACTIVATIONS: list[tuple[Pattern, str, Callable[..., dict[str, Any]]]] = [
    (
        ("Clip", ("Add", ("Mul", "alpha", "x"), "beta"), 0, 1),
        "HardSigmoid",
        lambda alpha, beta: {"alpha": alpha, "beta": beta},
    ),
    (("Mul", "x", ("Div", ("Clip", ("Add", "x", 3), 0, 6), 6)), "HardSwish", dict),
    (("Log", ("Add", 1, ("Exp", "x"))), "Softplus", dict),
    (("Add", ("Clip", "x", 0, None), ("Softplus", ("Neg", ("Abs", "x")))), "Softplus", dict),
    (("Mul", "x", ("Tanh", ("Softplus", "x"))), "Mish", dict),
    (
        ("Add", ("Mul", "limit", ("Relu", ("Sub", 1, ("Exp", "x")))), ("Relu", "x")),
        "Elu",
        lambda limit: {"alpha": -limit},
    ),
    (("Mul", ("Mul", 0.5, "x"), ("Add", 1, _GELU_TANH)), "Gelu", lambda: {"approximate": "tanh"}),
]

_LOWEST = ("Clip", ("ReduceMin", "x", ...), None, 0)
_DYNAMIC_SCALE = ("Div", ("Sub", ("Clip", ("ReduceMax", "x", ...), 0, None), _LOWEST), 255)
_DYNAMIC_ZERO_POINT = ("Cast", ("Round", ("Clip", ("Sub", 0, ("Div", _LOWEST, "scale")), 0, 255)))


def _match(pattern: Pattern, value: Value | None, captures: Captures) -> Captures | None:
    if pattern is ...:
        return captures
    if pattern is None or value is None:
        return captures if pattern is value else None
    if isinstance(pattern, str):
        return {**captures, pattern: value} if captures.get(pattern, value) is value else None
    if not isinstance(pattern, tuple):
        number = value.scalar()
        return captures if number is not None and math.isclose(number, pattern, rel_tol=1e-7) else None
    node = value.made_by(pattern[0])
    if node is None or len(node.inputs) != len(pattern) - 1:
        return None
    for inputs in [node.inputs, node.inputs[::-1]] if node.op in ("Add", "Mul") else [node.inputs]:
        found: Captures | None = captures
        for part, operand in zip(pattern[1:], inputs, strict=True):
            found = None if found is None else _match(part, operand, found)
        if found is not None:
            return found
    return None


def _restore_activation(result: Value) -> None:
    for pattern, op, attributes in _ACTIVATIONS:
        if result.dtype == "float32" and (found := _match(pattern, result, {})):
            numbers = {name: value.scalar() for name, value in found.items() if name != "x"}
            if None not in numbers.values():
                Node(op, [found["x"]], attributes(**numbers)).define(result)
                return


def _restore_dynamic_quantize(node: Node) -> None:
    x, scale, zero_point = node.operand(0), node.operand(1), node.operand(2)
    known = {"x": x, "scale": scale}
    # Parameters of rank 0 show that both reductions are over the whole tensor.
    if zero_point.dtype != "uint8" or scale.rank or zero_point.rank:
        return
    if _match(_DYNAMIC_SCALE, scale, known) and _match(_DYNAMIC_ZERO_POINT, zero_point, known):
        Node("DynamicQuantizeLinear", [x], {}).define(node.outputs[0], scale, zero_point)


def _restore_conv_bias(result: Value, product: Value, bias: Value, uses: Counter[Value]) -> None:
    transpose = product.made_by("Transpose")
    conv = (transpose.operand(0) if transpose else product).made_by("Conv", "ConvTranspose")
    if conv is None or len(conv.inputs) > 2 or uses[product] > 1 or uses[conv.outputs[0]] > 1:
        return
    order = transpose.attributes["perm"] if transpose else list(range(product.rank))
    per_channel = [size if axis == 1 else 1 for axis, size in zip(order, product.shape, strict=True)]
    sizes = (1,) * (product.rank - bias.rank) + bias.shape
    if len(sizes) != product.rank or not all(map(same_dim, sizes, per_channel)):
        return
    if not is_constant(bias):
        return
    view = bias.made_by("Reshape")
    vector = view.operand(0) if view and view.operand(0).rank == 1 else bias
    vector = vector if vector.rank == 1 else reshaped(vector, [-1])
    fused = transposed(apply(conv.op, conv.operand(0), conv.operand(1), vector, **conv.attributes), order)
    assert fused.node is not None
    fused.node.define(result)


def _restore_softmax(result: Value, reshape: Node) -> None:
    """Up to opset 12, the frontend flattens the input to a matrix, also when the axis is the last."""
    softmax = reshape.operand(0).made_by("Softmax", "LogSoftmax")
    flatten = softmax.operand(0).made_by("Reshape") if softmax and softmax.attributes["axis"] == -1 else None
    if softmax is None or flatten is None:
        return
    x, matrix = flatten.operand(0), softmax.operand(0)
    keeps_shape = x.rank == result.rank > 0 and all(map(same_dim, x.shape, result.shape))
    if keeps_shape and matrix.rank > 0 and same_dim(x.shape[-1], matrix.shape[-1]):
        Node(softmax.op, [x], softmax.attributes).define(result)


def restore_operators(outputs: Sequence[Value]) -> None:
    """Rewrites, in place, the graph that computes `outputs`."""
    nodes = sorted_nodes(outputs)
    uses = Counter([*outputs, *(value for node in nodes for value in node.inputs if value)])
    for node in nodes:
        result = node.outputs[0]
        if node.op == "QuantizeLinear":
            _restore_dynamic_quantize(node)
        elif node.op == "Reshape":
            _restore_softmax(result, node)
        elif node.op == "Add":
            _restore_conv_bias(result, node.operand(0), node.operand(1), uses)
            if result.node is node:
                _restore_conv_bias(result, node.operand(1), node.operand(0), uses)
        _restore_activation(result)

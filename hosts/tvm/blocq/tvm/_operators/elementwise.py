"""Activations, arithmetic, comparisons and casts."""

import numpy as np

from .._graph import Value, apply, cast, constant, reshaped
from .operation import ALL_TYPES, FLOAT, NUMBERS, WIDE, Operation, converts, number_as, require

_UNARY = {
    "abs": ("Abs", WIDE),
    "ceil": ("Ceil", FLOAT),
    "erf": ("Erf", FLOAT),
    "exp": ("Exp", FLOAT),
    "floor": ("Floor", FLOAT),
    "log": ("Log", FLOAT),
    "logical_not": ("Not", ("bool",)),
    "negative": ("Neg", WIDE),
    "nn.gelu": ("Gelu", FLOAT),
    "nn.relu": ("Relu", (*FLOAT, "int8", "int32")),
    "round": ("Round", FLOAT),
    "sigmoid": ("Sigmoid", FLOAT),
    "sqrt": ("Sqrt", FLOAT),
    "tanh": ("Tanh", FLOAT),
}
_BINARY = {
    "add": ("Add", WIDE),
    "divide": ("Div", FLOAT),
    "equal": ("Equal", WIDE),
    "greater": ("Greater", WIDE),
    "greater_equal": ("GreaterOrEqual", WIDE),
    "less": ("Less", WIDE),
    "less_equal": ("LessOrEqual", WIDE),
    "multiply": ("Mul", WIDE),
    "power": ("Pow", FLOAT),
    "subtract": ("Sub", WIDE),
}
#: Past this, log(1 + exp(x)) is x in float32, so Relax's switch to x changes nothing.
_SOFTPLUS_IS_LINEAR = 17.0


@converts(*_UNARY)
def _unary(op: Operation) -> Value:
    name, dtypes = _UNARY[op.name]
    return apply(name, op.tensor(0, dtypes))


@converts(*_BINARY)
def _binary(op: Operation) -> Value:
    name, dtypes = _BINARY[op.name]
    return apply(name, op.tensor(0, dtypes), op.tensor(1, dtypes), dtype=op.dtype)


@converts("maximum", "minimum")
def _extreme(op: Operation) -> Value:
    """With a scalar constant operand these become Clip, which Blocq fuses."""
    x, bound = op.tensor(0, NUMBERS), op.tensor(1, NUMBERS)
    if bound.scalar() is None:
        x, bound = bound, x
    if bound.scalar() is None:
        return apply("Max" if op.name == "maximum" else "Min", bound, x)
    if op.name == "maximum":
        return apply("Clip", x, bound, None)
    if (lower := x.made_by("Clip")) and lower.inputs[2] is None:
        return apply("Clip", lower.operand(0), lower.inputs[1], bound)
    return apply("Clip", x, None, bound)


@converts("clip")
def _clip(op: Operation) -> Value:
    x, bounds = op.tensor(0, NUMBERS), op.args[1:]
    require(all(isinstance(bound, int | float) for bound in bounds), "a bound is not a constant")
    require(bounds[0] <= bounds[1], "its bounds are in the wrong order")
    return apply("Clip", x, *(number_as(bound, x.dtype) for bound in bounds))


@converts("square")
def _square(op: Operation) -> Value:
    x = op.tensor(0, WIDE)
    return apply("Mul", x, x)


@converts("rsqrt")
def _reciprocal_root(op: Operation) -> Value:
    return apply("Reciprocal", apply("Sqrt", op.tensor(0, FLOAT)))


@converts("nn.gelu_tanh")
def _gelu_tanh(op: Operation) -> Value:
    return apply("Gelu", op.tensor(0, FLOAT), approximate="tanh")


@converts("nn.silu")
def _swish(op: Operation) -> Value:
    x = op.tensor(0, FLOAT)
    return apply("Mul", x, apply("Sigmoid", x))


@converts("nn.leakyrelu")
def _leaky_relu(op: Operation) -> Value:
    return apply("LeakyRelu", op.tensor(0, FLOAT), alpha=float(op.attrs.alpha))


@converts("nn.prelu")
def _parametric_relu(op: Operation) -> Value:
    x, slope = op.tensor(0, FLOAT), op.tensor(1, FLOAT)
    return apply("PRelu", x, reshaped(slope, [-1] + [1] * (x.rank - 1 - op.attrs.axis % x.rank)))


@converts("nn.softplus")
def _softplus(op: Operation) -> Value:
    x = op.tensor(0, FLOAT)
    require(op.attrs.threshold >= _SOFTPLUS_IS_LINEAR, f"its threshold is {op.attrs.threshold}")
    if op.attrs.beta == 1:
        return apply("Softplus", x)
    beta = constant(op.attrs.beta, x.dtype)
    return apply("Div", apply("Softplus", apply("Mul", x, beta)), beta)


# TVM's ONNX frontend wraps each bound of a Clip in where(isnan(bound), ...). Folding these two finds the
# number again.
@converts("isnan")
def _is_nan(op: Operation) -> Value:
    x = op.tensor(0, FLOAT)
    return apply("IsNaN", x, dtype="bool") if x.data is None else constant(np.isnan(x.data))


@converts("where")
def _where(op: Operation) -> Value:
    condition, x, y = op.tensor(0, ("bool",)), op.tensor(1, NUMBERS), op.tensor(2, NUMBERS)
    if condition.data is not None and x.data is not None and y.data is not None:
        return constant(np.where(condition.data, x.data, y.data))
    return apply("Where", condition, x, y, dtype=op.dtype)


@converts("astype")
def _cast(op: Operation) -> Value:
    return cast(op.tensor(0, ALL_TYPES), op.dtype)

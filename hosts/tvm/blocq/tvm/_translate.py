"""Turns Relax expressions into the values of an ONNX graph."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import tvm
from tvm import relax
from tvm.ir import prim

from ._graph import Dim, Value, apply, constant, integers, is_static
from ._operators import CONVERTERS, DeclinedError, Operation, require
from ._operators.operation import ALL_TYPES

#: A region lists its constants in this attribute, and its body fetches each with a call to WEIGHT_FUNCTION.
#: RunCodegen would put those that it found in the body into the exported library a second time.
WEIGHTS_ATTRIBUTE = "blocq.weights"
WEIGHT_FUNCTION = "blocq.weight"

_SIZE_OPERATORS = {
    prim.Add: "Add",
    prim.Sub: "Sub",
    prim.Mul: "Mul",
    prim.FloorMod: "Mod",
    prim.Min: "Min",
    prim.Max: "Max",
}
_CPU = 1  # kDLCPU


def operator_name(expr: Any) -> str | None:
    """Such as "nn.conv2d", if `expr` calls one of Relax's operators."""
    if isinstance(expr, relax.Call) and isinstance(expr.op, tvm.ir.Op):
        return str(expr.op.name).removeprefix("relax.")
    return None


def dim_of(expr: Any) -> Dim:
    return int(expr) if isinstance(expr, prim.IntImm) else expr


def described(ty: Any) -> Value:
    """A value of this Relax type, with no producer yet."""
    require(isinstance(ty, relax.TensorType), "an argument or result is not a tensor")
    require(isinstance(ty.shape, relax.ShapeExpr), "a tensor's shape is unknown")
    require(str(ty.dtype) in ALL_TYPES, f"a tensor is {ty.dtype}")
    require(
        ty.vdevice is None or ty.vdevice.target.get_target_device_type() == _CPU, "a tensor is not on the CPU"
    )
    return Value(str(ty.dtype), tuple(map(dim_of, ty.shape.values)))


class Translator:
    """Translates bindings in order. A variable that it has not seen stands for an input."""

    def __init__(self, weights: Sequence[Any] = ()) -> None:
        self._weights = weights
        self._known: dict[Any, Any] = {}
        #: Each symbolic size, as a vector of one int64.
        self._sizes: dict[Any, Value] = {}

    def inputs_for(self, parameter: Any) -> list[Value]:
        """The graph's inputs for one parameter of a region.

        A symbolic size becomes an empty tensor of shape [0, size]. Blocq plans by the shapes of its inputs,
        so it knows such a size while planning, which it would not if the size came as data.
        """
        if isinstance(parameter.ty, relax.TensorType):
            value = self.expression(parameter)
            self._bind(parameter, value)
            return [value]
        sizes = self.expression(parameter) if isinstance(parameter.ty, relax.ShapeType) else [parameter]
        inputs = [Value("uint8", (0, size), f"{parameter.name}_{index}") for index, size in enumerate(sizes)]
        for value in inputs:
            self._learn_sizes(value.shape, value)
        return inputs

    def body(self, function: Any) -> Any:
        for block in function.body.blocks:
            for binding in block.bindings:
                self.binding(binding)
        return self.expression(function.body.body)

    def binding(self, binding: Any) -> None:
        require(isinstance(binding, relax.VarBinding), "it is a match_cast")
        result = self.expression(binding.value)
        if isinstance(result, Value):
            result.name = result.name or binding.var.name
        self._known[binding.var] = result

    def expression(self, expr: Any) -> Any:
        """A Value for a tensor, a list for a tuple or a shape, and a float or a Dim for a number."""
        if isinstance(expr, prim.FloatImm):
            return float(expr.value)
        if tvm.ir.is_prim_expr(expr):
            return dim_of(expr)
        if isinstance(expr.ty, relax.ShapeType):
            require(expr.ty.values is not None, "a shape is unknown")
            return [dim_of(size) for size in expr.ty.values]
        if isinstance(expr, relax.Var | tvm.ir.GenericConst):
            return self._leaf(expr)
        if isinstance(expr, relax.Tuple):
            return [self.expression(field) for field in expr.fields]
        if isinstance(expr, relax.TupleGetItem):
            return self.expression(expr.tuple_value)[expr.index]
        if isinstance(expr, relax.Function):
            return expr
        require(isinstance(expr, relax.Call), f"it is a {type(expr).__name__}")
        return self._call(expr)

    def _leaf(self, expr: Any) -> Any:
        if expr not in self._known:
            value = described(expr.ty)
            if isinstance(expr, relax.Var):
                self._known[expr] = replace(value, name=expr.name)
            else:
                self._known[expr] = constant(expr.value.numpy())
        return self._known[expr]

    def _call(self, call: Any) -> Any:
        name = operator_name(call)
        if name is None:
            return self._inline(self._known.get(call.op, call.op), call.args)
        if name == "call_pure_packed" and getattr(call.args[0], "global_symbol", None) == WEIGHT_FUNCTION:
            return self._leaf(self._weights[int(call.args[1])])
        require(name in CONVERTERS, "Blocq does not take this operator")
        is_tuple = isinstance(call.ty, relax.TupleType)
        declared = [described(ty) for ty in (call.ty.fields if is_tuple else [call.ty])]
        args = [self.expression(arg) for arg in call.args]
        result = CONVERTERS[name](
            Operation(name, args, call.attrs, declared[0].dtype, declared[0].shape, self._vector)
        )
        for value, expected in zip(result if isinstance(result, list) else [result], declared, strict=True):
            value.shape = expected.shape
        return result

    def _inline(self, function: Any, args: Sequence[Any]) -> Any:
        """FuseOpsByPattern wraps each match in a local function."""
        require(isinstance(function, relax.Function), "it calls a function")
        for parameter, argument in zip(function.params, [self.expression(arg) for arg in args], strict=True):
            self._bind(parameter, argument)
        return self.body(function)

    def _bind(self, parameter: Any, argument: Any) -> None:
        self._known[parameter] = argument
        if isinstance(parameter.ty, relax.TensorType):
            self._learn_sizes(described(parameter.ty).shape, argument)
        elif isinstance(parameter.ty, relax.ShapeType):
            for size, given in zip(parameter.ty.values, argument, strict=True):
                if tvm.ir.is_prim_var(size):
                    self._sizes[size] = self._size(given)
        elif tvm.ir.is_prim_var(parameter):
            self._sizes[parameter] = self._size(argument)

    def _learn_sizes(self, shape: Sequence[Dim], tensor: Value) -> None:
        for axis, size in enumerate(shape):
            if tvm.ir.is_prim_var(size):
                self._sizes[size] = apply("Shape", tensor, dtype="int64", start=axis, end=axis + 1)

    def _vector(self, sizes: Sequence[Dim]) -> Value:
        if is_static(sizes):
            return integers(sizes)
        return apply("Concat", *map(self._size, sizes), axis=0)

    def _size(self, size: Dim) -> Value:
        size = dim_of(size)
        if isinstance(size, int):
            return integers([size])
        if tvm.ir.is_prim_var(size) and str(size.ty) == "int64":
            return self._sizes.setdefault(size, Value("int64", (1,), size.name))
        if type(size) in _SIZE_OPERATORS:
            return apply(_SIZE_OPERATORS[type(size)], self._size(size.a), self._size(size.b))
        if isinstance(size, prim.FloorDiv):
            a, b = self._size(size.a), self._size(size.b)
            return apply("Div", apply("Sub", a, apply("Mod", a, b)), b)  # ONNX's Div rounds toward zero.
        raise DeclinedError(f"ONNX cannot compute the size {size}")

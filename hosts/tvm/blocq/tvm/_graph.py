"""An ONNX graph that needs no ONNX package. A value knows its producer, so unused nodes drop out."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import numpy.typing as npt

#: An int, or one of TVM's symbolic expressions.
Dim = Any


@dataclass(eq=False)
class Value:
    """A tensor: a constant if it has data, an input if it has neither data nor a node."""

    dtype: str
    #: Known for constants and for whatever a Relax variable names. Empty for the steps in between.
    shape: tuple[Dim, ...] = ()
    name: str = ""
    data: npt.NDArray[Any] | None = None
    node: Node | None = None

    @property
    def rank(self) -> int:
        return len(self.shape)

    def made_by(self, *ops: str) -> Node | None:
        return self.node if self.node is not None and self.node.op in ops else None

    def scalar(self) -> float | None:
        """The number that this is, if it is a constant of rank 0."""
        return float(self.data) if self.data is not None and self.data.ndim == 0 else None

    def is_single(self) -> bool:
        """Whether this has one element."""
        return all(same_dim(dim, 1) for dim in self.shape)


@dataclass(eq=False)
class Node:
    op: str
    #: None stands for an optional input that is left out.
    inputs: list[Value | None]
    attributes: dict[str, Any]
    outputs: list[Value] = field(default_factory=list)

    def operand(self, index: int) -> Value:
        value = self.inputs[index]
        assert value is not None
        return value

    def define(self, *outputs: Value) -> None:
        """Makes this node the producer of values, in place of any that they had."""
        self.outputs = list(outputs)
        for output in outputs:
            output.node = self


def same_dim(a: Dim, b: Dim) -> bool:
    """Whether two sizes are plainly equal. `==` on a symbolic size would build an expression."""
    if isinstance(a, int) or isinstance(b, int):
        return isinstance(a, int) and isinstance(b, int) and a == b
    return bool(a.same_as(b))


def is_static(shape: Iterable[Dim]) -> bool:
    return all(isinstance(dim, int) for dim in shape)


def constant(data: npt.ArrayLike, dtype: str | None = None) -> Value:
    array = np.asarray(data, dtype)
    return Value(array.dtype.name, array.shape, data=array)


def integers(numbers: Iterable[int]) -> Value:
    return constant(list(numbers), "int64")


def apply(op: str, first: Value, *rest: Value | None, dtype: str | None = None, **attributes: Any) -> Value:
    """The one output of a new node. Its type is the first input's unless given."""
    output = Value(dtype or first.dtype)
    Node(op, [first, *rest], attributes).define(output)
    return output


def cast(value: Value, dtype: str) -> Value:
    return value if value.dtype == dtype else apply("Cast", value, dtype=dtype, to=np.dtype(dtype))


def reshaped(value: Value, shape: Sequence[int]) -> Value:
    """`value`, whose shape must be known, under another shape. One size may be -1."""
    if value.data is not None:
        return value if value.shape == tuple(shape) else constant(value.data.reshape(shape))
    if value.rank == len(shape) and all(map(same_dim, value.shape, shape)):
        return value
    return apply("Reshape", value, integers(shape))


def transposed(value: Value, order: Sequence[int]) -> Value:
    if list(order) == sorted(order):
        return value
    result = apply("Transpose", value, perm=list(order))
    result.shape = tuple(value.shape[axis] for axis in order) if value.shape else ()
    return result


def is_constant(value: Value) -> bool:
    """Whether `value` depends on no input."""
    sources = [value, *(source for node in sorted_nodes([value]) for source in node.inputs if source)]
    return all(source.node is not None or source.data is not None for source in sources)


def sorted_nodes(outputs: Sequence[Value]) -> list[Node]:
    """The nodes that `outputs` need, each after its inputs' nodes."""
    order: list[Node] = []
    seen: set[Node] = set()
    # A stack of its own, since models are deeper than Python's recursion limit.
    stack = [(output.node, False) for output in reversed(outputs) if output.node is not None]
    while stack:
        node, ready = stack.pop()
        if ready:
            order.append(node)
        elif node not in seen:
            seen.add(node)
            stack.append((node, True))
            stack += [
                (value.node, False) for value in reversed(node.inputs) if value and value.node is not None
            ]
    return order

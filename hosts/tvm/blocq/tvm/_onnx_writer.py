"""Writes a region's graph as an ONNX model."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
import tvm
from onnx import helper, numpy_helper

from ._graph import Dim, Node, Value, apply, sorted_nodes

_OPSET = 21
_IR_VERSION = 10


class _Names:
    """Gives each object a name of its own. Relax's names are only hints, and may repeat."""

    def __init__(self) -> None:
        self._names: dict[Any, str] = {}
        self._taken: set[str] = set()

    def of(self, item: Any, hint: str) -> str:
        if item not in self._names:
            name = hint or "value"
            while name in self._taken:
                name = f"{hint}_{len(self._taken)}" if name == hint else f"{name}_"
            self._taken.add(name)
            self._names[item] = name
        return self._names[item]


def _element_type(dtype: Any) -> int:
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


def _value_info(name: str, value: Value, symbols: _Names) -> onnx.ValueInfoProto:
    def declared(size: Dim) -> int | str | None:
        if isinstance(size, int):
            return size
        return symbols.of(size, size.name) if tvm.ir.is_prim_var(size) else None

    return helper.make_tensor_value_info(
        name, _element_type(value.dtype), [declared(size) for size in value.shape]
    )


def _node(node: Node, names: _Names) -> onnx.NodeProto:
    outputs = [names.of(value, value.name or node.op.lower()) for value in node.outputs]
    inputs = [
        names.of(value, value.name or f"{outputs[0]}.{index}") if value else ""
        for index, value in enumerate(node.inputs)
    ]
    while not inputs[-1]:
        inputs.pop()
    attributes: dict[str, Any] = {
        key: _element_type(it) if isinstance(it, np.dtype) else it for key, it in node.attributes.items()
    }
    return helper.make_node(node.op, inputs, outputs, name=outputs[0], **attributes)


def _distinct_results(outputs: Sequence[Value]) -> list[Value]:
    """Each output of an ONNX graph needs a node and a name of its own."""
    results: list[Value] = []
    for value in outputs:
        results.append(value if value.node and value not in results else apply("Identity", value))
        results[-1].shape = value.shape
    return results


def write_model(name: str, inputs: Sequence[Value], outputs: Sequence[Value]) -> bytes:
    names, symbols = _Names(), _Names()
    outputs = _distinct_results(outputs)
    model = helper.make_model(
        helper.make_graph([], name, [], []),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
    )
    graph = model.graph
    graph.input.extend(_value_info(names.of(value, value.name), value, symbols) for value in inputs)
    nodes = sorted_nodes(outputs)
    graph.node.extend(_node(node, names) for node in nodes)
    for value in dict.fromkeys(value for node in nodes for value in node.inputs if value):
        if value.data is not None:
            graph.initializer.append(numpy_helper.from_array(value.data, names.of(value, "")))
    graph.output.extend(_value_info(names.of(value, ""), value, symbols) for value in outputs)
    return bytes(model.SerializeToString())

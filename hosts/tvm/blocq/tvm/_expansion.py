"""Expands ONNX Runtime's operators into standard ones, through Blocq's own importer."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Protocol

import onnx
from onnx import helper, numpy_helper

from . import _lowering, _runtime
from ._converters import CONVERTERS

_OPSETS = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
_RESOLVED_BY_RANK = {"ChannelTranspose", "HeadsFirst", "MatrixTranspose"}


class Scope(_lowering.Scope, Protocol):
    def declaration(self, name: str) -> onnx.ValueInfoProto:
        """The value's type and rank."""

    def is_read(self, name: str) -> bool: ...


def is_expanded(node: onnx.NodeProto) -> bool:
    return _runtime.expands(*_lowering.operator_of(node))


def _model_of(node: onnx.NodeProto, outputs: list[str], scope: Scope) -> onnx.ModelProto:
    """A model of the node alone. Weights become inputs, to avoid copies; int64 constants are embedded."""
    graph = onnx.GraphProto(
        node=[node], output=[helper.make_empty_tensor_value_info(name) for name in outputs]
    )
    graph.node[0].name = node.name or node.output[0]
    for name in filter(None, dict.fromkeys(node.input)):
        declaration = scope.declaration(name)
        sizes = (
            scope.stored(name) if declaration.type.tensor_type.elem_type == onnx.TensorProto.INT64 else None
        )
        if sizes is None:
            graph.input.append(declaration)
        else:
            graph.initializer.append(numpy_helper.from_array(sizes, name))
    return helper.make_model(graph, opset_imports=_OPSETS)


def expand(node: onnx.NodeProto, scope: Scope) -> Iterator[tuple[onnx.NodeProto, int]]:
    """The nodes that stand for `node`, each with its opset."""
    outputs = [name for name in node.output if name and scope.is_read(name)]
    if not outputs:
        return
    model = _model_of(node, outputs, scope)
    graph = onnx.GraphProto.FromString(_runtime.expand(model.SerializeToString()))
    names = defaultdict(lambda: scope.fresh_name(outputs[0]), {"": ""})
    names.update(
        (inner.name, outer.name) for inner, outer in zip(graph.input, model.graph.input, strict=True)
    )
    for part in graph.node:
        if part.domain == "blocq" and part.op_type not in CONVERTERS:
            needs_rank = part.op_type in _RESOLVED_BY_RANK
            raise _lowering.refusal(
                node, "an input's rank is unknown" if needs_rank else "TVM has no form of it"
            )
        part.input[:] = [names[name] for name in part.input]
        part.output[:] = [names[name] for name in part.output]
        yield part, int(part.metadata_props[0].value)
    for inner, name in zip(graph.output, outputs, strict=True):
        yield helper.make_node("Identity", [names[inner.name]], [name]), scope.opset

"""TVM's ONNX importer, made to lower each node that it lacks just before it converts it.

By then TVM has worked out the ranks of the node's inputs. Those that the model declares may be stale.
"""

from collections.abc import Iterable
from types import SimpleNamespace
from typing import Any

import onnx
import tvm
from numpy.typing import NDArray
from onnx import numpy_helper
from tvm import relax
from tvm.relax.frontend.onnx import onnx_frontend

from ._lowering import is_lowered, lower

_BYTES_OF_NIBBLES: dict[int, str] = {onnx.TensorProto.INT4: "int8", onnx.TensorProto.UINT4: "uint8"}


def _in_bytes(tensor: onnx.TensorProto) -> onnx.TensorProto:
    """TVM has no constants of 4 bits."""
    if tensor.data_type not in _BYTES_OF_NIBBLES:
        return tensor
    return numpy_helper.from_array(
        numpy_helper.to_array(tensor).astype(_BYTES_OF_NIBBLES[tensor.data_type]), tensor.name
    )


def _graphs_in(graph: onnx.GraphProto) -> list[onnx.GraphProto]:
    graphs = [graph]
    for outer in graphs:
        graphs += [item.g for node in outer.node for item in node.attribute if item.HasField("g")]
    return graphs


def _with_nodes(graph: onnx.GraphProto, nodes: Iterable[onnx.NodeProto]) -> SimpleNamespace:
    """Stands in for the graph. TVM takes its nodes one by one, so they can come from a generator."""
    return SimpleNamespace(node=nodes, initializer=graph.initializer, input=graph.input, output=graph.output)


class _Importer(onnx_frontend.ONNXGraphImporter):  # type: ignore[misc]
    opset: int

    def __init__(self, model: onnx.ModelProto, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._taken_names: set[str] = set()
        self._stored: dict[str, onnx.TensorProto] = {}
        for graph in _graphs_in(model.graph):
            self._stored.update((item.name, item) for item in graph.initializer)
            constants = [node for node in graph.node if node.op_type == "Constant"]
            self._stored.update(
                (node.output[0], item.t)
                for node in constants
                for item in node.attribute
                if item.name == "value"
            )
            self._taken_names.update(item.name for item in [*graph.input, *graph.initializer])
            self._taken_names.update(name for node in graph.node for name in node.output)

    def rank(self, name: str) -> int | None:
        kind = getattr(self._nodes.get(name), "ty", None)
        return int(kind.ndim) if isinstance(kind, relax.TensorType) and kind.ndim >= 0 else None

    def stored(self, name: str) -> NDArray[Any] | None:
        return numpy_helper.to_array(_in_bytes(self._stored[name])) if name in self._stored else None

    def fresh_name(self, stem: str) -> str:
        name = f"{stem}/{len(self._taken_names)}"
        while name in self._taken_names:
            name += "_"
        self._taken_names.add(name)
        return name

    def _lowered(self, graph: onnx.GraphProto) -> SimpleNamespace:
        return _with_nodes(graph, (new for node in graph.node for new in lower(node, self)))

    def _check_for_unsupported_ops(self, graph: onnx.GraphProto) -> None:
        super()._check_for_unsupported_ops(
            _with_nodes(graph, [node for node in graph.node if not is_lowered(node)])
        )

    def _construct_nodes(self, graph: onnx.GraphProto) -> None:
        super()._construct_nodes(self._lowered(graph))

    def _convert_subgraph(self, builder: Any, graph: onnx.GraphProto) -> Any:
        return super()._convert_subgraph(builder, self._lowered(graph))


def needs_lowering(model: onnx.ModelProto) -> bool:
    return any(is_lowered(node) for graph in _graphs_in(model.graph) for node in graph.node)


def import_lowered(
    model: onnx.ModelProto,
    shape_dict: dict[str, list[Any]] | None = None,
    dtype_dict: str | dict[str, str] | None = "float32",
    opset: int | None = None,
    keep_params_in_input: bool = False,
    sanitize_input_names: bool = True,
) -> tvm.IRModule:
    """Takes the arguments of TVM's `from_onnx`."""
    if opset is None:
        opset = next((item.version for item in model.opset_import if item.domain in ("", "ai.onnx")), 1)
    importer = _Importer(model, shape_dict, dtype_dict, keep_params_in_input, sanitize_input_names)
    graph = _with_nodes(model.graph, model.graph.node)
    graph.initializer = [_in_bytes(tensor) for tensor in graph.initializer]
    return importer.from_onnx(graph, opset)

"""TVM's ONNX importer, made to lower each node that it lacks just before it converts it.

By then TVM has worked out the ranks of the node's inputs. Those that the model declares may be stale.
"""

from collections.abc import Iterable, Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np
import onnx
import tvm
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from tvm import relax
from tvm.relax.frontend.onnx import onnx_frontend

from ._converters import CONVERTERS, READERS_OF_SHAPES, as_tensor
from ._expansion import expand, is_expanded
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


def _is_replaced(node: onnx.NodeProto) -> bool:
    return is_expanded(node) or is_lowered(node)


def _with_nodes(graph: onnx.GraphProto, nodes: Iterable[onnx.NodeProto]) -> SimpleNamespace:
    """Stands in for the graph. TVM takes its nodes one by one, so they can come from a generator."""
    return SimpleNamespace(node=nodes, initializer=graph.initializer, input=graph.input, output=graph.output)


class _Importer(onnx_frontend.ONNXGraphImporter):  # type: ignore[misc]
    opset: int

    def __init__(self, model: onnx.ModelProto, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._taken_names: set[str] = set()
        self._read_names: set[str] = set()
        self._is_expanding = False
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
            self._read_names.update(name for node in graph.node for name in node.input)
            self._read_names.update(item.name for item in graph.output)

    def rank(self, name: str) -> int | None:
        kind = getattr(self._nodes.get(name), "ty", None)
        return int(kind.ndim) if isinstance(kind, relax.TensorType) and kind.ndim >= 0 else None

    def declaration(self, name: str) -> onnx.ValueInfoProto:
        kind, rank = self._nodes[name].ty, self.rank(name)
        # A value that is not a tensor in TVM is a shape or one of its sizes, and so int64.
        dtype = np.dtype(str(kind.dtype) if isinstance(kind, relax.TensorType) else "int64")
        shape = None if rank is None else [None] * rank
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), shape)

    def is_read(self, name: str) -> bool:
        return name in self._read_names

    def stored(self, name: str) -> NDArray[Any] | None:
        return numpy_helper.to_array(_in_bytes(self._stored[name])) if name in self._stored else None

    def fresh_name(self, stem: str) -> str:
        name = f"{stem}/{len(self._taken_names)}"
        while name in self._taken_names:
            name += "_"
        self._taken_names.add(name)
        return name

    def _lowered(self, graph: onnx.GraphProto) -> SimpleNamespace:
        steps = (self._expanded(node) if is_expanded(node) else lower(node, self) for node in graph.node)
        return _with_nodes(graph, (new for step in steps for new in step))

    def _expanded(self, node: onnx.NodeProto) -> Iterator[onnx.NodeProto]:
        """TVM converts each node before it takes the next, so it reads each by that node's own opset."""
        model_opset, self._is_expanding = self.opset, True
        for part, opset in expand(node, self):
            self.opset = opset
            if part.op_type not in READERS_OF_SHAPES:
                part.input[:] = [self._name_of_tensor(name) for name in part.input]
            yield from lower(part, self)
        self.opset, self._is_expanding = model_opset, False

    def _name_of_tensor(self, name: str) -> str:
        """TVM refuses a shape as the input of most operators."""
        if not isinstance(self._nodes.get(name), relax.ShapeExpr):
            return name
        tensor = self.fresh_name(name)
        self._nodes[tensor] = self.bb.normalize(as_tensor(self._nodes[name]))
        return tensor

    def _convert_operator(self, op_type: str, inputs: Any, attributes: dict[str, Any], opset: int) -> Any:
        convert = CONVERTERS.get(op_type) if self._is_expanding else None
        result = convert(inputs, attributes) if convert else None
        if result is None:
            return super()._convert_operator(op_type, inputs, attributes, opset)
        return self.bb.normalize(result)

    def _check_for_unsupported_ops(self, graph: onnx.GraphProto) -> None:
        super()._check_for_unsupported_ops(
            _with_nodes(graph, [node for node in graph.node if not _is_replaced(node)])
        )

    def _construct_nodes(self, graph: onnx.GraphProto) -> None:
        super()._construct_nodes(self._lowered(graph))

    def _convert_subgraph(self, builder: Any, graph: onnx.GraphProto) -> Any:
        return super()._convert_subgraph(builder, self._lowered(graph))


def needs_lowering(model: onnx.ModelProto) -> bool:
    return any(_is_replaced(node) for graph in _graphs_in(model.graph) for node in graph.node)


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

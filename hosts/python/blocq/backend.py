"""ONNX's backend API. Unlike the rest of the package, this module needs `onnx`.

outputs = blocq.backend.prepare(onnx.load("model.onnx")).run([array])
"""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend import base

from blocq._core import Error
from blocq._session import Session

__all__ = ["Backend", "BackendRep", "is_compatible", "prepare", "run_model", "run_node", "supports_device"]

# ONNX's test runner hands a case's tolerances to prepare().
_NOT_OPTIONS = ("rtol", "atol")


class BackendRep(base.BackendRep):
    """A prepared model."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self._input_names = [value.name for value in session.get_inputs()]
        self._outputs = base.namedtupledict("Outputs", [value.name for value in session.get_outputs()])

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes a mapping, a list in input order, or one array. Outputs index by position or name."""
        return self._outputs(*self.session.run(None, _by_name(self._input_names, inputs)))


class Backend(base.Backend):
    """Keyword arguments are those of `blocq.Session`."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU"

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        try:
            cls.prepare(model, device, **kwargs)
        except Error:
            return False
        return True

    @classmethod
    def prepare(
        cls, model: onnx.ModelProto | bytes | str | os.PathLike[str], device: str = "CPU", **kwargs: Any
    ) -> BackendRep:
        if not cls.supports_device(device):
            raise Error(f"device {device!r} is not supported: Blocq runs on the CPU")
        options = {name: value for name, value in kwargs.items() if name not in _NOT_OPTIONS}
        source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
        return BackendRep(Session(source, **options))

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """`opset_version` defaults to the newest. `outputs_info` is not needed."""
        named = _by_name([name for name in node.input if name], inputs)
        feeds = {name: np.asarray(value) for name, value in named.items()}
        model = _model_of(node, feeds, kwargs.pop("opset_version", None))
        return cls.prepare(model, device, **kwargs).run(feeds)


def _by_name(names: Sequence[str], inputs: Any) -> Mapping[str, Any]:
    if isinstance(inputs, Mapping):
        return inputs
    values = inputs if isinstance(inputs, (list, tuple)) else [inputs]
    if len(values) != len(names):
        raise Error(f"expected {len(names)} input(s) {list(names)}, got {len(values)}")
    return dict(zip(names, values))  # noqa: B905


def _model_of(node: onnx.NodeProto, feeds: Mapping[str, Any], opset: int | None) -> onnx.ModelProto:
    helper = onnx.helper
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)
        for name, value in feeds.items()
    ]
    outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
    opsets = {"": onnx.defs.onnx_opset_version()}
    opsets[node.domain] = opset or opsets.get(node.domain, 1)
    return helper.make_model(
        helper.make_graph([node], node.op_type, inputs, outputs),
        opset_imports=[helper.make_opsetid(domain, version) for domain, version in opsets.items()],
    )


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device

"""TVM's ONNX frontend, extended to the quantized operators that it refuses."""

import os
from typing import Any

import tvm


def from_onnx(model: Any, *args: Any, **kwargs: Any) -> tvm.IRModule:
    """Imports an `onnx.ModelProto`, or the file at a path, as a Relax module.

    QOperator nodes and ONNX Runtime's fused nodes are written out in standard operators on the way; the model
    is not changed. The other arguments are those of `tvm.relax.frontend.onnx.from_onnx`.
    """
    # Imported here so that loading an exported library works without the onnx package.
    import onnx
    from tvm.relax.frontend.onnx import from_onnx as tvm_from_onnx

    from ._importer import import_lowered, needs_lowering

    if isinstance(model, str | os.PathLike):
        model = onnx.load(os.fspath(model))
    return (import_lowered if needs_lowering(model) else tvm_from_onnx)(model, *args, **kwargs)

"""TVM's ONNX frontend, extended to the quantized operators that it refuses."""

import os
import warnings
from typing import Any

import tvm


def from_onnx(model: Any, *args: Any, **kwargs: Any) -> tvm.IRModule:
    """Imports an `onnx.ModelProto`, or the file at a path, as a Relax module.

    QOperator nodes and ONNX Runtime's fused nodes are first written out in standard operators, in a copy of
    the model. All other arguments go to `tvm.relax.frontend.onnx.from_onnx`.
    """
    # Imported here so that loading an exported library works without the onnx package.
    import onnx
    from tvm.relax.frontend.onnx import from_onnx as tvm_from_onnx

    from ._lowering import lower_model

    if isinstance(model, str | os.PathLike):
        model = onnx.load(os.fspath(model))
    with warnings.catch_warnings():
        # A per-channel QLinearConv is older than the axis of DequantizeLinear. TVM reads the axis in any
        # opset.
        warnings.filterwarnings("ignore", "Unrecognized attribute: axis for operator DequantizeLinear")
        return tvm_from_onnx(lower_model(model), *args, **kwargs)

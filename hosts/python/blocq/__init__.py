"""Exact and fast int8 inference on CPUs.

session = blocq.Session("model.onnx")
outputs = session.run(None, {"x": array})
"""

from typing import Any

from blocq import _core
from blocq._core import Cancelled, Error, RunOptions, State, to_dlpack
from blocq._session import ModelMetadata, Session, ValueInfo

__all__ = [
    "Cancelled",
    "Error",
    "ModelMetadata",
    "RunOptions",
    "Session",
    "State",
    "ValueInfo",
    "info",
    "to_dlpack",
]
__version__: str = _core.version


def info(isa: str = "native") -> dict[str, Any]:
    """Returns the versions, the CPU, its best instruction set within `isa`, and the default thread count."""
    return _core.info(isa)

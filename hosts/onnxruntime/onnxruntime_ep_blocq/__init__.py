"""Blocq as a plugin execution provider for ONNX Runtime, which this package neither bundles nor imports."""

from pathlib import Path

__all__ = ["get_ep_name", "get_ep_names", "get_library_path"]


def get_library_path() -> str:
    """Returns the library to give to `onnxruntime.register_execution_provider_library`."""
    return str(Path(__file__).absolute().with_name("libonnxruntime_ep_blocq.so"))


def get_ep_name() -> str:
    """Returns the `ep_name` of Blocq's entry in `onnxruntime.get_ep_devices()`."""
    return "BlocqExecutionProvider"


def get_ep_names() -> list[str]:
    """Returns the names of all providers in the library."""
    return [get_ep_name()]

"""Blocq as a plugin execution provider for ONNX Runtime, which this package does not bundle."""

import importlib
import re
import threading
from pathlib import Path
from typing import Any

__all__ = ["configure", "get_ep_name", "get_ep_names", "get_library_path", "register"]

_OLDEST_HOST = (1, 25, 0)
_DISABLED_PASSES = "optimization.disable_specified_optimizers"
# ONNX Runtime runs these before Blocq sees the graph. The first rounds a float bias to int32, where it may
# saturate. The second merges two quantizations in a row into one with a different scale.
_SPOILING_PASSES = ("WeightBiasQuantization", "DoubleQDQPairsRemover")
_registering = threading.Lock()


def get_library_path() -> str:
    """Returns the library to give to `onnxruntime.register_execution_provider_library`."""
    return str(Path(__file__).absolute().with_name("libonnxruntime_ep_blocq.so"))


def get_ep_name() -> str:
    """Returns the `ep_name` of Blocq's entry in `onnxruntime.get_ep_devices()`."""
    return "BlocqExecutionProvider"


def get_ep_names() -> list[str]:
    """Returns the names of all providers in the library."""
    return [get_ep_name()]


def register() -> str:
    """Registers the library with ONNX Runtime, if that is not done yet, and returns the provider's name."""
    host = _host()
    with _registering:
        if not _devices():
            host.register_execution_provider_library(get_ep_name(), get_library_path())
    return get_ep_name()


def configure(session_options: Any, **provider_options: str | float | bool | None) -> None:
    """Adds Blocq to an `onnxruntime.SessionOptions`, and turns off the passes that would spoil results.

    Keywords are the provider's options. `threads` and the host's `intra_op_num_threads` follow each other if
    only one of them is set.
    """
    register()
    options = {key: str(value) for key, value in provider_options.items() if value is not None}
    threads = options.setdefault("threads", str(session_options.intra_op_num_threads))
    if session_options.intra_op_num_threads == 0 and threads.isdecimal():
        session_options.intra_op_num_threads = int(threads)
    _disable_spoiling_passes(session_options)
    session_options.add_provider_for_devices(_devices(), options)


def _host() -> Any:
    host = importlib.import_module("onnxruntime")
    if tuple(map(int, re.findall(r"\d+", host.__version__)[:3])) < _OLDEST_HOST:
        oldest = ".".join(map(str, _OLDEST_HOST))
        raise RuntimeError(
            f"Blocq's plugin needs ONNX Runtime {oldest} or later, and this is {host.__version__}"
        )
    return host


def _devices() -> list[Any]:
    return [device for device in _host().get_ep_devices() if device.ep_name == get_ep_name()]


def _disable_spoiling_passes(session_options: Any) -> None:
    try:
        names = session_options.get_session_config_entry(_DISABLED_PASSES).split(";")
    except RuntimeError:  # The entry is not set.
        names = []
    if missing := [name for name in _SPOILING_PASSES if name not in names]:
        session_options.add_session_config_entry(_DISABLED_PASSES, ";".join([*filter(None, names), *missing]))

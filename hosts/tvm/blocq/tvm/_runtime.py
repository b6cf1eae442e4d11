"""The C++ runtime module."""

import ctypes
import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import tvm
import tvm_ffi

from blocq import Error

# Loading it registers the module's kind with TVM, which load_module needs.
ctypes.CDLL(str(Path(__file__).with_name("libblocq_tvm.so")))
tvm_ffi.register_error("BlocqError", Error)


def compile_models(models: Mapping[str, bytes], options: Mapping[str, Any]) -> Any:
    """The runtime module that has a function for each named ONNX model."""
    return tvm_ffi.get_global_func("blocq.compile")(dict(models), options)


def expands(domain: str, op_type: str) -> bool:
    """Whether Blocq defines the operator in terms of others."""
    return bool(tvm_ffi.get_global_func("blocq.expands")(domain, op_type))


def expand(model: bytes) -> bytes:
    """The GraphProto of an ONNX model in which those operators are replaced by their definitions."""
    return bytes(tvm_ffi.get_global_func("blocq.expand")(model))


def _blocq_modules(modules: Iterable[Any]) -> Iterator[Any]:
    for module in modules:
        if module.kind == "blocq":
            yield module
        yield from _blocq_modules(module.imports)


def explain(compiled: Any, sizes: Mapping[str, int] | None = None) -> dict[str, dict[str, Any]]:
    """Returns what `blocq.Session.explain` says of each region, by the region's name.

    `compiled` is the result of RunCodegen, of `tvm.compile` or of `load_module`. `sizes` gives values to
    symbolic sizes, such as {"batch": 8}. Without them, sizes are assumed.
    """
    if isinstance(compiled, tvm.IRModule):
        roots = compiled.attrs.get("external_mods", []) if compiled.attrs else []
    else:
        roots = [compiled.mod if isinstance(compiled, tvm.runtime.Executable) else compiled]
    modules = list(_blocq_modules(roots))
    symbols = {str(name) for module in modules for name in tvm_ffi.get_global_func("blocq.symbols")(module)}
    if unknown := sorted(set(sizes or {}) - symbols):
        raise Error(f"no region has the size {unknown[0]!r}; their symbolic sizes are {sorted(symbols)}")
    reports = [tvm_ffi.get_global_func("blocq.explain")(module, dict(sizes or {})) for module in modules]
    return {str(name): json.loads(str(text)) for report in reports for name, text in report.items()}

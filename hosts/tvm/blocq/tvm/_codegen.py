"""`relax.ext.blocq`, which TVM's RunCodegen calls with the regions of a module."""

from collections.abc import Mapping, Sequence
from typing import Any

import tvm_ffi

from blocq import Error

from ._idioms import restore_operators
from ._operators import DeclinedError
from ._runtime import compile_models
from ._translate import WEIGHTS_ATTRIBUTE, Translator


def region_to_onnx(function: Any) -> bytes:
    # Only compiling needs the onnx package. Loading an exported library must work without it.
    from ._onnx_writer import write_model

    name = str(function.attrs["global_symbol"])
    translator = Translator(function.attrs.get(WEIGHTS_ATTRIBUTE, ()))
    try:
        inputs = [value for parameter in function.params for value in translator.inputs_for(parameter)]
        result = translator.body(function)
    except DeclinedError as reason:
        raise Error(f"region '{name}' holds a call that Blocq does not take: {reason}") from None
    outputs = result if isinstance(result, list) else [result]
    restore_operators(outputs)
    return write_model(name, inputs, outputs)


def _compile_regions(functions: Sequence[Any], options: Mapping[str, Any], _constant_names: Any) -> list[Any]:
    models = {str(function.attrs["global_symbol"]): region_to_onnx(function) for function in functions}
    return [compile_models(models, options)]


def register_codegen() -> None:
    tvm_ffi.register_global_func("relax.ext.blocq", _compile_regions, override=True)

"""Blocq as a backend of Apache TVM.

Importing this package registers the `blocq.*` patterns, the codegen `relax.ext.blocq`, and the runtime module
that `tvm.runtime.load_module` needs for a library that was compiled with them.
"""

from ._codegen import register_codegen as _register_codegen
from ._frontend import from_onnx
from ._partition import partition_for_blocq
from ._patterns import register_blocq_patterns as _register_patterns
from ._runtime import explain

__all__ = ["explain", "from_onnx", "partition_for_blocq"]

_register_codegen()
_register_patterns()

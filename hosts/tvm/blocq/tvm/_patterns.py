"""The `blocq.*` patterns: one for each operator, checked by trying to translate the call."""

from typing import Any

from tvm.relax.backend.pattern_registry import register_patterns
from tvm.relax.dpl import is_op, wildcard

from ._operators import CONVERTERS, DeclinedError
from ._translate import Translator


def _is_taken(context: Any) -> bool:
    try:
        Translator().expression(context.matched_expr)
    except DeclinedError:
        return False
    return True


def _any_call_of(name: str) -> Any:
    # TVM's matcher reads both operands of these two patterns, to try them in another association.
    operands = [wildcard(), wildcard()] if name in ("multiply", "divide") else [wildcard()]
    return is_op(f"relax.{name}")(*operands, varg_default_wildcard=True)


def register_blocq_patterns() -> None:
    register_patterns([(f"blocq.{name}", _any_call_of(name), {}, _is_taken) for name in CONVERTERS])

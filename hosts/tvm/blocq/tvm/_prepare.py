"""Rewrites a module so that what Blocq can take stands in dataflow blocks as plain operators."""

from collections.abc import Callable
from typing import Any

import tvm
import tvm_ffi
from tvm import relax, topi
from tvm.ir import prim

from ._graph import is_static
from ._operators import CONVERTERS
from ._translate import dim_of, operator_name


def _found_in(root: Any, kind: type) -> list[Any]:
    found: list[Any] = []
    tvm_ffi.structural_walk(root, (kind, found.append))
    return found


def _is_made_by(kernel: Any, compute: Callable[..., Any], *args: Any) -> bool:
    """Whether TVM generates exactly this kernel for `compute(*args)`. A matching name is not proof."""
    return bool(tvm_ffi.structural_equal(relax.utils.gen_call_tir_inputs(compute, *args)[0], kernel))


def _raise_extreme(name: str, kernel: Any, args: list[Any]) -> Any:
    compute, operator = getattr(topi, name), getattr(relax.op, name)
    if len(args) == 2:
        return operator(*args) if _is_made_by(kernel, compute, *args) else None
    for bound in _found_in(kernel.body, prim.FloatImm)[:1]:
        if _is_made_by(kernel, compute, args[0], bound):
            return operator(args[0], relax.const(bound.value, str(args[0].ty.dtype)))
    return None


def _raise_pad(kernel: Any, x: Any, result_shape: Any) -> Any:
    choices = [call for call in _found_in(kernel.body, tvm.ir.Call) if len(call.args) == 3]
    if not choices:
        return x if _is_made_by(kernel, topi.nn.pad, x, [0] * x.ty.ndim) else None
    _, load, filler = choices[0].args
    if not isinstance(load, tvm.ir.TensorLoad) or not isinstance(filler, prim.FloatImm | prim.IntImm):
        return None
    simplify = tvm.sym.Analyzer().simplify
    before = [dim_of(index.b) if isinstance(index, prim.Sub) else 0 for index in load.indices]
    growth = [dim_of(simplify(new - old)) for new, old in zip(result_shape, x.ty.shape, strict=False)]
    if not len(before) == len(growth) == x.ty.ndim or not is_static(before + growth):
        return None
    after = [total - start for total, start in zip(growth, before, strict=True)]
    if not _is_made_by(kernel, topi.nn.pad, x, before, after, filler.value):
        return None
    widths = [width for pair in zip(before, after, strict=True) for width in pair]
    return relax.op.nn.pad(x, widths, pad_value=float(filler.value))


@relax.expr_functor.mutator
class _Preparer(relax.PyExprMutator):  # type: ignore[misc]
    def __init__(self, mod: Any) -> None:
        super().__init__(mod)
        self._mod = mod

    def visit_call_(self, call: Any) -> Any:
        call = self.visit_expr_post_order(call)
        name = operator_name(call)
        if name == "call_tir":
            raised = self._raised(call)
            return call if raised is None else raised
        if name in CONVERTERS:
            return relax.Call(
                call.op, [self._spelled_out(arg) for arg in call.args], call.attrs, call.ty_args
            )
        return call

    def _raised(self, call: Any) -> Any:
        """The operator behind a kernel that the frontend generates for Clip, Pad or auto_pad, or None."""
        name = call.args[0].name_hint.rstrip("0123456789")
        kernel, args = self._mod[call.args[0]], list(call.args[1].fields)
        types = [arg.ty for arg in args] + [call.ty_args[0]]
        if not args or not all(isinstance(getattr(ty, "shape", None), relax.ShapeExpr) for ty in types):
            return None
        if name in ("maximum", "minimum"):
            return _raise_extreme(name, kernel, args)
        return _raise_pad(kernel, args[0], call.ty_args[0].shape) if name == "pad" else None

    def _spelled_out(self, arg: Any) -> Any:
        """Inlines a known shape, tuple or constant, so that no `shape_of` forces a tensor out of a region."""
        if isinstance(arg, relax.Var):
            if isinstance(arg.ty, relax.ShapeType) and arg.ty.values is not None:
                return relax.ShapeExpr(arg.ty.values)
            if isinstance(value := self.lookup_binding(arg), relax.Tuple | tvm.ir.GenericConst):
                return value
        return arg


def host_functions(mod: Any) -> list[tuple[Any, Any]]:
    """The Relax functions that no backend or fusion pass has claimed, with their global variables."""
    return [
        (var, function)
        for var, function in mod.functions_items()
        if isinstance(function, relax.Function)
        and not any(key in function.attrs for key in ("Codegen", "Composite", "Primitive"))
    ]


def mutate_host_functions(mod: Any, mutator: Any) -> Any:
    """Applies a mutator that was made for `mod`, and drops what that leaves unused."""
    for var, function in host_functions(mod):
        mutator.builder_.update_func(var, mutator.visit_expr(function))
    entries = [
        var.name_hint for var, function in mod.functions_items() if isinstance(function, relax.Function)
    ]
    return relax.transform.DeadCodeElimination(entries)(mutator.builder_.get())


def prepare(mod: Any) -> Any:
    tidied = relax.transform.CanonicalizeBindings()(relax.transform.ConvertToDataflow(min_size=1)(mod))
    # Those passes also rewrite other backends' functions, whose codegens may rely on their form.
    mod = mod.clone()
    for var, _ in host_functions(mod):
        mod[var] = tidied[var]
    return mutate_host_functions(mod, _Preparer(mod))

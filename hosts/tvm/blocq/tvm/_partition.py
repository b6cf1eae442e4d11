"""Moves each region of a module into a function for Blocq's codegen.

TVM's MergeCompositeFunctions does not do this here, as it sees only `main`, stops at match_cast and `if`, and
gives a dequantize to just one of its readers.
"""

import itertools
import logging
from collections.abc import Iterator, Sequence
from typing import Any

import tvm
from tvm import relax

from ._marking import Marker
from ._prepare import mutate_host_functions, prepare
from ._regions import Region, form_regions
from ._translate import WEIGHT_FUNCTION, WEIGHTS_ATTRIBUTE, operator_name

_log = logging.getLogger("blocq.tvm")


def _leaves(value: Any) -> Iterator[Any]:
    """The arguments of a call or of a tuple lookup, with tuples opened."""
    for arg in [value.tuple_value] if isinstance(value, relax.TupleGetItem) else value.args:
        yield from arg.fields if isinstance(arg, relax.Tuple) else [arg]


def _free_sizes(bindings: Sequence[Any], inputs: Sequence[Any]) -> list[Any]:
    """The symbolic sizes that the bindings use and that cannot be read from an input's shape."""
    leaves = [leaf for binding in bindings for leaf in _leaves(binding.value)]
    types = [binding.var.ty for binding in bindings]
    types += [
        relax.ShapeType([leaf]) if tvm.ir.is_prim_expr(leaf) and str(leaf.ty) == "int64" else leaf.ty
        for leaf in leaves
    ]
    known = set(relax.analysis.definable_tir_vars_in_type(relax.TupleType([var.ty for var in inputs])))
    return [size for size in relax.analysis.tir_vars_in_type(relax.TupleType(types)) if size not in known]


def _region_function(name: str, bindings: Sequence[Any], outputs: Sequence[Any]) -> tuple[Any, list[Any]]:
    """The function that computes `outputs`, and the arguments to call it with."""
    defined = {binding.var for binding in bindings}
    leaves = dict.fromkeys(
        leaf for binding in bindings for leaf in _leaves(binding.value) if leaf not in defined
    )
    tensors = [leaf for leaf in leaves if isinstance(leaf.ty, relax.TensorType)]
    arguments = [leaf for leaf in tensors if isinstance(leaf, relax.Var)]
    weights = [leaf for leaf in tensors if not isinstance(leaf, relax.Var)]
    inner = {var: relax.Var(var.name, var.ty) for var in arguments}
    parameters = list(inner.values())
    if sizes := _free_sizes(bindings, arguments):
        parameters.append(relax.Var("sizes", relax.ShapeType(sizes)))
        arguments.append(relax.ShapeExpr(sizes))

    def moved(expr: Any) -> Any:
        if isinstance(expr, relax.Tuple):
            return relax.Tuple([moved(field) for field in expr.fields])
        if isinstance(expr, relax.TupleGetItem):
            return relax.TupleGetItem(moved(expr.tuple_value), expr.index)
        if isinstance(expr, relax.Call) and not tvm.ir.is_prim_expr(expr):
            return relax.Call(expr.op, [moved(arg) for arg in expr.args], expr.attrs, expr.ty_args)
        return inner.get(expr, expr)

    builder = relax.BlockBuilder()
    with builder.function(name, parameters, attrs={"Codegen": "blocq", WEIGHTS_ATTRIBUTE: weights}):
        for index, weight in enumerate(weights):
            fetch = relax.call_pure_packed(WEIGHT_FUNCTION, relax.prim_value(index), ty_args=weight.ty)
            inner[weight] = builder.emit(fetch, f"weight{index}")
        for binding in bindings:
            inner[binding.var] = builder.emit(moved(binding.value), binding.var.name)
        builder.emit_func_output(moved(relax.Tuple(outputs) if len(outputs) > 1 else outputs[0]))
    return relax.utils.copy_with_new_vars(builder.get()[name]), arguments


def _unused_names(mod: Any) -> Iterator[str]:
    functions = {var.name_hint for var in mod.get_global_vars()}
    compiled = mod.attrs.get("external_mods", []) if mod.attrs else []
    for number in itertools.count():
        name = f"blocq_region_{number}"
        if name not in functions and not any(module.implements_function(name) for module in compiled):
            yield name


@relax.expr_functor.mutator
class _Partitioner(relax.PyExprMutator):  # type: ignore[misc]
    def __init__(self, mod: Any) -> None:
        super().__init__(mod)
        self._names = _unused_names(mod)

    def visit_dataflow_block_(self, block: Any) -> Any:
        bindings = list(block.bindings)
        marker = Marker(bindings)
        rewritten = []
        for part in form_regions(marker.steps):
            if isinstance(part, Region):
                inside = [bindings[step.index] for step in part.steps]
                rewritten += self._call_region(inside, [bindings[step.index].var for step in part.outputs])
                continue
            binding = bindings[part.index]
            rewritten.append(binding)
            if operator := operator_name(binding.value):
                reason = marker.reasons.get(part, "it is not part of a region with real work")
                _log.info("%s (%s) stays with TVM: %s", binding.var.name, operator, reason)
        return relax.DataflowBlock(rewritten)

    def _call_region(self, bindings: Sequence[Any], outputs: Sequence[Any]) -> list[Any]:
        """Binds the same variables as before, so nothing that reads them needs to change."""
        name = next(self._names)
        function, arguments = _region_function(name, bindings, outputs)
        call = self.builder_.normalize(relax.Call(self.builder_.add_func(function, name), arguments))
        if len(outputs) == 1:
            return [relax.VarBinding(outputs[0], call)]
        results = relax.DataflowVar(f"{name}_results", call.ty)
        items = [self.builder_.normalize(relax.TupleGetItem(results, index)) for index in range(len(outputs))]
        return [relax.VarBinding(results, call), *map(relax.VarBinding, outputs, items)]


def partition_for_blocq(mod: tvm.IRModule) -> tvm.IRModule:
    """Returns `mod` with what Blocq takes moved into regions, for `relax.transform.RunCodegen` to compile.

    Call it before FoldConstant, which turns quantized weights into float ones, and before LegalizeOps. The
    logger "blocq.tvm" says, at level INFO, why each remaining operator stays with TVM.
    """
    if not isinstance(mod, tvm.IRModule):
        raise TypeError(f"partition_for_blocq takes a tvm.IRModule, not {type(mod).__name__}")
    mod = prepare(mod)
    return mutate_host_functions(mod, _Partitioner(mod))

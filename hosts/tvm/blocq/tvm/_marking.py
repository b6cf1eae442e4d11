"""Decides, for each binding of a dataflow block, whether Blocq takes it and what it means to a region."""

from collections.abc import Sequence
from typing import Any

import tvm
from tvm import relax

from ._operators import DeclinedError, contraction, require
from ._operators.operation import BYTES
from ._regions import Step
from ._translate import Translator, operator_name

_WORK = (*contraction.NAMES, "nn.layer_norm")
_VIEWS = (
    "astype",
    "broadcast_to",
    "expand_dims",
    "flatten",
    "nn.batch_flatten",
    "nn.pad",
    "permute_dims",
    "reshape",
    "squeeze",
)


def _escaping_tuples(bindings: Sequence[Any], reads: Sequence[Sequence[Any]]) -> set[Any]:
    """Variables that are used other than by picking an item. A region can return only tensors."""
    escaping = {binding.var for binding in bindings if not isinstance(binding.var, relax.DataflowVar)}
    for binding, variables in zip(bindings, reads, strict=True):
        if not isinstance(binding.value, relax.TupleGetItem):
            escaping.update(variables)
    return {var for var in escaping if isinstance(var.ty, relax.TupleType)}


def _leads_to_eight_bits(call: Any, step: Step, is_local: bool) -> bool:
    """Whether a conv or matmul looks back through this call for its quantized operands."""
    name = operator_name(call)
    if name == "dequantize":
        return str(call.args[0].ty.dtype) != "int32"
    if name == "astype" and str(call.args[0].ty.dtype) in BYTES and str(call.ty.dtype) == "int32":
        return True
    follows = is_local and all(source.is_repeated for source in step.inputs)
    return follows and (name in _VIEWS or (name == "subtract" and str(call.ty.dtype) == "int32"))


class Marker:
    """Marks one block."""

    def __init__(self, bindings: Sequence[Any]) -> None:
        self.steps: list[Step] = []
        #: Why Blocq does not take a binding.
        self.reasons: dict[Step, str] = {}
        self._translator = Translator()
        self._step_of: dict[Any, Step] = {}
        self._constants: set[Step] = set()
        self._dequantized_weights: set[Step] = set()
        reads = [list(relax.analysis.free_vars(binding.value)) for binding in bindings]
        self._escaping = _escaping_tuples(bindings, reads)
        for binding, variables in zip(bindings, reads, strict=True):
            self._add(
                binding, [var for var in variables if not isinstance(var.ty, tvm.ir.PrimType)], variables
            )

    def _add(self, binding: Any, tensors: Sequence[Any], variables: Sequence[Any]) -> None:
        step = Step(len(self.steps), [self._step_of[var] for var in variables if var in self._step_of])
        step.is_output = not isinstance(binding.var, relax.DataflowVar)
        step.is_tuple_item = isinstance(binding.value, relax.TupleGetItem)
        try:
            require(binding.var not in self._escaping, "its tuple is used whole")
            require(step.is_tuple_item or operator_name(binding.value), "it is not an operator")
            require(not isinstance(binding.var.ty, relax.ShapeType | tvm.ir.PrimType), "it gives no tensor")
            self._translator.binding(binding)
        except DeclinedError as reason:
            self.reasons[step] = str(reason)
            is_tensor = isinstance(binding.var.ty, relax.TensorType | relax.TupleType)
            step.defines_sizes = isinstance(binding, relax.MatchCast) or not is_tensor
        else:
            self._classify(binding.value, step, is_local=all(var in self._step_of for var in tensors))
        self._step_of[binding.var] = step
        self.steps.append(step)

    def _classify(self, value: Any, step: Step, is_local: bool) -> None:
        name = operator_name(value)
        reads_weight = not self._dequantized_weights.isdisjoint(step.inputs)
        if name not in _WORK and is_local and self._constants.issuperset(step.inputs):
            step.is_repeated = True
            self._constants.add(step)
            if reads_weight or (name == "dequantize" and value.ty.ndim > 0):
                self._dequantized_weights.add(step)
        else:
            step.taken = True
            # Handing back a lookup in a quantized table would make TVM dequantize the whole table on every
            # call.
            step.is_work = name in _WORK or reads_weight
            step.is_repeated = _leads_to_eight_bits(value, step, is_local)

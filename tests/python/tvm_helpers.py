"""What the tests of the TVM backend share."""

import numpy as np
import tvm
from tvm import relax

import blocq.tvm

# Only for what TVM itself compiles here, where compile time is all that matters.
TARGET = tvm.target.Target({"kind": "llvm", "opt-level": 0})


def tensor_var(name, shape, dtype="float32"):
    return relax.Var(name, relax.TensorType(shape, dtype))


def module_of(body, *parameters):
    """A module whose `main` returns body(*parameters). An array stands for a parameter like it."""
    parameters = [
        tensor_var(f"x{index}", item.shape, item.dtype.name) if isinstance(item, np.ndarray) else item
        for index, item in enumerate(parameters)
    ]
    builder = relax.BlockBuilder()
    with builder.function("main", parameters):
        with builder.dataflow():
            result = builder.emit_output(body(*parameters))
        builder.emit_func_output(result)
    return builder.get()


def emit(expr):
    return relax.BlockBuilder.current().emit(expr)


def random_constant(*shape, dtype="float32"):
    rng = np.random.default_rng(shape)
    if dtype == "float32":
        return relax.const(rng.normal(size=shape).astype(dtype))
    return relax.const(rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True))


def regions(mod):
    return [
        function
        for _, function in sorted(mod.functions_items(), key=lambda item: item[0].name_hint)
        if function.attrs.get("Codegen") == "blocq"
    ]


def operators(function):
    """The Relax operators that a function calls."""
    names = []

    def visit(expr):
        if isinstance(expr, relax.Call) and isinstance(expr.op, tvm.ir.Op):
            names.append(expr.op.name.removeprefix("relax."))

    relax.analysis.post_order_visit(function, visit)
    return names


def partition(mod):
    mod = blocq.tvm.partition_for_blocq(mod)
    relax.analysis.well_formed(mod)
    return mod


def codegen(mod, **options):
    return relax.transform.RunCodegen({"blocq": options})(mod)


def machine(mod):
    return relax.VirtualMachine(tvm.compile(mod, TARGET), tvm.cpu())


def call(function, *arrays):
    """Returns a list of arrays."""
    result = function(*(tvm.runtime.tensor(array) for array in arrays))
    return [result.numpy()] if isinstance(result, tvm.runtime.Tensor) else [part.numpy() for part in result]


def run(mod, *arrays):
    return call(machine(mod)["main"], *arrays)

"""Loads a model into TVM, with or without Blocq, for the `tvm` suite of the whole-model benchmark."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import tvm
from numpy.typing import NDArray
from tvm import relax

import blocq.tvm


def load(
    model: Path, feeds: dict[str, NDArray[Any]], with_blocq: bool, threads: int
) -> Callable[[], NDArray[Any]]:
    """Compiles for the shapes of `feeds`. The result runs the model once and returns its first output."""
    shapes = {name: list(array.shape) for name, array in feeds.items()}
    mod = blocq.tvm.from_onnx(model, shapes, sanitize_input_names=False)
    if with_blocq:
        mod = relax.transform.RunCodegen()(blocq.tvm.partition_for_blocq(mod))
        used = {report["threads"] for report in blocq.tvm.explain(mod).values()}
        if used != {threads}:
            raise RuntimeError(f"the regions run on {used} threads, not on {threads}")
    # TVM's best without tuning: constants folded, operators fused, and code for this CPU.
    target = tvm.target.Target({"kind": "llvm", "mcpu": tvm.target.codegen.llvm_get_system_cpu()})
    executable = tvm.compile(mod, target, relax_pipeline=relax.get_default_pipeline(target))
    main = relax.VirtualMachine(executable, tvm.cpu())["main"]
    inputs = [tvm.runtime.tensor(feeds[parameter.name]) for parameter in mod["main"].params]

    def run() -> NDArray[Any]:
        result = main(*inputs)
        output: NDArray[Any] = (result if isinstance(result, tvm.runtime.Tensor) else result[0]).numpy()
        return output

    return run

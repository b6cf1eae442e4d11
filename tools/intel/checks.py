"""What runs on each emulated CPU. A check is a command, and a function that judges its outcome."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from tools.intel.amx import products_program
from tools.intel.command import SAME_BITS, Command, Outcome
from tools.intel.cpus import Cpu
from tools.project import BUILD, DevError

BLOCQ = str(BUILD / "bin" / "blocq")
INTEGRATION_TEST = [str(BUILD / "bin" / "integration_test"), "--gtest_brief=1"]
DNNL = ["--int8-kernels", "dnnl"]
NO_TOLERANCE = ["--atol", "0", "--rtol", "0"]


@dataclass(frozen=True)
class Check:
    name: str
    command: Command
    # Takes what a command printed before it ended well. Returns a line that sums it up, or raises DevError.
    judge: Callable[[str], str]

    def verdict(self, outcome: Outcome) -> str:
        if outcome.status != 0:
            errors = "\n".join(outcome.errors.splitlines()[-40:])
            raise DevError(f"exit status {outcome.status}\n{outcome.output}{errors}")
        return self.judge(outcome.output)


def count_passed(output: str) -> str:
    # The closing lines of `blocq check` and of GoogleTest, which also ends well if it skipped everything.
    if not (passed := re.search(r"(?ms)^[1-9]\d* of \d+ passed|^\[ +PASSED +\] [1-9].*", output)):
        raise DevError(f"no test passed\n{output}")
    return " ".join(passed[0].split())


def check_isa(cpu: Cpu, report: str) -> str:
    if (isa := json.loads(report)["isa"]) != cpu.isa:
        raise DevError(f"the instruction set is {isa}, not {cpu.isa}")
    return cpu.isa


def check_kernels(cpu: Cpu, explanation: str, onednn_only: bool) -> str:
    """Returns the kernels of the model's conv and dense layers, if they are the CPU's."""
    check_isa(cpu, explanation)
    kernels = {node["kernel"] for node in json.loads(explanation)["nodes"] if node["op"] in {"Conv", "Gemm"}}
    own = {kernel for kernel in kernels if kernel.startswith("blocq:")}
    own_kernel = None if onednn_only else cpu.own_kernel
    best = {k for k in kernels - own if "ref" not in k and re.search(cpu.onednn_kernel, k)}
    lesser = {k for k in kernels - own if best and cpu.lesser_kernel and cpu.lesser_kernel in k}
    unexpected = kernels - own - best - lesser
    unexpected |= {k for k in own if not own_kernel or not k.endswith(own_kernel)}
    if unexpected or not kernels:
        raise DevError(f"unexpected kernels: {sorted(unexpected)}")
    if own_kernel and not own:
        raise DevError(f"none of Blocq's own kernels is among {sorted(kernels)}")
    return ", ".join(sorted(kernels))


def emulator_checks(cpu: Cpu) -> Iterator[Check]:
    """These come first in every boot: if one fails, the rest say nothing about that CPU."""
    if cpu.isa == "avx512_core_amx":
        yield Check("the emulator's AMX", Command([str(products_program())]), count_passed)
    yield Check("instruction set", Command([BLOCQ, "info", "--json"]), partial(check_isa, cpu))


def usual_checks(cpu: Cpu) -> Iterator[Check]:
    cases = [BLOCQ, "check", "cases/valid", "cases/onednn", "cases/tolerated"]
    yield Check("cases", Command(cases), count_passed)
    yield Check("cases in oneDNN only", Command(cases + DNNL), count_passed)
    yield Check("cases on the fallback", Command([*cases, "--no-offload"]), count_passed)
    yield Check("integration tests", Command(INTEGRATION_TEST, {"BLOCQ_TEST_SHORT": "1"}), count_passed)
    if cpu.own_kernel:
        exactly = [BLOCQ, "check", str(SAME_BITS), *NO_TOLERANCE]
        yield Check("same bits", Command([*exactly, "--threads", "3"]), count_passed)
        yield Check("same bits in oneDNN only", Command([*exactly, *DNNL, "--threads", "1"]), count_passed)
        if cpu.bfloat16:
            # These have float products between their quantized layers.
            bert = [BLOCQ, "check", *(str(SAME_BITS / f"bert_{form}") for form in ("dynamic", "u8s8"))]
            yield Check(
                "same bits at fast precision",
                Command([*bert, *NO_TOLERANCE, "--precision", "fast"]),
                count_passed,
            )
    network = str(SAME_BITS / "resnet_u8s8" / "model.onnx")
    explain = [BLOCQ, "explain", network, "--json", "--shape", "input=1x3x32x32"]
    kernels = partial(check_kernels, cpu)
    yield Check("kernels", Command(explain), partial(kernels, onednn_only=False))
    yield Check("kernels in oneDNN only", Command(explain + DNNL), partial(kernels, onednn_only=True))


def sweep_check(seeds: range, tests: str) -> Check:
    span = f"{seeds[0]}-{seeds[-1]}"
    variables = {"BLOCQ_TEST_SHORT": "1", "BLOCQ_TEST_SEEDS": span}
    command = Command([*INTEGRATION_TEST, f"--gtest_filter={tests}"], variables)
    return Check(f"seeds {span}", command, count_passed)

import json
import re
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

from tools.intel import bochs, qemu
from tools.intel.command import FOLDER, Command, Outcome
from tools.project import BUILD, DevError, say

BLOCQ = str(BUILD / "bin" / "blocq")
CASES = sorted(f"cases/valid/{path.parent.name}" for path in FOLDER.glob("cases/valid/*/model.onnx"))
EXPLAIN = [BLOCQ, "explain", "../demo/digits.onnx", "--json", "--shape", "input=16x1x8x8"]
COMMANDS = {
    "cases": [BLOCQ, "check", *CASES],
    "cases in oneDNN only": [BLOCQ, "check", *CASES, "--int8-kernels", "dnnl"],
    "cases on the fallback": [BLOCQ, "check", *CASES, "--no-offload"],
    "integration tests": [str(BUILD / "bin" / "integration_test"), "--gtest_brief=1"],
    "kernels": EXPLAIN,
    "kernels in oneDNN only": [*EXPLAIN, "--int8-kernels", "dnnl"],
}


@dataclass(frozen=True)
class Cpu:
    name: str
    emulate: Callable[[list[Command]], list[Outcome]]
    isa: str
    # Patterns for the names of conv and dense kernels.
    onednn_kernel: str
    own_kernel: str | None = None
    # Without fast int8, Blocq's own kernels are the point of the default.
    needs_own_kernel: bool = False


# The slowest comes first, so that the others run beside it.
CPUS = [
    Cpu(
        "Ice Lake",
        partial(bochs.run, "corei7_icelake_u"),
        "avx512_core_vnni",
        ":avx512_core_vnni",
        ":avx512_vnni",
    ),
    Cpu("Haswell", partial(qemu.run, "Haswell"), "avx2", ":avx2|gemm.*:jit", ":avx2", needs_own_kernel=True),
    Cpu("Nehalem", partial(qemu.run, "Nehalem"), "sse41", ":sse41|gemm.*:jit"),
]


def check_kernels(cpu: Cpu, explanation: str, onednn_only: bool) -> str:
    """Returns the kernels of the model's conv and dense layers, if they are the CPU's."""
    report = json.loads(explanation)
    if report["isa"] != cpu.isa:
        raise DevError(f"the instruction set is {report['isa']}, not {cpu.isa}")
    kernels = {node["kernel"] for node in report["nodes"] if node["op"] in {"Conv", "Gemm"}}
    own = {kernel for kernel in kernels if kernel.startswith("blocq:")}
    unexpected = {k for k in kernels - own if "ref" in k or not re.search(cpu.onednn_kernel, k)}
    unexpected |= {k for k in own if onednn_only or not cpu.own_kernel or not k.endswith(cpu.own_kernel)}
    if unexpected or not kernels:
        raise DevError(f"unexpected kernels: {sorted(unexpected)}")
    if cpu.needs_own_kernel and not onednn_only and not own:
        raise DevError(f"none of Blocq's own kernels is among {sorted(kernels)}")
    return ", ".join(sorted(kernels))


def judge(cpu: Cpu, name: str, outcome: Outcome) -> str:
    """Returns a line that sums up a passed test."""
    if outcome.status != 0:
        raise DevError(f"exit status {outcome.status}\n{outcome.output}{outcome.errors}")
    if "explain" in COMMANDS[name]:
        return check_kernels(cpu, outcome.output, onednn_only="dnnl" in COMMANDS[name])
    # The closing lines of `blocq check` and of GoogleTest, which also ends well if it skipped everything.
    if not (passed := re.search(r"(?ms)^[1-9]\d* of \d+ passed|^\[ +PASSED +\] [1-9].*", outcome.output)):
        raise DevError(f"no test passed\n{outcome.output}")
    return " ".join(passed[0].split())


def test(cpu: Cpu) -> list[bool]:
    start = time.monotonic()
    outcomes = cpu.emulate(list(COMMANDS.values()))
    lines, results = [f"{cpu.name} ({time.monotonic() - start:.0f} s)"], []
    for name, outcome in zip(COMMANDS, outcomes, strict=True):
        try:
            lines.append(f"  ok      {name}: {judge(cpu, name, outcome)}")
            results.append(True)
        except DevError as error:
            lines.append(f"  FAILED  {name}: {error}")
            results.append(False)
    print("\n".join(lines), flush=True)
    return results


def main() -> None:
    say(f"Emulating {', '.join(cpu.name for cpu in CPUS)}")
    try:
        with ThreadPoolExecutor(2) as pool:
            results = [passed for results in pool.map(test, CPUS) for passed in results]
    except DevError as error:
        sys.exit(f"error: {error}")
    print(f"{results.count(True)} passed, {results.count(False)} failed")
    sys.exit(not all(results))


if __name__ == "__main__":
    main()

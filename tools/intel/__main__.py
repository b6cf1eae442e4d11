"""Runs the checks on the chosen CPUs, as many at a time as this machine has cores."""

import argparse
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from tools.intel.checks import Check, emulator_checks, sweep_check, usual_checks
from tools.intel.cpus import CPUS, Cpu
from tools.intel.options import add_options
from tools.intel.same_bits import write_same_bits_cases
from tools.project import CORES, DevError, reporting_errors, say

# A sweep is cut into boots, so that it shows progress, outlives a crash and keeps to the time limit.
SEEDS_PER_BOOT = 100


def run_checks(cpu: Cpu, checks: list[Check]) -> list[bool]:
    start = time.monotonic()
    checks = [*emulator_checks(cpu), *checks]
    try:
        outcomes = cpu.emulator.run([check.command for check in checks])
    except DevError as error:
        print(f"{cpu.name}\n  FAILED  {checks[-1].name}, or before: {error}", flush=True)
        return [False]
    lines, results = [f"{cpu.name} ({time.monotonic() - start:.0f} s)"], []
    for check, outcome in zip(checks, outcomes, strict=True):
        try:
            lines.append(f"  ok      {check.name}: {check.verdict(outcome)}")
            results.append(True)
        except DevError as error:
            lines.append(f"  FAILED  {check.name}: {error}")
            results.append(False)
    print("\n".join(lines), flush=True)
    return results


def plan_runs(cpus: list[Cpu], seeds: range | None, tests: str) -> list[tuple[Cpu, list[Check]]]:
    if not seeds:
        return [(cpu, list(usual_checks(cpu))) for cpu in cpus]
    parts = [seeds[start : start + SEEDS_PER_BOOT] for start in range(0, len(seeds), SEEDS_PER_BOOT)]
    return [(cpu, [sweep_check(part, tests)]) for part in parts for cpu in cpus]


def main() -> None:
    parser = argparse.ArgumentParser()
    # ./dev hands on all of its words.
    parser.add_argument("--intel", action="store_true")
    add_options(parser)
    arguments = parser.parse_args()
    cpus = [cpu for cpu in CPUS if not arguments.cpu or cpu.name in arguments.cpu]
    with reporting_errors():
        for cpu in cpus:
            cpu.emulator.prepare()
    write_same_bits_cases()
    say(f"Emulating {', '.join(cpu.name for cpu in cpus)}")
    runs = plan_runs(cpus, arguments.seeds, arguments.tests)
    with ThreadPoolExecutor(CORES) as pool:
        results = [passed for results in pool.map(lambda run: run_checks(*run), runs) for passed in results]
    print(f"{results.count(True)} passed, {results.count(False)} failed")
    sys.exit(not all(results))


if __name__ == "__main__":
    main()

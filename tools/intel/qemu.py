"""QEMU's user mode, which has CPUs up to AVX2."""

import os
import subprocess

from tools.intel.command import FOLDER, TIME_LIMIT_SECONDS, VARIABLES, Command, Outcome, require


def run(cpu: str, commands: list[Command]) -> list[Outcome]:
    require(["qemu-x86_64"], "qemu-user")
    outcomes = []
    for command in commands:
        done = subprocess.run(
            ["qemu-x86_64", "-cpu", cpu, *command],
            cwd=FOLDER,
            env=os.environ | VARIABLES,
            capture_output=True,
            text=True,
            timeout=TIME_LIMIT_SECONDS,
        )
        outcomes.append(Outcome(done.returncode, done.stdout, done.stderr))
    return outcomes

"""QEMU's user mode, which has CPUs up to AVX2."""

import os
import subprocess
from dataclasses import dataclass

from tools.intel.command import FOLDER, TIME_LIMIT_SECONDS, Command, Outcome, require


@dataclass(frozen=True)
class Qemu:
    model: str

    def prepare(self) -> None:
        require(["qemu-x86_64"], "qemu-user")

    def run(self, commands: list[Command]) -> list[Outcome]:
        outcomes = []
        for command in commands:
            done = subprocess.run(
                ["qemu-x86_64", "-cpu", self.model, *command.words],
                cwd=FOLDER,
                env={**os.environ, **command.variables},
                capture_output=True,
                text=True,
                timeout=TIME_LIMIT_SECONDS,
            )
            outcomes.append(Outcome(done.returncode, done.stdout, done.stderr))
        return outcomes

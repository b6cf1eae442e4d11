"""What an emulator is asked to run, and what comes back."""

import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol

from tools.project import BUILD, ROOT, DevError

# Every command runs in this folder.
FOLDER = ROOT / "tests"
# Where same_bits.py writes its cases.
SAME_BITS = BUILD / "same_bits"
TIME_LIMIT_SECONDS = 1800


@dataclass(frozen=True)
class Command:
    # The program's absolute path, then its arguments.
    words: list[str]
    variables: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Outcome:
    status: int
    output: str
    # Standard error, possibly only its last part.
    errors: str


class Emulator(Protocol):
    def prepare(self) -> None:
        """Fetches what is missing, or says what to install."""

    def run(self, commands: list[Command]) -> list[Outcome]: ...


def require(programs: list[str], debian_packages: str) -> None:
    if missing := [program for program in programs if not shutil.which(program)]:
        raise DevError(f"missing {', '.join(missing)}; on Debian: apt-get install {debian_packages}")

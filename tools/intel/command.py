"""What an emulator is asked to run, and what comes back."""

import shutil
from dataclasses import dataclass

from tools.project import ROOT, DevError

# Every command runs in this folder, with these variables.
FOLDER = ROOT / "tests"
VARIABLES = {"BLOCQ_TEST_SHORT": "1", "OMP_NUM_THREADS": "1"}
TIME_LIMIT_SECONDS = 1200

Command = list[str]


@dataclass(frozen=True)
class Outcome:
    status: int
    output: str
    errors: str


def require(programs: list[str], debian_packages: str) -> None:
    if missing := [program for program in programs if not shutil.which(program)]:
        raise DevError(f"missing {', '.join(missing)}; on Debian: apt-get install {debian_packages}")

"""Checks format, style and types."""

from __future__ import annotations

import subprocess
from pathlib import Path

from tools.environment import DEV
from tools.project import ROOT, DevError, say, source_files
from tools.tidy import tidy


def select(arguments: list[Path]) -> list[Path]:
    """The project's files at or under the given paths, or all of them."""
    files = source_files()
    selected: list[Path] = []
    for argument in arguments or [ROOT]:
        under = [file for file in files if (ROOT / file).is_relative_to(argument.resolve())]
        if not under:
            raise DevError(f"{argument} is not a file or folder of the project")
        selected += under
    return sorted(set(selected))


def passes(command: str, files: list[Path]) -> bool:
    if not files:
        return True
    say(f"{command}: {len(files)} files")
    return subprocess.run([*command.split(), *files], cwd=ROOT, env=DEV.variables()).returncode == 0


def typed(files: list[Path]) -> list[Path]:
    return [file for file in files if file.suffix in {".py", ".pyi"} and file.parts[0] != "tests"]


def lint(arguments: list[Path]) -> None:
    files = select(arguments)
    DEV.ensure()
    cpp = [file for file in files if file.suffix in {".c", ".cpp", ".h"}]
    python = [file for file in files if file.suffix in {".py", ".pyi"} or file.name == "dev"]
    results = {
        "clang-format": passes("clang-format --dry-run --Werror", cpp),
        "ruff format": passes("ruff format --check --quiet", python),
        "ruff check": passes("ruff check --quiet", python),
        "mypy": passes("mypy", typed(files)),
        "clang-tidy": not cpp or tidy(cpp),
    }
    if failed := [name for name, passed in results.items() if not passed]:
        raise DevError(f"lint failed: {', '.join(failed)}")
    say("Lint is clean")

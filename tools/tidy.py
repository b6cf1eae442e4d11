"""Runs clang-tidy, skipping each file that was clean when it and its headers last had the same content."""

from __future__ import annotations

import functools
import hashlib
import json
import re
import shlex
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tools.build import configure, dev_variables
from tools.environment import DEV
from tools.project import CACHE, CORES, ROOT, say

CLEAN = CACHE / "clang-tidy"
SETTINGS = [
    ROOT / ".clang-tidy",
    *(ROOT / "environments" / f"{name}.conda.txt" for name in ("toolchain", "dev")),
]


@functools.cache
def quoted_includes(path: Path) -> list[str]:
    return re.findall(r'^\s*#\s*include\s+"([^"]+)"', path.read_text(), re.MULTILINE)


def with_headers(source: Path, folders: list[Path]) -> set[Path]:
    """The file and the project's headers that it includes, directly or not."""
    found, pending = {source}, [source]
    while pending:
        path = pending.pop()
        for name in quoted_includes(path):
            candidates = (folder / name for folder in [path.parent, *folders])
            header = next((candidate.resolve() for candidate in candidates if candidate.is_file()), path)
            if header not in found:
                found.add(header)
                pending.append(header)
    return found


def fingerprint(source: Path, command: str) -> str:
    words = shlex.split(command)
    folders = [Path(word[2:]) for word in words if word.startswith("-I")]
    digest = hashlib.sha256(" ".join(word for word in words if "/" not in word).encode())
    for path in [*SETTINGS, *sorted(with_headers(source, folders))]:
        digest.update(path.read_bytes())
    return digest.hexdigest()


def tidy_one(source: Path, command: str, build: Path) -> bool:
    mark = CLEAN / fingerprint(source, command)
    if mark.exists():
        return True
    # Named by the compile commands as c++, clang doesn't read the settings that point it at the environment.
    search = [f"--extra-arg=-isystem{DEV.prefix / 'include'}", "--extra-arg=-Wno-error"]
    done = subprocess.run(
        ["clang-tidy", "--quiet", "-p", build, *search, source],
        env=dev_variables(),
        capture_output=True,
        text=True,
    )
    if done.returncode == 0:
        mark.touch()
    else:
        print(done.stdout or done.stderr, end="", flush=True)
    return done.returncode == 0


def tidy(sources: list[Path]) -> bool:
    """Checks those of the sources that the dev preset compiles."""
    build = configure()
    entries = json.loads((build / "compile_commands.json").read_text())
    commands = {Path(entry["file"]): entry["command"] for entry in entries}
    compiled = [ROOT / source for source in sources if ROOT / source in commands]
    say(f"clang-tidy: {len(compiled)} files")
    CLEAN.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(CORES) as pool:
        results = list(pool.map(lambda source: tidy_one(source, commands[source], build), compiled))
    return all(results)

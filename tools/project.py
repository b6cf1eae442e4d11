"""Where things are in the checkout, and how to run a program."""

from __future__ import annotations

import fcntl
import os
import shlex
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO

ROOT = Path(__file__).resolve().parent.parent
# Resolved, so that several work trees can share them through symbolic links.
ENVIRONMENTS = (ROOT / ".env").resolve()
CACHE = (ROOT / ".cache").resolve()
BUILD = ROOT / "build" / "dev"
DIST = ROOT / "dist"
MODELS = ROOT / "models"
# Those that this process may use, which can be fewer than the machine has.
CORES = len(os.sched_getaffinity(0))


class DevError(Exception):
    """A failure that is reported as a message, without a traceback."""


@contextmanager
def reporting_errors() -> Iterator[None]:
    """Ends the program with a message, and no traceback, on a DevError or Ctrl-C."""
    try:
        yield
    except DevError as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


def say(message: str) -> None:
    print(f"==> {message}", file=sys.stderr, flush=True)


def run(
    *command: str | Path,
    env: Mapping[str, str] | None = None,
    cwd: Path = ROOT,
    stdout: IO[str] | int | None = None,
    stderr: int | None = None,
) -> str:
    """Raises if the program fails. Returns what it printed if `stdout` is a pipe."""
    words = [str(word) for word in command]
    try:
        done = subprocess.run(
            words, env=env, cwd=cwd, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr, text=True
        )
    except FileNotFoundError as error:
        raise DevError(f"{error.filename} was not found") from None
    if done.returncode != 0:
        raise DevError(f"{done.stdout or ''}`{shlex.join(words)}` ended with status {done.returncode}")
    return done.stdout or ""


def output_of(*command: str | Path, env: Mapping[str, str] | None = None, cwd: Path = ROOT) -> str:
    return run(*command, env=env, cwd=cwd, stdout=subprocess.PIPE)


def quietly(*command: str | Path, env: Mapping[str, str] | None = None, cwd: Path = ROOT) -> None:
    """Shows what the program printed only if it fails."""
    run(*command, env=env, cwd=cwd, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)


def source_files() -> list[Path]:
    """The files that Git tracks or would track, relative to the root."""
    names = output_of("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard").split("\0")
    return sorted({Path(name) for name in names if (ROOT / name).is_file()})


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Makes a second ./dev wait until the first has finished with a folder."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with folder.with_name(f"{folder.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield

"""One engine in a process of its own, which is stopped outside its turns so that its threads can't spin."""

import contextlib
import importlib
import multiprocessing
import os
import signal
import time
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from bench.whole_model.engines import Call, Engine
from bench.whole_model.workloads import Workload
from tools.project import DevError


@dataclass(frozen=True)
class Job:
    engine: Engine
    workload: Workload
    threads: int

    def __str__(self) -> str:
        return f"{self.engine.name} on {self.workload.model.name} with {self.threads} threads"


@dataclass(frozen=True)
class Turn:
    seconds: list[float]
    output: NDArray[Any] | None
    peak_mib: float


def memory_mib(field: str) -> float:
    """VmRSS is this process's resident memory, and VmHWM its peak."""
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(status[field].split()[0]) / 1024


def take_turn(call: Call, duration: float) -> Turn:
    call()  # Another process has had the caches.
    end = time.perf_counter() + duration
    times: list[float] = []
    while not times or time.perf_counter() < end:
        seconds, output = call()
        times.append(seconds)
    return Turn(times, output, memory_mib("VmHWM"))


def serve(job: Job, pipe: Connection) -> None:
    # In a group of its own, any helper program stops with it. The kernel ends the group if the parent dies.
    os.setpgid(0, 0)
    os.environ["TVM_NUM_THREADS"] = str(job.threads)
    package, feeds = importlib.import_module(job.engine.package), job.workload.feeds()
    start = time.perf_counter()
    call = job.engine.load(package, job.workload.model, feeds, job.threads)
    _, output = call()
    pipe.send(Turn([time.perf_counter() - start], output, memory_mib("VmHWM")))
    with contextlib.suppress(EOFError):
        while True:
            pipe.send(take_turn(call, pipe.recv()))


class Worker:
    def __init__(self, job: Job) -> None:
        context = multiprocessing.get_context("spawn")
        self._job = job
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=serve, args=(job, theirs))
        self._process.start()
        theirs.close()

    def first_result(self) -> Turn:
        """Waits for the load and the first call, whose time together is the turn's."""
        return self._finish_turn()

    def turn(self, duration: float) -> Turn:
        self._signal(signal.SIGCONT)
        self._pipe.send(duration)
        return self._finish_turn()

    def close(self) -> None:
        self._signal(signal.SIGKILL)
        self._process.kill()
        self._process.join()

    def _finish_turn(self) -> Turn:
        try:
            turn: Turn = self._pipe.recv()
        except EOFError:
            raise DevError(f"{self._job} failed") from None
        self._signal(signal.SIGSTOP)
        return turn

    def _signal(self, number: int) -> None:
        assert self._process.pid
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, number)

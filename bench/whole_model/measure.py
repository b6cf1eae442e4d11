"""Times jobs in short interleaved turns, so that a noisy machine disturbs them all alike."""

import math
import random
import statistics
from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from typing import TypeVar

from bench.whole_model.worker import Job, Turn, Worker
from tools.project import DevError

Key = TypeVar("Key", bound=Hashable)
FEWEST_TURNS, MOST_TURNS = 7, 41
LOADS = 21


@dataclass(frozen=True)
class Result:
    seconds: float
    # None for an engine that computes no output.
    error: float | None
    peak_mib: float
    # The median of the fastest turn, which the machine's other tenants disturbed least.
    quiet_seconds: float
    # Of all calls, so that stalls show, which a median hides.
    mean_seconds: float = math.nan
    worst_seconds: float = math.nan


def summarize(job: Job, turns: Iterable[Turn]) -> Result:
    """Takes the geometric mean of the turns' medians, and checks the output of every turn.

    A shared core is either fast or slow, so a median of turns would jump from one speed to the other.
    """
    turns = list(turns)
    errors = [job.workload.error(turn.output) for turn in turns if turn.output is not None]
    if job.engine.must_be_right:
        allowed = job.workload.allowed_error()
        if wrong := [error for error in errors if not error <= allowed]:
            raise DevError(f"{job} is wrong: its error is {wrong[0]:.3g}, and {allowed:.3g} is allowed")
    medians = [statistics.median(turn.seconds) for turn in turns]
    seconds = statistics.geometric_mean(medians)
    calls = [call for turn in turns for call in turn.seconds]
    return Result(
        seconds,
        max(errors, default=None),
        turns[-1].peak_mib,
        min(medians),
        statistics.fmean(calls),
        max(calls),
    )


def count_turns(seconds: float, typical_call: float) -> int:
    """A turn takes two calls at least, one of them to warm the caches, so a slow model gets fewer turns."""
    return max(FEWEST_TURNS, min(MOST_TURNS, round(seconds / (2 * typical_call))))


@contextmanager
def loaded_workers(jobs: Mapping[Key, Job]) -> Iterator[dict[Key, Worker]]:
    with ExitStack() as stack:
        workers = {key: stack.enter_context(closing(Worker(job))) for key, job in jobs.items()}
        for worker in workers.values():
            worker.first_result()
        yield workers


def time_calls(jobs: Mapping[Key, Job], seconds: float) -> dict[Key, Result]:
    """Gives each job about `seconds` of warm calls."""
    turns: dict[Key, list[Turn]] = {key: [] for key in jobs}
    shuffler = random.Random(0)
    with loaded_workers(jobs) as workers:
        typical_call = statistics.median(worker.turn(0).seconds[0] for worker in workers.values())
        count = count_turns(seconds, typical_call)
        for _ in range(count):
            for key in shuffler.sample(list(jobs), len(jobs)):
                # A very slow engine takes few turns, so that it doesn't hold up the rest.
                if len(turns[key]) < 2 or sum(sum(turn.seconds) for turn in turns[key]) < 4 * seconds:
                    turns[key].append(workers[key].turn(seconds / count))
    return {key: summarize(job, turns[key]) for key, job in jobs.items()}


def time_loads(jobs: Mapping[Key, Job]) -> dict[Key, Result]:
    """Times a load up to its first result, each time in a new process."""
    turns: dict[Key, list[Turn]] = {key: [] for key in jobs}
    for _ in range(LOADS):
        for key, job in jobs.items():
            with closing(Worker(job)) as worker:
                turns[key].append(worker.first_result())
    return {key: summarize(job, turns[key]) for key, job in jobs.items()}

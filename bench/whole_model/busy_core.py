"""A machine of two cores, one of which another process has taken."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from tools.project import DevError

# It ends by itself if the benchmark is killed.
SPIN = "import os\nparent = os.getppid()\nwhile os.getppid() == parent: sum(range(100_000))"


@contextmanager
def one_of_two_cores_taken() -> Iterator[None]:
    """Processes that start inside this are kept to the same two cores."""
    allowed = os.sched_getaffinity(0)
    if len(allowed) < 2:
        raise DevError("this needs two cores")
    cores = sorted(allowed)[:2]
    os.sched_setaffinity(0, cores)
    with subprocess.Popen([sys.executable, "-c", SPIN]) as other:
        try:
            os.sched_setaffinity(other.pid, cores[1:])
            yield
        finally:
            other.kill()
            os.sched_setaffinity(0, allowed)

"""Memory of one MiniLM session that serves many callers over many input shapes."""

import hashlib
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import blocq
from bench.whole_model.worker import memory_mib
from bench.whole_model.workloads import real_model
from tools.project import DevError

CALLERS = 8
PASSES = 3
SHAPES = [(batch, tokens) for batch in (1, 2, 3) for tokens in range(29, 129)]


def memory_growth(threads: int) -> list[float]:
    """Returns the MiB gained since the first call, after each pass over the shapes."""
    workload = real_model("minilm")
    session, text = blocq.Session(workload.model, threads=threads), workload.feeds()

    def digest(shape: tuple[int, int]) -> bytes:
        batch, tokens = shape
        feeds = {name: np.tile(array[:, :tokens], (batch, 1)) for name, array in text.items()}
        return hashlib.sha256(session.run(None, feeds)[0].tobytes()).digest()

    digest((1, 128))
    start = memory_mib("VmRSS")
    growth, served = [], []
    with ThreadPoolExecutor(CALLERS) as callers:
        for seed in range(PASSES):
            shapes = random.Random(seed).sample(SHAPES, len(SHAPES))
            served.append(dict(zip(shapes, callers.map(digest, shapes), strict=True)))
            growth.append(memory_mib("VmRSS") - start)
    alone = {shape: digest(shape) for shape in SHAPES}
    if any(digests != alone for digests in served):
        raise DevError("overlapping calls gave other bytes than lone calls")
    return growth

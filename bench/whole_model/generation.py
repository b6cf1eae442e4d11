"""The suites for a decoder: a prompt, single tokens, memory and perplexity."""

import functools
import importlib
import math
import random
import statistics
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np

import blocq
from bench.whole_model import decoders, report
from bench.whole_model.decoders import BLOCQ, ORT, STATE, Array, Decode, passage
from bench.whole_model.engines import Engine
from bench.whole_model.measure import Result, loaded_workers
from bench.whole_model.report import Row, means_table, results_table, table
from bench.whole_model.settings import Cell, Columns, Settings, side_by_side
from bench.whole_model.worker import Job, Turn, Worker
from bench.whole_model.workloads import ERROR_MARGIN
from tools.build import build
from tools.environment import fetch_packages
from tools.models.catalog import DECODER_FORMS, DECODER_TOKENS, decoder_file
from tools.project import DevError, output_of

PROMPT, END, LONG_END = 128, 320, 640
PROMPT_TURNS = 7
# A turn is two calls, of which the first warms the caches.
TOKENS_IN_A_CALL = 4
TOKEN_TURNS = (END - PROMPT) // (2 * TOKENS_IN_A_CALL)
PERPLEXITY_CONTEXT = 512


def open_exact(model: Path) -> Decode:
    # Every worker imports this module, and must load no other engine than its own.
    return decoders.open_onnxruntime(importlib.import_module(ORT.package), model, 0, mode="exact")


@functools.cache
def exact_logits(model: Path) -> Array:
    return open_exact(model)(np.load(DECODER_TOKENS)[:LONG_END], 0)


def distance(outputs: Sequence[Array], logits: Array | None = None) -> float:
    """How far the outputs are from the float model's logits. `logits` replaces them, at the same positions.

    A softmax ignores a row's mean, so this does too.
    """
    positions = [int(output[0]) for output in outputs]
    given = np.stack([output[1:] for output in outputs]) if logits is None else logits[positions]
    actual, expected = (
        rows - rows.mean(1, keepdims=True) for rows in (given, exact_logits(decoder_file("float"))[positions])
    )
    return float(np.linalg.norm(actual - expected) / np.linalg.norm(expected))


def summarize(job: Job, turns: Sequence[Turn]) -> Result:
    outputs = [turn.output for turn in turns if turn.output is not None]
    error = distance(outputs)
    if job.engine.must_be_right:
        allowed = ERROR_MARGIN * distance(outputs, exact_logits(job.workload.model))
        if not error <= allowed:
            raise DevError(f"{job} is wrong: its error is {error:.3g}, and {allowed:.3g} is allowed")
    seconds = [turn.seconds[0] for turn in turns]
    return Result(statistics.geometric_mean(seconds), error, turns[-1].peak_mib, min(seconds))


def take_turns(jobs: Mapping[Cell, Job], count: int) -> dict[Cell, Result]:
    """All jobs make the same number of calls, and so come to the same tokens."""
    turns: dict[Cell, list[Turn]] = {key: [] for key in jobs}
    shuffler = random.Random(0)
    with loaded_workers(jobs) as workers:
        for _ in range(count):
            for key in shuffler.sample(list(jobs), len(jobs)):
                turns[key].append(workers[key].turn(0))
    return {key: summarize(job, turns[key]) for key, job in jobs.items()}


def run_once(jobs: Mapping[Cell, Job]) -> dict[Cell, Result]:
    results = {}
    for key, job in jobs.items():
        with closing(Worker(job)) as worker:
            results[key] = summarize(job, [worker.first_result()])
    return results


def lead(own: Engine, peers: Iterable[str]) -> Callable[[Row], float]:
    return lambda row: min(row.ratio(peer, own.name) for peer in peers)


def prompt(settings: Settings) -> Iterator[str]:
    """A prompt of 128 tokens with all its logits. OpenVINO cannot load genai's export."""
    genai, nbits, qdq = (passage(form, step=PROMPT, end=PROMPT) for form in ("genai", "nbits", "qdq"))
    files = {
        "genai": side_by_side(genai, BLOCQ, ORT),
        "nbits": side_by_side(nbits, BLOCQ, ORT, decoders.OPENVINO),
        "qdq": side_by_side(qdq, BLOCQ, decoders.BLOCQ_FAST, ORT, decoders.OPENVINO),
    }
    for form, columns in files.items():
        rows = settings.measure({form: columns}, functools.partial(take_turns, count=PROMPT_TURNS))
        own = [engine for engine, _ in columns.values() if engine.must_be_right]
        peers = [engine.name for engine, _ in columns.values() if engine not in own]
        yield results_table(rows)
        yield means_table(
            rows, {f"{engine.name} over the faster peer": lead(engine, peers) for engine in own}
        )


def tokens_of(form: str) -> decoders.Passage:
    # The first call comes with the load.
    return passage(form, prompt=PROMPT - TOKENS_IN_A_CALL, calls_at_once=TOKENS_IN_A_CALL, end=END)


def bandwidth_table(rows: Sequence[Row]) -> str:
    """A token reads each dense weight and the whole cache."""
    build("bandwidth")
    session = blocq.Session(decoder_file("genai"))
    weights = sum(math.prod(weight["stored_shape"]) for weight in session.explain()["weights"])
    empty = decoders.empty_cache([value.name for value in session.get_inputs()]).values()
    size = (
        weights + sum(past.shape[1] * past.shape[3] * past.itemsize for past in empty) * (PROMPT + END) // 2
    )
    cells = []
    for row in rows:
        speed, peak = (
            size / row.results[STATE.name].seconds,
            float(output_of("bandwidth", str(row.threads), str(size))),
        )
        cells.append(
            [
                row.threads,
                f"{size / 1e6:.0f} MB",
                f"{speed / 1e9:.1f} GB/s",
                f"{peak / 1e9:.1f} GB/s",
                f"{speed / peak:.0%}",
            ]
        )
    return table(["threads", "read for a token", "Blocq's state", "a loop that only reads", "share"], cells)


def tokens(settings: Settings) -> Iterator[str]:
    """The time of one token, from the 128th to the 320th. Its first use compiles llama.cpp for this CPU."""
    fetch_packages(decoders.PEER_PACKAGES)
    measure = functools.partial(take_turns, count=TOKEN_TURNS)
    llamas = side_by_side(tokens_of("gguf"), decoders.LLAMA, decoders.LLAMA_FLASH)
    inside = side_by_side(tokens_of("genai"), STATE, decoders.GENAI, decoders.GENAI_PLUGIN)
    rows = settings.measure({"genai": inside | llamas}, measure)
    yield results_table(rows)
    yield means_table(
        rows,
        {
            "a state over llama.cpp": lead(STATE, llamas),
            "genai with Blocq over genai": lead(decoders.GENAI_PLUGIN, [decoders.GENAI.name]),
        },
    )
    yield bandwidth_table(rows)

    rows = [
        row
        for form in DECODER_FORMS
        for row in settings.measure({form: side_by_side(tokens_of(form), BLOCQ, ORT)}, measure)
    ]
    yield results_table(rows)
    yield means_table(rows, {"with the cache fed back, over ONNX Runtime": lead(BLOCQ, [ORT.name])})


def file_sizes(form: str) -> list[str]:
    path = decoder_file(form)
    size = sum(part.stat().st_size for part in path.parent.glob(f"{path.name}*"))
    with tempfile.TemporaryDirectory() as folder:
        blocq.Session(path).save(compiled := Path(folder) / "model.blocq")
        return [
            form,
            f"{size / 1e6:.0f} MB",
            f"{compiled.stat().st_size / 1e6:.0f} MB",
            f"{compiled.stat().st_size / size:.2f}x",
        ]


def footprint(settings: Settings) -> Iterator[str]:
    """The peak memory of a process that takes a decoder to 640 tokens, and the compiled file's size."""

    def columns(form: str) -> Columns:
        whole = passage(form, prompt=PROMPT, calls_at_once=LONG_END - PROMPT, end=LONG_END)
        return side_by_side(whole, STATE, BLOCQ, ORT)

    most_threads = replace(settings, threads=[max(settings.threads)])
    yield results_table(
        most_threads.measure({form: columns(form) for form in DECODER_FORMS}, run_once), report.mebibytes
    )
    yield table(["model", "ONNX", "compiled", "ratio"], map(file_sizes, DECODER_FORMS))


def perplexity_of(decode: Decode, text: Array) -> float:
    surprises = []
    for start in range(0, len(text) - 1, PERPLEXITY_CONTEXT):
        piece = text[start : start + PERPLEXITY_CONTEXT + 1]
        logits = decode(piece[:-1], 0).astype(np.float64)
        logits -= logits.max(1, keepdims=True)
        surprises.append(np.log(np.exp(logits).sum(1)) - logits[np.arange(len(logits)), piece[1:]])
    return float(np.exp(np.concatenate(surprises).mean()))


def perplexity(_settings: Settings) -> Iterator[str]:
    """Perplexity on the text of the project's licence, in pieces of 512 tokens."""
    text, cells = np.load(DECODER_TOKENS), []
    for form in DECODER_FORMS:
        model = passage(form).model
        own = perplexity_of(decoders.open_blocq(blocq, model, 0), text)
        peer = perplexity_of(open_exact(model), text)
        cells.append([form, len(text), f"{own:.3f}", f"{peer:.3f}", f"{own / peer - 1:+.2%}"])
    yield table(["model", "tokens", "Blocq", "ONNX Runtime exact", "difference"], cells)

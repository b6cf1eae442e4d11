"""What switching the plugin on does to ONNX Runtime's run time and load time."""

import functools
import importlib
import multiprocessing
import statistics
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from bench.whole_model import decoders, everyday, generation
from bench.whole_model.engines import ORT, ORT_PLUGIN, open_onnxruntime
from bench.whole_model.report import Row, means_table, milliseconds, table
from bench.whole_model.settings import Settings, side_by_side
from bench.whole_model.workloads import real_model
from tools.models.catalog import DECODER, DECODER_FORMS, NETWORKS, decoder_file

LOADS = 5


def time_one_load(model: Path, threads: int, mode: str) -> float:
    """Libraries are loaded first, the plugin's as the host's: a process does that once."""
    ort = importlib.import_module(ORT.package)
    if mode == "plugin":
        importlib.import_module("onnxruntime_ep_blocq").register()
    start = time.perf_counter()
    session = open_onnxruntime(ort, model, threads, mode)
    seconds = time.perf_counter() - start
    del session
    return seconds


@functools.cache
def time_loads(model: Path, threads: int) -> tuple[float, float]:
    """The median time of creating a session with the plugin and without, each time in a new process."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as process:
        pairs = [
            [process.submit(time_one_load, model, threads, mode).result() for mode in ("plugin", "default")]
            for _ in range(LOADS)
        ]
    return statistics.median(pair[0] for pair in pairs), statistics.median(pair[1] for pair in pairs)


def network_rows(settings: Settings, name: str) -> Iterator[tuple[Path, list[Row]]]:
    for form in [*(form for form in NETWORKS[name].forms if form in settings.forms), "float"]:
        workload = real_model(name, form)
        yield workload.model, settings.measure({f"{name}.{form}": side_by_side(workload, ORT_PLUGIN, ORT)})


def everyday_rows(settings: Settings, name: str) -> Iterator[tuple[Path, list[Row]]]:
    for case in everyday.cases_of(name):
        yield case.workload.model, settings.measure({case.name: case.columns(ORT_PLUGIN, ORT)})


def decoder_rows(settings: Settings) -> Iterator[tuple[Path, list[Row]]]:
    for form in DECODER_FORMS:
        prompt = decoders.passage(form, step=generation.PROMPT, end=generation.PROMPT)
        rows = []
        for name, workload, turns in (
            ("prompt", prompt, generation.PROMPT_TURNS),
            ("token", generation.tokens_of(form), generation.TOKEN_TURNS),
        ):
            columns = side_by_side(workload, decoders.ORT_PLUGIN, decoders.ORT)
            measure = functools.partial(generation.take_turns, count=turns)
            rows += settings.measure({f"{DECODER}.{form}, {name}": columns}, measure)
        yield decoder_file(form), rows


def rows_by_file(settings: Settings) -> Iterator[tuple[Path, list[Row]]]:
    for name in settings.models:
        if name in NETWORKS:
            yield from network_rows(settings, name)
        if name == DECODER:
            yield from decoder_rows(settings)
        yield from everyday_rows(settings, name)


def speed(row: Row) -> float:
    return row.ratio(ORT.name, ORT_PLUGIN.name)


def plugin(settings: Settings) -> Iterator[str]:
    """ONNX Runtime with the plugin and without, on every file: the time of a run, and of a load."""
    rows: list[Row] = []
    loads: dict[tuple[str, int], tuple[float, float]] = {}
    for model, measured in rows_by_file(settings):
        loads |= {(row.model, row.threads): time_loads(model, row.threads) for row in measured}
        rows += measured

    def load_ratio(row: Row) -> float:
        with_plugin, alone = loads[row.model, row.threads]
        return with_plugin / alone

    def cells(row: Row) -> Sequence[object]:
        runs = [*map(milliseconds, row.results.values()), f"{speed(row):.2f}x"]
        load_times = [f"{seconds * 1e3:.0f} ms" for seconds in loads[row.model, row.threads]]
        return [row.model, row.threads, *runs, *load_times, f"{load_ratio(row):.2f}x"]

    header = ["model", "threads", "run with Blocq", "alone", "speed", "load with Blocq", "alone", "load time"]
    yield table(header, map(cells, rows))
    yield means_table(rows, {f"speed over {ORT.name}": speed, f"load time over {ORT.name}": load_ratio})

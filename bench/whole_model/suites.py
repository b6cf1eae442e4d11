"""Each suite measures one thing and yields its Markdown tables. Its docstring is their caption."""

import dataclasses
import json
import multiprocessing
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import blocq
from bench.whole_model import attention, chart, engines, generation, report, server
from bench.whole_model.busy_core import one_of_two_cores_taken
from bench.whole_model.engines import BLOCQ, OPENVINO, ORT, ORT_EXACT, Engine
from bench.whole_model.everyday import EVERYDAY_MODELS, everyday
from bench.whole_model.leads import leads_table
from bench.whole_model.measure import Result, time_calls, time_loads
from bench.whole_model.plugin import plugin
from bench.whole_model.report import Row, means_table, results_table, table
from bench.whole_model.settings import Columns, Settings, side_by_side
from bench.whole_model.worker import Job
from bench.whole_model.workloads import ALL_MODELS, BFLOAT16_TOLERANCE, RESNETS, digits, real_model
from tools.build import build
from tools.models.catalog import CLASSIC_CLASSIFIERS, DECODER, RARE_FORMS
from tools.project import output_of, say

PEERS = [ORT.name, OPENVINO.name]


def speed_over(engine: Engine, *peers: Engine) -> dict[str, Callable[[Row], float]]:
    return {
        f"speed over {peer.name}": partial(Row.ratio, numerator=peer.name, denominator=engine.name)
        for peer in peers
    }


def time_over(base: str, *columns: str) -> dict[str, Callable[[Row], float]]:
    return {f"time of {c} over {base}": partial(Row.ratio, numerator=c, denominator=base) for c in columns}


def thread_scaling(rows: Sequence[Row]) -> str:
    fewest = min(row.threads for row in rows)
    base = {row.model: row.results for row in rows if row.threads == fewest}

    def gain(before: Result, after: Result) -> str:
        return f"{before.seconds / after.seconds:.2f}x; {before.quiet_seconds / after.quiet_seconds:.2f}x"

    cells = [
        [
            row.model,
            row.threads,
            *(gain(base[row.model][name], result) for name, result in row.results.items()),
        ]
        for row in rows
        if row.threads > fewest
    ]
    return table(
        [f"speed over {report.thread_label(fewest)}: all turns; fastest turn", "threads", *rows[0].results],
        cells,
    )


def main(settings: Settings) -> Iterator[str]:
    """Each quantized file at batch 1. Text is 128 tokens long."""
    # ONNX Runtime's exact mode is of interest only where its default can saturate.
    exact = [] if "vnni" in settings.isa or "amx" in settings.isa else [ORT_EXACT]
    rows = settings.compare_files(BLOCQ, ORT, OPENVINO, *exact)
    yield results_table(rows)
    yield means_table(rows, speed_over(BLOCQ, ORT, OPENVINO, *exact))
    yield leads_table(rows, BLOCQ.name, PEERS)
    if len(settings.threads) > 1:
        yield thread_scaling(rows)
    if settings.chart:
        settings.chart.write_text(chart.draw(rows, settings.cpu))


def capped(settings: Settings) -> Iterator[str]:
    """Each quantized file with both engines capped to AVX2. ONNX Runtime has no such cap."""
    rows = settings.compare_files(engines.BLOCQ_AVX2, engines.OPENVINO_AVX2)
    yield results_table(rows)
    yield leads_table(rows, engines.BLOCQ_AVX2.name, [engines.OPENVINO_AVX2.name])


def batch32(settings: Settings) -> Iterator[str]:
    """Throughput in samples a second, 32 to a call."""
    size = 32
    rows = settings.compare_files(BLOCQ, ORT, OPENVINO, batch=size)
    yield results_table(rows, partial(report.samples_a_second, batch=size))
    yield leads_table(rows, BLOCQ.name, PEERS)


def callers(settings: Settings) -> Iterator[str]:
    """Throughput in samples a second, when 2 callers of one thread each share a model."""
    contenders = [engine.with_callers(2) for engine in (BLOCQ, ORT, OPENVINO)]
    rows = dataclasses.replace(settings, threads=[1]).compare_files(*contenders)
    yield results_table(rows, report.samples_a_second)
    yield leads_table(rows, BLOCQ.name, PEERS)


def peak(settings: Settings) -> Iterator[str]:
    """Blocq's multiply-accumulates a second on one thread, as a share of the core's measured int8 peak."""
    build("peak")
    rows = dataclasses.replace(settings, threads=[1]).compare_files(BLOCQ)
    peaks = json.loads(output_of("peak", settings.isa))
    yield table(
        ["instruction", "peak"], [[p["instruction"], f"{p['macs'] / 1e9:.0f} GMAC/s"] for p in peaks.values()]
    )
    cells = []
    for row in rows:
        name, form = row.model.split(".")
        workload, result = real_model(name, form), row.results[BLOCQ.name]
        shapes = {key: array.shape for key, array in workload.feeds().items()}
        explanation = blocq.Session(workload.model, threads=1).explain(shapes)
        macs = explanation["total_macs"]
        shares = [
            macs / seconds / peaks["int8"]["macs"] for seconds in (result.seconds, result.quiet_seconds)
        ]
        work = [f"{macs / 1e9:.2f}", f"{explanation['quantized_mac_share']:.0%}"]
        cells.append([row.model, *work, report.milliseconds(result), *(f"{share:.0%}" for share in shares)])
    yield table(["model", "GMAC", "as integers", "time", "share of the peak", "in the fastest turn"], cells)


def attention_alone(settings: Settings) -> Iterator[str]:
    """Attention alone on one thread, with 6 heads of 64 features: speed at 1,500 tokens, memory at 4,096."""
    build("peak")
    tokens = 1500
    macs = 2 * attention.HEADS * attention.FEATURES * tokens**2
    float_peak = json.loads(output_of("peak", settings.isa))["float32"]["macs"]
    cells = []
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as process:
        for name, form in attention.FORMS.items():
            times, _ = process.submit(attention.measure, name, tokens, 3 * settings.seconds).result()
            _, growth = process.submit(attention.measure, name, 4096, 0).result()
            needed = macs / 2 if form.causal else macs
            shares = [
                f"{needed / seconds / float_peak:.0%}" for seconds in (statistics.median(times), min(times))
            ]
            cells.append([name, f"{statistics.median(times) * 1e3:.1f} ms", *shares, f"{growth:.0f} MiB"])
    share = f"share of the float32 peak, {float_peak / 1e9:.0f} GMAC/s"
    yield table(["form", "time", share, "in the fastest call", "memory beside the inputs"], cells)


def forms(settings: Settings) -> Iterator[str]:
    """Blocq on each quantized form of a model. The first three are QDQ."""
    names = ["u8s8", *RARE_FORMS]
    rows = settings.for_each_model(lambda model: {form: (BLOCQ, real_model(model, form)) for form in names})
    yield results_table(rows)
    yield means_table(rows, time_over(*names))


def kernels(settings: Settings) -> Iterator[str]:
    """Blocq with its own choice of int8 kernels, and with oneDNN's alone."""
    rows = settings.compare(BLOCQ, engines.BLOCQ_DNNL)
    yield results_table(rows)
    yield means_table(rows, speed_over(BLOCQ, engines.BLOCQ_DNNL))


def floats(settings: Settings) -> Iterator[str]:
    """float32 models at batch 1."""
    rows = settings.compare(BLOCQ, ORT, OPENVINO, form="float")
    yield results_table(rows)
    yield means_table(rows, speed_over(BLOCQ, ORT, OPENVINO))


def fast(settings: Settings) -> Iterator[str]:
    """float32 models at batch 1, where both engines may multiply in bfloat16 if the CPU has it."""

    def columns(model: str) -> Columns:
        strict = real_model(model, "float")
        rounded = dataclasses.replace(strict, tolerance=BFLOAT16_TOLERANCE)
        return side_by_side(rounded, engines.BLOCQ_FAST, engines.OPENVINO_DEFAULT) | side_by_side(
            strict, BLOCQ
        )

    rows = settings.for_each_model(columns)
    yield results_table(rows)
    yield means_table(rows, speed_over(engines.BLOCQ_FAST, engines.OPENVINO_DEFAULT, BLOCQ))


def batch(settings: Settings) -> Iterator[str]:
    """Blocq on one photo and on ten at once."""
    rows = settings.for_each_model(
        lambda model: {f"batch {size}": (BLOCQ, real_model(model, batch=size)) for size in (1, 10)}
    )
    yield results_table(rows)
    yield means_table(rows, time_over("batch 1", "batch 10"))


def tiny(settings: Settings) -> Iterator[str]:
    """A warm call from Python of the demo's model on one 8 x 8 image. Errors are against exact mode."""
    rows = settings.measure({"digits": side_by_side(digits(), BLOCQ, ORT)})
    yield results_table(rows, report.microseconds)
    yield means_table(rows, time_over(ORT.name, BLOCQ.name))


def memory(settings: Settings) -> Iterator[str]:
    """Peak resident memory of a Python process that loads a model and runs it."""
    rows = settings.compare(BLOCQ, ORT, OPENVINO)

    def peak_ratio(row: Row) -> float:
        return row.results[BLOCQ.name].peak_mib / row.results[ORT.name].peak_mib

    yield results_table(rows, report.mebibytes)
    yield means_table(rows, {f"memory of Blocq over {ORT.name}": peak_ratio})


def avx2(settings: Settings) -> Iterator[str]:
    """Blocq's whole, exact model against only the conv and dense primitives of oneDNN, which saturate."""
    build("saturating_baseline")
    rows = settings.compare(engines.BLOCQ_AVX2, engines.SATURATING)
    yield results_table(rows)
    yield means_table(rows, speed_over(engines.BLOCQ_AVX2, engines.SATURATING))


def load(settings: Settings) -> Iterator[str]:
    """From opening the file to the first result, in a new process; then load time by size of graph."""
    with tempfile.TemporaryDirectory() as folder:

        def columns(model: str) -> Columns:
            source = real_model(model)
            compiled = dataclasses.replace(source, model=Path(folder) / f"{source.model.stem}.blocq")
            blocq.Session(source.model).save(compiled.model)
            return {"compiled": (BLOCQ, compiled), "ONNX": (BLOCQ, source)}

        rows = settings.for_each_model(columns, time_loads)
    yield results_table(rows)
    yield means_table(rows, time_over("ONNX", "compiled"))
    yield output_of(sys.executable, "-m", "bench.load_scaling").strip()


def tvm(settings: Settings) -> Iterator[str]:
    """Blocq alone, as TVM's backend, and TVM without it and without tuning."""
    rows = settings.compare(BLOCQ, engines.TVM_BLOCQ, engines.TVM)
    yield results_table(rows)
    yield means_table(rows, time_over(BLOCQ.name, engines.TVM_BLOCQ.name, engines.TVM.name))


def backend(settings: Settings) -> Iterator[str]:
    """The tvm suite without TVM alone, which takes most of its time."""
    rows = settings.compare(BLOCQ, engines.TVM_BLOCQ)
    yield results_table(rows)
    yield means_table(rows, time_over(BLOCQ.name, engines.TVM_BLOCQ.name))


def serving(settings: Settings) -> Iterator[str]:
    """Growth of resident memory while 8 callers share a session over 300 shapes, with a lone call's bytes."""
    cells = []
    for threads in settings.threads:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            growth = process.submit(server.memory_growth, threads).result()
        cells.append(["minilm", threads, *(f"{mib:.0f} MiB" for mib in growth)])
    yield table(["model", "threads a call", *(f"after pass {n + 1}" for n in range(server.PASSES))], cells)


def busy(settings: Settings) -> Iterator[str]:
    """Mean and worst time of a call while another process takes one of two cores."""
    default, alone = "Blocq, default threads", "Blocq, 1 thread"
    columns = {default: (BLOCQ, 0), alone: (BLOCQ, 1), ORT.name: (ORT, 2)}
    rows = []
    with one_of_two_cores_taken():
        for model in settings.models:
            say(f"{model}: {', '.join(columns)}")
            jobs = {name: Job(engine, real_model(model), n) for name, (engine, n) in columns.items()}
            # A turn must span many of the system's time slices.
            rows.append(Row(model, 2, time_calls(jobs, 5 * settings.seconds)))

    def mean_over(base: str, row: Row) -> float:
        return row.results[default].mean_seconds / row.results[base].mean_seconds

    yield results_table(rows, report.mean_and_worst)
    yield means_table(
        rows, {f"mean time over {base}": partial(mean_over, base) for base in (alone, ORT.name)}
    )


# Name: the suite, and the models that it covers.
SUITES: dict[str, tuple[Callable[[Settings], Iterator[str]], Sequence[str]]] = {
    "main": (main, ALL_MODELS),
    "capped": (capped, ALL_MODELS),
    "batch32": (batch32, ["resnet50", "distilbert"]),
    "callers": (callers, ["resnet50", "distilbert"]),
    "peak": (peak, ALL_MODELS),
    "attention": (attention_alone, ["whisper_encoder"]),
    "everyday": (everyday, EVERYDAY_MODELS),
    "prompt": (generation.prompt, [DECODER]),
    "tokens": (generation.tokens, [DECODER]),
    "footprint": (generation.footprint, [DECODER]),
    "perplexity": (generation.perplexity, [DECODER]),
    "forms": (forms, CLASSIC_CLASSIFIERS),
    "kernels": (kernels, ALL_MODELS),
    "float": (floats, ALL_MODELS),
    "fast": (fast, ["resnet50", "minilm"]),
    "batch": (batch, CLASSIC_CLASSIFIERS),
    "tiny": (tiny, ["digits"]),
    "memory": (memory, ["resnet50"]),
    "avx2": (avx2, RESNETS),
    "load": (load, ["resnet50"]),
    "plugin": (plugin, list(dict.fromkeys([*ALL_MODELS, *EVERYDAY_MODELS, DECODER]))),
    "tvm": (tvm, ["resnet50"]),
    "backend": (backend, ["resnet50", "minilm"]),
    "server": (serving, ["minilm"]),
    "busy": (busy, [*CLASSIC_CLASSIFIERS, "minilm"]),
}

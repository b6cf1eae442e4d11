"""Results as Markdown."""

import statistics
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from bench.whole_model.measure import Result


@dataclass(frozen=True)
class Row:
    model: str
    threads: int
    # By column: an engine, a form or a batch size.
    results: dict[str, Result]

    def ratio(self, numerator: str, denominator: str) -> float:
        return self.results[numerator].seconds / self.results[denominator].seconds


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def with_error(figure: str, result: Result) -> str:
    return figure if result.error is None else f"{figure} ({result.error:.1%})"


def milliseconds(result: Result) -> str:
    return with_error(f"{result.seconds * 1e3:.2f} ms", result)


def microseconds(result: Result) -> str:
    return with_error(f"{result.seconds * 1e6:.1f} µs", result)


def mean_and_worst(result: Result) -> str:
    return with_error(f"{result.mean_seconds * 1e3:.2f} ms; {result.worst_seconds * 1e3:.0f} ms", result)


def mebibytes(result: Result) -> str:
    return with_error(f"{result.peak_mib:.0f} MiB", result)


def results_table(rows: Sequence[Row], cell: Callable[[Result], str] = milliseconds) -> str:
    cells = [[row.model, row.threads, *map(cell, row.results.values())] for row in rows]
    return table(["model", "threads", *rows[0].results], cells)


def means_table(rows: Sequence[Row], figures: dict[str, Callable[[Row], float]]) -> str:
    """Each figure's geometric mean over the models, per thread count and overall, and its extremes."""
    counts = sorted({row.threads for row in rows})

    def mean(figure: Callable[[Row], float], threads: Sequence[int]) -> float:
        return statistics.geometric_mean(figure(row) for row in rows if row.threads in threads)

    def cells(figure: Callable[[Row], float]) -> list[str]:
        values = [mean(figure, [count]) for count in counts]
        values += [mean(figure, counts), min(map(figure, rows)), max(map(figure, rows))]
        return [f"{value:.2f}x" for value in values]

    header = ["geometric mean", *map(thread_label, counts), "all", "lowest", "highest"]
    return table(header, [[name, *cells(figure)] for name, figure in figures.items()])


def thread_label(count: int) -> str:
    return "1 thread" if count == 1 else f"{count} threads"

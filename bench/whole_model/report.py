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

    @property
    def network(self) -> str:
        """Where each file of a network is timed, the model is NETWORK.FORM."""
        return self.model.partition(".")[0]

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


def samples_a_second(result: Result, batch: int = 1) -> str:
    return with_error(f"{batch / result.seconds:.1f} /s", result)


def mean_and_worst(result: Result) -> str:
    return with_error(f"{result.mean_seconds * 1e3:.2f} ms; {result.worst_seconds * 1e3:.0f} ms", result)


def mebibytes(result: Result) -> str:
    return with_error(f"{result.peak_mib:.0f} MiB", result)


def results_table(rows: Sequence[Row], cell: Callable[[Result], str] = milliseconds) -> str:
    cells = [[row.model, row.threads, *map(cell, row.results.values())] for row in rows]
    return table(["model", "threads", *rows[0].results], cells)


def means_table(rows: Sequence[Row], figures: dict[str, Callable[[Row], float]]) -> str:
    return ratios_table("geometric mean", {name: (rows, figure) for name, figure in figures.items()})


def ratios_table(title: str, lines: dict[str, tuple[Sequence[Row], Callable[[Row], float]]]) -> str:
    """Each figure's geometric mean over its rows, per thread count and overall, and its extremes."""
    counts = sorted({row.threads for rows, _ in lines.values() for row in rows})

    def cells(rows: Sequence[Row], figure: Callable[[Row], float]) -> list[str]:
        groups = [*([row for row in rows if row.threads == count] for count in counts), rows]
        values = [statistics.geometric_mean(map(figure, group)) for group in groups]
        return [f"{value:.2f}x" for value in [*values, min(map(figure, rows)), max(map(figure, rows))]]

    header = [title, *map(thread_label, counts), "all", "lowest", "highest"]
    return table(header, [[name, *cells(*line)] for name, line in lines.items()])


def thread_label(count: int) -> str:
    return "1 thread" if count == 1 else f"{count} threads"

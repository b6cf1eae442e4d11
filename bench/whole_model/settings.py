"""What the command line asks of a suite, and the comparisons that suites are made of."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.whole_model.engines import Engine
from bench.whole_model.measure import Result, time_calls
from bench.whole_model.report import Row
from bench.whole_model.worker import Job
from bench.whole_model.workloads import Workload, real_model
from tools.models.catalog import NETWORKS
from tools.project import DevError, say

Columns = dict[str, tuple[Engine, Workload]]
# A model, a thread count and a column.
Cell = tuple[str, int, str]
Measure = Callable[[Mapping[Cell, Job]], dict[Cell, Result]]


def side_by_side(workload: Workload, *contenders: Engine) -> Columns:
    return {engine.name: (engine, workload) for engine in contenders}


@dataclass(frozen=True)
class Settings:
    models: Sequence[str]
    forms: Sequence[str]
    threads: Sequence[int]
    seconds: float
    cpu: str
    isa: str
    chart: Path | None

    def measure(self, models: dict[str, Columns], measure: Measure | None = None) -> list[Row]:
        """All the models, columns and thread counts take turns, so any two of them compare fairly."""
        say(", ".join(models))
        jobs = {
            (model, n, name): Job(*column, n)
            for model, columns in models.items()
            for n in self.threads
            for name, column in columns.items()
        }
        results = measure(jobs) if measure else time_calls(jobs, self.seconds)
        return [
            Row(model, n, {name: results[model, n, name] for name in columns})
            for model, columns in models.items()
            for n in self.threads
        ]

    def for_each_model(self, columns: Callable[[str], Columns], measure: Measure | None = None) -> list[Row]:
        return [row for model in self.models for row in self.measure({model: columns(model)}, measure)]

    def compare(self, *contenders: Engine, form: str | None = None) -> list[Row]:
        """On one file of each network, by default its usual int8 one."""
        return self.for_each_model(lambda model: side_by_side(real_model(model, form), *contenders))

    def compare_files(self, *contenders: Engine, batch: int = 1) -> list[Row]:
        """On every quantized file of each network. The rows' models are called NETWORK.FORM."""
        networks = [
            {
                f"{name}.{form}": side_by_side(real_model(name, form, batch), *contenders)
                for form in NETWORKS[name].forms
                if form in self.forms
            }
            for name in self.models
        ]
        if not any(networks):
            raise DevError(f"there is no {' or '.join(self.forms)} file of {' or '.join(self.models)}")
        return [row for files in networks if files for row in self.measure(files)]

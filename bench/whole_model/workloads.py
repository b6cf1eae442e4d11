"""The models and inputs that are timed, and how their outputs are judged."""

import functools
import importlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.whole_model.engines import ORT_EXACT, Feeds
from tools.models.catalog import NETWORKS, RARE_FORMS
from tools.project import MODELS, ROOT, DevError

RESNETS = ["resnet18", "resnet50"]
ALL_MODELS = list(NETWORKS)
# Engines round differently, so no two agree exactly. A right one is about as far from the float model as
# ONNX Runtime's exact mode is.
ERROR_MARGIN = 1.5
# Four steps of bfloat16, whose roundings add up through a network.
BFLOAT16_TOLERANCE = 4 * 2**-7


@dataclass(frozen=True)
class Workload:
    model: Path
    # Errors are measured against this model's output.
    reference: Path
    inputs: Path
    batch: int = 1
    # An error up to this is never called wrong.
    tolerance: float = 1e-4

    def feeds(self) -> Feeds:
        arrays = np.load(self.inputs)
        named = {"input": arrays} if isinstance(arrays, np.ndarray) else arrays
        return {name: array.take(range(self.batch), axis=0, mode="wrap") for name, array in named.items()}

    def error(self, output: NDArray[Any]) -> float:
        """The distance from the reference, relative to its norm."""
        expected = exact_output(self.reference, self)
        if output.shape != expected.shape:
            return float("inf")
        return float(np.linalg.norm(output - expected) / np.linalg.norm(expected))

    def allowed_error(self) -> float:
        return max(self.tolerance, ERROR_MARGIN * self.error(exact_output(self.original(), self)))

    def original(self) -> Path:
        """The ONNX file that a compiled model came from."""
        return self.model if self.model.suffix == ".onnx" else MODELS / f"{self.model.stem}.onnx"


@functools.cache
def exact_output(model: Path, workload: Workload) -> NDArray[Any]:
    _, output = ORT_EXACT.load(importlib.import_module(ORT_EXACT.package), model, workload.feeds(), 1)()
    assert output is not None
    return output


def model_file(path: Path, arguments: str) -> Path:
    """Checks that `./dev models ARGUMENTS` has made it."""
    if not path.exists():
        raise DevError(f"models/{path.relative_to(MODELS)} is missing: run ./dev models {arguments}")
    return path


def real_model(name: str, form: str | None = None, batch: int = 1) -> Workload:
    """A model of `./dev models`, by default in its usual int8 form."""
    network = NETWORKS[name]
    model = model_file(network.file(form or network.forms[0]), name + " --all-forms" * (form in RARE_FORMS))
    return Workload(model, network.file("float"), MODELS / network.inputs, batch)


def digits() -> Workload:
    """The demo has no float model. The tolerance leaves room for a one-step rounding of its 8-bit logits."""
    model = ROOT / "demo" / "digits.onnx"
    return Workload(model, model, ROOT / "demo" / "images.npy", tolerance=0.02)

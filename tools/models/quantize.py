"""The quantized forms that ONNX Runtime's tools write, per channel and at full range."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from onnxruntime import quantization as ort

INPUT = "input"
U8, S8 = ort.QuantType.QUInt8, ort.QuantType.QInt8
# Name: format, activation type, weight type.
FORMS = {
    "u8s8": (ort.QuantFormat.QDQ, U8, S8),
    "s8s8": (ort.QuantFormat.QDQ, S8, S8),
    "u8u8": (ort.QuantFormat.QDQ, U8, U8),
    "qoperator": (ort.QuantFormat.QOperator, U8, S8),
}


@contextmanager
def written_whole(path: Path) -> Iterator[Path]:
    """Yields a scratch path that becomes `path` only if the block completes."""
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".partial-") as folder:
        scratch = Path(folder) / path.name
        yield scratch
        scratch.replace(path)


class Samples(ort.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, images: NDArray[np.float32]) -> None:
        self._feeds = ({INPUT: image[np.newaxis]} for image in images)

    def get_next(self) -> dict[str, NDArray[np.float32]] | None:
        return next(self._feeds, None)


def export(network: torch.nn.Module, images: NDArray[np.float32], path: Path) -> None:
    """Writes a classifier as ONNX, with a symbolic batch size."""
    with written_whole(path) as scratch:
        torch.onnx.export(
            network.eval(),
            (torch.from_numpy(images[:1]),),
            str(scratch),
            input_names=[INPUT],
            output_names=["logits"],
            dynamic_axes={INPUT: {0: "batch"}, "logits": {0: "batch"}},
            opset_version=17,
            dynamo=False,
        )


def quantize_static(source: Path, form: str, images: NDArray[np.float32], path: Path) -> None:
    quant_format, activations, weights = FORMS[form]
    with written_whole(path) as scratch:
        prepared = scratch.with_name("prepared.onnx")
        ort.quant_pre_process(source, prepared, skip_symbolic_shape=True)
        ort.quantize_static(
            prepared,
            scratch,
            Samples(images),
            quant_format=quant_format,
            activation_type=activations,
            weight_type=weights,
            per_channel=True,
            reduce_range=False,
        )


def quantize_dynamic(source: Path, path: Path) -> None:
    with written_whole(path) as scratch:
        ort.quantize_dynamic(source, scratch, weight_type=S8, per_channel=True, reduce_range=False)

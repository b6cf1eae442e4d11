"""Export to ONNX, and the quantized forms that ONNX Runtime's tools and NNCF write."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import nncf
import onnx
import torch
from numpy.typing import NDArray
from onnxruntime import quantization as ort
from onnxruntime.quantization.matmul_bnb4_quantizer import MatMulBnb4Quantizer
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxruntime.transformers.onnx_model import OnnxModel
from optimum import onnxruntime as optimum  # type: ignore[import-not-found]

from tools.models.detector import DECODER_PREFIX

# By input name, each with the samples along its first axis.
Samples = dict[str, NDArray[Any]]
INPUT = "input"
U8, S8 = ort.QuantType.QUInt8, ort.QuantType.QInt8
# Name: format, activation type, weight type.
FORMS = {
    "u8s8": (ort.QuantFormat.QDQ, U8, S8),
    "s8s8": (ort.QuantFormat.QDQ, S8, S8),
    "u8u8": (ort.QuantFormat.QDQ, U8, U8),
    "qoperator": (ort.QuantFormat.QOperator, U8, S8),
}
# With its default settings, ONNX Runtime's static quantizer leaves these networks' outputs unrelated to the
# float ones, because a few huge activations take up the whole 8-bit range.
STATIC_SETTINGS: dict[str, dict[str, Any]] = {
    "efficientnet_b0": {
        "calibrate_method": ort.CalibrationMethod.Percentile,
        "extra_options": {"CalibPercentile": 99.99},
    },
    "distilbert": {
        "op_types_to_quantize": ["MatMul"],
        "extra_options": {"OpTypesToExcludeOutputQuantization": ["MatMul"]},
    },
}


@contextmanager
def written_whole(path: Path) -> Iterator[Path]:
    """Yields a scratch path that becomes `path` only if the block completes."""
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".partial-") as folder:
        scratch = Path(folder) / path.name
        yield scratch
        scratch.replace(path)


def one_at_a_time(samples: Samples) -> list[Samples]:
    count = len(next(iter(samples.values())))
    return [{name: array[n : n + 1] for name, array in samples.items()} for n in range(count)]


class SampleReader(ort.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, samples: Samples) -> None:
        self._feeds = iter(one_at_a_time(samples))

    def get_next(self) -> Samples | None:
        return next(self._feeds, None)


def export(network: torch.nn.Module, samples: Samples, path: Path, output: str = "logits") -> None:
    """Writes a network as ONNX, with a symbolic batch size and, for text, a symbolic length."""
    axes = {0: "batch", 1: "tokens"} if "input_ids" in samples else {0: "batch"}
    with written_whole(path) as scratch:
        torch.onnx.export(
            network.eval(),
            tuple(torch.from_numpy(array[:1]) for array in samples.values()),
            str(scratch),
            input_names=list(samples),
            output_names=[output],
            dynamic_axes=dict.fromkeys([*samples, output], axes),
            opset_version=17,
            dynamo=False,
        )


def nodes_kept_in_float(model: onnx.ModelProto) -> list[str]:
    nodes = model.graph.node
    return [
        node.name for node in nodes if node.name.startswith(DECODER_PREFIX) and node.op_type != "Constant"
    ]


def quantize_static(source: Path, form: str, samples: Samples, path: Path, **settings: Any) -> None:
    """Per channel and at full range."""
    quant_format, activations, weights = FORMS[form]
    with written_whole(path) as scratch:
        prepared = scratch.with_name("prepared.onnx")
        ort.quant_pre_process(source, prepared, skip_symbolic_shape=True)
        ort.quantize_static(
            prepared,
            scratch,
            SampleReader(samples),
            quant_format=quant_format,
            activation_type=activations,
            weight_type=weights,
            per_channel=True,
            reduce_range=False,
            nodes_to_exclude=nodes_kept_in_float(onnx.load(prepared)),
            **settings,
        )


def quantize_dynamic(source: Path, path: Path) -> None:
    with written_whole(path) as scratch:
        ort.quantize_dynamic(
            source,
            scratch,
            # Not Conv, which would become ConvInteger: ONNX Runtime runs that slower than a float conv.
            op_types_to_quantize=["MatMul", "Gather", "Transpose"],
            weight_type=S8,
            per_channel=True,
            reduce_range=False,
        )


def optimize_and_quantize(repository: str, path: Path) -> None:
    """Exports a transformer without its head, optimizes it at optimum's O2 and quantizes it dynamically."""
    with written_whole(path) as scratch:
        folder = scratch.parent
        model = optimum.ORTModelForFeatureExtraction.from_pretrained(repository, export=True)
        optimum.ORTOptimizer.from_pretrained(model).optimize(optimum.AutoOptimizationConfig.O2(), folder)
        # optimum's own quantizer has no way to name the type that ONNX's inference loses at a fused node.
        ort.quantize_dynamic(
            folder / "model_optimized.onnx",
            scratch,
            weight_type=S8,
            per_channel=True,
            extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT},
        )


def shrink(source: Path, form: str, path: Path) -> None:
    """Writes one of SMALL_FORMS. Its inputs and outputs keep their types."""
    model = onnx.load(source)
    if form.startswith("q4"):
        quantizer = MatMulNBitsQuantizer(model, block_size=32, is_symmetric=True)
    elif form == "bnb4":
        quantizer = MatMulBnb4Quantizer(model, MatMulBnb4Quantizer.NF4, block_size=64)
    if form != "fp16":
        quantizer.process()
        model = quantizer.model.model
    if form.endswith("16"):
        halved = OnnxModel(convert_float_to_float16(model, keep_io_types=True))
        halved.topological_sort()
        model = halved.model
    with written_whole(path) as scratch:
        onnx.save(model, scratch)


def quantize_with_nncf(source: Path, samples: Samples, path: Path, is_transformer: bool) -> None:
    """With NNCF's defaults, which for a transformer include SmoothQuant."""
    model, feeds = onnx.load(source), one_at_a_time(samples)
    quantized = nncf.quantize(
        model,
        nncf.Dataset(feeds),
        subset_size=len(feeds),
        model_type=nncf.ModelType.TRANSFORMER if is_transformer else None,
        ignored_scope=nncf.IgnoredScope(names=nodes_kept_in_float(model), validate=False),
    )
    with written_whole(path) as scratch:
        onnx.save(quantized, scratch)

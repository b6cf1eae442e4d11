"""Each Relax operator that Blocq takes, written by hand, against TVM's own kernel for it."""

import numpy as np
import pytest
import tvm
from helpers import assert_matches
from tvm import relax
from tvm.relax import op
from tvm.relax.op import nn
from tvm_helpers import codegen, emit, module_of, operators, partition, run
from tvm_helpers import random_constant as weight

from blocq.tvm._operators import CONVERTERS

const = relax.const
LINE, IMAGE, VOLUME = (2, 4, 7), (2, 4, 7, 6), (1, 4, 3, 5, 4)


def quantized(x, dtype="uint8", zero_point=120):
    return op.quantize(x, const(1 / 32), const(zero_point, dtype), out_dtype=dtype)


def centred(x, zero_point):
    return op.subtract(op.astype(x, "int32"), zero_point)


def bytes_(*shape):
    return weight(*shape, dtype="int8")


def batch_norm(x, axis, size, **attributes):
    mean, variance = weight(size), op.exp(weight(size))
    scale, bias = op.tanh(mean), op.negative(mean)
    return emit(nn.batch_norm(x, scale, bias, mean, variance, axis, training=False, **attributes))[0]


def resize(x, size, method, coordinates, rounding="round"):
    attributes = {"coordinate_transformation_mode": coordinates, "rounding_method": rounding}
    return op.image.resize2d(x, size, method=method, **attributes)


def each(*functions):
    return lambda x: relax.Tuple([function(x) for function in functions])


def parts(split, count):
    return relax.Tuple([split[index] for index in range(count)])


TAKEN = {
    "conv1d": (LINE, lambda x: nn.conv1d(x, weight(6, 2, 3), 2, (2, 0), groups=2)),
    "conv2d": (
        IMAGE,
        lambda x: nn.conv2d(x, weight(5, 4, 3, 2), (2, 1), (0, 1, 2, 3), (1, 2)) + weight(5, 1, 1),
    ),
    "conv2d_nhwc": (
        IMAGE,
        lambda x: nn.relu(
            nn.conv2d(x, weight(3, 2, 6, 5), data_layout="NHWC", kernel_layout="HWIO") + weight(5)
        ),
    ),
    "conv2d_read_twice": (
        IMAGE,
        lambda x: each(lambda y: y + weight(5, 1, 1), nn.relu)(emit(nn.conv2d(x, weight(5, 4, 1, 1)))),
    ),
    "conv2d_plus_row": (IMAGE, lambda x: nn.conv2d(x, weight(6, 4, 1, 1)) + weight(6)),
    "conv2d_after_pad": (
        IMAGE,
        lambda x: nn.conv2d(nn.pad(x, [0, 0, 0, 0, 1, 2, 0, 1]), weight(3, 4, 3, 3), padding=1),
    ),
    "conv3d": (VOLUME, lambda x: nn.conv3d(x, weight(3, 4, 2, 3, 1), padding=(1, 0, 0, 0, 1, 2))),
    "conv1d_transpose": (LINE, lambda x: nn.conv1d_transpose(x, weight(4, 3, 3), 2, (1, 0), 1)),
    "conv2d_transpose": (
        IMAGE,
        lambda x: nn.conv2d_transpose(x, weight(4, 3, 3, 2), 2, (1, 0, 0, 1), (1, 0), groups=2),
    ),
    "conv3d_transpose": (VOLUME, lambda x: nn.conv3d_transpose(x, weight(4, 2, 2, 2, 2), 2)),
    "matmul": (
        IMAGE,
        each(
            lambda x: op.linear(x, weight(5, 6), weight(5)),
            lambda x: op.matmul(x, op.permute_dims(x, [0, 1, 3, 2])),
            lambda x: op.matmul(x, weight(6)),
        ),
    ),
    "int8_conv": (
        IMAGE,
        lambda x: op.dequantize(
            nn.conv2d(quantized(x), bytes_(5, 4, 3, 3), padding=1, out_dtype="int32"),
            weight(5),
            const(0, "int8"),
            1,
        ),
    ),
    "int8_conv_zero_points": (
        IMAGE,
        lambda x: nn.conv2d(
            centred(quantized(x), const(120)),
            centred(bytes_(2, 3, 6, 5), op.astype(bytes_(5), "int32")),
            padding=1,
            data_layout="NHWC",
            kernel_layout="HWIO",
        ),
    ),
    "int8_matmul_after_wrapping_cast": (
        (5, 6),
        lambda x: op.matmul(op.astype(quantized(x), "int8"), bytes_(6, 3), out_dtype="int32"),
    ),
    "int8_matmul": (
        (5, 6),
        lambda x: op.linear(centred(quantized(x), const(7)), centred(bytes_(3, 6), const(-4))),
    ),
    "int8_matmul_shifted_constant": (
        (5, 2),
        lambda x: op.matmul(centred(quantized(x), const(7)), const([[-255, 0, 200], [0, 255, -55]])),
    ),
    "quantize_per_axis": (
        LINE,
        lambda x: op.dequantize(
            op.quantize(x, const([0.5, 0.25, 0.125, 2]), const(3, "int8"), 1, "uint8"),
            const([0.5]),
            const([1, 2, 3, 4], "uint8"),
            -2,
        ),
    ),
    "pool1d": (
        LINE,
        each(lambda x: nn.max_pool1d(x, 3, 2, (1, 0)), lambda x: nn.avg_pool1d(x, 2, 2, ceil_mode=True)),
    ),
    "pool2d": (
        IMAGE,
        each(
            lambda x: nn.max_pool2d(quantized(x), (3, 2), 2, (1, 0, 0, 1), (1, 2), ceil_mode=True),
            lambda x: nn.avg_pool2d(x, 3, 2, 1, ceil_mode=True, count_include_pad=True),
            lambda x: nn.avg_pool2d(x, 2, 2, 1, ceil_mode=True, layout="NHWC"),
        ),
    ),
    "pool3d": (VOLUME, each(lambda x: nn.max_pool3d(x, 2), lambda x: nn.avg_pool3d(x, 2, padding=1))),
    "adaptive_pool1d": (LINE, lambda x: nn.adaptive_avg_pool1d(x, 1)),
    "adaptive_pool2d": (IMAGE, lambda x: nn.adaptive_avg_pool2d(x, (1, 2))),
    "adaptive_pool3d": (VOLUME, lambda x: nn.adaptive_avg_pool3d(x, 1, layout="NDHWC")),
    "resize": (
        IMAGE,
        each(
            lambda x: resize(x, (14, 18), "nearest_neighbor", "half_pixel"),
            lambda x: resize(x, (14, 18), "nearest_neighbor", "asymmetric", "floor"),
            lambda x: resize(x, (14, 12), "nearest_neighbor", "asymmetric", "round_prefer_ceil"),
            lambda x: resize(x, (9, 4), "linear", "half_pixel"),
            lambda x: resize(x, (14, 12), "linear", "align_corners"),
        ),
    ),
    "batch_norm": (
        IMAGE,
        each(lambda x: batch_norm(x, 1, 4), lambda x: batch_norm(x, -1, 6, center=False, scale=False)),
    ),
    "layer_norm": (IMAGE, lambda x: nn.layer_norm(x, weight(7, 6), op.exp(weight(7, 6)), [2, 3], 1e-3)),
    "softmax_over_two_axes": (LINE, lambda x: op.reshape(nn.softmax(op.reshape(x, [2, 28])), LINE)),
    "softmax": (LINE, each(lambda x: nn.softmax(x, 1), nn.log_softmax)),
    "reductions": (
        IMAGE,
        each(
            lambda x: op.mean(x, [2, 3], True),
            lambda x: op.sum(x, [0, -1]),
            lambda x: op.max(x, 1, True),
            op.min,
            lambda x: op.sum(op.stack([x, op.abs(x), x], 1), 1),
        ),
    ),
    "activations": (
        LINE,
        each(
            op.sigmoid,
            op.tanh,
            nn.gelu,
            nn.gelu_tanh,
            nn.silu,
            nn.relu6,
            lambda x: nn.leakyrelu(x, 0.3),
            lambda x: nn.prelu(x, weight(4)),
            lambda x: nn.softplus(x, 2.0),
            lambda x: op.clip(quantized(x), 100, 140),
        ),
    ),
    "unary": (
        LINE,
        each(
            op.erf,
            op.floor,
            op.ceil,
            op.square,
            lambda x: op.round(op.floor(x * const(4.0)) / const(2.0)),
            lambda x: op.log(op.sqrt(op.abs(x)) + op.rsqrt(op.exp(x))),
            lambda x: op.astype(x * const(10.0), "int32"),
        ),
    ),
    "binary": (
        LINE,
        each(
            lambda x: op.power(op.abs(x), weight(7)) - x,
            lambda x: op.maximum(x, weight(4, 1)) * op.minimum(weight(7), x),
            lambda x: op.minimum(op.maximum(const(1.0), x), const(0.5)),
        ),
    ),
    "logic": (
        LINE,
        each(
            lambda x: op.where(op.logical_not(op.isnan(op.sqrt(x))), x, const(2.0)),
            *(
                lambda x, compare=compare: compare(op.floor(x), const(0.0))
                for compare in (op.equal, op.less, op.less_equal, op.greater, op.greater_equal)
            ),
        ),
    ),
    "views": (
        LINE,
        each(
            op.flatten,
            nn.batch_flatten,
            op.permute_dims,
            lambda x: op.reshape(x, [7, -1]),
            lambda x: op.reshape(x, LINE),
            lambda x: op.squeeze(op.expand_dims(x, [0, -1]), [0]),
            lambda x: op.broadcast_to(x, [3, *LINE]),
            lambda x: op.concat([x, weight(2, 4, 1), x], -1),
        ),
    ),
    "split": (LINE, lambda x: parts(emit(op.split(x, 3, -1)), 3)),
    "split_at": (LINE, lambda x: parts(emit(op.split(x, [1, 3], 1)), 3)),
    "selections": (
        LINE,
        each(
            lambda x: op.strided_slice(x, [2, 1], [-6, 1], [100, 3], [2, 1]),
            lambda x: op.take(x, const([[3, 0]]), 1),
            lambda x: op.take(x, op.astype(op.abs(weight(5)) * const(-9.0), "int64"), 2, "wrap"),
            lambda x: op.take(x, const(-1), 0, "wrap"),
            lambda x: op.take(x, op.shape_to_tensor(relax.ShapeExpr([1, 2])), 1),
            lambda x: nn.pad(x, [0, 0, 1, 0, 2, 3], pad_value=1.5),
            lambda x: nn.pad(x, [0, 0, 1, 0, 2, 3], "reflect"),
            lambda x: nn.pad(x, [0, 0, 1, 0, 2, 3], "replicate"),
        ),
    ),
}

DECLINED = {
    "nn.conv2d": (
        lambda x: nn.conv2d(op.astype(x, "int32"), weight(2, 4, 1, 1, dtype="int16"), out_dtype="int32"),
        "does not come from 8 bits",
    ),
    "matmul": (lambda x: op.matmul(op.astype(x, "float64"), op.astype(weight(6, 2), "float64")), "float64"),
    "nn.batch_norm": (lambda x: emit(nn.batch_norm(x, *[weight(4)] * 4, 1, training=True))[0], "training"),
    "nn.layer_norm": (lambda x: nn.layer_norm(x, weight(4), weight(4), [1]), "last axes"),
    "nn.adaptive_avg_pool2d": (lambda x: nn.adaptive_avg_pool2d(x, 4), "differ in size"),
    "nn.max_pool2d": (lambda x: nn.max_pool2d(x, 2, padding=2), "only padding"),
    "nn.softplus": (lambda x: nn.softplus(x, threshold=1.0), "threshold"),
    "image.resize2d": (lambda x: resize(x, (9, 9), "nearest_neighbor", "half_pixel"), "whole number"),
    "nn.pad": (lambda x: nn.pad(x, [0, 0, 0, 0, 1, 1, 1, 1], "circular"), "circular"),
    "take": (lambda x: op.take(x, const([9]), 1, "clip"), "clip"),
    "dequantize": (lambda x: op.dequantize(quantized(x), const(0.5), const(-3, "int8")), "may not fit"),
    "split": (lambda x: op.split(x, 2), "used whole"),
}


def after_work(shape, body):
    """A matmul that changes nothing comes first, so that the region is not handed back."""
    x = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    return module_of(lambda x: body(emit(op.matmul(x, const(np.eye(shape[-1]), "float32")))), x), x


@pytest.mark.parametrize("name", TAKEN)
def test_a_taken_operator_gives_what_tvm_gives(name):
    mod, x = after_work(*TAKEN[name])
    partitioned = partition(mod)
    assert operators(partitioned["main"]) == []
    for actual, expected in zip(run(codegen(partitioned), x), run(mod, x), strict=True):
        assert_matches(actual, expected)


def test_every_operator_has_a_case_and_a_pattern():
    tested = {name for case in TAKEN.values() for name in operators(after_work(*case)[0]["main"])}
    assert tested == set(CONVERTERS)
    patterns = tvm.relax.backend.get_patterns_with_prefix("blocq.")
    assert {pattern.name for pattern in patterns} == {f"blocq.{name}" for name in tested}


@pytest.mark.parametrize("name", DECLINED)
def test_an_unsupported_form_stays_with_tvm_and_the_log_says_why(name, caplog):
    body, reason = DECLINED[name]
    with caplog.at_level("INFO", "blocq.tvm"):
        mod = partition(after_work(IMAGE, body)[0])
    assert name in operators(mod["main"])
    assert any(f"({name}) stays with TVM" in line and reason in line for line in caplog.messages)
    codegen(mod)

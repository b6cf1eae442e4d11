"""The com.microsoft operators that import expands, against ONNX Runtime's own kernels."""

import numpy as np
import pytest
from helpers import assert_matches
from peer import check_against_peer, node_model

import blocq

F = np.float32
EIGHT_BIT = pytest.mark.parametrize("dtype", [np.uint8, np.int8])


def check(op, *inputs, outputs=("y",), **options):
    check_against_peer(*node_model(op, inputs, outputs, domain="com.microsoft", **options))


def parameters(dtype, scale, offset):
    return F(scale), dtype(offset + (128 if dtype == np.uint8 else 0))


def quantized(rng, shape, dtype, scale=0.0317, offset=-9):
    limits = np.iinfo(dtype)
    return rng.integers(limits.min, limits.max + 1, shape, dtype), *parameters(dtype, scale, offset)


def weights(rng, shape):
    """Seven bits, with which ONNX Runtime is right on CPUs without VNNI too."""
    return rng.integers(-63, 64, shape, np.int8)


def floats(rng, *shape):
    return rng.standard_normal(shape, F)


@EIGHT_BIT
@pytest.mark.parametrize("op", ["QLinearAdd", "QLinearMul"])
def test_binary(rng, op, dtype):
    a, b = quantized(rng, (2, 5, 7), dtype), quantized(rng, (5, 1), dtype, 0.0213, 4)
    check(op, *a, *b, *parameters(dtype, 0.0571, 3), fed=(0, 3))
    check(op, *a, *b, F(0.171), fed=(0, 3))


@EIGHT_BIT
@pytest.mark.parametrize(
    ("op", "attributes"), [("QLinearSigmoid", {}), ("QLinearLeakyRelu", {"alpha": 0.23})]
)
def test_unary(rng, op, attributes, dtype):
    check(op, *quantized(rng, (3, 50), dtype), *parameters(dtype, 0.0113, -50), **attributes)


@EIGHT_BIT
def test_concat_and_where(rng, dtype):
    a, b = quantized(rng, (4, 9), dtype), quantized(rng, (4, 9), dtype, 0.0213, 4)
    result = parameters(dtype, 0.0291, 3)
    check("QLinearConcat", *result, *a, *b, axis=-1, fed=(2, 5))
    check("QLinearWhere", rng.random((4, 9)) < 0.5, *a, *b, *result, fed=(0, 1, 4))


@pytest.mark.parametrize("version", [11, 13])
def test_softmax(rng, version):
    check(
        "QLinearSoftmax", *quantized(rng, (2, 4, 6), np.uint8), F(1 / 256), np.uint8(0), axis=1, opset=version
    )


@EIGHT_BIT
@pytest.mark.parametrize("channels_last", [0, 1])
def test_pools(rng, dtype, channels_last):
    inputs = *quantized(rng, (2, 6, 7, 9), dtype), *parameters(dtype, 0.0171, 5)
    check("QLinearGlobalAveragePool", *inputs, channels_last=channels_last)
    window = {"kernel_shape": [3, 2], "strides": [2, 1], "pads": [1, 0, 1, 1], "count_include_pad": 1}
    check("QLinearAveragePool", *inputs, channels_last=channels_last, **window)


@pytest.mark.parametrize("result", [(), (F(0.113), np.uint8(120)), (F(0.113),), (None, np.uint8(120))])
@pytest.mark.parametrize(("trans_a", "trans_b", "alpha"), [(0, 1, 1.0), (0, 0, 1.0), (1, 0, 0.7)])
def test_qgemm(rng, trans_a, trans_b, alpha, result):
    a = quantized(rng, (12, 5) if trans_a else (5, 12), np.uint8)
    b = weights(rng, (12, 12)), rng.uniform(0.005, 0.02, 12).astype(F), np.zeros(12, np.int8)
    bias = rng.integers(-5000, 5000, 12, np.int32)
    check("QGemm", *a, *b, bias, *result, transA=trans_a, transB=trans_b, alpha=alpha)


@pytest.mark.parametrize("columns", [(), (7,)])
def test_integer_matmuls(rng, columns):
    b, scale = weights(rng, (20, 7)), rng.uniform(0.005, 0.02, columns).astype(F)
    zero_point, bias = rng.integers(-3, 4, columns, np.int8), floats(rng, 7)
    check("DynamicQuantizeMatMul", floats(rng, 2, 3, 20), b, scale, zero_point, bias)
    check("DynamicQuantizeMatMul", floats(rng, 3, 20), b, scale)
    a, a_scale, a_zero_point = quantized(rng, (2, 3, 20), np.uint8)
    check("MatMulIntegerToFloat", a, b, a_scale, scale, a_zero_point, zero_point, bias, fed=(0, 2, 4))
    check("MatMulIntegerToFloat", a, b, a_scale, scale)


@pytest.mark.parametrize("declared", [True, False])
@pytest.mark.parametrize(
    "flags",
    [(), ("transA",), ("transB",), ("transBatchA", "transBatchB"), ("transA", "transBatchA", "transB")],
)
def test_fused_matmul(rng, flags, declared):
    a, b = floats(rng, 3, 3, 3, 3), floats(rng, 3, 3, 3, 3)
    check("FusedMatMul", a, b, fed=(0, 1), declared=declared, alpha=0.3, **dict.fromkeys(flags, 1))


@pytest.mark.parametrize("declared", [True, False])
def test_fused_matmul_does_not_transpose_a_vector(rng, declared):
    vector, matrices = floats(rng, 3), floats(rng, 2, 3, 3)
    options = {"fed": (0, 1), "declared": declared, "domain": "com.microsoft", "transA": 1, "transB": 1}
    for operands, expected in (
        ((vector, matrices), vector @ matrices.swapaxes(1, 2)),
        ((matrices, vector), matrices.swapaxes(1, 2) @ vector),
    ):
        model, feeds = node_model("FusedMatMul", operands, **options)
        assert_matches(blocq.Session(model).run(None, feeds)[0], expected)


def test_gelus(rng):
    x, bias = 3 * floats(rng, 2, 3, 16), floats(rng, 16)
    check("Gelu", x)
    check("BiasGelu", x, bias)
    check("FastGelu", x)
    check("FastGelu", x, bias)
    check("QuickGelu", x)
    check("QuickGelu", x, alpha=1.0)


def test_skip_layer_normalization(rng):
    x, skip = floats(rng, 2, 3, 16), floats(rng, 2, 3, 16)
    gamma, beta, bias = floats(rng, 3, 16)
    check("SkipLayerNormalization", x, skip, gamma, fed=(0, 1))
    check(
        "SkipLayerNormalization",
        x,
        skip,
        gamma,
        beta,
        bias,
        outputs=("y", "", "", "sum"),
        fed=(0, 1),
        epsilon=0.1,
    )


@EIGHT_BIT
def test_quantize_and_dequantize(rng, dtype):
    scales, zero_points = F([0.011, 0.023, 0.037]), np.array([1, 20, 100], dtype)
    check("QuantizeLinear", floats(rng, 3, 20), scales, zero_points, axis=0)
    check("DequantizeLinear", *quantized(rng, (3, 20), dtype))


@pytest.mark.parametrize(
    ("activation", "values"),
    [("Relu", None), ("Clip", [-1.0, 2.0]), ("LeakyRelu", [0.2]), ("HardSigmoid", [0.3, 0.4])],
)
def test_fused_conv(rng, activation, values):
    inputs = floats(rng, 1, 3, 6, 6), floats(rng, 4, 3, 3, 3), floats(rng, 4), floats(rng, 1, 4, 6, 6)
    check("FusedConv", *inputs, fed=(0, 3), pads=[1] * 4, activation=activation, activation_params=values)


def test_fused_gemm(rng):
    inputs = floats(rng, 3, 8), floats(rng, 5, 8), floats(rng, 5)
    check("FusedGemm", *inputs, transB=1, activation="LeakyRelu", activation_alpha=0.2)

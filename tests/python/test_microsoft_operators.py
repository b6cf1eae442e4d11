"""ONNX Runtime's own operators, against its kernels."""

import numpy as np
import pytest
import zoo
from helpers import assert_matches, parse_model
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


@pytest.mark.parametrize(
    "padding", [{}, {"pads": [1, 0, 0, 1]}, {"pads": [0, 1, 1, 1]}, {"auto_pad": "VALID"}]
)
@pytest.mark.parametrize(("kernel", "stride"), [(2, 2), (3, 2), (2, 3), (4, 3)])
def test_an_average_counts_what_ceil_mode_overhangs(rng, kernel, stride, padding):
    window = {"kernel_shape": [kernel] * 2, "strides": [stride] * 2, "ceil_mode": 1, "count_include_pad": 1}
    for size in (5, 6, 7):
        inputs = *quantized(rng, (1, 4, size, size + 1), np.uint8), *parameters(np.uint8, 0.0171, 5)
        check("QLinearAveragePool", *inputs, **window, **padding)
    assert "FusedPool" in kernels("QLinearAveragePool", *inputs, **window, **padding)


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
    [
        ("Relu", None),
        ("Tanh", [0.5]),
        ("HardSwish", None),
        ("HardSwish", [0.3, 0.4]),
        ("Clip", [-1.0, 2.0]),
        ("LeakyRelu", [0.2]),
        ("HardSigmoid", [0.3, 0.4]),
    ],
)
def test_fused_conv(rng, activation, values):
    inputs = floats(rng, 1, 3, 6, 6), floats(rng, 4, 3, 3, 3), floats(rng, 4), floats(rng, 1, 4, 6, 6)
    check("FusedConv", *inputs, fed=(0, 3), pads=[1] * 4, activation=activation, activation_params=values)


def test_fused_gemm(rng):
    inputs = floats(rng, 3, 8), floats(rng, 5, 8), floats(rng, 5)
    check("FusedGemm", *inputs, transB=1, activation="LeakyRelu", activation_alpha=0.2)


@pytest.mark.parametrize(
    "activation",
    [
        "Celu",
        "Elu",
        "HardSigmoid",
        "ParametricSoftplus",
        "ScaledTanh",
        "Selu",
        "Sigmoid",
        "Softplus",
        "Softsign",
        "Tanh",
        "ThresholdedRelu",
    ],
)
def test_fused_gemm_gives_its_activation_the_parameters_that_it_has(rng, activation):
    parameters = {"activation_alpha": 0.6, "activation_beta": 0.3, "activation_gamma": 1.4}
    check("FusedGemm", floats(rng, 3, 8), floats(rng, 8, 5), activation=activation, **parameters)


def kernels(op, *inputs, **options):
    model, _ = node_model(op, inputs, domain="com.microsoft", **options)
    return {layer["op"]: layer["kernel"] for layer in blocq.Session(model).explain()["layers"]}


@EIGHT_BIT
@pytest.mark.parametrize("channels_last", [0, 1])
@pytest.mark.parametrize(("image", "groups"), [((2, 6, 6), 1), ((2, 6, 5, 6), 6), ((1, 6, 3, 4, 6), 2)])
def test_qlinear_conv(rng, image, groups, channels_last, dtype):
    weight = (
        weights(rng, (6, 6 // groups, *[3] * (len(image) - 2))),
        rng.uniform(0.001, 0.004, 6).astype(F),
        np.int8(0),
    )
    inputs = (
        *quantized(rng, image, dtype),
        *weight,
        *parameters(dtype, 0.0171, 5),
        rng.integers(-500, 500, 6, np.int32),
    )
    options = {"group": groups, "channels_last": channels_last}
    check("QLinearConv", *inputs, **options)
    check("QLinearConv", *inputs, fed=(0, 3), **options)
    assert kernels("QLinearConv", *inputs, **options)["FusedConv"].startswith(("blocq:", "dnnl:"))


@EIGHT_BIT
def test_nhwc_max_pool(rng, dtype):
    image = quantized(rng, (2, 7, 6, 5), dtype)[0]
    check("NhwcMaxPool", image, kernel_shape=[3, 2], strides=[2, 1], pads=[1, 0, 1, 1], ceil_mode=1)
    check("NhwcMaxPool", image[0], kernel_shape=[2], dilations=[2])


@pytest.mark.parametrize("name", ["resnet", "mobilenet_v2"])
def test_a_network_saved_channels_last_is_the_same_layers(name):
    model, feeds = zoo.with_channels_last(zoo.model(name, "qoperator")), zoo.feeds(name)
    sessions = [blocq.Session(source) for source in (model, zoo.model(name, "qoperator"))]
    assert_matches(*(session.run(None, feeds)[0] for session in sessions))
    layers = [session.explain({"input": feeds["input"].shape})["layers"] for session in sessions]
    saved, plain = (sorted(layer["kernel"] for layer in part if layer["kernel"] != "view") for part in layers)
    assert saved == plain


@pytest.mark.parametrize("has_segments", [False, True])
def test_quantized_embeddings(rng, has_segments):
    ids, segment_ids = rng.integers(0, 11, (2, 6), np.int32), rng.integers(0, 2, (2, 6), np.int32)
    shapes = [(11, 16), (8, 16), (2, 16), 16, 16]
    stored = [quantized(rng, shape, np.uint8, 0.01 + 0.002 * i, i) for i, shape in enumerate(shapes)]
    if not has_segments:
        segment_ids, stored[2] = None, (None,) * 3
    codes, scales, zero_points = zip(*stored, strict=True)
    mask = np.int32([[1] * 6, [1, 1, 1, 1, 0, 0]])
    check(
        "QEmbedLayerNormalization",
        ids,
        segment_ids,
        *codes,
        mask,
        *scales,
        *zero_points,
        outputs=("y", "lengths"),
        fed=(0, 7),
    )


def test_older_names_of_standard_operators(rng):
    x = floats(rng, 2, 3, 4, 4)
    check("TransposeMatMul", x, x, fed=(0, 1), transA=1, alpha=0.5)
    check("Trilu", x, np.int64(1), upper=0)
    check("GatherND", x, np.int32([[1, 2], [0, 1]]))
    check("ExpandDims", x, np.int32(-2))
    check("Pad", x, np.int64([[0, 0, 1, 2, 0, 0, 0, -1]]), F([2]))
    check("Pad", x, np.int64([0, 0, 1, 2, 0, 0, 0, 1]), mode="reflect")
    check("Range", np.int32([2]), np.int32([7]))
    check("Range", F(2), F(-1), F(-0.5))
    check("Unique", F([3, 1, 3, 2, 1, 3]), outputs=("y", "positions", "counts"))
    for mode in ("bilinear", "nearest", "bicubic"):
        check("GridSample", x, floats(rng, 2, 5, 3, 2), mode=mode, padding_mode="border", align_corners=1)


@pytest.mark.parametrize("size", [1, 2, 7])
def test_inverse(rng, size):
    # Well conditioned, but only with pivoting.
    check("Inverse", np.roll(0.1 * floats(rng, 2, 3, size, size) + np.eye(size, dtype=F), 1, -1))


@pytest.mark.parametrize("metric", ["sqeuclidean", "euclidean"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_cdist(rng, metric, dtype):
    check("CDist", floats(rng, 5, 7).astype(dtype), floats(rng, 3, 7).astype(dtype), metric=metric)


def test_matmul_integer16(rng):
    check("MatMulInteger16", *(rng.integers(-9000, 9000, shape, np.int16) for shape in [(2, 3, 9), (9, 4)]))


@pytest.mark.parametrize("fed", [(0,), (0, 2)])
@pytest.mark.parametrize("window", [{}, {"output_padding": [1, 0]}, {"auto_pad": "SAME_UPPER"}])
def test_conv_transpose_with_dynamic_pads(rng, window, fed):
    pads = np.int64([0] * 4 if "auto_pad" in window else [1, 0, 2, 1])
    inputs = floats(rng, 2, 4, 3, 5), floats(rng, 4, 3, 3, 3), pads, floats(rng, 6)
    check("ConvTransposeWithDynamicPads", *inputs, fed=fed, strides=[2, 2], group=2, **window)


@pytest.mark.parametrize("mode", ["bilinear", "nearest"])
@pytest.mark.parametrize("size", [(1, 1), (3, 5), (9, 2)])
def test_crop_and_resize(rng, size, mode):
    boxes = np.concatenate([F([[0, 0, 1, 1], [1, 1, 0, 0]]), rng.uniform(-0.2, 1.2, (6, 4)).astype(F)])
    inputs = floats(rng, 2, 3, 6, 7), boxes, rng.integers(0, 2, 8, np.int32), np.int32(size)
    check("CropAndResize", *inputs, mode=mode, extrapolation_value=-3.0)


@pytest.mark.parametrize(
    "window", [{"size": 2}, {"dim": 1, "size": 3, "step": 2}, {"dim": 0, "size": 2, "step": 9}]
)
def test_unfold_tensor(rng, window):
    check("UnfoldTensor", rng.integers(0, 99, (2, 8, 3), np.int32), **window)


@pytest.mark.parametrize(
    "node",
    [
        "Affine<alpha = 0.5, beta = 2.0>(x)",
        "Crop<border = [1, 2, 0, 1]>(x)",
        "Crop<border = [1, 2, 0, 0], scale = [3, 2]>(x)",
        "DynamicSlice(x, starts, ends, axes)",
        "ImageScaler<scale = 0.5, bias = [1.0, 2.0, 3.0]>(x)",
        "ParametricSoftplus<alpha = 0.5, beta = 2.0>(x)",
        "Scale<scale = 3.0>(x)",
        "ScaledTanh<alpha = 2.0, beta = 0.5>(x)",
    ],
)
def test_an_operator_that_onnx_withdrew(rng, node):
    bounds = {"starts": np.int32([1, -3]), "ends": np.int32([99, -1]), "axes": np.int32([3, 2])}
    model = parse_model(f"g (float[2, 3, 6, 5] x) => (float[] y) {{ y = {node} }}", 9, **bounds)
    check_against_peer(model, {"x": floats(rng, 2, 3, 6, 5)})


IMAGE = np.zeros((1, 2, 4, 3), F)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "cause"),
    [
        ("Inverse", [IMAGE], {}, "not square"),
        ("UnfoldTensor", [IMAGE], {"size": 4}, "a window of 4 does not fit"),
        ("UnfoldTensor", [IMAGE], {"size": 2, "step": 0}, "must be positive"),
        (
            "CropAndResize",
            [IMAGE, F([[0, 0, 1, 1]]), np.int32([1]), np.int32([2, 2])],
            {},
            "index 1 is out of range",
        ),
        (
            "CropAndResize",
            [IMAGE, F([[0, 0, 1, 1]]), np.int32([0]), np.int32([2])],
            {},
            "a height and a width",
        ),
        ("CDist", [IMAGE[0, 0], IMAGE[0, 0]], {"metric": "cosine"}, "'cosine'"),
        ("FusedGemm", [IMAGE[0, 0], IMAGE[0, 0].T], {"activation": "Exp"}, "activation 'Exp'"),
    ],
)
def test_a_bad_node_is_named(op, inputs, attributes, cause):
    model, feeds = node_model(op, inputs, domain="com.microsoft", **attributes)
    with pytest.raises(blocq.Error, match=f"{op}.*{cause}"):
        blocq.Session(model).run(None, feeds)

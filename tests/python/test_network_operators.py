"""Convolutions, products, pools, normalization and resizing on the fallback, beyond ONNX's node tests."""

import itertools

import numpy as np
import onnx
import pytest
from helpers import assert_matches
from onnx.reference import ReferenceEvaluator
from peer import node_model, run_peer

import blocq

RNG = np.random.default_rng(0)


def floats(*shape, dtype=np.float32):
    return RNG.normal(size=shape).astype(dtype)


def integers(dtype, *shape):
    return RNG.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def run(op, inputs, outputs=("y",), fed=None, **attributes):
    """Feeds every input, so that no pass replaces the operator."""
    fed = [i for i, value in enumerate(inputs) if value is not None] if fed is None else fed
    model, feeds = node_model(op, inputs, outputs, fed=fed, **attributes)
    return blocq.Session(model, offload=False, threads=2).run(None, feeds), model, feeds


def run_reference(model, feeds):
    return ReferenceEvaluator(onnx.load_from_string(model)).run(None, feeds)


def check(op, inputs, outputs=("y",), oracle=run_peer, **attributes):
    results, model, feeds = run(op, inputs, outputs, **attributes)
    for actual, expected in zip(results, oracle(model, feeds), strict=True):
        assert_matches(actual, expected)


def draw_window(rng):
    rank = rng.integers(1, 4)
    kernel, strides, dilations = (rng.integers(1, high, rank) for high in (4, 4, 3))
    sizes = (kernel - 1) * dilations + rng.integers(1, 400 // rank**4 + 3, rank)
    pads = rng.integers(0, np.tile(kernel, 2))
    lists = {"kernel_shape": kernel, "strides": strides, "dilations": dilations, "pads": pads}
    return sizes, {name: values.tolist() for name, values in lists.items()}


@pytest.mark.parametrize("seed", range(25))
def test_convolutions(seed):
    rng = np.random.default_rng(seed)
    sizes, window = draw_window(rng)
    groups, inputs, outputs = (int(rng.choice(options)) for options in ([1, 1, 3], [1, 2, 37], [1, 5, 131]))
    kernel = window["kernel_shape"]
    x, bias = floats(2, groups * inputs, *sizes), floats(groups * outputs)
    check("Conv", [x, floats(groups * outputs, inputs, *kernel), bias], group=groups, **window)

    operands = [integers(np.uint8, *x.shape), integers(np.uint8, groups * outputs, inputs, *kernel)]
    check("ConvInteger", [*operands, np.uint8(77), np.uint8(200)], group=groups, **window)

    extra = [stride - 1 for stride in window["strides"]]
    weight = floats(groups * inputs, outputs, *kernel)
    check("ConvTranspose", [x, weight, bias], group=groups, output_padding=extra, **window)


@pytest.mark.parametrize("seed", range(25))
def test_pools(seed):
    sizes, window = draw_window(np.random.default_rng(seed))
    window["ceil_mode"] = seed % 2
    x = floats(2, 3, *sizes)
    check("MaxPool", [x], ("y", "indices"), storage_order=seed // 2 % 2, **window)
    check("MaxPool", [integers(np.int8, *x.shape)], **window)
    check("AveragePool", [x], count_include_pad=seed // 2 % 2, **window)
    check("LpPool", [x], p=3, **window)
    check("GlobalLpPool", [x], p=1, oracle=lambda *_: [np.abs(x).sum(tuple(range(2, x.ndim)), keepdims=True)])


@pytest.mark.parametrize("shape", [(2, 3, 1), (1, 2048, 7, 7), (2, 3, 5, 40, 41)])
def test_pools_of_whole_planes(shape):
    x, axes = floats(*shape) + 3, tuple(range(2, len(shape)))
    mean = x.mean(axes, np.float64, keepdims=True).astype(np.float32)
    check("GlobalAveragePool", [x], oracle=lambda *_: [mean])
    check("GlobalMaxPool", [-x], oracle=lambda *_: [-x.min(axes, keepdims=True)])


@pytest.mark.parametrize("pads", [[0, 0, 0, 0], [1, 0, 0, 0], [0, 0, 0, 1]])
@pytest.mark.parametrize("stride", [1, 4])
def test_pools_whose_kernel_is_as_large_as_the_input(pads, stride):
    x, window = floats(2, 30, 4, 4), {"kernel_shape": [4, 4], "pads": pads, "strides": [stride, stride]}
    check("MaxPool", [x], **window)
    check("AveragePool", [x], count_include_pad=1, **window)


@pytest.mark.parametrize(
    ("a", "b"),
    [((5,), (5,)), ((300,), (2, 300, 3)), ((2, 1, 130, 9), (3, 9, 260)), ((4, 3, 7), (7,)), ((3, 0), (0, 2))],
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, np.uint64])
def test_matmul(a, b, dtype):
    a, b = (floats(*s, dtype=dtype) if np.dtype(dtype).kind == "f" else integers(dtype, *s) for s in (a, b))
    assert_matches(run("MatMul", [a, b])[0][0], np.asarray(a @ b))


@pytest.mark.parametrize(("trans_a", "trans_b"), list(itertools.product((0, 1), repeat=2)))
def test_gemm(trans_a, trans_b):
    a, b, c = floats(140, 270), floats(270, 260), floats(140, 1)
    inputs = [a.T.copy() if trans_a else a, b.T.copy() if trans_b else b, c]
    [y], *_ = run("Gemm", inputs, transA=trans_a, transB=trans_b, alpha=0.5, beta=-2.0)
    assert_matches(y, 0.5 * a @ b - 2 * c)


@pytest.mark.parametrize(("a_type", "b_type"), list(itertools.product((np.uint8, np.int8), repeat=2)))
@pytest.mark.parametrize(("a_zero", "b_zero"), [((), ()), ((5, 1), (7,)), ((2, 1, 5, 1), (3, 1, 7))])
def test_integer_matmul_with_every_form_of_zero_point(a_type, b_type, a_zero, b_zero):
    a, b = integers(a_type, 2, 1, 5, 600), integers(b_type, 3, 600, 7)
    a_zero, b_zero = integers(a_type, *a_zero), integers(b_type, *b_zero)
    expected = (a.astype(np.int32) - a_zero) @ (b.astype(np.int32) - b_zero)
    assert_matches(run("MatMulInteger", [a, b, a_zero, b_zero])[0][0], expected)


def test_integer_sums_stay_exact_past_float_precision():
    a, b = np.full((1, 30001), 255, np.uint8), np.full((30001, 1), 127, np.int8)
    [y], *_ = run("MatMulInteger", [a, b, None, np.int8(-128)])
    assert y.item() == 255 * 255 * 30001


def test_qlinear_matmul_with_scales_per_row_and_column():
    a, b = integers(np.int8, 2, 3, 20), integers(np.uint8, 20, 4)
    a_scale, b_scale = np.float32([1 / 2, 1 / 4, 1 / 8]), np.float32([1, 2, 4, 8])
    zeros = integers(np.int8, 3), integers(np.uint8, 4)
    [y], *_ = run("QLinearMatMul", [a, a_scale, zeros[0], b, b_scale, zeros[1], np.float32(1024), np.int8(3)])
    real = ((a.astype(int) - zeros[0][:, None]) * a_scale[:, None]) @ ((b.astype(int) - zeros[1]) * b_scale)
    assert_matches(y, np.clip(np.rint(real / 1024) + 3, -128, 127).astype(np.int8))


@pytest.mark.parametrize("dtype", [np.int8, np.uint16])
@pytest.mark.parametrize(("axis", "block"), list(itertools.product((0, 1, -1), (0, 4))))
def test_quantization_per_axis_and_blocked(dtype, axis, block):
    x = floats(6, 70, 90) * 20
    shape = list(x.shape) if block else [x.shape[axis]]
    if block:
        shape[axis] = -(-shape[axis] // block)
    parameters = [np.abs(floats(*shape)) + 0.1, integers(dtype, *shape)]
    check("QuantizeLinear", [x, *parameters], axis=axis, block_size=block)
    check("DequantizeLinear", [integers(dtype, *x.shape), *parameters], axis=axis, block_size=block)


@pytest.mark.parametrize("x", [floats(40000), -np.abs(floats(7)), np.abs(floats(7)), np.zeros(5, np.float32)])
def test_dynamic_quantization(x):
    check("DynamicQuantizeLinear", [x], ("y", "scale", "zero_point"))


@pytest.mark.parametrize("op", ["Softmax", "LogSoftmax", "Hardmax"])
@pytest.mark.parametrize("axis", [0, 1, 2])
def test_softmax_along_any_axis(op, axis):
    check(op, [floats(3, 17, 600) * 10], axis=axis)


@pytest.mark.parametrize("scale", [(4,), (4, 1), (1, 1, 4), (), (2, 4, 4)])
def test_layer_normalization_broadcasts_its_scale(scale):
    check("LayerNormalization", [floats(2, 4, 4), floats(*scale), floats(4)], oracle=run_reference)


@pytest.mark.parametrize(
    ("op", "parameters", "attributes"),
    [
        ("Softmax", 0, {"axis": 1}),
        ("LRN", 0, {"size": 3}),
        ("LpNormalization", 0, {"axis": 1}),
        ("InstanceNormalization", 2, {}),
        ("GroupNormalization", 2, {"num_groups": 2}),
        ("BatchNormalization", 4, {}),
        ("AveragePool", 0, {"kernel_shape": [2, 2]}),
    ],
)
def test_other_float_types_agree_with_float32(op, parameters, attributes):
    inputs = [
        floats(2, 4, 3, 5, dtype=np.float16),
        *(np.abs(floats(4, dtype=np.float16)) for _ in range(parameters)),
    ]
    [expected] = run_peer(*node_model(op, [x.astype(np.float32) for x in inputs], **attributes))
    [wide], *_ = run(op, [x.astype(np.float64) for x in inputs], **attributes)
    assert wide.dtype == np.float64
    assert_matches(wide.astype(np.float32), expected)
    [narrow], *_ = run(op, inputs, **attributes)
    np.testing.assert_allclose(narrow, expected.astype(np.float16), rtol=2**-10, atol=2**-20, strict=True)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("coordinates", ["half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel"])
@pytest.mark.parametrize("size", [(14, 18), (5, 4), (3, 20)])
def test_resize_channels_first_and_last(mode, coordinates, size):
    x = floats(2, 3, 7, 9)
    attributes = {"mode": mode, "coordinate_transformation_mode": coordinates}
    [y], model, feeds = run("Resize", [x, None, None, np.array([2, 3, *size])], **attributes)
    assert_matches(y, run_peer(model, feeds)[0])
    [last], *_ = run("Resize", [x.transpose(0, 2, 3, 1), None, None, np.array([2, *size, 3])], **attributes)
    assert_matches(last.transpose(0, 3, 1, 2), y)


def test_nearest_resize_by_a_scale_that_float32_rounds():
    x = integers(np.uint8, 1, 9, 2)
    attributes = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    assert_matches(run("Resize", [x, None, np.float32([1, 1 / 3, 1])], **attributes)[0][0], x[:, ::3])


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhqd,bhkd->bhqk", [(2, 3, 4, 5), (2, 3, 6, 5)]),
        ("...ij,...jk", [(2, 1, 3, 4), (5, 4, 2)]),
        ("iij,jk,kl->li", [(3, 3, 4), (4, 5), (5, 2)]),
        ("aB,cd->", [(2, 3), (4, 5)]),
        ("bA", [(2, 3)]),
        (",i->i", [(), (3,)]),
        ("ij,jk->ik", [(2, 0), (0, 3)]),
    ],
)
def test_einsum(equation, shapes):
    inputs = [floats(*shape) for shape in shapes]
    assert_matches(run("Einsum", inputs, equation=equation)[0][0], np.asarray(np.einsum(equation, *inputs)))


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("align", [0, 1])
def test_grid_sample(mode, padding, align):
    inputs = [floats(2, 3, 5, 6), floats(2, 4, 7, 2)]
    check("GridSample", inputs, mode=mode, padding_mode=padding, align_corners=align)


def test_deform_conv_with_groups():
    inputs = [floats(2, 4, 5, 5), floats(6, 2, 2, 2), floats(2, 16, 4, 4), floats(6), floats(2, 8, 4, 4)]
    check("DeformConv", inputs, group=2, offset_group=2, oracle=run_reference)


IMAGE = floats(1, 4, 5, 5)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("Conv", [IMAGE, floats(2, 3, 1, 1)], {}, "input has 4 channels"),
        ("Conv", [IMAGE, floats(2, 4, 6, 1)], {}, "window spans 6"),
        ("Conv", [IMAGE, floats(2, 4, 1, 1), floats(3)], {}, "bias"),
        ("Conv", [IMAGE, floats(2, 4, 1, 1)], {"strides": [0, 1]}, "strides"),
        ("ConvTranspose", [IMAGE, floats(4, 1, 1, 1)], {"group": 0}, "groups"),
        ("MaxPool", [IMAGE], {"kernel_shape": [2]}, "spatial axes"),
        ("MaxUnpool", [IMAGE, np.full(IMAGE.shape, 400)], {"kernel_shape": [2, 2]}, "out of range"),
        ("MatMul", [floats(2, 3), floats(2, 3)], {}, "cannot multiply"),
        ("Gemm", [floats(2, 3), floats(3, 4), floats(3)], {}, "broadcast"),
        ("QuantizeLinear", [IMAGE, floats(5)], {}, "axis 1"),
        ("QuantizeLinear", [floats(), floats(2)], {}, "scalar"),
        ("DequantizeLinear", [integers(np.int8, 2, 3), floats(3), np.int8(0)], {}, "zero point"),
        ("Resize", [IMAGE, None, np.float32([1, 1, np.nan, 1])], {}, "positive"),
        ("Resize", [IMAGE, None, np.float32([1, 1, 1e30, 1])], {}, "limit"),
        ("Einsum", [floats(2, 3), floats(4)], {"equation": "ij,j"}, "size"),
        ("Einsum", [floats(2)], {"equation": "i->j"}, "no input has"),
        ("RoiAlign", [IMAGE, floats(1, 4), np.array([1])], {}, "out of range"),
    ],
)
def test_bad_input_is_refused(op, inputs, attributes, message):
    with pytest.raises(blocq.Error, match=message):
        run(op, inputs, **attributes)

"""Each rewrite gives the form that it should, and the same numbers."""

import numpy as np
import pytest
from graphs import Checked, floats, integers, scales

f32 = np.float32
IMAGE = {"x": integers(np.uint8, 2, 4, 6, 5)}
ROWS = {"x": integers(np.uint8, 3, 8)}
DATA = "d = DQ(x, s16, u7) "


def assert_one_integer_layer(checked, op):
    assert checked.ops == [op]
    assert not [node for node in checked.report["nodes"] if "in float" in node["reason"]]


def test_constants_fold_and_identities_go():
    body = "c = Add(a, a) i = Identity(x) k = Cast<to=1>(i) o = Dropout(k) y = Pow(o, c)"
    checked = Checked(body, {"x": floats(3)}, a=f32(1))
    assert checked.ops == ["Pow"]
    assert [node["placement"] for node in checked.report["nodes"]] == ["folded"] * 4 + ["fallback"]


def test_a_constant_that_would_swell_is_not_stored():
    checked = Checked("c = Expand(s2, size) y = Add(x, c)", {"x": floats(1)}, size=[300, 300])
    assert checked.ops == ["Expand", "Add"]


def test_a_weight_is_folded_however_it_swells():
    checked = Checked("w = Expand(s2, size) y = MatMul(x, w)", {"x": floats(1, 300)}, size=[300, 300])
    assert checked.ops == ["Dense"]


def test_equal_quantizations_merge_and_unequal_ones_do_not():
    body = "a = Q(x, s4, u7) b = Q(x, same, u7) c = Q(x, s8, u7) y = Concat<axis=0>(a, b, c)"
    checked = Checked(body, {"x": floats(9)}, "uint8 y", same=f32(0.25))
    assert checked.ops == ["Pointwise", "Pointwise", "Concat"]
    assert checked.sources(0) == ["QuantizeLinear"] * 2


@pytest.mark.parametrize("weight_type", [np.int8, np.uint8])
@pytest.mark.parametrize("data_type", [np.int8, np.uint8])
def test_qdq_conv_of_any_signedness(data_type, weight_type):
    checked = Checked(
        "d = DQ(x, s16, z) k = DQ<axis=0>(w, ws, wz) c = DQ(b, s64) y = Conv<pads=[1,0,1,2]>(d, k, c)",
        {"x": integers(data_type, 2, 4, 6, 5)},
        z=data_type(9),
        w=integers(weight_type, 3, 4, 3, 3),
        ws=scales(3),
        wz=integers(weight_type, 3),
        b=integers(np.int32, 3),
    )
    assert "in float" not in checked.node("Conv")["reason"]
    assert checked.sources(-1) == ["DequantizeLinear"] * 3 + ["Conv"]


def test_float_weights_behind_quantization_and_a_transpose():
    body = DATA + "q = QuantizeLinear<axis=0>(w, ws, wz) k = DQ<axis=0>(q, ws, wz) "
    body += "t = Transpose(k) m = MatMul(d, t) y = Add(b, m)"
    checked = Checked(body, ROWS, w=floats(8, 8), ws=scales(8), wz=np.zeros(8, np.int8), b=floats(8))
    assert_one_integer_layer(checked, "Dense")
    assert checked.report["weights"][0]["name"] == "w"


def test_a_reshaped_weight_keeps_its_channel_axis():
    body = DATA + "k = DQ<axis=0>(w, ws) r = Reshape(k, shape) y = Conv(d, r)"
    checked = Checked(body, IMAGE, w=integers(np.int8, 4, 4), ws=scales(4), shape=[4, 4, 1, 1])
    assert_one_integer_layer(checked, "Conv")


@pytest.mark.parametrize(("groups", "shape", "axis"), [(1, (4, 3), 1), (2, (4, 3), 1), (4, (4, 2), 0)])
def test_transposed_conv_weights_are_reordered(groups, shape, axis):
    body = DATA + f"k = DQ<axis={axis}>(w, ws) y = ConvTranspose<group={groups}, strides=[2,1]>(d, k, b)"
    constants = {
        "w": integers(np.int8, *shape, 3, 2),
        "ws": scales(shape[axis]),
        "b": floats(groups * shape[1]),
    }
    checked = Checked(body, IMAGE, **constants)
    assert_one_integer_layer(checked, "Conv")
    assert checked.report["weights"][0]["logical_shape"] == [groups * shape[1], 4 // groups, 3, 2]


@pytest.mark.parametrize("bias", [(), (5,), (1, 5), (8, 1), (8, 5)])
@pytest.mark.parametrize(("trans_a", "trans_b"), [(0, 0), (1, 0), (0, 1), (1, 1)])
@pytest.mark.parametrize("form", ["float", "quantized", "run time"])
def test_gemm_attributes(form, trans_a, trans_b, bias):
    shape = (5, 8) if trans_b else (8, 5)
    gemm = f"y = Gemm<alpha=0.5, beta=-2.0, transA={trans_a}, transB={trans_b}>(d, k, b)"
    if form == "float":
        checked = Checked(gemm, {"d": floats(8, 8)}, k=floats(*shape), b=floats(*bias))
    else:
        feeds, weight = {"x": integers(np.uint8, 8, 8)}, {"w": integers(np.int8, *shape)}
        if form == "run time":
            feeds, weight = feeds | weight, {}
        body = DATA + f"k = DQ<axis={1 - trans_b}>(w, ws) " + gemm
        checked = Checked(body, feeds, ws=scales(5), b=floats(*bias), **weight)
    assert checked.ops[-1] == ("MatMul" if form == "run time" else "Dense")
    assert "in float" not in checked.node("Gemm")["reason"]


@pytest.mark.parametrize("shape", [(8,), (2, 8, 5), (2, 1, 8, 1)])
def test_matmul_with_a_constant_that_is_not_a_matrix(shape):
    checked = Checked(DATA + "k = DQ(w, s64, i5) y = MatMul(d, k)", ROWS, w=integers(np.int8, *shape))
    assert_one_integer_layer(checked, "MatMul")


@pytest.mark.parametrize(
    ("body", "constants", "cause"),
    [
        (DATA + "k = DQ<axis=0>(w, ws)", {"ws": scales(8)}, "other than the output channels"),
        ("d = DQ<axis=1>(x, ws) k = DQ(w, s64)", {"ws": scales(8)}, "more than one scale"),
        ("d = Cast<to=1>(x) k = DQ(w, s64)", {}, "data is not quantized"),
        (DATA + "k = DQ<axis=0, block_size=4>(w, ws)", {"ws": scales(16).reshape(2, 8)}, "blocks"),
    ],
)
def test_what_integers_cannot_compute_runs_in_float_and_says_why(body, constants, cause):
    node = Checked(body + " y = MatMul(d, k)", ROWS, w=integers(np.int8, 8, 8), **constants).node("MatMul")
    assert node["placement"] == "offloaded"
    assert cause in node["reason"]


@pytest.mark.parametrize(("weight", "overflows"), [(-128, True), (-64, False)])
def test_a_sum_is_fused_only_if_it_fits_int32(weight, overflows):
    depth = 2**17
    checked = Checked(
        "d = DQ(x, s1, high) k = DQ(w, s1) y = MatMul(d, k)",
        {"x": np.full((1, depth), 63, np.uint8)},
        expected=[np.full((1, 2), -192 * weight * depth, f32)],
        high=np.uint8(255),
        w=np.full((depth, 2), weight, np.int8),
    )
    assert ("overflow" in checked.node("MatMul")["reason"]) == overflows


def test_a_run_time_sum_past_int32_is_still_right():
    depth = 2**16
    feeds = {"x": np.full((2, depth), 255, np.uint8), "w": np.full((depth, 2), 255, np.uint8)}
    expected = [np.full((2, 2), 255 * 255 * depth, f32)]
    Checked("d = DQ(x, s1) k = DQ(w, s1) y = MatMul(d, k)", feeds, expected=expected)


def test_qlinear_conv_keeps_its_name_and_output_rounding():
    body = "[conv] y = QLinearConv(x, s16, u7, w, ws, i0, s4, u128, b)"
    checked = Checked(
        body, IMAGE, "uint8 y", w=integers(np.int8, 3, 4, 1, 1), ws=scales(3), b=integers(np.int32, 3)
    )
    assert [(layer["name"], layer["op"]) for layer in checked.layers] == [("conv", "FusedConv")]


@pytest.mark.parametrize(
    "rest",
    [
        "i = MatMulInteger(q, w, z) c = Cast<to=1>(i) p = Mul(ws, s) m = Mul(c, p)",
        "i = MatMulInteger(q, w, z) c = Cast<to=1>(i) p = Mul(c, s) m = Mul(p, ws)",
        "i = MatMulInteger(q, w, z) c = Cast<to=1>(i) p = Mul(c, ws) m = Mul(s, p)",
        "d = DQ(q, s, z) k = DQ(w, ws) m = MatMul(d, k)",
    ],
)
def test_dynamic_quantization_in_any_order(rest):
    body = f"q, s, z = DynamicQuantizeLinear(x) {rest} y = Add(m, b)"
    checked = Checked(body, {"x": floats(2, 3, 8)}, w=integers(np.int8, 8, 5), ws=scales(5), b=floats(5))
    assert checked.ops == ["DynamicQuantizeLinear", "Dense"]


@pytest.mark.parametrize("quantized", [False, True])
def test_batch_norm_and_per_channel_arithmetic_fold_into_a_conv(quantized):
    body = DATA + "k = DQ(w, s64) " if quantized else ""
    body += (
        "c = Conv(d, k, a) n = BatchNormalization(c, a, b, a, v) m = Mul(e, n) o = Sub(m, e) y = Div(o, s4)"
    )
    weight = {"w": integers(np.int8, 3, 4, 3, 3)} if quantized else {"k": floats(3, 4, 3, 3)}
    feeds = IMAGE if quantized else {"d": floats(2, 4, 6, 5)}
    checked = Checked(
        body, feeds, a=floats(3), b=floats(3), v=floats(3) ** 2 + 1, e=floats(3, 1, 1), **weight
    )
    assert_one_integer_layer(checked, "Conv")


@pytest.mark.parametrize("shape", [(3,), (3, 1), (3, 1, 1, 1), (1, 1, 3, 1, 1)])
@pytest.mark.parametrize("op", ["Add", "Mul"])
def test_a_constant_along_another_axis_is_not_taken_for_a_bias(op, shape):
    Checked(
        f"c = Conv(x, w) y = {op}(c, b)", {"x": floats(3, 3, 3, 3)}, w=floats(3, 3, 1, 1), b=floats(*shape)
    )


@pytest.mark.parametrize(
    ("pads", "value", "ops"),
    [
        ([0, 0, 0, 1, 0, 0, 2, 1], 0, ["Conv"]),
        ([0, 0, 0, 1, 0, 0, 2, 1], 1, ["Pointwise", "Pad", "Conv"]),
        ([1, 0, 0, 1, 0, 0, 2, 1], 0, ["Pad", "Conv"]),
        ([0, 0, -1, 1, 0, 0, 2, 1], 0, ["Pad", "Conv"]),
    ],
)
def test_zero_padding_folds_into_a_conv(pads, value, ops):
    body = DATA + "p = Pad(d, pads, value) k = DQ(w, s64) y = Conv<pads=[1,0,0,1]>(p, k)"
    assert Checked(body, IMAGE, pads=pads, value=f32(value), w=integers(np.int8, 3, 4, 3, 3)).ops == ops


def test_transposes_around_convs_cancel():
    first, last = "Transpose<perm=[0,3,1,2]>", "Transpose<perm=[0,2,3,1]>"
    body = f"""a = {first}(x) b = Conv(a, w) c = {last}(b) r = Relu(c)
               d = {first}(r) e = Conv(d, w) f = {last}(e) y = Add(f, r)"""
    assert Checked(body, {"x": floats(2, 5, 6, 4)}, w=floats(4, 4, 1, 1)).ops == [
        "Transpose",
        "Conv",
        "Conv",
        "Transpose",
    ]


def test_a_cast_between_q_and_dq_is_dropped():
    body = "q = Q(x, s16, u7) c = Cast<to=2>(q) d = DQ(c, s16, u7) k = DQ(w, s64) y = MatMul(d, k)"
    assert Checked(body, {"x": floats(3, 8)}, w=integers(np.int8, 8, 5)).ops == ["Pointwise", "Dense"]


@pytest.mark.parametrize(
    "move",
    [
        "Flatten(d)",
        "Transpose<perm=[0,2,3,1]>(d)",
        "Slice(d, one, three, one)",
        "Gather<axis=2>(d, three)",
        "Pad(d, pads)",
        'Pad<mode="edge">(d, pads)',
        "Pad(d, pads, s2)",
        'Resize<mode="nearest">(d, , factors)',
        "Concat<axis=1>(d, d)",
    ],
)
def test_data_moves_as_bytes(move):
    constants = {"one": [1], "three": [3], "pads": [0, 1, 2, 0, 0, 0, 1, 1], "factors": f32([1, 1, 2, 3])}
    checked = Checked(DATA + f"m = {move} y = Q(m, s16, u7)", IMAGE, "uint8 y", **constants)
    assert [layer["output_type"] for layer in checked.layers] == ["uint8"]


def test_split_moves_bytes_for_the_outputs_in_use():
    checked = Checked(DATA + "a, b = Split<axis=1, num_outputs=2>(d) y = Q(b, s16, u7)", IMAGE, "uint8 y")
    assert checked.ops == ["Split"]


def test_concat_requantizes_only_the_inputs_that_differ():
    body = DATA + "e = DQ(x, s4, u128) c = Concat<axis=1>(d, e) y = Q(c, s16, u7)"
    checked = Checked(body, IMAGE, "uint8 y")
    assert [(layer["op"], layer["output_type"]) for layer in checked.layers] == [
        ("FusedPointwise", "uint8"),
        ("Concat", "uint8"),
    ]


def test_linear_resize_stays_float():
    body = DATA + 'm = Resize<mode="linear">(d, , factors) y = Q(m, s16, u7)'
    assert Checked(body, IMAGE, "uint8 y", factors=f32([1, 1, 2, 2])).ops == [
        "Pointwise",
        "Resize",
        "Pointwise",
    ]


NUMBERS = {
    name: f32(value)
    for name, value in {
        "root2": 2**0.5,
        "root_half": 0.5**0.5,
        "three": 3,
        "six": 6,
        "zero": 0,
        "outer": (2 / np.pi) ** 0.5,
        "cubic": 0.044715,
        "slope": 1.702,
        "two": 2,
        "epsilon": 1e-3,
    }.items()
}
FUNCTIONS = {
    "gelu": "a = Div(x, root2) e = Erf(a) g = Add(e, s1) m = Mul(x, g) y = Mul(m, s2)",
    "gelu, half first": "h = Mul(s2, x) a = Mul(x, root_half) e = Erf(a) g = Add(s1, e) y = Mul(g, h)",
    "tanh gelu": """p = Pow(x, three) c = Mul(p, cubic) a = Add(x, c) o = Mul(a, outer) t = Tanh(o)
                    g = Add(t, s1) h = Mul(g, s2) y = Mul(x, h)""",
    "swish": "g = Sigmoid(x) y = Mul(g, x)",
    "quick gelu": "a = Mul(x, slope) g = Sigmoid(a) y = Mul(x, g)",
    "hard swish": "g = HardSigmoid<alpha=0.25>(x) y = Mul(x, g)",
    "hard swish by relu6": "a = Add(x, three) c = Clip(a, zero, six) m = Mul(x, c) y = Div(m, six)",
    "mish": "p = Softplus(x) t = Tanh(p) y = Mul(x, t)",
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_spelled_out_activations_join_the_layer_before(name):
    checked = Checked("x = MatMul(v, w) " + FUNCTIONS[name], {"v": floats(7, 8)}, w=floats(8, 9), **NUMBERS)
    assert checked.ops == ["Dense"]


@pytest.mark.parametrize(
    "body",
    [
        "a = Div(x, slope) e = Erf(a) g = Add(e, s1) m = Mul(x, g) y = Mul(m, s2)",
        "a = Add(x, three) c = Clip(a, zero, three) m = Mul(x, c) y = Div(m, six)",
        "a = Mul(x, raised) g = Sigmoid(a) y = Mul(x, g)",
        "g = Sigmoid(x) m = Mul(x, g) y = Sub(m, g)",
    ],
)
def test_lookalikes_of_activations_are_left_alone(body):
    assert len(Checked(body, {"x": floats(40) * 3}, raised=f32([[2]]), **NUMBERS).ops) > 1


@pytest.mark.parametrize(("axis", "recognized"), [(-1, True), (2, True), (1, False)])
def test_layer_norm_is_recognized_over_the_last_axis(axis, recognized):
    body = """m = ReduceMean(x, axes) d = Sub(x, m) p = Pow(d, two) v = ReduceMean(p, axes)
              e = Add(v, epsilon) r = Sqrt(e) n = Div(d, r) s = Mul(n, gamma) y = Add(s, beta)"""
    checked = Checked(body, {"x": floats(2, 6, 6)}, axes=[axis], gamma=floats(6), beta=floats(6), **NUMBERS)
    assert (checked.ops == ["LayerNorm"]) == recognized


def test_an_operator_that_reads_only_a_shape_keeps_its_type_after_a_dequantization():
    body = "d = DQ(x, s4, u7)  y = EyeLike(d)  size = Size(d)"
    Checked(body, {"x": integers(np.uint8, 3, 4)}, "float y, int64 size")

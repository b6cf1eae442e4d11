"""Epilogues, tables, regions and the report on them."""

import numpy as np
import onnx
import pytest
from graphs import Checked, build, floats, integers

import blocq

f32 = np.float32
IMAGE = {"x": integers(np.uint8, 2, 4, 6, 5)}
BYTES = {"x": np.arange(256, dtype=np.uint8)}
WEIGHTS = {"w": integers(np.int8, 4, 4, 1, 1), "v": integers(np.int8, 4, 4, 1, 1)}
CONV = "d = DQ(x, s64, u128) k = DQ(w, s64) [first] c = Conv(d, k) "
ROUNDED = CONV + "q = Q(c, s16, u128) r = DQ(q, s16, u128) "


@pytest.mark.parametrize(
    "rest",
    [
        "a = Relu(r) y = Q(a, s16, u128)",
        "a = Clip(r, s4, s1) y = Q(a, s64, u7)",
        "a = Add(r, d) b = Relu(a) y = Q(b, s8, u7)",
        "a = Sub(r, d) y = Q(a, s16, u128)",
        "a = Mul(d, r) y = Q(a, s64, u128)",
        "g = Sigmoid(r) h = Q(g, s64, u0) i = DQ(h, s64, u0) a = Mul(r, i) y = Q(a, s16, u7)",
    ],
)
def test_an_epilogue_keeps_every_rounding_and_clamp(rest):
    checked = Checked(ROUNDED + rest, IMAGE, "uint8 y", **WEIGHTS)
    assert [(layer["name"], layer["op"]) for layer in checked.layers] == [("first", "FusedConv")]
    assert len(checked.layers[0]["sources"]) == len(checked.report["nodes"])


def test_dequantizing_with_other_parameters_is_no_round_trip():
    body = CONV + "q = Q(c, s16, u128) r = DQ(q, s4, u7) y = Add(r, d)"
    assert Checked(body, IMAGE, **WEIGHTS).ops == ["Conv", "Pointwise"]


@pytest.mark.parametrize("outputs", ["float y, float c", "float y, uint8 q", "float y, float r"])
def test_a_value_with_other_users_is_not_swallowed(outputs):
    assert len(Checked(ROUNDED + "y = Relu(r)", IMAGE, outputs, **WEIGHTS).ops) > 1


@pytest.mark.parametrize("add", ["Add(r, t)", "Add(t, r)"])
def test_a_residual_add_joins_the_later_conv(add):
    body = (
        ROUNDED + f"l = DQ(v, s64) [second] e = Conv(d, l) p = Q(e, s8, u128) t = DQ(p, s8, u128) y = {add}"
    )
    checked = Checked(body, IMAGE, **WEIGHTS)
    assert checked.ops == ["Conv", "Conv"]
    assert checked.layers[0]["output_type"] == "uint8"
    assert checked.node("Add")["reason"] == "fused into 'second'"


@pytest.mark.parametrize("shape", [(5,), (2, 4, 1, 1), (3, 2, 4, 6, 5)])
def test_an_epilogue_operand_may_broadcast_either_way(shape):
    Checked(CONV + "y = Mul(c, z)", IMAGE | {"z": floats(*shape)}, **WEIGHTS)


def test_a_long_chain_is_cut_into_several_epilogues():
    chain = " ".join(f"a{i} = Add(c{i}, x) c{i + 1} = Tanh(a{i})" for i in range(15))
    checked = Checked(f"c0 = MatMul(x, w) {chain} y = Sub(s1, c15)", {"x": floats(3, 4)}, w=floats(4, 4))
    assert checked.ops == ["Dense"] + ["Pointwise"] * 3


@pytest.mark.parametrize(
    ("body", "result"),
    [
        ("y = Clip(x, u7, u128)", "uint8"),
        ("d = DQ(x, s16, u128) e = Abs(d) f = Sqrt(e) g = Div(f, s4) y = Q(g, s16, i5)", "int8"),
        ("c = Clip(x, u7) d = DQ(c, s16, u128) k = DQ(i5, s4) e = Sub(k, d) y = Q(e, s8, u7)", "uint8"),
    ],
)
def test_a_function_of_one_byte_is_a_table(body, result):
    assert Checked(body, BYTES, f"{result} y").ops == ["Pointwise"]


def test_signed_bytes_index_a_table_too():
    body = "d = DQ(x, s16, i5) e = Neg(d) y = Q(e, s8, u128)"
    assert Checked(body, {"x": BYTES["x"].view(np.int8)}, "uint8 y").ops == ["Pointwise"]


def test_a_scalar_that_raises_the_rank_is_kept_out_of_a_table():
    Checked("d = DQ(x, s16, u7) e = Add(d, c) y = Q(e, s8, u7)", BYTES, "uint8 y", c=f32([[1]]))


@pytest.mark.parametrize(
    "pool",
    [
        "MaxPool<kernel_shape=[3,2], strides=[2,2], ceil_mode=1>(d)",
        "AveragePool<kernel_shape=[2,2], pads=[1,1,0,0], count_include_pad=1>(d)",
        "GlobalMaxPool(d)",
        "ReduceMean(d, axes)",
    ],
)
def test_pools_take_their_quantization(pool):
    feeds = {"x": integers(np.uint8, 2, 3, 4, 4)}
    assert Checked(f"d = DQ(x, s16, u7) p = {pool} y = Q(p, s8, i5)", feeds, "int8 y", axes=[-1, 2]).ops == [
        "Pool"
    ]


def test_a_mean_without_keepdims_is_a_pool_and_a_view():
    body = "d = DQ(x, s16, u7) p = ReduceMean<keepdims=0>(d, axes) y = Q(p, s8, u7)"
    checked = Checked(body, {"x": integers(np.uint8, 2, 3, 4, 4)}, "uint8 y", axes=[2, 3])
    assert checked.ops == ["Pool", "Flatten"]


def test_a_max_pool_whose_indices_are_used_says_so():
    checked = Checked(CONV + "y, i = MaxPool<kernel_shape=[2,2]>(c)", IMAGE, "float y, int64 i", **WEIGHTS)
    assert checked.node("MaxPool")["reason"] == "its indices are used"


def test_dense_layers_of_one_width_on_the_same_data_merge():
    body = """d = DQ(x, s16, u7) i = DQ(a, s64) j = DQ(b, s16) k = DQ(c, s64)
              p = MatMul(d, i) m = MatMul(d, j) q = Add(m, bias) r = MatMul(d, k)"""
    weights = {"a": integers(np.int8, 8, 5), "b": integers(np.int8, 8, 5), "c": integers(np.int8, 8, 3)}
    checked = Checked(
        body, {"x": integers(np.uint8, 2, 8)}, "float p, float q, float r", bias=floats(5), **weights
    )
    assert [(weight["name"], weight["logical_shape"]) for weight in checked.report["weights"]] == [
        ("a+b", [10, 8]),
        ("c", [3, 8]),
    ]
    assert [node["macs"] for node in checked.report["nodes"] if node["contraction"]] == [80, 80, 48]


def test_a_path_through_the_fallback_splits_a_region():
    body = "a = MatMul(x, w) f = Atan(a) b = MatMul(f, w) y = Add(a, b)"
    checked = Checked(body, {"x": floats(3, 4)}, w=floats(4, 4))
    assert [node["region"] for node in checked.report["nodes"]] == [0, None, 1, 1]
    assert checked.node("Atan")["reason"] == "regions have no kernel for Atan"


def test_a_fallback_branch_beside_a_region_does_not_split_it():
    body = "a = MatMul(x, w) f = Atan(x) b = MatMul(a, w) y = Add(f, b)"
    assert Checked(body, {"x": floats(3, 4)}, w=floats(4, 4)).report["regions"] == 1


def test_shape_arithmetic_does_not_split_a_region():
    body = "a = MatMul(x, w) s = Shape(a) g = Gather(s, order) r = Reshape(a, g) y = MatMul(r, v)"
    checked = Checked(body, {"x": floats(3, 4)}, w=floats(4, 4), v=floats(3, 2), order=[1, 0])
    assert checked.report["regions"] == 1
    assert checked.node("Gather")["placement"] == "folded"


def test_quantizing_alone_is_worth_a_region():
    checked = Checked("q = Q(x, s4, u7) y = DQ(q, s4, u7)", {"x": floats(3, 4)})
    assert [node["placement"] for node in checked.report["nodes"]] == ["offloaded"] * 2


def test_float_work_with_no_contraction_stays_on_the_fallback():
    checked = Checked("a = Relu(x) y = Softmax(a)", {"x": floats(3, 4)})
    assert checked.report["regions"] == 0
    assert all(node["placement"] == "fallback" and node["reason"] for node in checked.report["nodes"])


def test_a_conv_with_a_run_time_weight_is_refused_when_offload_is_required():
    body, feeds = "[mine] y = Conv(x, w)", {"x": floats(1, 2, 3, 3), "w": floats(2, 2, 1, 1)}
    checked = Checked(body, feeds)
    assert checked.report["offloaded_mac_share"] == 0
    assert checked.node("Conv")["reason"] == "its weight is not a constant"
    with pytest.raises(blocq.Error, match=r"'mine' \(Conv\): its weight is not a constant"):
        blocq.Session(build(body, feeds), require_offload=True)


def test_the_report_is_json_whatever_the_names():
    model = onnx.load_from_string(build("y = Relu(x)", {"x": floats(1)}))
    model.graph.node[0].name = 'a"\\\n?'
    data = model.SerializeToString().replace(b'a"\\\n?', b'a"\\\n\xff')
    assert blocq.Session(data).explain()["nodes"][0]["name"] == 'a"\\\n\ufffd'

"""Valid models at the edges of what rewrites and plans assume."""

import numpy as np
import pytest
from graphs import Checked, floats, integers
from helpers import parse_model

import blocq


@pytest.mark.parametrize("axis", [0, 1, 2, 3])
@pytest.mark.parametrize(("channels", "side"), [(1, 4), (5, 1), (1, 1), (5, 4)])
@pytest.mark.parametrize("producer", ["conv", "pool"])
def test_concat_in_place_of_images_whose_memory_orders_coincide(producer, channels, side, axis):
    if producer == "conv":
        body = """d = DQ(x, s16, u7) k = DQ(v, s64) l = DQ(w, s64) c = Conv(d, k) e = Conv(d, l)
                  a = Q(c, s4, u128) b = Q(e, s4, u128)"""
    else:
        body = "a = MaxPool<kernel_shape = [1, 1]>(x) b = MaxPool<kernel_shape = [1, 1]>(z)"
    feeds = {name: integers(np.uint8, 2, channels, side, side) for name in "xz"}
    weights = {name: integers(np.int8, channels, channels, 1, 1) for name in "vw"}
    Checked(f"{body} y = Concat<axis = {axis}>(a, b)", feeds, "uint8 y", **weights)


@pytest.mark.parametrize("mode", ["reflect", "edge", "wrap"])
@pytest.mark.parametrize(
    ("body", "x", "output"),
    [
        ("d = DQ(x, s16, u7) y = PAD(d, pads, value)", integers(np.uint8, 3, 4), "float y"),
        ("p = PAD(x, pads, value) y = Q(p, s16, u7)", floats(3, 4), "uint8 y"),
    ],
)
def test_a_pad_that_ignores_its_value_moves_across_quantization(mode, body, x, output):
    body = body.replace("PAD", f'Pad<mode = "{mode}">')
    Checked(body, {"x": x}, output, pads=[1, 2, 1, 0], value=np.float32(3))


@pytest.mark.parametrize(
    ("query", "key", "value", "mask"),
    [
        ((1, 5, 3, 4), (1, 7, 3, 4), (1, 7, 3, 6), (2, 1, 1, 7)),
        ((2, 5, 1, 4), (2, 7, 1, 4), (2, 7, 1, 6), (3, 5, 7)),
        ((2, 1, 3, 4), (2, 7, 3, 4), (2, 7, 3, 6), (5, 7)),
        ((2, 5, 3, 4), (2, 1, 3, 4), (2, 7, 3, 6), (7,)),
        ((1, 1, 1, 20), (1, 1, 1, 20), (1, 37, 1, 6), (2, 3, 35, 37)),
    ],
)
def test_an_attention_mask_may_be_larger_than_the_scores(query, key, value, mask):
    body = """a = Transpose<perm = [0, 2, 1, 3]>(q) b = Transpose<perm = [0, 2, 3, 1]>(k)
              c = Transpose<perm = [0, 2, 1, 3]>(v) s = MatMul(a, b) t = Add(s, m) p = Softmax(t)
              o = MatMul(p, c) y = Transpose<perm = [0, 2, 1, 3]>(o)"""
    feeds = {"q": floats(*query), "k": floats(*key), "v": floats(*value), "m": floats(*mask)}
    assert Checked(body, feeds).ops == ["Attention"]


@pytest.mark.parametrize("ending", ["y = Mul(n, gamma)", "s = Mul(n, gamma) y = Add(s, beta)"])
def test_the_scale_of_a_spelled_out_layer_norm_may_broadcast_its_input(ending):
    body = """m = ReduceMean(x, axes) d = Sub(x, m) p = Mul(d, d) v = ReduceMean(p, axes)
              e = Add(v, epsilon) r = Sqrt(e) n = Div(d, r) """
    constants = {"axes": [-1], "epsilon": np.float32(1e-12), "gamma": floats(6), "beta": floats(6)}
    assert Checked(body + ending, {"x": floats(2, 3, 1)}, **constants).ops == ["LayerNorm"]


def test_an_operator_that_takes_its_type_from_its_input_stays_behind_dequantization():
    Checked("d = DQ(x, s16, u7) y = EyeLike(d)", {"x": integers(np.uint8, 3, 4)})


def test_a_dense_layer_is_not_written_into_a_concat_of_images_along_its_own_rows():
    body = """d = DQ(x, s16, u7) e = DQ(z, s16, u7) k = DQ(w, s64) l = DQ(v, s64)
              c = Conv(d, k) m = MatMul(e, l) a = Q(c, s4, u128) b = Q(m, s4, u128)
              y = Concat<axis = 1>(a, b)"""
    feeds = {"x": integers(np.uint8, 2, 4, 6), "z": integers(np.uint8, 2, 1, 5)}
    Checked(body, feeds, "uint8 y", w=integers(np.int8, 3, 4, 1), v=integers(np.int8, 5, 6))


def test_conversions_of_signedness_get_names_of_their_own():
    body = "d = DQ(x, s16, i5) k = DQ(w, s64) y = Gemm<transB = 1>(d, k)"
    checked = Checked(body, {"x": integers(np.int8, 3, 4), "w": integers(np.int8, 5, 4)})
    assert checked.ops == ["Transpose", "Pointwise", "MatMul"]
    assert len({layer["name"] for layer in checked.layers}) == 3


@pytest.mark.parametrize(
    ("dims", "side", "tail"),
    [("n, 3, h, w", 224, "Relu(c)"), ("n, c, h, w", 224, "Relu(c)"), ("?, 3, ?, ?", 28, "MatMul(c, v)")],
)
def test_explain_finds_sizes_that_suit_the_model(dims, side, tail):
    graph = f"g (float[{dims}] x) => (float[] y) {{ c = Conv(x, k) y = {tail} }}"
    report = blocq.Session(parse_model(graph, k=floats(4, 3, 3, 3), v=floats(26, 2))).explain()
    assert report["shapes_assumed"] and report["offloaded_mac_share"] == 1
    assert report["nodes"][0]["macs"] == 4 * 27 * (side - 2) ** 2
    assert report["nodes"][0]["kernel"]

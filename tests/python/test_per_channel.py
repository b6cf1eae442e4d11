"""Scales, zero points and factors that differ by channel, as NNCF writes them, and norms."""

import numpy as np
import pytest
from graphs import Checked, build, floats, integers, scales

import blocq

f32 = np.float32
CHANNELS = 20
IMAGE = {"x": integers(np.uint8, 2, 4, 9, 7)}
CONSTANTS = {
    "w": integers(np.int8, CHANNELS, 4, 1, 1),
    "by_channel": 4 * scales(CHANNELS),
    "zeros": np.zeros(CHANNELS, np.uint8),
    "unsigned": integers(np.uint8, CHANNELS),
    "signed": integers(np.int8, CHANNELS),
    "six": f32(6),
    "zero": f32(0),
}
CONV = "d = DQ(x, s64, u128) k = DQ(w, s64) c = Conv(d, k) "


@pytest.mark.parametrize("zero_points", ["zeros", "unsigned", "signed"])
@pytest.mark.parametrize("activation", ["Identity(c)", "Relu(c)", "Clip(c, zero, six)"])
@pytest.mark.parametrize(("size", "stride", "multiplier"), [(3, 1, 1), (3, 2, 1), (5, 1, 1), (3, 1, 2)])
def test_a_scale_for_each_channel_stays_in_8_bits_into_a_depthwise_conv(
    zero_points, activation, size, stride, multiplier
):
    window = f"group={CHANNELS}, pads={[size // 2] * 4}, strides={[stride] * 2}"
    body = f"""{CONV} a = {activation} q = Q(a, by_channel, {zero_points})
               r = DQ(q, by_channel, {zero_points}) l = DQ(v, s64)
               e = Conv<{window}>(r, l) y = Q(e, s4, u128)"""
    filters = integers(np.int8, multiplier * CHANNELS, 1, size, size)
    checked = Checked(body, IMAGE, "uint8 y", v=filters, **CONSTANTS)
    assert checked.ops == ["Conv", "Conv"]
    assert checked.report["quantized_mac_share"] == 1


def test_a_conv_that_sums_across_such_channels_runs_in_float():
    body = (
        CONV + "q = Q(c, by_channel, unsigned) r = DQ(q, by_channel, unsigned) l = DQ(v, s64) y = Conv(r, l)"
    )
    checked = Checked(body, IMAGE, v=integers(np.int8, 3, CHANNELS, 1, 1), **CONSTANTS)
    assert [layer["arithmetic"] for layer in checked.layers if layer["arithmetic"]] == ["int8", "float32"]
    assert checked.report["regions"] == 1


@pytest.mark.parametrize("zero_point", ["u7", "i5"])
def test_a_max_pool_with_no_quantization_after_it_keeps_the_next_conv_in_8_bits(zero_point):
    body = f"""{CONV} q = Q(c, s4, {zero_point}) r = DQ(q, s4, {zero_point})
               p = MaxPool<kernel_shape=[3, 3], pads=[1, 1, 1, 1]>(r) j = Concat<axis=1>(r, p)
               l = DQ(v, s64) y = Conv(j, l)"""
    checked = Checked(body, IMAGE, v=integers(np.int8, 3, 2 * CHANNELS, 1, 1), **CONSTANTS)
    assert checked.ops == ["Conv", "Pool", "Concat", "Conv"]
    assert checked.report["quantized_mac_share"] == 1


@pytest.mark.parametrize(("axis", "shape"), [(0, (CHANNELS, 3)), (-1, (5, CHANNELS)), (1, (2, CHANNELS, 3))])
def test_any_axis_may_be_quantized_by_itself(axis, shape):
    body = f"q = Q<axis={axis}>(x, by_channel, signed) y = DQ<axis={axis}>(q, by_channel, signed)"
    assert Checked(body, {"x": 4 * floats(*shape)}, "int8 q, float y", **CONSTANTS).ops == ["Pointwise"] * 2


def test_scales_for_more_channels_than_there_are_do_not_broadcast():
    feeds = {"x": floats(2, 1, 3)}
    session = blocq.Session(build("y = Q(x, by_channel, unsigned)", feeds, "uint8 y", **CONSTANTS))
    with pytest.raises(blocq.Error, match=str(CHANNELS)):
        session.run(None, feeds)


TOKENS = {"x": integers(np.uint8, 2, 5, 8), "residual": floats(2, 5, CHANNELS)}
LAYER = {"w": integers(np.int8, 8, CHANNELS), "gain": floats(CHANNELS), "shift": floats(CHANNELS)}
DENSE = "d = DQ(x, s64, u128) k = DQ(w, s64) m = MatMul(d, k) "


@pytest.mark.parametrize(
    "rest",
    [
        "a = Gelu(m) y = Mul(a, gain)",
        "a = Relu(m) b = Add(shift, a) c = Mul(gain, b) y = Add(c, residual)",
        "a = Add(m, residual) b = Mul(a, gain) y = Add(b, shift)",
    ],
)
def test_factors_for_each_channel_join_an_epilogue_anywhere(rest):
    assert Checked(DENSE + rest, TOKENS, opset=20, **LAYER).ops == ["Dense"]


NORMS = {
    "layer": "n = LayerNormalization(s, gain, shift)",
    "rms": """p = Pow(s, two) e = ReduceMean(p, last) f = Add(e, s64) g = Sqrt(f) h = Div(s1, g)
              i = Mul(s, h) n = Mul(gain, i)""",
}


@pytest.mark.parametrize("kind", NORMS)
@pytest.mark.parametrize(
    "residual", [floats(2, 5, CHANNELS), floats(CHANNELS), floats(2, 1, 1)], ids=np.shape
)
def test_a_norm_takes_the_sum_before_it_and_the_factors_after_it(kind, residual):
    body = f"d = DQ(x, s16, u7) s = Add(d, residual) {NORMS[kind]} y = Mul(n, smoothing)"
    feeds = {"x": integers(np.uint8, 2, 5, CHANNELS), "residual": residual}
    checked = Checked(body, feeds, two=f32(2), last=[-1], smoothing=floats(CHANNELS), **LAYER)
    assert checked.ops == ["Norm"]
    assert checked.layers[0]["region"] == 0


def test_a_norm_quantizes_its_result():
    # Rows of plus and minus one normalize to themselves, so no value lies near a tie.
    feeds = {"s": np.resize(f32([1, -1]), (3, 4, CHANNELS))}
    body = "n = LayerNormalization(s, gain) y = Q(n, s8, u128)"
    checked = Checked(body, feeds, "uint8 y", gain=np.arange(CHANNELS, dtype=f32))
    assert [(layer["op"], layer["kernel"]) for layer in checked.layers] == [("FusedNorm", "blocq:layer_norm")]


def test_a_table_of_positions_is_resized_once_for_each_shape():
    body = """s = Shape(x) r = Resize<mode="cubic">(table, , , s) a = Add(x, r) y = Conv(a, w)"""
    feeds = {"x": floats(1, 16, 20, 20)}
    checked = Checked(body, feeds, table=floats(1, 16, 24, 24), w=floats(3, 16, 1, 1))
    assert checked.node("Resize")["placement"] == "folded"

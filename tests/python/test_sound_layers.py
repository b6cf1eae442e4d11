"""What speech models are made of: 1-D convs, instance norms, biases quantized in each call, and spectra."""

import numpy as np
import pytest
from graphs import Checked, build, floats, integers
from helpers import assert_matches
from peer import check_against_peer, node_model

import blocq


def kernels(checked):
    return [layer["kernel"] for layer in checked.layers]


def plain_conv(x, w, bias, stride, dilation, pads, group, transposed):
    """Tap by tap in float64. `w` is in ONNX's order."""
    span, length = (w.shape[2] - 1) * dilation + 1, x.shape[2]
    if group > 1:
        w = w * np.eye(group)[:, :, None]
    if transposed:
        whole = np.zeros((len(x), w.shape[1], (length - 1) * stride + span))
        for tap in range(w.shape[2]):
            whole[:, :, tap * dilation :: stride][:, :, :length] += np.float64(w[:, :, tap]).T @ x
        y = whole[:, :, pads[0] : whole.shape[2] - pads[1]]
    else:
        padded = np.pad(np.float64(x), [(0, 0), (0, 0), pads])
        count = (padded.shape[2] - span) // stride + 1
        y = sum(
            w[:, :, tap] @ padded[:, :, tap * dilation :: stride][:, :, :count] for tap in range(w.shape[2])
        )
    return np.float32(y + bias[:, None])


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("seed", range(60))
def test_random_convs_along_one_axis(seed, transposed):
    rng = np.random.default_rng(seed)
    inputs, outputs = (int(rng.choice([1, 3, 8, 17, 33, 70])) for _ in range(2))
    group = 1 if seed % 4 else (outputs := inputs)
    taps, stride, dilation = (
        int(rng.choice(values)) for values in ([1, 2, 3, 7, 16], [1, 1, 2, 6, 9], [1, 1, 3, 4])
    )
    span, length = (taps - 1) * dilation + 1, int(rng.choice([1, 2, 13, 200, 450]))
    pads = rng.integers(0, span + 2, 2).tolist()
    if transposed:
        pads = [min(pad, ((length - 1) * stride + span - 1) // 2) for pad in pads]
    else:
        length = max(length, span - sum(pads))
    x = rng.standard_normal((1 + seed % 2, inputs, length), np.float32)
    shape = (inputs, outputs // group, taps) if transposed else (outputs, inputs // group, taps)
    w, bias = rng.standard_normal(shape, np.float32), rng.standard_normal(outputs, np.float32)
    window = {"strides": [stride], "dilations": [dilation], "pads": pads, "group": group}
    model, feeds = node_model("ConvTranspose" if transposed else "Conv", [x, w, bias], **window)

    sessions = [blocq.Session(model, threads) for threads in (1, 3)]
    assert sessions[0].explain()["layers"][0]["kernel"] == "blocq:conv1d:float"
    alone, shared = (session.run(None, feeds)[0] for session in sessions)
    assert_matches(alone, plain_conv(x, w, bias, stride, dilation, pads, group, transposed))
    np.testing.assert_array_equal(alone, shared)


@pytest.mark.parametrize(
    "attributes",
    [{"output_padding": [2]}, {"auto_pad": "SAME_UPPER"}, {"output_shape": [28]}, {"strides": [1000]}],
)
def test_other_ways_to_size_a_transposed_conv(attributes):
    inputs = [floats(1, 5, 9), floats(5, 4, 4), floats(4)]
    check_against_peer(*node_model("ConvTranspose", inputs, **{"strides": [3]} | attributes))


def test_a_conv_finishes_its_epilogue_into_a_concat():
    checked = Checked(
        """c = Conv<pads = [3, 3], dilations = [3]>(x, w)  s = Add(c, x)  a = LeakyRelu(s)
           d = Conv<pads = [1, 1]>(x, w)  y = Concat<axis = 1>(a, d)""",
        {"x": floats(2, 70, 300)},
        w=floats(70, 70, 3),
    )
    assert kernels(checked) == ["blocq:conv1d:float", "blocq:conv1d:float", "blocq:concat"]


def steps_of(body, feeds, **constants):
    return [step["kernel"] for step in blocq.Session(build(body, feeds, **constants)).profile(feeds)]


ADAPTIVE_NORM = """c = Conv(x, w, b)  mean = ReduceMean(c, last)  centred = Sub(c, mean)
    square = Mul(centred, centred)  variance = ReduceMean(square, last)  sum = Add(variance, epsilon)
    deviation = Sqrt(sum)  n = Div(centred, deviation)  scaled = Mul(gain, n)  t = Add(scaled, shift)"""
SNAKE = "u = Mul(alpha, t)  sine = Sin(u)  p = Pow(sine, two)  v = Mul(alpha, p)  snake = Add(t, v)"


@pytest.mark.parametrize(("batch", "channels", "length"), [(1, 37, 65), (3, 64, 1000), (2, 2, 7)])
def test_an_adaptive_norm_and_a_snake_stay_channels_last(batch, channels, length):
    feeds = {
        "x": floats(batch, 8, length),
        "gain": floats(batch, channels, 1),
        "shift": floats(1, channels, 1),
    }
    constants = {"w": floats(channels, 8, 1), "b": floats(channels), "back": floats(4, channels, 1)}
    constants |= {"alpha": floats(1, channels, 1), "last": np.int64([2])}
    constants |= {"epsilon": np.float32(1e-5), "two": np.float32(2)}
    body = f"{ADAPTIVE_NORM} {SNAKE} y = Conv(snake, back)"
    assert "blocq:instance_norm" in kernels(Checked(body, feeds, **constants))
    # Only the model's input and output change their order.
    assert steps_of(body, feeds, **constants).count("blocq:reorder") == 2


def test_centred_values_that_others_read_are_kept():
    feeds = {"x": floats(1, 8, 20), "gain": floats(1, 5, 1), "shift": floats(1, 5, 1)}
    constants = {"w": floats(5, 8, 1), "b": floats(5), "last": np.int64([2]), "epsilon": np.float32(1e-5)}
    assert "Sub" in Checked(f"{ADAPTIVE_NORM} y = Add(t, centred)", feeds, **constants).ops


@pytest.mark.parametrize("pixels", [(130,), (9, 15), (3, 4, 5)])
def test_instance_normalization_after_a_conv(pixels):
    checked = Checked(
        "c = Conv(x, w)  y = InstanceNormalization<epsilon = 0.01>(c, gain, shift)",
        {"x": floats(2, 3, *pixels), "shift": floats(41)},
        w=floats(41, 3, *[1] * len(pixels)),
        gain=floats(41),
    )
    assert checked.node("InstanceNormalization")["kernel"] == "blocq:instance_norm"


def test_a_large_mean_costs_a_norm_little_accuracy():
    feeds = {"x": floats(1, 2, 100_000) + np.float32(100)}
    constants = {"w": np.eye(2, dtype=np.float32)[:, :, None], "one": np.ones(2, np.float32)}
    x = np.float64(feeds["x"])
    expected = (x - x.mean(2, keepdims=True)) / np.sqrt(x.var(2, keepdims=True) + 1e-5) + 1
    Checked(
        "c = Conv(x, w)  y = InstanceNormalization(c, one, one)",
        feeds,
        expected=[np.float32(expected)],
        **constants,
    )


def test_a_bias_in_steps_of_the_run_time_scale_joins_its_conv():
    body = """q, s, z = DynamicQuantizeLinear(x)  scale = Mul(s, s64)  steps = Div(b, scale)
        whole = Floor(steps)  bias = Cast<to = 6>(whole)  i = ConvInteger<pads = [1, 1]>(q, w, z, u128)
        biased = Add(i, bias)  f = Cast<to = 1>(biased)  real = Mul(f, scale)  y = Relu(real)"""
    checked = Checked(body, {"x": floats(2, 16, 50)}, w=integers(np.uint8, 21, 16, 3), b=floats(1, 21, 1))
    assert checked.ops[-1] == "Conv" and checked.node("Relu")["kernel"].startswith("blocq:direct")


@pytest.mark.parametrize("shape", [(1, 21, 1, 1), (21, 1, 1), (1,)])
@pytest.mark.parametrize("op", ["Add", "Mul"])
def test_an_epilogue_takes_channel_operands_from_the_call(op, shape):
    body, feeds = f"c = Conv(x, w)  y = {op}(c, other)", {"x": floats(2, 3, 5, 6), "other": floats(*shape)}
    weight = floats(21, 3, 2, 2)
    Checked(body, feeds, w=weight)
    assert "blocq:pointwise" not in steps_of(body, feeds, w=weight)


@pytest.mark.parametrize("length", [3, 6, 20, 22, 49, 64, 210, 400])
def test_fourier_transforms_of_any_length(length):
    signal = floats(2, length, 2)
    model, feeds = node_model("DFT", [signal])
    spectrum = np.fft.fft(np.float64(signal) @ [1, 1j])
    expected = np.float32(np.stack([spectrum.real, spectrum.imag], -1))
    assert_matches(blocq.Session(model).run(None, feeds)[0], expected)

import numpy as np
import pytest
from helpers import assert_matches
from peer import check_against_peer, node_model, run_peer

import blocq

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
CELLS = pytest.mark.parametrize("op", GATES)


def layer(rng, op, direction="forward", steps=5, batch=3, size=6):
    """Returns every input, the names of every output, and the attributes that they need."""
    directions, width = 2 if direction == "bidirectional" else 1, GATES[op] * size

    def floats(*shape):
        return rng.standard_normal(shape, np.float32) / np.float32(size**0.5)

    inputs = [floats(steps, batch, 4), floats(directions, width, 4), floats(directions, width, size)]
    inputs += [
        floats(directions, 2 * width),
        np.int32([steps, 2, 0][:batch]),
        floats(directions, batch, size),
    ]
    if op == "LSTM":
        inputs += [floats(directions, batch, size), floats(directions, 3 * size)]
    return inputs, ["y", "h", "c"][: 3 if op == "LSTM" else 2], {"direction": direction, "hidden_size": size}


def run(op, inputs, outputs, **attributes):
    model, feeds = node_model(op, inputs, outputs, **attributes)
    return blocq.Session(model).run(None, feeds)


@CELLS
@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
def test_every_input(rng, op, direction):
    inputs, outputs, attributes = layer(rng, op, direction)
    check_against_peer(*node_model(op, inputs, outputs, **attributes))
    check_against_peer(*node_model(op, inputs[:3], ["", "h"], **attributes))


@pytest.mark.parametrize(
    ("op", "extra"),
    [
        ("GRU", {"linear_before_reset": 1}),
        ("GRU", {"linear_before_reset": 1, "clip": 0.3}),
        ("GRU", {"linear_before_reset": 1, "activations": ["Sigmoid", "Softsign"] * 2}),
        ("LSTM", {"input_forget": 1}),
        ("LSTM", {"activations": ["Sigmoid", "Relu", "Softsign"] * 2}),
        *[(op, {"clip": 0.3}) for op in GATES],
        ("RNN", {"activations": ["Relu", "Softsign"]}),
        (
            "RNN",
            {
                "activations": ["Affine", "ScaledTanh"],
                "activation_alpha": [0.5, 2.0],
                "activation_beta": [0.1, 0.7],
            },
        ),
        (
            "GRU",
            {
                "activations": ["Sigmoid", "LeakyRelu", "HardSigmoid", "Elu"],
                "activation_alpha": [0.3, 0.2, 0.9],
                "activation_beta": [0.4],
            },
        ),
        ("RNN", {"activations": ["Softplus", "Tanh"]}),
    ],
)
def test_attributes(rng, op, extra):
    inputs, outputs, attributes = layer(rng, op, "bidirectional")
    check_against_peer(*node_model(op, inputs, outputs, **attributes, **extra))


@CELLS
def test_a_layer_wide_enough_for_threads(rng, op):
    inputs, outputs, attributes = layer(rng, op, size=301)
    check_against_peer(*node_model(op, inputs, outputs, **attributes))


@CELLS
@pytest.mark.parametrize("size", [1, 150])
@pytest.mark.parametrize("steps", [1, 9])
def test_one_sequence(rng, op, steps, size):
    """Of an R that is fed, a long sequence reads a transposed copy, and a short one R itself."""
    inputs, outputs, attributes = layer(rng, op, "bidirectional", steps, 1, size)
    check_against_peer(*node_model(op, inputs, outputs, **attributes))
    check_against_peer(*node_model(op, inputs, outputs, fed=range(len(inputs)), **attributes))


@CELLS
def test_states_and_lengths_that_are_fed(rng, op):
    inputs, outputs, attributes = layer(rng, op, "bidirectional", size=43)
    check_against_peer(*node_model(op, inputs, outputs, fed=(0, *range(4, len(inputs))), **attributes))


@CELLS
def test_batch_first_is_the_transpose(rng, op):
    inputs, outputs, attributes = layer(rng, op, "bidirectional")
    y, *states = run_peer(*node_model(op, inputs, outputs, **attributes))
    swapped = [value.swapaxes(0, 1).copy() if i in (0, 5, 6) else value for i, value in enumerate(inputs)]
    expected = [y.transpose(2, 0, 1, 3), *(state.swapaxes(0, 1) for state in states)]
    for actual, wanted in zip(run(op, swapped, outputs, layout=1, **attributes), expected, strict=True):
        assert_matches(actual, wanted)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-13), (np.float16, 1e-3)])
def test_other_float_types(rng, dtype, tolerance):
    x, w, r = (value.astype(dtype) for value in layer(rng, "RNN")[0][:3])
    state = np.zeros((3, 6))
    for step in x.astype(np.float64):
        state = np.tanh(step @ w[0].T + state @ r[0].T)
    (actual,) = run("RNN", [x, w, r], ["", "h"])
    assert actual.dtype == dtype
    np.testing.assert_allclose(actual[0], state, rtol=0, atol=tolerance)


@pytest.mark.parametrize(
    ("position", "value", "message"),
    [
        (1, np.zeros((1, 24, 5), np.float32), r"W must have shape \[1, 24, 4\]"),
        (4, np.int32([5, 6, 1]), "sequence length 6"),
        (4, np.int32([5]), "sequence_lens must have shape"),
        (6, np.zeros((1, 2, 6), np.float32), "initial_c must have shape"),
    ],
)
def test_bad_inputs(rng, position, value, message):
    inputs, outputs, attributes = layer(rng, "LSTM")
    inputs[position] = value
    with pytest.raises(blocq.Error, match=rf"\(LSTM\).*{message}"):
        run("LSTM", inputs, outputs, fed=(0, 1), **attributes)
    with pytest.raises(blocq.Error, match=r"node '.*LSTM.*(shape|length|weight)"):
        run("LSTM", inputs, outputs, **attributes)


def quantized_layer(rng, direction="forward", dtype=np.int8, per_channel=False, **sizes):
    """As layer(), for DynamicQuantizeLSTM. The weights have the type's whole range."""
    inputs, outputs, attributes = layer(rng, "LSTM", direction, **sizes)
    limits = np.iinfo(dtype)
    for position in (1, 2):
        directions, width, depth = inputs[position].shape
        shape = (directions, width) if per_channel else (directions,)
        inputs[position] = rng.integers(limits.min, limits.max + 1, (directions, depth, width), dtype)
        inputs.append(rng.uniform(0.5, 1.5, shape).astype(np.float32) / np.float32(100 * depth**0.5))
        inputs.append(rng.integers(limits.min + 110, limits.max - 110, shape, dtype))
    return inputs, outputs, attributes | {"domain": "com.microsoft"}


def quantized_product(rows, weight, scale, zero_point):
    low, high = min(rows.min(), np.float32(0)), max(rows.max(), np.float32(0))
    step = (high - low) / np.float32(255) or np.float32(1)
    zero = np.rint(-low / step)
    codes = np.clip(np.rint(rows / step) + zero, 0, 255) - zero
    return np.float32(codes.astype(int) @ (weight.astype(int) - zero_point)) * (step * scale)


def quantized_lstm_by_steps(inputs, direction, y):
    """Computes each step from the hidden states in `y`, so that no rounding can tip and then spread."""
    x, w, r, bias, lengths, initial_h, initial_c, peepholes, w_scale, w_zero, r_scale, r_zero = inputs
    expected, last_h, last_c = np.zeros_like(y), np.zeros_like(initial_h), np.zeros_like(initial_c)
    for d in range(len(w)):
        projected = quantized_product(x, w[d], w_scale[d], w_zero[d]) + bias[d].reshape(2, -1).sum(0)
        hidden = initial_h[d].copy()
        last_c[d, lengths > 0] = initial_c[d, lengths > 0]
        for step in range(lengths.max()):
            sums = quantized_product(hidden, r[d], r_scale[d], r_zero[d])
            hidden[:] = 0
            for item in np.flatnonzero(step < lengths):
                time = lengths[item] - 1 - step if d == 1 or direction == "reverse" else step
                i, o, f, c = np.split(projected[time, item] + sums[item], 4)
                p_i, p_o, p_f = np.split(peepholes[d], 3)
                cell = last_c[d, item]
                cell[:] = cell / (1 + np.exp(-f - p_f * cell)) + np.tanh(c) / (1 + np.exp(-i - p_i * cell))
                expected[time, d, item] = last_h[d, item] = np.tanh(cell) / (1 + np.exp(-o - p_o * cell))
                hidden[item] = y[time, d, item]
    return expected, last_h, last_c


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@pytest.mark.parametrize(
    ("direction", "size"), [("forward", 1), ("reverse", 37), ("bidirectional", 64), ("bidirectional", 150)]
)
def test_quantized_lstm_against_a_plain_loop(rng, direction, size, dtype, per_channel):
    inputs, outputs, attributes = quantized_layer(rng, direction, dtype, per_channel, size=size)
    for fed, options in [((0,), {}), ((0,), {"offload": False}), (range(len(inputs)), {})]:
        model, feeds = node_model("DynamicQuantizeLSTM", inputs, outputs, fed=fed, **attributes)
        actual = blocq.Session(model, **options).run(None, feeds)
        for output, wanted in zip(actual, quantized_lstm_by_steps(inputs, direction, actual[0]), strict=True):
            assert_matches(output, wanted)


@pytest.mark.parametrize("weight", [-128, 127])
def test_the_largest_products_do_not_saturate(rng, weight):
    inputs, outputs, attributes = quantized_layer(rng, steps=1, batch=1, size=96)
    inputs[2][:], inputs[5][:], inputs[10][:] = weight, 1, 1e-4
    actual = run("DynamicQuantizeLSTM", inputs, outputs, **attributes)
    assert_matches(actual[0], quantized_lstm_by_steps(inputs, "forward", actual[0])[0])


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("extra", [{}, {"clip": 0.3}, {"input_forget": 1}])
@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
def test_quantized_lstm_against_the_peer(rng, direction, extra, per_channel):
    """The peer saturates int8 weights without VNNI, and needs one zero point for all channels."""
    inputs, outputs, attributes = quantized_layer(rng, direction, np.uint8, per_channel)
    inputs[9][:], inputs[11][:] = 120, 131
    check_against_peer(*node_model("DynamicQuantizeLSTM", inputs, outputs, **attributes, **extra))
    inputs[3:8] = [None] * 5
    check_against_peer(*node_model("DynamicQuantizeLSTM", inputs, ["", "h"], **attributes, **extra))


@pytest.mark.parametrize(
    ("position", "value", "message"),
    [
        (2, np.zeros((1, 6, 20), np.int8), r"R must have shape \[1, 6, 24\]"),
        (2, np.zeros((1, 6, 24), np.float32), "R must be int8 or uint8"),
        (8, np.zeros((1, 5), np.float32), "W_scale must have shape"),
        (11, np.zeros(1, np.uint8), "R_zero_point"),
        (10, None, "R_scale"),
    ],
)
def test_bad_quantized_inputs(rng, position, value, message):
    inputs, outputs, attributes = quantized_layer(rng)
    inputs[position] = value
    with pytest.raises(blocq.Error, match=rf"\(DynamicQuantizeLSTM\).*{message}"):
        run("DynamicQuantizeLSTM", inputs, outputs, **attributes)


def wide_model(rng, op, direction="bidirectional"):
    sizes = {"steps": 5, "batch": 3, "size": 130}
    inputs, outputs, attributes = (
        layer(rng, op, direction, **sizes) if op in GATES else quantized_layer(rng, direction, **sizes)
    )
    return node_model(op, inputs, outputs, **attributes)


EVERY_LAYER = pytest.mark.parametrize("op", [*GATES, "DynamicQuantizeLSTM"])


@EVERY_LAYER
def test_explain_gives_the_kernel_and_its_work(rng, op):
    model, _ = wide_model(rng, op)
    rows, columns = 5 * 3, 2 * GATES.get(op, 4) * 130
    for offload in (True, False):
        report = blocq.Session(model, offload=offload).explain()
        products = [layer for layer in report["layers"] if layer["macs"]]
        assert [layer["macs"] for layer in products] == [rows * 4 * columns, rows * 130 * columns]
        assert {layer["arithmetic"] for layer in products} == {"float32" if op in GATES else "int8"}
        assert products[1]["kernel"].startswith("blocq:recurrence") == offload
        assert report["offloaded_mac_share"] == offload


def test_explain_says_why_a_layer_has_no_kernel(rng):
    inputs, outputs, attributes = layer(rng, "GRU")
    model, _ = node_model("GRU", inputs, outputs, fed=(0, 2), **attributes)
    (node,) = blocq.Session(model).explain()["nodes"]
    assert node["placement"] == "fallback" and "not constants" in node["reason"]


@pytest.mark.parametrize("direction", ["forward", "bidirectional"])
def test_a_quantized_layer_has_the_same_bits_on_any_threads_and_kernels(rng, direction):
    model, feeds = wide_model(rng, "DynamicQuantizeLSTM", direction)
    expected = blocq.Session(model, threads=1).run(None, feeds)
    for options in ({"threads": 2}, {"threads": 5}, {"int8_kernels": "dnnl"}):
        np.testing.assert_equal(blocq.Session(model, **options).run(None, feeds), expected)


@EVERY_LAYER
def test_a_compiled_file_holds_the_layer(rng, op, tmp_path):
    model, feeds = wide_model(rng, op)
    session = blocq.Session(model)
    session.save(tmp_path / "layer.blocq")
    loaded = blocq.Session(tmp_path / "layer.blocq")
    np.testing.assert_equal(loaded.run(None, feeds), session.run(None, feeds))
    assert loaded.explain()["offloaded_mac_share"] == 1
    assert session.compare(feeds)["within_contract"]

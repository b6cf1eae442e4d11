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
        ("LSTM", {"input_forget": 1}),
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
    """A long sequence reads a transposed copy of R, and a short one R itself."""
    inputs, outputs, attributes = layer(rng, op, "bidirectional", steps, 1, size)
    check_against_peer(*node_model(op, inputs, outputs, **attributes))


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
        run("LSTM", inputs, outputs, **attributes)

"""ONNX Runtime's Attention and MultiHeadAttention: they give its results, in Blocq's fused kernels."""

import numpy as np
import pytest
from graphs import floats
from helpers import assert_matches, slow_kernels
from peer import check_against_peer, node_model, run_peer

import blocq

MICROSOFT = "com.microsoft"
BATCH, TOKENS, HEADS, WIDTH = 2, 5, 3, 24
PRESENTS = ("y", "present_key", "present_value")


def mask_of(form, keys):
    seen = np.int32(np.arange(keys) < [[keys], [3]])
    return {
        "none": None,
        "lengths": np.int32([keys, 3]),
        "ranges": np.int32([keys, 3, 0, 0]),
        "offsets": np.int32([keys, 3, 0, TOKENS, 2 * TOKENS, 0, keys, 2 * keys]),
        "keys": seen,
        "one key": np.int32([[1], [0]]),
        "queries": seen[:, None] * np.int32(np.arange(keys) != np.arange(1, TOKENS + 1)[:, None]),
    }[form]


def model_of(op, inputs, outputs=("y",), constants=(), **options):
    fed = [i for i, x in enumerate(inputs) if x is not None and i not in constants]
    return node_model(op, inputs, outputs, fed=fed, domain=MICROSOFT, num_heads=HEADS, **options)


def checked_layers(model, feeds):
    """The operators that compute or move something, once the results are found right."""
    check_against_peer(model, feeds)
    session = blocq.Session(model, require_offload=True)
    for actual, expected in zip(
        blocq.Session(session.serialize()).run(None, feeds), session.run(None, feeds), strict=True
    ):
        np.testing.assert_array_equal(actual, expected)
    report = session.explain({name: x.shape for name, x in feeds.items()})
    assert report["offloaded_mac_share"] == 1 and slow_kernels(report) == []
    return [layer["op"] for layer in report["layers"] if layer["kernel"] not in ("", "view")]


def projections(widths=(WIDTH,) * 3):
    return [floats(BATCH, TOKENS, 16), floats(16, sum(widths)) / 4, floats(sum(widths))]


@pytest.mark.parametrize("unidirectional", [0, 1])
@pytest.mark.parametrize("past", [0, 4])
@pytest.mark.parametrize("mask", ["none", "lengths", "ranges", "offsets", "keys", "one key", "queries"])
def test_attention(mask, past, unidirectional):
    inputs = [
        *projections(),
        mask_of(mask, TOKENS + past),
        floats(2, BATCH, HEADS, past, 8) if past else None,
    ]
    outputs = ("y", "present") if past else ("y",)
    layers = checked_layers(*model_of("Attention", inputs, outputs, (1, 2), unidirectional=unidirectional))
    assert layers.count("FusedDense") == layers.count("FusedAttention") == 1
    assert past or not {"Transpose", "Split", "Add"} & set(layers)


def test_attention_hides_the_keys_before_a_start():
    checked_layers(*model_of("Attention", [*projections(), np.int32([5, 4, 2, 1])], constants=(1, 2)))


@pytest.mark.parametrize("bias_shape", [(1, 1), (BATCH, HEADS)])
@pytest.mark.parametrize("mask", ["none", "keys"])
def test_attention_with_its_own_widths_scale_and_bias(mask, bias_shape):
    inputs = [*projections((12, 12, 30)), mask_of(mask, TOKENS), None, floats(*bias_shape, TOKENS, TOKENS)]
    attributes = {"qkv_hidden_sizes": [12, 12, 30], "scale": 0.3, "mask_filter_value": -2.0}
    assert "FusedAttention" in checked_layers(*model_of("Attention", inputs, constants=(1, 2), **attributes))


def test_attention_without_a_bias_on_a_fed_weight():
    x, weight, bias = projections()
    (expected,) = run_peer(*model_of("Attention", [x, weight, 0 * bias]))
    model, feeds = model_of("Attention", [x, weight])
    assert_matches(blocq.Session(model).run(None, feeds)[0], expected)


@pytest.mark.parametrize("declared", [True, False])
@pytest.mark.parametrize("has_biases", [False, True])
@pytest.mark.parametrize("heads_first", [False, True])
@pytest.mark.parametrize("mask", ["none", "lengths", "offsets", "keys", "queries"])
def test_cross_attention(mask, heads_first, has_biases, declared):
    key, value = (floats(BATCH, HEADS, 7, 8) if heads_first else floats(BATCH, 7, HEADS * n) for n in (8, 4))
    bias, score_bias = (
        (floats(2 * WIDTH + value.size // (BATCH * 7)), floats(1, HEADS, TOKENS, 7))
        if has_biases
        else (None, None)
    )
    inputs = [floats(BATCH, TOKENS, WIDTH), key, value, bias, mask_of(mask, 7), score_bias]
    layers = checked_layers(*model_of("MultiHeadAttention", inputs, constants=(3,), declared=declared))
    assert "FusedAttention" in layers and "Transpose" not in layers
    assert ("HeadsFirst" in layers) != declared


@pytest.mark.parametrize("unidirectional", [0, 1])
@pytest.mark.parametrize("mask", ["none", "lengths", "keys", "queries"])
@pytest.mark.parametrize("past", [None, 0, 4])
def test_self_attention_with_a_cache(past, mask, unidirectional):
    keys = TOKENS + (past or 0)
    inputs = [
        *floats(3, BATCH, TOKENS, WIDTH),
        floats(3 * WIDTH),
        mask_of(mask, keys),
        floats(1, 1, TOKENS, keys),
    ]
    inputs += [] if past is None else [*floats(2, BATCH, HEADS, past, 8)]
    layers = checked_layers(
        *model_of("MultiHeadAttention", inputs, PRESENTS, (3,), unidirectional=unidirectional)
    )
    assert ("FusedAttention" if past is None else "CachedAttention") in layers and "Concat" not in layers


def test_a_lone_causal_query_sees_every_key():
    inputs = [floats(BATCH, 1, WIDTH), *floats(2, BATCH, HEADS, 7, 8)]
    checked_layers(*model_of("MultiHeadAttention", inputs, unidirectional=1))


def test_the_past_counts_without_a_present():
    inputs = [*floats(3, BATCH, TOKENS, WIDTH), None, None, None, *floats(2, BATCH, HEADS, 4, 8)]
    model, feeds = model_of("MultiHeadAttention", inputs)
    expected = run_peer(*model_of("MultiHeadAttention", inputs, PRESENTS))[0]
    assert_matches(blocq.Session(model).run(None, feeds)[0], expected)


@pytest.mark.parametrize("has_past", [False, True])
@pytest.mark.parametrize("op", ["Attention", "MultiHeadAttention"])
def test_float16(op, has_past):
    mask, past = mask_of("keys", TOKENS + 4 * has_past), floats(2, BATCH, HEADS, 4, 8)
    if op == "Attention":
        inputs, outputs, constants = [*projections(), mask] + [past] * has_past, ("y", "present"), (1, 2)
    else:
        inputs = [*floats(3, BATCH, TOKENS, WIDTH), floats(3 * WIDTH), mask, None] + [*past] * has_past
        outputs, constants = PRESENTS, (3,)
    inputs = [x if x is None or x is mask else x.astype(np.float16) for x in inputs]
    model, feeds = model_of(op, inputs, outputs, constants)
    session = blocq.Session(model, require_offload=True)
    for actual, expected in zip(session.run(None, feeds), run_peer(model, feeds), strict=True):
        assert actual.dtype == expected.dtype
        # Two steps of float16 at the largest value: both engines round the result, and Blocq a cache too.
        np.testing.assert_allclose(actual, expected, rtol=0, atol=2**-9 * np.abs(expected).max())
    assert slow_kernels(session.explain()) == []


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "cause"),
    [
        ("Attention", projections(), {"do_rotary": 1}, "do_rotary"),
        ("Attention", projections(), {"qkv_hidden_sizes": [24, 48]}, "3 values"),
        ("Attention", [*projections(), np.ones((BATCH, 1, 9, 9), np.int32)], {}, "mask_index"),
        ("MultiHeadAttention", [floats(BATCH, TOKENS, HEADS, 3, 8)], {}, "packed forms"),
        ("MultiHeadAttention", [floats(BATCH, TOKENS, WIDTH), *floats(2, 7, WIDTH)], {}, "cannot be cut"),
        (
            "MultiHeadAttention",
            [*floats(3, BATCH, TOKENS, WIDTH), *[None] * 3, floats(2, 3, 4, 8)],
            {},
            "together",
        ),
    ],
)
def test_a_form_that_cannot_run_is_refused(op, inputs, attributes, cause):
    model, feeds = model_of(op, inputs, **attributes)
    with pytest.raises(blocq.Error, match=cause):
        blocq.Session(model).run(None, feeds)

"""ONNX Runtime's attention, rotary and norm operators, against ONNX Runtime."""

import numpy as np
import pytest
from graphs import Checked, floats
from helpers import assert_matches
from peer import check_against_peer, node_model, run_peer

import blocq

MICROSOFT = "com.microsoft"
HEADS, CACHE_HEADS, FEATURES = 6, 2, 32


def group_query(tokens, past, lengths, capacity=None, packed=False, extras=(), **attributes):
    """`past` is the cache's length, or None if there is none, and `lengths` are those with the new tokens."""
    batch, total = len(lengths), max(lengths)
    q, k, v = (floats(batch, tokens, heads * FEATURES) for heads in (HEADS, CACHE_HEADS, CACHE_HEADS))
    inputs = [np.concatenate([q, k, v], -1), None, None] if packed else [q, k, v]
    inputs += [None if past is None else floats(batch, CACHE_HEADS, capacity or past, FEATURES) for _ in "kv"]
    inputs += [np.int32(lengths) - 1, np.int32(total)]
    optional = {
        "tables": floats(400, 16 if attributes.get("rotary_interleaved") else 8),
        "positions": np.arange(batch * tokens).reshape(batch, tokens) + 5,
        "bias": floats(1, HEADS, tokens, total),
        "sinks": floats(HEADS),
    }
    inputs += [
        optional[name] if name in extras else None
        for name in ("tables", "tables", "positions", "bias", "sinks")
    ]
    fed = [i for i in range(7) if inputs[i] is not None]
    attributes |= {"num_heads": HEADS, "kv_num_heads": CACHE_HEADS, "do_rotary": int("tables" in extras)}
    return node_model("GroupQueryAttention", inputs, ("y", "k", "v"), fed=fed, domain=MICROSOFT, **attributes)


@pytest.mark.parametrize(
    "sizes",
    [
        (30, None, [30, 30]),
        (30, 0, [30]),
        (1, 200, [201, 150, 1]),
        (3, 140, [143]),
        (25, 90, [115]),
        (1, 9, [10], 64),
    ],
    ids=str,
)
@pytest.mark.parametrize(
    "options",
    [
        {"packed": True, "extras": ["tables"]},
        {"extras": ["tables", "positions"], "rotary_interleaved": 1, "scale": 0.05},
        {"local_window_size": 7, "smooth_softmax": 1},
        {"softcap": 1.5, "extras": ["bias", "sinks"]},
        {"causal": 0},
    ],
    ids=str,
)
def test_group_query_attention(sizes, options):
    check_against_peer(*group_query(*sizes, **options))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x5": np.int32([-3])}, "sequence 0 is to have -2 tokens"),
        ({"x5": np.int32([11])}, "sequence 0 is to have 12 tokens"),
        ({"x5": np.int32([40]), "x6": np.int32(41)}, "the past has 9"),
        ({"x6": np.int32(0)}, "total_sequence_length is 0"),
    ],
)
@pytest.mark.parametrize("offload", [True, False])
def test_lengths_that_do_not_fit_the_cache_are_refused(change, message, offload):
    model, feeds = group_query(1, 9, [10])
    with pytest.raises(blocq.Error, match=f"GroupQueryAttention.*{message}"):
        blocq.Session(model, offload=offload).run(None, feeds | change)


def test_a_position_past_the_tables_is_refused():
    model, feeds = group_query(1, 400, [401], extras=["tables"])
    with pytest.raises(blocq.Error, match="position 400 is out of range"):
        blocq.Session(model).run(None, feeds)


def test_one_session_serves_a_cache_that_starts_with_no_tokens():
    model, feeds = group_query(1, 9, [10])
    model = node_model(
        "GroupQueryAttention",
        list(feeds.values()),
        ("y", "k", "v"),
        fed=range(7),
        declared=False,
        domain=MICROSOFT,
        num_heads=HEADS,
        kv_num_heads=CACHE_HEADS,
    )[0]
    session, none = blocq.Session(model), {name: feeds[name][:, :0] for name in ("x0", "x1", "x2")}
    for length in (0, 9):
        past = {name: feeds[name][:, :, :length] for name in ("x3", "x4")}
        y, k, _ = session.run(None, none | past | {"x5": np.int32([length - 1]), "x6": np.int32(length)})
        assert y.shape == (1, 0, HEADS * FEATURES)
        np.testing.assert_array_equal(k, past["x3"])


@pytest.mark.parametrize(
    ("shape", "positions", "attributes"),
    [
        ((2, 5, 48), [3], {}),
        ((2, 3, 5, 16), [[4, 1, 0, 9, 2]] * 2, {"interleaved": 1}),
        ((2, 5, 96), [[0, 1, 2, 3, 4], [5, 4, 3, 2, 1]], {"num_heads": 3, "rotary_embedding_dim": 16}),
    ],
)
def test_rotary_embedding(shape, positions, attributes):
    inputs = [floats(*shape), np.int64(positions), floats(10, 8), floats(10, 8)]
    check_against_peer(*node_model("RotaryEmbedding", inputs, fed=(0, 1), domain=MICROSOFT, **attributes))


@pytest.mark.parametrize(
    ("features", "cut", "table"),
    [(8, 4, (5, 8)), (7, 2, (2, 1, 5, 7)), (8, 20, (8,)), (8, 4, (5, 1)), (1, 1, (5, 6)), (1, 0, (5, 6))],
)
def test_a_spelled_out_rotation_keeps_its_meaning_at_any_cut(features, cut, table):
    body = """p = MatMul(x, w)  t = Transpose<perm = [0, 2, 1, 3]>(p)
        front = Slice(t, zero, cut, last)  back = Slice(t, cut, end, last)
        n = Neg(back)  r = Concat<axis = 3>(n, front)
        a = Mul(c, t)  b = Mul(r, s)  y = Add(b, a)"""
    numbers = {
        name: np.int64([n]) for name, n in (("zero", 0), ("cut", cut), ("last", -1), ("end", 2**63 - 1))
    }
    feeds = {"x": floats(2, 5, 3, 4), "c": floats(*table), "s": floats(*table)}
    assert Checked(body, feeds, w=floats(4, features), **numbers).ops == ["Dense", "Rotary"]


@pytest.mark.parametrize("axis", [-1, 1])
def test_simplified_layer_normalization(axis):
    x = floats(2, 3, 40)
    check_against_peer(
        *node_model("SimplifiedLayerNormalization", [x, floats(*x.shape[axis:])], ("y", "r"), axis=axis)
    )


@pytest.mark.parametrize("bias", [None, floats(40)], ids=["plain", "bias"])
def test_skip_simplified_layer_normalization(bias):
    inputs = [floats(2, 3, 40), floats(1, 3, 40), floats(40), bias]
    check_against_peer(
        *node_model(
            "SkipSimplifiedLayerNormalization", inputs, ("y", "", "", "sum"), fed=(0, 1), domain=MICROSOFT
        )
    )


@pytest.mark.parametrize("given", [(), (1, 4), (7,), (1, 4, 7, 8)], ids=str)
def test_embed_layer_normalization(given, rng):
    ids, segments, positions = (rng.integers(0, most, (2, 6), np.int32) for most in (30, 2, 9))
    inputs = [ids, segments, floats(30, 16), floats(9, 16), floats(2, 16), floats(16), floats(16)]
    inputs += [np.int32([[1] * 6, [1, 1, 1, 1, 0, 0]]), positions]
    inputs = [x if i in given or i not in (1, 4, 7, 8) else None for i, x in enumerate(inputs)]
    check_against_peer(
        *node_model("EmbedLayerNormalization", inputs, ("y", "lengths", "sum"), domain=MICROSOFT)
    )


@pytest.mark.parametrize("past", [0, 4])
@pytest.mark.parametrize("unidirectional", [0, 1])
@pytest.mark.parametrize("mask", ["none", "lengths", "ranges", "keys", "queries"])
def test_qattention(mask, unidirectional, past, rng):
    keys = np.int32(np.arange(5 + past) < [[5 + past], [3]])
    masks = {
        "lengths": np.int32([5 + past, 3]),
        "ranges": np.int32([5, 3, 0, 0]),
        "keys": keys,
        "queries": keys[:, None].repeat(5, 1),
    }
    inputs = [
        rng.integers(0, 256, (2, 5, 24), np.uint8),
        rng.integers(0, 256, (24, 72), np.uint8),
        floats(72),
    ]
    inputs += [np.float32(0.01), np.float32(0.004), masks.get(mask), np.uint8(120), np.uint8(131)]
    inputs += [floats(2, 2, 3, past, 8)] if past else []
    model, feeds = node_model(
        "QAttention",
        inputs,
        ("y", "present")[: 1 + bool(past)],
        domain=MICROSOFT,
        num_heads=3,
        unidirectional=unidirectional,
    )
    session = blocq.Session(model, require_offload=True)
    for actual, expected in zip(session.run(None, feeds), run_peer(model, feeds), strict=True):
        assert_matches(actual, expected)


def test_a_cache_that_other_nodes_read_is_left_as_it_is():
    body = """k = Concat<axis = 2>(p, x)  z = Relu(k)  v = Concat<axis = 2>(q, x)
        t = Transpose<perm = [0, 1, 3, 2]>(k)
        s = MatMul(x, t)  e = Softmax(s)  y = MatMul(e, v)"""
    feeds = {"x": floats(1, 2, 3, 8), "p": floats(1, 2, 5, 8), "q": floats(1, 2, 5, 8)}
    assert "CachedAttention" in Checked(body, feeds, "float y, float k, float v").ops
    assert "CachedAttention" not in Checked(body, feeds, "float y, float z, float v").ops


@pytest.mark.parametrize(
    "shapes",
    [[(3, 2, 4), (1, 1), (9,)], [(1, 1, 1), (2, 3), (2, 1, 5, 1)], [(1, 2, 30), (1, 2), (4, 1, 30, 9)]],
    ids=str,
)
def test_a_spelled_out_cache_broadcasts_as_its_nodes_do(shapes):
    query, cache, mask = shapes
    body = """k = Concat<axis = 2>(p, a)  v = Concat<axis = 2>(q, b)  t = Transpose<perm = [0, 1, 3, 2]>(k)
        s = MatMul(x, t)  h = Add(s, m)  e = Softmax(h)  y = MatMul(e, v)"""
    feeds = {
        "x": floats(*query, 10),
        "a": floats(*cache, 4, 10),
        "b": floats(*cache, 4, 7),
        "m": floats(*mask),
    }
    feeds |= {"p": floats(*cache, 5, 10), "q": floats(*cache, 5, 7)}
    assert Checked(body, feeds, "float y, float k, float v").ops == ["CachedAttention"]

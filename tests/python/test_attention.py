"""Attention as exporters and quantizers spell it, against ONNX Runtime running each node as it is written."""

import numpy as np
import pytest
from graphs import Checked, build, floats, integers
from helpers import assert_matches
from peer import run_peer

import blocq

f32 = np.float32
BATCH, HEADS, QUERIES, KEYS, FEATURES = 2, 4, 37, 150, 12
FLOATS = {
    "q": floats(BATCH, QUERIES, HEADS, FEATURES),
    "k": floats(BATCH, KEYS, HEADS, FEATURES),
    "v": floats(BATCH, KEYS, HEADS, 6),
}
BYTES = {name: integers(np.int8 if name == "k" else np.uint8, *x.shape) for name, x in FLOATS.items()}
PADDING = (np.arange(KEYS) < np.array([[KEYS], [80]])).reshape(BATCH, 1, 1, KEYS)
TRIANGLE = np.tri(QUERIES, KEYS, 60, dtype=bool)[None, None]
CONSTANTS = {"hidden": f32(-np.inf), "lowest": np.finfo(f32).min, "zero": f32(0), "s256": f32(1 / 256)}


def attention(scores, weights="w = Identity(p)", operands=("q", "k", "v"), result="y"):
    """`scores` goes from a and b to s, and `weights` from their softmax p to w."""
    query, key, value = operands
    return f"""a = Transpose<perm=[0,2,1,3]>({query}) h = Transpose<perm=[0,2,1,3]>({key})
               b = Transpose<perm=[0,1,3,2]>(h) c = Transpose<perm=[0,2,1,3]>({value}) {scores}
               p = Softmax(s) {weights} o = MatMul(w, c) {result} = Transpose<perm=[0,2,1,3]>(o)"""


def fused_layer(report):
    (layer,) = [layer for layer in report["layers"] if layer["arithmetic"]]
    assert layer["kernel"].startswith("blocq:attention")
    return layer


@pytest.mark.parametrize(
    "scores",
    [
        "s = MatMul(a, b)",
        "m = MatMul(a, b) n = Div(m, s2) s = Add(mask, n)",
        "e = Mul(a, s2) f = Mul(s4, b) m = MatMul(e, f) s = Add(m, mask)",
        "e = Div(a, s4) m = MatMul(e, b) s = Mul(m, s8)",
        "m = MatMul(a, b) n = Mul(m, factor) s = Add(n, mask)",
    ],
)
def test_scales_and_an_additive_mask_join_one_node(scores):
    feeds = FLOATS | {"mask": floats(BATCH, 1, 1, KEYS), "factor": np.array(-0.3, f32)}
    checked = Checked(attention(scores), feeds)
    assert checked.ops == ["Attention"]
    assert checked.report["total_macs"] == BATCH * HEADS * QUERIES * KEYS * (FEATURES + 6)


@pytest.mark.parametrize("mask", [PADDING, TRIANGLE, PADDING & TRIANGLE], ids=["padding", "causal", "both"])
@pytest.mark.parametrize(
    "masking",
    [
        "s = Where(mask, m, lowest)",
        "n = Not(mask) s = Where(n, hidden, m)",
        "n = Where(mask, zero, hidden) s = Add(m, n)",
        "n = Not(mask) z = Shape(m) e = Expand(n, z) s = Where(e, lowest, m)",
    ],
)
def test_a_boolean_mask_is_taken_as_it_is(masking, mask):
    checked = Checked(attention("m = MatMul(a, b) " + masking), FLOATS | {"mask": mask}, **CONSTANTS)
    assert set(checked.ops) <= {"Attention", "Not"}
    fused_layer(checked.report)


def test_a_query_that_sees_no_key_gets_zeros_where_the_model_says_so():
    scores = "m = MatMul(a, b) n = Where(mask, zero, hidden) s = Add(m, n)"
    mask = np.tri(QUERIES, KEYS, -3, dtype=bool)
    body = attention(scores, "i = IsNaN(p) w = Where(i, zero, p)")
    assert Checked(body, FLOATS | {"mask": mask}, **CONSTANTS).ops == ["Attention"]


def repeated_heads(expansion, merged):
    """Of K and V, as exporters of grouped attention write it."""
    body = "".join(
        f"{x}1 = Unsqueeze({x}, two) {x}2 = Expand({x}1, expansion) {x}3 = Reshape({x}2, merged) "
        for x in "kv"
    )
    body += "b = Transpose<perm=[0,1,3,2]>(k3) s = MatMul(q, b) p = Softmax(s) y = MatMul(p, v3)"
    feeds = {"q": floats(2, 6, 5, 8), "k": floats(2, 2, 7, 8), "v": floats(2, 2, 7, 8)}
    return Checked(body, feeds, two=[2], expansion=expansion, merged=merged)


def test_repeated_key_heads_are_read_once():
    checked = repeated_heads([1, 1, 3, 1, 1], [2, 6, 7, 8])
    assert checked.ops == ["Attention"]
    fused_layer(checked.report)


def test_a_reshape_that_only_looks_like_a_repeat_is_still_right():
    repeated_heads([1, 1, 3, 1, 1], [2, 2 * 3, -1, 8])
    repeated_heads([1, 1, 3, 1, 1], [2, 1, -1, 8])


@pytest.mark.parametrize(("axis", "outputs"), [(2, "float y"), (-1, "float y, float p")])
def test_attention_is_left_alone_over_another_axis_or_if_its_weights_are_read(axis, outputs):
    body = attention("s = MatMul(a, b)").replace("Softmax", f"Softmax<axis={axis}>")
    checked = Checked(body, FLOATS, outputs)
    assert checked.ops.count("MatMul") == 2
    assert checked.report["regions"] == 1


DEQUANTIZED = "dq = DQ(q, s64, u128) dk = DQ(k, s64, i5) dv = DQ(v, s16, u7) "
ROUNDED_SCORES = "m = MatMul(a, b) mq = Q(m, s8, u128) md = DQ(mq, s8, u128) s = Mul(md, s2)"
ROUNDED_WEIGHTS = "pq = Q(p, s256, u0) w = DQ(pq, s256, u0)"
SCALED_THEN_ROUNDED = """e = Mul(a, s2) eq = Q(e, s16, u128) ed = DQ(eq, s16, u128)
                         f = Mul(b, s4) fq = Q(f, s64, i0) fd = DQ(fq, s64, i0) s = MatMul(ed, fd)"""


@pytest.mark.parametrize(
    ("body", "feeds", "arithmetic"),
    [
        (DEQUANTIZED + attention(ROUNDED_SCORES, ROUNDED_WEIGHTS, ("dq", "dk", "dv")), BYTES, "int8"),
        (DEQUANTIZED + attention(ROUNDED_SCORES, operands=("dq", "dk", "dv")), BYTES, "int8+float32"),
        (attention(SCALED_THEN_ROUNDED), FLOATS, "int8+float32"),
        (attention("s = MatMul(a, b)", ROUNDED_WEIGHTS), FLOATS, "float32"),
    ],
    ids=["all bytes", "float weights", "NNCF", "only weights rounded"],
)
def test_the_roundings_of_a_quantized_model_stay_inside(body, feeds, arithmetic):
    model = build(body, feeds, **CONSTANTS)
    (expected,) = run_peer(model, feeds)
    for offload in (False, True):
        session = blocq.Session(model, offload=offload)
        (actual,) = session.run(None, feeds)
        # A weight on a tie may go either way, which changes that query's results and no others.
        differs = np.abs(actual - expected).max(axis=-1) > 1e-5 * np.abs(expected).max()
        assert differs.sum() <= (2 if "pq" in body else 0)
        np.testing.assert_allclose(actual, expected, rtol=0, atol=2 * 16 / 256)
    report = session.explain({name: x.shape for name, x in feeds.items()})
    assert [layer["op"] for layer in report["layers"]] == ["FusedAttention"]
    assert fused_layer(report)["arithmetic"] == arithmetic
    shares = {"int8": 1, "int8+float32": FEATURES / (FEATURES + 6), "float32": 0}
    assert report["quantized_mac_share"] == pytest.approx(shares[arithmetic])


def plain_attention(query, key, value, visible):
    """In float64, for operands of [batch, heads, tokens, features]."""
    key, value = (np.repeat(x, query.shape[1] // x.shape[1], axis=1).astype(float) for x in (key, value))
    scores = np.where(visible, query @ key.swapaxes(-1, -2) / np.sqrt(query.shape[-1]), -np.inf)
    terms = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return (terms / terms.sum(axis=-1, keepdims=True) @ value).astype(f32)


@pytest.mark.parametrize("tokens", [1, 17, 200])
@pytest.mark.parametrize("threads", [1, 3])
def test_the_operator_is_causal_and_grouped(tokens, threads):
    feeds = {"q": floats(2, 6, tokens, 16), "k": floats(2, 2, tokens, 16), "v": floats(2, 2, tokens, 24)}
    session = blocq.Session(build("y = Attention<is_causal=1>(q, k, v)", feeds, opset=23), threads=threads)
    assert_matches(session.run(None, feeds)[0], plain_attention(*feeds.values(), np.tri(tokens, dtype=bool)))
    fused_layer(session.explain({name: x.shape for name, x in feeds.items()}))


LONG = (1, 4096, 6, 16)


@pytest.mark.parametrize(
    ("body", "dtypes", "opset"),
    [
        (attention("m = MatMul(a, b) s = Div(m, s2)"), [f32] * 3, 21),
        (attention(SCALED_THEN_ROUNDED), [f32] * 3, 21),
        (
            DEQUANTIZED + attention(ROUNDED_SCORES, ROUNDED_WEIGHTS, ("dq", "dk", "dv")),
            [np.uint8, np.int8, np.uint8],
            21,
        ),
        ("""a = Transpose<perm=[0,2,1,3]>(q) y = Attention<is_causal=1>(a, a, a)""", [f32], 23),
    ],
    ids=["float", "NNCF", "all bytes", "operator"],
)
def test_the_scores_of_4096_tokens_are_never_stored_whole(body, dtypes, opset):
    feeds = {name: np.ones(LONG, dtype) for name, dtype in zip("qkv", dtypes, strict=False)}
    # One head's scores alone would take 64 MiB.
    session = blocq.Session(build(body, feeds, opset=opset, **CONSTANTS), threads=2, memory_limit=10 << 20)
    assert np.isfinite(session.run(None, feeds)[0]).all()

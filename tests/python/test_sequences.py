"""Sequences and optional values inside a graph, against ONNX Runtime."""

import numpy as np
import pytest
from graphs import build, floats
from helpers import assert_matches
from peer import run_peer

import blocq

NUMBERS = {"zero": 0, "one": 1, "two": 2, "three": 3, "seven": 7, "last": -1, "sizes": [1, 0, 6]}
X = floats(2, 7)


def model_of(body, feeds, outputs="float y"):
    return build(body, feeds, outputs, **{name: np.int64(value) for name, value in NUMBERS.items()})


def check(body, feeds, outputs="float y"):
    """Returns the operators that are left after simplification."""
    model = model_of(body, feeds, outputs)
    expected = run_peer(model, feeds)
    session = blocq.Session(model)
    for each in (session, blocq.Session(model, offload=False), blocq.Session(session.serialize())):
        for actual, wanted in zip(each.run(None, feeds), expected, strict=True):
            assert_matches(actual, wanted)
    return [layer["op"] for layer in session.explain({name: x.shape for name, x in feeds.items()})["layers"]]


def hidden(sequence):
    """Passes a sequence through an If as `s`, so that no rewrite can see what it holds."""
    return f"""{sequence.replace(" s =", " made =")}
        s = If(c) <then_branch = t () => (r) {{ r = Identity(made) }},
                   else_branch = e () => (r) {{ r = SequenceEmpty() }}>"""


SEQUENCES = [
    " n = Neg(x)  s = SequenceConstruct(x, n, x)",
    """ n = Neg(x)  e = SequenceEmpty()  a = SequenceInsert(e, x)  b = SequenceInsert(a, n, zero)
        s = SequenceInsert(b, n, last)""",
    " n = Neg(x)  a = SequenceConstruct(x, n, x, n, n)  b = SequenceErase(a)  s = SequenceErase(b, zero)",
    " s = SplitToSequence<axis = 1>(x, sizes)",
    " s = SplitToSequence<axis = -1>(x)",
    " s = SplitToSequence<axis = 1, keepdims = 0>(x)",
    " s = SplitToSequence<axis = 1, keepdims = 0>(x, one)",
    " s = SplitToSequence<axis = -1>(x, three)",
]
READS = "  first = SequenceAt(s, zero)  y = SequenceAt(s, last)  length = SequenceLength(s)"
RESULTS = "float first, float y, int64 length"


@pytest.mark.parametrize("sequence", SEQUENCES)
def test_a_sequence_that_can_be_followed_is_never_made(sequence):
    assert not any("Sequence" in op for op in check(sequence + READS, {"x": X}, RESULTS))


@pytest.mark.parametrize("sequence", SEQUENCES)
def test_any_other_is_made_in_the_call(sequence):
    assert "SequenceAt" in check(hidden(sequence) + READS, {"x": X, "c": np.array(True)}, RESULTS)


@pytest.mark.parametrize(
    "attributes", ["axis = 0", "axis = -1", "axis = -1, new_axis = 1", "axis = 1, new_axis = 1"]
)
def test_concatenation(attributes):
    join = f"  y = ConcatFromSequence<{attributes}>(s)"
    assert not any("Sequence" in op for op in check(SEQUENCES[0] + join, {"x": X}))
    assert "ConcatFromSequence" in check(hidden(SEQUENCES[0]) + join, {"x": X, "c": np.array(True)})


@pytest.mark.parametrize("position", [-3, -1, 0, 2])
@pytest.mark.parametrize("dtype", [np.int8, np.float16, np.int64, np.bool_])
def test_positions_that_are_fed(position, dtype):
    x = (X * 3).astype(np.int8).astype(dtype)
    body = """r = Transpose(x)  a = SequenceConstruct(x, x, x)  b = SequenceInsert(a, r, p)
        s = SequenceErase(b, one)  y = SequenceAt(s, p)"""
    check(body, {"x": x, "p": np.array(position, np.int32)}, f"{x.dtype.name} y")


@pytest.mark.parametrize("split", [np.array(2), np.array(9), np.array([3, 4])], ids=str)
def test_a_split_that_is_fed(split):
    check("s = SplitToSequence<axis = 1>(x, split)" + READS, {"x": X, "split": split}, RESULTS)


@pytest.mark.parametrize("trips", [0, 1, 4])
def test_a_loop_carries_a_sequence_and_captures_another(trips):
    body = """rows = SplitToSequence<axis = 1>(x)  start = SequenceConstruct(x)
        s = Loop(trips, c, start) <body = step (int64 i, bool go, seq(float[]) before)
                                        => (bool again, seq(float[]) after) {
            again = Identity(go)  row = SequenceAt(rows, i)  after = SequenceInsert(before, row) }>
        y = ConcatFromSequence<axis = 1>(s)"""
    check(body, {"x": X, "trips": np.array(trips), "c": np.array(True)})


def test_sequence_map_takes_sequences_tensors_and_captures():
    body = """parts = SplitToSequence<axis = 1>(x, three)  bias = Neg(k)
        a, b = SequenceMap(parts, k, parts) <body = f (float[] p, float[] q, float[] r)
                                                   => (float[] m, int64[] n) {
            scaled = Mul(p, q)  squared = Mul(scaled, r)  m = Add(squared, bias)  n = Shape(p) }>
        y = ConcatFromSequence<axis = 1>(a)  shapes = ConcatFromSequence<axis = 0>(b)"""
    check(body, {"x": X, "k": floats(2, 1)}, "float y, int64 shapes")


@pytest.mark.parametrize("present", [True, False])
@pytest.mark.parametrize("sequence", [True, False])
def test_an_optional_value_from_a_branch(present, sequence):
    kind, make, read = ("seq(float[])", "SequenceConstruct(x)", "SequenceAt(v, zero)")
    if not sequence:
        kind, make, read = ("float[]", "Neg(x)", "Abs(v)")
    body = f"""o = If(c) <then_branch = t () => (r) {{ m = {make}  r = Optional(m) }},
                          else_branch = e () => (r) {{ r = Optional<type: type_proto = {kind}>() }}>
        has = OptionalHasElement(o)
        y = If(has) <then_branch = t () => (r) {{ v = OptionalGetElement(o)  r = {read} }},
                     else_branch = e () => (r) {{ r = Relu(x) }}>"""
    check(body, {"x": X, "c": np.array(present)}, "float y, bool has")


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("y = SequenceConstruct(x)", "output 'y': it is a sequence of float32, which is not supported"),
        ("s = SequenceConstruct(x)  y = Neg(s)", "input 0 must be a tensor, but is a sequence of float32"),
        ("y = SequenceAt(sizes, zero)", "input 0 must be a sequence, but is a tensor"),
        ("s = SequenceConstruct(x, one)  y = SequenceAt(s, zero)", "float32 and int64"),
        ("s = SequenceConstruct(x)  t = SequenceInsert(s, one)  y = SequenceAt(t, zero)", "tensor to insert"),
        ("s = SequenceConstruct(x)  y = SequenceAt(s, one)", "position 1 is out of range"),
        ("s = SplitToSequence<axis = 1>(x, three)  y = SequenceAt(s, three)", "3 is out of range"),
        ("s = SplitToSequence<axis = 1>(x)  y = SequenceAt(s, seven)", "7 is out of range"),
        ("s = SplitToSequence(x, zero)  y = SequenceAt(s, zero)", "must be positive"),
        ("s = SplitToSequence(x, sizes)  y = SequenceAt(s, zero)", "do not split"),
        ("s = SequenceEmpty()  y = ConcatFromSequence<axis = 0>(s)", "the sequence is empty"),
        ("e = SequenceEmpty()  s = SequenceErase(e)  y = SequenceAt(s, zero)", "position -1 is out of range"),
        (
            """s = If(c) <then_branch = t () => (r) { r = SequenceEmpty() },
                else_branch = e () => (r) { r = Identity(sizes) }>  y = SequenceAt(s, zero)""",
            "must be a tensor, but is a sequence",
        ),
    ],
)
def test_a_misuse_is_refused(body, words):
    feeds = {"x": X, "c": np.array(True)}
    with pytest.raises(blocq.Error, match=words):
        blocq.Session(model_of(body, feeds)).run(None, feeds)

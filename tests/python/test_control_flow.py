import numpy as np
import pytest
from helpers import assert_matches, parse_model
from peer import check_against_peer

import blocq

X = np.arange(24, dtype=np.float32).reshape(2, 3, 4)

COUNTING = """g (int64 trips, bool go, float[2] x, float limit) => (float[2] y, float[?,2] all) {{
    y, all = Loop({}, {}, x) <body = b (int64 i, bool c, float[2] v)
            => (bool more, float[2] next, float[2] seen) {{
        step = Cast<to=1>(i)
        next = Add(v, step)
        top = ReduceMax<keepdims=0>(next)
        more = Less(top, limit)
        seen = Mul(v, scale) }}> }}"""


def counting_loop(trips, go, names=("trips", "go")):
    model = parse_model(COUNTING.format(*names), scale=np.float32(10))
    return model, {
        "trips": np.array(trips),
        "go": np.array(go),
        "x": np.float32([1, 2]),
        "limit": np.array(7, "f4"),
    }


def run(model, feeds):
    return blocq.Session(model).run(None, feeds)


@pytest.mark.parametrize(("trips", "go"), [(2, True), (100, True), (0, True), (-1, True), (3, False)])
def test_loop_ends_at_the_trip_count_or_the_condition(trips, go):
    check_against_peer(*counting_loop(trips, go))


def test_loop_without_a_trip_count():
    check_against_peer(*counting_loop(1, True, ('""', "go")))


def test_loop_without_a_condition_ignores_the_bodys():
    y, seen = run(*counting_loop(6, True, ("trips", '""')))
    assert y.tolist() == [16, 17] and len(seen) == 6


def test_a_carried_value_may_grow_but_a_scan_output_may_not():
    graph = """g (int64 n, float[1] x) => (float[] y {0}) {{
        y {1} = Loop(n, "", x) <body = b (int64 i, bool c, float[] v) => (bool c, float[] next {2}) {{
            next = Concat<axis=0>(v, v) }}> }}"""
    feeds = {"n": np.array(3), "x": np.float32([5])}
    assert run(parse_model(graph.format("", "", "")), feeds)[0].tolist() == [5] * 8
    with pytest.raises(blocq.Error, match=r"\(Loop\).*shape \[1\] in one iteration and \[2\]"):
        run(parse_model(graph.format(", float[] all", ", all", ", float[] v")), feeds)


NESTED = parse_model(
    """g (bool outer, bool inner, float[2,3,4] x) => (float[] y) {
    negated = Neg(x)
    picked = If(outer) <
        then_branch = a () => (float[] r) {
            r = If(inner) <then_branch = c () => (float[] s) { s = Mul(negated, w) },
                           else_branch = d () => (float[] t) { t = Transpose(x) }> },
        else_branch = b () => (float[] u) { u = Identity(w) }>
    y = Relu(picked) }""",
    w=np.float32([-1, 2, -3, 4]),
)


@pytest.mark.parametrize("compiled", [False, True])
def test_branches_capture_through_two_levels_and_differ_in_shape(compiled):
    session = blocq.Session(blocq.Session(NESTED).serialize() if compiled else NESTED)
    w = np.float32([-1, 2, -3, 4])
    for outer, inner, expected in [(True, True, -X * w), (True, False, X.T), (False, True, w)]:
        (y,) = session.run(None, {"outer": np.array(outer), "inner": np.array(inner), "x": X})
        assert_matches(y, np.maximum(expected, 0))


def test_an_error_in_a_branch_names_both_nodes():
    model = parse_model("""g (bool c, float[] a, float[] b) => (float[] y) {
        [choose] y = If(c) <then_branch = t () => (float[] r) { [sum] r = Add(a, b) },
                            else_branch = e () => (float[] a) {}> }""")
    feeds = {"a": X, "b": X.T.copy()}
    assert_matches(run(model, {"c": np.array(False), **feeds})[0], X)
    with pytest.raises(blocq.Error, match=r"node 'choose' \(If\): in its then_branch: node 'sum' \(Add\)"):
        run(model, {"c": np.array(True), **feeds})


@pytest.mark.parametrize(("input_axis", "output_axis"), [(0, 0), (1, 2), (-1, -2)])
@pytest.mark.parametrize(("input_direction", "output_direction"), [(0, 0), (1, 0), (0, 1)])
def test_scan(input_axis, output_axis, input_direction, output_direction):
    model = parse_model(f"""g (float[] start, float[2,3,4] x, float k) => (float[] total, float[] sums) {{
        total, sums = Scan(start, x) <num_scan_inputs=1, scan_input_axes=[{input_axis}],
            scan_output_axes=[{output_axis}],
            scan_input_directions=[{input_direction}], scan_output_directions=[{output_direction}],
            body = b (float[] s, float[] v) => (float[] next, float[] out) {{
                next = Add(s, v) out = Mul(next, k) }}> }}""")
    sums = 1 + np.cumsum(np.moveaxis(X, input_axis, 0)[:: -1 if input_direction else 1], axis=0)
    total, scanned = run(model, {"start": np.ones_like(sums[0]), "x": X, "k": np.array(2, "f4")})
    assert_matches(total, sums[-1])
    assert_matches(scanned, np.moveaxis(2 * sums[:: -1 if output_direction else 1], 0, output_axis))


def test_scan_of_opset_8_has_a_batch_and_lengths():
    graph = """g (int64[2] lengths, float[2,4] start, float[2,3,4] x)
            => (float[2,4] total, float[2,3,4] sums) {
        total, sums = Scan(lengths, start, x) <num_scan_inputs=1, directions=[1],
            body = b (float[4] s, float[4] v) => (float[4] next, float[4] out) {
                next = Add(s, v) out = Identity(next) }> }"""
    check_against_peer(parse_model(graph, 8), {"lengths": np.int64([3, 2]), "start": X[:, 0].copy(), "x": X})

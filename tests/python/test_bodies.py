"""The layers inside If, Loop and Scan are offloaded, explained and profiled like any others."""

import numpy as np
import pytest
from graphs import Checked, build, floats, integers, scales
from helpers import assert_matches, parse_model, run_blocq, slow_kernels
from peer import check_against_peer, run_peer

import blocq

WEIGHTS = {"qw": integers(np.int8, 24, 24), "ws": scales(24), "bias": np.arange(24, dtype=np.float32)}
X = integers(np.uint8, 3, 24)
# The quantizer leaves the nodes that dequantize the data and the weight outside the bodies.
OUTSIDE = "[data] d = DQ(x, s16, u7)  [weight] w = DQ<axis = 1>(qw, ws) "
BRANCHES = (
    OUTSIDE
    + """[choose] y = If(flag) <
    then_branch = t () => (float[] a) { [plain] a = MatMul(d, w) },
    else_branch = e () => (float[] b) { [biased] m = MatMul(d, w)  n = Add(m, bias)  [cut] b = Relu(n) }>"""
)
LAYER = "v = DQ(h, s16, u7)  [layer] m = MatMul(v, w)  next = Q(m, s4, u128)"
LOOP = f"""w = DQ<axis = 1>(qw, ws)
    [repeat] y = Loop(trips, "", x) <body = b (int64 i, bool go, uint8[] h) => (bool on, uint8[] next) {{
        on = Identity(go)  {LAYER} }}>"""
SCAN = f"""w = DQ<axis = 1>(qw, ws)
    [repeat] y = Scan(x) <num_scan_inputs = 1, body = b (uint8[] h) => (uint8[] next) {{ {LAYER} }}>"""
NESTED = f"""w = DQ<axis = 1>(qw, ws)
    [repeat] y = Loop(trips, "", x) <body = b (int64 i, bool go, uint8[] h) => (bool on, uint8[] chosen) {{
        on = Identity(go)  odd = Cast<to = 9>(i)
        chosen = If(odd) <then_branch = t () => (uint8[] next) {{ {LAYER} }},
                          else_branch = e () => (uint8[] same) {{ same = Identity(h) }}> }}>"""
# A graph, its feeds, its output, and how often the layer runs.
REPEATED = {
    "loop": (LOOP, {"x": X, "trips": np.array(5)}, 5),
    "scan": (SCAN, {"x": np.stack([X, ~X, X // 2, X // 3])}, 4),
    "nested": (NESTED, {"x": X, "trips": np.array(4)}, 3),
}
LAYER_MACS = X.size * 24


def by_name(entries):
    return {entry["name"]: entry for entry in entries}


@pytest.mark.parametrize("flag", [True, False])
def test_both_branches_multiply_as_integers(flag):
    checked = Checked(BRANCHES, {"x": X, "flag": np.array(flag)}, **WEIGHTS)
    report, nodes = checked.report, by_name(checked.report["nodes"])
    assert checked.ops == ["Dense", "Dense", "If"]
    assert report["quantized_mac_share"] == report["offloaded_mac_share"] == 1 and not slow_kernels(report)
    assert [layer["region"] for layer in checked.layers] == [0, 1, None] and report["regions"] == 2
    assert checked.layers[2]["inputs"] == [0, 1] and checked.layers[2]["output_shape"] == [3, 24]
    assert [node["name"] for node in report["nodes"][:3]] == ["data", "weight", "choose"]
    assert nodes["cut"]["reason"] == "in the else_branch of 'choose': fused into 'biased'"
    assert nodes["plain"]["macs"] == nodes["biased"]["macs"] == LAYER_MACS
    assert [node["placement"] for node in report["nodes"] if node["name"] == "data"] == ["offloaded"]


@pytest.mark.parametrize("kind", REPEATED)
def test_a_repeated_layer_is_offloaded_and_profiled_as_one_step(kind):
    body, feeds, runs = REPEATED[kind]
    checked = Checked(body, feeds, "uint8 y", **WEIGHTS)
    layer = by_name(checked.layers)["layer"]
    assert (layer["arithmetic"], layer["macs"]) == ("int8", LAYER_MACS) and layer["region"] is not None

    session = blocq.Session(build(body, feeds, "uint8 y", **WEIGHTS), require_offload=True)
    steps = session.profile(feeds)
    (step,) = (step for step in steps if step["kernel"] == layer["kernel"])
    assert step["macs"] == runs * LAYER_MACS and "layer" in step["sources"]
    assert all(checked.layers[s["layer"]]["name"] == s["name"] for s in steps if s["name"] != "outputs")
    assert by_name(steps)["repeat"]["sources"] == ["repeat"]
    assert min(step["seconds"] for step in steps) >= 0
    comparison = session.compare(feeds)
    assert comparison["within_contract"] and [row["name"] for row in comparison["layers"]] == ["layer"]


@pytest.mark.parametrize("options", [{}, {"int8_kernels": "dnnl"}, {"offload": False}])
def test_a_compiled_file_keeps_the_bodies(options):
    for body, feeds, output in [
        (BRANCHES, {"x": X, "flag": np.array(False)}, "float y"),
        (NESTED, REPEATED["nested"][1], "uint8 y"),
    ]:
        model = build(body, feeds, output, **WEIGHTS)
        session = blocq.Session(model)
        # After a call, the kernels alone hold the weights.
        session.run(None, feeds)
        compiled = blocq.Session(session.serialize(), **options)
        assert_matches(compiled.run(None, feeds)[0], run_peer(model, feeds)[0])
        assert compiled.explain()["offloaded_mac_share"] == options.get("offload", True)


def test_a_layer_that_a_body_cannot_offload_is_refused_with_its_place():
    body = """[choose] y = If(flag) <then_branch = t () => (float[] a) { [inner] a = Conv(x, w) },
                                     else_branch = e () => (float[] b) { b = Relu(x) }>"""
    feeds = {"x": floats(1, 2, 3, 3), "w": floats(2, 2, 1, 1), "flag": np.array(True)}
    assert Checked(body, feeds).report["offloaded_mac_share"] == 0
    message = r"'inner' \(Conv\) in the then_branch of node 'choose' \(If\): its weight is not a constant"
    with pytest.raises(blocq.Error, match=message):
        blocq.Session(build(body, feeds), require_offload=True)


def test_dynamic_quantization_runs_only_for_the_branch_that_reads_it():
    body = """[quantize] q, scale, point = DynamicQuantizeLinear(x)
        y = If(flag) <then_branch = t () => (float[] a) {
                          sums = MatMulInteger(q, qw, point)
                          wide = Cast<to = 1>(sums)  a = Mul(wide, scale) },
                      else_branch = e () => (float[] b) { b = Neg(x) }>"""
    weights = {"qw": integers(np.uint8, 24, 24)}
    for flag in (True, False):
        feeds = {"x": floats(3, 24), "flag": np.array(flag)}
        Checked(body, feeds, **weights)
        steps = blocq.Session(build(body, feeds, **weights)).profile(feeds)
        assert ("quantize" in by_name(steps)) == flag


def test_a_branch_with_a_layer_runs_though_all_its_inputs_are_known():
    body = """rows = Size(x)  few = Less(rows, limit)
        m = If(few) <then_branch = t () => (float[] a) {
                         v = Cast<to = 1>(rows)  u = Mul(bias, v)  a = MatMul(u, w) },
                     else_branch = e () => (float[] b) { b = Neg(bias) }>
        y = Add(x, m)"""
    Checked(body, {"x": floats(2, 24)}, w=floats(24, 24), bias=floats(24), limit=np.int64(50))


def test_a_branch_need_not_suit_the_shapes_for_which_it_is_not_taken():
    model = parse_model(
        """g (bool flag, float[2, 5] x) => (float[] y) {
        y = If(flag) <then_branch = t () => (float[] a) { [misfit] a = MatMul(x, w) },
                      else_branch = e () => (float[] b) { b = Neg(x) }> }""",
        w=floats(4, 4),
    )
    session, x = blocq.Session(model), floats(2, 5)
    assert by_name(session.explain()["nodes"])["misfit"]["placement"] == "offloaded"
    assert_matches(session.run(None, {"flag": False, "x": x})[0], -x)
    with pytest.raises(blocq.Error, match=r"in its then_branch: node 'misfit'"):
        session.run(None, {"flag": True, "x": x})


def test_the_rank_that_a_body_declares_is_not_trusted():
    """On two axes, the mean over axis 1 and what follows would be a layer norm."""
    model = parse_model(
        """g (int64 trips, float[] x) => (float[] y) {
        y = Loop(trips, "", x) <body = b (int64 i, bool go, float[?, ?] h) => (bool go, float[] next) {
            mean = ReduceMean(h, one)  centred = Sub(h, mean)  squares = Pow(centred, two)
            variance = ReduceMean(squares, one)  safe = Add(variance, tiny)  deviation = Sqrt(safe)
            next = Div(centred, deviation) }> }""",
        one=np.int64([1]),
        two=np.float32(2),
        tiny=np.float32(1e-5),
    )
    x = floats(2, 3, 4)
    expected = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + np.float32(1e-5))
    assert_matches(blocq.Session(model).run(None, {"trips": 1, "x": x})[0], expected)


def test_a_loop_may_lose_all_its_captures():
    model = parse_model(
        """g (int64 trips) => (float[] y) { k = Neg(two)
        y = Loop(trips, "") <body = b (int64 i, bool go) => (bool on, float part) {
            on = Identity(go)  f = Cast<to = 1>(i)  part = Mul(f, k) }> }""",
        two=np.float32(2),
    )
    check_against_peer(model, {"trips": np.array(3)})


@pytest.mark.parametrize(
    "nodes",
    [
        "y = Expand(x, shape)",
        "y = Expand(x, shape)  z = ReduceMax(y)",
        "e = Expand(x, small)  y = Tile(e, times)  z = NonZero(x)",
        """y = If(yes) <then_branch = t () => (float[] a) { a = Expand(x, shape) },
                        else_branch = e () => (float[] b) { b = Neg(x) }>""",
    ],
)
def test_an_output_after_a_shape_from_data_is_not_copied(nodes):
    """There is memory for the output once, but not twice."""
    size = 1 << 18
    second = {"ReduceMax": ", float[] z", "NonZero": ", int64[] z"}.get(nodes.split("= ")[-1][:-3], "")
    model = parse_model(
        f"g (float[1] x, int64[1] shape, int64[1] small, bool yes) => (float[] y{second}) {{ {nodes} }}",
        times=np.int64([size]),
    )
    session = blocq.Session(model, threads=1, memory_limit=6 * size)
    outputs = session.run(None, {"x": np.float32([3]), "shape": [size], "small": [1], "yes": True})
    assert_matches(outputs[0], np.full(size, 3, np.float32))
    assert len(outputs) == 1 + bool(second)


@pytest.mark.parametrize("layer", ["MatMul(x, w)", "RandomNormalLike(x)", "Concat<axis = 1>(x, x)", "Neg(w)"])
def test_an_empty_scan_output_that_declares_no_shape_has_that_of_a_turn(layer):
    model = parse_model(
        f"""g (int64 trips, float[2, 3] x) => (float[] y) {{
        y = Loop(trips, "") <body = b (int64 i, bool go) => (bool on, float[] part) {{
            on = Identity(go)  part = {layer} }}> }}""",
        w=floats(3, 5),
    )
    check_against_peer(model, {"trips": np.array(0), "x": floats(2, 3)})


def test_a_scan_of_nothing_has_the_shape_of_a_turn():
    body = """y = Scan(x) <num_scan_inputs = 1, scan_output_axes = [-1],
                           body = b (float[] h) => (float[] m) { m = MatMul(h, w) }>"""
    Checked(body, {"x": floats(0, 2, 3)}, expected=[floats(2, 5, 0)], w=floats(3, 5))


def test_a_drawing_does_not_take_a_loops_result_for_a_scalar(tmp_path):
    (tmp_path / "m.onnx").write_bytes(build(LOOP, REPEATED["loop"][1], "uint8 y", **WEIGHTS))
    drawing = run_blocq("explain", tmp_path / "m.onnx", "--dot").stdout
    assert r"portable:Loop\nuint8 (shape known when run)" in drawing

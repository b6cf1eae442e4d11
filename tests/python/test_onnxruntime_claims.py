"""What the plugin takes from ONNX Runtime, what it leaves, and what it says about that."""

import re

import decoders
import numpy as np
import onnx
import pytest
import zoo
from helpers import VALID_CASES, assert_matches, parse_model, read_case
from hosted import BYTES, HOST_COPY, QUANTIZATION, RNG, WEIGHT, load, traced
from peer import run_peer
from registry import SCHEMAS

import blocq

PRODUCT = BYTES.astype(np.int32) @ WEIGHT
# Past every opset that Blocq has.
NEWER_OPSET = 29


def multiplies(folder):
    nodes = blocq.Session(folder / "model.onnx").explain()["nodes"]
    return any(re.search("Conv|MatMul|Gemm", node["op"]) for node in nodes)


@pytest.mark.parametrize(
    "folder", [case for case in VALID_CASES if multiplies(case)], ids=lambda case: case.name
)
def test_conv_and_dense_cases(folder):
    model = folder / "model.onnx"
    feeds, expected = read_case(folder, blocq.Session(model))
    outputs, steps = traced(model, feeds)
    for actual, wanted in zip(outputs, expected, strict=True):
        assert_matches(actual, wanted)
    if re.search(rb"QuantizeLinear|DequantizeLinear|QLinear|Integer", model.read_bytes()):
        assert steps == ["Blocq"]


@pytest.mark.parametrize("form", ["u8s8", "s8s8", "qoperator", "dynamic"])
@pytest.mark.parametrize("network", ["resnet", "yolo", "bert"])
def test_a_whole_network_is_one_node(network, form):
    model, feeds = zoo.model(network, form), zoo.feeds(network)
    outputs, steps = traced(model, feeds)
    assert steps == ["Blocq"]
    assert zoo.relative_error(outputs[0], blocq.Session(model).run(None, feeds)[0]) < 0.02


def test_the_host_runs_what_blocq_lacks_between_two_groups():
    layer = """q{0} = QuantizeLinear({1}, s, u)  d{0} = DequantizeLinear(q{0}, s, u)
        w{0} = DequantizeLinear(w, s, i)  m{0} = MatMul(d{0}, w{0})"""
    graph = f"""g (float[n, 16] x) => (float[n, 16] y) {{
        {layer.format(1, "x")}
        same = {HOST_COPY}(m1)
        {layer.format(2, "same")}
        y = Add(m1, m2) }}"""
    model = parse_model(graph, **QUANTIZATION)
    x = (BYTES.astype(np.float32) - 128) / 64
    [y], steps = traced(model, {"x": x})
    assert steps == ["Blocq", "SampleOp", "Blocq"]
    first = x @ WEIGHT / 64
    assert_matches(y, first + np.clip(np.rint(first * 64), -128, 127) @ WEIGHT / 64**2)


@pytest.mark.parametrize("form", decoders.FORMS)
def test_a_decoder_is_taken_whole(form):
    model, feeds = decoders.model(form), decoders.feeds(form, 20, 23) | decoders.cache(length=20)
    outputs, ran = traced(model, feeds)
    assert ran == ["Blocq"]
    for actual, expected in zip(outputs, run_peer(model, feeds), strict=True):
        assert_matches(actual, expected)


def float_dense(size):
    weight, x = (RNG.normal(size=(size, size)).astype(np.float32) for _ in range(2))
    model = parse_model(f"g (float[n, {size}] x) => (float[n, {size}] y) {{ y = MatMul(x, w) }}", w=weight)
    return model, x, x @ weight


@pytest.mark.parametrize(
    ("size", "options", "expected"),
    [
        (256, {}, "MatMul"),
        (4, {"float_layers": True}, "MatMul"),
        (256, {"float_layers": True}, "Blocq"),
        (4, {"require_offload": True}, "Blocq"),
    ],
)
def test_float_layers_are_taken_only_on_request_and_if_large(size, options, expected):
    model, x, product = float_dense(size)
    [y], steps = traced(model, {"x": x}, **options)
    assert steps == [expected]
    assert_matches(y, product)


@pytest.mark.parametrize(("width", "expected"), [(64, ["Blocq"]), (4096, ["Blocq", "MatMul"])])
def test_float_layers_are_taken_along_unless_they_are_most_of_the_work(width, expected):
    graph = """g (uint8[3, 16] x) => (float[3, ?] y) {
        sums = MatMulInteger(x, w)  real = Cast <to = 1> (sums)  y = MatMul(real, v) }"""
    v = RNG.normal(size=(16, width)).astype(np.float32)
    [y], steps = traced(parse_model(graph, w=WEIGHT, v=v), {"x": BYTES})
    assert steps == expected
    assert_matches(y, PRODUCT.astype(np.float32) @ v)


def test_a_tiny_layer_with_block_quantized_weights_is_taken():
    """The host would round its data to 8 bits."""
    codes, scales = RNG.integers(-8, 8, (64, 8)), RNG.uniform(0.5, 1, (2, 8)).astype(np.float32)
    graph = """g (float[3, 64] x) => (float[3, 8] y) {
        real = DequantizeLinear <axis = 0, block_size = 32> (w, s)  y = MatMul(x, real) }"""
    model = onnx.load_from_string(parse_model(graph, s=scales))
    model.graph.initializer.append(
        onnx.helper.make_tensor("w", onnx.TensorProto.INT4, codes.shape, codes.flat)
    )
    x = RNG.normal(size=(3, 64)).astype(np.float32)
    [y], steps = traced(model.SerializeToString(), {"x": x})
    assert steps == ["Blocq"]
    assert_matches(y, x @ (codes.astype(np.float32) * scales.repeat(32, axis=0)))


@pytest.mark.parametrize(
    ("rows", "options", "expected"),
    [(3, {}, "Blocq"), (999, {}, "MatMulInteger"), (999, {"offload": 0}, "Blocq")],
)
def test_a_quantized_layer_is_run_on_the_fallback_only_if_tiny_or_on_request(rows, options, expected):
    """Blocq cannot offload it, since the zero point may have an element for each row."""
    graph = f"g (uint8[{rows}, 16] x, uint8[?] z) => (int32[{rows}, 16] y) <uint8[1] point>"
    model = parse_model(graph + "{ point = Abs(z)  y = MatMulInteger(x, w, point) }", w=WEIGHT // 2)
    x = RNG.integers(0, 256, (rows, 16), np.uint8)
    assert blocq.Session(model).explain()["nodes"][-1]["placement"] == "fallback"
    [y], steps = traced(model, {"x": x, "z": np.uint8([9])}, **options)
    assert steps[-1] == expected
    assert_matches(y, (x.astype(np.int32) - 9) @ (WEIGHT // 2))


def test_a_layer_that_is_left_keeps_its_quantization_and_so_runs_on_bytes():
    graph = f"""g (uint8[3, 16] x) => (int32[3, 16] y, uint8[3, 16] z) {{
        y = MatMulInteger(x, w)
        real = DequantizeLinear(x, s, u)  same = {HOST_COPY}(real)  z = QuantizeLinear(same, s, u) }}"""
    [y, z], steps = traced(parse_model(graph, **QUANTIZATION), {"x": BYTES})
    assert sorted(steps) == ["Blocq", "DequantizeLinear", "QuantizeLinear", "SampleOp"]
    assert_matches(y, PRODUCT)
    assert_matches(z, BYTES)


def test_a_layer_gets_the_dequantization_of_data_from_an_earlier_group():
    graph = f"""g (uint8[3, 16] x) => (float[3, 3] y) {{
        sums = MatMulInteger(x, w)  real = Cast <to = 1> (sums)  same = {HOST_COPY}(real)
        q = QuantizeLinear(same, s, u)  t = Transpose(q)  b = DequantizeLinear(t, s, u)
        a = DequantizeLinear(x, s, u)  y = MatMul(a, b) }}"""
    model = parse_model(graph, **QUANTIZATION)
    [y], steps = traced(model, {"x": BYTES}, require_quantized=1)
    assert steps == ["Blocq", "SampleOp", "Blocq"]
    assert_matches(y, run_peer(model, {"x": BYTES})[0])


def test_a_quantized_layer_is_taken_even_if_it_must_run_in_float():
    """Its scales lie along the summed axis, and the host would take them for those of the columns."""
    graph = """g (uint8[3, 16] x) => (float[3, 16] y) {
        a = DequantizeLinear(x, s, u)  b = DequantizeLinear <axis = 0> (w, scales)  y = MatMul(a, b) }"""
    model = parse_model(graph, scales=RNG.uniform(size=16).astype(np.float32), **QUANTIZATION)
    [y], steps = traced(model, {"x": BYTES})
    assert steps == ["Blocq"]
    assert_matches(y, run_peer(model, {"x": BYTES})[0])


def test_a_sequence_stays_on_one_side():
    body = "sums = MatMulInteger(x, w)  list = SequenceConstruct(sums, sums)  y = SequenceAt(list, last)"
    constants = {"w": WEIGHT, "last": np.int64(1)}
    inner = parse_model(f"g (uint8[3, 16] x) => (int32[3, 16] y) {{ {body} }}", **constants)
    [y], steps = traced(inner, {"x": BYTES})
    assert steps == ["Blocq"]
    assert_matches(y, PRODUCT)

    outer = parse_model(
        f"g (uint8[3, 16] x) => (int32[3, 16] y, seq(int32[3, 16]) list) {{ {body} }}", **constants
    )
    [y, sequence], steps = traced(outer, {"x": BYTES})
    assert steps == ["Blocq", "SequenceConstruct", "SequenceAt"]
    assert_matches(np.stack([y, *sequence]), np.stack([PRODUCT] * 3))


@pytest.mark.parametrize(
    ("node", "taken"),
    [
        ("y, mask = Dropout <seed = 1> (real, half, no)", True),
        ("y, mask = Dropout <seed = 1> (real, half, yes)", False),
        ("y, mask = Dropout <seed = 1> (real, half, training)", False),
        ("odds = Sigmoid(real)  y = Bernoulli <seed = 1.0> (odds)  mask = IsNaN(real)", False),
    ],
)
def test_nodes_that_would_draw_other_numbers_are_left_to_the_host(node, taken):
    graph = f"""g (uint8[3, 16] x, bool training) => (float[3, 16] y, bool[3, 16] mask) {{
        sums = MatMulInteger(x, w)  whole = Cast <to = 1> (sums)  real = Mul(whole, small)  {node} }}"""
    constants = {"small": np.float32(2**-16), "half": np.float32(0.5), "yes": True, "no": False}
    model, feeds = parse_model(graph, w=WEIGHT, **constants), {"x": BYTES, "training": np.array(True)}
    outputs, steps = traced(model, feeds)
    assert "Blocq" in steps
    assert (steps == ["Blocq"]) == taken
    for actual, expected in zip(outputs, run_peer(model, feeds), strict=True):
        assert_matches(actual, expected)


@pytest.mark.skipif(SCHEMAS[-1].since_version < NEWER_OPSET, reason="the host has no opset that Blocq lacks")
def test_a_newer_opset_is_taken_where_its_operators_are_unchanged():
    model = parse_model(
        "g (uint8[3, 16] x) => (int32[3, 16] y) { y = MatMulInteger(x, w) }", NEWER_OPSET, w=WEIGHT
    )
    with pytest.raises(blocq.Error, match="opset"):
        blocq.Session(model)
    [y], steps = traced(model, {"x": BYTES})
    assert steps == ["Blocq"]
    assert_matches(y, PRODUCT)


def test_the_operators_of_opset_28_are_taken():
    [y], steps = traced(parse_model(QDQ, 28, **QUANTIZATION), {"x": BYTES})
    assert steps == ["Blocq"]
    assert_matches(y, (BYTES.astype(np.float32) - 128) @ WEIGHT / 64**2)


def warnings_of(capfd, model, **options):
    capfd.readouterr()
    load(model, log_level=2, **options)
    return [line for line in capfd.readouterr().err.splitlines() if "Blocq " in line]


QDQ = """g (uint8[3, 16] x) => (float[3, 16] y) {
    a = DequantizeLinear(x, s, u)  b = DequantizeLinear(w, s, i)  y = MatMul(a, b) }"""
RANK_40 = parse_model(f"g (uint8[{'1, ' * 39}16] x) => (int32[] y) {{ y = MatMulInteger(x, w) }}", w=WEIGHT)


@pytest.mark.parametrize(
    ("model", "options", "reason"),
    [
        (float_dense(256)[0], {}, "no quantized layer.*float_layers"),
        (float_dense(4)[0], {"float_layers": True}, "no large float one"),
        (RANK_40, {}, "rank 40"),
        (parse_model(QDQ, **QUANTIZATION), {"memory_limit": 1}, "memory_limit is 1"),
    ],
    ids=["float", "small", "rank", "failure"],
)
def test_a_warning_says_why_nothing_is_taken(capfd, model, options, reason):
    [warning] = warnings_of(capfd, model, **options)
    assert re.search(f"Blocq takes nothing of this model: .*{reason}", warning)


BRANCHES = parse_model(
    """g (uint8[3, 16] x, bool flag) => (int32[3, 16] y) {
        y = If(flag) <then_branch = a () => (int32[3, 16] p) { p = MatMulInteger(x, w) },
                      else_branch = b () => (int32[3, 16] q) { q = MatMulInteger(x, v) }> }""",
    w=WEIGHT,
    v=WEIGHT.T,
)


@pytest.mark.parametrize("flag", [True, False])
def test_layers_inside_control_flow_are_taken(flag):
    [y], steps = traced(BRANCHES, {"x": BYTES, "flag": np.array(flag)})
    assert sorted(steps) == ["Blocq", "If"]
    assert_matches(y, BYTES.astype(np.int32) @ (WEIGHT if flag else WEIGHT.T))


def test_there_is_no_warning_if_only_branches_are_taken(capfd):
    assert warnings_of(capfd, BRANCHES) == []


@pytest.mark.parametrize(
    ("body", "warnings"),
    [("q, s, z = DynamicQuantizeLinear(a)  t = Transpose(q)  b = MatMulInteger(q, t)", 0), ("b = Neg(a)", 1)],
    ids=["quantized", "float"],
)
def test_layers_in_the_models_own_functions_count_for_the_warning(capfd, body, warnings):
    model = onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["": 21, "local": 1]>
        g (float[3, 16] x) => (float[3, ?] y) {{ inner = local.F(x)  y = Cast <to = 1> (inner) }}
        <domain: "local", opset_import: ["": 21]> F (a) => (b) {{ {body} }}""")
    load(model.SerializeToString(), log_level=2).run(None, {"x": BYTES.astype(np.float32)})
    assert capfd.readouterr().err.count("Blocq takes nothing") == warnings

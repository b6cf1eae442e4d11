"""Blocq as a plugin execution provider of the stock onnxruntime wheel."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import zoo
from helpers import ROOT, VALID_CASES, assert_matches, parse_model, read_case, run_python
from peer import run_peer

import blocq
import onnxruntime_ep_blocq as plugin

NAME = plugin.get_ep_name()
RNG = np.random.default_rng(0)
WEIGHT = RNG.integers(-128, 128, (16, 16), np.int8)
BYTES = RNG.integers(0, 256, (3, 16), np.uint8)
QUANTIZATION = {"w": WEIGHT, "s": np.float32(1 / 64), "u": np.uint8(128), "i": np.int8(0)}


@pytest.fixture(scope="module", autouse=True)
def _registered():
    onnxruntime.register_execution_provider_library(NAME, plugin.get_library_path())


def load(model, profile_to=None, **provider_options):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    if profile_to:
        options.enable_profiling = True
        options.profile_file_prefix = str(profile_to / "profile")
    devices = [device for device in onnxruntime.get_ep_devices() if device.ep_name == NAME]
    options.add_provider_for_devices(devices, {"threads": "1", **provider_options})
    return onnxruntime.InferenceSession(model, options, enable_fallback=False)


@pytest.fixture
def traced(tmp_path):
    """Returns a model's outputs and what ran: "Blocq" for each fused node, else the host's operator."""

    def run(model, feeds):
        session = load(model, tmp_path)
        outputs = session.run(None, feeds)
        events = [event.get("args", {}) for event in json.loads(Path(session.end_profiling()).read_text())]
        steps = [event for event in events if "provider" in event]
        return outputs, ["Blocq" if step["provider"] == NAME else step["op_name"] for step in steps]

    return run


def test_the_package_names_its_provider():
    assert plugin.get_ep_names() == [NAME]
    assert [device.ep_name for device in onnxruntime.get_ep_devices()].count(NAME) == 1


def multiplies(folder):
    nodes = blocq.Session(folder / "model.onnx").explain()["nodes"]
    return any(re.search("Conv|MatMul|Gemm", node["op"]) for node in nodes)


@pytest.mark.parametrize(
    "folder", [case for case in VALID_CASES if multiplies(case)], ids=lambda case: case.name
)
def test_conv_and_dense_cases(traced, folder):
    model = folder / "model.onnx"
    feeds, expected = read_case(folder, blocq.Session(model))
    outputs, steps = traced(model, feeds)
    for actual, wanted in zip(outputs, expected, strict=True):
        assert_matches(actual, wanted)
    if re.search(rb"QuantizeLinear|DequantizeLinear|QLinear|Integer", model.read_bytes()):
        assert steps == ["Blocq"]


@pytest.mark.parametrize("form", ["u8s8", "s8s8", "qoperator", "dynamic"])
@pytest.mark.parametrize("network", ["resnet", "yolo", "bert"])
def test_a_whole_network_is_one_node(traced, network, form):
    model, feeds = zoo.model(network, form), zoo.feeds(network)
    outputs, steps = traced(model, feeds)
    assert steps == ["Blocq"]
    assert zoo.relative_error(outputs[0], blocq.Session(model).run(None, feeds)[0]) < 0.02


def test_the_host_runs_what_blocq_lacks_between_two_groups(traced):
    layer = """q{0} = QuantizeLinear({1}, s, u)  d{0} = DequantizeLinear(q{0}, s, u)
        w{0} = DequantizeLinear(w, s, i)  m{0} = MatMul(d{0}, w{0})"""
    graph = f"""g (float[n, 16] x) => (float[n, 16] y) {{
        {layer.format(1, "x")}
        list = SequenceConstruct(x, m1)  same = SequenceAt(list, last)
        {layer.format(2, "same")}
        y = Add(m1, m2) }}"""
    model = parse_model(graph, last=np.int64(1), **QUANTIZATION)
    x = (BYTES.astype(np.float32) - 128) / 64
    [y], steps = traced(model, {"x": x})
    assert steps == ["Blocq", "SequenceConstruct", "SequenceAt", "Blocq"]
    first = x @ WEIGHT / 64
    assert_matches(y, first + np.clip(np.rint(first * 64), -128, 127) @ WEIGHT / 64**2)


def test_layers_inside_control_flow_are_taken(traced):
    graph = """g (uint8[3, 16] x, bool flag) => (int32[3, 16] y) {
        y = If(flag) <then_branch = a () => (int32[3, 16] p) { p = MatMulInteger(x, w) },
                      else_branch = b () => (int32[3, 16] c) { c = Cast <to = 6> (x) }> }"""
    [y], steps = traced(parse_model(graph, w=WEIGHT), {"x": BYTES, "flag": np.array(True)})
    assert sorted(steps) == ["Blocq", "If"]
    assert_matches(y, BYTES.astype(np.int32) @ WEIGHT)


@pytest.mark.parametrize(("size", "expected"), [(4, ["MatMul"]), (256, ["Blocq"])])
def test_float_layers_are_taken_only_if_large(traced, size, expected):
    weight, x = (RNG.normal(size=(size, size)).astype(np.float32) for _ in range(2))
    model = parse_model(f"g (float[n, {size}] x) => (float[n, {size}] y) {{ y = MatMul(x, w) }}", w=weight)
    [y], steps = traced(model, {"x": x})
    assert steps == expected
    assert_matches(y, x @ weight)


def test_a_quantized_layer_is_taken_even_if_it_is_tiny_and_not_offloaded(traced):
    graph = "g (uint8[3, 16] x) => (int32[3, 16] y) { y = MatMulInteger(x, w, z) }"
    model = parse_model(graph, w=WEIGHT, z=BYTES[:, 0])
    assert blocq.Session(model).explain()["nodes"][0]["placement"] == "fallback"
    [y], steps = traced(model, {"x": BYTES})
    assert steps == ["Blocq"]
    assert_matches(y, (BYTES.astype(np.int32) - BYTES[:, :1]) @ WEIGHT)


def test_overlapping_runs_with_changing_shapes():
    session = load(zoo.model("bert", "dynamic"), threads="2")
    calls = [zoo.feeds("bert", batch=1 + i % 3, seed=i, tokens=3 + i % 7) for i in range(32)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda feeds: session.run(None, feeds)[0], calls))
    for feeds, result in zip(calls, results, strict=True):
        np.testing.assert_array_equal(result, session.run(None, feeds)[0])


DENSE = parse_model("g (uint8[n, c] x) => (int32[n, 16] y) { [dense] y = MatMulInteger(x, w) }", w=WEIGHT)


def test_a_failed_run_is_a_status_and_leaves_the_session_usable():
    session = load(DENSE)
    with pytest.raises(Exception, match=r"node 'dense'.*\[3, 5\]"):
        session.run(None, {"x": BYTES[:, :5].copy()})
    assert session.run(None, {"x": BYTES[:0]})[0].shape == (0, 16)
    assert_matches(session.run(None, {"x": BYTES})[0], BYTES.astype(np.int32) @ WEIGHT)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"threads": "many"}, "'threads'.*'many'"),
        ({"threads": "99999"}, "threads is 99999"),
        ({"thread": "1"}, "'thread'.*no such option"),
        ({"isa": "mmx"}, "'isa'"),
        ({"dense_layout": "NC0n"}, "bad layout"),
        ({"offload": "0", "require_offload": "1"}, "offloading is required"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(Exception, match=message):
        load(DENSE, **options)


def test_options_do_not_change_the_result():
    session = load(DENSE, int8_kernels="dnnl", dense_layout="CN16n4c", require_offload="1")
    assert_matches(session.run(None, {"x": BYTES})[0], BYTES.astype(np.int32) @ WEIGHT)


def test_stale_inner_shapes_are_not_enforced(traced):
    graph = """g (uint8[n, 16] x) => (int32[n, 16] y) <uint8[1, 16] same> {
        list = SequenceConstruct(x)  same = SequenceAt(list, first)  y = MatMulInteger(same, w) }"""
    model = parse_model(graph, w=WEIGHT // 2, first=np.int64(0))
    [y], steps = traced(model, {"x": BYTES})
    assert steps[-1] == "Blocq"
    assert_matches(y, run_peer(model, {"x": BYTES})[0])


def test_the_example_in_the_manual_runs_and_the_library_unloads():
    example = (ROOT / "examples" / "onnxruntime_plugin.py").read_text()
    assert example.split('"""')[2].strip() in (ROOT / "docs" / "onnxruntime.md").read_text()
    unload = "del session, options, devices\n"
    unload += "onnxruntime.unregister_execution_provider_library(plugin.get_ep_name())"
    provider, accuracy = re.match(r"(\w+): ([\d.]+)%", run_python(example + unload, cwd=ROOT).stdout).groups()
    assert provider == NAME
    assert float(accuracy) > 95

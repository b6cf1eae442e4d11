"""Blocq as a plugin execution provider of the stock onnxruntime wheel."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import decoders
import numpy as np
import onnx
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


def load(model, profile_to=None, options=None, **provider_options):
    options = options or onnxruntime.SessionOptions()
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

    def run(model, feeds, options=None, **provider_options):
        session = load(model, tmp_path, options, **provider_options)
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
        ({"memory_limit": "-1"}, "'memory_limit'.*'-1'"),
        ({"memory_limit": "1GB"}, "'memory_limit'.*'1GB'"),
        ({"isa": "mmx"}, "'isa'"),
        ({"dense_layout": "NC0n"}, "bad layout"),
        ({"offload": "0", "require_offload": "1"}, "offloading is required"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(Exception, match=message):
        load(DENSE, **options)


def test_memory_limit_refuses_a_large_run_but_not_the_next():
    session = load(DENSE, memory_limit=str(2**20))
    with pytest.raises(Exception, match=f"node 'dense'.*memory_limit is {2**20}"):
        session.run(None, {"x": np.zeros((2**15, 16), np.uint8)})
    assert_matches(session.run(None, {"x": BYTES})[0], BYTES.astype(np.int32) @ WEIGHT)


@pytest.mark.parametrize("residual", [False, True])
def test_one_buffer_may_be_bound_as_input_and_output(tmp_path, residual):
    last = "u = Tanh(t)  y = Add(u, x)" if residual else "y = Tanh(t)"
    weight, x = (RNG.normal(size=(rows, 256)).astype(np.float32) / 16 for rows in (256, 8))
    model = parse_model(f"g (float[8, 256] x) => (float[8, 256] y) {{ t = MatMul(x, w)  {last} }}", w=weight)
    session, state = load(model, tmp_path), onnxruntime.OrtValue.ortvalue_from_numpy(x.copy())
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", state)
    binding.bind_ortvalue_output("y", state)
    for _ in range(2):
        session.run_with_iobinding(binding)
        x = np.tanh(x @ weight) + (x if residual else 0)
        assert_matches(state.numpy(), x)
    assert NAME in Path(session.end_profiling()).read_text()


def test_options_do_not_change_the_result():
    session = load(DENSE, int8_kernels="dnnl", dense_layout="CN16n4c", require_offload="1", precision="fast")
    assert_matches(session.run(None, {"x": BYTES})[0], BYTES.astype(np.int32) @ WEIGHT)


def test_stale_inner_shapes_are_not_enforced(traced):
    graph = """g (uint8[n, 16] x) => (int32[n, 16] y) <uint8[1, 16] same> {
        list = SequenceConstruct(x)  same = SequenceAt(list, first)  y = MatMulInteger(same, w) }"""
    model = parse_model(graph, w=WEIGHT // 2, first=np.int64(0))
    [y], steps = traced(model, {"x": BYTES})
    assert steps[-1] == "Blocq"
    assert_matches(y, run_peer(model, {"x": BYTES})[0])


@pytest.mark.parametrize("release_weights", ["0", "1"])
@pytest.mark.parametrize("declared", ["uint8[16]", "uint8[?, 16]", "uint8[1, 1, 1, 16]"])
def test_stale_inner_ranks_are_not_enforced(tmp_path, declared, release_weights):
    graph = f"""g (uint8[] x) => (int32[] y) <{declared} same> {{
        list = SequenceConstruct(x)  same = SequenceAt(list, first)  y = MatMulInteger(same, w) }}"""
    session = load(parse_model(graph, w=WEIGHT, first=np.int64(0)), tmp_path, release_weights=release_weights)
    for x in (BYTES, BYTES[None], BYTES[0], BYTES):
        assert_matches(session.run(None, {"x": x})[0], x.astype(np.int32) @ WEIGHT)
    assert NAME in Path(session.end_profiling()).read_text()


def test_a_stale_rank_that_could_not_run_does_not_stop_the_load(traced):
    graph = """g (uint8[] x) => (int32[] y) <uint8 same> {
        list = SequenceConstruct(x)  same = SequenceAt(list, first)
        rows = Reshape(same, shape)  y = MatMulInteger(rows, w) }"""
    model = parse_model(graph, w=WEIGHT, first=np.int64(0), shape=np.int64([3, 16]))
    [y], steps = traced(model, {"x": BYTES.ravel()})
    assert steps == ["SequenceConstruct", "SequenceAt", "Blocq"]
    assert_matches(y, BYTES.astype(np.int32) @ WEIGHT)


@pytest.mark.parametrize("release_weights", ["0", "1"])
def test_a_vector_may_stand_for_a_scalar_input_as_in_the_host(traced, release_weights):
    model = parse_model(
        "g (uint8[3, 16] x, uint8 z) => (int32[3, 16] y) { y = MatMulInteger(x, w, z) }", w=WEIGHT
    )
    [y], steps = traced(model, {"x": BYTES, "z": np.uint8([9])}, release_weights=release_weights)
    assert steps == ["Blocq"]
    assert_matches(y, (BYTES.astype(np.int32) - 9) @ WEIGHT)


IN_FILE = {
    "w": WEIGHT,
    "xs": np.float32(1 / 8),
    "xz": np.uint8(128),
    "ws": np.float32(1 / 64),
    "wz": np.int8(0),
}
GIVEN = {
    "w": WEIGHT.T.copy(),
    "xs": np.float32(1 / 4),
    "xz": np.uint8(7),
    "ws": np.float32(2),
    "wz": np.int8(5),
}
LAYER = "a = DequantizeLinear(x, xs, xz)  b = DequantizeLinear(w, ws, wz)  {} = MatMul(a, b)"
QDQ = parse_model(f"g (uint8[3, 16] x) => (float[3, ?] y) {{ {LAYER.format('y')} }}", **IN_FILE)


def layer_result(**replaced):
    values = IN_FILE | replaced
    data = (BYTES.astype(np.float32) - values["xz"]) * values["xs"]
    return data @ ((values["w"].astype(np.float32) - values["wz"]) * values["ws"])


def replacing(**arrays):
    """Session options, and the values that must outlive them."""
    options = onnxruntime.SessionOptions()
    values = {name: onnxruntime.OrtValue.ortvalue_from_numpy(np.asarray(x)) for name, x in arrays.items()}
    for name, value in values.items():
        options.add_initializer(name, value)
    return options, values


@pytest.mark.parametrize("name", GIVEN)
def test_add_initializer_replaces_a_weight_a_scale_or_a_zero_point(traced, name):
    options, _values = replacing(**{name: GIVEN[name]})
    [y], steps = traced(QDQ, {"x": BYTES}, options)
    assert steps == ["Blocq"]
    assert_matches(y, layer_result(**{name: GIVEN[name]}))


def test_a_replacement_may_have_the_same_bytes_in_another_shape():
    model = parse_model("g (uint8[?, ?] x) => (int32[?, ?] y) { y = MatMulInteger(x, w) }", w=WEIGHT)
    options, _values = replacing(w=WEIGHT.reshape(8, 32))
    x = BYTES[:, :8].copy()
    assert_matches(
        load(model, options=options).run(None, {"x": x})[0], x.astype(np.int32) @ WEIGHT.reshape(8, 32)
    )


def test_overlapping_first_runs_all_see_the_replacement():
    options, _values = replacing(**GIVEN)
    session = load(QDQ, options=options)
    with ThreadPoolExecutor(4) as pool:
        for [y] in pool.map(lambda _: session.run(None, {"x": BYTES}), range(16)):
            assert_matches(y, layer_result(**GIVEN))


@pytest.mark.parametrize("owner", ["model", "branch"])
def test_add_initializer_reaches_into_control_flow(traced, owner):
    graph = f"""g (uint8[3, 16] x, bool flag) => (float[3, 16] y) {{
        y = If(flag) <then_branch = t () => (float[3, 16] p) {{ {LAYER.format("p")} }},
                      else_branch = e () => (float[3, 16] c) {{ c = Cast <to = 1> (x) }}> }}"""
    model = onnx.load_from_string(parse_model(graph, **IN_FILE))
    if owner == "branch":
        model.graph.node[0].attribute[0].g.initializer.extend(model.graph.initializer)
        del model.graph.initializer[:]
    options, _values = replacing(**GIVEN)
    [y], steps = traced(model.SerializeToString(), {"x": BYTES, "flag": np.array(True)}, options)
    assert sorted(steps) == ["Blocq", "If"]
    assert_matches(y, layer_result(**GIVEN))


def test_a_replacement_that_does_not_fit_fails_every_run():
    options, _values = replacing(w=WEIGHT[:5].copy())
    session = load(DENSE, options=options)
    for _ in range(2):
        with pytest.raises(Exception, match="node 'dense'"):
            session.run(None, {"x": BYTES})


@pytest.mark.parametrize("release_weights", ["0", "1"])
def test_add_external_initializers_supplies_a_weight(traced, tmp_path, release_weights):
    model, path = onnx.load_from_string(QDQ), tmp_path / "model.onnx"
    onnx.save(model, path, save_as_external_data=True, size_threshold=WEIGHT.size)
    options, value = onnxruntime.SessionOptions(), onnxruntime.OrtValue.ortvalue_from_numpy(GIVEN["w"])
    options.add_external_initializers(["w"], [value])
    [y], steps = traced(path, {"x": BYTES}, options, release_weights=release_weights)
    assert steps == ["Blocq"]
    assert_matches(y, layer_result(w=GIVEN["w"]))


def test_an_initializer_that_is_also_an_input_can_be_fed_or_replaced():
    graph = "g (uint8[3, 16] x, int8[16, 16] w) => (int32[3, 16] y) { y = MatMulInteger(x, w) }"
    options, _values = replacing(w=GIVEN["w"])
    plain, replaced = (load(parse_model(graph, w=WEIGHT), options=it) for it in (None, options))
    data = BYTES.astype(np.int32)
    assert_matches(plain.run(None, {"x": BYTES})[0], data @ WEIGHT)
    assert_matches(plain.run(None, {"x": BYTES, "w": GIVEN["w"]})[0], data @ GIVEN["w"])
    assert_matches(replaced.run(None, {"x": BYTES})[0], data @ GIVEN["w"])


def test_the_example_in_the_manual_runs_and_the_library_unloads():
    example = (ROOT / "examples" / "onnxruntime_plugin.py").read_text()
    assert example.split('"""')[2].strip() in (ROOT / "docs" / "onnxruntime.md").read_text()
    unload = "del session, options, devices\n"
    unload += "onnxruntime.unregister_execution_provider_library(plugin.get_ep_name())"
    provider, accuracy = re.match(r"(\w+): ([\d.]+)%", run_python(example + unload, cwd=ROOT).stdout).groups()
    assert provider == NAME
    assert float(accuracy) > 95


@pytest.mark.parametrize("form", decoders.FORMS)
def test_a_decoder_is_taken_whole(form, traced):
    model, feeds = decoders.model(form), decoders.feeds(form, 20, 23) | decoders.cache(length=20)
    outputs, ran = traced(model, feeds)
    assert ran == ["Blocq"]
    for actual, expected in zip(outputs, run_peer(model, feeds), strict=True):
        assert_matches(actual, expected)


def test_past_and_present_may_be_bound_to_one_buffer():
    """As onnxruntime-genai binds them."""
    model, buffers = decoders.model("genai"), decoders.cache(length=32)
    untouched = [array[:, :, 12:].copy() for array in buffers.values()]
    session, logits = load(model), []
    for start, end in ((0, 10), (10, 11), (11, 12)):
        binding = session.io_binding()
        for name, array in decoders.feeds("genai", start, end).items():
            binding.bind_cpu_input(name, np.ascontiguousarray(array))
        binding.bind_output("logits")
        for past, present in zip(decoders.PASTS, decoders.PRESENTS, strict=True):
            binding.bind_ortvalue_input(
                past, shared := onnxruntime.OrtValue.ortvalue_from_numpy(buffers[past])
            )
            binding.bind_ortvalue_output(present, shared)
        session.run_with_iobinding(binding)
        logits.append(binding.get_outputs()[0].numpy())
    expected = run_peer(model, decoders.feeds("genai", 0, 12) | decoders.cache())
    assert_matches(np.concatenate(logits, axis=1), expected[0])
    for buffer, present, rest in zip(buffers.values(), expected[1:], untouched, strict=True):
        assert_matches(buffer, np.concatenate([present, rest], axis=2))

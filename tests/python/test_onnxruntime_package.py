"""The package onnxruntime_ep_blocq, and the ways of switching the plugin on that the manual shows."""

import json
import os
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from helpers import ROOT, assert_matches, parse_model, run_program, run_python
from hosted import BYTES, DENSE, NAME, WEIGHT, traced
from peer import run_peer

import onnxruntime_ep_blocq as plugin
from tools.environment import MODEL_TOOLS, fetch_packages

MANUAL = (ROOT / "docs" / "onnxruntime.md").read_text()
PASSES = "WeightBiasQuantization;DoubleQDQPairsRemover"
DISABLED = "optimization.disable_specified_optimizers"


def test_the_library_is_registered_once():
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda _: plugin.register(), range(8))) == {NAME}
    assert plugin.get_ep_names() == [NAME]
    assert [device.ep_name for device in onnxruntime.get_ep_devices()].count(NAME) == 1


def test_a_host_that_is_too_old_is_refused(monkeypatch):
    monkeypatch.setattr(onnxruntime, "__version__", "1.23.2")
    with pytest.raises(RuntimeError, match=r"or later, and this is 1\.23\.2"):
        plugin.register()


def test_the_provider_may_be_named_with_its_options():
    def load(**options):
        providers = [(plugin.register(), options)]
        return onnxruntime.InferenceSession(DENSE, providers=providers, enable_fallback=False)

    session = load(threads="1")
    assert session.get_providers()[0] == NAME
    assert_matches(session.run(None, {"x": BYTES})[0], BYTES.astype(np.int32) @ WEIGHT)
    with pytest.raises(Exception, match="'threads'.*'many'"):
        load(threads="many")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (None, PASSES),
        ("ConstantFolding", f"ConstantFolding;{PASSES}"),
        ("WeightBiasQuantization", PASSES),
    ],
)
def test_configure_keeps_the_passes_that_the_user_turned_off(before, after):
    options = onnxruntime.SessionOptions()
    if before:
        options.add_session_config_entry(DISABLED, before)
    plugin.configure(options)
    assert options.get_session_config_entry(DISABLED) == after


@pytest.mark.parametrize(
    ("host", "own", "expected"), [(0, None, (0, 0)), (3, None, (3, 3)), (0, 2, (2, 2)), (3, 2, (3, 2))]
)
def test_a_thread_count_that_is_not_set_follows_the_other(host, own, expected):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = host
    plugin.configure(options, threads=own)
    threads = int(options.get_session_config_entry(f"ep.{NAME.lower()}.threads"))
    assert (options.intra_op_num_threads, threads) == expected


def test_configure_keeps_the_float_bias_of_a_filter_with_a_tiny_scale():
    graph = """g (uint8[1, 1, 2, 2] x) => (uint8[1, 2, 2, 2] y) {
        a = DequantizeLinear(x, s, u)  b = DequantizeLinear <axis = 0> (w, scales)
        c = Conv(a, b, bias)  y = QuantizeLinear(c, s, u) }"""
    constants = {"scales": np.float32([2**-4, 2**-40]), "bias": np.float32([1, 1])}
    model = parse_model(
        graph, s=np.float32(1 / 32), u=np.uint8(128), w=np.ones((2, 1, 1, 1), np.int8), **constants
    )
    feeds = {"x": np.full((1, 1, 2, 2), 144, np.uint8)}
    [y], steps = traced(model, feeds)
    assert steps == ["Blocq"]
    assert_matches(y, run_peer(model, feeds)[0])


def test_configure_keeps_both_of_two_roundings_in_a_row():
    graph = """g (uint8[3, 16] x) => (float[3, 16] y) {
        sums = MatMulInteger(x, w)  real = Cast <to = 1> (sums)
        a = QuantizeLinear(real, fine, u)  b = DequantizeLinear(a, fine, u)
        c = QuantizeLinear(b, coarse, u)  y = DequantizeLinear(c, coarse, u) }"""
    model = parse_model(graph, w=WEIGHT, fine=np.float32(512), coarse=np.float32(4096), u=np.uint8(128))
    [y], steps = traced(model, {"x": BYTES})
    assert steps == ["Blocq"]
    assert_matches(y, run_peer(model, {"x": BYTES})[0])


def test_configure_lets_the_host_run_what_it_is_left_on_bytes():
    graph = """g (uint8[3, 16] x) => (uint8[3, 16] y) {
        a = DequantizeLinear(x, s, u)  b = Sigmoid(a)  y = QuantizeLinear(b, s, u) }"""
    assert traced(parse_model(graph, s=np.float32(1 / 32), u=np.uint8(128)), {"x": BYTES})[1] == [
        "QLinearSigmoid"
    ]


def test_the_example_in_the_manual_runs_and_the_library_unloads():
    example = (ROOT / "examples" / "onnxruntime_plugin.py").read_text()
    assert example.split('"""')[2].strip() in MANUAL
    unload = "del session, options\n"
    unload += "onnxruntime.unregister_execution_provider_library(plugin.get_ep_name())"
    provider, accuracy = re.match(r"(\w+): ([\d.]+)%", run_python(example + unload, cwd=ROOT).stdout).groups()
    assert provider == NAME
    assert float(accuracy) > 95


@pytest.mark.full
def test_the_oldest_host_that_the_package_accepts_passes_these_tests():
    paths = [str(fetch_packages("oldest_host")), os.environ.get("PYTHONPATH", "")]
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(paths)}
    version = run_python("import onnxruntime; print(onnxruntime.__version__)", env=variables).stdout.strip()
    assert version == ".".join(map(str, plugin._OLDEST_HOST))
    assert f"{version} or later" in MANUAL
    assert f'"onnxruntime>={version}"' in (ROOT / "pyproject.toml").read_text()
    files = Path(__file__).parent.glob("test_onnxruntime_*.py")
    # It cannot load an opset that is newer than Blocq's.
    run_program(
        sys.executable, "-m", "pytest", "-k", "not opset", *files, env=variables, cwd=ROOT, timeout=600
    )


REPORT = """
import json, pathlib
workers = sum("blocq" in path.read_text() for path in pathlib.Path("/proc/self/task").glob("*/comm"))
print(json.dumps([workers, embeddings.tolist()]))
"""


@pytest.mark.full
@pytest.mark.parametrize("library", ["optimum", "sentence-transformers"])
def test_a_recipe_in_the_manual_runs_blocq_and_gives_the_hosts_embeddings(library):
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("Blocq's worker thread shows that it ran, and it starts none on one CPU")
    MODEL_TOOLS.ensure()
    recipe = re.search(rf"^## {library}\n.*?```python\n(.*?)```", MANUAL, re.DOTALL | re.MULTILINE)[1]
    variables = MODEL_TOOLS.variables() | {"PYTHONPATH": str(Path(plugin.__file__).parents[1])}

    def run(code):
        result = run_program(MODEL_TOOLS.python, "-c", code + REPORT, env=variables, timeout=600)
        workers, embeddings = json.loads(result.stdout.splitlines()[-1])
        return workers, np.array(embeddings)

    workers, embeddings = run(recipe)
    host_workers, expected = run(recipe.replace("plugin.register()", '"CPUExecutionProvider"'))
    assert workers > 0 == host_workers
    # Dynamic quantization takes two right engines several percent apart.
    assert np.linalg.norm(embeddings - expected) < 0.1 * np.linalg.norm(expected)

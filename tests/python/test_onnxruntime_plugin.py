"""Runs and options of Blocq as a plugin execution provider of the stock onnxruntime wheel."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import decoders
import numpy as np
import onnxruntime
import pytest
import zoo
from helpers import assert_matches, parse_model, run_python
from hosted import BYTES, DENSE, HOST_COPY, QUANTIZATION, RNG, WEIGHT, load, trace, traced
from peer import run_peer


def test_overlapping_runs_with_changing_shapes():
    session = load(zoo.model("bert", "dynamic"), threads="2")
    calls = [zoo.feeds("bert", batch=1 + i % 3, seed=i, tokens=3 + i % 7) for i in range(32)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda feeds: session.run(None, feeds)[0], calls))
    for feeds, result in zip(calls, results, strict=True):
        np.testing.assert_array_equal(result, session.run(None, feeds)[0])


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
        ({"seed": str(2**32)}, "'seed'.*32-bit"),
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


@pytest.mark.parametrize("options", [{}, {"float_layers": True}], ids=["quantized", "float"])
@pytest.mark.parametrize("ending", ["y = Relu(t)", "y = Add(t, x)", f"c = {HOST_COPY}(t)  y = Add(c, x)"])
def test_one_buffer_may_be_bound_as_input_and_output(ending, options):
    weight = RNG.integers(-2, 3, (256, 256), np.int8)
    quantized = "q = QuantizeLinear(x, s, u)  d = DequantizeLinear(q, s, u)  t = MatMul(d, real)"
    layer = f"real = DequantizeLinear(w, s, i)  {'t = MatMul(x, real)' if options else quantized}"
    graph = f"g (float[8, 256] x) => (float[8, 256] y) {{ {layer}  {ending} }}"
    model = parse_model(graph, **QUANTIZATION | {"w": weight})

    def run_twice(session):
        x = RNG.integers(-64, 64, (8, 256)).astype(np.float32) / 64
        state, binding = onnxruntime.OrtValue.ortvalue_from_numpy(x.copy()), session.io_binding()
        binding.bind_ortvalue_input("x", state)
        binding.bind_ortvalue_output("y", state)
        for _ in range(2):
            session.run_with_iobinding(binding)
            [x] = run_peer(model, {"x": x})
            assert_matches(state.numpy(), x)

    assert "Blocq" in trace(model, run_twice, **options)[1]


def test_seed_fixes_the_numbers_of_a_random_node_without_one():
    graph = """g (uint8[3, 16] x) => (int32[3, 16] y, float[3, 16] noise) {
        y = MatMulInteger(x, w)  noise = RandomNormalLike <dtype = 1> (y) }"""
    model = parse_model(graph, w=WEIGHT)
    first, again, other = (load(model, seed=seed).run(["noise"], {"x": BYTES})[0] for seed in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    assert np.all(first != other)


COUNT_WORKERS = """
import sys, pathlib, numpy as np, hosted
session = hosted.load(sys.argv[1], threads=2)
[y] = session.run(None, {"x": np.load(sys.argv[2])})
np.save(sys.argv[2], y)
print(sum("blocq" in path.read_text() for path in pathlib.Path("/proc/self/task").glob("*/comm")))
"""


@pytest.mark.parametrize(("last", "workers"), [("Neg", 1), (HOST_COPY, 0)], ids=["whole", "split"])
def test_a_model_that_is_split_runs_on_the_hosts_threads(file_of, last, workers):
    graph = f"""g (uint8[?, 16] x) => (float[?, 16] y) {{
        sums = MatMulInteger(x, w)  real = Cast <to = 1> (sums)  y = {last}(real) }}"""
    model, x = parse_model(graph, w=WEIGHT), RNG.integers(0, 256, (2**14, 16), np.uint8)
    data = file_of(x, "data.npy")
    result = run_python(COUNT_WORKERS, file_of(model), data, cwd=Path(__file__).parent)
    assert int(result.stdout) == workers
    assert_matches(np.load(data), run_peer(model, {"x": x})[0])


def test_overlapping_runs_share_the_hosts_threads():
    graph = f"""g (uint8[?, 16] x) => (float[?, 16] y) {{
        sums = MatMulInteger(x, w)  real = Cast <to = 1> (sums)  y = {HOST_COPY}(real) }}"""
    session = load(parse_model(graph, w=WEIGHT), threads=3)
    calls = [RNG.integers(0, 256, (4096 + i, 16), np.uint8) for i in range(16)]
    with ThreadPoolExecutor(4) as pool:
        for x, [y] in zip(calls, pool.map(lambda x: session.run(None, {"x": x}), calls), strict=True):
            assert_matches(y, (x.astype(np.int32) @ WEIGHT).astype(np.float32))


def test_options_do_not_change_the_result():
    session = load(DENSE, int8_kernels="dnnl", dense_layout="CN16n4c", require_offload="1", precision="fast")
    assert_matches(session.run(None, {"x": BYTES})[0], BYTES.astype(np.int32) @ WEIGHT)


# Copies x to `same` in the host, whatever its shape.
THROUGH_HOST = "text = Cast <to = 8> (x)  same = Cast <to = 2> (text)"


@pytest.mark.parametrize("release_weights", ["0", "1"])
@pytest.mark.parametrize("declared", ["uint8[16]", "uint8[1, 16]", "uint8[?, 16]", "uint8[1, 1, 1, 16]"])
def test_stale_inner_shapes_and_ranks_are_not_enforced(declared, release_weights):
    graph = f"g (uint8[] x) => (int32[] y) <{declared} same> {{ {THROUGH_HOST}  y = MatMulInteger(same, w) }}"

    def run_each_rank(session):
        for x in (BYTES, BYTES[None], BYTES[0], BYTES):
            assert_matches(session.run(None, {"x": x})[0], x.astype(np.int32) @ WEIGHT)

    model = parse_model(graph, w=WEIGHT)
    assert trace(model, run_each_rank, release_weights=release_weights)[1].count("Blocq") == 4


def test_a_stale_rank_that_could_not_run_does_not_stop_the_load():
    graph = f"""g (uint8[] x) => (int32[] y) <uint8 same> {{
        {THROUGH_HOST}  rows = Reshape(same, shape)  y = MatMulInteger(rows, w) }}"""
    [y], steps = traced(parse_model(graph, w=WEIGHT, shape=np.int64([3, 16])), {"x": BYTES.ravel()})
    assert steps == ["Cast", "Cast", "Blocq"]
    assert_matches(y, BYTES.astype(np.int32) @ WEIGHT)


@pytest.mark.parametrize("release_weights", ["0", "1"])
def test_a_vector_may_stand_for_a_scalar_input_as_in_the_host(release_weights):
    model = parse_model(
        "g (uint8[3, 16] x, uint8 z) => (int32[3, 16] y) { y = MatMulInteger(x, w, z) }", w=WEIGHT
    )
    [y], steps = traced(model, {"x": BYTES, "z": np.uint8([9])}, release_weights=release_weights)
    assert steps == ["Blocq"]
    assert_matches(y, (BYTES.astype(np.int32) - 9) @ WEIGHT)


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

"""Kernels replace a weight by their own form of it, and saving gets the weight back."""

from pathlib import Path

import numpy as np
import pytest
import zoo
from helpers import parse_model, run_python

import blocq

CPU_FLAGS = set(Path("/proc/cpuinfo").read_text().split())
SETS = ["native", *(["avx2", "sse41"] if "avx2" in CPU_FLAGS else [])]
LAYERS, WIDTH = 12, 2048

# The first session pays for code and tables that later ones share. With another precision, the second does
# not share its weights too.
GROWTH_OF_A_SECOND_SESSION = f"""
import sys, numpy as np, psutil, blocq
def used(precision):
    session = blocq.Session(sys.argv[1], 1, sys.argv[2], sys.argv[3], precision=precision)
    loaded = psutil.Process().memory_info().rss
    for rows in (1, 20):
        session.run(None, {{"x0": np.ones((rows, {WIDTH}), np.float32)}})
    return session, loaded, psutil.Process().memory_info().rss
first, _, before = used("fast")
second, loaded, after = used("strict")
print(loaded - before, after - before)
"""


@pytest.fixture(scope="module", params=["int8.onnx", "uint8.onnx", "int8.blocq"])
def dense_chain(request, tmp_path_factory):
    weight = np.random.default_rng(0).normal(0, 30, (WIDTH, WIDTH)).clip(-127, 127).astype(np.int8)
    zero = np.int8(0)
    if request.param.startswith("uint8"):
        weight, zero = weight.view(np.uint8) ^ 128, np.uint8(128)
    nodes = "  ".join(
        f"q{i} = QuantizeLinear(x{i}, s, z)  d{i} = DequantizeLinear(q{i}, s, z)"
        f"  f{i} = DequantizeLinear(w{i}, s, zero)  x{i + 1} = MatMul(d{i}, f{i})"
        for i in range(LAYERS)
    )
    model = parse_model(
        f"g (float[n, {WIDTH}] x0) => (float[n, {WIDTH}] x{LAYERS}) {{ {nodes} }}",
        s=np.float32(0.01),
        z=np.uint8(128),
        zero=zero,
        **{f"w{i}": np.roll(weight, i, 0) for i in range(LAYERS)},
    )
    path = tmp_path_factory.mktemp("weights") / request.param
    path.write_bytes(blocq.Session(model).serialize() if path.suffix == ".blocq" else model)
    return path


@pytest.mark.parametrize("kernels", ["auto", "dnnl"])
@pytest.mark.parametrize("isa", SETS)
def test_a_session_holds_no_second_copy(dense_chain, isa, kernels):
    growths = run_python(GROWTH_OF_A_SECOND_SESSION, dense_chain, isa, kernels).stdout.split()
    # A copy would double it. The allocator keeps a few freed weights' worth for the next load.
    assert max(map(int, growths)) < 1.5 * LAYERS * WIDTH * WIDTH


GROWTH_OF_MORE_SESSIONS = f"""
import gc, pickle, sys, numpy as np, psutil, blocq
feeds = {{"x0": np.ones((20, {WIDTH}), np.float32)}}
def used(session):
    session.run(None, feeds)
    return session
path = sys.argv[2]
blocq.Session(sys.argv[1]).save(path)
sessions = [used(blocq.Session(path, threads=1)), used(blocq.Session(path, threads=2))]
pickled = pickle.dumps(sessions.pop(0))
gc.collect()
before = psutil.Process().memory_info().rss
sessions += [used(blocq.Session(path, threads=1 + n % 2, memory_limit=(n + 1) << 30)) for n in range(5)]
sessions += [used(pickle.loads(pickled)) for _ in range(5)]
print(psutil.Process().memory_info().rss - before)
"""


def test_sessions_of_one_compiled_file_share_its_weights(dense_chain, tmp_path):
    growth = run_python(GROWTH_OF_MORE_SESSIONS, dense_chain, tmp_path / "model.blocq").stdout
    assert int(growth) < 0.5 * LAYERS * WIDTH * WIDTH


@pytest.mark.parametrize("isa", SETS)
def test_saving_after_a_call_gives_the_same_file(tmp_path, isa):
    code = """
import sys, numpy as np, blocq
for kernels in ("auto", "dnnl"):
    session = blocq.Session(sys.argv[1], 2, sys.argv[2], kernels)
    session.run(None, {"input": np.ones((8, 3, 32, 32), np.float32)})
    assert session.serialize() == open(sys.argv[3], "rb").read(), kernels
"""
    for form in ("float", "u8s8", "u8u8"):
        (tmp_path / "model.onnx").write_bytes(zoo.model("resnet", form))
        blocq.Session(tmp_path / "model.onnx").save(tmp_path / "model.blocq")
        run_python(code, tmp_path / "model.onnx", isa, tmp_path / "model.blocq")

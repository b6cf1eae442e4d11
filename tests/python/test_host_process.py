"""Results and sessions do not depend on the state of the process that Blocq runs in."""

import os

import numpy as np
import pytest
from helpers import DIGIT_IMAGES, DIGITS, ENDLESS_LOOP, parse_model, run_program, run_python

# check() runs a model of products() in oneDNN, and compares it with NumPy's integers.
CHECK = """
import os, sys, threading, numpy as np, blocq
def check(session, rows):
    rng = np.random.default_rng(rows)
    a, b = rng.integers(0, 256, (rows, 384), np.uint8), rng.integers(-128, 128, (384, 384), np.int8)
    w = np.load(sys.argv[2])
    dense, product = session.run(None, {"a": a, "b": b})
    assert np.array_equal(dense, (a.astype(np.int64) - 128) @ w)
    assert np.array_equal(product, a.astype(np.int64) @ b)
def load(**options):
    return blocq.Session(sys.argv[1], int8_kernels="dnnl", **options)
def workers():
    tasks = os.listdir("/proc/self/task")
    return sum(open(f"/proc/self/task/{task}/comm").read() == "blocq worker\\n" for task in tasks)
def cap_memory(room):
    import resource
    in_use = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (-1 if room is None else in_use + room, -1))
"""


@pytest.fixture
def products(file_of, rng):
    """The arguments of a program that starts with CHECK."""
    w = rng.integers(-128, 128, (384, 384), np.int8)
    graph = """g (uint8[n, 384] a, int8[384, 384] b) => (float[n, 384] dense, int32[n, 384] product) {
        af = DequantizeLinear(a, one, zero_point)
        wf = DequantizeLinear(w, one)
        dense = MatMul(af, wf)
        product = MatMulInteger(a, b)
    }"""
    return file_of(parse_model(graph, w=w, one=np.float32(1), zero_point=np.uint8(128))), file_of(w, "w.npy")


@pytest.mark.parametrize("setting", ["OMP_THREAD_LIMIT=1", "OMP_DYNAMIC=true", "OMP_MAX_ACTIVE_LEVELS=0"])
def test_openmp_settings_change_nothing(products, setting):
    code = "for threads in 2, 4 * os.cpu_count(): check(load(threads=threads), 128)"
    run_python(CHECK + code, *products, env=os.environ | dict([setting.split("=")]))


def test_planning_and_running_inside_the_hosts_parallel_region(products, file_of, tmp_path):
    source = """void in_region(void (*action)(void)) {
        #pragma omp parallel num_threads(2)
        action();
    }"""
    library = tmp_path / "host.so"
    run_program("cc", "-shared", "-fPIC", "-fopenmp", file_of(source.encode(), "host.c"), "-o", library)
    code = """
import ctypes
host = ctypes.CDLL(sys.argv[3])
warm, cold, passed = load(threads=2), load(threads=2), []
check(warm, 96)
host.omp_set_num_threads(7)
host.in_region(ctypes.CFUNCTYPE(None)(lambda: passed.append([check(warm, 96), check(cold, 128)])))
check(cold, 128)
print(len(passed), host.omp_get_max_threads())
"""
    assert run_python(CHECK + code, *products, library).stdout == "2 7\n"


def test_32_callers_share_fewer_workers_than_there_are_cpus(products):
    code = """
from concurrent.futures import ThreadPoolExecutor
sessions = [load() for _ in range(4)]
check(sessions[0], 512)
others = len(os.listdir("/proc/self/task")) - workers()
together = threading.Barrier(32)
def call(index):
    together.wait()
    for _ in range(3):
        check(sessions[index % 4], 128)
with ThreadPoolExecutor(32) as callers:
    list(callers.map(call, range(32)))
    print(len(os.listdir("/proc/self/task")) - others - 32, workers(), blocq.info()["default_threads"])
"""
    new_threads, workers, cpus = map(int, run_python(CHECK + code, *products).stdout.split())
    assert new_threads == workers <= cpus - 1
    assert workers > 0 or cpus == 1


def test_threads_that_cannot_start_only_mean_fewer(file_of):
    model = parse_model("g (float[n, 512] x) => (float[n, 512] y) { y = Softmax(x) }")
    code = """
session, x = blocq.Session(sys.argv[1], threads=8), np.ones((512, 512), np.float32)
for room in 3 << 20, None:
    cap_memory(room)
    (y,) = session.run(None, {"x": x})
    print(y.min() == y.max() == 1 / 512, workers())
"""
    # A thread's stack is as large as this limit.
    result = run_program(
        "sh", "-c", 'ulimit -Ss 8192 && exec "$@"', "sh", "python", "-c", CHECK + code, file_of(model)
    )
    assert result.stdout.split() == ["True", "0", "True", "7"]


def test_a_thread_works_again_after_memory_ran_out_in_code_generation(file_of):
    model = parse_model(
        "g (float[1, 16, h, w] x) => (float[1, 16, ?, ?] y) { y = Conv(x, k) }",
        k=np.ones((16, 16, 3, 3), np.float32),
    )
    code = """
def check(session, side):
    (y,) = session.run(None, {"x": np.ones((1, 16, side, side), np.float32)})
    assert y.min() == y.max() == 144
session = blocq.Session(sys.argv[1], threads=1)
check(session, 8)
cap_memory(64 << 10)
try:
    for side in range(9, 40):
        check(session, side)
except blocq.Error as error:
    print(error)
cap_memory(None)
check(session, side), check(session, 41), check(blocq.Session(sys.argv[1], threads=2), 42)
"""
    assert "out of memory" in run_python(CHECK + code, file_of(model)).stdout


def test_the_floating_point_environment_changes_nothing(file_of, tmp_path):
    source = """#include <xmmintrin.h>
        unsigned get(void) { return _mm_getcsr() & ~0x3f; }
        void set(unsigned control) { _mm_setcsr(control); }"""
    library = tmp_path / "host.so"
    run_program("cc", "-shared", "-fPIC", file_of(source.encode(), "host.c"), "-o", library)
    tiny = parse_model("g (float[n] x) => (float[n] y) { y = Add(x, x) }")
    code = """
import ctypes, sys, numpy as np, blocq
host, images = ctypes.CDLL(sys.argv[1]), np.load(sys.argv[3])
subnormals = np.arange(100_000, dtype=np.int32)
def results(control):
    host.set(control)
    outputs = [
        blocq.Session(sys.argv[2], threads=2, **options).run(None, {"input": images})[0].tobytes()
        for options in ({}, {"int8_kernels": "dnnl"}, {"offload": False})
    ]
    (sums,) = blocq.Session(sys.argv[4], threads=2).run(None, {"x": subnormals.view(np.float32)})
    assert host.get() == control
    host.set(0x1F80)
    assert np.array_equal(sums.view(np.int32), 2 * subnormals)
    return outputs
# Rounding down, up and toward zero; subnormals flushed; and the default, after workers began under another.
*others, usual = map(results, [0x3F80, 0x5F80, 0x7F80, 0x9FC0, 0x1F80])
print([other == usual for other in others])
"""
    assert run_python(code, library, DIGITS, DIGIT_IMAGES, file_of(tiny)).stdout == f"{[True] * 4}\n"


def test_onednns_default_math_mode_is_not_taken(file_of):
    # Only a CPU with AMX would show it in the results, but oneDNN's log shows it on any.
    model = parse_model(
        "g (float[64, 64] x) => (float[64, 64] y) { t = MatMul(x, w)  y = MatMul(t, x) }",
        w=np.ones((64, 64), np.float32),
    )
    code = "import sys, blocq; blocq.Session(sys.argv[1]).run(None, {'x': [[1.0] * 64] * 64})"
    settings = {"ONEDNN_DEFAULT_FPMATH_MODE": "BF16", "ONEDNN_VERBOSE": "profile_exec"}
    log = run_python(code, file_of(model), env=os.environ | settings).stdout.splitlines()
    layers = [line for line in log if ",convolution," in line or ",matmul," in line]
    assert layers
    assert [line for line in layers if "bf16" in line.split("attr-", 1)[-1]] == []


@pytest.mark.parametrize(
    "work",
    [
        "session.run(None, {'input': images})",
        "session.run(None, {'input': images.tolist()})",
        "session.run(None, {'input': images[::-1]})",
        "blocq.Session(sys.argv[1], int8_kernels='dnnl').run(None, {'input': images})",
        "endless.run(None, {'trips': 2**62})",
    ],
    ids=["arrays", "lists", "strided", "loading", "endless"],
)
def test_python_exits_cleanly_beside_daemon_threads(file_of, work):
    code = f"""
import sys, threading, time, numpy as np, blocq
session, images = blocq.Session(sys.argv[1], threads=2), np.load(sys.argv[2])[:32]
endless = blocq.Session(sys.argv[3])
def serve():
    while True:
        {work}
threads = [threading.Thread(target=serve, daemon=True) for _ in range(3)]
for thread in threads:
    thread.start()
    while time.clock_gettime(time.pthread_getcpuclockid(thread.ident)) < 0.01:
        time.sleep(0.005)
sys.exit(3)
"""
    for _ in range(3):
        assert run_python(code, DIGITS, DIGIT_IMAGES, file_of(ENDLESS_LOOP), status=3).stderr == ""

"""What a long-running server needs: overlapping calls, failures, fork and Ctrl-C."""

import os
import pty
import select
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import DIGIT_IMAGES, DIGITS, ENDLESS_LOOP, parse_model, real_model, run_python

import blocq


def assert_overlapping_calls_match_lone_ones(model, calls, rng):
    lone = blocq.Session(model, threads=2)
    expected = [lone.run(None, feeds)[0].tobytes() for feeds in calls]
    shared = blocq.Session(model, threads=2)
    # Each shape comes twice in a row, so that two threads often want the same new plan.
    order = rng.permutation(len(calls)).repeat(2)
    with ThreadPoolExecutor(8) as pool:
        results = pool.map(lambda i: shared.run(None, calls[i])[0].tobytes(), order)
        assert [i for i, result in zip(order, results, strict=True) if result != expected[i]] == []


def test_eight_threads_over_300_shapes(rng):
    images = np.load(DIGIT_IMAGES)
    assert_overlapping_calls_match_lone_ones(DIGITS, [{"input": images[:n]} for n in range(1, 301)], rng)


@pytest.mark.full
def test_eight_threads_over_300_shapes_of_minilm(rng):
    model = real_model("minilm.dynamic.onnx")
    tokens = dict(np.load(real_model("tokens.npz")))
    calls = [
        {name: ids[:, :length].repeat(batch, axis=0) for name, ids in tokens.items()}
        for batch in range(1, 6)
        for length in range(1, 61)
    ]
    assert_overlapping_calls_match_lone_ones(model, calls, rng)


def test_a_call_that_fails_midway_leaves_the_session_usable():
    model = parse_model(
        "g (int64[n] i) => (float[n] y) { t = Gather(w, i)  y = Neg(t) }", w=np.float32([1, 2])
    )
    session = blocq.Session(model)
    for _ in range(3):
        with pytest.raises(blocq.Error, match="Gather"):
            session.run(None, {"i": [0, 2]})
        assert session.run(None, {"i": [1, 0]})[0].tolist() == [-2, -1]


def test_a_call_that_runs_out_of_memory_leaves_the_session_usable():
    code = """
import resource, sys, numpy as np, blocq
session = blocq.Session(sys.argv[1], threads=2)
small = {"input": np.load(sys.argv[2])}
huge = {"input": np.zeros((2_000_000, 1, 8, 8), np.float32)}
expected = session.run(None, small)[0]
in_use = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (in_use + (200 << 20), resource.RLIM_INFINITY))
for _ in range(2):
    try:
        session.run(None, huge)
    except blocq.Error as error:
        print(error)
    assert np.array_equal(session.run(None, small)[0], expected)
"""
    assert run_python(code, DIGITS, DIGIT_IMAGES).stdout.count("out of memory") == 2


FORKING = """
import os, signal, sys, threading, numpy as np, blocq
images = np.load(sys.argv[2])
session = blocq.Session(sys.argv[1], threads=2)
def run(session, count):
    return session.run(None, {"input": images[:count]})[0].tobytes()
def in_child(work):
    if (child := os.fork()) == 0:
        signal.alarm(30)
        try:
            print(work(), flush=True)
        except blocq.Error as error:
            print(error, flush=True)
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
"""


def test_a_forked_child_works_on_its_own_threads():
    code = """
expected = run(session, 360)
for _ in range(2):
    in_child(lambda: run(session, 360) == expected and len(os.listdir("/proc/self/task")) == 2)
    in_child(lambda: run(blocq.Session(sys.argv[1], threads=2), 360) == expected)
    assert run(session, 360) == expected
"""
    assert run_python(FORKING + code, DIGITS, DIGIT_IMAGES).stdout.split() == ["True"] * 4


def test_forking_while_other_threads_make_plans():
    code = """
expected = run(session, 360)
done = threading.Event()
def keep_planning():
    while not done.is_set():
        run(session, np.random.randint(1, 300))
threads = [threading.Thread(target=keep_planning) for _ in range(3)]
[thread.start() for thread in threads]
for count in range(301, 311):
    in_child(lambda: bool(run(session, count)) and run(session, 360) == expected)
done.set()
"""
    lines = run_python(FORKING + code, DIGITS, DIGIT_IMAGES).stdout.splitlines()
    assert lines == ["True"] * 10


def test_forking_during_an_endless_call(file_of):
    # That this thread gets to fork at all shows that run() releases the GIL.
    code = """
import time
expected = run(session, 360)
endless = threading.Thread(target=blocq.Session(sys.argv[3]).run, args=(None, {"trips": np.array(2**62)}))
endless.start()
while time.clock_gettime(time.pthread_getcpuclockid(endless.ident)) < 0.05:
    time.sleep(0.01)
in_child(lambda: run(session, 360) == expected)
assert run(session, 1)
os._exit(0)
"""
    assert run_python(FORKING + code, DIGITS, DIGIT_IMAGES, file_of(ENDLESS_LOOP)).stdout == "True\n"


@pytest.mark.parametrize("call", ["run(None, feeds)", "profile(feeds)", "compare(feeds)"])
def test_ctrl_c_cancels_a_call_and_leaves_the_session_usable(file_of, call):
    code = f"""
import os, signal, sys, threading, time, blocq
signal.signal(signal.SIGINT, signal.default_int_handler)
session, feeds = blocq.Session(sys.argv[1]), {{"trips": 2**62}}
def press_ctrl_c(clock, start):
    while time.clock_gettime(clock) < start + 0.05:
        time.sleep(0.01)
    os.kill(os.getpid(), signal.SIGINT)
clock = time.pthread_getcpuclockid(threading.get_ident())
threading.Thread(target=press_ctrl_c, args=(clock, time.thread_time())).start()
try:
    session.{call}
except KeyboardInterrupt:
    print(session.run(None, {{"trips": 5}})[0])
"""
    assert run_python(code, file_of(ENDLESS_LOOP)).stdout == "5.0\n"


def test_default_threads_follow_affinity():
    code = """
import os, sys, blocq
os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
print(blocq.info()["default_threads"], blocq.Session(sys.argv[1]).explain()["threads"])
"""
    assert run_python(code, DIGITS).stdout == "1 1\n"


def test_long_work_shows_progress_and_ctrl_c_ends_it(file_of, tmp_path):
    files = {file_of(ENDLESS_LOOP), file_of(np.array(2**62), "trips.npy")}
    terminal, its_end = pty.openpty()
    process = subprocess.Popen(
        ["blocq", "run", "model.onnx", "--input", "trips.npy", "--output-dir", "out"],
        cwd=tmp_path,
        stderr=its_end,
        # A test run started in the background ignores the signal, and so would its children.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    try:
        shown = b""
        while b"Running..." not in shown:
            assert select.select([terminal], [], [], 30)[0], shown
            shown += os.read(terminal, 1000)
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == -signal.SIGINT
    finally:
        process.kill()
        os.close(terminal)
        os.close(its_end)
    assert set(tmp_path.iterdir()) == files

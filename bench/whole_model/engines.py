"""How each engine loads and runs a model. Its package is imported only in the process that times it."""

import importlib
import itertools
import os
import subprocess
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

Feeds = dict[str, NDArray[Any]]
# Runs the model once. Returns the seconds taken and the first output, if the engine computes one.
Call = Callable[[], tuple[float, NDArray[Any] | None]]
# Overlapping callers each make this many calls in a row, so that little time goes on waiting for the last.
CALLS_IN_A_ROW = 4


@dataclass(frozen=True)
class Engine:
    name: str
    package: str
    # Takes the imported package, the model, its feeds and a thread count.
    load: Callable[..., Call]
    # Whether a wrong output fails the benchmark. Peers may saturate: their error is only shown.
    must_be_right: bool = False

    def with_callers(self, callers: int) -> "Engine":
        """The same engine when several threads call one loaded model. Its thread count is that of a call."""
        return replace(self, load=partial(self.load, callers=callers))


def timed(run: Callable[[], NDArray[Any]]) -> Call:
    def call() -> tuple[float, NDArray[Any]]:
        start = time.perf_counter()
        output = run()
        return time.perf_counter() - start, output

    return call


def timed_together(runs: Sequence[Callable[[], NDArray[Any]]]) -> Call:
    """Gives each run a thread. The time is that from one result to the next, whoever's it is."""
    if len(runs) == 1:
        return timed(runs[0])
    threads, checked_caller = ThreadPoolExecutor(len(runs)), itertools.cycle(range(len(runs)))

    def call() -> tuple[float, NDArray[Any]]:
        start = time.perf_counter()
        outputs = list(threads.map(lambda run: [run() for _ in range(CALLS_IN_A_ROW)], runs))
        seconds = time.perf_counter() - start
        return seconds / (len(runs) * CALLS_IN_A_ROW), outputs[next(checked_caller)][-1]

    return call


def load_blocq(blocq: Any, model: Path, feeds: Feeds, threads: int, callers: int = 1, **options: str) -> Call:
    session = blocq.Session(model, threads=threads, **options)
    return timed_together([lambda: session.run(None, feeds)[0]] * callers)


def open_onnxruntime(ort: Any, model: Path, threads: int, mode: str = "default") -> Any:
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    if mode == "exact":
        options.add_session_config_entry("session.x64quantprecision", "1")
    if mode == "plugin":
        importlib.import_module("onnxruntime_ep_blocq").configure(options)
    session = ort.InferenceSession(model, options, enable_fallback=False)
    if mode == "plugin" and len(session.get_providers()) == 1:
        raise RuntimeError("the session does not use the plugin")
    return session


def load_onnxruntime(
    ort: Any, model: Path, feeds: Feeds, threads: int, mode: str = "default", callers: int = 1
) -> Call:
    session = open_onnxruntime(ort, model, threads, mode)
    return timed_together([lambda: session.run(None, feeds)[0]] * callers)


def require_only_avx2(compiled: Any) -> None:
    kernels = {
        node.get_rt_info()["primitiveType"].astype(str) for node in compiled.get_runtime_model().get_ops()
    }
    if wider := sorted(kernel for kernel in kernels if "avx512" in kernel or "amx" in kernel):
        raise RuntimeError(f"OpenVINO ignores the cap to AVX2, and uses {', '.join(wider)}")


def load_openvino(
    openvino: Any, model: Path, feeds: Feeds, threads: int, mode: str = "strict", callers: int = 1
) -> Call:
    if mode == "avx2":
        os.environ["ONEDNN_MAX_CPU_ISA"] = "AVX2"
    core = openvino.Core()
    network = core.read_model(model)
    # It is at its fastest with shapes fixed.
    network.reshape({name: list(array.shape) for name, array in feeds.items()})
    settings = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": threads * callers}
    if callers > 1:
        settings |= {"PERFORMANCE_HINT": "THROUGHPUT", "NUM_STREAMS": str(callers)}
    if ".float" in model.suffixes and mode != "default":
        # By default it computes in bfloat16 where the CPU has that type.
        settings["INFERENCE_PRECISION_HINT"] = "f32"
    compiled = core.compile_model(network, "CPU", settings)
    if mode == "avx2":
        require_only_avx2(compiled)

    def infer(request: Any) -> Any:
        return request.infer(feeds, share_inputs=True, share_outputs=True)[0]

    return timed_together([partial(infer, compiled.create_infer_request()) for _ in range(callers)])


def load_tvm(host: Any, model: Path, feeds: Feeds, threads: int, with_blocq: bool) -> Call:
    return timed(host.load(model, feeds, with_blocq, threads))


def load_saturating_primitives(_package: Any, model: Path, _feeds: Feeds, threads: int) -> Call:
    """The program runs the model's oneDNN primitives once for each line that it reads."""
    program = subprocess.Popen(
        ["saturating_baseline", model, str(threads)],
        env=os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )
    assert program.stdin and program.stdout
    requests, replies = program.stdin, program.stdout
    if replies.readline() != "ready\n":
        raise RuntimeError("saturating_baseline did not start")

    def call() -> tuple[float, None]:
        print(file=requests, flush=True)
        return float(replies.readline()) / 1000, None

    return call


BLOCQ = Engine("Blocq", "blocq", load_blocq, must_be_right=True)
BLOCQ_AVX2 = Engine("Blocq on AVX2", "blocq", partial(load_blocq, isa="avx2"), must_be_right=True)
BLOCQ_DNNL = Engine("Blocq on oneDNN", "blocq", partial(load_blocq, int8_kernels="dnnl"), must_be_right=True)
BLOCQ_FAST = Engine("Blocq, fast", "blocq", partial(load_blocq, precision="fast"), must_be_right=True)
ORT = Engine("ONNX Runtime", "onnxruntime", load_onnxruntime)
ORT_EXACT = Engine("ONNX Runtime exact", "onnxruntime", partial(load_onnxruntime, mode="exact"))
ORT_PLUGIN = Engine(
    "ONNX Runtime with Blocq", "onnxruntime", partial(load_onnxruntime, mode="plugin"), must_be_right=True
)
OPENVINO = Engine("OpenVINO", "openvino", load_openvino)
OPENVINO_AVX2 = Engine("OpenVINO on AVX2", "openvino", partial(load_openvino, mode="avx2"))
OPENVINO_DEFAULT = Engine("OpenVINO's default", "openvino", partial(load_openvino, mode="default"))
TVM = Engine("TVM", "bench.tvm_host", partial(load_tvm, with_blocq=False))
TVM_BLOCQ = Engine("TVM with Blocq", "bench.tvm_host", partial(load_tvm, with_blocq=True), must_be_right=True)
SATURATING = Engine("oneDNN's saturating primitives on AVX2", "bench", load_saturating_primitives)

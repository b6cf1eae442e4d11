"""Times recurrent layers alone in Blocq and ONNX Runtime, which take turns.

ONNX Runtime's times are given as multiples of Blocq's.
"""

import argparse
import statistics
import sys
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

import blocq
from bench.whole_model.engines import Feeds

SHORTEST_TURN = 0.005
TURNS = 10
# In a quantized layer, a value that rounds the other way in one time step changes all later ones.
TOLERANCE = 0.02


def recurrent_model(op: str, size: int, directions: int) -> bytes:
    rng = np.random.default_rng(0)
    width = (3 if op == "GRU" else 4) * size
    quantized = op == "DynamicQuantizeLSTM"
    constants: dict[str, Any] = {"b": np.zeros((directions, 2 * width), np.float32)}
    for name in "wr":
        if quantized:
            constants[name] = rng.normal(0, 32, (directions, size, width)).clip(-127, 127).astype(np.int8)
            constants[f"{name}_scale"] = np.full(directions, size**-0.5 / 32, np.float32)
            constants[f"{name}_zero"] = np.zeros(directions, np.int8)
        else:
            constants[name] = rng.normal(0, size**-0.5, (directions, width, size)).astype(np.float32)
    parameters = ["", "", "", "", "w_scale", "w_zero", "r_scale", "r_zero"] if quantized else []
    node = helper.make_node(
        op,
        ["x", "w", "r", "b", *parameters],
        ["y"],
        domain="com.microsoft" if quantized else "",
        hidden_size=size,
        direction="bidirectional" if directions == 2 else "forward",
    )
    graph = helper.make_graph(
        [node],
        op,
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["steps", "batch", size])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    return bytes(helper.make_model(graph, ir_version=10, opset_imports=opsets).SerializeToString())


def recurrent_cases() -> Iterator[tuple[str, bytes, Feeds]]:
    rng = np.random.default_rng(0)
    for op in ("LSTM", "GRU", "DynamicQuantizeLSTM"):
        for size, directions, steps, batch in [
            (128, 1, 1, 1),
            (512, 1, 1, 1),
            (128, 1, 500, 1),
            (256, 2, 200, 1),
            (256, 1, 50, 16),
        ]:
            feeds = {"x": rng.standard_normal((steps, batch, size), np.float32)}
            name = f"{op}, {directions} x {size} units, {steps} steps, batch {batch}"
            yield name, recurrent_model(op, size, directions), feeds


def seconds_of_call(session: Any, feeds: Feeds) -> float:
    start, calls = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < SHORTEST_TURN:
        session.run(None, feeds)
        calls += 1
    return elapsed / calls


def load_peer(model: bytes, threads: int, exact: bool) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    options.add_session_config_entry("session.x64quantprecision", str(int(exact)))
    # Its idle workers would otherwise spin through the next turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(model, options)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    arguments = parser.parse_args()
    onnxruntime.disable_telemetry_events()
    print("| case | Blocq, ms | ONNX Runtime | its exact mode |\n|---|---|---|---|")
    for name, model, feeds in recurrent_cases():
        peers = [load_peer(model, arguments.threads, exact) for exact in (False, True)]
        sessions = [blocq.Session(model, arguments.threads), *peers]
        actual, _, expected = (session.run(None, feeds)[0] for session in sessions)
        if not np.linalg.norm(actual - expected) <= TOLERANCE * np.linalg.norm(expected):
            sys.exit(f"error: {name} is wrong")
        times = [[seconds_of_call(session, feeds) for session in sessions] for _ in range(TURNS)]
        own, usual, exact = (statistics.geometric_mean(column) for column in zip(*times, strict=True))
        print(f"| {name} | {1000 * own:.3g} | {usual / own:.2f}x | {exact / own:.2f}x |", flush=True)


if __name__ == "__main__":
    main()

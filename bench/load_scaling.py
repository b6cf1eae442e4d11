"""Shows that load time grows linearly: ./dev exec python -m bench.load_scaling"""

import argparse
import os
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

import blocq

SMALL, LARGE = 10_000, 100_000
MOST_GROWTH = 15
WIDTH = 8

# Takes a number and the names of its input and output, and returns nodes.
Block = Callable[[int, str, str], list[onnx.NodeProto]]
node = helper.make_node


def chain(i: int, x: str, y: str) -> list[onnx.NodeProto]:
    return [node(["Sin", "Abs", "Tanh"][i % 3], [x], [y])]


def fan_out(i: int, x: str, y: str) -> list[onnx.NodeProto]:
    return [node(["Add", "Mul", "Sub"][i % 3], [x, "v0"], [y])]


def expansion(_: int, x: str, y: str) -> list[onnx.NodeProto]:
    return [node("QuickGelu", [x], [y], domain="com.microsoft")]


def quantized_dense(i: int, x: str, y: str) -> list[onnx.NodeProto]:
    return [
        node("QuantizeLinear", [x, "scale"], [f"q{i}"]),
        node("DequantizeLinear", [f"q{i}", "scale"], [f"d{i}"]),
        node("DequantizeLinear", ["weight", "scale"], [f"w{i}"]),
        node("MatMul", [f"d{i}", f"w{i}"], [f"m{i}"]),
        node("Relu", [f"m{i}"], [y]),
    ]


def many_regions(i: int, x: str, y: str) -> list[onnx.NodeProto]:
    return [*quantized_dense(i, x, f"r{i}"), node("Sin", [f"r{i}"], [y])]


BLOCKS: dict[str, Block] = {
    block.__name__: block for block in [chain, fan_out, expansion, quantized_dense, many_regions]
}


def make_model(block: Block, size: int) -> bytes:
    """Repeats the block up to `size` nodes, and lists them last first."""
    count = size // len(block(0, "x", "y"))
    nodes = [each for i in range(count) for each in block(i, f"v{i}", f"v{i + 1}")]
    first, last = (helper.make_tensor_value_info(f"v{i}", TensorProto.FLOAT, [1, WIDTH]) for i in (0, count))
    constants = [
        numpy_helper.from_array(np.array(0.1, np.float32), "scale"),
        numpy_helper.from_array(10 * np.eye(WIDTH, dtype=np.int8), "weight"),
    ]
    graph = helper.make_graph(nodes[::-1], "scaling", [first], [last], constants)
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    return bytes(helper.make_model(graph, opset_imports=opsets).SerializeToString())


def load_seconds(model: bytes) -> float:
    """The time to a session that has its plan."""
    start = time.perf_counter()
    session = blocq.Session(model, threads=1)
    seconds = time.perf_counter() - start
    (output,) = session.run(None, {"v0": np.full((1, WIDTH), 0.5, np.float32)})
    if output.shape != (1, WIDTH) or not np.isfinite(output).all():
        raise RuntimeError(f"The model gave {output}")
    return seconds


def median_loads(models: list[bytes], repeats: int) -> list[float]:
    """Each load gets a new process: a used heap would spare only the small model its page faults.

    A minimum would favour it too, since only a short load fits between a shared machine's disturbances.
    """
    # NumPy's threads spin after its import for about as long as the small model takes to load.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    with ProcessPoolExecutor(max_workers=1, max_tasks_per_child=1) as pool:
        times = list(pool.map(load_seconds, models * repeats))
    return [statistics.median(times[i :: len(models)]) for i in range(len(models))]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--graph", action="append", choices=BLOCKS, help="default: all")
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    print(f"| graph | {SMALL:,} nodes | {LARGE:,} nodes | ratio |\n|---|---|---|---|")
    worst = 0.0
    for name in arguments.graph or BLOCKS:
        models = [make_model(BLOCKS[name], size) for size in (SMALL, LARGE)]
        small, large = median_loads(models, arguments.repeats)
        print(f"| {name} | {small:.3f} s | {large:.3f} s | {large / small:.1f} |", flush=True)
        worst = max(worst, large / small)
    if worst > MOST_GROWTH:
        print(f"Load time grew more than {MOST_GROWTH} times.", file=sys.stderr)
    return int(worst > MOST_GROWTH)


if __name__ == "__main__":
    sys.exit(main())

"""What the test modules share."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest
from onnx import helper, numpy_helper

ROOT = Path(__file__).resolve().parents[2]
CASES = ROOT / "tests" / "cases"
VALID_CASES = sorted(path for path in (CASES / "valid").iterdir() if path.is_dir())
DIGITS = ROOT / "demo" / "digits.onnx"
DIGIT_IMAGES = ROOT / "demo" / "images.npy"


def real_model(name):
    """Returns the path of a file in models/, or skips the test."""
    path = ROOT / "models" / name
    if not path.exists():
        pytest.skip(f"models/{name} is absent: run ./dev models")
    return path


def identity_model(*names, dtype=np.float32, shape=None):
    """Returns the bytes of a model that copies input x0, x1 and so on to outputs with these names."""
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    graph = helper.make_graph(
        [helper.make_node("Identity", [f"x{i}"], [name]) for i, name in enumerate(names)],
        "identity",
        [helper.make_tensor_value_info(f"x{i}", element, shape) for i in range(len(names))],
        [helper.make_tensor_value_info(name, element, shape) for name in names],
    )
    return helper.make_model(
        graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)]
    ).SerializeToString()


def parse_model(graph, opset=21, **initializers):
    """Returns the bytes of a model whose graph is in ONNX's text syntax. Keywords add initializers."""
    header = f'<ir_version: 10, opset_import: ["": {opset}, "com.microsoft": 1]>'
    model = onnx.parser.parse_model(header + graph)
    model.graph.initializer.extend(
        numpy_helper.from_array(np.asarray(value), name) for name, value in initializers.items()
    )
    return model.SerializeToString()


# Runs for as many trips as it is told, which for 2 ** 62 is forever.
ENDLESS_LOOP = parse_model(
    """g (int64 trips) => (float y) {
        y = Loop(trips, yes, zero) <body = step (int64 i, bool go, float sum) => (bool go_on, float next) {
            go_on = Identity(go)
            next = Add(sum, one)
        }>
    }""",
    yes=True,
    zero=np.float32(0),
    one=np.float32(1),
)


def read_tensors(folder, prefix):
    """Returns input_0.pb, input_1.pb and so on (or the outputs) of one ONNX test data set."""
    count = len(list(folder.glob(f"{prefix}_*.pb")))
    return [numpy_helper.to_array(onnx.load_tensor(folder / f"{prefix}_{i}.pb")) for i in range(count)]


def read_case(folder, session):
    """Returns the feeds and the expected outputs of a folder in ONNX's test-data layout."""
    data = folder / "test_data_set_0"
    names = [value.name for value in session.get_inputs()]
    return dict(zip(names, read_tensors(data, "input"), strict=True)), read_tensors(data, "output")


def assert_matches(actual, expected):
    """The numerical contract: integers are exact, floats within 1e-5 x max(1, largest expected value)."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if expected.dtype.kind == "f":
        largest = np.abs(expected[np.isfinite(expected)]).max(initial=1)
        np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-5 * largest)
    else:
        np.testing.assert_array_equal(actual, expected)


def slow_kernels(report):
    """oneDNN's reference loops in an explanation, and the fallback's code in a region or for any product."""
    layers = [layer for layer in report["layers"] if layer["region"] is not None or layer["arithmetic"]]
    return [layer["kernel"] for layer in layers if "ref" in layer["kernel"] or "portable:" in layer["kernel"]]


def run_blocq(*arguments, status=0, **options):
    return run_program("blocq", *arguments, status=status, **options)


def run_python(code, *arguments, status=0, **options):
    """Runs code in a process of its own, as anything that caps the instruction set must."""
    return run_program(sys.executable, "-c", code, *arguments, status=status, **options)


def run_program(*command, status=0, **options):
    """Checks the exit status, and returns the completed process."""
    options = {"timeout": 120, "capture_output": True, "text": True, **options}
    result = subprocess.run([str(part) for part in command], check=False, **options)
    assert result.returncode == status, f"exit status {result.returncode}\n{result.stdout}\n{result.stderr}"
    return result

"""ONNX's own test suites, read from the installed package."""

import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from helpers import read_tensors
from onnx import TensorProto, numpy_helper

import blocq
import blocq.backend

DATA = Path(onnx.__file__).parent / "backend" / "test" / "data"
REQUIRED_NODE_CASES = 1556

OUT_OF_SCOPE_OPERATOR = re.compile(r"String.*|RegexFullMatch|ImageDecoder")
OUT_OF_SCOPE_TYPE = re.compile(r"STRING|COMPLEX.*|FLOAT[48]E.*|U?INT2")

both_engines = pytest.mark.parametrize("offload", [True, False], ids=["offload", "fallback"])


def type_name(type_proto):
    kind = type_proto.WhichOneof("value")
    if kind == "tensor_type":
        return TensorProto.DataType.Name(type_proto.tensor_type.elem_type)
    return kind.removesuffix("_type")


def out_of_scope(model):
    """Returns the names, in lower case, of what Blocq may refuse this model for."""
    graph = model.graph
    types = {type_name(value.type) for value in [*graph.input, *graph.output]}
    names = {name for name in types if name.islower() or OUT_OF_SCOPE_TYPE.fullmatch(name)}
    for node in graph.node:
        if node.domain.endswith((".ml", ".training")) or OUT_OF_SCOPE_OPERATOR.fullmatch(node.op_type):
            names.add(node.op_type)
    return {name.lower() for name in names}


def assert_close(actual, expected, rtol=1e-3):
    """With the tolerances of ONNX's own runner."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if "float" not in expected.dtype.name:
        np.testing.assert_array_equal(actual, expected)
        return
    rtol = 2**-6 if expected.dtype.name == "bfloat16" else rtol
    np.testing.assert_allclose(actual.astype(np.float64), expected.astype(np.float64), rtol=rtol, atol=1e-7)


def expected_outputs(data):
    if data.parent.name not in ("test_dft_inverse", "test_dft_inverse_opset19"):
        return read_tensors(data, "output")
    # These two store 1.9e-7, float32 rounding noise past the suite's tolerance, where the answer is 0.
    signal = read_tensors(data, "input")[0].astype(np.float64)
    exact = np.fft.ifft(signal[..., 0] + 1j * signal[..., 1], axis=1)
    return [np.stack([exact.real, exact.imag], axis=-1).astype(np.float32)]


def outcome(folder, offload):
    """Returns "passed", "refused", "drawn" if the stored output is one draw of many, or what went wrong."""
    drawn = folder.name.startswith("test_bernoulli")
    model = onnx.load(folder / "model.onnx")
    try:
        prepared = blocq.backend.prepare(model, offload=offload)
        for data in folder.glob("test_data_set_*"):
            outputs = prepared.run(read_tensors(data, "input"))
            for actual, expected in zip(outputs, expected_outputs(data), strict=True):
                if drawn:
                    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
                    assert np.isin(actual, [0, 1]).all()
                else:
                    assert_close(actual, expected)
    except blocq.Error as error:
        message = str(error)
        return "refused" if any(name in message.lower() for name in out_of_scope(model)) else message
    except AssertionError as error:
        return " ".join(str(error).split())[:300]
    return "drawn" if drawn else "passed"


def run_suite(suite, offload):
    """Fails unless each case passes or is refused for something out of scope. Returns the outcomes."""
    outcomes = {folder.name: outcome(folder, offload) for folder in sorted((DATA / suite).iterdir())}
    problems = [
        f"{name}: {text}" for name, text in outcomes.items() if text not in ("passed", "refused", "drawn")
    ]
    if problems:
        pytest.fail("\n".join(problems), pytrace=False)
    return list(outcomes.values())


@both_engines
def test_node_cases_pass_or_are_refused_by_name(offload):
    outcomes = run_suite("node", offload)
    print(f"{outcomes.count('passed')} of {len(outcomes)} node cases pass")
    assert outcomes.count("passed") >= REQUIRED_NODE_CASES


@both_engines
@pytest.mark.parametrize("suite", ["pytorch-converted", "pytorch-operator"])
def test_pytorch_cases_all_pass(suite, offload):
    assert set(run_suite(suite, offload)) == {"passed"}


@both_engines
def test_simple_cases_pass_or_are_refused_by_name(offload):
    assert "passed" in run_suite("simple", offload)


@both_engines
@pytest.mark.parametrize(
    "path",
    [
        pytest.param(path, id=path.stem, marks=() if "squeezenet" in path.stem else pytest.mark.full)
        for path in sorted((DATA / "light").glob("*.onnx"))
    ],
)
def test_light_models(path, offload):
    prepared = blocq.backend.prepare(path, offload=offload)
    (declared,) = prepared.session.get_inputs()
    count = np.prod(declared.shape)
    ramp = (np.arange(count).reshape(declared.shape) / count).astype(np.float32)
    (actual,) = prepared.run(ramp)
    assert_close(actual, numpy_helper.to_array(onnx.load_tensor(path.with_name(f"{path.stem}_output_0.pb"))))

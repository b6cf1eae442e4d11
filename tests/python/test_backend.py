import numpy as np
import onnx
import pytest
from helpers import parse_model
from onnx.helper import make_node

import blocq
from blocq import backend

X = np.float32([1, -2, 3])


@pytest.fixture
def model():
    graph = "g (float[3] a, float[3] b) => (float[3] sum, float[3] gap) { sum = Add(a, b) gap = Sub(a, b) }"
    return onnx.load_from_string(parse_model(graph))


def test_inputs_and_outputs_go_by_position_or_name(model):
    prepared = backend.prepare(model, threads=1)
    for inputs in ([X, 2 * X], {"b": 2 * X, "a": X}):
        outputs = prepared.run(inputs)
        np.testing.assert_array_equal(outputs[0], 3 * X)
        np.testing.assert_array_equal(outputs["gap"], -X)


def test_a_wrong_number_of_inputs_is_refused(model):
    with pytest.raises(blocq.Error, match=r"expected 2 input\(s\) \['a', 'b'\], got 1"):
        backend.run_model(model, X)


def test_only_the_cpu_is_supported(model):
    assert backend.supports_device("CPU")
    assert not backend.supports_device("CUDA:0")
    with pytest.raises(blocq.Error, match="CUDA"):
        backend.prepare(model, "CUDA")


def test_compatibility_follows_the_operators(model):
    assert backend.is_compatible(model)
    model.graph.node[0].op_type = "NoSuchOperator"
    assert not backend.is_compatible(model)


def test_run_node_skips_omitted_inputs_and_takes_an_opset():
    (newest,) = backend.run_node(make_node("Clip", ["x", "", "max"], ["y"]), [X, np.float32(2)])
    (old,) = backend.run_node(make_node("Clip", ["x"], ["y"], max=2.0), X, opset_version=7)
    assert newest.tolist() == old.tolist() == [1, -2, 2]

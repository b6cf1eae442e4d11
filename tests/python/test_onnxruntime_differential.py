"""With the plugin, whatever ONNX Runtime runs still runs, and agrees within the numerical contract."""

import random
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import graphs
import numpy as np
import onnx
import onnxruntime
import pytest
from helpers import CASES, assert_matches
from hosted import HOST_COPY, NAME, host_options, load
from onnx import TensorProto, helper, numpy_helper
from peer import run_peer
from random_graphs import random_graph

NODE_CASES = sorted((Path(onnx.__file__).parent / "backend" / "test" / "data" / "node").iterdir())
OWN_CASES = sorted(
    path.parent for kind in ("valid", "onednn") for path in (CASES / kind).glob("*/model.onnx")
)
# The first opset with quantization.
OLDEST_OPSET = 10
# 2 x 0.5 x 4 x 0.25, so `gate` is 1.
GATE = """{ gate_a = DequantizeLinear(gate_x, gate_half)  gate_b = DequantizeLinear(gate_w, gate_quarter)
    gate_c = Conv(gate_a, gate_b)  gate = Squeeze(gate_c) }"""
GATE_CONSTANTS = {
    "gate_w": np.full((1, 1, 1, 1), 4, np.int8),
    "gate_half": np.float32(0.5),
    "gate_quarter": np.float32(0.25),
}
GATE_FEED = {"gate_x": np.full((1, 1, 1, 1), 2, np.uint8)}
MULTIPLIABLE = {TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.INT32, TensorProto.INT64}


@dataclass
class Case:
    model: onnx.ModelProto
    feeds: dict
    # By the specification. The host is not the judge where it differs from that, as when its sums saturate.
    expected: list


def read_value(path, declared):
    kind = declared.type.WhichOneof("value")
    if kind == "sequence_type":
        return numpy_helper.to_list(onnx.SequenceProto.FromString(path.read_bytes()))
    if kind == "optional_type":
        return numpy_helper.to_optional(onnx.OptionalProto.FromString(path.read_bytes()))
    return numpy_helper.to_array(onnx.load_tensor(path))


def stored_case(folder, constant_operands=False):
    """With `constant_operands`, the inputs after the first become initializers, so Blocq fuses more."""
    model, data = onnx.load(folder / "model.onnx"), folder / "test_data_set_0"
    graph = model.graph
    defaults = {tensor.name for tensor in graph.initializer}
    inputs = [value for value in graph.input if value.name not in defaults]
    feeds = {value.name: read_value(data / f"input_{i}.pb", value) for i, value in enumerate(inputs)}
    for value in inputs[1:] if constant_operands else []:
        if value.type.HasField("tensor_type"):
            graph.initializer.append(numpy_helper.from_array(feeds.pop(value.name), value.name))
            graph.input.remove(value)
    return Case(
        model, feeds, [read_value(data / f"output_{i}.pb", value) for i, value in enumerate(graph.output)]
    )


def random_case(seed):
    """Every other graph has nodes that only the host runs, so that it is cut into groups."""
    body, feeds, outputs, constants = random_graph(seed, [f"{{y}} = {HOST_COPY}({{a}})"] * 8 * (seed % 2))
    model = graphs.build(body, feeds, outputs, **constants)
    return Case(onnx.load_from_string(model), feeds, run_peer(model, feeds))


def behind_a_conv(case):
    """Adds a quantized conv whose result is 1, and multiplies the first input by it if its type allows."""
    model = onnx.ModelProto.FromString(case.model.SerializeToString())
    graph, feeds = model.graph, case.feeds | GATE_FEED
    model.ir_version = max(model.ir_version, 4)
    if not any(opset.domain == "" for opset in model.opset_import):
        model.opset_import.append(helper.make_opsetid("", OLDEST_OPSET))
    nodes = list(onnx.parser.parse_graph(f"g () => () {GATE}").node)
    first = next((value for value in graph.input if value.name in feeds), None)
    if first and first.type.tensor_type.elem_type in MULTIPLIABLE:
        nodes.append(helper.make_node("Cast", ["gate"], ["gate_one"], to=first.type.tensor_type.elem_type))
        nodes.append(helper.make_node("Mul", ["gate_input", "gate_one"], [first.name]))
        feeds["gate_input"] = feeds.pop(first.name)
        first.name = "gate_input"
    for node in reversed(nodes):
        graph.node.insert(0, node)
    graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in GATE_CONSTANTS.items())
    graph.input.append(helper.make_tensor_value_info("gate_x", TensorProto.UINT8, [1, 1, 1, 1]))
    graph.output.append(helper.make_tensor_value_info("gate", TensorProto.FLOAT, []))
    return model.SerializeToString(), feeds


def assert_agrees(actual, expected):
    if not isinstance(expected, np.ndarray):
        assert type(actual) is type(expected)
        for pair in zip(actual or [], expected or [], strict=True):
            assert_agrees(*pair)
    elif expected.dtype == np.float16:
        # Blocq rounds to this type once where the host does at each node.
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        largest = np.abs(expected[np.isfinite(expected)]).max(initial=1)
        np.testing.assert_allclose(actual, expected, rtol=0, atol=2**-10 * largest)
    else:
        assert_matches(actual, expected)


def difference(actual, expected):
    try:
        assert_agrees(actual, expected)
    except (AssertionError, ValueError) as error:
        return " ".join(str(error).split())[:300] or "it differs"
    return None


def draws_without_a_seed(model):
    kinds = ("Random", "Bernoulli", "Multinomial")
    return any(
        node.op_type.startswith(kinds) and all(attribute.name != "seed" for attribute in node.attribute)
        for node in model.graph.node
    )


def outcome(case):
    """Returns how much Blocq took ("whole", "part" or "nothing"), "not run" or what went wrong."""
    model, feeds = behind_a_conv(case)
    try:
        alone = onnxruntime.InferenceSession(model, host_options(), ["CPUExecutionProvider"]).run(None, feeds)
    except Exception:
        return "not run"
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    try:
        session = load(model, options)
        outputs = session.run(None, feeds)
    except Exception as error:
        return f"it fails: {error}"
    if draws_without_a_seed(case.model):
        outputs, alone = ([np.zeros_like(value) for value in values] for values in (outputs, alone))
    for actual, hosts, expected in zip(
        outputs, alone, [*case.expected, np.array(1, np.float32)], strict=True
    ):
        if (problem := difference(actual, hosts)) and difference(actual, expected):
            return problem
    providers = {part.ep_name for part in session.get_provider_graph_assignment_info()}
    return "nothing" if NAME not in providers else "whole" if len(providers) == 1 else "part"


def check(cases):
    """Returns the shares of the outcomes, among the cases that the host runs."""
    outcomes = {name: outcome(case) for name, case in cases}
    counts = Counter(text for text in outcomes.values() if text != "not run")
    problems = [
        f"{name}: {text}" for name, text in outcomes.items() if text not in ("whole", "part", "not run")
    ]
    if problems:
        pytest.fail("\n".join(problems), pytrace=False)
    print(f"the host runs {counts.total()} of {len(outcomes)} cases: {dict(counts)}")
    assert counts.total() > len(outcomes) / 2
    return {text: count / counts.total() for text, count in counts.items()}


@pytest.mark.parametrize("constant_operands", [False, True], ids=["fed", "constant"])
@pytest.mark.parametrize("count", [120, pytest.param(len(NODE_CASES), marks=pytest.mark.full, id="all")])
def test_node_cases(count, constant_operands):
    folders = random.Random(constant_operands).sample(NODE_CASES, count)
    assert check((path.name, stored_case(path, constant_operands)) for path in folders)["whole"] > 0.8


def test_own_cases():
    assert check((path.name, stored_case(path)) for path in OWN_CASES)["whole"] > 0.9


@pytest.mark.parametrize("count", [60, pytest.param(2000, marks=pytest.mark.full)])
def test_random_graphs(count):
    shares = check((f"seed {seed}", random_case(seed)) for seed in range(count))
    assert shares["whole"] > 0.5
    assert shares["part"] > 0.2

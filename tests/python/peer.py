"""ONNX Runtime as the reference, for single nodes and for real models."""

import numpy as np
import onnx
import onnxruntime
from helpers import assert_matches
from onnx import helper, numpy_helper

import blocq

onnxruntime.disable_telemetry_events()

# The positions of the data's zero point, the weight and the weight's zero point.
INTEGER_PRODUCTS = {
    "ConvInteger": (2, 1, 3),
    "DynamicQuantizeMatMul": (None, 1, 3),
    "MatMulInteger": (2, 1, 3),
    "MatMulIntegerToFloat": (4, 1, 5),
    "QGemm": (2, 3, 5),
    "QLinearConv": (2, 3, 5),
    "QLinearMatMul": (2, 3, 5),
}


def node_model(op, inputs, outputs=("y",), *, fed=(0,), declared=True, domain="", **attributes):
    """Returns a model of one node, and its feeds. Inputs not at the `fed` positions are constants."""
    names = ["" if value is None else f"x{i}" for i, value in enumerate(inputs)]
    arrays = {name: np.asarray(value) for name, value in zip(names, inputs, strict=True) if name}
    feeds = {names[i]: arrays[names[i]] for i in fed}
    graph = helper.make_graph(
        [helper.make_node(op, names, outputs, domain=domain, **attributes)],
        op,
        [
            helper.make_tensor_value_info(
                name, helper.np_dtype_to_tensor_dtype(value.dtype), value.shape if declared else None
            )
            for name, value in feeds.items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in outputs if name],
        [numpy_helper.from_array(value, name) for name, value in arrays.items() if name not in feeds],
    )
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, ir_version=10, opset_imports=opsets).SerializeToString(), feeds


def with_unsigned_weights(data):
    """Adds 128 to int8 weights and their zero points, since without VNNI uint8 x int8 saturates.

    ONNX Runtime's exact mode does the same, but as an optimization, so not when those are off.
    """
    model = onnx.load_from_string(data)
    signed = {
        tensor.name: tensor for tensor in model.graph.initializer if tensor.data_type == onnx.TensorProto.INT8
    }
    for index, node in enumerate(model.graph.node):
        if node.op_type not in INTEGER_PRODUCTS:
            continue
        inputs = dict(enumerate(node.input))
        data_zero_point, weight, zero_point = (inputs.get(i, "") for i in INTEGER_PRODUCTS[node.op_type])
        if data_zero_point in signed or weight not in signed or (zero_point and zero_point not in signed):
            continue
        for position in INTEGER_PRODUCTS[node.op_type][1:]:
            node.input.extend([""] * (position + 1 - len(node.input)))
            name = node.input[position]
            values = numpy_helper.to_array(signed[name]).astype(int) if name else 0
            node.input[position] = f"unsigned {index} {position}"
            model.graph.initializer.append(
                numpy_helper.from_array(np.asarray(values + 128, np.uint8), node.input[position])
            )
    return model.SerializeToString()


def run_peer(model, feeds):
    """Runs each node as it is written."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(with_unsigned_weights(model), options).run(None, feeds)


def exact_peer(model):
    """A session with the usual optimizations, whose 8-bit sums do not saturate."""
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.x64quantprecision", "1")
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def check_against_peer(model, feeds):
    """8-bit results may be one step off, where float error moves a value across a tie."""
    expected_outputs = run_peer(model, feeds)
    for offload in (True, False):
        outputs = blocq.Session(model, offload=offload).run(None, feeds)
        for actual, expected in zip(outputs, expected_outputs, strict=True):
            if expected.dtype in (np.int8, np.uint8):
                assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
                steps = np.abs(actual.astype(int) - expected)
                assert steps.max() <= 1 and np.count_nonzero(steps) <= 1 + steps.size // 50
            else:
                assert_matches(actual, expected)

"""Small models in the shapes of well-known networks, with random weights, in each quantized form.

model(name, form) gives ONNX bytes, and feeds(name) inputs for it. Every model has a symbolic batch axis, and
BERT a symbolic sequence axis too.
"""

import functools
import logging
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType

onnxruntime.disable_telemetry_events()

IMAGE_SIZE = 32
VOCABULARY, WIDTH, HEADS = 50, 32, 4


class Builder:
    """Makes a float graph whose activations stay near unit size."""

    def __init__(self):
        self.rng = np.random.default_rng(0)
        self.nodes, self.initializers, self.channels = [], [], {"input": 3}

    def constant(self, value, dtype=np.float32):
        name = f"constant_{len(self.initializers)}"
        self.initializers.append(numpy_helper.from_array(np.asarray(value, dtype), name))
        return name

    def integers(self, value):
        return self.constant(value, np.int64)

    def random(self, shape, deviation, mean=0):
        return self.constant(self.rng.normal(mean, deviation, shape))

    def node(self, op, *inputs, outputs=1, **attributes):
        name = f"{op}_{len(self.nodes)}"
        results = [f"{name}_output_{i}" for i in range(outputs)]
        self.nodes.append(helper.make_node(op, inputs, results, name, **attributes))
        if inputs[0] in self.channels:
            self.channels.update(dict.fromkeys(results, self.channels[inputs[0]] // outputs))
        return results[0] if outputs == 1 else results

    def activate(self, x, kind):
        if kind == "Relu6":
            return self.node("Clip", x, self.constant(0), self.constant(6))
        if kind == "SiLU":
            return self.node("Mul", x, self.node("Sigmoid", x))
        return self.node(kind, x) if kind else x

    def conv(self, x, channels, kernel=1, stride=1, activation=None, group=1):
        depth = self.channels[x] // group
        weight = self.random((channels, depth, kernel, kernel), (1.5 / depth) ** 0.5 / kernel)
        geometry = {"kernel_shape": [kernel] * 2, "strides": [stride] * 2, "pads": [kernel // 2] * 4}
        y = self.node("Conv", x, weight, self.random(channels, 0.1), group=group, **geometry)
        self.channels[y] = channels
        return self.activate(y, activation)

    def concat(self, *inputs):
        y = self.node("Concat", *inputs, axis=1)
        self.channels[y] = sum(self.channels[x] for x in inputs)
        return y

    def max_pool(self, x, kernel, stride):
        return self.node(
            "MaxPool", x, kernel_shape=[kernel] * 2, strides=[stride] * 2, pads=[kernel // 2] * 4
        )

    def classify(self, x):
        depth = self.channels[x]
        features = self.node("Flatten", self.node("GlobalAveragePool", x))
        return self.node(
            "Gemm", features, self.random((10, depth), depth**-0.5), self.random(10, 0.1), transB=1
        )

    def inverted_residual(self, x, channels, kernel, stride, activation, gate=None):
        wide = self.channels[x] * 3
        y = self.conv(self.conv(x, wide, activation=activation), wide, kernel, stride, activation, group=wide)
        if gate:
            squeezed = self.conv(self.node("ReduceMean", y, axes=[2, 3]), 8, activation=activation)
            y = self.node("Mul", y, self.conv(squeezed, wide, activation=gate))
        y = self.conv(y, channels)
        return self.node("Add", x, y) if stride == 1 and channels == self.channels[x] else y

    def dense(self, x, depth, width):
        product = self.node("MatMul", x, self.random((depth, width), depth**-0.5))
        return self.node("Add", self.random(width, 0.1), product)

    def layer_norm(self, x):
        centred = self.node("Sub", x, self.node("ReduceMean", x, axes=[-1]))
        variance = self.node("ReduceMean", self.node("Pow", centred, self.constant(2)), axes=[-1])
        normal = self.node("Div", centred, self.node("Sqrt", self.node("Add", variance, self.constant(1e-5))))
        return self.node("Add", self.node("Mul", normal, self.random(WIDTH, 0.1, 1)), self.random(WIDTH, 0.1))

    def gelu(self, x):
        gate = self.node(
            "Add", self.node("Erf", self.node("Div", x, self.constant(2**0.5))), self.constant(1)
        )
        return self.node("Mul", self.node("Mul", x, gate), self.constant(0.5))

    def attention(self, x, mask):
        def heads(permutation):
            split = self.node(
                "Reshape", self.dense(x, WIDTH, WIDTH), self.integers([0, 0, HEADS, WIDTH // HEADS])
            )
            return self.node("Transpose", split, perm=permutation)

        query, key, value = heads([0, 2, 1, 3]), heads([0, 2, 3, 1]), heads([0, 2, 1, 3])
        scores = self.node("Div", self.node("MatMul", query, key), self.constant((WIDTH // HEADS) ** 0.5))
        weights = self.node("Softmax", self.node("Add", scores, mask), axis=-1)
        context = self.node("Transpose", self.node("MatMul", weights, value), perm=[0, 2, 1, 3])
        return self.dense(self.node("Reshape", context, self.integers([0, 0, WIDTH])), WIDTH, WIDTH)


def resnet(b):
    x = b.max_pool(b.conv("input", 16, 7, 2, "Relu"), 3, 2)
    for channels, stride in [(16, 1), (32, 2), (32, 1)]:
        y = b.conv(b.conv(x, channels, 3, stride, "Relu"), channels, 3)
        x = b.node("Relu", b.node("Add", y, x if stride == 1 else b.conv(x, channels, 1, stride)))
    return b.classify(x)


def mobile_network(b, activation, blocks):
    x = b.conv("input", 8, 3, 2, activation)
    for block in blocks:
        x = b.inverted_residual(x, *block)
    return b.classify(b.conv(x, 48, activation=activation))


def mobilenet_v2(b):
    return mobile_network(b, "Relu6", [(8, 3, 1, "Relu6"), (16, 3, 2, "Relu6"), (16, 3, 1, "Relu6")])


def mobilenet_v3(b):
    blocks = [
        (8, 3, 1, "Relu"),
        (16, 5, 2, "HardSwish", "HardSigmoid"),
        (16, 3, 1, "HardSwish", "HardSigmoid"),
    ]
    return mobile_network(b, "HardSwish", blocks)


def efficientnet(b):
    return mobile_network(b, "SiLU", [(16, 5, 2, "SiLU", "Sigmoid"), (16, 3, 1, "SiLU", "Sigmoid")])


def yolo(b):
    left, right = b.node(
        "Split", b.conv(b.conv("input", 8, 3, 2, "SiLU"), 16, 3, 2, "SiLU"), outputs=2, axis=1
    )
    fine = b.conv(
        b.concat(left, right, b.node("Add", right, b.conv(right, 8, 3, 1, "SiLU"))), 16, activation="SiLU"
    )
    coarse = b.conv(fine, 16, 3, 2, "LeakyRelu")
    pooled = b.max_pool(coarse, 5, 1)
    coarse = b.conv(b.concat(coarse, pooled, b.max_pool(pooled, 5, 1)), 16, activation="SiLU")
    upsampled = b.node("Resize", coarse, "", b.constant([1, 1, 2, 2]), mode="nearest", nearest_mode="floor")
    scales = [b.conv(b.concat(upsampled, fine), 16, 3, 1, "SiLU"), coarse]
    heads = [b.node("Reshape", b.conv(x, 6), b.integers([0, 6, -1])) for x in scales]
    return b.node("Transpose", b.node("Sigmoid", b.node("Concat", *heads, axis=2)), perm=[0, 2, 1])


def bert(b):
    present = b.node("Cast", b.node("Unsqueeze", "attention_mask", b.integers([1, 2])), to=TensorProto.FLOAT)
    # Mild, because static quantization gives the masked scores one 8-bit range.
    mask = b.node("Mul", b.node("Sub", b.constant(1), present), b.constant(-8))
    words = b.node("Gather", b.random((VOCABULARY, WIDTH), 1), "input_ids")
    x = b.layer_norm(b.node("Add", words, b.node("Gather", b.random((2, WIDTH), 0.5), "attention_mask")))
    for _ in range(2):
        x = b.layer_norm(b.node("Add", b.attention(x, mask), x))
        x = b.layer_norm(b.node("Add", b.dense(b.gelu(b.dense(x, WIDTH, 64)), 64, WIDTH), x))
    return x


NETWORKS = {
    network.__name__: network for network in (resnet, mobilenet_v2, mobilenet_v3, efficientnet, yolo, bert)
}
# The four signedness mixes and "symmetric" are QDQ. "optimized" is "dynamic" as ONNX Runtime saves it.
FORMS = ("float", "u8s8", "s8s8", "u8u8", "s8u8", "symmetric", "qoperator", "dynamic", "optimized")
QUANTIZED_FORMS = FORMS[1:]


def feeds(name, batch=2, seed=1, tokens=12):
    rng = np.random.default_rng(seed)
    if name != "bert":
        return {"input": rng.normal(size=(batch, 3, IMAGE_SIZE, IMAGE_SIZE)).astype(np.float32)}
    lengths = rng.integers(tokens // 2, tokens + 1, (batch, 1))
    return {
        "input_ids": rng.integers(0, VOCABULARY, (batch, tokens)),
        "attention_mask": (np.arange(tokens) < lengths).astype(np.int64),
    }


def _float_model(name):
    b = Builder()
    NETWORKS[name](b)
    b.nodes[-1].output[0] = "output"
    value = helper.make_tensor_value_info
    if name == "bert":
        inputs = [value(key, TensorProto.INT64, ["batch", "tokens"]) for key in feeds(name)]
    else:
        inputs = [value("input", TensorProto.FLOAT, ["batch", 3, IMAGE_SIZE, IMAGE_SIZE])]
    graph = helper.make_graph(
        b.nodes, name, inputs, [value("output", TensorProto.FLOAT, None)], b.initializers
    )
    made = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    return onnx.shape_inference.infer_shapes(made).SerializeToString()


class _Calibration(quantization.CalibrationDataReader):
    def __init__(self, name):
        self.batches = iter([feeds(name, batch=16, seed=2)])

    def get_next(self):
        return next(self.batches, None)


def _with_unsigned_weights(signed):
    """ONNX Runtime's tools refuse s8u8, so this shifts the weights of an s8s8 model and their zero points."""
    made = onnx.load_from_string(signed)
    tensors = {tensor.name: tensor for tensor in made.graph.initializer}
    weights = [
        node for node in made.graph.node if node.op_type == "DequantizeLinear" and node.input[0] in tensors
    ]
    for key in {key for node in weights for key in node.input[::2]}:
        if tensors[key].data_type == TensorProto.INT8:
            shifted = numpy_helper.to_array(tensors[key]).view(np.uint8) ^ 128
            tensors[key].CopyFrom(numpy_helper.from_array(np.asarray(shifted, np.uint8), key))
    del made.graph.value_info[:]
    return made.SerializeToString()


def _save_optimized(data, target, level=onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = level
    options.optimized_model_filepath = str(target)
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    onnxruntime.InferenceSession(data, options, providers=["CPUExecutionProvider"])


def with_channels_last(data):
    """A quantized CNN as ONNX Runtime saves it after all its optimizations."""
    with tempfile.TemporaryDirectory() as folder:
        target = Path(folder, "saved.onnx")
        _save_optimized(data, target, onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL)
        assert b"channels_last" in target.read_bytes()
        return target.read_bytes()


def _write(name, form, source, target):
    if form == "optimized":
        _save_optimized(model(name, "dynamic"), target)
        return
    source.write_bytes(model(name, "float"))
    if form == "dynamic":
        quantization.quantize_dynamic(source, target, per_channel=name == "bert", weight_type=QuantType.QInt8)
        return
    quantization.quantize_static(
        source,
        target,
        _Calibration(name),
        quant_format=QuantFormat.QOperator if form == "qoperator" else QuantFormat.QDQ,
        per_channel=form != "u8u8",
        activation_type=QuantType.QInt8 if form in ("s8s8", "symmetric") else QuantType.QUInt8,
        weight_type=QuantType.QUInt8 if form == "u8u8" else QuantType.QInt8,
        extra_options={"ActivationSymmetric": form == "symmetric"},
    )


@functools.cache
def model(name, form):
    """The bytes of one of NETWORKS in one of FORMS."""
    assert form in FORMS
    if form == "float":
        return _float_model(name)
    if form == "s8u8":
        return _with_unsigned_weights(model(name, "s8s8"))
    logging.disable(logging.WARNING)  # The quantizer's advice to preprocess.
    try:
        with tempfile.TemporaryDirectory() as folder:
            target = Path(folder, "quantized.onnx")
            _write(name, form, Path(folder, "float.onnx"), target)
            return target.read_bytes()
    finally:
        logging.disable(logging.NOTSET)


def relative_error(actual, expected):
    """Whole networks are judged by this, because one-step rounding differences spread through them."""
    return float(np.linalg.norm(actual - expected) / np.linalg.norm(expected))

"""Runs a small graph against ONNX Runtime, and tells what it was rewritten to."""

import re

import numpy as np
from helpers import assert_matches, parse_model
from peer import run_peer

import blocq

_RNG = np.random.default_rng(0)
# Scales are powers of two, so float arithmetic on dequantized values is exact, and so must the results be.
PARAMETERS = {
    **{f"s{divisor}": np.float32(1 / divisor) for divisor in (1, 2, 4, 8, 16, 64)},
    "u0": np.uint8(0),
    "u7": np.uint8(7),
    "u128": np.uint8(128),
    "i0": np.int8(0),
    "i5": np.int8(5),
}


def floats(*shape):
    return _RNG.normal(size=shape).astype(np.float32)


def integers(dtype, *shape):
    limits = np.iinfo(np.int8 if dtype == np.int32 else dtype)
    return _RNG.integers(limits.min, limits.max + 1, shape).astype(dtype)


def scales(count):
    return (2.0 ** -(np.arange(count) % 3 + 6)).astype(np.float32)


def type_name(array):
    return {"float32": "float", "float64": "double"}.get(array.dtype.name, array.dtype.name)


def build(body, feeds, outputs="float y", opset=21, **constants):
    """Inputs declare their rank alone. In the body, Q and DQ stand for the quantization operators."""
    body = body.replace("= DQ", "= DequantizeLinear")
    body = re.sub(r"= Q\b", "= QuantizeLinear", body)
    inputs = [
        f"{type_name(x)}[{','.join('?' * x.ndim)}] {name}" if x.ndim else f"{type_name(x)} {name}"
        for name, x in feeds.items()
    ]
    results = [output.replace(" ", "[] ") for output in outputs.split(", ")]
    return parse_model(
        f"g ({', '.join(inputs)}) => ({', '.join(results)}) {{ {body} }}", opset, **PARAMETERS, **constants
    )


class Checked:
    """A graph whose results were the reference's, offloaded and not."""

    def __init__(self, body, feeds, outputs="float y", expected=None, **constants):
        model = build(body, feeds, outputs, **constants)
        expected = expected or run_peer(model, feeds)
        for offload in (False, True):
            session = blocq.Session(model, offload=offload)
            for actual, wanted in zip(session.run(None, feeds), expected, strict=True):
                assert_matches(actual, wanted)
        self.report = session.explain({name: x.shape for name, x in feeds.items()})
        self.layers = self.report["layers"]
        self.ops = [layer["op"].removeprefix("Fused") for layer in self.layers]

    def node(self, op):
        """The report on the first source node of a type."""
        return next(node for node in self.report["nodes"] if node["op"] == op)

    def sources(self, layer):
        return [self.report["nodes"][index]["op"] for index in self.layers[layer]["sources"]]

"""Sessions of ONNX Runtime with Blocq's plugin, and what the plugin's tests share."""

import json
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime
from helpers import parse_model

import onnxruntime_ep_blocq as plugin

NAME = plugin.get_ep_name()
RNG = np.random.default_rng(0)
WEIGHT = RNG.integers(-128, 128, (16, 16), np.int8)
BYTES = RNG.integers(0, 256, (3, 16), np.uint8)
QUANTIZATION = {"w": WEIGHT, "s": np.float32(1 / 64), "u": np.uint8(128), "i": np.int8(0)}
DENSE = parse_model("g (uint8[n, c] x) => (int32[n, 16] y) { [dense] y = MatMulInteger(x, w) }", w=WEIGHT)
# Copies a float tensor, and only the host has it.
HOST_COPY = "com.microsoft.SampleOp"


def host_options(options=None, log_level=4):
    options = options or onnxruntime.SessionOptions()
    options.log_severity_level = log_level
    options.intra_op_num_threads = options.intra_op_num_threads or 1
    return options


def load(model, options=None, log_level=4, **provider_options):
    options = host_options(options, log_level)
    plugin.configure(options, **provider_options)
    return onnxruntime.InferenceSession(model, options, enable_fallback=False)


def trace(model, use, options=None, **provider_options):
    """Returns `use(session)` and what ran in it: "Blocq" for each fused node, else the host's operator."""
    options = host_options(options)
    options.enable_profiling = True
    with tempfile.TemporaryDirectory() as folder:
        options.profile_file_prefix = f"{folder}/profile"
        session = load(model, options, **provider_options)
        result = use(session)
        events = [event.get("args", {}) for event in json.loads(Path(session.end_profiling()).read_text())]
    steps = [event for event in events if "provider" in event]
    return result, ["Blocq" if step["provider"] == NAME else step["op_name"] for step in steps]


def traced(model, feeds, options=None, **provider_options):
    """Returns the outputs of one run, and what ran."""
    return trace(model, lambda session: session.run(None, feeds), options, **provider_options)

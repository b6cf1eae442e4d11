"""However far apart a layer's scales are, a result past the output's range saturates to its own end."""

import numpy as np
import pytest
from helpers import parse_model

import blocq

CHANNELS = 32
# Name: the operator, and the shapes of its data and weight. Each gives one sum per channel.
LAYERS = {
    "conv": ("Conv", (1, 16, 1, 1), (CHANNELS, 16, 1, 1)),
    "depthwise": (f"Conv<group = {CHANNELS}>", (1, CHANNELS, 3, 3), (CHANNELS, 1, 3, 3)),
    "dense": ("Gemm<transB = 1>", (1, 16), (CHANNELS, 16)),
}
# The data's, the weight's and the output's.
SCALES = [(1, 1, 1e-35), (1e-3, 1e-3, 2e-38), (1e15, 1e13, 1e-10), (1e30, 1e-20, 1e-11), (1e-15, 1e-15, 1e30)]


@pytest.mark.parametrize("options", [{}, {"int8_kernels": "dnnl"}, {"offload": False}], ids=str)
@pytest.mark.parametrize("at_run_time", [False, True], ids=["constant scale", "fed scale"])
@pytest.mark.parametrize(("op", "data_shape", "weight_shape"), LAYERS.values(), ids=LAYERS)
def test_a_result_saturates_to_its_own_end(rng, op, data_shape, weight_shape, at_run_time, options):
    x = np.full(data_shape, 200, np.uint8)
    w = rng.integers(-100, 101, weight_shape, np.int8)
    w[:2] = 0
    sums = 200 * w.reshape(CHANNELS, -1).sum(axis=1)
    # It has the sum's opposite sign, and outweighs it in every other channel. Channel 0 is exactly 0.
    bias = -sums * np.resize([0.5, 2], CHANNELS)
    bias[1] = -1000
    graph = f"""g (uint8{list(data_shape)} x {", float xs" * at_run_time}) => (uint8[?] y) {{
        xf = DequantizeLinear(x, xs)  wf = DequantizeLinear(w, ws)
        t = {op}(xf, wf, b)
        y = QuantizeLinear(t, ys, z)
    }}"""
    for xs, ws, ys in np.float32(SCALES):
        unit = float(xs) * float(ws)
        scale = {"xs": np.array(xs)}
        constants = {"w": w, "ws": ws, "ys": ys, "z": np.uint8(77), "b": np.float32(bias * unit)}
        session = blocq.Session(parse_model(graph, **constants, **({} if at_run_time else scale)), **options)
        (y,) = session.run(None, {"x": x, **(scale if at_run_time else {})})
        expected = np.clip(np.rint((sums + bias) * unit / float(ys)) + 77, 0, 255)
        np.testing.assert_array_equal(y.ravel(), expected, err_msg=f"scales {xs}, {ws}, {ys}")

"""Attention alone, with the heads of Whisper-tiny's encoder, in each form that models have it."""

import time
from dataclasses import dataclass

import numpy as np
import onnx.parser

import blocq
from bench.whole_model.engines import Feeds
from bench.whole_model.worker import memory_mib
from tools.project import DevError

HEADS, FEATURES = 6, 64
CHECKED_QUERIES = 16


def rounded(name: str, scale: str) -> str:
    return f"""{name}_q = QuantizeLinear({name}, {scale}, zero)
               {name}_r = DequantizeLinear({name}_q, {scale}, zero)"""


@dataclass(frozen=True)
class Form:
    # From q, k and v to y.
    body: str
    # The allowed error, relative to the result's norm.
    tolerance: float = 1e-5
    causal: bool = False


KEYS = "t = Transpose<perm = [0, 1, 3, 2]>"
FORMS = {
    "float": Form(f"{KEYS}(k) m = MatMul(q, t) s = Mul(m, scale) p = Softmax(s) y = MatMul(p, v)"),
    "operator": Form("y = Attention(q, k, v)"),
    "operator, causal": Form("y = Attention<is_causal = 1>(q, k, v)", causal=True),
    "8-bit Q and K": Form(
        f"""{rounded("q", "step")} {rounded("k", "step")} {KEYS}(k_r) m = MatMul(q_r, t) s = Mul(m, scale)
            p = Softmax(s) y = MatMul(p, v)""",
        0.05,
    ),
    "all 8-bit": Form(
        f"""{rounded("q", "step")} {rounded("k", "step")} {rounded("v", "step")} {KEYS}(k_r)
            m = MatMul(q_r, t) s = Mul(m, scale) p = Softmax(s)
            {rounded("p", "weight_step")} y = MatMul(p_r, v_r)""",
        0.1,
    ),
}


def model_of(form: Form, tokens: int) -> bytes:
    tensor = f"float[1, {HEADS}, {tokens}, {FEATURES}]"
    text = f"""<ir_version: 10, opset_import: ["" : 23]>
        attention ({tensor} q, {tensor} k, {tensor} v) => ({tensor} y)
        <float scale = {{{FEATURES**-0.5}}}, float step = {{0.008}}, float weight_step = {{{0.04 / tokens}}},
         int8 zero = {{0}}> {{ {form.body} }}"""
    model: bytes = onnx.parser.parse_model(text).SerializeToString()
    return model


def check(form: Form, feeds: Feeds, result: np.ndarray) -> None:
    """The last queries, against NumPy in float64."""
    q, k, v = (feeds[name].astype(float) for name in "qkv")
    weights = np.exp(q[:, :, -CHECKED_QUERIES:] @ k.swapaxes(2, 3) / FEATURES**0.5)
    if form.causal:
        weights = np.tril(weights, k.shape[2] - CHECKED_QUERIES)
    expected = weights / weights.sum(axis=-1, keepdims=True) @ v
    error = np.linalg.norm(result[:, :, -CHECKED_QUERIES:] - expected) / np.linalg.norm(expected)
    if not error <= form.tolerance:
        raise DevError(f"attention is wrong: its error is {error:.3g}, and {form.tolerance:.3g} is allowed")


def measure(name: str, tokens: int, seconds: float) -> tuple[list[float], float]:
    """In a new process: each call's time on one thread, and the MiB that the peak rose by over the inputs."""
    random = np.random.default_rng(0)
    feeds = {x: 2 * random.random((1, HEADS, tokens, FEATURES), np.float32) - 1 for x in "qkv"}
    before = memory_mib("VmRSS")
    session = blocq.Session(model_of(FORMS[name], tokens), threads=1)
    (result,) = session.run(None, feeds)
    growth = memory_mib("VmHWM") - before
    check(FORMS[name], feeds, result)
    times: list[float] = []
    while sum(times) < seconds:
        start = time.perf_counter()
        session.run(None, feeds)
        times.append(time.perf_counter() - start)
    return times, growth

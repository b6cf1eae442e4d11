"""`blocq compare` and Session.compare."""

import json

import numpy as np
import pytest
import zoo
from helpers import CASES, DIGIT_IMAGES, DIGITS, parse_model, run_blocq

import blocq


def test_python_returns_what_the_program_prints():
    printed = json.loads(run_blocq("compare", DIGITS, "--input", DIGIT_IMAGES, "--json").stdout)
    assert printed == blocq.Session(DIGITS).compare({"input": np.load(DIGIT_IMAGES)})
    assert printed["within_contract"]
    assert len(printed["layers"]) > 2


def test_a_layer_that_saturates_elsewhere_is_flagged():
    case = CASES / "valid" / "conv_u8s8_extreme_products"
    text = run_blocq(
        "compare", case / "model.onnx", "--input", case / "test_data_set_0" / "input_0.pb"
    ).stdout
    assert "1 layer would saturate" in text
    assert "made up" not in text


def test_nothing_to_compare_is_said():
    assert "Nothing is offloaded" in run_blocq("compare", DIGITS, "--no-offload").stdout


def test_the_coarsely_quantized_layer_ranks_first(file_of, rng):
    first, second = rng.uniform(-1, 1, (2, 32, 32)).astype(np.float32)
    original = parse_model(
        "g (float[8, 32] x) => (float[8, 32] a, float[8, 32] b) { a = MatMul(x, v)  b = MatMul(x, w) }",
        v=first,
        w=second,
    )
    quantized = parse_model(
        """g (float[8, 32] x) => (float[8, 32] a, float[8, 32] b) {
            q = QuantizeLinear(x, step, zero)
            d = DequantizeLinear(q, step, zero)
            v = DequantizeLinear(qv, small)
            w = DequantizeLinear(qw, large)
            [fine] a = MatMul(d, v)
            [coarse] b = MatMul(d, w)
        }""",
        step=np.float32(1 / 32),
        zero=np.uint8(128),
        small=np.float32(1 / 127),
        large=np.float32(1 / 8),
        qv=np.rint(first * 127).astype(np.int8),
        qw=np.rint(second * 8).astype(np.int8),
    )
    text = run_blocq("compare", file_of(quantized), "--float", file_of(original, "float.onnx")).stdout
    ranking = text.split("largest first:\n")[1].splitlines()[1:3]
    assert [line.split()[-1] for line in ranking] == ["coarse", "fine"]

    feeds = {"x": rng.normal(size=(8, 32)).astype(np.float32)}
    worst = blocq.Session(quantized).compare(feeds, float_model=original)["quantization_errors"][0]
    expected = np.linalg.norm(np.rint(second * 8) / 8 - second) / np.linalg.norm(second)
    assert worst["name"] == "coarse"
    assert abs(worst["weight_error"] - expected) < 1e-4


@pytest.mark.parametrize(("network", "form"), [("efficientnet", "qoperator"), ("bert", "dynamic")])
def test_every_layer_is_paired_though_renamed_or_merged(network, form):
    session = blocq.Session(zoo.model(network, form))
    result = session.compare(zoo.feeds(network), float_model=zoo.model(network, "float"))
    assert result["within_contract"]
    layers = [
        node
        for node in session.explain()["nodes"]
        if node["op"].startswith(("QLinearConv", "QGemm", "MatMulInteger"))
    ]
    assert sorted(layer["name"] for layer in result["quantization_errors"]) == sorted(
        node["name"] for node in layers
    )


def test_a_layer_that_smoothquant_rescaled_is_judged_as_it_runs(rng):
    ranges = np.exp(rng.uniform(-2, 2, 24)).astype(np.float32)
    x = rng.uniform(-1, 1, (8, 24)).astype(np.float32) * ranges
    weight = rng.uniform(-1, 1, (24, 256)).astype(np.float32)
    smoothed, step = weight * ranges[:, None], np.float32(1 / 127)
    scale = np.abs(smoothed).max() / 127
    codes = np.rint(smoothed / scale)
    original = parse_model("g (float[8, 24] x) => (float[8, 256] y) { y = MatMul(x, w) }", w=weight)
    quantized = parse_model(
        """g (float[8, 24] x) => (float[8, 256] y) {
            m = Mul(x, inverse)  q = QuantizeLinear(m, step, zero)  d = DequantizeLinear(q, step, zero)
            w = DequantizeLinear(codes, scale)  y = MatMul(d, w)
        }""",
        inverse=1 / ranges,
        step=step,
        zero=np.int8(0),
        scale=scale,
        codes=codes.astype(np.int8),
    )
    (layer,) = blocq.Session(quantized).compare({"x": x}, float_model=original)["quantization_errors"]
    product = (np.rint(x / ranges / step) * step) @ (codes * scale)
    # The channels' scales are estimated from the rounded weights.
    assert layer["error"] == pytest.approx(zoo.relative_error(product, x @ weight), rel=0.1)
    assert layer["weight_error"] == pytest.approx(zoo.relative_error(codes * scale, smoothed), rel=0.1)


def test_a_float_model_of_another_network_is_refused():
    with pytest.raises(blocq.Error, match="not the same network"):
        blocq.Session(zoo.model("resnet", "u8s8")).compare(
            zoo.feeds("yolo"), float_model=zoo.model("yolo", "float")
        )

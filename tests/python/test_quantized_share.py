"""`explain` says which layers multiply integers, and why the others don't."""

import numpy as np
import pytest
import zoo
from helpers import DIGITS, parse_model, run_blocq

import blocq

# For each row of x, the layers do 8 x 16, 16 x 4 and 4 x 2 MACs, and the last n x 2.
MIXED = parse_model(
    """g (float[n, 8] x) => (float[n, n] y) {
        q = QuantizeLinear(x, s)  d = DequantizeLinear(q, s)  uf = DequantizeLinear(u, s)
        [quantized] a = MatMul(d, uf)
        vf = DequantizeLinear(v, s)
        [weight_only] b = MatMul(a, vf)
        [plain] c = MatMul(b, w)
        t = Transpose(c)
        [square] y = MatMul(c, t)
    }""",
    s=np.float32(0.5),
    u=np.ones((8, 16), np.int8),
    v=np.ones((16, 4), np.int8),
    w=np.ones((4, 2), np.float32),
)
DEEP = parse_model(
    """g (uint8[1, k] a, uint8[k, 1] b) => (float[1, 1] y) {
        af = DequantizeLinear(a, one)  bf = DequantizeLinear(b, one)
        [deep] y = MatMul(af, bf)
    }""",
    one=np.float32(1),
)


def products(report):
    return {
        layer["name"]: (layer["arithmetic"], layer["float_reason"])
        for layer in report["layers"]
        if layer["arithmetic"]
    }


@pytest.mark.parametrize("offload", [True, False])
def test_each_layer_has_its_arithmetic_and_its_reason(offload):
    report = blocq.Session(MIXED, offload=offload).explain({"x": [3, 8]})
    assert report["quantized_mac_share"] == 128 / (128 + 64 + 8 + 6)
    assert products(report) == {
        "quantized": ("int8", ""),
        "weight_only": ("float32", "its data is not quantized"),
        "plain": ("float32", "the model does not quantize its operands"),
        "square": ("float32", "the model does not quantize its operands"),
    }


@pytest.mark.parametrize("form", zoo.FORMS)
def test_a_cnn_is_all_float_or_nearly_all_quantized(form):
    report = blocq.Session(zoo.model("resnet", form)).explain()
    assert report["offloaded_mac_share"] == 1
    assert report["quantized_mac_share"] == pytest.approx(0 if form == "float" else 1, abs=1e-3)


def test_a_requirement_lists_the_layers_in_float():
    blocq.Session(DIGITS, require_quantized=1)
    blocq.Session(MIXED, require_quantized=0.63)
    with pytest.raises(blocq.Error, match="0.64 of the MACs must be quantized") as refusal:
        blocq.Session(MIXED, require_quantized=0.64)
    listed = str(refusal.value).splitlines()[1:]
    assert [line.split("'")[1] for line in listed] == ["weight_only", "plain", "square"]
    assert listed[0].endswith("64 MACs in float32): its data is not quantized")


def test_the_flag_goes_by_the_given_shapes(file_of):
    path = file_of(MIXED)
    run_blocq("explain", path, "--require-quantized", "0.6")
    assert (
        "square"
        in run_blocq("explain", path, "--require-quantized", "0.6", "--shape", "x=9x8", status=1).stderr
    )
    assert "weight_only" in run_blocq("bench", path, "--require-quantized", "0.9", status=1).stderr


@pytest.mark.parametrize("share", [-0.1, 90, float("nan")])
def test_a_share_out_of_range_is_refused(share):
    with pytest.raises(blocq.Error, match="require_quantized is .* but must be from 0 to 1"):
        blocq.Session(DIGITS, require_quantized=share)


def test_a_product_too_deep_for_any_kernel_is_placed_on_the_fallback():
    # 33,025 products of 255 x 255 are the most that fit int32.
    for depth, placement, arithmetic in (33_025, "offloaded", "int8"), (33_026, "fallback", "float64"):
        feeds = {"a": np.full((1, depth), 255, np.uint8), "b": np.full((depth, 1), 255, np.uint8)}
        session = blocq.Session(DEEP)
        assert session.run(None, feeds)[0] == pytest.approx(depth * 255 * 255, rel=1e-6)
        report = session.explain({name: array.shape for name, array in feeds.items()})
        (node,) = (node for node in report["nodes"] if node["name"] == "deep")
        assert (node["placement"], products(report)["deep"][0]) == (placement, arithmetic)
        assert report["offloaded_mac_share"] == report["quantized_mac_share"] == (placement == "offloaded")
    with pytest.raises(blocq.Error, match="'deep'.*offloading is required.*may not fit int32"):
        blocq.Session(DEEP, require_offload=True).run(None, feeds)

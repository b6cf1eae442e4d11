"""Models in float16 and bfloat16 are offloaded, and computed in float32."""

import ml_dtypes
import numpy as np
import onnx
import pytest
import zoo
from helpers import parse_model, slow_kernels
from onnx import helper, numpy_helper
from peer import run_peer

import blocq

halves = pytest.mark.parametrize("half", [np.dtype(np.float16), np.dtype(ml_dtypes.bfloat16)], ids=str)


def retyped(data, old, new):
    """The model with all its tensors of one floating type in another."""
    model = onnx.load_from_string(data)
    old_code, new_code = (helper.np_dtype_to_tensor_dtype(np.dtype(dtype)) for dtype in (old, new))
    attributes = [attribute for node in model.graph.node for attribute in node.attribute]
    # These are float32 whatever the data is.
    scales = {name for node in model.graph.node if node.op_type == "Resize" for name in node.input[1:]}
    for tensor in [*model.graph.initializer, *(attribute.t for attribute in attributes)]:
        if tensor.data_type == old_code and tensor.name not in scales:
            limit = float(ml_dtypes.finfo(new).max)
            values = np.clip(numpy_helper.to_array(tensor).astype(np.float64), -limit, limit)
            tensor.CopyFrom(numpy_helper.from_array(np.asarray(values).astype(new), tensor.name))
    for attribute in attributes:
        if attribute.name == "to" and attribute.i == old_code:
            attribute.i = new_code
    for value in [*model.graph.input, *model.graph.output, *model.graph.value_info]:
        if value.type.tensor_type.elem_type == old_code:
            value.type.tensor_type.elem_type = new_code
    return model.SerializeToString()


def assert_rounded_once(actual, exact, half):
    """Half a step of the narrow type, beside the contract's allowance for float32."""
    assert actual.dtype == half
    step = float(ml_dtypes.finfo(half).eps)
    np.testing.assert_allclose(
        actual.astype(np.float64), exact, rtol=step / 2, atol=1e-5 * np.abs(exact).max()
    )


@halves
@pytest.mark.parametrize("name", zoo.NETWORKS)
def test_small_networks_are_offloaded_and_as_exact_as_their_type(name, half):
    model = retyped(zoo.model(name, "float"), np.float32, half)
    feeds = {key: x.astype(half) if x.dtype == np.float32 else x for key, x in zoo.feeds(name).items()}
    session = blocq.Session(model, require_offload=True)
    report = session.explain({key: x.shape for key, x in feeds.items()})
    assert report["offloaded_mac_share"] == 1 and slow_kernels(report) == []
    assert {layer["arithmetic"] for layer in report["layers"]} == {"", "float32"}

    wide_feeds = {key: x.astype(np.float32) if x.dtype == half else x for key, x in feeds.items()}
    (expected,), (actual,) = run_peer(retyped(model, half, np.float32), wide_feeds), session.run(None, feeds)
    if name == "bert":
        # Its embeddings are added and normalized in the narrow type, before the first dense layer.
        assert zoo.relative_error(actual.astype(np.float32), expected) < 2 * float(ml_dtypes.finfo(half).eps)
    else:
        assert_rounded_once(actual, expected, half)
    np.testing.assert_array_equal(blocq.Session(session.serialize()).run(None, feeds)[0], actual)


@halves
def test_a_layer_is_rounded_where_it_is_an_output_but_not_on_its_way_to_the_next(rng, half):
    x, w = rng.standard_normal((2, 16, 16)).astype(half)
    model = parse_model(
        f"""g ({half}[16, 16] x) => ({half}[16, 16] a, {half}[16, 16] y) {{
            a = MatMul(x, w)  r = Relu(a)  y = Gemm<transB = 1>(r, w) }}""",
        w=w,
    )
    session = blocq.Session(model)
    assert {node["placement"] for node in session.explain()["nodes"]} == {"offloaded"}
    a, y = session.run(None, {"x": x})
    x, w = x.astype(np.float64), w.astype(np.float64)
    assert_rounded_once(a, x @ w, half)
    assert_rounded_once(y, np.maximum(x @ w, 0) @ w.T, half)


@pytest.mark.parametrize("cast", ["Cast<to = 10>(x)", "CastLike(x, a)"])
def test_a_cast_in_the_model_still_rounds(cast):
    model = parse_model(
        f"""g (float[1, 2] x, float16[1, 2] h) => (float16[1, 1] y) {{
            a = MatMul(h, w)  n = {cast}  s = Mul(n, a)  y = MatMul(s, w) }}""",
        w=np.float16([[1024], [-1024]]),
    )
    feeds = {"x": np.float32([[1 + 2**-12, 1]]), "h": np.float16([[2**-10, 0]])}
    assert blocq.Session(model).run(None, feeds)[0].tolist() == [[0]]


def test_operators_that_depend_on_the_type_get_the_rounded_value():
    model = parse_model(
        """g (float16[1, 2] x) => (uint16[1, 1] bits, bool[1, 1] same, float16[1, 1] y) {
            a = MatMul(x, w)  bits = BitCast<to = 4>(a)  same = Equal(a, one)
            y = If(same) <then_branch = t () => (float16[1, 1] kept) { kept = Identity(a) },
                          else_branch = e () => (float16[1, 1] flipped) { flipped = Neg(a) }> }""",
        opset=26,
        w=np.float16([[1], [2**-12]]),
        one=np.float16(1),
    )
    outputs = blocq.Session(model).run(None, {"x": np.float16([[1, 1]])})
    assert [output.item() for output in outputs] == [0x3C00, True, 1]


def test_a_quantized_layer_with_float16_scales_multiplies_bytes(rng):
    x, w = rng.integers(0, 256, (4, 32), np.uint8), rng.integers(-127, 128, (32, 8), np.int8)
    model = parse_model(
        """g (uint8[4, 32] x) => (float16[4, 8] y) {
            a = DequantizeLinear(x, s)  b = DequantizeLinear(w, s)  y = MatMul(a, b) }""",
        w=w,
        s=np.float16(0.01),
    )
    session = blocq.Session(model, require_quantized=1)
    exact = x.astype(np.float64) @ w * float(np.float16(0.01)) ** 2
    assert_rounded_once(session.run(None, {"x": x})[0], exact, np.float16)

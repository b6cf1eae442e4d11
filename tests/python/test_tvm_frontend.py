"""The operators that blocq.tvm.from_onnx adds to TVM's frontend, against ONNX Runtime."""

import re

import ml_dtypes
import numpy as np
import onnx
import pytest
from helpers import assert_matches, parse_model
from peer import run_peer
from tvm import relax
from tvm_helpers import codegen, partition, run

import blocq.tvm

_rng = np.random.default_rng(0)
INITIALIZERS = {
    "s": np.float32(0.0213),
    "t": np.float32(0.1371),
    "step": np.float32(1 / 256),
    "z": np.uint8(119),
    "matrix": _rng.integers(0, 256, (4, 4), np.uint8),
    "kernel": _rng.integers(0, 256, (4, 4, 2, 2), np.uint8),
    "scales": np.float32([0.0011, 0.0023, 0.0017, 0.0031]),
    "zeros": np.uint8([100, 128, 3, 250]),
    "sums": np.int32([500, -900, 0, 77]),
    "floats": _rng.normal(size=4).astype(np.float32),
    "mask": np.array([True, False, False, True]),
    "rows": np.int64([-1, 4]),
}
# Each reads x, of type float and shape [2, 4, 4, 4], or q, which is x quantized.
NODES = [
    ("uint8", "QLinearConv<pads = [1, 0, 0, 1]>(q, s, z, kernel, scales, z, t, z, sums)"),
    ("int32", 'ConvInteger<auto_pad = "SAME_UPPER">(q, kernel, z, z)'),
    ("uint8", "QLinearMatMul(q, s, z, matrix, scales, zeros, s, z)"),
    ("uint8", "com.microsoft.QGemm<transB = 1, alpha = 0.5>(flat, s, z, matrix, scales, zeros, sums, s, z)"),
    ("float", "com.microsoft.QGemm(flat, s, z, matrix, scales, zeros)"),
    ("uint8", "com.microsoft.QLinearAdd(q, s, z, matrix, s, z, t, z)"),
    ("uint8", "com.microsoft.QLinearMul(q, s, z, matrix, s, z, t, z)"),
    ("uint8", "com.microsoft.QLinearSigmoid(q, s, z, s, z)"),
    ("uint8", "com.microsoft.QLinearLeakyRelu<alpha = 0.3>(q, s, z, t, z)"),
    ("uint8", "com.microsoft.QLinearSoftmax<axis = 1, opset = 13>(q, s, z, step, z)"),
    ("uint8", "com.microsoft.QLinearConcat<axis = 1>(t, z, q, s, z, q, t, z)"),
    ("uint8", "com.microsoft.QLinearWhere(mask, q, s, z, matrix, t, z, t, z)"),
    ("uint8", "com.microsoft.QLinearAveragePool<kernel_shape = [2, 3], channels_last = 1>(q, t, z, s, z)"),
    ("uint8", "com.microsoft.QLinearGlobalAveragePool<channels_last = 1>(q, t, z, s, z)"),
    ("float", "com.microsoft.DynamicQuantizeMatMul(x, matrix, scales, zeros, floats)"),
    ("float", "com.microsoft.MatMulIntegerToFloat(q, matrix, s, scales, z, zeros)"),
    ("float", "com.microsoft.FusedMatMul<transA = 1, alpha = 0.5>(x, x)"),
    ("float", "com.microsoft.FusedMatMul<transBatchA = 1, transBatchB = 1, transB = 1>(x, x)"),
    ("float", "com.microsoft.QuickGelu(x)"),
]


def model_with(node, result_type="uint8"):
    shape = "?, ?" if "flat" in node else "?, ?, ?, ?"
    graph = f"""model (float[2, 4, 4, 4] x) => ({result_type}[{shape}] y) {{
        q = QuantizeLinear(x, s, z)
        flat = Reshape(q, rows)
        y = {node}
    }}"""
    return parse_model(graph, **INITIALIZERS)


@pytest.mark.parametrize(("result_type", "node"), NODES)
def test_an_added_operator_gives_what_onnx_runtime_gives(result_type, node, rng):
    data, x = model_with(node, result_type), rng.normal(size=(2, 4, 4, 4)).astype(np.float32)
    model = onnx.load_from_string(data)
    (actual,) = run(codegen(partition(blocq.tvm.from_onnx(model))), x)
    assert_matches(actual, run_peer(data, {"x": x})[0])
    assert model.SerializeToString() == data


@pytest.mark.parametrize("declared", ["float", "float[4, 4]", "float[1, 2, 4, 4, 4]"])
@pytest.mark.parametrize("in_branch", [False, True])
def test_ranks_are_worked_out_and_not_taken_from_the_model(declared, in_branch, rng):
    nodes = f"""<{declared} r, uint8[2] zero, float[4, 4] scale> {{
        r = com.microsoft.QuickGelu<alpha = 0.0>(x)
        product = com.microsoft.FusedMatMul<transA = 1>(r, x)
        zero = Identity(z)  scale = Identity(scales)
        q = QuantizeLinear(product, t, z)
        y = QLinearMatMul(q, t, zero, matrix, scale, zeros, t, z) }}"""
    if in_branch:
        nodes = f"""{{ out = If(flag) <then_branch = a () => (uint8[] y) {nodes},
            else_branch = b () => (uint8[] other) {{ other = QuantizeLinear(x, t, z) }}> }}"""
    head = f"model (float[2, 4, 4, 4] x, bool flag) => (uint8[] {'out' if in_branch else 'y'})"
    x, flag = rng.integers(-2, 3, (2, 4, 4, 4)).astype(np.float32), np.array(True)
    stale = onnx.load_from_string(parse_model(head + nodes, **INITIALIZERS))
    plain = parse_model(head + re.sub(r"<float.*? scale>", "", nodes), **INITIALIZERS)
    (actual,) = run(codegen(partition(blocq.tvm.from_onnx(stale))), x, flag)
    assert_matches(actual, run_peer(plain, {"x": x, "flag": flag})[0])


def test_the_arguments_of_tvms_frontend_apply(rng):
    data = parse_model(
        "m (float[] x) => (float[] y) { y = com.microsoft.FusedMatMul<transB = 1>(x, w) }",
        w=np.eye(4, k=1, dtype=np.float32),
    )
    mod = blocq.tvm.from_onnx(onnx.load_from_string(data), {"x": [3, 4]}, keep_params_in_input=True)
    x, w = rng.normal(size=(3, 4)).astype(np.float32), rng.normal(size=(4, 4)).astype(np.float32)
    assert_matches(run(relax.frontend.detach_params(mod)[0], x, w)[0], x @ w.T)


def test_a_form_that_cannot_be_imported_is_refused_by_name():
    model = onnx.load_from_string(
        model_with("com.microsoft.QLinearSoftmax<axis = 1, opset = 11>(q, s, z, s, z)")
    )
    with pytest.raises(blocq.Error, match=r"node 'y' \(QLinearSoftmax\): its opset"):
        blocq.tvm.from_onnx(model)


@pytest.mark.parametrize(
    ("inputs", "nodes", "layout"),
    [
        (64, "y = com.microsoft.MatMulNBits<K = 64, N = 20, block_size = 16>(x, packed, scales)", "4bit/16"),
        (
            50,
            "y = com.microsoft.MatMulNBits<K = 50, N = 20, block_size = 16>"
            '(x, packed, scales, zeros, "", bias)',
            "4bit/16",
        ),
        (
            100,
            "y = com.microsoft.MatMulNBits<K = 100, N = 20, block_size = 32, bits = 2>(x, packed, scales)",
            "2bit/32",
        ),
        (
            64,
            "y = com.microsoft.MatMulNBits<K = 64, N = 20, block_size = 16>(x, packed, scales, scales)",
            None,
        ),
        (
            50,
            "w = DequantizeLinear<axis = 0, block_size = 16>(nibbles, columns)  y = MatMul(x, w)",
            "4bit/16",
        ),
    ],
)
def test_a_block_quantized_dense_keeps_its_width(inputs, nodes, layout, rng):
    scales = rng.uniform(0.01, 0.1, (20, 4)).astype(np.float32)
    weights = {
        "packed": rng.integers(0, 256, (20, 4, 8), np.uint8),
        "scales": scales,
        "zeros": rng.integers(0, 256, (20, 2), np.uint8),
        "bias": scales[:, 0].copy(),
        "nibbles": rng.integers(-8, 8, (50, 20)).astype(ml_dtypes.int4),
        "columns": scales.T.copy(),
    }
    data = parse_model(f"m (float[3, {inputs}] x) => (float[3, 20] y) {{ {nodes} }}", **weights)
    x, mod = rng.normal(size=(3, inputs)).astype(np.float32), blocq.tvm.from_onnx(onnx.load_from_string(data))
    compiled = codegen(partition(mod))
    for module in (mod, compiled):
        assert_matches(run(module, x)[0], run_peer(data, {"x": x})[0])
    (report,) = blocq.tvm.explain(compiled).values()
    assert [layer["op"] for layer in report["layers"]] == ["FusedBlockDense" if layout else "FusedDense"]
    assert not layout or report["weights"][0]["layout"].endswith(layout)

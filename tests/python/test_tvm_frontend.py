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
    "square": _rng.normal(size=(4, 4)).astype(np.float32),
    "filters": _rng.normal(size=(4, 4, 2, 2)).astype(np.float32),
    "pads": np.int64([1, 0, 0, 1]),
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
    ("uint8", "com.microsoft.QLinearSoftmax<axis = 1, opset = 11>(q, s, z, step, z)"),
    ("uint8", "com.microsoft.QLinearConv<channels_last = 1>(q, s, z, kernel, scales, z, t, z, sums)"),
    (
        "uint8",
        "com.microsoft.QLinearAveragePool<kernel_shape = [3, 3], strides = [2, 2], ceil_mode = 1, "
        "count_include_pad = 1>(q, t, z, s, z)",
    ),
    ("uint8", "com.microsoft.NhwcMaxPool<kernel_shape = [2, 3]>(q)"),
    (
        "float",
        'com.microsoft.FusedGemm<activation = "Selu", activation_alpha = 1.5, activation_gamma = 0.5>'
        "(flat_x, square)",
    ),
    (
        "float",
        'com.microsoft.FusedConv<activation = "Clip", activation_params = [-1.0, 1.0]>(x, filters, floats)',
    ),
    ("float", "com.microsoft.FastGelu(x, floats)"),
    ("float", "com.microsoft.CDist(flat_x, square)"),
    ("float", "com.microsoft.ConvTransposeWithDynamicPads<strides = [2, 2]>(x, filters, pads)"),
]


def model_with(node, result_type="uint8"):
    shape = "?, ?" if "flat" in node else "?, ?, ?, ?"
    graph = f"""model (float[2, 4, 4, 4] x) => ({result_type}[{shape}] y) {{
        q = QuantizeLinear(x, s, z)
        flat = Reshape(q, rows)
        flat_x = Reshape(x, rows)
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


@pytest.mark.parametrize(
    ("opset", "nodes"),
    [
        (21, "y = com.microsoft.TransposeMatMul<transB = 1>(x, x)"),
        (21, "y = com.microsoft.Trilu<upper = 0>(x)"),
        (21, "y = com.microsoft.GatherND(x, pair)"),
        (21, "y = com.microsoft.ExpandDims(x, one)"),
        (21, "y = com.microsoft.Pad(x, pads)"),
        (21, 'g = Slice(x, zero, two, three)  y = com.microsoft.GridSample<mode = "bilinear">(x, g)'),
        (21, "r = com.microsoft.Range(start, end)  y = Add(x, r)"),
        (21, "i = Cast<to = 5>(x)  p = com.microsoft.MatMulInteger16(i, i)  y = Cast<to = 1>(p)"),
        (
            21,
            """y, lengths = com.microsoft.QEmbedLayerNormalization(
                ids, "", matrix, matrix, "", zeros, zeros, "", s, t, "", s, t, z, z, "", z, z)""",
        ),
        (9, "a = Affine<alpha = 0.5, beta = 2.0>(x)  y = ScaledTanh<alpha = 2.0, beta = 0.5>(a)"),
        (9, "a = Scale<scale = 3.0>(x)  y = ParametricSoftplus<alpha = 0.5, beta = 2.0>(a)"),
        (9, "a = Crop<border = [1, 2, 0, 1]>(x)  y = ImageScaler<bias = [1.0, 2.0, 3.0, 4.0]>(a)"),
        (9, "y = DynamicSlice(x, zero, two, three)"),
    ],
)
def test_tvm_alone_runs_what_blocq_expands(opset, nodes, rng):
    constants = {"pair": np.int64([[1, 2]]), "one": np.int32(1), "pads": np.int64([0, 0, 1, 2, 0, 0, 0, 1])}
    constants |= {"zero": np.int64([0]), "two": np.int64([2]), "three": np.int64([3])}
    constants |= {"start": np.float32(1), "end": np.float32(5), "ids": np.int32([[3, 0, 1]])}
    data = parse_model(
        f"m (float[2, 4, 4, 4] x) => (float[] y) {{ {nodes} }}", opset, **INITIALIZERS | constants
    )
    x = rng.normal(0, 2, (2, 4, 4, 4)).astype(np.float32)
    assert_matches(run(blocq.tvm.from_onnx(onnx.load_from_string(data)), x)[0], run_peer(data, {"x": x})[0])


SIZES = {"table": (9, 8), "places": (7, 8), "gain": 8, "qkv": (8, 24), "bias": 24, "dense": (8, 8)}
WEIGHTS = {name: _rng.normal(0, 0.5, shape).astype(np.float32) for name, shape in SIZES.items()}
WEIGHTS |= {"codes": _rng.integers(0, 256, (8, 24), np.uint8), "s": np.float32(1 / 128), "z": np.uint8(128)}
ENCODER_LAYERS = [
    "a = com.microsoft.Attention<num_heads = 2>(x, qkv, bias, lengths)",
    "a = com.microsoft.Attention<num_heads = 2, unidirectional = 1, qkv_hidden_sizes = [8, 8, 8]>"
    "(x, qkv, bias, mask)",
    """starts = Div(lengths, lengths)  ranges = Concat<axis = 0>(lengths, starts)
    a = com.microsoft.Attention<num_heads = 2, scale = 0.3>(x, qkv, bias, ranges)""",
    """q = QuantizeLinear(x, s, z)
    a = com.microsoft.QAttention<num_heads = 2>(q, codes, bias, s, s, mask, z, z)""",
    """k = MatMul(x, dense)
    a = com.microsoft.MultiHeadAttention<num_heads = 2, unidirectional = 1>(x, k, k, bias, mask)""",
]


@pytest.mark.parametrize("sizes", ["2, 5", "batch, tokens"])
@pytest.mark.parametrize("layer", ENCODER_LAYERS)
def test_an_optimized_encoder_has_its_attention_fused(layer, sizes, rng):
    data = parse_model(
        f"""m (int32[{sizes}] ids, int32[{sizes}] mask) => (float[] y) {{
            x, lengths = com.microsoft.EmbedLayerNormalization(ids, "", table, places, "", gain, gain, mask)
            {layer}
            n, mean, spread, sum = com.microsoft.SkipLayerNormalization(a, x, gain)
            y = com.microsoft.SkipSimplifiedLayerNormalization(n, sum, gain) }}""",
        **WEIGHTS,
    )
    feeds = {"ids": rng.integers(0, 9, (2, 5), np.int32), "mask": np.int32(np.arange(5) < [[5], [3]])}
    compiled = codegen(partition(blocq.tvm.from_onnx(onnx.load_from_string(data))))
    assert_matches(run(compiled, *feeds.values())[0], run_peer(data, feeds)[0])
    reports = blocq.tvm.explain(compiled).values()
    assert "FusedAttention" in [layer["op"] for report in reports for layer in report["layers"]]


def test_attention_takes_and_gives_a_cache(rng):
    data = parse_model(
        """m (float[2, 3, 8] x, float[2, 2, 4, 4] past, int32[2] lengths)
            => (float[] y, float[] k, float[] v) {
            y, k, v = com.microsoft.MultiHeadAttention<num_heads = 2, unidirectional = 1>(
                x, x, x, bias, lengths, "", past, past) }""",
        **WEIGHTS,
    )
    feeds = {
        "x": rng.standard_normal((2, 3, 8), np.float32),
        "past": rng.standard_normal((2, 2, 4, 4), np.float32),
    }
    feeds["lengths"] = np.int32([7, 5])
    compiled = codegen(partition(blocq.tvm.from_onnx(onnx.load_from_string(data))))
    for actual, expected in zip(run(compiled, *feeds.values()), run_peer(data, feeds), strict=True):
        assert_matches(actual, expected)


@pytest.mark.filterwarnings("ignore:Input unranked")
@pytest.mark.parametrize(
    ("node", "cause"),
    [
        ("QuickGelu<beta = 1.0>(x)", "attribute 'beta'"),
        ("FusedMatMul<transA = 1>(unranked, x)", "rank is unknown"),
        ('GroupQueryAttention<num_heads = 1, kv_num_heads = 1>(x, x, x, "", "", n, n)', "TVM has no form"),
    ],
)
def test_a_form_that_cannot_be_imported_is_refused_by_name(node, cause):
    inputs = "float[1, 2, 8] x, float[] unranked, int32[1] n"
    data = parse_model(f"m ({inputs}) => (float[] y) {{ y = com.microsoft.{node} }}")
    with pytest.raises(blocq.Error, match=rf"node 'y' \({re.split('<', node)[0]}\): .*{cause}"):
        blocq.tvm.from_onnx(onnx.load_from_string(data))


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

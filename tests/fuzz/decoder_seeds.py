"""Small models with a decoder's operators and ONNX Runtime's own, most of which ONNX's test data lacks."""

import ml_dtypes
import numpy as np
import onnx
from onnx import numpy_helper

HEADER = '<ir_version: 10, opset_import: ["": 23, "com.microsoft": 1]>'
INPUTS = ["float[1, 3, 16] x", "float[1, 2, 3, 8] q", "float[1, 1, 2, 8] past_k", "float[1, 1, 2, 8] past_v"]
INPUTS += ["int64[1, 3] ids", "uint8[1, 3, 16] bytes"]
GROUP_QUERY = "com.microsoft.GroupQueryAttention<num_heads = 2, kv_num_heads = 1"
BODIES = [
    """r = com.microsoft.GatherBlockQuantized<block_size = 16>(table, ids, scales)
    n = SimplifiedLayerNormalization<axis = -1>(r, gain)
    y = com.microsoft.MatMulNBits<K = 16, N = 8, block_size = 16, accuracy_level = 4>(n, codes, scales)""",
    "y = com.microsoft.MatMulNBits<K = 16, N = 8, bits = 4, block_size = 16>(x, codes, scales, zeros, order)",
    "y = com.microsoft.MatMulBnb4<K = 16, N = 8, block_size = 16, quant_type = 1>(x, codes, scales)",
    "w = DequantizeLinear<axis = 1, block_size = 16>(nibbles, scales)  t = Transpose(w)  y = MatMul(x, t)",
    f"""k = MatMul(x, dense)
    y, present_k, present_v = {GROUP_QUERY}, do_rotary = 1, local_window_size = 3, softcap = 2.0>(
        x, k, k, past_k, past_v, last, total, angles, angles)""",
    f"""k = MatMul(x, dense)  all = Concat<axis = 2>(x, k, k)
    y, present_k, present_v = {GROUP_QUERY}>(all, "", "", past_k, past_v, last, total)""",
    """r = com.microsoft.RotaryEmbedding<interleaved = 1>(q, ids, angles, angles)
    k = ReduceMean(r, heads)  y, present_k, present_v = Attention(r, k, k, "", past_k, past_v)""",
    "n = com.microsoft.SkipSimplifiedLayerNormalization(x, x, gain)  y = MatMul(n, dense)",
    "y = com.microsoft.QAttention<num_heads = 2>(bytes, qkv, bias, step, step, last)",
    "y = com.microsoft.Attention<num_heads = 2, qkv_hidden_sizes = [8, 8, 8]>(x, projection, bias, last)",
    """k = MatMul(x, dense)
    y, present_k, present_v = com.microsoft.MultiHeadAttention<num_heads = 1, unidirectional = 1>(
        k, k, k, bias, last, "", past_k, past_v)""",
    """c = com.microsoft.QLinearConv<channels_last = 1>(bytes, step, zero, filters, step, zero, step, zero)
    p = com.microsoft.NhwcMaxPool<kernel_shape = [2]>(c)  y = DequantizeLinear(p, step)""",
    """c = com.microsoft.CropAndResize(q, box, image, crop)  i = com.microsoft.Inverse(c)
    y = com.microsoft.UnfoldTensor<dim = 1, size = 2>(i)""",
    """y = com.microsoft.DynamicQuantizeLSTM<hidden_size = 4>(
        x, gates, recurrence, "", "", "", "", "", steps, zeros8, steps, zeros8)""",
    "c = Crop<border = [1, 0, 2, 1]>(q)  y = ImageScaler<bias = [1.0, 2.0]>(c)",
]


def constants():
    rng = np.random.default_rng(0)
    codes = rng.integers(0, 256, (8, 1, 8), np.uint8)
    shapes = {"scales": (8, 1), "gain": 16, "dense": (16, 8), "angles": (8, 4), "bias": 24}
    shapes |= {"projection": (16, 24), "box": (1, 4)}
    return {name: rng.uniform(-0.5, 0.5, shape).astype(np.float32) for name, shape in shapes.items()} | {
        "codes": codes,
        "table": codes[:, 0],
        "zeros": codes[:, 0, 0] & 15,
        "order": np.zeros(16, np.int32),
        "nibbles": rng.integers(-8, 8, (8, 16)).astype(ml_dtypes.int4),
        "qkv": rng.integers(-9, 9, (16, 24), np.int8),
        "filters": rng.integers(0, 256, (4, 16, 1), np.uint8),
        "gates": rng.integers(-9, 9, (1, 16, 16), np.int8),
        "recurrence": rng.integers(-9, 9, (1, 4, 16), np.int8),
        "steps": np.float32([0.01]),
        "zeros8": np.int8([0]),
        "zero": np.uint8(7),
        "image": np.int32([0]),
        "crop": np.int32([3, 3]),
        "step": np.float32(0.01),
        "last": np.int32([4]),
        "total": np.int32(5),
        "heads": np.int64([1]),
    }


def models():
    for body in BODIES:
        outputs = ", ".join(f"float[] {name}" for name in ("y", "present_k", "present_v") if name in body)
        model = onnx.parser.parse_model(f"{HEADER} g ({', '.join(INPUTS)}) => ({outputs}) {{ {body} }}")
        used = {name for node in model.graph.node for name in node.input}
        model.graph.initializer.extend(
            numpy_helper.from_array(np.asarray(value), name)
            for name, value in constants().items()
            if name in used
        )
        yield model.SerializeToString()

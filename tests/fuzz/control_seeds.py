"""Small models with layers in bodies, sequences, random numbers and operators that ONNX's test data lacks."""

import numpy as np
import onnx
from onnx import numpy_helper

HEADER = '<ir_version: 10, opset_import: ["": 28, "ai.onnx.ml": 3]>'
INPUTS = "float[2, 4] x, uint8[2, 4] bytes, float[1, 1, 4, 4] image, bool flag"
DEQUANTIZED = "d = DequantizeLinear(bytes, step)  w = DequantizeLinear(codes, step) "
BODIES = [
    DEQUANTIZED
    + """y = If(flag) <then_branch = t () => (float[] a) { a = MatMul(d, w) },
                       else_branch = e () => (float[] b) { m = Gemm(x, w)  b = Relu(m) }>""",
    DEQUANTIZED
    + """last, y = Loop(two, flag, bytes) <
        body = b (int64 i, bool go, uint8[] h) => (bool go, uint8[] q, float[] m) {
        v = DequantizeLinear(h, step)  m = MatMul(v, w)  q = QuantizeLinear(m, step) }>""",
    """y = Scan(x) <num_scan_inputs = 1, body = b (float[] h) => (float[] r) {
        r = If(flag) <then_branch = t () => (float[] a) { a = MatMul(h, dense) },
                      else_branch = e () => (float[] h) {}> }>""",
    """s = SequenceEmpty()
    all = Loop(two, "", s) <body = b (int64 i, bool go, seq(float[]) h) => (bool go, seq(float[]) more) {
        m = MatMul(x, dense)  more = SequenceInsert(h, m, i) }>
    rest = SequenceErase(all)  y = ConcatFromSequence<axis = 0, new_axis = 1>(rest)""",
    """s = SplitToSequence<axis = 1>(x, two)
    r = SequenceMap(s) <body = b (float[] h) => (float[] n) { n = Neg(h) }>
    count = SequenceLength(r)  place = Neg(count)  y = SequenceAt(r, place)""",
    "n = RandomNormal<shape = [2, 4], seed = 1.0>()  u = RandomUniformLike<high = 2.0>(x)  y = Add(n, u)",
    "c = Multinomial<sample_size = 3>(x)  f = Cast<to = 1>(c)  y = Bernoulli(f)",
    "y = SwiGLU<alpha = 0.5>(x, x)",
    "y = MaxRoiPool<pooled_shape = [2, 3], spatial_scale = 0.5>(image, regions)",
    """s = ai.onnx.ml.Scaler<offset = [1.0], scale = [2.0]>(x)  n = ai.onnx.ml.Normalizer<norm = "L2">(s)
    i = ai.onnx.ml.Imputer<imputed_value_floats = [1.0]>(n)  b = ai.onnx.ml.Binarizer(i)
    y = ai.onnx.ml.OneHotEncoder<cats_int64s = [0, 1], zeros = 0>(b)""",
    """a = ai.onnx.ml.ArrayFeatureExtractor(x, two)
    v = ai.onnx.ml.FeatureVectorizer<inputdimensions = [1, 1]>(a, x)
    r = ai.onnx.ml.LinearRegressor<coefficients = [1.0, 2.0]>(v)
    label, y = ai.onnx.ml.LinearClassifier<
        coefficients = [1.0], intercepts = [0.5], classlabels_ints = [0, 1]>(r)""",
]
CONSTANTS = {
    "codes": np.arange(-8, 8, dtype=np.int8).reshape(4, 4),
    "dense": np.eye(4, dtype=np.float32),
    "regions": np.float32([[0, 1, 0, 6, 5]]),
    "step": np.float32(0.1),
    "two": np.int64(2),
}


def models():
    for body in BODIES:
        model = onnx.parser.parse_model(f"{HEADER} g ({INPUTS}) => (float[] y) {{ {body} }}")
        model.graph.initializer.extend(
            numpy_helper.from_array(np.asarray(value), name)
            for name, value in CONSTANTS.items()
            if name in body
        )
        yield model.SerializeToString()

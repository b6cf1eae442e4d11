"""Small calls of each operator that ONNX Runtime's CPU provider has in the default domain.

A case has positional inputs, and named values that become an input or an attribute, whichever the opset's
schema has. A tuple is the shape of random data. The schema gives each input its type.
"""

from dataclasses import dataclass

X, IMAGE = (2, 3, 4), (1, 2, 4, 6)


@dataclass
class Case:
    inputs: tuple
    named: dict
    outputs: int

    def __repr__(self):
        return f"{list(self.inputs)} {self.named} -> {self.outputs}"


def call(*inputs, n=1, **named):
    return Case(inputs, named, n)


def each(name, values, *inputs, **named):
    return [call(*inputs, **{name: value}, **named) for value in values]


UNARY = [call(X), call(()), call((0, 3))]
BINARY = [call(X, X), call(X, (4,)), call((), ()), call((3, 1), (1, 4)), call((0, 3), (3,)), call((), (2,))]
VARIADIC = [*BINARY, call(X), call(X, X, X), call(X, (4,), ())]
ALONG_AXIS = [call(X), *each("axis", [0, 1, -1], X), call((0, 3)), call((3, 0)), call((4,), axis=0), call(())]
REDUCE = [
    *UNARY,
    *each("axes", [[1], [-1, 0], [1, 1], []], X),
    call(X, axes=[2], keepdims=0),
    call(X, keepdims=0),
    call(X, noop_with_empty_axes=1),
    call((), keepdims=0),
    call((), axes=[0]),
    call((), axes=[-1], keepdims=0),
    *each("axes", [[0], [1]], (0, 3)),
    call((0, 3), axes=[0], keepdims=0),
]
POOL = [
    call(IMAGE, kernel_shape=[2, 3]),
    call(IMAGE, kernel_shape=[3, 3], strides=[2, 2], pads=[1, 0, 1, 2]),
    call(IMAGE, kernel_shape=[3, 3], strides=[2, 2], ceil_mode=1),
    call(IMAGE, kernel_shape=[2, 2], dilations=[2, 1]),
    *each("auto_pad", ["SAME_UPPER", "SAME_LOWER", "VALID"], IMAGE, kernel_shape=[2, 3], strides=[1, 2]),
    call(IMAGE, kernel_shape=[2, 2], auto_pad="VALID", pads=[1, 1, 1, 1]),
    call(IMAGE, kernel_shape=[2, 2], auto_pad=""),
    call((0, 2, 4), kernel_shape=[2]),
    call((1, 1, 3, 3, 3), kernel_shape=[2, 2, 2]),
]
CONV = [
    call(IMAGE, (2, 2, 3, 3)),
    call(IMAGE, (2, 1, 2, 2), (2,), group=2, strides=[2, 1], pads=[1, 0, 0, 1], dilations=[1, 2]),
    *each("auto_pad", ["SAME_UPPER", "SAME_LOWER", "VALID", ""], IMAGE, (2, 2, 2, 3), strides=[2, 2]),
    call((0, 2, 5), (2, 2, 3)),
    call((1, 2, 2, 2, 2, 3), (2, 2, 1, 2, 1, 2)),
]
PRODUCT = [call(a, b) for a, b in [(X, (4, 2)), ((4,), (4,)), (X, (4,)), ((3,), X), ((0, 3), (3, 2))]]
PRODUCT += [call((2, 0), (0, 3)), call((2, 1, 2, 3), (3, 3, 2))]
SCATTER = [call((2, 3), [[1, 0, -1]], (1, 3)), call((2, 3), [[2], [0]], (2, 1), axis=-1)]
SCATTER += [call((2, 3), [[]], (1, 0))]
REDUCTIONS = ["add", "mul", "min", "max"]
WINDOW = [call(5), call(4, periodic=0), call(0), call([5]), *each("output_datatype", [6, 10, 11], 5)]
BOXES = [[[0, 0, 1, 1], [0, 0.1, 1, 1.1], [2, 2, 3, 3]]]
SCORES = [[[0.9, 0.8, 0.3]]]


def recurrent(gates, n):
    def layer(*rest, ways=1, x=(3, 2, 4), n=n, **named):
        return call(x, (ways, 2 * gates, 4), (ways, 2 * gates, 2), *rest, n=n, hidden_size=2, **named)

    return [
        layer(),
        layer(n=1, direction="reverse", clip=0.5),
        layer((2, 4 * gates), [3, 1], (2, 2, 2), ways=2, direction="bidirectional"),
        layer(None, [0, 2]),
        layer(None, [0, 0], (1, 2, 2)),
        layer(linear_before_reset=1),
        layer(input_forget=1),
    ]


FAMILIES = {
    """Abs Acos Acosh Asin Asinh Atan Atanh BitwiseNot Ceil Cos Cosh Erf Exp Floor HardSwish Identity IsNaN
    Log Mish Neg NonZero Not Reciprocal Relu Round Sigmoid Sign Sin Sinh Size Softplus Softsign Sqrt Tan
    Tanh""": UNARY,
    "Celu Elu LeakyRelu Swish ThresholdedRelu": [*UNARY, call(X, alpha=0.5)],
    "Affine HardSigmoid ParametricSoftplus ScaledTanh": [
        call(X),
        *(call(x, alpha=0.5, beta=0.25) for x in (X, (), (0, 3))),
    ],
    """Add And BitwiseAnd BitwiseOr BitwiseXor Div Equal Greater GreaterOrEqual Less LessOrEqual Mul Or Pow
    PRelu Sub Xor""": BINARY,
    "Max Mean Min Sum": VARIADIC,
    "Hardmax LogSoftmax Softmax": ALONG_AXIS,
    "ArgMax ArgMin": [*ALONG_AXIS, call(X, axis=1, keepdims=0, select_last_index=1), call((0, 3), axis=1)],
    """ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum
    ReduceSumSquare""": REDUCE,
    "GlobalAveragePool GlobalLpPool GlobalMaxPool": [call(IMAGE), call(X), call((0, 2, 3)), call(X, p=3)],
    "BlackmanWindow HammingWindow HannWindow": WINDOW,
    "CumProd CumSum": [call(X, 1), call(X, [-1], exclusive=1, reverse=1), call((0, 3), 0)],
    "DepthToSpace SpaceToDepth": [
        call((1, 8, 2, 4), blocksize=2),
        call((1, 8, 2, 4), blocksize=2, mode="CRD"),
        call((0, 4, 2, 2), blocksize=2),
    ],
    "LayerNormalization RMSNormalization SimplifiedLayerNormalization": [
        call(X, (4,)),
        call(X, (4,), (4,), n=3),
        call(X, (4,), n=2),
        call(X, (3, 4), axis=1, epsilon=0.1),
        call(X, (4,), axis=1),
        call(X, (2, 1, 4)),
        call(X, ()),
        call((0, 4), (4,)),
        call(X, (4,), stash_type=0),
    ],
    "Scatter ScatterElements": [*SCATTER, *each("reduction", REDUCTIONS, (2, 3), [[1, 1]], (1, 2), axis=1)],
}
CASES = {op: cases for names, cases in FAMILIES.items() for op in names.split()} | {
    "AffineGrid": [
        call((1, 2, 3), [1, 1, 2, 3]),
        call((2, 2, 3), [2, 3, 1, 4]),
        call((1, 3, 4), [1, 1, 2, 1, 3], align_corners=1),
    ],
    "Attention": [
        call(IMAGE, IMAGE, IMAGE),
        call(IMAGE, IMAGE, IMAGE, (4, 4), softcap=2.0),
        call(IMAGE, IMAGE, IMAGE, None, IMAGE, IMAGE, n=4, is_causal=1),
        call(X, X, X, q_num_heads=2, kv_num_heads=2),
    ],
    "AveragePool": [*POOL, call(IMAGE, kernel_shape=[3, 3], pads=[1, 1, 1, 1], count_include_pad=1)],
    "BatchNormalization": [
        *(call(x, (3,), (3,), (3,), [1, 2, 3]) for x in (X, (2, 3), (0, 3, 2))),
        call((4,), (1,), (1,), (1,), [2]),
        call((2, 1, 2), (1, 2), (1, 2), (1, 2), [[1, 2]], spatial=0),
        call(X, (3,), (3,), (3,), [1, 2, 3], n=3, training_mode=1),
    ],
    "BitCast": each("to", [1, 2, 3, 4, 6, 7, 10, 11], X),
    "BitShift": each("direction", ["LEFT", "RIGHT"], (7,), [0, 1, 3, 7, 8, 64, -1]),
    "Cast": [*each("to", [1, 3, 5, 6, 7, 9, 10, 11], X), call((), to=1), call((0,), to=7)],
    "CastLike": [call(X, ())],
    "CenterCropPad": [call(X, [3, 2, 5]), call(X, [2], axes=[-1])],
    "Clip": [*UNARY, call(X, min=1.0), call(X, max=2.0), call(X, min=3.0, max=1.0), call(X, [1], [2])],
    "Col2Im": [call((1, 4, 4), [3, 3], [2, 2]), call((1, 4, 3), [4], [2], strides=[2], pads=[1, 1])],
    "Compress": [call(X, [1, 0, 1]), call(X, [0, 1], axis=-1), call(X, [0, 1, 0, 0, 1], axis=0), call(X, [])],
    "Concat": [
        call(X, X, axis=-1),
        call(X, axis=0),
        call((0, 3), (2, 3), axis=0),
        call((0,), (2, 3), axis=0),
        call((2, 3), (0, 0), axis=1),
        call((2, 3), (0, 5), axis=0),
    ],
    "ConstantOfShape": [call([2, 3]), call([]), call([0, 2]), call(3)],
    "Conv": CONV,
    "ConvInteger": [call(IMAGE, (2, 2, 3, 3)), call(IMAGE, (2, 2, 3, 3), 1, [2], pads=[1, 1, 1, 1])],
    "ConvTranspose": [
        *CONV,
        call(IMAGE, (2, 1, 3, 3), strides=[2, 2], output_padding=[1, 0]),
        *each("output_shape", [[8, 12], [10, 14], [1, 1, 9, 12]], IMAGE, (2, 1, 3, 3), strides=[2, 2]),
    ],
    "Crop": [call(IMAGE, border=[1, 0, 2, 1]), call(IMAGE, border=[1, 1, 0, 0], scale=[2, 3])],
    "DFT": [
        call((1, 4, 1)),
        call((2, 3, 5, 2), inverse=1, axis=2),
        call((2, 3, 5, 2)),
        call((1, 5, 1), 8, onesided=1),
        call((1, 5, 2), 3),
        call((1, 5, 2), inverse=1, onesided=1),
        call((2, 4), axis=1),
    ],
    "DeformConv": [
        call((1, 1, 3, 3), (1, 1, 2, 2), (1, 8, 2, 2), *rest) for rest in ([], [(1,), (1, 4, 2, 2)])
    ],
    "DequantizeLinear": [
        *(call(x, 0.5, 1) for x in (X, (), (0, 3))),
        call(X, [0.5]),
        call(X, [0.5], 1),
        call(X, [1, 2, 3], [1, 2, 3]),
        call((2, 3), [[1, 2], [3, 4]], axis=1, block_size=2),
        call(X, 0.5, output_dtype=10),
    ],
    "Det": [call((3, 3)), call((2, 2, 2)), call((0, 2, 2)), call((0, 0))],
    "Dropout": [*UNARY, call(X, n=2), call(X, ratio=0.5, n=2), call(X, 0, 1, n=2)],
    "DynamicQuantizeLinear": [call(x, n=3) for x in (X, (), (0, 3), [0, 0])],
    "DynamicSlice": [call(X, [1], [2]), call(X, [1, -2], [9, -1], [2, 1])],
    "Einsum": [
        call(X, (4, 2), equation="abc,cd->dab"),
        call((3, 3), equation="ii"),
        call((2, 3, 3), equation="...ii ->...i"),
        call((), (3,), equation=",i->i"),
        call((2, 1), (3, 2), equation="iJ,Jk"),
        call((0, 3), (3, 2), equation="ij,jk->ik"),
        call((2, 0), equation="ij->i"),
        call(X, (3, 4), equation="...i,...i->..."),
    ],
    "Expand": [call((3, 1), [2, 1, 4]), call((), []), call((1,), [0]), call(X, [1]), call((1,), 3)],
    "EyeLike": [call((2, 3)), call((3, 2), k=-1, dtype=7), call((0, 2)), call((2, 2), k=5)],
    "Flatten": [*ALONG_AXIS, call(X, axis=3), call((), axis=0)],
    "GRU": recurrent(3, 2),
    "Gather": [call(X, [[1, -1]]), call(X, 2, axis=-1), call(X, []), call((0, 3), [1], axis=1)],
    "GatherElements": [call((2, 3), [[1, 0, -1]]), call((2, 3), [[2], [0]], axis=-1), call((2, 3), [[]])],
    "GatherND": [call(X, [[1, -1]]), call(X, [[1], [2]], batch_dims=1), call(X, [1, 2, 3]), call(X, [[]])],
    "Gelu": [*UNARY, call(X, approximate="tanh")],
    "Gemm": [
        *(call((2, 3), (3, 4), c) for c in (None, (), (4,), (2, 1), (2, 4))),
        call((3, 2), (4, 3), (4,), transA=1, transB=1, alpha=2.0, beta=3.0),
        call((2, 0), (0, 4), (4,)),
        call((0, 3), (3, 4), (4,)),
        call((3,), (3, 4), (4,)),
        call((3,), (1, 4), transA=1),
    ],
    "GridSample": [
        *each("mode", ["bilinear", "linear", "nearest", "bicubic", "cubic"], IMAGE, (1, 2, 3, 2)),
        *each("padding_mode", ["border", "reflection"], IMAGE, (1, 2, 3, 2), align_corners=1),
        call((1, 1, 2, 3, 4), (1, 2, 2, 2, 3)),
        call(IMAGE, (1, 0, 3, 2)),
    ],
    "GroupNormalization": [call(IMAGE, (2,), (2,), num_groups=2)],
    "ImageScaler": [call(IMAGE, scale=0.5, bias=[1.0, 2.0]), call(IMAGE, bias=[1.0, 2.0]), call(IMAGE)],
    "InstanceNormalization": [call(x, (3,), (3,)) for x in (X, (0, 3, 2), (1, 3, 1))],
    "IsInf": [*UNARY, call(X, detect_negative=0)],
    "LRN": [
        call(IMAGE, size=3),
        call(IMAGE, size=1, alpha=0.5, beta=2.0, bias=3.0),
        call((0, 2, 2, 2), size=3),
    ],
    "LSTM": recurrent(4, 3),
    "LpNormalization": [*ALONG_AXIS, call(X, p=1), call([0, 0])],
    "LpPool": [*POOL, call(IMAGE, kernel_shape=[2, 2], p=3)],
    "MatMul": PRODUCT,
    "MatMulInteger": [*PRODUCT, call(X, (4, 2), 1, (2,)), call(X, (4, 2), None, [3])],
    "MaxPool": [*POOL, *each("storage_order", [0, 1], IMAGE, kernel_shape=[2, 2], n=2)],
    "MaxRoiPool": [
        call((2, 2, 5, 7), [[0, 0, 0, 6, 4], [1, 1.5, 0.5, 3, 2], [1, -3, 3, 9, 12]], pooled_shape=[2, 3]),
        call(
            IMAGE,
            [[0, 2, 1, 9, 7], [0, 5, 5, 1, 1], [0, 40, 0, 50, 3]],
            pooled_shape=[3, 2],
            spatial_scale=0.5,
        ),
    ],
    "MaxUnpool": [
        call((1, 1, 2), [[[0, 3]]], *shape, kernel_shape=[2], strides=[2]) for shape in ([], [[1, 1, 5]])
    ],
    "MeanVarianceNormalization": [
        call(IMAGE),
        call(X),
        call(X, axes=[-1]),
        call((2, 2, 2, 3)),
        call((2, 2, 2, 3), across_channels=1, normalize_variance=1),
        call((2, 2, 2, 3), across_channels=0, normalize_variance=0),
        call([[[[1, 1]]]]),
    ],
    "MelWeightMatrix": [call(4, 16, 8192, 0, 4096), call(4, 16, 8192, 0, 4096, output_datatype=11)],
    "Mod": [*BINARY, call(X, X, fmod=1)],
    "NegativeLogLikelihoodLoss": [call((2, 3), [0, 2]), call((2, 3), [0, 2], (3,), ignore_index=2)],
    "NonMaxSuppression": [
        call(BOXES, SCORES),
        call(BOXES, SCORES, [3], [0.5], [0.4]),
        call(BOXES, SCORES, 3, center_point_box=1),
        call((1, 0, 4), (1, 1, 0), [3]),
    ],
    "OneHot": [call([0, 2, -1, 5], 3, [1, 2]), call([[1]], [3], [0, 1], axis=0), call([], 3, [0, 1])],
    "Pad": [
        *each("mode", ["constant", "edge", "reflect", "wrap"], X, pads=[0, 1, 2, 1, 0, -1]),
        call((3,), pads=[1, 2], value=2.0),
        call(X, [1, 2], [3], [-1]),
        call((0, 2), pads=[1, 0, 0, 1]),
        call((0, 2), pads=[0, 1, 0, 1], mode="edge"),
        call((3,), [[1, 2]]),
        call((2,), pads=[5, 5], mode="wrap"),
    ],
    "QLinearConv": [
        call(IMAGE, 0.5, 1, (2, 2, 3, 3), s, z, 2, 3, (2,)) for s, z in [(1, 0), ([1, 2], [0, 0])]
    ],
    "QLinearMatMul": [call(c.inputs[0], 0.5, 1, c.inputs[1], [1], [0], 0.25, 3) for c in PRODUCT],
    "QuantizeLinear": [
        *(call(x, 0.5, 1) for x in (X, (), (0, 3))),
        call(X, [0.5]),
        call(X, [1, 2, 4], [1, 2, 3]),
        call((2, 3), [[1, 2], [2, 4]], axis=1, block_size=2),
        call(X, 0.5, output_dtype=5),
    ],
    "RNN": recurrent(1, 2),
    "Range": [call(1, 7, 2), call(5, 1, -1), call(3, 3, 1), call([1], [4], [1])],
    "Reshape": [
        *each("shape", [[4, -1], [0, 0, 2, 2]], X),
        call((1,), shape=[]),
        call((0, 3), shape=[3, 0], allowzero=1),
        call((0, 3), shape=[-1, 3]),
        call((0, 4), shape=[0, 2, -1]),
    ],
    "Resize": [
        *each("mode", ["nearest", "linear", "cubic"], IMAGE, scales=[1, 1, 2, 1.5]),
        *each("mode", ["nearest", "linear"], IMAGE, scales=[1, 1, 0.5, 0.7]),
        call(IMAGE, scales=[1, 1, 4, 0.5], mode="linear"),
        call(IMAGE, scales=[1, 2, 4, 1], mode="linear"),
        *each("mode", ["nearest", "linear", "cubic"], IMAGE, roi=[], scales=[1, 1, 2, 1.5]),
        call(IMAGE, sizes=[3, 3], axes=[2, 3], mode="linear", antialias=1),
        call(IMAGE, sizes=[3, 3], axes=[2, 3], keep_aspect_ratio_policy="not_larger"),
        call(IMAGE, [], [], [1, 2, 3, 9], coordinate_transformation_mode="tf_half_pixel_for_nn"),
        call((0, 1, 2, 2), scales=[1, 1, 2, 2]),
    ],
    "ReverseSequence": [call(X, [1, 2, 0]), call(X, [3, 1], batch_axis=0, time_axis=1)],
    "RoiAlign": [
        *each("mode", ["avg", "max"], IMAGE, [[0, 0, 3, 2.5]], [0], output_height=2, output_width=2),
        call(IMAGE, (0, 4), []),
    ],
    "RotaryEmbedding": [call(IMAGE, (1, 4, 3), (1, 4, 3)), call(IMAGE, (5, 3), (5, 3), [[0, 4, 1, 2]])],
    "STFT": [call((1, 9, 1), 2, (4,)), call((1, 9, 2), 2, None, 4, onesided=0), call((1, 9), 2, (4,), 4)],
    "Scale": [call(X, scale=0.5), call((), scale=2.0)],
    "ScatterND": [
        call(X, [[1, -1]], (1, 4)),
        call(X, [1], (3, 4)),
        call(X, (0, 1), (0, 3, 4)),
        *each("reduction", REDUCTIONS, (3,), [[1], [1]], (2,)),
    ],
    "Selu": [*UNARY, call(X, alpha=0.5, gamma=2.0)],
    "Shape": [*UNARY, call(X, start=-2), call(X, start=2, end=1), call(X, start=-9, end=9)],
    "Shrink": [*UNARY, call(X, lambd=1.5, bias=1.0)],
    "Slice": [
        call(X, starts=[1], ends=[9]),
        call(X, starts=[-1, 0], ends=[-9, 3], axes=[-1, 1], steps=[-2, 2]),
        call(X, starts=[2], ends=[1], axes=[2]),
        call(X, starts=[-1], ends=[2**31 - 1], axes=[2], steps=[-1]),
        call(X, starts=[-9], ends=[-9], axes=[2], steps=[-1]),
        call((0, 3), starts=[-1], ends=[-9], steps=[-1]),
        call(X, starts=[], ends=[]),
    ],
    "SoftmaxCrossEntropyLoss": [call((2, 3), [0, 2], n=2), call((2, 3), [0, 2], (3,), reduction="sum")],
    "Split": [
        call(X, n=2),
        call(X, n=3, axis=-1, split=[1, 0, 3]),
        call((5,), n=3, num_outputs=3),
        call((0, 2), n=2, split=[0, 0]),
        call(X, n=2, split=[]),
    ],
    "Squeeze": [call(()), call((1, 0)), call((1, 2, 1)), *each("axes", [[-1], [0, 0], [], 0], (1, 2, 1))],
    "TensorScatter": [call(X, (2, 1, 4)), call(X, (2, 2, 4), [2, 0], mode="circular")],
    "TfIdfVectorizer": [
        call(
            x,
            mode="TF",
            min_gram_length=1,
            max_gram_length=2,
            max_skip_count=0,
            ngram_counts=[0, 2],
            ngram_indexes=[0, 1, 2],
            pool_int64s=[1, 2, 1, 2],
        )
        for x in ([1, 2, 2], [[1, 2], [3, 1]], [], 1)
    ],
    "Tile": [call(X, [1, 2, 2]), call(X, [1, 0, 1]), call((), []), call((0, 2), [2, 2])],
    "TopK": [
        call(X, n=2, k=2),
        call(X, [2], n=2),
        call(X, [2], n=2, axis=0, largest=0),
        call(X, [0], n=2),
        call((0, 3), [2], n=2),
    ],
    "Transpose": [*UNARY, call(X, perm=[1, 2, 0])],
    "Trilu": [call(X), call(X, -1, upper=0), call(X, [9]), call((0, 3))],
    "Unique": [call(X, n=4), call(X, n=4, sorted=0), call(X, n=2, axis=-1), call((0,), n=4), call((), n=4)],
    "Unsqueeze": [*each("axes", [[0], [-1, 1], 1, []], X), call((), axes=[0])],
    "Upsample": [
        call(IMAGE, mode=mode, scales=[1.0, 1.0, 2.0, wider])
        for mode in ("nearest", "linear")
        for wider in (1.5, 4.0)
    ],
    "Where": [call(X, X, X), call((), (3, 1), (4,)), call((0, 1), (), (3,))],
}

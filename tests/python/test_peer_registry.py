"""Whatever ONNX Runtime's CPU provider runs of the default domain, Blocq runs with the same result.

Where the two differ on purpose, docs/operators.md says so.
"""

import numpy as np
import onnxruntime
import pytest
from graphs import build, floats, integers
from helpers import assert_matches, parse_model
from onnxruntime.capi import _pybind_state as state
from peer import check_against_peer, run_peer
from registry import KERNELS, models
from registry_cases import CASES

import blocq

QUICK = """AffineGrid ArgMax BitShift Celu Compress Concat Dropout Gemm LayerNormalization MaxRoiPool Mod
    MeanVarianceNormalization PRelu ReduceMean Reshape Resize Slice SpaceToDepth TfIdfVectorizer"""
ELSEWHERE = ("If", "Loop", "Scan", "Optional", "Random", "Multinomial", "Memcpy", "Regex", "String")


def departs(op, opset, types, case):
    """Whether ONNX Runtime contradicts the specification here, or yields what it happens to."""
    first = case.inputs[0]
    # With weights that float32 rounds, a whole number may come out a little short and so lose a step.
    truncates_inexactly = (
        "int" in types
        and case.named.get("mode") == "linear"
        and {1.5, 0.7} & set(case.named.get("scales", []))
    )
    return {
        # A negative float has no unsigned value, and NaN no integer one.
        "ReduceLogSum": "int" in types,
        "CastLike": types.startswith("float uint") or types == "float int4",
        "Pow": types in ("int32 float", "int64 float"),
        # Its result is not initialized.
        "MatMulInteger": first == (2, 0),
        "QLinearMatMul": first == (2, 0),
        # It divides 0 by 0.
        "MeanVarianceNormalization": isinstance(first, list),
        "NonZero": first == (),
        "OneHot": opset < 11 and first == [0, 2, -1, 5],
        # It truncates each exponential.
        "ReduceLogSumExp": "int" in types,
        # It takes negative bytes for 0, and rounds after each axis.
        "Resize": ("antialias" in case.named and "int8" in types) or truncates_inexactly,
        "Upsample": truncates_inexactly,
        # For float16 alone it runs the function body, which has faults of its own.
        "Range": types == "float16" and first == [1],
        "AffineGrid": "float16" in types and "align_corners" in case.named,
        "Softmax": first == (),
        "LogSoftmax": first == (),
    }.get(op, False)


def assert_close(actual, expected, types):
    if expected.dtype.kind == "f" and ("float16" in types or expected.dtype == np.float16):
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        largest = np.abs(expected[np.isfinite(expected)]).max(initial=1)
        unit = 2.0 ** (-8 if "bfloat16" in types else -11)
        np.testing.assert_allclose(actual, expected, rtol=0, atol=4 * unit * float(largest))
    else:
        assert_matches(actual, expected)


@pytest.mark.parametrize(
    "op", [op if op in QUICK.split() else pytest.param(op, marks=pytest.mark.full) for op in sorted(CASES)]
)
def test_each_opset_and_type(op):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    compared = 0
    for label, model, feeds in models(op):
        if departs(op, *label):
            continue
        try:
            expected = onnxruntime.InferenceSession(model, options, enable_fallback=0).run(None, feeds)
        except (
            state.Fail,
            state.InvalidArgument,
            state.InvalidGraph,
            state.NotImplemented,
            state.RuntimeException,
        ):
            continue
        try:
            for actual, wanted in zip(
                blocq.Session(model, threads=1).run(None, feeds), expected, strict=True
            ):
                # An output that ONNX Runtime does not compute.
                if wanted is not None:
                    assert_close(actual, wanted, label[1])
        except (AssertionError, blocq.Error) as error:
            raise AssertionError(label) from error
        compared += 1
    assert compared > 0


def test_each_kernel_of_the_registry_has_cases():
    kernels = {kernel.op_name for kernel in KERNELS}
    lacking = {op for op in kernels - set(CASES) if not op.startswith(ELSEWHERE) and "Sequence" not in op}
    assert not lacking


def run_newest(body, outputs="float y", **feeds):
    return blocq.Session(build(body, feeds, outputs, opset=28)).run(None, feeds)[0]


def test_swiglu():
    a, b = np.random.default_rng(0).normal(size=(2, 3, 4)).astype(np.float32)
    assert_matches(run_newest("y = SwiGLU(a, b)", a=a, b=b), a / (1 + np.exp(-a)) * b)
    assert_matches(run_newest("y = SwiGLU<alpha = 0.5>(a, b)", a=a, b=b), a / (1 + np.exp(-a / 2)) * b)


def test_the_floored_remainder_of_floats_has_the_sign_of_the_divisor():
    a, b = np.meshgrid(*[np.float32([0, -0.0, 3, -3, 1.5, np.inf, -np.inf, np.nan])] * 2)
    with np.errstate(invalid="ignore"):
        expected = np.mod(a, b)
    actual = run_newest("y = Mod(a, b)", a=a, b=b)
    np.testing.assert_array_equal(actual, expected)
    np.testing.assert_array_equal(*(np.signbit(x[~np.isnan(x)]) for x in (actual, expected)))


def test_a_function_of_an_older_opset_runs_in_the_newest():
    feeds = {"n": np.array(6)}
    assert_matches(
        run_newest("y = HannWindow(n)", **feeds), run_peer(build("y = HannWindow(n)", feeds), feeds)[0]
    )


def test_six_bit_floats_are_refused_by_name():
    with pytest.raises(blocq.Error, match="float6e2m3"):
        run_newest("t = Cast<to = 27>(x)  y = Cast<to = 1>(t)", x=np.float32([1]))


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int32"])
def test_a_linear_resize_of_integers_keeps_an_even_image(dtype):
    feeds = {"x": np.broadcast_to(np.arange(-128, 128).astype(dtype)[:, None, None], (256, 3, 3))}
    model = build(
        'y = Resize<mode = "linear">(x, , , sizes)', feeds, f"{dtype} y", sizes=np.int64([256, 7, 11])
    )
    assert_matches(blocq.Session(model).run(None, feeds)[0], np.tile(feeds["x"][:, :1, :1], (1, 7, 11)))


@pytest.mark.parametrize("weight", ["Identity(f)", "DequantizeLinear(codes, step)"])
def test_a_fused_gemm_of_unknown_rank_takes_a_vector_for_a_row(weight):
    constants = {"f": floats(16, 4), "codes": integers(np.int8, 16, 4), "step": np.float32(1 / 64)}
    model = parse_model(f"g (float[] x) => (float[] y) {{ w = {weight}  y = Gemm(x, w) }}", **constants)
    check_against_peer(model, {"x": floats(16)})
    assert blocq.Session(model).explain({"x": [16]})["offloaded_mac_share"] == 1

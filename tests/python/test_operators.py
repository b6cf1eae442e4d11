"""The general operators against NumPy, at sizes, types and edges that ONNX's own cases leave out."""

import itertools

import ml_dtypes
import numpy as np
import pytest
from helpers import assert_matches
from onnx.helper import make_node, np_dtype_to_tensor_dtype

import blocq
from blocq.backend import run_node

INTEGERS = [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64, np.uint64]
FLOATS = [np.float16, np.float32, np.float64]
#: One type of each size, for operators that only move data.
SIZES = [np.uint8, np.int16, np.float32, np.int64]
INT64 = np.iinfo(np.int64)


def run(op, *inputs, outputs=1, threads=2, **attributes):
    names = ["" if value is None else f"x{i}" for i, value in enumerate(inputs)]
    node = make_node(op, names, [f"y{i}" for i in range(outputs)], **attributes)
    results = run_node(node, [value for value in inputs if value is not None], threads=threads)
    return results[0] if outputs == 1 else results


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual, np.asarray(expected), strict=True)


def draw(rng, shape, dtype=np.float32):
    if np.issubdtype(dtype, np.integer):
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    return np.asarray(rng.standard_normal(shape), dtype)


def draw_shape(rng, least_rank=1):
    """Some are large enough for several threads and for whole vectors along two axes."""
    while True:
        shape = rng.choice([1, 2, 3, 5, 17, 40, 130], rng.integers(least_rank, 6))
        if shape.prod() < 300_000:
            return tuple(shape)


@pytest.mark.parametrize("dtype", INTEGERS + FLOATS)
def test_binary_operators_broadcast_and_wrap(rng, dtype):
    functions = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Max": np.maximum, "Less": np.less}
    for op, function in functions.items():
        for _ in range(4):
            shape = draw_shape(rng)
            a, b = (
                draw(rng, np.where(rng.random(len(shape)) < 0.3, 1, shape)[skip:], dtype) for skip in (0, 1)
            )
            assert_same(run(op, a, b), function(a, b))
            assert_same(run(op, b, a), function(b, a))


@pytest.mark.parametrize("dtype", INTEGERS)
def test_bitwise_operators_and_integer_clip(rng, dtype):
    a, b = draw(rng, (5, 37), dtype), draw(rng, (5, 1), dtype)
    assert_same(run("BitwiseXor", a, b), a ^ b)
    assert_same(run("BitwiseNot", a), ~a)
    low, high = np.sort(b.ravel())[[1, 3]]
    assert_same(run("Clip", a, low, high), np.clip(a, low, high))


@pytest.mark.parametrize("dtype", SIZES)
def test_where_broadcasts_all_three_inputs(rng, dtype):
    condition, x, y = rng.random((70, 1, 33)) < 0.5, draw(rng, (20, 33), dtype), draw(rng, (70, 20, 1), dtype)
    assert_same(run("Where", condition, x, y), np.where(condition, x, y))


def test_integer_arithmetic_is_defined_at_the_edges():
    a, b = np.int64([INT64.min, -7, 7, 2**62 + 1]), np.int64([-1, 2, -2, 1])
    assert run("Div", a, b).tolist() == [INT64.min, -3, -3, 2**62 + 1]
    assert run("Mod", a, b).tolist() == [0, 1, -1, 0]
    assert run("Mod", a, b, fmod=1).tolist() == [0, -1, 1, 0]
    assert run("Abs", a).tolist() == [INT64.min, 7, 7, 2**62 + 1]
    assert run("Pow", np.int64([3, 2, -1, -1, 1]), np.int64([39, -1, -3, -2, -5])).tolist() == [
        3**39,
        0,
        -1,
        1,
        1,
    ]
    assert run("BitShift", np.uint8([255] * 3), np.uint8([1, 8, 200]), direction="LEFT").tolist() == [
        254,
        0,
        0,
    ]
    assert run("Clip", a, np.int64(0), np.int64(2**62 + 3)).tolist() == [0, 0, 7, 2**62 + 1]
    assert run("Range", INT64.min, INT64.max, INT64.max).tolist() == [INT64.min, -1, INT64.max - 1]


@pytest.mark.parametrize("exponent", [np.float32(2), np.float32(3), np.int64(3), np.float64(-1), np.int32(5)])
def test_powers_keep_the_type_of_the_base(rng, exponent):
    x = draw(rng, 1000)
    assert_matches(run("Pow", x, exponent), (x.astype(np.float64) ** exponent).astype(np.float32))


def cast(values, dtype):
    return run("Cast", values, to=np_dtype_to_tensor_dtype(np.dtype(dtype)))


def test_casts_between_all_types(rng):
    types = [*INTEGERS, *FLOATS, ml_dtypes.bfloat16, np.bool_]
    for source, target in itertools.permutations(types, 2):
        both_whole = source in INTEGERS and target in INTEGERS
        values = draw(rng, 700, source) if both_whole else (rng.random(700) * 120).astype(source)
        assert_same(cast(values, target), values.astype(target))


@pytest.mark.parametrize("dtype", INTEGERS)
def test_a_cast_from_float_saturates(dtype):
    bounds = np.iinfo(dtype)
    values = np.float32([np.nan, np.inf, 1e30, -1e30, 2.9])
    assert cast(values, dtype).tolist() == [0, bounds.max, bounds.max, bounds.min, 2]


def test_a_cast_to_float16_rounds_once():
    just_above_a_tie = np.float64([1 + 2**-11 + 2**-40])
    assert cast(just_above_a_tie, np.float16).tolist() == [1 + 2**-10]


@pytest.mark.parametrize("dtype", SIZES)
def test_transpose_tile_and_expand(rng, dtype):
    for _ in range(25):
        x = draw(rng, draw_shape(rng), dtype)
        order = rng.permutation(x.ndim).tolist()
        assert_same(run("Transpose", x, perm=order), x.transpose(order))
        repeats = rng.choice([1, 1, 2], x.ndim)
        assert_same(run("Tile", x, repeats), np.tile(x, repeats))
        part = x[tuple(slice(rng.choice([1, size])) for size in x.shape)]
        assert_same(run("Expand", part, np.int64(x.shape)), np.broadcast_to(part, x.shape))


@pytest.mark.parametrize("dtype", SIZES)
def test_slice_split_concat_and_gather(rng, dtype):
    for _ in range(20):
        x = draw(rng, draw_shape(rng), dtype)
        starts = np.int64([rng.integers(-size, size + 2) for size in x.shape])
        steps = rng.choice([1, 1, 1, 2, -1, -3, INT64.min], x.ndim)
        ends = np.where(rng.random(x.ndim) < 0.8, np.where(steps > 0, INT64.max, INT64.min), -1)
        assert_same(run("Slice", x, starts, ends, None, steps), x[tuple(map(slice, starts, ends, steps))])

        axis = int(rng.integers(-x.ndim, x.ndim))
        parts = np.split(x, np.sort(rng.integers(0, x.shape[axis] + 1, 2)), axis)
        sizes = np.int64([part.shape[axis] for part in parts])
        for actual, expected in zip(run("Split", x, sizes, outputs=3, axis=axis), parts, strict=True):
            assert_same(actual, expected)
        assert_same(run("Concat", *parts, axis=axis), x)

        indices = rng.integers(-x.shape[axis], x.shape[axis], (2, 3), np.int32)
        assert_same(run("Gather", x, indices, axis=axis), np.take(x, indices, axis))


@pytest.mark.parametrize("mode", ["constant", "reflect", "edge", "wrap"])
def test_pads_may_crop_or_be_wider_than_the_input(rng, mode):
    for dtype in SIZES * 10:
        x = draw(rng, draw_shape(rng)[:4], dtype)
        pads = rng.choice([0, 0, 1, 2, 7, -1], (x.ndim, 2))
        pads[np.less(x.shape, 3)] = np.abs(pads[np.less(x.shape, 3)])
        crops = np.maximum(-pads, 0)
        kept = x[tuple(map(slice, crops[:, 0], x.shape - crops[:, 1]))]
        options = {"constant_values": 9} if mode == "constant" else {}
        expected = np.pad(kept, np.maximum(pads, 0), mode, **options)
        assert_same(run("Pad", x, pads.T.ravel(), dtype(9), mode=mode), expected)


REDUCTIONS = {
    "ReduceSum": np.sum,
    "ReduceMean": np.mean,
    "ReduceMin": np.min,
    "ReduceMax": np.max,
    "ReduceL1": lambda x, axes: np.abs(x).sum(axes),
    "ReduceL2": lambda x, axes: np.sqrt(np.square(x).sum(axes)),
    "ReduceLogSumExp": np.logaddexp.reduce,
}


@pytest.mark.parametrize("op", REDUCTIONS)
def test_reductions_over_any_axes_do_not_depend_on_threads(rng, op):
    for dtype in [np.float32, np.float32, np.float64] * 6:
        x = draw(rng, draw_shape(rng), dtype) * 50 + 20
        axes = rng.permutation(x.ndim)[: rng.integers(1, x.ndim + 1)]
        actual = run(op, x, axes, keepdims=0)
        assert_matches(actual, np.asarray(REDUCTIONS[op](x.astype(np.float64), tuple(axes)), dtype))
        assert_same(run(op, x, axes, keepdims=0, threads=1), actual)


@pytest.mark.parametrize(("shape", "axes"), [((10**6,), [0]), ((10**5, 3), [0]), ((10**5, 2, 3), [0, 2])])
def test_long_means_stay_accurate(shape, axes):
    np.testing.assert_allclose(
        run("ReduceMean", np.full(shape, 0.1, np.float32), np.int64(axes)), 0.1, rtol=1e-5
    )


def test_nan_and_empty_sets_in_reductions():
    x = np.float32([[1, np.nan, 3], [4, 5, 6]])
    for axis in (0, 1):
        assert_same(run("ReduceMax", x, np.int64([axis]), keepdims=0), x.max(axis))
        assert_same(run("ArgMin", x, axis=axis, keepdims=0), x.argmin(axis))
    assert run("ReduceMax", np.zeros(0, np.int8)).tolist() == [-128]
    assert run("ReduceLogSumExp", np.float32([-np.inf, -np.inf])).tolist() == [-np.inf]


@pytest.mark.parametrize("dtype", [np.int8, np.uint64, np.float16, np.float64])
def test_ranking_is_stable(rng, dtype):
    x = rng.choice(draw(rng, 12, dtype), (40, 300, 3))
    order = np.argsort(x, axis=1, kind="stable")[:, :50]
    values, indices = run("TopK", x, np.int64([50]), outputs=2, axis=1, largest=0)
    assert_same(indices, order)
    assert_same(values, np.take_along_axis(x, order, 1))
    assert_same(run("ArgMax", x, axis=1, keepdims=0), x.argmax(1))
    assert_same(run("ArgMin", x, axis=2, keepdims=0), x.argmin(2))
    for actual, expected in zip(
        run("Unique", x, outputs=4), np.unique(x.ravel(), True, True, True), strict=True
    ):
        assert_same(actual, expected)


@pytest.mark.parametrize("length", [1, 2, 7, 64, 400])
def test_fourier_transforms_of_any_length(rng, length):
    x = rng.standard_normal((3, 50, 1))
    spectrum = np.fft.rfft(x[..., 0], length)
    parts = np.stack([spectrum.real, spectrum.imag], -1)
    np.testing.assert_allclose(run("DFT", x, np.int64(length), onesided=1), parts, atol=1e-11)
    restored = run("DFT", parts, np.int64(length), onesided=1, inverse=1)
    np.testing.assert_allclose(restored[..., 0], np.fft.irfft(spectrum, length), atol=1e-11)


def test_an_empty_batch_can_be_reshaped():
    assert run("Reshape", np.zeros((0, 4, 3), np.float32), np.int64([0, -1])).shape == (0, 12)


MATRIX = np.zeros((2, 3), np.float32)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("Add", [MATRIX, MATRIX.T], {}, r"\[2, 3\] and \[3, 2\] do not broadcast"),
        ("Add", [MATRIX, np.int8(1)], {}, "float32 and int8"),
        ("Div", [np.int32([1]), np.int32([0])], {}, "divided by zero"),
        ("Mod", [np.uint8([1]), np.uint8([0])], {}, "divided by zero"),
        ("Gather", [MATRIX, np.int64([2])], {}, "index 2 is out of range"),
        ("GatherElements", [MATRIX, np.zeros((1, 4), np.int64)], {}, "do not fit"),
        ("GatherND", [MATRIX, np.int64([[0, -4]])], {}, "index -4 is out of range"),
        ("ScatterND", [MATRIX, np.int64([[0]]), MATRIX], {}, r"must have shape \[1, 3\]"),
        ("Reshape", [MATRIX, np.int64([-1, -1])], {}, "cannot reshape"),
        ("Expand", [MATRIX, np.int64([2**40, 2, 3])], {}, "past the limit"),
        ("Tile", [MATRIX, np.int64([2**62, 1])], {}, "too large"),
        ("Transpose", [MATRIX], {"perm": [0, 0]}, "listed twice"),
        ("Concat", [MATRIX, MATRIX.T], {"axis": 0}, "cannot be joined"),
        ("Slice", [MATRIX, *np.int64([[0], [1], [0], [0]])], {}, "step must not be 0"),
        ("Pad", [MATRIX, np.int64([0, -2, 0, -2])], {}, "crop more"),
        ("Range", np.float32([0, np.nan, 1]), {}, "must be finite"),
        ("TopK", [MATRIX, np.int64([4])], {}, "K is 4"),
        ("Relu", [MATRIX], {"slope": 1}, "'slope' is not supported"),
    ],
)
def test_bad_input_names_the_node_and_the_cause(op, inputs, attributes, message):
    with pytest.raises(blocq.Error, match=f"{op}.*{message}"):
        run(op, *inputs, **attributes)

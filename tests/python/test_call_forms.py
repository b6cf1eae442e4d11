"""Calls that write into the caller's arrays, exchange DLPack tensors, are cancelled or are awaited."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import decoders
import ml_dtypes
import numpy as np
import pytest
import tvm_ffi
from helpers import ENDLESS_LOOP, identity_model, parse_model

import blocq

TWO_OUTPUTS = parse_model("g (float[n, 3] x) => (float[n, 3] a, float[n, 3] b) { a = Neg(x)  b = Add(a, a) }")
X = np.arange(6, dtype=np.float32).reshape(2, 3)
FOREVER = {"trips": np.int64(2**62)}


class OnlyDLPack:
    def __init__(self, tensor):
        self.__dlpack__, self.__dlpack_device__ = tensor.__dlpack__, tensor.__dlpack_device__


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.fixture
def session():
    return blocq.Session(TWO_OUTPUTS)


def test_an_output_is_written_into_its_array(session):
    b = np.empty_like(X)
    first, second = session.run(None, {"x": X}, out={"b": b})
    assert second is b
    np.testing.assert_array_equal([first, b], [-X, -2 * X])
    (first,) = session.run(["a"], {"x": X + 1}, out={"b": b})
    np.testing.assert_array_equal([first, b], [-X - 1, -2 * X - 2])


def test_an_output_may_overwrite_an_input():
    model = parse_model("g (float[2, 3] x) => (float[2, 3] a, float[2, 3] b) { a = Neg(x)  b = Sub(a, x) }")
    x = X.copy()
    _, b = blocq.Session(model).run(None, {"x": x}, out={"a": x})
    np.testing.assert_array_equal([x, b], [-X, -2 * X])


def test_a_shape_that_follows_from_data_is_checked_too():
    session = blocq.Session(parse_model("g (float[4] x) => (int64[1, n] y) { y = NonZero(x) }"))
    y = np.empty((1, 2), np.int64)
    session.run(None, {"x": [0, 5, 0, 7]}, out={"y": y})
    assert y.tolist() == [[1, 3]]
    with pytest.raises(blocq.Error, match=r"'y' is int64 \[1, 3\], but its buffer is int64 \[1, 2\]"):
        session.run(None, {"x": [1, 5, 0, 7]}, out={"y": y})


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.bfloat16, np.bool_, np.int64])
def test_any_type_can_be_written(dtype):
    x = np.array([-3, 0, 7]).astype(dtype)
    y = np.zeros_like(x)
    blocq.Session(identity_model("y", dtype=dtype)).run([], {"x0": x}, out={"y": y})
    assert y.tobytes() == x.tobytes()


SHARED = np.empty(9, np.float32)


@pytest.mark.parametrize(
    ("out", "message"),
    [
        ({"a": np.empty((3, 2), np.float32)}, r"'a' is float32 \[2, 3\], but its buffer is float32 \[3, 2\]"),
        ({"a": np.empty((2, 3))}, "but its buffer is float64"),
        ({"a": np.empty((3, 2), np.float32).T}, "'a' can't be written into an array that is not"),
        ({"a": np.empty((2, 3), ">f4")}, "byte order"),
        ({"a": read_only(X.copy())}, "not writable"),
        ({"a": OnlyDLPack(read_only(X.copy()))}, "does not offer writable"),
        ({"a": np.empty((2, 3), np.complex64)}, "'a' can't be written into an array of complex64"),
        ({"a": X.tolist()}, "'a' can't be written into a list"),
        ({"a": None}, "'a' can't be written into a NoneType"),
        ({"c": X.copy()}, "no output 'c'"),
        ({"a": SHARED[:6].reshape(2, 3), "b": SHARED[3:].reshape(2, 3)}, "'a' and 'b' overlap"),
        ([X.copy()], "out must be a dict"),
    ],
)
def test_a_bad_array_is_refused(session, out, message):
    with pytest.raises(blocq.Error, match=message):
        session.run(None, {"x": X}, out=out)
    np.testing.assert_array_equal(session.run(["a"], {"x": X})[0], -X)


@pytest.mark.parametrize("form", ["genai", "optimum"])
def test_a_state_writes_into_arrays_and_survives_a_bad_one(form):
    session = blocq.Session(decoders.model(form))
    plain, writing = session.new_state(), session.new_state()
    names = ["logits", decoders.PRESENTS[0]]
    for start, end in [(0, 5), (5, 6), (6, 7)]:
        feeds = decoders.feeds(form, start, end)
        expected = plain.run(names, feeds)
        with pytest.raises(blocq.Error, match="but its buffer is"):
            writing.run(None, feeds, out={names[1]: X.copy()})
        out = {name: np.empty_like(array) for name, array in zip(names, expected, strict=True)}
        writing.run(None, feeds, out=out)
        for name, array in zip(names, expected, strict=True):
            np.testing.assert_array_equal(out[name], array)


def test_a_cache_that_the_state_does_not_keep_may_grow_over_its_input(rng):
    session = blocq.Session(
        parse_model(
            """g (float[1, 1, 32] x, float[1, 2, 3, 16] keys, float[1, 2, 3, 16] values, float[1] c)
                => (float[] y, float[1, 2, 4, 16] more_keys, float[1, 2, 4, 16] more_values, float[1] d) {
                y, more_keys, more_values = com.microsoft.GroupQueryAttention<num_heads=2, kv_num_heads=2>(
                    x, x, x, keys, values, last, total)
                d = Neg(c)
            }""",
            last=np.int32([3]),
            total=np.int32(4),
        )
    )
    memory, x = rng.standard_normal(128, np.float32), rng.standard_normal((1, 1, 32), np.float32)
    keys, more_keys = memory[:96].reshape(1, 2, 3, 16), memory.reshape(1, 2, 4, 16)
    expected = np.concatenate([keys, x.reshape(1, 2, 1, 16)], axis=2)
    feeds = {"x": x, "keys": keys, "values": keys.copy()}
    session.new_state({"d": "c"}).run(None, feeds, out={"more_keys": more_keys})
    np.testing.assert_array_equal(more_keys, expected)


def test_dlpack_tensors_are_read_and_written_in_place(session):
    b = np.empty_like(X)
    strided = OnlyDLPack(np.asfortranarray(X))
    a, given = session.run(None, {"x": strided}, out={"b": tvm_ffi.from_dlpack(b)})
    np.testing.assert_array_equal([a, b], [-X, -2 * X])
    assert np.shares_memory(given, b)
    assert np.shares_memory(np.from_dlpack(a), a)


def test_bfloat16_crosses_dlpack_in_both_directions():
    x = np.array([1.5, -2, 3e30], ml_dtypes.bfloat16)
    tensor = tvm_ffi.from_dlpack(blocq.to_dlpack(x))
    assert (str(tensor.dtype), tuple(tensor.shape), tensor.data_ptr()) == ("bfloat16", (3,), x.ctypes.data)
    (y,) = blocq.Session(identity_model("y", dtype=x.dtype)).run(None, {"x0": tensor})
    assert y.tobytes() == x.tobytes()


def test_to_dlpack_takes_any_layout_and_keeps_it_alive():
    offered = blocq.to_dlpack(X.astype(">f4").T)
    np.testing.assert_array_equal(np.from_dlpack(offered), X.T)
    with pytest.raises(blocq.Error, match="cannot hold int4"):
        blocq.to_dlpack(np.zeros(2, ml_dtypes.int4))


def test_another_thread_can_terminate_a_call():
    session, options = blocq.Session(ENDLESS_LOOP), blocq.RunOptions()
    threading.Timer(0.05, setattr, (options, "terminate", True)).start()
    with pytest.raises(blocq.Cancelled):
        session.run(None, FOREVER, options)
    with pytest.raises(blocq.Cancelled):
        session.run(None, {"trips": 0}, options)
    options.terminate = False
    assert session.run(None, {"trips": 3}, options)[0] == 3
    with pytest.raises(blocq.Error, match="must be a blocq.RunOptions"):
        session.run(None, {"trips": 3}, {})


def test_calls_can_be_awaited(session):
    async def main():
        with pytest.raises(blocq.Error, match="no output 'c'"):
            await session.run_async(["c"], {"x": X})
        state, b = session.new_state({"a": "x"}), np.empty_like(X)
        await state.run_async(None, {"x": X})
        await state.run_async(None, {}, out={"b": b})
        np.testing.assert_array_equal(b, 2 * X)
        return await asyncio.gather(*(session.run_async(["a"], {"x": X + n}) for n in range(8)))

    np.testing.assert_array_equal(asyncio.run(main()), [[-X - n] for n in range(8)])


def test_the_event_loop_goes_on_during_a_call_and_can_cancel_it():
    session = blocq.Session(ENDLESS_LOOP)

    async def main():
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(session.run_async(None, FOREVER), 0.05)
        return await session.run_async(None, {"trips": 4})

    # asyncio.run() waits for its threads, so a call that went on would hang it.
    assert asyncio.run(main()) == [4]


def test_a_cancelled_task_ends_only_with_its_call_unless_that_has_not_begun():
    entered, may_end, calls = threading.Event(), threading.Event(), []

    class Stubborn(blocq.Session):
        def run(self, *arguments):
            calls.append(arguments)
            entered.set()
            may_end.wait()

    async def main():
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
        session = Stubborn(TWO_OUTPUTS)
        running, queued = (asyncio.create_task(session.run_async(None, {})) for _ in range(2))
        while not entered.is_set():
            await asyncio.sleep(0)
        for _ in range(5):
            running.cancel()
            queued.cancel()
            await asyncio.sleep(0)
        states = running.done(), queued.cancelled()
        may_end.set()
        await asyncio.wait([running])
        return states, running.cancelled()

    assert asyncio.run(main()) == ((False, True), True)
    assert len(calls) == 1

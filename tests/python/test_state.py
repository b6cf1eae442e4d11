"""States, on decoders and on models that keep something else."""

import gc
from concurrent.futures import ThreadPoolExecutor

import decoders
import numpy as np
import pytest
from helpers import parse_model

import blocq

RUNNING_SUM = parse_model(
    """g (float[batch, 3] x, float[2, batch, 3] h, float[seen] log)
        => (float[] y, float[2, batch, 3] next, float[more] longer) {
        next = Add(h, x)  y = ReduceSum(next)  one = Reshape(y, flat)  longer = Concat<axis = 0>(log, one)
    }""",
    flat=np.int64([1]),
)
PAIRS = {"next": "h", "longer": "log"}


@pytest.fixture(params=["genai", "optimum"])
def form(request):
    return request.param


def talk(state, form, ends, start=0):
    calls = zip((start, *ends), ends, strict=False)
    return [state.run(None, decoders.feeds(form, begin, end))[0] for begin, end in calls]


def assert_same(actual, expected):
    for given, wanted in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(given, wanted)


def test_it_keeps_any_output_for_an_input():
    state, x = blocq.Session(RUNNING_SUM).new_state(PAIRS), np.ones((4, 3), np.float32)
    assert state.pairs == PAIRS
    assert [[y.item() for y in state.run(None, {"x": x})] for _ in range(3)] == [[24], [48], [72]]
    (log,) = state.run(["longer"], {"x": x})
    assert log.tolist() == [24, 48, 72, 96]
    log[:] = 0
    seed = np.full((2, 4, 3), 10, np.float32)
    assert state.run(["longer"], {"x": x, "h": seed})[0].tolist() == [24, 48, 72, 96, 264]
    seed[:] = 0
    assert state.run(None, {"x": x})[0].item() == 288
    state.reset()
    assert state.run(["longer"], {"x": x[:1]})[0].tolist() == [6]


@pytest.mark.parametrize(
    ("pairs", "message"),
    [
        (None, "name the pairs to keep"),
        ({"next": "nothing"}, "no input 'nothing'"),
        ({"nothing": "h"}, "no output 'nothing'"),
        ({"next": "h", "y": "h"}, "'h' is paired twice"),
    ],
)
def test_bad_pairs_are_refused(pairs, message):
    with pytest.raises(blocq.Error, match=message):
        blocq.Session(RUNNING_SUM).new_state(pairs)


def test_an_input_of_unknown_rank_must_be_seeded():
    state = blocq.Session(parse_model("g (float[] h) => (float[] y) { y = Add(h, h) }")).new_state({"y": "h"})
    with pytest.raises(blocq.Error, match="'h' declares no shape"):
        state.run(["y"], {})
    state.run(None, {"h": np.float32([3])})
    assert state.run(["y"], {})[0].tolist() == [12]


def test_a_cache_can_be_seeded_and_the_state_outlives_its_session(form):
    session = blocq.Session(decoders.model(form))
    first, second = session.new_state(), session.new_state()
    del session
    gc.collect()
    presents = first.run(decoders.PRESENTS, decoders.feeds(form, 0, 9))
    talk(second, form, [30])
    seeded = second.run(None, decoders.feeds(form, 9, 10) | dict(zip(decoders.PASTS, presents, strict=True)))
    assert_same([*seeded, *talk(second, form, [11, 90], 10)], talk(first, form, [10, 11, 90], 9))


def test_states_of_one_session_run_at_once(form):
    session = blocq.Session(decoders.model(form, accuracy_level=4), threads=2)
    plans = [[first, *range(first + 1, 100)] for first in (1, 7, 20, 41)]
    expected = [talk(session.new_state(), form, ends) for ends in plans]
    with ThreadPoolExecutor(len(plans)) as threads:
        for actual, wanted in zip(
            threads.map(lambda ends: talk(session.new_state(), form, ends), plans), expected, strict=True
        ):
            assert_same(actual, wanted)


def test_a_failed_call_leaves_the_state_as_it_was(form):
    session = blocq.Session(decoders.model(form))
    state, good = session.new_state(), decoders.feeds(form, 8, 9)
    talk(state, form, [8])
    for bad in (
        {"input_ids": good["input_ids"]},
        good | decoders.feeds(form, 20, 21),
        decoders.feeds(form, 8, 9, batch=2),
    ):
        with pytest.raises(blocq.Error):
            state.run(None, bad)
    assert_same(talk(state, form, [9, 10], 8), talk(session.new_state(), form, [8, 9, 10])[1:])


def test_rows_that_a_failed_call_overwrote_are_put_back(rng):
    """Attention writes where the lengths tell it to, and the Gather fails after that."""
    model = parse_model(
        """g (float[1, ?, 8] x, float[1, 1, past, 8] past_k, float[1, 1, past, 8] past_v, int32[1] last,
              int32 total, int64 row) => (float[] y, float[] present_k, float[] present_v) {
            a, present_k, present_v = com.microsoft.GroupQueryAttention<num_heads = 1, kv_num_heads = 1>(
                x, x, x, past_k, past_v, last, total)
            y = Gather(a, row)
        }"""
    )
    state, x = blocq.Session(model).new_state(), rng.normal(size=(1, 6, 8)).astype(np.float32)
    state.run(None, {"x": x[:, :4], "last": [3], "total": 4, "row": 0})
    with pytest.raises(blocq.Error, match="index 5 is out of range"):
        state.run(None, {"x": x[:, 5:], "last": [1], "total": 4, "row": 5})
    (keys,) = state.run(["present_k"], {"x": x[:, 4:5], "last": [4], "total": 5, "row": 0})
    np.testing.assert_array_equal(keys[0], x[:, :5])


def test_it_refuses_to_grow_past_the_memory_limit(form):
    token_bytes = len(decoders.PASTS) * decoders.CACHE_HEADS * decoders.FEATURES * 4
    state = blocq.Session(decoders.model(form), threads=1, memory_limit=200 * token_bytes).new_state()
    talk(state, form, range(1, 201))
    with pytest.raises(blocq.Error, match=f"would grow past the memory limit of {200 * token_bytes} bytes"):
        talk(state, form, [201], 200)
    state.reset()
    assert talk(state, form, [1])[0].shape == (1, 1, decoders.VOCABULARY)

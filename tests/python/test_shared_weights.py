"""Sessions of one compiled file share its weights and nothing else. test_weights_held_once.py has sizes."""

import gc
import shutil

import decoders
import numpy as np
import pytest
import zoo
from helpers import parse_model, run_python

import blocq

NOISE_IN_A_BODY = parse_model(
    """g (float[4] x, bool flag) => (float[4] y, float[4] z) {
        y = RandomUniformLike(x)
        z = If(flag) <then_branch = t () => (float[4] a) { a = RandomNormalLike<seed = 3.0>(x) },
                      else_branch = e () => (float[4] b) { b = Identity(x) }>
    }"""
)
NOISE_FEEDS = {"x": np.zeros(4, np.float32), "flag": True}


@pytest.mark.parametrize(("name", "form"), [("resnet", "u8s8"), ("resnet", "float"), ("bert", "dynamic")])
@pytest.mark.parametrize(
    "options",
    [{"threads": 1}, {"int8_kernels": "dnnl"}, {"offload": False}, {"dense_layout": "CN8n"}],
    ids=str,
)
def test_a_later_session_is_as_if_it_were_alone(name, form, options):
    compiled, feeds = blocq.Session(zoo.model(name, form)).serialize(), zoo.feeds(name)
    alone = blocq.Session(compiled, **options)
    expected = alone.run(None, feeds), alone.explain()
    del alone
    first = blocq.Session(compiled, threads=2)
    first.run(None, feeds)
    second = blocq.Session(compiled, **options)
    del first
    gc.collect()
    np.testing.assert_array_equal(second.run(None, feeds), expected[0])
    assert second.explain() == expected[1]
    assert blocq.Session(second.serialize(), **options).explain() == expected[1]


def test_each_has_its_own_limits_and_the_file_is_still_checked():
    compiled = blocq.Session(zoo.model("resnet", "float")).serialize()
    first = blocq.Session(compiled)
    with pytest.raises(blocq.Error, match="memory_limit is 1000"):
        blocq.Session(compiled, memory_limit=1000).run(None, zoo.feeds("resnet"))
    with pytest.raises(blocq.Error, match="float"):
        blocq.Session(compiled, require_quantized=0.5)
    with pytest.raises(blocq.Error, match="checksum"):
        blocq.Session(compiled[:-1] + bytes([compiled[-1] ^ 1]))
    first.run(None, zoo.feeds("resnet"))


def test_each_draws_its_own_random_numbers():
    expected = {seed: blocq.Session(NOISE_IN_A_BODY, seed=seed).run(None, NOISE_FEEDS) for seed in (1, 2)}
    compiled = blocq.Session(NOISE_IN_A_BODY).serialize()
    sessions = [(seed, blocq.Session(compiled, seed=seed)) for seed in (1, 1, 2)]
    for seed, session in sessions:
        np.testing.assert_array_equal(session.run(None, NOISE_FEEDS), expected[seed])
    assert not np.array_equal(blocq.Session(compiled).run(None, NOISE_FEEDS)[0], expected[1][0])


def test_a_session_never_depends_on_a_mapped_file_that_it_was_not_given(tmp_path):
    blocq.Session(decoders.model("genai")).save(tmp_path / "a.blocq")
    shutil.copy(tmp_path / "a.blocq", tmp_path / "b.blocq")
    np.savez(tmp_path / "feeds.npz", **decoders.feeds("genai", 0, 4), **decoders.cache())
    code = """
import os, blocq, numpy as np
feeds = dict(np.load("feeds.npz"))
first = blocq.Session("a.blocq")
expected = first.run(["logits"], feeds)
os.rename("a.blocq", "old.blocq")
os.rename("b.blocq", "a.blocq")
others = [blocq.Session("a.blocq"), blocq.Session(open("a.blocq", "rb").read())]
del first
open("old.blocq", "wb").close()
assert all(np.array_equal(session.run(["logits"], feeds), expected) for session in others)
"""
    run_python(code, cwd=tmp_path)

"""Whisper-tiny's decoder, merged by optimum and quantized dynamically."""

import numpy as np
import pytest
from helpers import real_model, slow_kernels
from peer import exact_peer

import blocq

pytestmark = pytest.mark.full
PROMPT = 4


@pytest.fixture(scope="module")
def feeds():
    return dict(np.load(real_model("transcript.npz")))


def logits_by_token(session, feeds):
    state, tokens = session.new_state(), feeds["input_ids"]
    pieces = np.split(tokens, range(PROMPT, tokens.shape[1]), axis=1)
    heard = {"encoder_hidden_states": feeds["encoder_hidden_states"]}
    return np.concatenate([state.run(None, heard | {"input_ids": piece})[0] for piece in pieces], 1)


def test_a_state_is_as_close_to_the_float_model_as_the_peer(feeds):
    original, quantized = (real_model(f"whisper_decoder.{form}.onnx") for form in ("float", "dynamic"))
    expected = exact_peer(original).run(["logits"], feeds)[0]

    def distance(logits):
        return np.linalg.norm(logits - expected) / np.linalg.norm(expected)

    assert distance(logits_by_token(blocq.Session(original), feeds)) < 1e-5
    session, allowed = (
        blocq.Session(quantized),
        1.1 * distance(exact_peer(quantized).run(["logits"], feeds)[0]),
    )
    assert distance(session.run(["logits"], feeds)[0]) < allowed
    assert distance(logits_by_token(session, feeds)) < allowed


def test_both_branches_are_offloaded(feeds):
    session = blocq.Session(real_model("whisper_decoder.dynamic.onnx"), require_offload=True)
    report = session.explain()
    assert report["offloaded_mac_share"] == 1 and not slow_kernels(report)
    assert session.compare(feeds)["within_contract"]

"""Piper and Kokoro, as they are published."""

import numpy as np
import onnx
import pytest
from helpers import real_model, slow_kernels
from peer import exact_peer

import blocq
from tools.models.speech import spectrogram, speech_feeds

pytestmark = pytest.mark.full


def distance(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize("phonemes", [3, 25])
def test_piper_without_noise_says_what_the_peer_says(phonemes):
    path, feeds = real_model("piper.float.onnx"), speech_feeds("piper", phonemes)
    (actual,), (expected,) = (session.run(None, feeds) for session in (blocq.Session(path), exact_peer(path)))
    assert actual.shape == expected.shape
    assert distance(actual, expected) < 1e-4


def test_piper_with_noise_is_as_loud_as_in_the_peer():
    path = real_model("piper.float.onnx")
    feeds = speech_feeds("piper", 40) | {"scales": np.float32([0.667, 1, 0.8])}
    session, peer = blocq.Session(path), exact_peer(path)
    sounds, expected = ([engine.run(None, feeds)[0].ravel() for _ in range(3)] for engine in (session, peer))
    assert not np.array_equal(sounds[0], sounds[1])
    assert 0.5 < np.concatenate(sounds).std() / np.concatenate(expected).std() < 2


def test_every_layer_of_quantized_kokoro_keeps_the_contract():
    session, feeds = blocq.Session(real_model("kokoro.dynamic.onnx")), speech_feeds("kokoro", 2)
    comparison = session.compare(feeds)
    assert [layer["name"] for layer in comparison["layers"] if not layer["within_contract"]] == []
    assert sum(layer["kernel"].startswith("blocq:recurrence") for layer in comparison["layers"]) == 6
    assert slow_kernels(session.explain({name: x.shape for name, x in feeds.items()})) == []


def test_float_kokoro_agrees_with_the_peer_up_to_its_phases():
    """It takes the phases of nearly empty frequencies, so after its STFT it follows an engine's rounding."""
    model = onnx.load(real_model("kokoro.float.onnx"))
    for node in model.graph.node:
        if node.op_type in ("LSTM", "STFT") or ("/decode." in node.name and node.op_type == "Conv"):
            model.graph.output.append(onnx.helper.make_empty_tensor_value_info(node.output[0]))
    data, feeds = model.SerializeToString(), speech_feeds("kokoro", 4)
    actual, expected = (session.run(None, feeds) for session in (blocq.Session(data), exact_peer(data)))
    assert actual[0].shape == expected[0].shape
    for output, own, peer in list(zip(model.graph.output, actual, expected, strict=True))[1:]:
        # The angles of its sines reach thousands.
        assert distance(own, peer) < (1e-2 if "STFT" in output.name else 1e-4), output.name


def test_kokoro_is_as_close_to_its_float_original_as_in_the_peer():
    def gap_in(load):
        sessions = [load(real_model(f"kokoro.{form}.onnx")) for form in ("float", "dynamic")]
        gaps = []
        for seed in range(3):
            original, quantized = (each.run(None, speech_feeds("kokoro", 8, seed))[0] for each in sessions)
            assert quantized.size == pytest.approx(original.size, rel=0.1)
            gaps.append(np.abs(spectrogram(quantized) - spectrogram(original)).mean())
        return np.mean(gaps)

    assert gap_in(blocq.Session) < 1.25 * gap_in(exact_peer)

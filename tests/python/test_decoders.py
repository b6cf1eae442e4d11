"""Whole decoders, in each form, against ONNX Runtime."""

import json

import decoders
import numpy as np
import pytest
from helpers import assert_matches, real_model, run_blocq, slow_kernels
from peer import exact_peer, run_peer

import blocq

every_form = pytest.mark.parametrize("form", decoders.FORMS)
# A prompt, tokens, a second prompt that passes a tile of keys and the state's first room, and more tokens.
ENDS = (5, 6, 7, 10, 150, 151, 152)


def conversation(run, form, ends=ENDS, dtype="float32", **options):
    """Each call's outputs, with the cache fed back."""
    cache, results = decoders.cache(options.get("batch", 1), dtype=dtype), []
    for start, end in zip((0, *ends), ends, strict=False):
        results.append(run(decoders.feeds(form, start, end, **options) | cache))
        cache = dict(zip(decoders.PASTS, results[-1][1:], strict=True))
    return results


def assert_all_match(actual, expected):
    for given, wanted in zip(actual, expected, strict=True):
        for one, other in zip(given, wanted, strict=True):
            assert_matches(one, other)


@every_form
@pytest.mark.parametrize("options", [{"threads": 3}, {"int8_kernels": "dnnl"}, {"offload": False}], ids=str)
def test_a_conversation_gives_what_onnx_runtime_gives(form, options):
    model = decoders.model(form)
    session = blocq.Session(model, **options)
    expected = conversation(lambda feeds: run_peer(model, feeds), form)
    assert_all_match(conversation(lambda feeds: session.run(None, feeds), form), expected)
    state = session.new_state()
    kept = [
        state.run(["logits", *decoders.PRESENTS], decoders.feeds(form, start, end))
        for start, end in zip((0, *ENDS), ENDS, strict=False)
    ]
    assert_all_match(kept, expected)


@every_form
def test_a_padded_batch_gives_each_sequence_its_own_logits(form):
    """GroupQueryAttention pads a prompt on the right, and the other forms on the left."""
    session, mask = blocq.Session(decoders.model(form)), np.ones((2, 22), np.int64)
    mask[1, slice(14, 20) if form == "genai" else slice(0, 6)] = 0
    state = session.new_state()
    calls = [decoders.feeds(form, start, end, 2, mask) for start, end in ((0, 20), (20, 21), (21, 22))]
    logits = np.concatenate([state.run(None, feeds)[0] for feeds in calls], axis=1)
    for row, kept in enumerate(mask.astype(bool)):
        alone = decoders.feeds(form, 0, kept.sum()) | {"input_ids": decoders.text(2, 22)[row : row + 1, kept]}
        assert_matches(logits[row, kept], run_peer(decoders.model(form), alone | decoders.cache())[0][0])


@every_form
def test_it_is_one_region_of_fused_layers(form):
    session = blocq.Session(decoders.model(form, accuracy_level=4), require_offload=True)
    feeds = decoders.feeds(form, 30, 31) | decoders.cache(length=30)
    report = session.explain({name: array.shape for name, array in feeds.items()})
    steps = [
        step["kernel"].split(":")[1] for step in session.profile(feeds) if step["kernel"].startswith("blocq:")
    ]
    rotations = [] if form == "genai" else ["rotary"] * 2
    layer = ["rms_norm"] * 2 + ["blockwise"] * 7 + ["cached_attention", *rotations]
    # optimum joins two halves of the cosines, and of the sines, once for all layers.
    tables = ["copy"] * 4 if form == "optimum" else []
    assert sorted(steps) == sorted([*tables, *layer * decoders.LAYERS, "rms_norm", "blockwise"])
    assert (report["regions"], report["offloaded_mac_share"], slow_kernels(report)) == (1, 1, [])
    assert session.compare(feeds)["within_contract"]

    def attention_macs(length):
        shapes = {
            name: x.shape
            for name, x in (decoders.feeds(form, length, length + 1) | decoders.cache(length=length)).items()
        }
        return [
            layer["macs"] for layer in session.explain(shapes)["layers"] if layer["op"] == "CachedAttention"
        ]

    for length in (30, 7):
        assert attention_macs(length) == [2 * decoders.WIDTH * (length + 1)] * decoders.LAYERS


def test_a_float16_decoder_keeps_its_cache_in_float16():
    narrow = blocq.Session(decoders.model("genai", dtype="float16"))
    actual = conversation(lambda feeds: narrow.run(None, feeds), "genai", dtype="float16")
    expected = conversation(lambda feeds: run_peer(decoders.model("genai"), feeds), "genai")
    for given, wanted in zip(actual, expected, strict=True):
        assert {array.dtype for array in given} == {np.dtype("float16")}
        # The tables, the gains and the cache are each rounded to 11 bits.
        assert np.linalg.norm(given[0] - wanted[0]) < 8 * 2**-11 * np.linalg.norm(wanted[0])
    report = narrow.explain()
    assert report["regions"] == 1
    assert all(
        layer["output_shape"][1:2] != [decoders.CACHE_HEADS]
        for layer in report["layers"]
        if layer["op"] == "Cast"
    )


@every_form
def test_a_compiled_decoder_is_mapped_and_gives_the_same_bytes(form, tmp_path):
    model, path = decoders.model(form, accuracy_level=4), tmp_path / "decoder.blocq"
    feeds = decoders.feeds(form, 9, 16) | decoders.cache(length=9)
    blocq.Session(model).save(path)
    session = blocq.Session(path)
    with open("/proc/self/maps") as maps:
        assert str(path) in maps.read()
    assert session.serialize() == path.read_bytes()
    # Saving puts a new file in the old one's place, and leaves the mapped one whole.
    blocq.Session(decoders.model("genai")).save(path)
    for actual, expected in zip(session.run(None, feeds), blocq.Session(model).run(None, feeds), strict=True):
        np.testing.assert_array_equal(actual, expected)


def test_the_program_makes_up_a_decoders_inputs(file_of):
    for form in ("genai", "optimum"):
        path = file_of(decoders.model(form))
        assert json.loads(run_blocq("bench", path, "--runs", 2, "--json").stdout)["calls"] == 2
        assert (
            "attention_mask int64 [2, 7]"
            in run_blocq("bench", path, "--shape", "input_ids=2x7", "--runs", 1).stdout
        )
        result = json.loads(
            run_blocq("bench", path, "--prompt", 9, "--tokens", 5, "--profile", "--json").stdout
        )
        assert (result["prompt"]["tokens"], result["calls"]) == (9, 5)
        attention = [step["macs"] for step in result["profile"] if step["kernel"] == "blocq:cached_attention"]
        assert attention == [2 * decoders.WIDTH * 15] * decoders.LAYERS
    assert "9 tokens in" in run_blocq("bench", path, "--prompt", 9).stdout
    assert "excludes" in run_blocq("bench", path, "--tokens", 5, "--callers", 2, status=2).stderr


def text_feeds(session, start, end):
    tokens = np.load(real_model("smollm2.tokens.npy"))[None]
    given = {
        "input_ids": tokens[:, start:end],
        "attention_mask": np.ones((1, end), np.int64),
        "position_ids": np.arange(start, end)[None],
    }
    return {value.name: given[value.name] for value in session.get_inputs() if value.name in given}


def peer_logits(path):
    peer = exact_peer(path)
    pasts = [value.name for value in peer.get_inputs() if value.name.startswith("past")]
    empty = dict.fromkeys(pasts, np.zeros((1, 3, 0, 64), np.float32))
    return peer.run(["logits"], text_feeds(peer, 0, 512) | empty)[0]


@pytest.mark.full
@pytest.mark.parametrize("form", ["genai/model", "nbits", "qdq"])
def test_smollm2_predicts_a_text_as_well_as_in_onnx_runtime(form):
    path = real_model(f"smollm2.{form}.onnx")
    following = np.load(real_model("smollm2.tokens.npy"))[1:513]

    def perplexity(logits):
        chances = np.exp(logits[0].astype(np.float64))
        return np.exp(-np.log(chances[np.arange(512), following] / chances.sum(1)).mean())

    session, ends = blocq.Session(path), range(480, 513)
    state = session.new_state()
    logits = [state.run(None, text_feeds(session, *span))[0] for span in zip([0, *ends], ends, strict=False)]
    assert perplexity(np.concatenate(logits, axis=1)) == pytest.approx(
        perplexity(peer_logits(path)), rel=0.01
    )
    assert session.explain()["regions"] == 1


@pytest.mark.full
def test_dynamic_smollm2_is_as_close_to_the_float_model_as_in_onnx_runtime():
    """Changing the last bit of this file's norm weights moves ONNX Runtime's own perplexity by up to 8%.

    It moves the distance by 2%.
    """
    path, original = real_model("smollm2.dynamic.onnx"), peer_logits(real_model("smollm2.float.onnx"))

    def distance(logits):
        # A softmax ignores a row's mean.
        return np.sqrt((logits - original).var(axis=-1).mean())

    session = blocq.Session(path)
    (logits,) = session.new_state().run(None, text_feeds(session, 0, 512))
    assert distance(logits) < 1.05 * distance(peer_logits(path))
    assert session.explain()["regions"] == 1

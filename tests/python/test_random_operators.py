"""Random operators: their numbers, their seeds, and that every call draws anew."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
import pytest
from helpers import parse_model, run_blocq
from peer import node_model

import blocq

LOGITS = np.float32([[0, 1, -np.inf, 2], [90, 91, 92, np.nan]])
# Twin nodes, one in a body, and one without inputs that could be folded.
UNSEEDED = parse_model(
    """g (float[8] x) => (float[8] a, float[8] b, float[8] c, float[2, 8] d) {
        [twin] a = RandomNormalLike(x)  [twin] b = RandomNormalLike(x)  c = RandomNormal<shape = [8]>()
        d = Loop(two, yes) <body = step (int64 i, bool go) => (bool go, float[8] r) {
            r = RandomNormalLike(w) }>
    }""",
    two=np.int64(2),
    yes=True,
    w=np.zeros(8, np.float32),
)
ZEROS = {"x": np.zeros(8, np.float32)}


def draws(session):
    """The rows that two calls of UNSEEDED give."""
    return np.vstack([output for _ in range(2) for output in session.run(None, ZEROS)])


@pytest.mark.parametrize(
    ("op", "inputs", "attributes"),
    [
        ("RandomUniform", [], {"shape": [3, 5]}),
        ("RandomUniform", [], {"shape": [7], "low": -2.0, "high": 0.5, "dtype": 11}),
        ("RandomNormal", [], {"shape": [3, 5], "mean": 4.0, "scale": 0.25}),
        ("RandomNormalLike", [np.zeros((2, 3))], {}),
        ("RandomUniformLike", [np.zeros(5, np.int32)], {"dtype": 1, "high": 3.0}),
        ("Multinomial", [LOGITS], {"sample_size": 40}),
        ("Multinomial", [LOGITS], {"dtype": 7}),
    ],
)
@pytest.mark.parametrize("seed", [0.0, 5.5, -3.0])
def test_a_seed_attribute_gives_the_peers_numbers_call_after_call(op, inputs, attributes, seed):
    model, feeds = node_model(op, inputs, fed=range(len(inputs)), seed=seed, **attributes)
    peer = onnxruntime.InferenceSession(model)
    session = blocq.Session(model, seed=1)
    for _ in range(3):
        np.testing.assert_allclose(session.run(None, feeds)[0], peer.run(None, feeds)[0], 1e-6, strict=True)


@pytest.mark.parametrize("offload", [True, False])
def test_each_node_call_and_turn_draws_its_own_numbers(offload):
    numbers = draws(blocq.Session(UNSEEDED, offload=offload, seed=7))
    assert len(np.unique(numbers)) == numbers.size


def test_the_seed_option_decides_the_numbers_however_the_model_is_loaded():
    session = blocq.Session(UNSEEDED, seed=7)
    expected = draws(session)
    compiled = session.serialize()
    for again in (
        blocq.Session(UNSEEDED, seed=7, offload=False),
        blocq.Session(compiled, seed=7),
        pickle.loads(pickle.dumps(session)),
    ):
        np.testing.assert_array_equal(draws(again), expected)
    assert compiled == blocq.Session(UNSEEDED).serialize()
    others = [draws(blocq.Session(compiled, seed=seed)) for seed in (8, 2**32 - 1, None, None)]
    assert len({numbers.tobytes() for numbers in [expected, *others]}) == 5


@pytest.mark.parametrize("seed", [-1, 2**32, 0.5])
def test_a_bad_seed_is_refused(seed, tmp_path):
    with pytest.raises(blocq.Error, match="seed"):
        blocq.Session(UNSEEDED, seed=seed)
    assert "--seed" in run_blocq("run", tmp_path / "model.onnx", f"--seed={seed}", status=2).stderr


def test_the_program_takes_a_seed(tmp_path):
    (tmp_path / "model.onnx").write_bytes(UNSEEDED)
    np.save(tmp_path / "x.npy", ZEROS["x"])
    run_blocq("run", "model.onnx", "-i", "x.npy", "-o", "out", "--seed", 7, cwd=tmp_path)
    np.testing.assert_array_equal(
        np.load(tmp_path / "out" / "a.npy"), draws(blocq.Session(UNSEEDED, seed=7))[0]
    )


def test_overlapping_calls_share_out_one_stream():
    model, _ = node_model("RandomUniform", [], fed=(), shape=[20000], seed=1.0)
    alone, shared = blocq.Session(model), blocq.Session(model)
    expected = {alone.run(None, {})[0].tobytes() for _ in range(32)}
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda _: shared.run(None, {})[0].tobytes(), range(32))) == expected


def test_a_random_shape_is_not_planned_once():
    session = blocq.Session(
        parse_model("""g () => (float[] y) {
            u = RandomUniform<shape = [1], high = 50.0>()  size = Cast<to = 7>(u)
            y = ConstantOfShape(size) }"""),
        seed=0,
    )
    assert len({session.run(None, {})[0].size for _ in range(10)}) > 3


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_bernoulli_gives_a_one_with_the_inputs_probability(dtype):
    chances = np.tile(np.array([0, 0.125, 0.75, 1], dtype), (10000, 1))
    model, feeds = node_model("Bernoulli", [chances])
    (hits,) = blocq.Session(model, seed=0).run(None, feeds)
    assert hits.dtype == dtype and not hits[:, 0].any() and hits[:, 3].all()
    np.testing.assert_allclose(hits.mean(0, float), chances[0], atol=0.02)


def test_half_precision_noise_is_the_rounded_float_noise():
    def noise(dtype):
        model, feeds = node_model("RandomNormalLike", [np.zeros(100, dtype)], seed=2.0)
        return blocq.Session(model).run(None, feeds)[0]

    np.testing.assert_array_equal(noise(np.float16), noise(np.float32).astype(np.float16), strict=True)


def test_dropout_follows_its_training_mode():
    x = np.arange(1, 201, dtype=np.float32)
    model, feeds = node_model("Dropout", [x, np.float32(0.75), True], ("y", "mask"), fed=(0, 1, 2), seed=3)
    session = blocq.Session(blocq.Session(model).serialize())
    numpy = np.random.RandomState(3)
    for training in (True, False, True):
        kept = numpy.uniform(size=200) >= 0.75 if training else np.ones(200, bool)
        y, mask = session.run(None, {**feeds, "x2": training})
        np.testing.assert_array_equal(mask, kept, strict=True)
        np.testing.assert_array_equal(y, x * kept * (4 if training else 1))
    with pytest.raises(blocq.Error, match="the ratio is 1"):
        session.run(None, {**feeds, "x1": 1})


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "words"),
    [
        ("RandomNormal", [], {"shape": [-1]}, "negative"),
        ("RandomUniform", [], {}, "'shape' is missing"),
        ("RandomNormalLike", [np.int32([1])], {}, "int32"),
        ("Multinomial", [np.float32([1, 2])], {}, "rank|dimensions|axes"),
        ("Multinomial", [np.zeros((2, 0), np.float32)], {}, "no classes"),
        ("Multinomial", [np.float32([[0], [-np.inf]])], {}, "row 1 .* no finite"),
        ("Multinomial", [LOGITS], {"sample_size": 0}, "sample_size"),
    ],
)
def test_a_faulty_node_is_refused(op, inputs, attributes, words):
    model, feeds = node_model(op, inputs, fed=range(len(inputs)), **attributes)
    with pytest.raises(blocq.Error, match=f"{op}.*({words})"):
        blocq.Session(model).run(None, feeds)

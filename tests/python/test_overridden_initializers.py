"""Inputs that have an initializer as their default."""

import itertools
import os

import numpy as np
import onnx
import pytest
from graphs import floats
from helpers import assert_matches, parse_model, run_blocq

import blocq

DEFAULTS = {"w": floats(4, 3), "b": floats(3), "k": np.float32(2)}
MODEL = parse_model(
    """g (float[4, n] w, float[2, 4] x, float[n] b, float k) => (float[2, n] y) {
        p = MatMul(x, w)  q = Add(p, b)  y = Mul(q, k) }""",
    **DEFAULTS,
)
X = floats(2, 4)


def check(session, **fed):
    values = {**DEFAULTS, **fed}
    expected = (X @ values["w"] + values["b"]) * np.float32(values["k"])
    assert_matches(session.run(None, {"x": X, **fed})[0], expected)


@pytest.fixture
def path(tmp_path):
    (tmp_path / "model.onnx").write_bytes(MODEL)
    return tmp_path / "model.onnx"


def test_unfed_they_are_constants():
    session = blocq.Session(MODEL)
    assert [value.name for value in session.get_inputs()] == ["x"]
    listed = [(value.name, value.shape) for value in session.get_overridable_initializers()]
    assert listed == [("w", [4, "n"]), ("b", ["n"]), ("k", [])]
    assert len(session.explain()["layers"]) == 1


def test_any_of_them_can_be_fed(path):
    source = bytearray(MODEL)
    sessions = [blocq.Session(source), blocq.Session(path)]
    source[:] = bytes(len(source))
    subsets = [names for count in range(4) for names in itertools.combinations("wbk", count)]
    # There are more of them than a session keeps.
    for session, names in itertools.product(sessions, subsets + subsets[::-1]):
        fed = {"w": floats(4, 3), "b": floats(3), "k": 5}
        check(session, **{name: fed[name] for name in names})
    check(sessions[0], w=floats(4, 9), b=floats(9))


def test_a_feed_is_checked_against_the_declaration():
    with pytest.raises(blocq.Error, match=r"input 'w': expected float32 \[4, n\], got float32 \[5, 3\]"):
        blocq.Session(MODEL).run(None, {"x": X, "w": floats(5, 3)})


def test_the_file_is_read_once_for_each_set_and_must_not_change(path, monkeypatch):
    monkeypatch.chdir(path.parent)
    session = blocq.Session(path.name)
    monkeypatch.chdir(path.parent.parent)
    check(session, k=3)
    os.utime(path, (0, 0))
    check(session, k=4)
    check(session)
    with pytest.raises(blocq.Error, match=r"initializer 'b'.*model\.onnx.*has changed"):
        check(session, b=floats(3))


def test_in_a_compiled_file_they_are_constants():
    session = blocq.Session(blocq.Session(MODEL).serialize())
    assert session.get_overridable_initializers() == []
    check(session)
    with pytest.raises(blocq.Error, match=r"no input 'k'.*load the ONNX file"):
        check(session, k=3)


def test_before_ir_version_4_they_are_constants():
    model = onnx.load_from_string(MODEL)
    model.ir_version = 3
    with pytest.raises(blocq.Error, match="no input 'k'"):
        check(blocq.Session(model.SerializeToString()), k=3)


def test_the_program_feeds_one_by_name(path):
    b = floats(3)
    np.save(path.with_name("x.npy"), X)
    np.save(path.with_name("b.npy"), b)
    run_blocq("run", path, "-i", "x.npy", "-i", "b=b.npy", "-o", "out", cwd=path.parent)
    assert_matches(np.load(path.parent / "out" / "y.npy"), (X @ DEFAULTS["w"] + b) * 2)


def test_compare_takes_the_feeds_that_run_takes():
    inputs = "float[2, 4] x, float[4, 3] w, float[3] bias"
    model = parse_model(
        f"g ({inputs}) => (float[] y) {{ y = Gemm(x, w, bias) }}",
        w=np.eye(4, 3, dtype=np.float32),
        bias=np.zeros(3, np.float32),
    )
    comparison = blocq.Session(model).compare(
        {"x": np.ones((2, 4), np.float32), "bias": np.float32([1, 2, 3])}
    )
    assert comparison["within_contract"] and comparison["layers"][0]["op"] == "FusedDense"

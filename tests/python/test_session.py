"""The Python API."""

import copy
import json
import pickle
import sys
import tracemalloc
from types import MappingProxyType

import ml_dtypes
import numpy as np
import pytest
from helpers import DIGIT_IMAGES, DIGITS, identity_model, parse_model, run_blocq, run_python

import blocq

SUM_AND_DIFFERENCE = parse_model(
    "g (float[n, 3] a, float[n, 3] b) => (float[n, 3] sum, float[?, 3] difference)"
    "{ sum = Add(a, b)  difference = Sub(a, b) }"
)
A = np.arange(6, dtype=np.float32).reshape(2, 3)
B = np.ones((2, 3), np.float32)


@pytest.fixture(scope="module")
def session():
    return blocq.Session(SUM_AND_DIFFERENCE)


def test_outputs_come_in_the_order_asked_for(session):
    np.testing.assert_array_equal(session.run(None, {"b": B, "a": A}), [A + 1, A - 1])
    np.testing.assert_array_equal(session.run(["difference", "sum"], {"a": A, "b": B}), [A - 1, A + 1])
    np.testing.assert_array_equal(
        session.run(output_names=("sum",), input_feed=MappingProxyType({"a": A, "b": B})), [A + 1]
    )


def test_inputs_and_outputs_are_described_as_by_onnx_runtime(session):
    onnxruntime = pytest.importorskip("onnxruntime")
    peer = onnxruntime.InferenceSession(SUM_AND_DIFFERENCE)
    for ours, theirs in zip(session.get_inputs(), peer.get_inputs(), strict=True):
        assert (ours.name, ours.type, ours.shape) == (theirs.name, theirs.type, theirs.shape)
    assert session.get_outputs()[1] == blocq.ValueInfo("difference", "float32", [None, 3])
    assert session.get_outputs()[1].dtype == np.float32


def test_a_model_may_be_a_path_or_any_bytes(file_of):
    path = file_of(SUM_AND_DIFFERENCE, "modèle \udcff.onnx")
    for source in (path, str(path), bytearray(SUM_AND_DIFFERENCE), memoryview(SUM_AND_DIFFERENCE)):
        np.testing.assert_array_equal(blocq.Session(source).run(["sum"], {"a": A, "b": B})[0], A + 1)
    with pytest.raises(TypeError, match="path or bytes, not int"):
        blocq.Session(3)
    with pytest.raises(blocq.Error, match="absent.onnx.*No such file"):
        blocq.Session(path.with_name("absent.onnx"))
    with pytest.raises(blocq.Error, match="folder"):
        blocq.Session(path.parent)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"threads": -1}, "threads"),
        ({"threads": 2**40}, "threads"),
        ({"threads": 1.5}, "threads must be an integer"),
        ({"isa": "avx3"}, "avx3.*avx2_vnni"),
        ({"int8_kernels": "fast"}, "fast.*dnnl"),
        ({"precision": "half"}, "half.*strict, fast"),
        ({"dense_layout": "NC0n"}, "NC0n"),
    ],
)
def test_wrong_options(options, message):
    with pytest.raises(blocq.Error, match=message):
        blocq.Session(SUM_AND_DIFFERENCE, **options)


@pytest.mark.parametrize(
    "dtype",
    [*"?bBhHiIlLqQefd", ml_dtypes.bfloat16],
    ids=lambda dtype: np.dtype(dtype).name,
)
def test_every_type_passes_through(dtype):
    array = np.array([[0, 1, 7], [100, 3, 0]]).astype(dtype)
    session = blocq.Session(identity_model("y", dtype=dtype))
    for given in (array, array.T):
        (result,) = session.run(None, {"x0": given})
        np.testing.assert_array_equal(result, given, strict=True)


@pytest.mark.parametrize(("name", "values"), [("int4", range(-8, 8)), ("uint4", range(16))])
def test_4bit_integers_keep_their_values(name, values):
    narrow = np.array(values).astype(getattr(ml_dtypes, name))
    model = parse_model(
        f"g ({name}[16] q, float[16] x) => (float[16] y, {name}[16] r)"
        "{ y = DequantizeLinear(q, one)  r = QuantizeLinear(x, one, zero) }",
        one=np.float32(1),
        zero=np.zeros((), narrow.dtype),
    )
    y, r = blocq.Session(model).run(None, {"q": narrow, "x": np.array(values, np.float32)})
    assert y.tolist() == list(values)
    assert (r.dtype, r.tobytes()) == (narrow.dtype, narrow.tobytes())


def test_without_ml_dtypes_the_error_says_what_to_install(file_of):
    path = file_of(parse_model("g (float x) => (bfloat16 y) { y = Cast<to = 16>(x) }"))
    code = (
        "import sys; sys.modules['ml_dtypes'] = None;"
        "import blocq; blocq.Session(sys.argv[1]).run(None, {'x': 1})"
    )
    assert (
        "blocq.Error: NumPy has no bfloat16 type: install the ml_dtypes"
        in run_python(code, path, status=1).stderr
    )


ARRAY_FORMS = {
    "fortran": np.asfortranarray(A),
    "strided": np.repeat(A, 2, axis=1)[:, ::2],
    "reversed": A[::-1, ::-1],
    "broadcast": np.broadcast_to(A[0], (2, 3)),
    "big-endian": A.astype(">f4"),
    "unaligned": np.frombuffer(b"\0" + A.tobytes(), np.float32, offset=1).reshape(2, 3),
    "read-only": np.frombuffer(A.tobytes(), np.float32).reshape(2, 3),
    "empty": A[:0],
    "list": A.tolist(),
    "list of integers": [[1, 2, 3]],
}


@pytest.mark.parametrize("form", ARRAY_FORMS)
def test_any_form_of_array(session, form):
    value = ARRAY_FORMS[form]
    (result,) = session.run(["sum"], {"a": value, "b": value})
    np.testing.assert_array_equal(result, 2 * np.array(value, np.float32), strict=True)


def test_scalars():
    session = blocq.Session(parse_model("g (int64 x) => (int64 y) { y = Neg(x) }"))
    for value in (5, np.int64(5), np.array(5)):
        np.testing.assert_array_equal(session.run(None, {"x": value})[0], np.array(-5), strict=True)
    with pytest.raises(blocq.Error, match="'x': expected int64, got float64 values that do not fit"):
        session.run(None, {"x": 5.5})


def test_a_dense_array_is_not_copied():
    session = blocq.Session(identity_model("y"))
    array = np.ones((512, 512), np.float32)

    def numpy_allocation(value):
        tracemalloc.start()
        session.run(None, {"x0": value})
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    assert numpy_allocation(array) < array.nbytes <= numpy_allocation(array.T)


def test_outputs_belong_to_the_caller():
    model = parse_model("g (float[3] x) => (float[3] x, float[3] w) {}", w=np.ones(3, np.float32))
    session = blocq.Session(model)
    x = np.ones(3, np.float32)
    references = sys.getrefcount(x)
    for output in session.run(None, {"x": x}):
        output[:] = 9
    outputs = session.run(None, {"x": x})
    del session
    np.testing.assert_array_equal(outputs, np.ones((2, 3)))
    assert sys.getrefcount(x) == references


@pytest.mark.parametrize(
    ("feeds", "message"),
    [
        ({"a": A}, r"'b' is missing: expected float32 \[n, 3\]"),
        ({"a": A, "b": B, "c": B}, "no input 'c'.*'a', 'b'"),
        ({"a": A.astype(np.float64), "b": B}, r"'a': expected float32 \[n, 3\], got float64 \[2, 3\]"),
        ({"a": A.T, "b": B}, r"'a': expected float32 \[n, 3\], got float32 \[3, 2\]"),
        ({"a": A[0], "b": B}, r"'a': expected float32 \[n, 3\], got float32 \[3\]"),
        ({"a": A, "b": np.ones((5, 3), np.float32)}, r"\[5, 3\]"),
        ({"a": A.astype(np.complex64), "b": B}, "'a': expected float32.*complex64"),
        ({"a": "text", "b": B}, "'a': expected float32.*str"),
        ({"a": None, "b": B}, "'a'.*NoneType"),
        ({"a": [[1, 2, 3], [4]], "b": B}, "'a' is not an array"),
        ({0: A, "b": B}, "a name must be a str"),
        ([A, B], "must be a dict"),
    ],
)
def test_a_wrong_feed_is_named(session, feeds, message):
    with pytest.raises(blocq.Error, match=message):
        session.run(None, feeds)


def test_wrong_output_names(session):
    with pytest.raises(blocq.Error, match="no output 'product'"):
        session.run(["product"], {"a": A, "b": B})
    with pytest.raises(blocq.Error, match="a list of names"):
        session.run("sum", {"a": A, "b": B})


def test_names_that_are_not_utf8():
    model = parse_model("g (float[DIMQ] INQ) => (float[DIMQ] OUTQ) { [NODEQ] OUTQ = Neg(INQ) }")
    session = blocq.Session(model.replace(b"Q", b"\xff"))
    assert session.get_inputs() == [blocq.ValueInfo("IN\udcff", "float32", ["DIM\udcff"])]
    assert session.run(["OUT\udcff"], {"IN\udcff": A[1]})[0].tolist() == [-3, -4, -5]
    assert session.explain({"IN\udcff": (3,)})["nodes"][0]["name"].startswith("NODE")
    assert session.profile({b"IN\xff": A[1]})[0]["sources"][0].startswith("NODE")
    with pytest.raises(blocq.Error, match=r"IN\\xff"):
        session.run(None, {})


def test_explain_is_what_the_program_prints():
    explanation = blocq.Session(DIGITS).explain(shapes={"input": np.array([4, 1, 8, 8])})
    assert explanation == json.loads(
        run_blocq("explain", DIGITS, "--json", "--shape", "input=4x1x8x8").stdout
    )
    assert explanation["total_macs"] == 4 * blocq.Session(DIGITS).explain()["total_macs"]
    with pytest.raises(blocq.Error, match="dimension of input 'input' must be an integer"):
        blocq.Session(DIGITS).explain({"input": ["batch", 1, 8, 8]})


def test_profile_accounts_for_all_the_work():
    session = blocq.Session(DIGITS)
    steps = session.profile({"input": np.load(DIGIT_IMAGES)[:1]})
    assert sum(step["macs"] for step in steps) == session.explain()["total_macs"]
    assert all(step["seconds"] > 0 and step["kernel"] and step["sources"] for step in steps)


class Labelled(blocq.Session):
    def __init__(self, label):
        super().__init__(DIGITS, threads=1)
        self.label = label


def test_pickled_copied_and_saved_sessions_give_the_same_bytes(tmp_path):
    session = Labelled("digits")
    session.save(tmp_path / "digits.blocq")
    unpickled = pickle.loads(pickle.dumps(session))
    assert (type(unpickled), unpickled.label, unpickled.explain()["threads"]) == (Labelled, "digits", 1)
    feeds = {"input": np.load(DIGIT_IMAGES)[:8]}
    for twin in (unpickled, copy.deepcopy(session), blocq.Session(tmp_path / "digits.blocq", threads=1)):
        assert twin.run(None, feeds)[0].tobytes() == session.run(None, feeds)[0].tobytes()


def test_a_pickle_needs_no_file_and_errors_can_be_pickled(file_of):
    path = file_of(SUM_AND_DIFFERENCE)
    pickled = file_of(pickle.dumps((blocq.Session(path), blocq.Error("cause"))), "session.pickle")
    path.unlink()
    code = (
        "import pickle, sys; session, error = pickle.load(open(sys.argv[1], 'rb'));"
        "print(session.run(['sum'], {'a': [[1, 2, 3]], 'b': [[1, 1, 1]]})[0], repr(error))"
    )
    assert run_python(code, pickled).stdout == "[[2. 3. 4.]] Error('cause')\n"


def test_info_is_what_the_program_prints():
    assert blocq.info() == json.loads(run_blocq("info", "--json").stdout)
    as_module = run_python("import runpy; runpy.run_module('blocq', run_name='__main__')", "--version")
    assert as_module.stdout == f"blocq {blocq.__version__}\n"

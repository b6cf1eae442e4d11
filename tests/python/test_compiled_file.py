import struct

import numpy as np
import pytest
import zoo
from helpers import ROOT, VALID_CASES, assert_matches, parse_model, read_case, run_python

import blocq

DENSE = """g (float[?,{0}] x) => (float[?,{0}] y) {{
    q = QuantizeLinear(x, scale) d = DequantizeLinear(q, scale) f = DequantizeLinear(w, scale)
    m = MatMul(d, f) n = MatMul(m, same) y = MatMul(n, same) }}"""


def dense_model(rng, size):
    weights = {
        "w": rng.integers(-128, 128, (size, size), np.int8),
        "same": rng.random((size, size), np.float32),
    }
    return parse_model(DENSE.format(size), scale=np.float32(0.01), **weights), weights


@pytest.mark.parametrize("case", VALID_CASES, ids=lambda case: case.name)
def test_cases_are_right_once_compiled(case):
    compiled = blocq.Session(case / "model.onnx").serialize()
    for offload in (True, False):
        session = blocq.Session(compiled, offload=offload)
        feeds, expected = read_case(case, session)
        for actual, wanted in zip(session.run(None, feeds), expected, strict=True):
            assert_matches(actual, wanted)


@pytest.mark.parametrize(
    ("name", "form"), [("resnet", "u8s8"), ("mobilenet_v3", "s8s8"), ("bert", "dynamic")]
)
def test_a_network_keeps_its_results_its_explanation_and_its_bytes(tmp_path, name, form):
    original = blocq.Session(zoo.model(name, form))
    original.save(tmp_path / "model.blocq")
    loaded = blocq.Session(tmp_path / "model.blocq")
    np.testing.assert_array_equal(loaded.run(None, zoo.feeds(name)), original.run(None, zoo.feeds(name)))
    assert loaded.explain()["nodes"] == original.explain()["nodes"]
    assert loaded.serialize() == (tmp_path / "model.blocq").read_bytes()


@pytest.mark.parametrize(
    "options", ["isa='sse41'", "isa='avx2'", "int8_kernels='dnnl'", "dense_layout='CN8n'"]
)
def test_the_bytes_do_not_depend_on_the_cpu_or_the_options(tmp_path, options):
    model = zoo.model("mobilenet_v2", "s8s8")
    (tmp_path / "model.onnx").write_bytes(model)
    code = f"import blocq; blocq.Session('model.onnx', {options}).save('model.blocq')"
    run_python(code, cwd=tmp_path)
    assert (tmp_path / "model.blocq").read_bytes() == blocq.Session(model).serialize()


def test_each_weight_is_there_once_with_its_own_values_in_blocks(rng):
    model, weights = dense_model(rng, 64)
    compiled = blocq.Session(model).serialize()
    for weight in weights.values():
        blocked = weight.T.reshape(4, 16, 16, 4).transpose(0, 2, 1, 3)  # NC16n4c
        assert compiled.count(blocked.tobytes()) == 1
    assert len(compiled) < sum(weight.nbytes for weight in weights.values()) + 2048


def test_a_cut_file_is_refused(rng):
    compiled = blocq.Session(dense_model(rng, 4)[0]).serialize()
    for size in range(1, len(compiled)):
        with pytest.raises(blocq.Error, match="cut short"):
            blocq.Session(compiled[:size])


def test_a_change_of_any_byte_is_refused(rng):
    compiled = blocq.Session(dense_model(rng, 4)[0]).serialize()
    for position in range(len(compiled)):
        altered = bytearray(compiled)
        altered[position] ^= 1
        with pytest.raises(blocq.Error, match="checksum" if position >= 24 else None):
            blocq.Session(bytes(altered))
    with pytest.raises(blocq.Error, match="altered"):
        blocq.Session(compiled + b"\0")


def test_a_newer_file_is_refused(rng):
    compiled = blocq.Session(dense_model(rng, 4)[0]).serialize()
    with pytest.raises(blocq.Error, match="format version 3, which is newer"):
        blocq.Session(compiled[:8] + struct.pack("<Q", 3) + compiled[16:])


@pytest.mark.parametrize("offload", [True, False])
@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_file_always_opens(version, offload):
    """Never write these again. They have the fused operators; the outputs beside them are ONNX Runtime's."""
    session = blocq.Session(ROOT / "tests" / "compiled" / f"version{version}.blocq", offload=offload)
    data = np.load(ROOT / "tests" / "compiled" / f"version{version}.npz")
    outputs = session.run(None, {value.name: data[value.name] for value in session.get_inputs()})
    assert len(outputs) == 6
    for value, actual in zip(session.get_outputs(), outputs, strict=True):
        assert_matches(actual, data[value.name])

import pickle

import onnx
import onnxruntime
import pytest
from helpers import DIGITS, ROOT, identity_model

import blocq


def described(data):
    model = onnx.load_from_string(data)
    model.producer_name, model.producer_version, model.domain = "maker", "2.1", "org.example"
    model.doc_string, model.graph.doc_string, model.model_version = "Whole", "Graph\n", 2**40
    onnx.helper.set_model_props(model, {"labels": '["cat", "\u732b"]', "empty": ""})
    return model.SerializeToString()


@pytest.mark.parametrize("data", [DIGITS.read_bytes(), identity_model("y")], ids=["weights", "none"])
def test_it_is_what_onnx_runtime_reads_and_survives_compiling(data):
    session = blocq.Session(described(data))
    expected = onnxruntime.InferenceSession(described(data)).get_modelmeta()
    fields = vars(session.get_modelmeta())
    assert fields.pop("producer_version") == "2.1"
    assert fields == {name: getattr(expected, name) for name in fields}
    assert blocq.Session(session.serialize()).get_modelmeta() == session.get_modelmeta()
    assert pickle.loads(pickle.dumps(session)).get_modelmeta() == session.get_modelmeta()


def test_bytes_that_are_not_text_are_kept():
    model = described(identity_model("y")).replace(b"maker", b"ma\xffer")
    assert blocq.Session(model).get_modelmeta().producer_name == "ma\udcffer"


@pytest.mark.parametrize("version", [1, 2])
def test_a_file_from_before_metadata_has_none(version):
    metadata = blocq.Session(ROOT / "tests" / "compiled" / f"version{version}.blocq").get_modelmeta()
    assert not any(vars(metadata).values())

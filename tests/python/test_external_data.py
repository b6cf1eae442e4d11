import numpy as np
import onnx
import pytest
from helpers import assert_matches, parse_model
from onnx import TensorProto

import blocq

WEIGHT = np.arange(6, dtype=np.float32)
GRAPH = "g (float[6] x) => (float[6] y) { y = Add(x, w) }"


def external_tensor(dims, data_type=TensorProto.FLOAT, **entries):
    tensor = TensorProto(name="w", data_type=data_type, dims=dims, data_location=TensorProto.EXTERNAL)
    for key, value in entries.items():
        tensor.external_data.add(key=key, value=str(value))
    return tensor


def save_model(path, graph=GRAPH, tensor=None, **entries):
    model = onnx.load_from_string(parse_model(graph))
    model.graph.initializer.append(tensor or external_tensor([6], **entries))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(model.SerializeToString())
    return path


def check_loads(path):
    assert_matches(blocq.Session(path).run(None, {"x": WEIGHT})[0], 2 * WEIGHT)


def test_as_onnx_saves_it_from_a_relative_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = onnx.load_from_string(parse_model(GRAPH, unused=WEIGHT + 1, w=WEIGHT))
    onnx.save(model, "model.onnx", save_as_external_data=True, location="model.data", size_threshold=0)
    check_loads("model.onnx")


def test_in_a_subfolder_at_an_odd_offset(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "w.bin").write_bytes(b"abc" + WEIGHT.tobytes() + b"tail")
    check_loads(save_model(tmp_path / "model.onnx", location="./data/w.bin", offset=3))


def test_a_hugging_face_cache_links_both_files(tmp_path):
    save_model(tmp_path / "blobs" / "1a", location="model.onnx_data")
    (tmp_path / "blobs" / "2b").write_bytes(WEIGHT.tobytes())
    snapshot = tmp_path / "snapshots" / "main"
    snapshot.mkdir(parents=True)
    (snapshot / "model.onnx").symlink_to("../../blobs/1a")
    (snapshot / "model.onnx_data").symlink_to("../../blobs/2b")
    check_loads(snapshot / "model.onnx")


@pytest.mark.parametrize("location", ["../w.bin", "a/../../w.bin", "{}/w.bin", "link.bin", "up/w.bin"])
def test_it_never_leaves_the_models_folder(tmp_path, location):
    (tmp_path / "w.bin").write_bytes(WEIGHT.tobytes())
    path = save_model(tmp_path / "model" / "model.onnx", location=location.format(tmp_path))
    (path.parent / "link.bin").symlink_to("../w.bin")
    (path.parent / "up").symlink_to("..")
    with pytest.raises(blocq.Error, match="initializer 'w'.*outside the model's folder"):
        blocq.Session(path)


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"location": "gone.bin"}, "cannot open external data file 'gone.bin'"),
        ({"location": "w.bin", "offset": 4}, "'w.bin' is cut short"),
        ({"location": "w.bin", "offset": 2**64 - 1}, "'w.bin' is cut short"),
        ({"location": "w.bin", "offset": -1}, "not a size"),
        ({"location": "w.bin", "length": 20}, "20 bytes of external data.*needs 24"),
        ({"location": "."}, "not a regular file"),
        ({}, "not a file name"),
    ],
)
def test_faults_name_the_tensor_and_the_cause(tmp_path, entries, message):
    (tmp_path / "w.bin").write_bytes(WEIGHT.tobytes())
    with pytest.raises(blocq.Error, match=f"initializer 'w'.*{message}"):
        blocq.Session(save_model(tmp_path / "model.onnx", **entries))


def test_bytes_have_no_folder(tmp_path):
    with pytest.raises(blocq.Error, match="'w.bin'.*loaded from its path"):
        blocq.Session(save_model(tmp_path / "model.onnx", location="w.bin").read_bytes())


@pytest.mark.full
def test_a_model_over_2_gb(tmp_path):
    size = 2**31 + 4096
    with open(tmp_path / "w.bin", "wb") as file:
        file.seek(size - 1)
        file.write(b"\x2a")
    graph = "g (int64[2] i) => (uint8[2] y) { y = Gather(w, i) }"
    path = save_model(
        tmp_path / "model.onnx", graph, external_tensor([size], TensorProto.UINT8, location="w.bin")
    )
    assert blocq.Session(path).run(None, {"i": np.int64([0, size - 1])})[0].tolist() == [0, 42]

import numpy as np
import pytest
from helpers import real_model, slow_kernels
from peer import exact_peer

import blocq

pytestmark = pytest.mark.full


@pytest.fixture(scope="module", params=["resnet18", "resnet50"])
def model(request):
    return real_model(f"{request.param}.u8s8.onnx")


@pytest.fixture(scope="module")
def session(model):
    return blocq.Session(model)


def test_top_class_is_that_of_onnxruntime_exact_mode(model, session):
    photos = dict(np.load(real_model("photos.npz")))
    (expected,) = exact_peer(model).run(None, photos)
    (actual,) = session.run(None, photos)

    # Logits are dequantized 8-bit values, and the contract lets a rounding be one step off. So where the
    # reference has its two best classes within a step of each other, either is right.
    step = np.diff(np.unique(expected)).min()
    chosen = np.take_along_axis(expected, actual.argmax(axis=1, keepdims=True), axis=1)[:, 0]
    assert np.round((expected.max(axis=1) - chosen) / step).max() <= 1


def test_calls_the_cat_a_cat(session):
    (logits,) = session.run(None, {"input": np.load(real_model("photos/cat.npy"))})
    names = real_model("imagenet_classes.txt").read_text().splitlines()
    assert "cat" in names[logits.argmax()].replace(",", " ").split()


def test_is_one_region_of_fast_kernels(session):
    report = session.explain(shapes={"input": (1, 3, 224, 224)})
    kernels = {node["kernel"] for node in report["nodes"] if node["placement"] == "offloaded"}
    assert report["regions"] == 1
    assert report["offloaded_mac_share"] >= 0.99
    assert kernels
    assert slow_kernels(report) == []

"""Whole networks in every form that ONNX Runtime's tools write."""

import pytest
import zoo
from helpers import ROOT, slow_kernels
from peer import run_peer

import blocq

STATIC_FORMS = ("u8s8", "s8s8", "u8u8", "s8u8", "symmetric", "qoperator")
CNNS = [name for name in zoo.NETWORKS if name != "bert"]


def layer_ops(report):
    return [layer["op"] for layer in report["layers"] if layer["region"] is not None]


def explain(name, form):
    return blocq.Session(zoo.model(name, form)).explain({key: x.shape for key, x in zoo.feeds(name).items()})


@pytest.mark.parametrize("form", zoo.FORMS)
@pytest.mark.parametrize("name", zoo.NETWORKS)
def test_matches_the_reference_and_is_offloaded(name, form):
    model, feeds = zoo.model(name, form), zoo.feeds(name)
    (expected,) = run_peer(model, feeds)
    for offload in (True, False):
        (actual,) = blocq.Session(model, offload=offload).run(None, feeds)
        assert actual.shape == expected.shape
        assert zoo.relative_error(actual, expected) < (1e-5 if form == "float" else 0.02)

    report = explain(name, form)
    assert report["offloaded_mac_share"] >= 0.95
    assert slow_kernels(report) == []
    assert all(n["placement"] == "fallback" for n in report["nodes"] if n["kernel"].startswith("portable:"))
    assert all(node["reason"] for node in report["nodes"])
    assert sum(node["macs"] for node in report["nodes"]) == report["total_macs"]
    assert not [node for node in report["nodes"] if "computed in float" in node["reason"]]


@pytest.mark.parametrize("form", STATIC_FORMS)
@pytest.mark.parametrize("name", CNNS)
def test_a_cnn_is_one_region_of_8_bit_activations(name, form):
    report = explain(name, form)
    assert report["regions"] == 1
    on_fallback = {node["op"] for node in report["nodes"] if node["placement"] == "fallback"}
    assert on_fallback == ({"Resize"} if name == "yolo" else set())
    splits = {node["kernel"] for node in report["nodes"] if node["op"] == "Split"}
    assert splits == ({"view"} if name == "yolo" else set())
    convs = [layer for layer in report["layers"] if layer["op"] == "FusedConv"]
    # QOperator has no HardSwish, so that model itself has float islands.
    islands = {"float32"} if (name, form) == ("mobilenet_v3", "qoperator") else set()
    assert {layer["output_type"] for layer in convs} - {"uint8", "int8"} == islands


@pytest.mark.parametrize("form", STATIC_FORMS)
def test_every_form_of_resnet_becomes_the_same_layers(form):
    stem, head = ["FusedPointwise", "FusedConv", "FusedPool"], ["FusedPool", "Flatten", "FusedDense"]
    assert layer_ops(explain("resnet", form)) == stem + ["FusedConv"] * 7 + head


@pytest.mark.parametrize("form", ["float", "dynamic", "optimized"])
def test_an_encoder_layer_is_four_dense_layers_attention_and_two_norms(form):
    report = explain("bert", form)
    ops = [layer["op"] for layer in report["layers"]]
    assert report["regions"] == 1
    assert set(layer_ops(report)) >= {"FusedDense", "FusedAttention"}
    norms = ops.count("FusedNorm")
    assert [ops.count("FusedDense"), ops.count("FusedAttention"), norms] == [8, 2, 5]
    assert ops.count("DynamicQuantizeLinear") == (0 if form == "float" else 8)
    assert "Transpose" not in ops


@pytest.mark.full
@pytest.mark.parametrize("name", ["resnet18.u8s8", "resnet50.u8s8", "mobilenetv2.u8s8", "minilm.dynamic"])
def test_a_real_model_is_one_region(name):
    path = ROOT / "models" / f"{name}.onnx"
    if not path.exists():
        pytest.skip("run ./dev models first")
    report = blocq.Session(path).explain()
    assert report["regions"] == 1
    assert report["offloaded_mac_share"] >= 0.99
    assert slow_kernels(report) == []

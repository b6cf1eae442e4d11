"""Random nests of If, Loop and Scan give ONNX Runtime's results, and their reports agree with each other."""

import numpy as np
import pytest
from helpers import assert_matches
from peer import run_peer
from random_bodies import random_feeds, random_model

import blocq


def check_reports(session, feeds):
    report = session.explain({name: value.shape for name, value in feeds.items()})
    layers, nodes = report["layers"], report["nodes"]
    assert {layer["region"] for layer in layers} - {None} == set(range(report["regions"]))
    for index, layer in enumerate(layers):
        assert all(0 <= source < len(nodes) for source in layer["sources"])
        if layer["region"] is not None and layer["op"].startswith("Fused"):
            # A source that became several layers is reported by the one on the fallback, if there is one.
            assert layer["sources"]
            own = [s for s in layer["sources"] if sum(s in each["sources"] for each in layers) == 1]
            assert all(nodes[source]["placement"] != "fallback" for source in own)
        assert all(0 <= earlier < index for earlier in layer["inputs"])
    for node in nodes:
        assert node["kernel"].removeprefix("portable:") not in {"If", "Loop", "Scan"} - {node["op"]}
    for step in session.profile(feeds):
        assert step["seconds"] >= 0
        if step["name"] != "outputs":
            layer = layers[step["layer"]]
            assert layer["name"] == step["name"]
            assert not (step["kernel"].startswith("portable:Fused") and layer["region"] is not None)
    comparison = session.compare(feeds)
    assert comparison["within_contract"]
    offloaded = {layer["name"] for layer in layers if layer["region"] is not None}
    assert {row["name"] for row in comparison["layers"] if row["op"].startswith("Fused")} <= offloaded
    return [(node["name"], node["placement"]) for node in nodes]


def check(seed):
    model = random_model(seed, direct=seed % 2 == 1)
    session = blocq.Session(model)
    sessions = [session, blocq.Session(model, int8_kernels="dnnl"), blocq.Session(model, offload=False)]
    rng, plain = np.random.default_rng(seed), random_model(seed)
    for call in range(3):
        feeds = random_feeds(rng)
        expected = run_peer(plain, feeds)
        for each in sessions:
            for actual, wanted in zip(each.run(None, feeds), expected, strict=True):
                assert_matches(actual, wanted)
        if call == 0:
            sessions.append(blocq.Session(session.serialize()))
    assert check_reports(session, feeds) == check_reports(sessions[-1], feeds)


@pytest.mark.parametrize("seed", [*range(40), 262, 1983])
def test_random_bodies(seed):
    check(seed)

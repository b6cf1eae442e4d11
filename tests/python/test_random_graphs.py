"""Rules meet in ways that no single test foresees, so this throws seeded random graphs at all of them."""

import pytest
from graphs import Checked
from random_graphs import random_graph


def assert_regions_are_acyclic(report):
    inside, left = (
        [],
        [],
    )  # For each layer, the regions that it is in, and those that some path to it has left.
    for layer in report["layers"]:
        feeders = [] if layer["op"] == "Shape" else layer["inputs"]
        regions = set().union(*(inside[feeder] for feeder in feeders))
        reasons = [report["nodes"][source]["reason"] for source in layer["sources"]]
        spanned = layer["region"] is None and any("between the region's steps" in text for text in reasons)
        inside.append(regions if spanned else {layer["region"]} - {None})
        left.append((regions - inside[-1]).union(*(left[feeder] for feeder in feeders)))
        assert layer["region"] not in left[-1]


@pytest.mark.parametrize("seed", range(150))
def test_a_random_graph_keeps_its_results(seed):
    body, feeds, outputs, constants = random_graph(seed)
    checked = Checked(body, feeds, outputs, **constants)
    assert_regions_are_acyclic(checked.report)
    assert len({layer["name"] for layer in checked.layers}) == len(checked.layers)
    assert all(layer["sources"] for layer in checked.layers)

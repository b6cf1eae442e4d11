"""A decoder as optimum merges it: an If with a branch for the prompt and one that has a cache."""

import decoders
import numpy as np
import onnx
import pytest
from helpers import assert_matches
from onnx import helper, numpy_helper

import blocq

MEMORY = np.random.default_rng(3).normal(size=(1, 2, 5, decoders.VOCABULARY)).astype(np.float32)
ENCODER_PAST, ENCODER_PRESENT = "past_key_values.0.encoder.key", "present.0.encoder.key"


def branch(plain, name, has_cache):
    """The plain decoder, with a row added to its logits from what the prompt's branch makes of `memory`."""
    graph = helper.make_graph([], name, [], [])
    renamed = {output: f"{name}/{output}" for node in plain.node for output in node.output if output}
    if not has_cache:
        for past, empty in decoders.cache().items():
            renamed[past] = f"{name}/{past}"
            graph.initializer.append(numpy_helper.from_array(empty, renamed[past]))
    for node in plain.node:
        copy = graph.node.add()
        copy.CopyFrom(node)
        copy.input[:], copy.output[:] = ([renamed.get(x, x) for x in xs] for xs in (node.input, node.output))
    present = f"{name}/{ENCODER_PRESENT}"
    if has_cache:
        graph.node.append(
            helper.make_node("Constant", [], [present], value=numpy_helper.from_array(MEMORY[:0]))
        )
    else:
        graph.node.append(helper.make_node("Neg", ["memory"], [present]))
    graph.node.extend(
        [
            helper.make_node(
                "ReduceMax",
                [ENCODER_PAST if has_cache else present, "all_but_last"],
                [f"{name}/row"],
                keepdims=0,
            ),
            helper.make_node("Add", [f"{name}/logits", f"{name}/row"], [f"{name}/sum"]),
        ]
    )
    outputs = ["sum", *decoders.PRESENTS, ENCODER_PRESENT]
    graph.output.extend(helper.make_empty_tensor_value_info(f"{name}/{output}") for output in outputs)
    return graph


@pytest.fixture(scope="module", params=["optimum", "standard"])
def form(request):
    return request.param


@pytest.fixture(scope="module")
def merged(form):
    model = onnx.load_from_string(decoders.model(form))
    graph, info = model.graph, helper.make_tensor_value_info
    branches = {"then_branch": branch(graph, "then", True), "else_branch": branch(graph, "else", False)}
    shape = ["batch", 2, "frames", decoders.VOCABULARY]
    graph.input.extend(info(name, onnx.TensorProto.FLOAT, shape) for name in ("memory", ENCODER_PAST))
    graph.input.append(info("use_cache_branch", onnx.TensorProto.BOOL, [1]))
    graph.output.append(info(ENCODER_PRESENT, onnx.TensorProto.FLOAT, shape))
    graph.initializer.append(numpy_helper.from_array(np.int64([0, 1, 2]), "all_but_last"))
    del graph.node[:]
    graph.node.append(
        helper.make_node("If", ["use_cache_branch"], [o.name for o in graph.output], **branches)
    )
    return blocq.Session(model.SerializeToString())


def expected_logits(form, end):
    plain = blocq.Session(decoders.model(form), offload=False)
    return plain.run(["logits"], decoders.feeds(form, 0, end) | decoders.cache())[0] + (-MEMORY).max(
        (0, 1, 2)
    )


def step(state, form, start, end, outputs=None, **others):
    # Only the prompt's branch may read the memory.
    memory = MEMORY if start == 0 else np.zeros_like(MEMORY)
    return state.run(outputs, decoders.feeds(form, start, end) | {"memory": memory} | others)


def test_a_state_chooses_the_branch_and_keeps_the_encoders_cache(merged, form):
    state, expected = merged.new_state(), expected_logits(form, 80)
    for _ in range(2):
        ends = [5, 6, 7, 10, *range(11, 81)]
        logits = [step(state, form, start, end)[0] for start, end in zip([0, *ends], ends, strict=False)]
        assert_matches(np.concatenate(logits, 1), expected)
        state.reset()


def test_the_caller_may_choose_the_branch_and_seed_the_caches(merged, form):
    first, second, expected = merged.new_state(), merged.new_state(), expected_logits(form, 9)
    step(first, form, 0, 4)
    step(first, form, 4, 30)
    # The prompt's branch writes over a cache that has room between its heads.
    presents = step(first, form, 0, 7, [*decoders.PRESENTS, ENCODER_PRESENT], use_cache_branch=[False])
    assert_matches(step(first, form, 7, 9)[0], expected[:, 7:])

    step(second, form, 7, 8, **dict(zip([*decoders.PASTS, ENCODER_PAST], presents, strict=True)))
    presents[-1][:] = 0
    logits, kept = step(second, form, 8, 9, ["logits", ENCODER_PRESENT])
    assert_matches(logits, expected[:, 8:])
    assert_matches(kept, -MEMORY)


def test_both_branches_are_explained(merged):
    report = merged.explain()
    attention = [layer for layer in report["layers"] if layer["op"].endswith("Attention")]
    assert len(attention) == 2 * decoders.LAYERS and all(layer["macs"] > 0 for layer in attention)
    assert report["offloaded_mac_share"] == 1

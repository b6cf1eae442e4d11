"""Only the shapes of a model's inputs are checked, so no result may rest on any other that it declares."""

import numpy as np
import onnx
import pytest
import zoo
from graphs import Checked, floats
from helpers import assert_matches, parse_model
from onnx import helper
from onnx.reference import ReferenceEvaluator

import blocq

SIDE = 4
CONSTANTS = {
    "weight": np.arange(SIDE * SIDE, dtype=np.float32).reshape(SIDE, SIDE) / 64 - 0.125,
    "taps": np.arange(SIDE * 3, dtype=np.float32).reshape(SIDE, 1, 3) / 8 - 0.5,
    "angles": np.float32(np.arange(SIDE * SIDE * 2).reshape(SIDE, SIDE, 2) % 5 / 4),
    "half": np.float32([[[0.5]]]),
    "zero": np.int64([0]),
    "once": np.int64(1),
    "yes": np.array(True),
}


def rotated(x, cosines, sines, interleaved=False):
    """The last axis is one head. Each pair is a complex number that is multiplied by cos + i sin."""
    pairs = cosines.shape[-1]
    first, second = (
        (np.s_[..., 0 : 2 * pairs : 2], np.s_[..., 1 : 2 * pairs : 2])
        if interleaved
        else (np.s_[..., :pairs], np.s_[..., pairs : 2 * pairs])
    )
    product, y = (x[first] + 1j * x[second]) * (cosines + 1j * sines), x.copy()
    y[first], y[second] = product.real, product.imag
    return y


def causal_conv(x, taps):
    padded = np.pad(x, [(0, 0), (0, 0), (taps.shape[-1] - 1, 0)])
    return sum(padded[..., i : i + x.shape[-1]] * taps[..., i] for i in range(taps.shape[-1]))


def swapped(x):
    return x.swapaxes(-1, -2)


def rotary(a):
    angles = CONSTANTS["angles"] if a.ndim == 3 else CONSTANTS["angles"][:, None]
    return rotated(a, angles, angles)


# Every axis has the same length, so that a mistaken one changes values and no shape. Each step is its nodes,
# the ranks that it takes, and NumPy's version of it.
STEPS = [
    (
        "{y} = com.microsoft.FusedMatMul<transA = 1>({a}, weight)",
        (2, 3, 4),
        lambda a: swapped(a) @ CONSTANTS["weight"],
    ),
    (
        "{y} = com.microsoft.FusedMatMul<transB = 1>(weight, {a})",
        (2, 3, 4),
        lambda a: CONSTANTS["weight"] @ swapped(a),
    ),
    (
        "{y} = com.microsoft.FusedMatMul<transBatchA = 1>({a}, weight)",
        (3, 4),
        lambda a: np.moveaxis(a, 0, -2) @ CONSTANTS["weight"],
    ),
    ("{y} = RotaryEmbedding<num_heads = 1>({a}, angles, angles)", (3, 4), rotary),
    ("{y}, {y}s = CausalConvWithState({a}, taps)", (3,), lambda a: causal_conv(a, CONSTANTS["taps"])),
    (
        "{y}t = Neg(taps)  {y}, {y}s = CausalConvWithState({a}, {y}t)",
        (3,),
        lambda a: -causal_conv(a, CONSTANTS["taps"]),
    ),
    ("{y} = Transpose({a})", (2, 3, 4), np.transpose),
    ("{y} = Relu({a})", (2, 3, 4), lambda a: np.maximum(a, 0)),
    ("{y}h = Mul({a}, half)  {y}s = Shape({a})  {y} = Reshape({y}h, {y}s)", (2, 3, 4), lambda a: a / 2),
    ("{y} = ReduceMean<keepdims = 0>({a}, zero)", (3, 4), lambda a: a.mean(0)),
    (
        "{y}u = Unsqueeze({a}, zero)  {y} = Concat<axis = 0>({y}u, {y}u, {y}u, {y}u)",
        (2, 3),
        lambda a: np.stack([a] * SIDE),
    ),
]
# Where a step may stand: in the graph, in a branch, in a loop's body or in a function.
PLACES = [
    "{nodes}",
    "{y} = If(yes) <then_branch = t () => (float[] {inner}) {{ {nodes} }},"
    " else_branch = e () => (float[] {y}e) {{ {y}e = Neg({a}) }}>",
    "{y} = Loop(once, yes, {a}) <body = b (int64 {y}i, bool {y}c, float[] {carried})"
    " => (bool {y}d, float[] {inner}) {{ {y}d = Identity({y}c)  {nodes} }}>",
    "{y} = local.{y}f({a}, " + ", ".join(CONSTANTS) + ")",
]


def random_model(rng, x):
    """Returns a model that declares no inner shape, and the value of each tensor along its chain."""
    lines, functions, values = [], [], {"x": x}
    a = "x"
    for index in range(6):
        y, place = f"v{index}", rng.choice(len(PLACES), p=[0.55, 0.15, 0.15, 0.15])
        fitting = [step for step in STEPS if values[a].ndim in step[1]]
        nodes, _, reference = fitting[rng.integers(len(fitting))]
        inner, carried = f"{y}in" if place else y, f"{y}arg" if place >= 2 else a
        nodes = nodes.format(y=inner, a=carried)
        lines.append(PLACES[place].format(y=y, a=a, inner=inner, carried=carried, nodes=nodes))
        if place == 3:
            header = '<domain: "local", opset_import: ["": 27, "com.microsoft": 1]>'
            functions.append(f"{header} {y}f ({carried}, {', '.join(CONSTANTS)}) => ({inner}) {{ {nodes} }}")
        values[carried] = values[a]
        values[y] = values[inner] = reference(values[a]).astype(np.float32)
        a = y
    shape = rng.choice(["", ", ".join("?" * x.ndim), str(x.shape)[1:-1]])
    text = f"g (float[{shape}] x) => (float[] {a}) {{ {' '.join(lines)} }} {' '.join(functions)}"
    model = onnx.load_from_string(parse_model(text, 27, **CONSTANTS))
    model.opset_import.add(domain="local", version=1)
    return model, values


def declare(model, shape_of):
    """Declares each node's outputs, the graphs' outputs and the bodies' data inputs as `shape_of` says."""
    bodies = [model.graph, *model.functions]
    for body in bodies:
        bodies += [item.g for node in body.node for item in node.attribute if item.HasField("g")]
        del body.value_info[:]
        names = [name for node in body.node for name in node.output]
        if isinstance(body, onnx.FunctionProto):
            names += body.input
        else:
            # A Loop's counter and condition come first.
            for info in [*body.output, *([] if body is model.graph else body.input[2:])]:
                element = info.type.tensor_type.elem_type
                info.type.CopyFrom(helper.make_tensor_type_proto(element, shape_of(info.name)))
        body.value_info.extend(helper.make_tensor_value_info(name, 0, shape_of(name)) for name in names)
    return model.SerializeToString()


def any_shape(rng):
    return [[1, 2, SIDE, None, "n"][choice] for choice in rng.integers(5, size=rng.integers(6))]


def layers_of(session, feeds):
    report = session.explain({name: x.shape for name, x in feeds.items()})
    return [(layer["name"], layer["op"], layer["region"], layer["sources"]) for layer in report["layers"]]


@pytest.mark.parametrize("seed", range(100))
def test_a_random_graph_is_right_with_missing_right_and_stale_declarations(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(SIDE,) * rng.integers(2, 5)).astype(np.float32)
    model, values = random_model(rng, x)
    for shape_of in (
        lambda name: None,
        lambda name: values[name].shape if name in values else None,
        lambda name: any_shape(rng),
    ):
        data = declare(model, shape_of)
        for offload in (True, False):
            [y] = blocq.Session(data, offload=offload).run(None, {"x": x})
            assert_matches(y, values[model.graph.output[0].name])


@pytest.mark.parametrize("form", ["u8s8", "qoperator", "dynamic", "optimized"])
@pytest.mark.parametrize("network", ["resnet", "yolo", "bert"])
def test_stale_declarations_change_neither_the_layers_of_a_network_nor_its_results(network, form, rng):
    original, feeds = zoo.model(network, form), zoo.feeds(network)
    stale = declare(onnx.load_from_string(original), lambda name: any_shape(rng))
    before, after = blocq.Session(original), blocq.Session(stale)
    assert layers_of(after, feeds) == layers_of(before, feeds)
    np.testing.assert_array_equal(after.run(None, feeds)[0], before.run(None, feeds)[0])


def test_attention_spelled_with_fused_matmul_fuses_without_any_declaration():
    body = """
        q = Transpose<perm = [0, 2, 1, 3]>(x)  k = Transpose<perm = [0, 2, 1, 3]>(z)
        v = Transpose<perm = [0, 2, 1, 3]>(x)
        scores = com.microsoft.FusedMatMul<transB = 1, alpha = 0.25>(q, k)
        weights = Softmax(scores)  mixed = MatMul(weights, v)  y = Transpose<perm = [0, 2, 1, 3]>(mixed)"""
    assert Checked(body, {"x": floats(2, 5, 3, 8), "z": floats(2, 5, 3, 8)}).ops == ["Attention"]


def test_a_rank_is_proved_through_the_pieces_of_a_shape():
    body = """
        dims = Shape(x)  batch = Slice(dims, zero, one)  tokens = Shape<start = 1, end = 2>(x)
        shape = Concat<axis = 0>(batch, tokens, heads)  split = Reshape(x, shape)
        y = com.microsoft.FusedMatMul<transA = 1>(split, split)"""
    checked = Checked(body, {"x": floats(2, 5, 6)}, zero=[0], one=[1], heads=[2, 3])
    assert checked.ops[-2:] == ["Transpose", "MatMul"]


def test_a_transpose_of_unknown_rank_does_not_split_a_region():
    graph = """g (float[] x) => (float[] y) {
        a = MatMul(x, weight)  y = com.microsoft.FusedMatMul<transA = 1>(a, weight) }"""
    session, x = blocq.Session(parse_model(graph, **CONSTANTS)), floats(2, SIDE, SIDE)
    layers = [layer[1:3] for layer in layers_of(session, {"x": x})]
    assert layers == [("FusedDense", 0), ("MatrixTranspose", None), ("FusedDense", 0)]
    assert_matches(session.run(None, {"x": x})[0], swapped(x @ CONSTANTS["weight"]) @ CONSTANTS["weight"])


def test_a_compiled_file_keeps_a_transpose_whose_rank_is_not_known(tmp_path):
    graph = """g (float[] x) => (float[] y) {
        y = com.microsoft.FusedMatMul<transA = 1, transBatchA = 1>(x, weight) }"""
    blocq.Session(parse_model(graph, **CONSTANTS)).save(tmp_path / "model.blocq")
    session = blocq.Session(tmp_path / "model.blocq")
    for x in (floats(SIDE, 2, 3), floats(SIDE, 2, 5, 3)):
        assert_matches(session.run(None, {"x": x})[0], np.moveaxis(x, 0, -1) @ CONSTANTS["weight"])


def rotary_model(attributes="", positions=True, element="float"):
    extra = (", int64[] p", ", p") if positions else ("", "")
    graph = f"""g ({element}[] x, {element}[] c, {element}[] s{extra[0]}) => ({element}[] y) {{
        y = RotaryEmbedding{attributes}(x, c, s{extra[1]}) }}"""
    return parse_model(graph, 23)


@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize("pairs", [2, 4])
@pytest.mark.parametrize("items", [1, 2])
def test_one_rotary_embedding_takes_either_rank(rng, interleaved, pairs, items):
    attributes = f"<num_heads = 3, interleaved = {interleaved}, rotary_embedding_dim = {2 * pairs % 8}>"
    x, caches, positions = floats(2, 5, 3, 8), floats(2, 9, pairs), rng.integers(9, size=(items, 5))
    expected = rotated(x, *caches[:, positions, None], interleaved)
    for feeds in (
        {"c": caches[0], "s": caches[1], "p": positions},
        {"c": caches[0, positions], "s": caches[1, positions]},
    ):
        session = blocq.Session(rotary_model(attributes, "p" in feeds))
        for form in (lambda x: x.reshape(2, 5, 24), lambda x: x.swapaxes(1, 2)):
            assert_matches(session.run(None, feeds | {"x": form(x)})[0], form(expected))


def test_rotary_embedding_computes_float16_in_float32(rng):
    x, cache = (rng.integers(-8, 8, shape).astype(np.float16) for shape in [(1, 2, 3, 4), (1, 3, 2)])
    session = blocq.Session(rotary_model(positions=False, element="float16"))
    assert_matches(session.run(None, {"x": x, "c": cache, "s": -cache})[0], rotated(x, cache, -cache))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": floats(5, 8)}, "3 or 4 axes"),
        ({"x": floats(2, 5, 8)}, "'num_heads' is 0"),
        ({"x": floats(2, 3, 5, 7)}, "cannot rotate 7"),
        ({"x": floats(2, 3, 5, 10)}, "too narrow"),
        ({"s": floats(8, 4)}, "sin_cache"),
        ({"c": floats(2, 5, 4)}, "cos_cache"),
        ({"p": np.zeros((2, 4), np.int64)}, "position_ids .* does not fit"),
        ({"p": np.full((2, 5), 9)}, "index 9 is out of range"),
    ],
)
def test_rotary_embedding_refuses_inputs_that_do_not_fit(change, message):
    feeds = {"x": floats(2, 3, 5, 8), "c": floats(9, 4), "s": floats(9, 4), "p": np.zeros((2, 5), np.int64)}
    with pytest.raises(blocq.Error, match=f"RotaryEmbedding.*{message}"):
        blocq.Session(rotary_model()).run(None, feeds | change)


def test_causal_conv_takes_any_number_of_channels_if_its_weight_is_fed():
    graph = """g (float[] x, float[] w, float[] b, float[] past) => (float[] y, float[] present) {
        y, present = CausalConvWithState<activation = "silu">(x, w, b, past) }"""
    model = parse_model(graph, 27)
    session = blocq.Session(model)
    for channels, width in ((3, 4), (5, 1)):
        shapes = {
            "x": (2, channels, 6),
            "w": (channels, 1, width),
            "b": (channels,),
            "past": (2, channels, width - 1),
        }
        feeds = {name: floats(*shape) for name, shape in shapes.items()}
        expected = ReferenceEvaluator(model).run(None, feeds)
        for actual, wanted in zip(session.run(None, feeds), expected, strict=True):
            assert_matches(actual, wanted)

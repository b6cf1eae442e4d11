"""The plugin computes with the constants that ONNX Runtime would use, wherever they come from."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime
import pytest
from helpers import assert_matches, parse_model
from hosted import BYTES, DENSE, RNG, WEIGHT, load, traced

IN_FILE = {
    "w": WEIGHT,
    "xs": np.float32(1 / 8),
    "xz": np.uint8(128),
    "ws": np.float32(1 / 64),
    "wz": np.int8(0),
}
GIVEN = {
    "w": WEIGHT.T.copy(),
    "xs": np.float32(1 / 4),
    "xz": np.uint8(7),
    "ws": np.float32(2),
    "wz": np.int8(5),
}
LAYER = "a = DequantizeLinear(x, xs, xz)  b = DequantizeLinear(w, ws, wz)  {} = MatMul(a, b)"
QDQ = parse_model(f"g (uint8[3, 16] x) => (float[3, ?] y) {{ {LAYER.format('y')} }}", **IN_FILE)


def layer_result(**replaced):
    values = IN_FILE | replaced
    data = (BYTES.astype(np.float32) - values["xz"]) * values["xs"]
    return data @ ((values["w"].astype(np.float32) - values["wz"]) * values["ws"])


def replacing(**arrays):
    """Session options, and the values that must outlive them."""
    options = onnxruntime.SessionOptions()
    values = {name: onnxruntime.OrtValue.ortvalue_from_numpy(np.asarray(x)) for name, x in arrays.items()}
    for name, value in values.items():
        options.add_initializer(name, value)
    return options, values


@pytest.mark.parametrize("name", GIVEN)
def test_add_initializer_replaces_a_weight_a_scale_or_a_zero_point(name):
    options, _values = replacing(**{name: GIVEN[name]})
    [y], steps = traced(QDQ, {"x": BYTES}, options)
    assert steps == ["Blocq"]
    assert_matches(y, layer_result(**{name: GIVEN[name]}))


def test_a_replacement_may_have_the_same_bytes_in_another_shape():
    model = parse_model("g (uint8[?, ?] x) => (int32[?, ?] y) { y = MatMulInteger(x, w) }", w=WEIGHT)
    options, _values = replacing(w=WEIGHT.reshape(8, 32))
    x = BYTES[:, :8].copy()
    assert_matches(
        load(model, options=options).run(None, {"x": x})[0], x.astype(np.int32) @ WEIGHT.reshape(8, 32)
    )


def test_overlapping_first_runs_all_see_the_replacement():
    options, _values = replacing(**GIVEN)
    session = load(QDQ, options=options)
    with ThreadPoolExecutor(4) as pool:
        for [y] in pool.map(lambda _: session.run(None, {"x": BYTES}), range(16)):
            assert_matches(y, layer_result(**GIVEN))


@pytest.mark.parametrize("owner", ["model", "branch"])
def test_add_initializer_reaches_into_control_flow(owner):
    graph = f"""g (uint8[3, 16] x, bool flag) => (float[3, 16] y) {{
        y = If(flag) <then_branch = t () => (float[3, 16] p) {{ {LAYER.format("p")} }},
                      else_branch = e () => (float[3, 16] c) {{ c = Cast <to = 1> (x) }}> }}"""
    model = onnx.load_from_string(parse_model(graph, **IN_FILE))
    if owner == "branch":
        model.graph.node[0].attribute[0].g.initializer.extend(model.graph.initializer)
        del model.graph.initializer[:]
    options, _values = replacing(**GIVEN)
    [y], steps = traced(model.SerializeToString(), {"x": BYTES, "flag": np.array(True)}, options)
    assert sorted(steps) == ["Blocq", "If"]
    assert_matches(y, layer_result(**GIVEN))


def test_a_replacement_that_does_not_fit_fails_every_run():
    options, _values = replacing(w=WEIGHT[:5].copy())
    session = load(DENSE, options=options)
    for _ in range(2):
        with pytest.raises(Exception, match="node 'dense'"):
            session.run(None, {"x": BYTES})


@pytest.mark.parametrize("release_weights", ["0", "1"])
def test_add_external_initializers_supplies_a_weight(tmp_path, release_weights):
    model, path = onnx.load_from_string(QDQ), tmp_path / "model.onnx"
    onnx.save(model, path, save_as_external_data=True, size_threshold=WEIGHT.size)
    options, value = onnxruntime.SessionOptions(), onnxruntime.OrtValue.ortvalue_from_numpy(GIVEN["w"])
    options.add_external_initializers(["w"], [value])
    [y], steps = traced(path, {"x": BYTES}, options, release_weights=release_weights)
    assert steps == ["Blocq"]
    assert_matches(y, layer_result(w=GIVEN["w"]))


def test_an_initializer_that_is_also_an_input_can_be_fed_or_replaced():
    graph = "g (uint8[3, 16] x, int8[16, 16] w) => (int32[3, 16] y) { y = MatMulInteger(x, w) }"
    options, _values = replacing(w=GIVEN["w"])
    plain, replaced = (load(parse_model(graph, w=WEIGHT), options=it) for it in (None, options))
    data = BYTES.astype(np.int32)
    assert_matches(plain.run(None, {"x": BYTES})[0], data @ WEIGHT)
    assert_matches(plain.run(None, {"x": BYTES, "w": GIVEN["w"]})[0], data @ GIVEN["w"])
    assert_matches(replaced.run(None, {"x": BYTES})[0], data @ GIVEN["w"])


@pytest.mark.parametrize(("replaced", "released"), [(False, False), (False, True), (True, False)])
@pytest.mark.parametrize("external", [False, True])
def test_large_constants_are_the_hosts(tmp_path, external, replaced, released):
    """Blocq packs the weight from the host's memory, and copies the table unless the host keeps it."""
    graph = (
        """g (int64[3] ids) => (int32[3, 512] y) { rows = Gather(table, ids)  y = MatMulInteger(rows, w) }"""
    )
    table, other = RNG.integers(0, 256, (2, 1024, 256), np.uint8)
    weight, path = RNG.integers(-128, 128, (256, 512), np.int8), tmp_path / "model.onnx"
    model = onnx.load_from_string(parse_model(graph, table=table, w=weight))
    onnx.save(model, path, save_as_external_data=external)
    options, _values = replacing(**{"table": other} if replaced else {})
    ids = np.int64([0, 500, 1023])
    [y], steps = traced(path, {"ids": ids}, options, release_weights=released)
    assert steps == ["Blocq"]
    assert_matches(y, (other if replaced else table)[ids].astype(np.int32) @ weight)


@pytest.mark.full
def test_a_graph_past_2_gb_is_taken(tmp_path):
    rows, size = 2**26 + 2**23, 16
    graph = """g (int64[2] ids) => (int32[2, 16] y) {
        a = Gather(first, ids)  b = Gather(second, ids)  x = Max(a, b)  y = MatMulInteger(x, w) }"""
    model = onnx.load_from_string(parse_model(graph, w=WEIGHT))
    for name, last_row in (("first", BYTES[0]), ("second", BYTES[1])):
        with (tmp_path / name).open("wb") as file:
            file.seek((rows - 1) * size)
            file.write(last_row.tobytes())
        table = model.graph.initializer.add(name=name, data_type=onnx.TensorProto.UINT8, dims=[rows, size])
        table.data_location = onnx.TensorProto.EXTERNAL
        table.external_data.add(key="location", value=name)
    path = tmp_path / "model.onnx"
    path.write_bytes(model.SerializeToString())
    assert 2 * rows * size > 2**31
    [y], steps = traced(path, {"ids": np.int64([0, rows - 1])})
    assert steps == ["Blocq"]
    assert_matches(y, np.int32([np.zeros(size), BYTES[:2].max(axis=0)]) @ WEIGHT)

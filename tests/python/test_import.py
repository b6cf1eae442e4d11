"""Models as their tools save them."""

import numpy as np
import onnx
import onnx.parser
import pytest
from helpers import assert_matches, parse_model
from onnx import TensorProto, helper, numpy_helper

import blocq

X = np.array([[-1.5, 0.0, 2.0], [3.0, -4.0, 0.5]], np.float32)


def run(model, **feeds):
    data = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    return blocq.Session(data).run(None, feeds)


def editable(graph, opset=21, **initializers):
    return onnx.load_from_string(parse_model(graph, opset, **initializers))


def constant_model(tensor=None, sparse=None):
    """A model whose output is its initializer `w`."""
    model = editable("g () => (float w) {}")
    model.graph.output[0].ClearField("type")
    if tensor is not None:
        model.graph.initializer.append(tensor)
    else:
        model.graph.sparse_initializer.append(sparse)
    return model


def test_nodes_out_of_order_run_and_are_reported_in_the_files_order():
    model = parse_model(
        "g (float[2,3] x) => (float[2,3] y) { [c] y = Sub(b, a) [b] b = Abs(a) [a] a = Neg(x) }"
    )
    assert_matches(run(model, x=X)[0], np.abs(X) + X)
    assert [node["name"] for node in blocq.Session(model).explain()["nodes"]] == ["c", "b", "a"]


def test_a_subgraph_may_use_a_later_node():
    model = parse_model("""g (bool c, float[2,3] x) => (float[2,3] y) {
        y = If(c) <then_branch = t () => (float[2,3] r) { r = Abs(n) },
                   else_branch = e () => (float[2,3] n) {}>
        n = Neg(x) }""")
    assert_matches(run(model, c=np.array(False), x=X)[0], -X)


def test_names_may_be_missing_repeated_or_odd():
    model = editable("g (float[2,3] x) => (float[2,3] y) { a = Neg(x) b = Relu(a) y = Add(a, b) }")
    odd = "é /\\\n'\"<b>%s"
    nodes = model.graph.node
    nodes[0].output[0] = nodes[1].input[0] = nodes[2].input[0] = odd
    nodes[0].name = nodes[1].name = odd
    assert_matches(run(model, x=X)[0], np.maximum(-X, 0) - X)
    names = [node["name"] for node in blocq.Session(model.SerializeToString()).explain()["nodes"]]
    assert names == [odd, odd, "#2 Add -> y"]


def test_an_initializer_may_be_shared_an_input_and_an_output():
    graph = """g (float[2,3] x, float[2,3] w) => (float[2,3] y, float[2,3] w, float[2,3] x) {
        a = Mul(w, x) y = Add(a, w) }"""
    session = blocq.Session(parse_model(graph, w=X + 1))
    assert [value.name for value in session.get_inputs()] == ["x"]
    for actual, expected in zip(session.run(None, {"x": X}), [(X + 1) * X + X + 1, X + 1, X], strict=True):
        assert_matches(actual, expected)


def test_an_unused_initializer_may_have_any_type():
    model = editable("g (float[2,3] x) => (float[2,3] y) { y = Neg(x) }")
    model.graph.initializer.append(helper.make_tensor("labels", TensorProto.STRING, [1], [b"cat"]))
    assert_matches(run(model, x=X)[0], -X)


def test_a_negative_declared_size_is_unknown():
    model = editable("g (float[2,3] x) => (float[2,3] y) { y = Neg(x) }")
    for value in (model.graph.input[0], model.graph.output[0]):
        value.type.tensor_type.shape.dim[0].dim_value = -1
    assert_matches(run(model, x=X[:1])[0], -X[:1])


def test_the_first_ir_versions_have_no_opset_and_no_attribute_types():
    model = editable("g (float[2,3] x) => (float[3,2] y) { y = Transpose<perm=[1,0]>(x) }")
    model.ir_version = 2
    model.ClearField("opset_import")
    model.graph.node[0].attribute[0].ClearField("type")
    assert_matches(run(model, x=X)[0], X.T)


@pytest.mark.parametrize(("axis", "shape"), [(0, (2,)), (1, (3,)), (1, (3, 4)), (2, (4,)), (-2, (3,))])
def test_opset_6_broadcasts_from_an_axis(rng, axis, shape):
    a, b = rng.random((2, 3, 4), np.float32), rng.random(shape, np.float32)
    model = parse_model(f"g (float[] a) => (float[] y) {{ y = Sub<broadcast=1, axis={axis}>(a, b) }}", 6, b=b)
    assert_matches(run(model, a=a)[0], a - b.reshape(shape + (1,) * (3 - axis % 3 - len(shape))))


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize("dtype", ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"])
def test_initializers_of_each_type(dtype, raw):
    values = np.array([0, 1, -2, 100, -128]).astype(dtype)
    onnx_type = helper.np_dtype_to_tensor_dtype(values.dtype)
    tensor = helper.make_tensor("w", onnx_type, [5], values.tobytes() if raw else values, raw=raw)
    assert_matches(run(constant_model(tensor))[0], values)


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize(
    ("onnx_type", "expected"), [(TensorProto.INT4, [-8, 7, -1]), (TensorProto.UINT4, [8, 7, 15])]
)
def test_4_bit_initializers_are_unpacked(onnx_type, expected, raw):
    model = editable("g () => (int32[3] y) { y = Cast<to=6>(w) }")
    packed = {"raw_data": b"\x78\x0f"} if raw else {"int32_data": [0x78, 0x0F]}
    model.graph.initializer.append(TensorProto(name="w", data_type=onnx_type, dims=[3], **packed))
    assert run(model)[0].tolist() == expected


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse_initializers(indices):
    values = numpy_helper.from_array(np.float32([7, 9]), "w")
    sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(np.int64(indices)), [2, 3])
    assert run(constant_model(sparse=sparse))[0].tolist() == [[0, 7, 0], [0, 0, 9]]


def test_constant_nodes_are_folded_sources():
    model = parse_model("""g () => (int64 a, int64[2] b, float c, float[2] d) {
        a = Constant<value_int=3>() b = Constant<value_ints=[4,5]>()
        c = Constant<value_float=0.5>() d = Constant<value_floats=[1.5,2.5]>() }""")
    assert [output.tolist() for output in run(model)] == [3, [4, 5], 0.5, [1.5, 2.5]]
    assert {node["placement"] for node in blocq.Session(model).explain()["nodes"]} == {"folded"}


def test_local_functions_nest_and_take_attributes_and_optional_inputs():
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 21, "my": 1]>
        g (float[2,3] x) => (float[2,3] y, float[2,3] z, float[2,3] same) {
            top = Constant<value_float=1.0>()
            y = my.Outer<slope=0.5>(x, top)
            z, same = my.Outer(x) }
        <domain: "my", opset_import: ["": 21, "my": 1]>
        Outer <slope> (x, top) => (y, x) { t = my.Inner<a: float = @slope>(x) y = Clip(t, , top) }
        <domain: "my", opset_import: ["": 13]>
        Inner <a: float = 0.25> (x) => (y) { y = LeakyRelu<alpha: float = @a>(x) }""")
    y, z, same = run(model, x=X)
    assert_matches(y, np.minimum(np.where(X < 0, X / 2, X), 1))
    assert_matches(z, np.where(X < 0, X / 4, X))
    assert_matches(same, X)


def test_unnamed_outputs_do_not_change_how_split_cuts():
    model = editable("g (float[2,3] x) => (float[2,1] b) { a, b, c = Split<axis=1>(x) }", 13)
    model.graph.node[0].output[0] = model.graph.node[0].output[2] = ""
    assert_matches(run(model, x=X)[0], X[:, 1:2])


@pytest.mark.parametrize("padding", range(4))
def test_large_initializers_are_right_at_any_alignment_in_the_file(tmp_path, rng, padding):
    weights = {"a": rng.random(20_000, np.float32), "b": rng.integers(-128, 128, 20_000, np.int8)}
    weights["dropped"] = rng.random(20_000, np.float32)
    graph = "g () => (float[20000] a, int8[20000] b, float[20000] c) { c = Neg(dropped) }"
    model = editable(graph, **weights)
    model.producer_name = "p" * (padding + 1)
    onnx.save(model, tmp_path / "model.onnx")
    outputs = blocq.Session(tmp_path / "model.onnx").run(None, {})
    for actual, expected in zip(outputs, [weights["a"], weights["b"], -weights["dropped"]], strict=True):
        np.testing.assert_array_equal(actual, expected)


def test_a_long_chain_in_reverse_order_needs_no_deep_stack():
    count = 30_000
    nodes = [helper.make_node("Sin", [f"v{i}"], [f"v{i + 1}"]) for i in reversed(range(count))]
    ends = [[helper.make_tensor_value_info(f"v{i}", TensorProto.DOUBLE, [])] for i in (0, count)]
    model = helper.make_model(helper.make_graph(nodes, "chain", *ends))
    expected = 1.0
    for _ in range(count):
        expected = np.sin(expected)
    assert_matches(run(model, v0=np.array(1.0))[0], np.array(expected))


@pytest.mark.full
def test_an_initializer_of_over_2_gb_in_the_file_itself(tmp_path):
    size = 2**31 + 4096

    def field(number, head):
        """The start of a protobuf field that holds `head` and then the elements."""
        length = len(head) + size
        return (
            bytes(
                [number << 3 | 2, *(length >> shift & 127 | 128 for shift in range(0, 28, 7)), length >> 28]
            )
            + head
        )

    tensor = TensorProto(name="w", data_type=TensorProto.UINT8, dims=[size]).SerializeToString()
    with open(tmp_path / "model.onnx", "wb") as file:
        file.write(parse_model("g (int64[2] i) => (uint8[2] y) { y = Gather(w, i) }"))
        file.write(field(7, field(5, tensor + field(9, b""))))  # graph.initializer.raw_data
        file.seek(size - 1, 1)
        file.write(b"\x2a")
    session = blocq.Session(tmp_path / "model.onnx")
    assert session.run(None, {"i": np.int64([0, size - 1])})[0].tolist() == [0, 42]

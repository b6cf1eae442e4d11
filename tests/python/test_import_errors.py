"""A model that cannot be loaded says what is wrong and where."""

import gzip
import io
import pickle
import tarfile
import zipfile

import numpy as np
import onnx
import onnx.parser
import pytest
from helpers import parse_model
from onnx import TensorProto, helper, numpy_helper

import blocq

GOOD = parse_model("g (float[64] x) => (float[64] y) { y = Add(x, w) }", w=np.ones(64, np.float32))


def refusal(model):
    with pytest.raises(blocq.Error) as caught:
        blocq.Session(model.SerializeToString() if isinstance(model, onnx.ModelProto) else model)
    return str(caught.value)


def zipped():
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("model.onnx", GOOD)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n", "Git LFS"),
        (b"\n <!DOCTYPE html><title>404</title>", "web page"),
        (b'{"error": "not found"}', "JSON"),
        (b"Entry not found", "text file"),
        (b'<?xml version="1.0"?>\n<net name="m" version="11">', "OpenVINO"),
        (zipped(), "zip archive"),
        (gzip.compress(GOOD), "gzip"),
        (tarfile.TarInfo("model.onnx").tobuf(tarfile.GNU_FORMAT), "tar archive"),
        (pickle.dumps({"weight": 1}), "pickle"),
        (b"\x1c\0\0\0TFL3" + bytes(20), "TensorFlow Lite"),
        (b'\x08\0\0\0\0\0\0\0{"w": 1}', "safetensors"),
        (b"GGUF\x03\0\0\0", "GGUF"),
        (bytes(100), "zeros"),
        (numpy_helper.from_array(np.ones(3)).SerializeToString(), "no graph"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_files_are_called_what_they_look_like(data, words):
    assert words in refusal(data)


def test_a_model_cut_anywhere_says_so():
    # The last field is an opset that the model doesn't use.
    for size in range(1, GOOD.index(b"com.microsoft") - 4):
        assert "cut short" in refusal(GOOD[:size]), size


def test_all_unsupported_operators_are_listed_at_once():
    message = refusal(
        onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 21, "my": 1, "ai.onnx.ml": 1]>
        g (float[2] x, bool c) => (float[2] y) {
            [first] a = my.Sparkle(x) b = my.Sparkle(a) d = RegexFullMatch(b)
            e = ai.onnx.ml.ZipMap(d) f = my.Wrap(e)
            y = If(c) <then_branch = t () => (float[2] r) { r = StringSplit(x) },
                       else_branch = e () => (float[2] f) {}> }
        <domain: "my", opset_import: ["": 21]> Wrap (x) => (y) { y = StringConcat(x, x) }
        <domain: "my", opset_import: ["": 21]> Unused (x) => (y) { y = Nonsense(x) }""")
    )
    assert "'my.Sparkle' (node 'first' and 1 more)" in message
    for name in ["RegexFullMatch", "ai.onnx.ml.ZipMap", "StringSplit", "StringConcat"]:
        assert name in message
    assert message.count("out of scope") == 4
    assert "Nonsense" not in message
    assert "plugin for it can run the rest" in message


def test_the_plugin_is_suggested_only_where_it_would_help():
    graph = "g (float[2] x) => (float[2] y) { %s }"
    assert "plugin" in refusal(parse_model(graph % "t = Cast<to = 17>(x)  y = Cast<to = 1>(t)"))
    assert "plugin" not in refusal(parse_model(graph % "y = Add(x, ghost)"))
    assert "plugin" not in refusal(parse_model(graph % "y = Neg(x)", opset=99))


def test_a_node_that_nothing_reads_is_not_asked_about():
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 21, "my": 1]>
        g (float[2] x, bool c) => (float[2] y) {
            [dead] a = my.Sparkle(x)  b = Relu<sparkle = 1>(a)  n = my.Wrap(x)
            y = If(c) <then_branch = t () => (float[2] r) { u = my.Sparkle(x)  r = Abs(n) },
                       else_branch = e () => (float[2] r) { r = Neg(x) }> }
        <domain: "my", opset_import: ["": 21]> Wrap (x) => (y) { s = StringConcat(x, x)  y = Add(x, x) }""")
    session = blocq.Session(model.SerializeToString())
    assert session.run(None, {"x": [1, -2], "c": True})[0].tolist() == [2, 4]
    assert session.explain()["nodes"][0]["name"] == "dead"


@pytest.mark.parametrize(
    ("nodes", "words"),
    [
        ("[n] y = Add(x, ghost)", "node 'n' (Add): tensor 'ghost'"),
        ("[n] y = Add(x, a) [m] a = Neg(y)", "cycle through node 'n'"),
        ("[n] y = Neg(x) [m] y = Abs(x)", "'y' is defined twice: by node 'n' (Neg) and by node 'm'"),
        ("[n] x = Constant<value_float=1.0>() y = Neg(x)", "its output 'x' is also an input"),
        ("z = Neg(x)", "output 'y'"),
        ("y = Cast<to=6>(x)", "output 'y': it is declared as float32 but is int32"),
        ("y = Relu<sparkle=1>(x)", "node '#0 Relu -> y' (Relu): attribute 'sparkle'"),
        ("y = Elu<alpha=1.0, alpha=2.0>(x)", "'alpha' is given twice"),
        ("y = com.microsoft.QuickGelu<sparkle=1>(x)", "attribute 'sparkle'"),
        ("y = com.microsoft.QLinearAdd(x)", "input 1 is required"),
        ("y = HannWindow<sparkle=1>(x)", "sparkle"),
        ('y = Constant<value_string="a">()', "string is not supported"),
        ("y = blocq.Dense(x, x)", "'blocq.Dense'"),
    ],
)
def test_a_faulty_graph_names_the_node_or_tensor(nodes, words):
    assert words in refusal(parse_model(f"g (float[2] x) => (float[2] y) {{ {nodes} }}"))


@pytest.mark.parametrize(
    ("declared", "words"),
    [
        ("string[2]", "string"),
        ("float8e4m3fn[2]", "float8e4m3fn"),
        ("seq(float[2])", "sequences"),
        ("optional(float[2])", "optional"),
        (f"float{[1] * 33}", "rank 33 is past the limit"),
    ],
)
def test_inputs_out_of_scope_are_refused_by_name(declared, words):
    message = refusal(parse_model(f"g ({declared} x) => ({declared} y) {{ y = Identity(x) }}"))
    assert "input 'x'" in message and words in message


@pytest.mark.parametrize(
    ("dims", "words"),
    [([2**40], "past the limit"), ([2**33], "but float32"), ([-1], "negative"), ([3], "needs 12")],
)
def test_an_initializers_size_is_checked_before_allocating(dims, words):
    model = onnx.load_from_string(GOOD)
    model.graph.initializer[0].dims[:] = dims
    message = refusal(model)
    assert "initializer 'w'" in message and words in message


def test_a_newer_opset_is_refused():
    assert "opset 99 is not supported" in refusal(parse_model("g (float x) => (float y) { y = Neg(x) }", 99))


def chain_of_functions(bodies):
    header = '<domain: "my", opset_import: ["": 21, "my": 1]>'
    functions = "".join(f"{header} F{i} (x) => (y) {{ {body} }}" for i, body in enumerate(bodies))
    main = '<ir_version: 10, opset_import: ["": 21, "my": 1]> g (float x) => (float y) { y = my.F0(x) }'
    return onnx.parser.parse_model(main + functions)


def test_a_recursive_function_is_refused():
    assert "nest past the limit of 32" in refusal(chain_of_functions(["y = my.F0(x)"]))


@pytest.mark.full
def test_functions_that_double_at_each_level_are_refused():
    bodies = [f"t = my.F{i + 1}(x) y = my.F{i + 1}(t)" for i in range(30)]
    assert "expand past the limit" in refusal(chain_of_functions([*bodies, "y = Neg(x)"]))


def test_subgraphs_nest_up_to_the_limit():
    def nested(depth):
        flag = helper.make_tensor_value_info("c", TensorProto.BOOL, [])
        model = helper.make_model(helper.make_graph([], "g", [flag], []))
        graph = model.graph
        for level in range(depth):
            node = graph.node.add(op_type="If", input=["c"], output=[f"y{level}"])
            graph.output.add(name=f"y{level}")
            node.attribute.add(name="else_branch", type=onnx.AttributeProto.GRAPH).g.output.add(name="c")
            graph = node.attribute.add(name="then_branch", type=onnx.AttributeProto.GRAPH).g
        graph.output.add(name="c")
        return model.SerializeToString()

    assert blocq.Session(nested(32)).run(None, {"c": np.array(True)})[0]
    assert "past the limit of 32" in refusal(nested(33))
    assert "past the limit of 32" in refusal(nested(100))

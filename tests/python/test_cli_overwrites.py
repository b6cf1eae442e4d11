"""No command of the blocq program writes over a file that it reads."""

import os
import shutil

import numpy as np
import onnx
import pytest
from helpers import parse_model, run_blocq
from onnx import numpy_helper

# Each writes to out/y.npy, which is where `run` puts this model's output.
COMMANDS = {
    "run": "run {model} -i {input} -o {folder}",
    "explain": "explain {model} -i {input} -o {folder}/y.npy",
    "bench": "bench {model} -i {input} --runs 1 --threads 1 --trace {folder}/y.npy",
    "compile": "compile {model} -o {folder}/y.npy",
}
GRAPH = """g (float[2] x) => (float[2] y) {
    y = If(yes) <then_branch = a () => (float[2] p) {
                     k = Constant<value = float[2] {0, 0}>()  p = Add(x, k) },
                 else_branch = b () => (float[2] q) { q = Mul(x, w) }> }"""


def store_outside(tensor, path):
    path.write_bytes(np.float32([1, 2]).tobytes())
    tensor.CopyFrom(numpy_helper.from_array(np.float32([1, 2]), tensor.name))
    onnx.external_data_helper.set_external_data(tensor, path.name)
    tensor.ClearField("raw_data")


@pytest.fixture
def folder(tmp_path):
    model = onnx.load_from_string(parse_model(GRAPH, w=np.float32([0, 0]), unused=np.float32(0), yes=True))
    store_outside(model.graph.initializer[0], tmp_path / "weight.bin")
    store_outside(model.graph.initializer[1], tmp_path / "unused.bin")
    store_outside(model.graph.node[0].attribute[0].g.node[0].attribute[0].t, tmp_path / "nested.bin")
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    np.save(tmp_path / "x.npy", np.float32([3, 4]))
    (tmp_path / "out").mkdir()
    return tmp_path


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def run(command, cwd, status, **words):
    words = {"model": "model.onnx", "input": "x.npy", "folder": "out"} | words
    return run_blocq(*COMMANDS[command].format(**words).split(), status=status, cwd=cwd)


def assert_refused(command, cwd, victim, **words):
    before = contents(cwd)
    message = run(command, cwd, 1, **words).stderr
    assert "would replace" in message
    assert victim in message
    assert contents(cwd) == before


@pytest.mark.parametrize("link", [os.symlink, os.link])
@pytest.mark.parametrize(
    ("command", "victim"),
    [
        (command, victim)
        for command in COMMANDS
        for victim in ("model.onnx", "weight.bin", "unused.bin", "nested.bin", "x.npy")
        if (command, victim) != ("compile", "x.npy")
    ],
)
def test_an_output_that_is_a_link_to_an_input_is_refused(folder, command, victim, link):
    link(folder / victim, folder / "out" / "y.npy")
    assert_refused(command, folder, victim)


@pytest.mark.parametrize("spelling", ["out", "./out/", "{}/out", "alias", "absent/../out", "out/../alias/."])
@pytest.mark.parametrize("command", ["run", "explain", "bench"])
def test_any_spelling_of_an_inputs_path_is_refused(folder, command, spelling):
    (folder / "x.npy").rename(folder / "out" / "y.npy")
    (folder / "alias").symlink_to("out")
    assert_refused(command, folder, "'out/y.npy'", input="x=out/y.npy", folder=spelling.format(folder))


@pytest.mark.parametrize("command", COMMANDS)
def test_a_compiled_model_that_is_named_by_a_link_is_kept(folder, command):
    run("compile", folder, 0)
    (folder / "model.blocq").symlink_to("out/y.npy")
    assert_refused(command, folder, "the model 'model.blocq'", model="model.blocq")


@pytest.mark.parametrize("command", COMMANDS)
def test_a_mere_copy_of_an_input_is_replaced(folder, command):
    output = shutil.copy(folder / "x.npy", folder / "out" / "y.npy")
    run(command, folder, 0)
    assert output.read_bytes() != (folder / "x.npy").read_bytes()


def test_run_writes_nothing_if_a_later_output_is_refused(folder):
    graph = "g (float[2] x) => (float[2] first, float[2] y) { first = Neg(x)  y = Neg(x) }"
    (folder / "model.onnx").write_bytes(parse_model(graph))
    (folder / "x.npy").rename(folder / "out" / "y.npy")
    assert_refused("run", folder, "the input file", input="out/y.npy")


def test_a_model_may_come_from_a_pipe(folder):
    model = parse_model("g (float[2] x) => (float[2] y) { y = Neg(x) }")
    (folder / "report").touch()
    run_blocq("explain", "/dev/stdin", "-o", folder / "report", input=model, text=False)
    assert "Neg" in (folder / "report").read_text()

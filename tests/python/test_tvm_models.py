"""ONNX models through TVM's frontend, Blocq's codegen, an exported library and a new process."""

import json
import re

import numpy as np
import onnx
import pytest
import tvm
import zoo
from helpers import ROOT, VALID_CASES, assert_matches, parse_model, read_tensors, run_python
from peer import run_peer
from tvm_helpers import TARGET, codegen, operators, partition, run

import blocq.tvm

EXPORTED = [
    ("resnet", "u8s8"),
    ("resnet", "qoperator"),
    ("mobilenet_v2", "symmetric"),
    ("mobilenet_v3", "dynamic"),
    ("yolo", "qoperator"),
    ("bert", "s8s8"),
    ("bert", "dynamic"),
    ("bert", "optimized"),
    ("mixed", "u8s8"),
]
# One-step rounding differences spread to this share of a whole network's output.
NETWORK_ERROR = 0.02

LOADER = """
import json, sys
from pathlib import Path
sys.modules["onnx"] = None  # Importing it would now fail.
import numpy as np
import tvm
from tvm import relax
import blocq.tvm

for path in Path(sys.argv[1]).glob("*.so"):
    library = tvm.runtime.load_module(str(path))
    main = relax.VirtualMachine(library, tvm.cpu())["main"]
    for feeds in path.parent.glob(f"{path.stem}.*.npz"):
        np.save(feeds.with_suffix(".npy"), main(*map(tvm.runtime.tensor, np.load(feeds).values())).numpy())
    path.with_suffix(".json").write_text(json.dumps(blocq.tvm.explain(library)))
"""


def imported(data):
    return blocq.tvm.from_onnx(onnx.load_from_string(data))


def mixed_model():
    """The int8 ResNet with operators that Blocq leaves to TVM, after its max pool and at its end."""
    model = onnx.load_from_string(zoo.model("resnet", "u8s8"))
    nodes = []
    for node in model.graph.node:
        nodes.append(node)
        if node.op_type == "MaxPool" or node.output[0] == "output":
            name, node.output[0] = node.output[0], f"{node.output[0]}_before"
            nodes.append(onnx.helper.make_node("Asinh" if name == "output" else "Atan", node.output, [name]))
    return onnx.helper.make_model(
        onnx.helper.make_graph(
            nodes, "mixed", model.graph.input, model.graph.output, model.graph.initializer
        ),
        opset_imports=model.opset_import,
        ir_version=model.ir_version,
    ).SerializeToString()


def model_and_feeds(name, form):
    network = "resnet" if name == "mixed" else name
    data = mixed_model() if name == "mixed" else zoo.model(name, form)
    return data, [zoo.feeds(network), zoo.feeds(network, batch=3, seed=2, tokens=7)]


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """Exports every model and runs them in one new process. Returns the folder and TVM's operators."""
    folder, host = tmp_path_factory.mktemp("exported"), {}
    for name, form in EXPORTED:
        data, calls = model_and_feeds(name, form)
        mod = partition(imported(data))
        host[name, form] = operators(mod["main"])
        tvm.compile(codegen(mod), TARGET).export_library(str(folder / f"{name}_{form}.so"))
        for index, feeds in enumerate(calls):
            np.savez(folder / f"{name}_{form}.{index}.npz", **feeds)
    run_python(LOADER, folder)
    return folder, host


@pytest.mark.parametrize(("name", "form"), EXPORTED)
def test_an_exported_model_runs_in_int8_in_a_new_process(name, form, exported):
    folder, host = exported
    assert host[name, form] == (["atan", "asinh"] if name == "mixed" else [])
    data, calls = model_and_feeds(name, form)
    for index, feeds in enumerate(calls):
        actual = np.load(folder / f"{name}_{form}.{index}.npy")
        assert zoo.relative_error(actual, run_peer(data, feeds)[0]) < NETWORK_ERROR

    reports = json.loads((folder / f"{name}_{form}.json").read_text()).values()
    assert len(reports) == (2 if name == "mixed" else 1)
    assert all(report["offloaded_mac_share"] >= 0.95 for report in reports)
    # The same kernels as without TVM show that no layer lost its 8-bit operands on the way.
    assert contraction_kernels(reports) == contraction_kernels(
        [blocq.Session(data, threads=next(iter(reports))["threads"]).explain()]
    )


def contraction_kernels(reports):
    return sorted(layer["kernel"] for report in reports for layer in report["layers"] if layer["macs"])


@pytest.mark.filterwarnings("ignore:Renaming name")
@pytest.mark.parametrize("case", VALID_CASES, ids=lambda case: case.name)
def test_a_case_gives_its_right_output(case):
    if case.name == "lstm_three_outputs":
        pytest.skip("TVM's frontend has no LSTM")
    mod = partition(blocq.tvm.from_onnx(case / "model.onnx"))
    assert not [name for name in operators(mod["main"]) if "conv" in name or name == "matmul"]
    data = case / "test_data_set_0"
    actual = run(codegen(mod), *read_tensors(data, "input"))
    for result, expected in zip(actual, read_tensors(data, "output"), strict=True):
        assert_matches(result, expected)


@pytest.mark.parametrize(
    ("opset", "node", "restored"),
    [
        (21, "Clip(c, low, high)", "Clip"),
        (10, "Clip<min = -0.5, max = 1.5>(c)", "Clip"),
        (21, "HardSigmoid<alpha = 0.25>(c)", "HardSigmoid"),
        (21, "HardSwish(c)", "HardSwish"),
        (21, "Mish(c)", "Mish"),
        (21, "Softplus(c)", "Softplus"),
        (21, "Elu<alpha = 0.5>(c)", "Elu"),
        (21, "com.microsoft.FastGelu(c)", "Gelu"),
        (11, "Softmax<axis = 3>(c)", "Softmax"),
        (21, "Sum(c, c)", "Add"),
        (21, "Pad(c, pads, low)", "Pad"),
    ],
)
def test_an_operator_that_the_frontend_takes_apart_reaches_blocq_whole(opset, node, restored, rng):
    data = parse_model(
        f"""model (float[2, 3, 5, 5] x) => (float[?, ?, ?, ?] y) {{
            c = Conv<auto_pad = "SAME_UPPER">(x, w, b)
            y = {node}
        }}""",
        opset,
        w=rng.normal(size=(4, 3, 2, 2)).astype(np.float32),
        b=np.float32([1, 2, 3, 4]),
        low=np.float32(-0.5),
        high=np.float32(1.5),
        pads=np.int64([0, 0, 1, 0, 0, 0, 2, 1]),
    )
    mod, x = codegen(partition(imported(data))), rng.normal(size=(2, 3, 5, 5)).astype(np.float32)
    (report,) = blocq.tvm.explain(mod).values()
    assert [node["op"] for node in report["nodes"]] == ["Conv", restored]
    assert_matches(run(mod, x)[0], run_peer(data, {"x": x})[0])


def test_the_example_of_the_docs(tmp_path):
    example = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "tvm.md").read_text(), re.DOTALL)[0]
    (tmp_path / "demo").symlink_to(ROOT / "demo")
    accuracy, report = run_python(example, cwd=tmp_path).stdout.splitlines()
    assert float(accuracy.removesuffix("% right")) >= 95
    assert report == "blocq_region_0: 100% of MACs offloaded"


@pytest.mark.full
@pytest.mark.parametrize(("name", "inputs"), [("resnet50.u8s8", "photos"), ("minilm.dynamic", "tokens")])
def test_a_real_model_is_one_region_and_gives_what_blocq_alone_gives(name, inputs):
    path = ROOT / "models" / f"{name}.onnx"
    if not path.exists():
        pytest.skip("./dev models has not been run")
    mod, feeds = partition(blocq.tvm.from_onnx(path)), dict(np.load(ROOT / "models" / f"{inputs}.npz"))
    assert operators(mod["main"]) == []
    actual = run(codegen(mod), *(feeds[parameter.name] for parameter in mod["main"].params))
    assert zoo.relative_error(actual[0], blocq.Session(path).run(None, feeds)[0]) < NETWORK_ERROR

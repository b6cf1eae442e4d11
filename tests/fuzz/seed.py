"""Writes a starting corpus for each fuzzer into FOLDER/{onnx,compiled,tensors,layout}."""

import contextlib
import hashlib
import io
import sys
from pathlib import Path

import control_seeds
import decoder_seeds
import harvest
import numpy as np
import onnx
from onnx import numpy_helper

import blocq

TESTS = Path(__file__).resolve().parents[1]
LARGEST = 8192


def with_parameters(folder):
    """A test model whose small integer inputs, such as shapes and axes, are constants."""
    model = onnx.load(folder / "model.onnx")
    for i, value in enumerate(model.graph.input):
        path = folder / "test_data_set_0" / f"input_{i}.pb"
        if i > 0 and path.exists() and value.type.HasField("tensor_type"):
            tensor = onnx.load_tensor(path)
            tensor.name = value.name
            if tensor.ByteSize() < 100:
                model.graph.initializer.append(tensor)
    onnx.helper.set_model_props(model, {"key": "value"})
    # Undeclared outputs let a mutation change their type.
    for value in model.graph.output:
        value.ClearField("type")
    return model.SerializeToString()


def models():
    node_tests = Path(onnx.__file__).parent / "backend" / "test" / "data" / "node"
    suites = [node_tests, node_tests.parent / "simple", TESTS / "cases/valid", TESTS / "cases/tolerated"]
    for folder in (folder for suite in suites for folder in suite.iterdir()):
        if folder.is_dir() and "expanded" not in folder.name:
            yield with_parameters(folder)
    for path in (TESTS / "cases").glob("*/*.onnx"):
        yield path.read_bytes()
    yield from decoder_seeds.models()
    yield from control_seeds.models()
    yield from harvest.models(LARGEST)


def tensors():
    for dtype in ["<f4", ">f8", "i1", "<i8", "?", ">u2"]:
        array = np.arange(24).reshape(2, 3, 4).astype(dtype)
        for save in (np.save, np.savez, np.savez_compressed):
            for order in (array, array.T):
                save(file := io.BytesIO(), order)
                yield file.getvalue()
        yield numpy_helper.from_array(array.astype(array.dtype.newbyteorder("=")), "x").SerializeToString()


def write(folder, data):
    folder.mkdir(parents=True, exist_ok=True)
    if len(data) <= LARGEST:
        (folder / hashlib.sha1(data).hexdigest()).write_bytes(data)


def main(root):
    for model in models():
        with contextlib.suppress(blocq.Error):
            compiled = blocq.Session(model).serialize()
            write(root / "onnx", model)
            # Operators are the other fuzzer's work; this one is for fused operators and subgraphs.
            if b"Fused" in compiled or b"captured_inputs" in compiled:
                write(root / "compiled", compiled)
    for data in tensors():
        write(root / "tensors", data)
    for text in ["NC", "CN16n4c", "OIHW2i8o4i", "GOIW16g"]:
        write(root / "layout", text.encode())


if __name__ == "__main__":
    main(Path(sys.argv[1]))

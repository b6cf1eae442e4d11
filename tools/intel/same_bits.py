"""Test cases whose expected outputs are what this machine computes, for emulated CPUs to match exactly."""

import importlib
import shutil
import sys

import numpy as np
import onnx
from onnx import numpy_helper

import blocq
from tools.intel.command import SAME_BITS
from tools.project import ROOT


def write_same_bits_cases() -> None:
    """One for each of the tests' small networks in each quantized form, their decoders and an LSTM."""
    sys.path.append(str(ROOT / "tests" / "python"))
    zoo, decoders = importlib.import_module("zoo"), importlib.import_module("decoders")
    cases = decoders.same_bits_cases() | {
        f"{name}_{form}": (zoo.model(name, form), zoo.feeds(name, batch=1))
        for name in zoo.NETWORKS
        for form in zoo.QUANTIZED_FORMS
    }
    layers = importlib.import_module("test_recurrent")
    cases["quantized_lstm"] = layers.wide_model(np.random.default_rng(0), "DynamicQuantizeLSTM")
    shutil.rmtree(SAME_BITS, ignore_errors=True)
    for name, (model, feeds) in cases.items():
        data_set = SAME_BITS / name / "test_data_set_0"
        data_set.mkdir(parents=True)
        data_set.with_name("model.onnx").write_bytes(model)
        for index, (key, array) in enumerate(feeds.items()):
            onnx.save_tensor(numpy_helper.from_array(array, key), data_set / f"input_{index}.pb")
        for index, output in enumerate(blocq.Session(model).run(None, feeds)):
            onnx.save_tensor(numpy_helper.from_array(output), data_set / f"output_{index}.pb")

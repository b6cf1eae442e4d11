"""The runtime module: what it stores, its options, and what it refuses."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tvm
from helpers import assert_matches, run_python
from tvm import relax
from tvm.relax import op
from tvm_helpers import (
    TARGET,
    call,
    codegen,
    emit,
    module_of,
    partition,
    random_constant,
    regions,
    tensor_var,
)

import blocq.tvm

WEIGHTS = random_constant(8, 5)


@pytest.fixture(scope="module")
def dense():
    x = tensor_var("x", [tvm.tirx.Var("rows", "int64"), 8])
    return partition(module_of(lambda x: op.matmul(x, WEIGHTS), x))


@pytest.fixture(scope="module")
def library(dense, tmp_path_factory):
    path = tmp_path_factory.mktemp("library") / "dense.so"
    tvm.compile(codegen(dense, dense_layout="NC8n"), TARGET).export_library(str(path))
    return path


def test_the_library_holds_a_weight_once_even_if_two_regions_read_it(tmp_path):
    size = 1024

    def body(x):
        scale, zero = relax.const(1 / 1024), relax.const(0, "int8")
        weights = emit(op.dequantize(random_constant(size, size, dtype="int8"), scale, zero))
        for _ in range(2):
            x = op.flip(op.matmul(op.dequantize(op.quantize(x, scale, zero), scale, zero), weights), 1)
        return x

    x = np.random.default_rng(0).normal(0, 0.05, (2, size)).astype(np.float32)
    mod, path = partition(module_of(body, x)), tmp_path / "tied.so"
    assert len(regions(mod)) == 2
    executable = tvm.compile(codegen(mod), TARGET)
    executable.export_library(str(path))
    assert size * size < path.stat().st_size < 1.1 * size * size
    before, after = (
        relax.VirtualMachine(it, tvm.cpu()) for it in (executable, tvm.runtime.load_module(str(path)))
    )
    np.testing.assert_array_equal(call(after["main"], x), call(before["main"], x))


def test_a_region_writes_into_the_callers_tensor_and_calls_may_overlap(dense, rng):
    region = codegen(dense).attrs["external_mods"][0]["blocq_region_0"]
    inputs = [rng.normal(size=(1 + index % 3, 8)).astype(np.float32) for index in range(12)]
    outputs = [np.zeros((len(x), 5), np.float32) for x in inputs]
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(region, inputs, outputs))
    for x, y in zip(inputs, outputs, strict=True):
        assert_matches(y, x @ WEIGHTS.value.numpy())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "takes 1 inputs and then 1 outputs, but got 0"),
        (["text", np.zeros((2, 5), np.float32)], "argument 0 is not a tensor"),
        (
            [np.zeros((2, 16), np.float32)[:, ::2], np.zeros((2, 5), np.float32)],
            "argument 0 is not contiguous",
        ),
        ([np.zeros((2, 8)), np.zeros((2, 5), np.float32)], "argument 0 has the type float64"),
        ([np.zeros((2, 7), np.float32), np.zeros((2, 5), np.float32)], "'x'"),
        ([np.zeros((2, 8), np.float32), np.zeros((1, 5), np.float32)], r"that output is float32\[2, 5\]"),
    ],
)
def test_wrong_arguments_are_refused(dense, arguments, message):
    with pytest.raises(blocq.Error, match=f"region 'blocq_region_0': .*{message}"):
        codegen(dense).attrs["external_mods"][0]["blocq_region_0"](*arguments)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"thread": 2}, "unknown option 'thread'; the options are threads,"),
        ({"threads": "2"}, "'threads' must be an integer"),
        ({"threads": -(2**32) + 1}, "threads"),
        ({"memory_limit": -1}, "'memory_limit' must not be negative"),
        ({"memory_limit": "1GB"}, "'memory_limit' must be an integer"),
        ({"seed": -1}, "'seed' must be from 0 to 4294967295"),
        ({"isa": "avx3"}, "avx3"),
        ({"precision": "half"}, "half.*strict, fast"),
        ({"offload": False, "require_offload": True}, "offload"),
    ],
)
def test_bad_options_are_refused(dense, options, message):
    with pytest.raises(blocq.Error, match=message):
        codegen(dense, **options)


@pytest.mark.parametrize("offset", [0, 100])
def test_a_regions_output_may_overlap_its_input(rng, offset):
    weights, x = random_constant(256, 256), rng.normal(size=(8, 256)).astype(np.float32)
    mod = partition(module_of(lambda x: op.add(op.matmul(x, weights), x), x))
    memory = np.append(x, np.zeros(offset, np.float32))
    given, result = memory[: x.size].reshape(x.shape), memory[offset:].reshape(x.shape)
    codegen(mod).attrs["external_mods"][0]["blocq_region_0"](given, result)
    assert_matches(result, x @ weights.value.numpy() + x)


def test_an_exported_library_keeps_its_memory_limit(dense, tmp_path):
    tvm.compile(codegen(dense, memory_limit=2**20), TARGET).export_library(str(tmp_path / "limited.so"))
    main = relax.VirtualMachine(tvm.runtime.load_module(str(tmp_path / "limited.so")), tvm.cpu())["main"]
    with pytest.raises(blocq.Error, match=f"region 'blocq_region_0': .*node .*memory_limit is {2**20}"):
        call(main, np.zeros((2**17, 8), np.float32))
    x = np.ones((2, 8), np.float32)
    assert_matches(call(main, x)[0], x @ WEIGHTS.value.numpy())


def test_explain_takes_sizes_and_shows_the_options(dense):
    executable = tvm.compile(codegen(dense, threads=3, offload=False), TARGET)
    report = blocq.tvm.explain(executable, {"rows": 7})["blocq_region_0"]
    assert (report["threads"], report["total_macs"], report["offloaded_mac_share"]) == (3, 7 * 8 * 5, 0)
    with pytest.raises(blocq.Error, match=r"no region has the size 'batch'.*\['rows'\]"):
        blocq.tvm.explain(executable, {"batch": 7})


def test_a_loaded_library_keeps_its_options_and_follows_the_threads_of_tvm(library):
    code = """
import os, sys, tvm, blocq.tvm
cpus = os.sched_getaffinity(0)
report = blocq.tvm.explain(tvm.runtime.load_module(sys.argv[1]))["blocq_region_0"]
assert os.sched_getaffinity(0) == cpus
tvm.get_global_func("runtime.config_threadpool")(1, 1)
fewer = blocq.tvm.explain(tvm.runtime.load_module(sys.argv[2]))["blocq_region_0"]
print(report["weights"][0]["layout"], report["threads"], fewer["threads"])
"""
    copy = library.with_name("copy.so")
    copy.write_bytes(library.read_bytes())
    printed = run_python(code, library, copy, env=os.environ | {"TVM_NUM_THREADS": "2"}).stdout.split()
    assert printed == ["NC8n", str(min(2, blocq.info()["default_threads"])), "1"]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (
            lambda stored: stored.replace(b'"version":1', b'"version":2'),
            "version 2, and this Blocq reads version 1",
        ),
        (lambda stored: stored.replace(b'"regions"', b'"regions'), "header is damaged"),
        (lambda stored: stored[:-1], "cut short"),
        (lambda stored: stored[:20], "cut short"),
        (lambda stored: stored[:-1] + bytes([stored[-1] ^ 1]), "region 'blocq_region_0': .*checksum"),
    ],
)
def test_a_damaged_module_is_refused_with_the_cause(library, damage, message):
    data = library.read_bytes()
    start = data.index(b'{"version":1')
    stored = data[start : start + int.from_bytes(data[start - 8 : start], "little")]
    load = tvm.get_global_func("ffi.Module.load_from_bytes.blocq")
    assert load(stored).implements_function("blocq_region_0")
    with pytest.raises(blocq.Error, match=message):
        load(damage(stored))

"""precision="fast". `./dev test --intel` checks its kernels on emulated CPUs that have bfloat16."""

import json
from pathlib import Path

import ml_dtypes
import numpy as np
from helpers import assert_matches, parse_model, run_blocq, run_python

import blocq

HAS_BFLOAT16 = "avx512_bf16" in Path("/proc/cpuinfo").read_text().split()
FAST = "bfloat16" if HAS_BFLOAT16 else "float32"
X, W = np.random.default_rng(0).standard_normal((2, 64, 64), np.float32)
DENSE = parse_model("g (float[64, 64] x) => (float[64, 64] y) { y = MatMul(x, w) }", w=W)


def arithmetic(explanation):
    return [layer["arithmetic"] for layer in explanation["layers"] if layer["arithmetic"]]


def test_fast_rounds_the_operands_only_where_the_cpu_has_bfloat16():
    fast, strict = blocq.Session(DENSE, precision="fast"), blocq.Session(DENSE)
    assert (arithmetic(fast.explain()), arithmetic(strict.explain())) == ([FAST], ["float32"])
    (y,) = fast.run(None, {"x": X})
    if HAS_BFLOAT16:
        x, w = (operand.astype(ml_dtypes.bfloat16).astype(np.float32) for operand in (X, W))
        assert_matches(y, x @ w)
    else:
        np.testing.assert_array_equal(y, strict.run(None, {"x": X})[0])


def test_a_compiled_file_keeps_the_weights_unrounded(tmp_path):
    blocq.Session(DENSE, precision="fast").save(tmp_path / "dense.blocq")
    assert_matches(blocq.Session(tmp_path / "dense.blocq").run(None, {"x": X})[0], X @ W)


def test_the_program_takes_it(tmp_path):
    (path := tmp_path / "dense.onnx").write_bytes(DENSE)
    assert arithmetic(json.loads(run_blocq("explain", path, "--json", "--precision", "fast").stdout)) == [
        FAST
    ]
    assert "strict, fast" in run_blocq("explain", path, "--precision", "half", status=2).stderr


def test_a_cap_on_the_instruction_set_turns_bfloat16_off(tmp_path):
    (path := tmp_path / "dense.onnx").write_bytes(DENSE)
    code = "print(json.dumps(blocq.Session(sys.argv[1], isa='avx512_core_vnni', precision='fast').explain()))"
    assert arithmetic(json.loads(run_python(f"import blocq, json, sys; {code}", path).stdout)) == ["float32"]

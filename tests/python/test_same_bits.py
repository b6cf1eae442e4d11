"""A model whose conv and dense layers are all quantized gives the same bytes on every x86 CPU with AVX2.

`./dev test --intel` repeats this for the small networks on emulated CPUs.
"""

import json
from pathlib import Path

import decoders
import numpy as np
import pytest
import zoo
from helpers import parse_model, run_python

CPU_FLAGS = set(Path("/proc/cpuinfo").read_text().split())
FLAG_OF_SET = {
    "avx2": "avx2",
    "avx2_vnni": "avx_vnni",
    "avx512_core": "avx512bw",
    "avx512_core_vnni": "avx512_vnni",
    "avx512_core_amx": "amx_int8",
}
SETS = [isa for isa, flag in FLAG_OF_SET.items() if flag in CPU_FLAGS]
pytestmark = pytest.mark.skipif(not SETS, reason="the promise is for x86 CPUs with AVX2")

# For each model, the hashes that it gives and the kernels that ran.
RUN_EVERY_WAY = """
import hashlib, json, sys, numpy as np, blocq
from pathlib import Path
found = {}
for path in Path(sys.argv[1]).glob("*.onnx"):
    feeds, hashes, kernels = dict(np.load(path.with_suffix(".npz"))), [], []
    for int8_kernels in ("auto", "dnnl"):
        for threads, precision in ((1, "strict"), (2, "fast"), (5, "strict")):
            session = blocq.Session(path, threads, sys.argv[2], int8_kernels, precision=precision)
            hashes.append(hashlib.sha256(session.run(None, feeds)[0].tobytes()).hexdigest())
        layers = session.explain({name: x.shape for name, x in feeds.items()})["layers"]
        kernels += [layer["kernel"] for layer in layers if layer["arithmetic"]]
    found[path.stem] = hashes, kernels
print(json.dumps(found))
"""


def expect_same_bits(folder, models):
    """Returns the kernels that ran."""
    for name, (model, feeds) in models.items():
        (folder / f"{name}.onnx").write_bytes(model)
        np.savez(folder / f"{name}.npz", **feeds)
    runs = [json.loads(run_python(RUN_EVERY_WAY, folder, isa).stdout) for isa in SETS]
    assert [name for name in models if len({digest for run in runs for digest in run[name][0]}) != 1] == []
    return {kernel for run in runs for name in models for kernel in run[name][1]}


def test_the_small_networks_in_every_form(tmp_path):
    models = {
        f"{name}_{form}": (zoo.model(name, form), zoo.feeds(name))
        for name in zoo.NETWORKS
        for form in zoo.QUANTIZED_FORMS
    }
    kernels = expect_same_bits(tmp_path, models)
    for part in ("blocq:direct", "blocq:depthwise", "blocq:attention", ":avx2", "+split+epilogue"):
        assert any(part in kernel for kernel in kernels), part


def test_decoders_whose_layers_round_their_data(tmp_path):
    kernels = expect_same_bits(tmp_path, decoders.same_bits_cases())
    assert {"blocq:blockwise:avx2", "gemm:u8s8+blockwise", "blocq:cached_attention"} <= kernels


def test_float_steps_between_quantized_layers(tmp_path, rng):
    model = parse_model(
        """g (float[2, 50, 300] x) => (float[2, 50, 300] y) {
            q, s, z = DynamicQuantizeLinear(x)  i = MatMulInteger(q, w, z)  f = Cast<to = 1>(i)  a = Mul(f, s)
            n = LayerNormalization(a, gain)  t = Transpose<perm = [0, 2, 1]>(n)  p = MatMul(n, t)
            g = Tanh(p)  e = Erf(n)  m = MatMul(g, e)  l = LogSoftmax<axis = 1>(m)
            r = ReduceL2(l)  y = Div(l, r)
        }""",
        w=rng.integers(-128, 128, (300, 300), np.int8),
        gain=np.full(300, 0.1, np.float32),
    )
    feeds = {"x": rng.standard_normal((2, 50, 300), np.float32)}
    assert "blocq:float_product" in expect_same_bits(tmp_path, {"model": (model, feeds)})

"""memory_limit refuses what would pass it, before allocating, and lets through what fits."""

import pickle
import re

import numpy as np
import onnx
import psutil
import pytest
from helpers import DIGIT_IMAGES, DIGITS, parse_model, run_python
from onnx import numpy_helper

import blocq

MIB = 1 << 20
SQUARE = "s = Constant<value = int64[2] {16384, 16384}>()  big = ConstantOfShape(s)"
GROWING_LOOP = """y = Loop(, yes) <body = turn (int64 i, bool go) => (bool go_on, float[?] part) {{
    go_on = Identity(go)  part = {}
}}>  yes = Constant<value = bool {{1}}>()"""
# Each takes hundreds of MiB or more for an x of shape [1, 16384]. Name: the nodes, and the one to blame.
HUNGRY = {
    "a weight": (f"{SQUARE}  y = MatMul(x, big)", "ConstantOfShape"),
    "a constant": (f"{SQUARE}  y = Add(x, big)", "ConstantOfShape"),
    "a fold's temporaries": (
        """s = Constant<value = int64[1] {640}>()  a = ConstantOfShape(s)
        e = Einsum<equation = "i,j,k,i,j,k->">(a, a, a, a, a, a)  y = Add(x, e)""",
        "Einsum",
    ),
    "a weight's padding": (
        """s = Constant<value = int64[2] {16000000, 1}>()  w = ConstantOfShape<value = int8[1] {1}>(s)
        q = Cast<to = 2>(x)  i = MatMulInteger(q, w)  y = Cast<to = 1>(i)""",
        "FusedDense",
    ),
    "an operator's tables": (
        'n = Constant<value = int64[2] {1, 2000000}>()  y = Resize<mode = "cubic">(x, , , n)',
        "Resize",
    ),
    "a kernel's code": (
        """s = Constant<value = int64[4] {1, 1, 1, -1}>()  line = Reshape(x, s)
        w = Constant<value = float[1, 1, 3, 3] {1, 1, 1, 1, 1, 1, 1, 1, 1}>()
        c = Conv<pads = [1, 1500000, 1, 1500000]>(line, w)  y = Flatten(c)""",
        "FusedConv",
    ),
    "an activation": ("t = Transpose(x)  big = Sub(x, t)  y = ReduceSum(big)", "Sub"),
    "arithmetic that a shape needs": (
        """n = Shape<start = 1>(x)  s = Concat<axis = 0>(n, n)  big = ConstantOfShape(s)
        r = ReduceMax<keepdims = 0>(big)  i = Cast<to = 7>(r)  to = Add(n, i)  y = Reshape(x, to)""",
        "ConstantOfShape",
    ),
    "a shape from data": (
        "r = ReduceSum(x)  i = Cast<to = 7>(r)  k = Constant<value = int64[1] {1}>()  n = Reshape(i, k)"
        "  s = Concat<axis = 0>(n, n)  y = Expand(x, s)",
        "Expand",
    ),
    "a branch": (
        """yes = Constant<value = bool {1}>()  y = If(yes) <
            then_branch = a () => (float[?, ?] big) { t = Transpose(x)  big = Sub(x, t) },
            else_branch = b () => (float[?, ?] same) { same = Identity(x) }>""",
        "Sub",
    ),
    "a loop's outputs": (GROWING_LOOP.format("Neg(x)"), "Loop"),
    "a loop's outputs that share memory": (GROWING_LOOP.format("Identity(x)"), "Loop"),
}


@pytest.mark.parametrize(("nodes", "culprit"), HUNGRY.values(), ids=HUNGRY)
def test_it_is_refused_before_it_is_allocated(file_of, nodes, culprit):
    code = """
import sys, numpy as np, blocq
peak = lambda: int(dict(line.split(":") for line in open("/proc/self/status"))["VmHWM"].split()[0]) >> 10
before = peak()
try:
    blocq.Session(sys.argv[1], memory_limit=20 << 20).run(None, {"x": np.ones((1, 16384), np.float32)})
except blocq.Error as error:
    print(peak() - before, error)
"""
    model = parse_model(f"g (float[1, n] x) => (float[?, ?] y) {{ {nodes} }}")
    growth_mib, message = run_python(code, file_of(model)).stdout.split(maxsplit=1)
    assert re.search(rf"\({culprit}\).*needs \d+ bytes.*memory_limit is {20 * MIB}", message)
    assert int(growth_mib) < 60


def test_a_sparse_constant_counts_as_dense():
    model = onnx.load_from_string(parse_model("g (float[1] x) => (float[?] y) { y = Add(x, w) }"))
    one = [numpy_helper.from_array(np.float32([1]), "w"), numpy_helper.from_array(np.int64([0]))]
    model.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(*one, [MIB]))
    with pytest.raises(blocq.Error, match=rf"'w'.*needs {4 * MIB} bytes"):
        blocq.Session(model.SerializeToString(), memory_limit=MIB)


def test_explain_refuses_what_it_would_have_to_assume():
    model = parse_model("g (float[n, 1] x) => (float[?, ?] y) { y = Expand(x, s) }", s=np.int64([1, MIB]))
    with pytest.raises(blocq.Error, match="Expand.*memory_limit"):
        blocq.Session(model, memory_limit=MIB).explain()


def test_a_transposed_conv_of_very_many_phases_needs_no_kernel_for_each(rng):
    w = rng.standard_normal((1, 1, 100, 100), np.float32)
    model = parse_model(
        "g (float[1, 1, 2, 2] x) => (float[1, 1, ?, ?] y) { y = ConvTranspose<strides = [100, 100]>(x, w) }",
        w=w,
    )
    session, x = blocq.Session(model), np.float32([[1, 2], [3, 4]])
    assert session.explain()["nodes"][0]["placement"] == "fallback"
    np.testing.assert_array_equal(session.run(None, {"x": x[None, None]})[0][0, 0], np.kron(x, w[0, 0]))


def test_folded_constants_count_together():
    nodes = "  ".join(f"w{i} = ConstantOfShape(s)  x{i + 1} = MatMul(x{i}, w{i})" for i in range(4))
    model = parse_model(f"g (float[1, 512] x0) => (float[1, 512] x4) {{ {nodes} }}", s=np.int64([512, 512]))
    assert blocq.Session(model, memory_limit=4 * MIB).explain()["offloaded_mac_share"] == 1
    with pytest.raises(blocq.Error, match="ConstantOfShape.*memory_limit"):
        blocq.Session(model, memory_limit=3 * MIB)


def test_a_plan_counts_what_is_alive_together():
    # Three tensors of 1 MiB are alive at once, whatever the length of the chain.
    chain = "  ".join(f"t{i + 1} = Softmax(t{i})" for i in range(10))
    model = parse_model(f"g (float[n] x) => (float[n] y) {{ t0 = Softmax(x)  {chain}  y = Sub(t10, t0) }}")
    x = np.zeros(MIB // 4, np.float32)
    assert not blocq.Session(model, memory_limit=4 * MIB).run(None, {"x": x})[0].any()
    session = blocq.Session(model, memory_limit=4 * MIB - 1)
    for refused in (lambda: session.run(None, {"x": x}), lambda: session.explain({"x": x.shape})):
        with pytest.raises(blocq.Error, match=rf"\(Softmax\).*needs {4 * MIB} bytes"):
            refused()
    assert not session.run(None, {"x": x[:1000]})[0].any()


def test_a_loop_gets_back_what_it_frees():
    model = parse_model(
        """g (float[n] x) => (float[n] y) {
            y = Loop(trips, , x) <body = turn (int64 i, bool go, float[n] t) => (bool go_on, float[n] next) {
                go_on = Identity(go)  next = Neg(t)
            }>
        }""",
        trips=np.int64(101),
    )
    x = np.ones(MIB // 4, np.float32)
    np.testing.assert_array_equal(blocq.Session(model, memory_limit=4 * MIB).run(None, {"x": x})[0], -x)


def test_weights_and_inputs_are_not_counted(rng):
    w = rng.integers(-128, 128, (2048, 1024), np.int8)
    model = parse_model("g (uint8[1, 2048] x) => (int32[1, 1024] y) { y = MatMulInteger(x, w) }", w=w)
    x = rng.integers(0, 256, (1, 2048), np.uint8)
    for kernels in ("auto", "dnnl"):
        (y,) = blocq.Session(model, threads=1, int8_kernels=kernels, memory_limit=MIB).run(None, {"x": x})
        np.testing.assert_array_equal(y, x.astype(np.int64) @ w)


def test_the_default_is_what_the_machine_has():
    # 64 results of 128 GiB each.
    names = [f"y{i}" for i in range(64)]
    outputs = ", ".join(f"double[?, ?] {name}" for name in names)
    nodes = "  ".join(f"{name} = Sub(x, t)" for name in names)
    model = parse_model(f"g (double[1, n] x) => ({outputs}) {{ t = Transpose(x)  {nodes} }}")
    with pytest.raises(blocq.Error, match=r"Sub.*needs \d+ bytes.*memory_limit is") as refusal:
        blocq.Session(model, memory_limit=0).run(None, {"x": np.ones((1, 1 << 17))})
    assert int(refusal.value.args[0].split()[-1]) <= psutil.virtual_memory().total


def test_a_pickle_keeps_it():
    session = pickle.loads(pickle.dumps(blocq.Session(DIGITS, memory_limit=100_000)))
    with pytest.raises(blocq.Error, match="memory_limit is 100000"):
        session.run(None, {"input": np.load(DIGIT_IMAGES)})


@pytest.mark.parametrize("limit", [-1, 1.5, 2**64, "1GB"])
def test_a_bad_limit_is_named(limit):
    with pytest.raises(blocq.Error, match="memory_limit"):
        blocq.Session(DIGITS, memory_limit=limit)

"""Dense layers and tables that are quantized in blocks, against their definitions and ONNX Runtime."""

import ml_dtypes
import numpy as np
import pytest
from decoders import packed
from graphs import Checked, build, floats
from helpers import assert_matches
from peer import check_against_peer, node_model, run_peer

import blocq

MICROSOFT = "com.microsoft"


def nbits(rng, bits=4, block=32, outputs=37, inputs=100, zero_points="none"):
    """Returns MatMulNBits' inputs after the data, its attributes, and the weight [outputs, inputs]."""
    blocks = -(-inputs // block)
    codes = rng.integers(0, 2**bits, (outputs, blocks, block))
    scales = rng.normal(size=(outputs, blocks)).astype(np.float32) / 2**bits
    zeros = {
        "none": np.full(scales.shape, 2 ** (bits - 1)),
        "packed": rng.integers(0, 2**bits, scales.shape),
        "float": rng.uniform(0, 2**bits, scales.shape).astype(np.float32),
    }[zero_points]
    given = {"none": None, "packed": packed(zeros.astype(int), bits), "float": zeros}[zero_points]
    weight = ((codes - zeros[..., None]) * scales[..., None]).reshape(outputs, -1)[:, :inputs]
    attributes = {"K": inputs, "N": outputs, "bits": bits, "block_size": block, "domain": MICROSOFT}
    return [packed(codes, bits), scales, given], attributes, weight


def rounded(data, block):
    """Each block of each row in steps of its largest magnitude over 127."""
    parts = np.split(data, range(block, data.shape[-1], block), axis=-1)
    largest = [np.abs(part).max(-1, keepdims=True) for part in parts]
    return np.concatenate(
        [
            np.rint(part * (np.float32(127) / most)) * (most / 127)
            for part, most in zip(parts, largest, strict=True)
        ],
        -1,
    )


def only_layer(session, feeds):
    (layer,) = session.explain({name: x.shape for name, x in feeds.items()})["layers"]
    return layer


@pytest.mark.parametrize("zero_points", ["none", "packed", "float"])
@pytest.mark.parametrize(("bits", "block"), [(2, 16), (2, 64), (4, 16), (4, 32), (4, 256), (8, 32)])
def test_matmul_nbits_follows_its_definition(bits, block, zero_points, rng):
    weights, attributes, weight = nbits(rng, bits, block, zero_points=zero_points)
    data, bias = floats(2, 5, 100), floats(37)
    for level, precision, arithmetic in (
        (0, "strict", "float32"),
        (4, "strict", "int8"),
        (1, "fast", "int8"),
    ):
        model, feeds = node_model(
            "MatMulNBits", [data, *weights, None, bias], accuracy_level=level, **attributes
        )
        session = blocq.Session(model, precision=precision)
        multiplied = rounded(data, block) if arithmetic == "int8" else data
        assert_matches(session.run(None, feeds)[0], (multiplied @ weight.T + bias).astype(np.float32))
        layer = only_layer(session, feeds)
        assert (layer["op"], layer["arithmetic"]) == ("FusedBlockDense", arithmetic)
        assert session.compare(feeds)["within_contract"]


@pytest.mark.parametrize("level", [0, 4])
@pytest.mark.parametrize("zero_points", ["none", "packed"])
def test_matmul_nbits_gives_what_onnx_runtime_gives(level, zero_points, rng):
    weights, attributes, _ = nbits(rng, zero_points=zero_points)
    check_against_peer(
        *node_model("MatMulNBits", [floats(3, 100), *weights], accuracy_level=level, **attributes)
    )


def test_weights_that_are_fed_still_multiply(rng):
    weights, attributes, _ = nbits(rng, zero_points="packed")
    check_against_peer(*node_model("MatMulNBits", [floats(3, 100), *weights], fed=(0, 1, 2), **attributes))


@pytest.mark.parametrize(("shuffled", "op"), [(False, "FusedBlockDense"), (True, "FusedDense")])
def test_g_idx_names_the_block_of_each_input(shuffled, op, rng):
    """ONNX Runtime is no judge here: with g_idx it ignores packed zero points."""
    codes, scales, zeros = rng.integers(0, 16, (37, 96)), floats(37, 3), rng.integers(0, 16, (37, 3))
    data, groups = floats(3, 96), (rng.permutation(96) if shuffled else np.arange(96)).astype(np.int32) // 32
    inputs = [data, packed(codes, 4).reshape(37, 3, 16), scales, packed(zeros, 4), groups]
    model, feeds = node_model("MatMulNBits", inputs, K=96, N=37, block_size=32, domain=MICROSOFT)
    session, weight = blocq.Session(model), (codes - zeros[:, groups]) * scales[:, groups]
    assert_matches(session.run(None, feeds)[0], (data @ weight.T).astype(np.float32))
    assert only_layer(session, feeds)["op"] == op


def test_float16_scales_and_data(rng):
    (codes, scales, _), attributes, weight = nbits(rng)
    data, narrow = floats(3, 100).astype(np.float16), scales.astype(np.float16)
    model, feeds = node_model("MatMulNBits", [data, codes, narrow], **attributes)
    session = blocq.Session(model)
    expected = data @ (weight * np.repeat(narrow / scales, 32, axis=1)[:, :100]).T
    np.testing.assert_allclose(session.run(None, feeds)[0], expected, rtol=2**-10, atol=1e-5)
    assert session.explain()["weights"][0]["stored_shape"] == [3, 4, 16 * 2 + 16 * 16]


def test_the_report_keeps_logical_and_padded_shapes_apart(rng):
    weights, attributes, _ = nbits(rng)
    report = blocq.Session(node_model("MatMulNBits", [floats(3, 100), *weights], **attributes)[0]).explain()
    (weight,) = report["weights"]
    assert (weight["layout"], weight["logical_shape"], weight["padded_shape"]) == (
        "NC16n4c:4bit/32",
        [37, 100],
        [48, 128],
    )
    assert report["quantized_mac_share"] == 0
    assert report["layers"][0]["float_reason"] == "its data is not quantized"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"bits": 3}, "'bits' is 3"),
        ({"N": 38}, r"B has shape \[37, 4, 16\]"),
        ({"K": 99}, r"cannot multiply data of shape \[3, 100\]"),
        ({"block_size": 0}, "'block_size' is 0"),
        ({"weight_prepacked": 1}, "packed for a GPU"),
    ],
)
def test_attributes_that_do_not_fit_are_refused(change, message, rng):
    weights, attributes, _ = nbits(rng)
    with pytest.raises(blocq.Error, match=message):
        blocq.Session(node_model("MatMulNBits", [floats(3, 100), *weights], **attributes | change)[0])


@pytest.mark.parametrize("kind", [0, 1])
@pytest.mark.parametrize("inputs", [128, 48, 33])
def test_matmul_bnb4(kind, inputs, rng):
    count = 21 * inputs
    weights = [
        rng.integers(0, 256, -(-count // 2), np.uint8),
        rng.uniform(0, 1, -(-count // 64)).astype(np.float32),
    ]

    def product(data, **more):
        attributes = {"K": inputs, "N": 21, "block_size": 64, "quant_type": kind} | more
        return node_model("MatMulBnb4", [data, *weights], domain=MICROSOFT, **attributes)

    for rows in (1, 7):
        check_against_peer(*product(floats(rows, inputs)))
    # ONNX Runtime transposes the weight whatever transB says, so it only serves to decode it.
    weight, data = run_peer(*product(np.eye(inputs, dtype=np.float32)))[0].T, floats(7, 21)
    model, feeds = product(data, transB=0)
    assert_matches(blocq.Session(model).run(None, feeds)[0], data @ weight)


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4, np.int8, np.uint8])
@pytest.mark.parametrize(
    ("body", "shape", "parameters"),
    [
        ("d = DQ<axis = 0, block_size = 24>(w, s, z)  y = MatMul(x, d)", (300, 20), (13, 20)),
        ("d = DQ<axis = -1, block_size = 32>(w, s)  t = Transpose(d)  y = MatMul(x, t)", (20, 300), (20, 10)),
        (
            "d = DQ<axis = 1, block_size = 64>(w, s, z)"
            "  y = Gemm<transB = 1, alpha = 0.5, beta = 2.0>(x, d, b)",
            (20, 300),
            (20, 5),
        ),
        ("d = DQ(w, s, z)  p = MatMul(x, d)  a = Add(p, b)  y = Relu(a)", (300, 20), (20,)),
        ("d = DQ(w, s, z)  y = MatMul(x, d)", (300, 20), ()),
        ("d = DQ<axis = 0>(w, s, z)  r = Reshape(d, rows)  y = Gemm<transB = 1>(x, r)", (120, 50), (120,)),
    ],
)
def test_a_dequantized_weight_becomes_the_same_layer(body, shape, parameters, dtype, rng):
    limits = ml_dtypes.iinfo(dtype)
    w, z = (
        np.asarray(rng.integers(limits.min, limits.max + 1, size)).astype(dtype)
        for size in (shape, parameters)
    )
    s = rng.uniform(0.01, 0.02, parameters).astype(np.float32)
    checked = Checked(body, {"x": floats(3, 300)}, w=w, s=s, z=z, b=floats(20), rows=np.int64([20, 300]))
    assert checked.ops == ["BlockDense"]
    assert f":{limits.bits}bit/" in checked.report["weights"][0]["layout"]


def test_blocks_along_the_outputs_are_multiplied_in_float(rng):
    w, s = rng.integers(-8, 8, (30, 64)).astype(ml_dtypes.int4), floats(30, 2)
    assert Checked(
        "d = DQ<axis = 1, block_size = 32>(w, s)  y = MatMul(x, d)", {"x": floats(3, 30)}, w=w, s=s
    ).ops == ["Dense"]


@pytest.mark.parametrize("has_zero_points", [False, True])
@pytest.mark.parametrize(
    ("dtype", "bits", "shape", "axes"),
    [
        (np.uint8, 4, (19, 80), (0, 1)),
        (np.uint8, 2, (19, 80), (0, 1)),
        (np.uint8, 8, (19, 3, 40), (0, 2)),
        (ml_dtypes.int4, 4, (19, 41), (0, 1)),
        (ml_dtypes.uint4, 4, (19, 41), (0, -1)),
        (ml_dtypes.uint4, 4, (40, 19, 3), (1, 0)),
    ],
)
def test_gather_block_quantized(dtype, bits, shape, axes, has_zero_points, rng):
    blocks = list(shape)
    blocks[axes[1]] = -(-shape[axes[1]] // 16)
    lowest = ml_dtypes.iinfo(dtype).min
    table, zero_points = (rng.integers(lowest, lowest + 2**bits, size) for size in (shape, blocks))
    table, zero_points = (
        packed(x, bits) if dtype == np.uint8 else x.astype(dtype) for x in (table, zero_points)
    )
    inputs = [
        table,
        np.array([[3, -1, 18], [19, -20, 0]]),
        floats(*blocks),
        zero_points if has_zero_points else None,
    ]
    attributes = {"gather_axis": axes[0], "quantize_axis": axes[1], "block_size": 16, "bits": bits}
    check_against_peer(*node_model("GatherBlockQuantized", inputs, fed=(1,), domain=MICROSOFT, **attributes))


def test_a_tied_table_is_stored_once(rng):
    (codes, scales, _), _, _ = nbits(rng, outputs=512, inputs=256)
    body = """t = Reshape(w, rows)  e = com.microsoft.GatherBlockQuantized<block_size = 32>(t, x, s)
              y = com.microsoft.MatMulNBits<K = 256, N = 512, block_size = 32>(e, w, s)"""
    model = build(body, feeds := {"x": np.int64([5, 9])}, w=codes, s=scales, rows=np.int64([512, -1]))
    session = blocq.Session(model)
    assert_matches(session.run(None, feeds)[0], run_peer(model, feeds)[0])
    assert len(session.serialize()) < 1.05 * (codes.nbytes + scales.nbytes)

"""How modules are cut into regions."""

import numpy as np
import pytest
import tvm
from helpers import assert_matches
from tvm import relax, te, topi
from tvm.relax import op
from tvm.relax.op import nn
from tvm_helpers import (
    call,
    codegen,
    emit,
    machine,
    module_of,
    operators,
    partition,
    regions,
    run,
    tensor_var,
)
from tvm_helpers import random_constant as weight

import blocq.tvm

const = relax.const


def size(name):
    return tvm.tirx.Var(name, "int64")


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


def dequantized(x, dtype="int8"):
    return op.dequantize(x, const(1 / 64), const(0, dtype))


def rounded(x):
    return emit(dequantized(op.quantize(x, const(1 / 64), const(0, "int8"))))


def dense(x, units=8):
    return emit(op.matmul(x, weight(8, units)))


def checked(mod, *calls):
    """Partitions, and compares with TVM alone on each list of arguments."""
    partitioned = partition(mod)
    with_blocq, alone = machine(codegen(partitioned))["main"], machine(mod)["main"]
    for arrays in calls:
        for actual, expected in zip(call(with_blocq, *arrays), call(alone, *arrays), strict=True):
            assert_matches(actual, expected)
    return partitioned


def test_a_host_operator_on_a_branch_makes_two_regions_and_no_cycle():
    def body(x):
        first = dense(x)
        return dense(op.sin(first) + nn.relu(first)) + first

    mod = checked(module_of(body, normal(3, 8)), [normal(3, 8)])
    assert (len(regions(mod)), operators(mod["main"])) == (2, ["sin"])


def test_a_host_operator_on_a_side_input_does_not_split_the_region():
    x = normal(3, 8)
    mod = checked(module_of(lambda x, mask: dense(dense(x) + op.sin(op.abs(mask))), x, x), [x, -x])
    assert (len(regions(mod)), operators(mod["main"])) == (1, ["abs", "sin"])


def test_regions_without_real_work_are_handed_back():
    mod = checked(module_of(lambda x: nn.relu(op.sin(dense(op.cos(x + x)))), normal(3, 8)), [normal(3, 8)])
    assert sorted(operators(mod["main"])) == ["add", "cos", "nn.relu", "sin"]
    assert regions(partition(module_of(lambda x: nn.relu(x + x), normal(3, 8)))) == []


def test_a_shared_dequantize_is_repeated_so_that_each_region_computes_in_int8():
    def body(x):
        shared, weights = rounded(x), emit(dequantized(weight(8, 8, dtype="int8")))
        other = rounded(op.flip(op.matmul(shared, weights), 0))
        return op.matmul(other, weights) + op.matmul(other, op.permute_dims(shared))

    mod = checked(module_of(body, normal(8, 8)), [normal(8, 8)])
    assert operators(mod["main"]) == ["flip"]
    assert sorted(str(parameter.ty.dtype) for parameter in regions(mod)[1].params) == ["float32", "int8"]


def test_a_lookup_in_a_quantized_table_is_not_handed_back():
    indices = np.array([3, 0, 3])
    mod = module_of(lambda i: op.sin(op.take(dequantized(weight(5, 4, dtype="int8")), i, 0)), indices)
    assert operators(checked(mod, [indices])["main"]) == ["sin"]


def test_symbolic_sizes_may_change_between_calls():
    batch, tokens = size("batch"), size("tokens")

    def body(x):
        heads = op.reshape(dense(x), [batch, tokens, 2, 4])
        rows = op.reshape(op.permute_dims(heads, [0, 2, 1, 3]), [batch * 2, tokens * 4])
        return rows + op.strided_slice(weight(64), [0], [0], [tokens * 4], assume_inbound=True)

    mod = checked(module_of(body, tensor_var("x", [batch, tokens, 8])), [normal(1, 5, 8)], [normal(3, 2, 8)])
    assert operators(mod["main"]) == []


def test_a_size_that_no_input_of_the_region_has_is_passed_to_it():
    rows, columns = size("rows"), size("columns")

    def body(x):
        flat = op.sin(op.reshape(x, [rows * columns, 8]))
        return op.reshape(dense(flat), [columns, rows, 8])

    mod = checked(module_of(body, tensor_var("x", [rows, columns, 8])), [normal(2, 3, 8)], [normal(4, 1, 8)])
    assert isinstance(regions(mod)[0].params[-1].ty, relax.ShapeType)


def test_regions_stay_on_their_side_of_a_match_cast():
    count = size("count")

    def body(x):
        first = dense(x)
        relax.BlockBuilder.current().match_cast(
            op.unique(op.floor(first)), relax.TensorType([count], "float32")
        )
        return dense(op.broadcast_to(x, [count, 3, 8]))

    assert len(regions(checked(module_of(body, normal(3, 8)), [normal(3, 8)]))) == 2


def test_every_function_and_branch_is_partitioned_also_outside_dataflow_blocks():
    builder, x, flag = relax.BlockBuilder(), tensor_var("x", [3, 8]), tensor_var("flag", [], "bool")
    with builder.function("choose", [x, flag]):
        builder.emit_func_output(relax.If(flag, op.matmul(x, weight(8, 8)), op.linear(x, weight(8, 8))))
    mod = partition(builder.get())
    assert operators(mod["choose"]) == []
    choose, data, weights = machine(codegen(mod))["choose"], normal(3, 8), weight(8, 8).value.numpy()
    assert_matches(call(choose, data, np.array(True))[0], data @ weights)
    assert_matches(call(choose, data, np.array(False))[0], data @ weights.T)


@pytest.mark.parametrize(
    ("kernel", "host"),
    [
        (lambda x: topi.maximum(x, 0.25), []),
        (lambda x: topi.nn.pad(x, [0, 2], [1, 3], 0.5), []),
        (lambda x: topi.maximum(x, 0.25) * 2.0, ["call_tir"]),
        (lambda x: te.compute((3, 9), lambda i, j: te.if_then_else(j >= 2, x[i, j - 1], 0.0)), ["call_tir"]),
    ],
    ids=["maximum", "pad", "maximum_and_more", "pad_lookalike"],
)
def test_a_generated_kernel_is_taken_for_what_it_does_not_for_its_name(kernel, host, request):
    name = request.node.callspec.id.split("_")[0]
    mod = module_of(
        lambda x: relax.BlockBuilder.current().emit_te(kernel, dense(x), primfunc_name_hint=name),
        normal(3, 8),
    )
    assert operators(checked(mod, [normal(3, 8)])["main"]) == host


def test_partitioning_leaves_its_argument_alone_and_may_be_repeated():
    mod = module_of(lambda x: op.sin(dense(x)), normal(3, 8))
    once = partition(mod)
    assert operators(mod["main"]) == ["matmul", "sin"]
    tvm.ir.assert_structural_equal(partition(once), once)
    assert "blocq_region_0" in once.script()


def test_the_registered_patterns_work_with_the_passes_of_tvm():
    batch = size("batch")
    mod = module_of(
        lambda x: op.sin(op.reshape(nn.relu(dense(rounded(x))), [batch * 2, 4])), tensor_var("x", [batch, 8])
    )
    merged = relax.transform.FuseOpsByPattern(relax.backend.get_patterns_with_prefix("blocq."))(mod)
    merged = relax.transform.MergeCompositeFunctions()(merged)
    assert operators(merged["main"]) == ["sin"]
    assert_matches(run(codegen(merged), normal(3, 8))[0], run(mod, normal(3, 8))[0])


def test_anything_but_a_module_is_refused():
    with pytest.raises(TypeError, match="IRModule, not str"):
        blocq.tvm.partition_for_blocq("model.onnx")

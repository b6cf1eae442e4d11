"""Makes a model of each case of registry_cases.py, in each opset and with each type that a schema has."""

import itertools

import ml_dtypes
import numpy as np
from onnx import TensorProto, helper, numpy_helper
from onnxruntime.capi import _pybind_state as state
from registry_cases import CASES

NAMES = "float double float16 bfloat16 int64 int32 int16 int8 uint8 uint16 uint32 uint64 bool int4 uint4"
TYPES = {
    f"tensor({name})": helper.tensor_dtype_to_np_dtype(TensorProto.DataType.Value(name.upper()))
    for name in NAMES.split()
}
# ONNX Runtime's Python API has no arrays of these, so they are constants, and results are cast.
FOREIGN = (ml_dtypes.bfloat16, ml_dtypes.int4, ml_dtypes.uint4)
KERNELS = [kernel for kernel in state.get_all_opkernel_def() if kernel.domain == ""]
SCHEMAS = sorted(
    (schema for schema in state.get_all_operator_schema() if schema.domain == ""),
    key=lambda schema: schema.since_version,
)


def array(value, dtype, rng):
    if not isinstance(value, tuple):
        return np.array(value).astype(dtype)
    if dtype == np.bool_:
        return np.array(rng.random(value) < 0.5)
    if "float" in dtype.name:
        return np.array(rng.normal(size=value)).astype(dtype)
    signs = 1 if dtype.name.startswith("u") else rng.choice([-1, 1], value)
    return np.array(rng.integers(1, 6, value) * signs).astype(dtype)


def typings(schema):
    """Each type of each variable of the inputs beside the others' first, and each for all that allow it."""
    used = {formal.typeStr for formal in schema.inputs}
    allowed = {
        constraint.type_param_str: [name for name in TYPES if name in constraint.allowed_type_strs]
        for constraint in schema.type_constraints
        if constraint.type_param_str in used
    }
    first = {variable: names[0] for variable, names in allowed.items()}
    every = [first | {variable: name} for variable, names in allowed.items() for name in names]
    every += [first | {variable: name for variable in allowed if name in allowed[variable]} for name in TYPES]
    return list({tuple(typing.values()): typing for typing in every}.values())


def make_model(schema, case, typing, constant, omitted=None):
    """None if the schema has no place for a part of the case.

    With `constant`, the inputs after the first are constants, and the first declares its shape.
    """
    formals = [formal.name for formal in schema.inputs]
    given = dict(enumerate(case.inputs))
    node = helper.make_node(schema.name, [], ["" if i == omitted else f"y{i}" for i in range(case.outputs)])
    for name, value in case.named.items():
        if name in formals:
            given[formals.index(name)] = value
        elif name in schema.attributes:
            kind = int(schema.attributes[name].type) if value == [] else None
            node.attribute.append(helper.make_attribute(name, value, attr_type=kind))
        else:
            return None
    if max(given) >= schema.max_input or case.outputs > schema.max_output:
        return None
    rng = np.random.default_rng(0)
    graph, feeds = helper.make_graph([], "g", [], []), {}
    for i in range(max(given) + 1):
        node.input.append("" if given.get(i) is None else f"x{i}")
        if not node.input[i]:
            continue
        variable = schema.inputs[min(i, len(formals) - 1)].typeStr
        x = array(given[i], TYPES[typing.get(variable, variable)], rng)
        if x.dtype in FOREIGN or (constant and i > 0):
            graph.initializer.append(numpy_helper.from_array(x, f"x{i}"))
        else:
            feeds[f"x{i}"] = x
            graph.input.append(
                helper.make_tensor_value_info(
                    f"x{i}", helper.np_dtype_to_tensor_dtype(x.dtype), x.shape if constant else None
                )
            )
    graph.node.append(node)
    foreign = any(TYPES[name] in FOREIGN for name in typing.values())
    for name in filter(None, node.output):
        if foreign:
            graph.node.append(helper.make_node("Cast", [name], [f"wide_{name}"], to=TensorProto.FLOAT))
        graph.output.append(helper.make_empty_tensor_value_info(f"wide_{name}" if foreign else name))
    opsets = [helper.make_opsetid("", schema.since_version)]
    return helper.make_model(graph, ir_version=10, opset_imports=opsets).SerializeToString(), feeds


def models(op):
    """Yields a label, a model and its feeds. The newest kernel has each case with each type."""
    schemas = [schema for schema in SCHEMAS if schema.name == op]
    kernels = [kernel.version_range[0] for kernel in KERNELS if kernel.op_name == op]
    newest = max(kernels, default=schemas[-1].since_version)
    for schema in schemas:
        for (t, typing), (c, case) in itertools.product(enumerate(typings(schema)), enumerate(CASES[op])):
            if t and c and schema.since_version != newest:
                continue
            variants = [(False, None)]
            if t == 0:
                optional = [i for i, formal in enumerate(schema.outputs) if formal.option.name == "Optional"]
                # Without its running mean, ONNX Runtime's BatchNormalization ends the process.
                optional = [] if op == "BatchNormalization" else optional
                variants += [(True, None), *((False, i) for i in optional if i < case.outputs - 1)]
            for variant in variants:
                if made := make_model(schema, case, typing, *variant):
                    types = " ".join(name[7:-1] for name in typing.values())
                    yield (schema.since_version, types, case), *made

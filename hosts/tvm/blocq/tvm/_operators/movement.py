"""Operators that move elements without changing them."""

from itertools import pairwise

from .._graph import Node, Value, apply, cast, constant, integers, is_static, reshaped, same_dim, transposed
from .operation import Operation, converts, ints, number_as, require

_PAD_MODES = {"constant": "constant", "reflect": "reflect", "replicate": "edge"}


def _has_result_shape(op: Operation, x: Value) -> bool:
    return x.rank == len(op.shape) and all(map(same_dim, x.shape, op.shape))


@converts("reshape", "flatten", "nn.batch_flatten")
def _reshape(op: Operation) -> Value:
    x = op.tensor(0)
    require(not any(same_dim(size, 0) for size in op.shape), "its result is empty")
    if is_static(op.shape):
        return reshaped(x, op.shape)
    # A constant shape spares Blocq the arithmetic: 0 keeps the input's size, and -1 takes what is left.
    kept = [not isinstance(a, int) and same_dim(a, b) for a, b in zip(op.shape, x.shape, strict=False)]
    target = [0 if axis < len(kept) and kept[axis] else size for axis, size in enumerate(op.shape)]
    unknown = sum(not isinstance(size, int) for size in target)
    if unknown == 0 or (unknown == 1 and not any(kept)):
        return apply("Reshape", x, integers(size if isinstance(size, int) else -1 for size in target))
    return apply("Reshape", x, op.sizes(op.shape), allowzero=1)


@converts("expand_dims")
def _expand_dims(op: Operation) -> Value:
    axes = sorted(axis % len(op.shape) for axis in ints(op.attrs.axis))
    return apply("Unsqueeze", op.tensor(0), integers(axes)) if axes else op.tensor(0)


@converts("squeeze")
def _squeeze(op: Operation) -> Value:
    x = op.tensor(0)
    asked = range(x.rank) if op.attrs.axis is None else [axis % x.rank for axis in ints(op.attrs.axis)]
    axes = sorted(axis for axis in asked if same_dim(x.shape[axis], 1))
    require(x.rank - len(axes) == len(op.shape), "a squeezed axis may not have size 1")
    return apply("Squeeze", x, integers(axes)) if axes else x


@converts("permute_dims")
def _permute_dims(op: Operation) -> Value:
    x = op.tensor(0)
    order = reversed(range(x.rank)) if op.attrs.axes is None else ints(op.attrs.axes)
    return transposed(x, [axis % x.rank for axis in order])


@converts("broadcast_to")
def _broadcast(op: Operation) -> Value:
    x = op.tensor(0)
    return x if _has_result_shape(op, x) else apply("Expand", x, op.sizes(op.shape))


@converts("shape_to_tensor")
def _shape_to_tensor(op: Operation) -> Value:
    return op.sizes(op.args[0])


@converts("concat", "stack")
def _concat(op: Operation) -> Value:
    require(op.attrs.axis is not None, "it has no axis")
    parts, axis = op.args[0], op.attrs.axis % len(op.shape)
    if op.name == "stack":
        parts = [apply("Unsqueeze", part, integers([axis])) for part in parts]
    return apply("Concat", *parts, axis=axis)


@converts("split")
def _split(op: Operation) -> list[Value]:
    x, cuts = op.tensor(0), op.attrs.indices_or_sections
    axis = op.attrs.axis % x.rank
    size = x.shape[axis]
    require(isinstance(size, int), "it splits an axis of symbolic size")
    if hasattr(cuts, "__len__"):
        edges = [0, *ints(cuts), size]
    else:
        edges = [*(index * -(-size // int(cuts)) for index in range(int(cuts))), size]
    lengths = [end - start for start, end in pairwise(edges)]
    require(len(lengths) > 1 and min(lengths) > 0, "a part is empty or the whole")
    parts = [Value(x.dtype) for _ in lengths]
    Node("Split", [x, integers(lengths)], {"axis": axis}).define(*parts)
    return parts


@converts("strided_slice")
def _slice(op: Operation) -> Value:
    axes, starts, ends = op.args[1:4]
    steps = op.args[4] if len(op.args) > 4 else [1] * len(axes)
    require(axes and is_static(axes + steps) and min(steps) > 0, "a step is not a positive constant")
    return apply("Slice", op.tensor(0), op.sizes(starts), op.sizes(ends), integers(axes), integers(steps))


@converts("take")
def _take(op: Operation) -> Value:
    x, indices = op.tensor(0), op.args[1]
    require(op.attrs.axis is not None or x.rank == 1, "it has no axis")
    axis, mode = (op.attrs.axis or 0) % x.rank, str(op.attrs.mode)
    indices = constant(indices, "int64") if isinstance(indices, int) else op.tensor(1, ("int32", "int64"))
    if mode == "wrap":
        size = x.shape[axis]
        require(isinstance(size, int) and size > 0, "it wraps around an axis of symbolic size")
        if indices.data is not None:
            indices = constant(indices.data % size)
        else:
            indices = apply("Mod", cast(indices, "int64"), constant(size, "int64"))
    else:
        require(mode == "fast", f"its mode is {mode}")
    return apply("Gather", x, indices, axis=axis)


@converts("nn.pad")
def _pad(op: Operation) -> Value:
    x, widths, mode = op.tensor(0), ints(op.attrs.pad_width), str(op.attrs.pad_mode)
    require(mode in _PAD_MODES, f"its mode is {mode}")
    require(len(widths) == 2 * x.rank > 0 and min(widths) >= 0, "its widths are negative or incomplete")
    if mode == "reflect":
        sizes = [(width, x.shape[index // 2]) for index, width in enumerate(widths) if width]
        require(
            all(isinstance(size, int) and width < size for width, size in sizes),
            "it may reflect more than once",
        )
    filler = number_as(op.attrs.pad_value, x.dtype)
    return apply("Pad", x, integers(widths[::2] + widths[1::2]), filler, mode=_PAD_MODES[mode])

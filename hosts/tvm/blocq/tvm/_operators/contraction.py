"""Conv, transposed conv and matmul, in float and in integers.

Relax has no zero points in these. An integer one is written on operands that were widened to int32 and
shifted, so the converters look back through that for the 8-bit tensors.
"""

from typing import Any

from .._graph import Value, apply, constant, reshaped, same_dim, transposed
from .operation import (
    BYTES,
    FLOAT,
    DeclinedError,
    Operation,
    axis_order,
    converts,
    ints,
    require,
    spatial_axes,
)
from .quantization import exactly_as

_CONVS = ("nn.conv1d", "nn.conv2d", "nn.conv3d")
_TRANSPOSED_CONVS = tuple(f"{name}_transpose" for name in _CONVS)
NAMES = (*_CONVS, *_TRANSPOSED_CONVS, "matmul")


def _before_widening(value: Value) -> Value:
    widening = value.made_by("Cast") if value.dtype == "int32" else None
    return widening.operand(0) if widening and widening.operand(0).dtype in BYTES else value


def _zero_point(shift: Value, x: Value, axis: int | None) -> Value:
    """What is subtracted from `x`, as a scalar or as a vector along `axis`."""
    require(shift.rank <= x.rank, "a zero point has a higher rank than its operand")
    source = shift
    while view := source.made_by("Reshape", "Unsqueeze"):
        source = view.operand(0)
    source = exactly_as(_before_widening(source), x.dtype)
    if shift.is_single():
        return reshaped(source, [])
    sizes = (1,) * (x.rank - shift.rank) + shift.shape
    wanted = [size if index == axis else 1 for index, size in enumerate(x.shape)]
    require(all(map(same_dim, sizes, wanted)), "a zero point varies along an axis where ONNX has none")
    return source if source.rank == 1 else reshaped(source, [-1])


def _narrowed(data: Any, axis: int | None) -> tuple[Value, Value | None]:
    """An int32 constant whose zero point the frontend has subtracted, as 8-bit values again."""
    if data.min(initial=0) >= -128 and data.max(initial=0) <= 127:
        return constant(data, "int8"), None
    per_tensor = axis is None or int(data.max(initial=0)) - int(data.min(initial=0)) <= 255
    others = tuple(index for index in range(data.ndim) if per_tensor or index != axis)
    shift = -data.min(axis=others, keepdims=True, initial=0).astype("int64")
    require(shift.max() <= 255 and (data + shift).max() <= 255, "a constant operand does not fit 8 bits")
    return constant(data + shift, "uint8"), constant(shift.reshape([] if per_tensor else [-1]), "uint8")


def _eight_bit(operand: Value, axis: int | None) -> tuple[Value, Value | None]:
    """The 8-bit tensor and the zero point, which may vary along `axis`, whose difference is `operand`."""
    if (x := _before_widening(operand)).dtype in BYTES:
        return x, None
    if operand.dtype == "int32":
        if operand.data is not None:
            return _narrowed(operand.data, axis)
        if transpose := operand.made_by("Transpose"):
            order = transpose.attributes["perm"]
            x, zero_point = _eight_bit(transpose.operand(0), None if axis is None else order[axis])
            return transposed(x, order), zero_point
        if (shifted := operand.made_by("Sub")) and (x := _before_widening(shifted.operand(0))).dtype in BYTES:
            return x, _zero_point(shifted.operand(1), x, axis)
    raise DeclinedError(f"an operand is {operand.dtype}, and does not come from 8 bits")


def _without_padding(x: Value, axes: list[int], pads: list[int]) -> tuple[Value, list[int]]:
    """Moves zero padding of the spatial `axes`, as the frontend writes for auto_pad, into the conv."""
    pad = x.made_by("Pad")
    if pad is None or pad.attributes["mode"] != "constant" or pad.operand(2).scalar() != 0:
        return x, pads
    amounts = ints(pad.operand(1).data)
    moved = [amounts[end + axis] for end in (0, x.rank) for axis in axes]
    if sum(moved) != sum(amounts):
        return x, pads
    return pad.operand(0), [own + more for own, more in zip(pads, moved, strict=True)]


def _geometry(op: Operation, pads: list[int]) -> dict[str, Any]:
    attrs = op.attrs
    require(min(pads) >= 0, "its padding is negative")
    return {
        "strides": ints(attrs.strides),
        "dilations": ints(attrs.dilation),
        "group": attrs.groups,
        "pads": pads,
    }


@converts(*_CONVS)
def _conv(op: Operation) -> Value:
    spatial = spatial_axes(len(op.shape))
    order = axis_order(op.attrs.data_layout, "NC" + spatial)
    x, pads = _without_padding(op.tensor(0), order[2:], ints(op.attrs.padding))
    x, weight = (
        transposed(x, order),
        transposed(op.tensor(1), axis_order(op.attrs.kernel_layout, "OI" + spatial)),
    )
    if op.dtype == "int32":
        (x, x_zero), (weight, weight_zero) = _eight_bit(x, None), _eight_bit(weight, 0)
        result = apply("ConvInteger", x, weight, x_zero, weight_zero, dtype="int32", **_geometry(op, pads))
    else:
        _require_float(op)
        result = apply("Conv", x, weight, **_geometry(op, pads))
    return transposed(result, axis_order("NC" + spatial, op.attrs.out_layout))


@converts(*_TRANSPOSED_CONVS)
def _transposed_conv(op: Operation) -> Value:
    _require_float(op)
    spatial = spatial_axes(len(op.shape))
    x = transposed(op.tensor(0), axis_order(op.attrs.data_layout, "NC" + spatial))
    weight = transposed(op.tensor(1), axis_order(op.attrs.kernel_layout, "IO" + spatial))
    geometry = _geometry(op, ints(op.attrs.padding))
    result = apply("ConvTranspose", x, weight, output_padding=ints(op.attrs.output_padding), **geometry)
    return transposed(result, axis_order("NC" + spatial, op.attrs.out_layout))


@converts("matmul")
def _matmul(op: Operation) -> Value:
    a, b = op.tensor(0), op.tensor(1)
    if op.dtype != "int32":
        _require_float(op)
        return apply("MatMul", a, b)
    a, a_zero = _eight_bit(a, 0 if a.rank == 2 else None)
    b, b_zero = _eight_bit(b, 1 if b.rank == 2 else None)
    return apply("MatMulInteger", a, b, a_zero, b_zero, dtype="int32")


def _require_float(op: Operation) -> None:
    for dtype in (op.tensor(0).dtype, op.tensor(1).dtype, op.dtype):
        require(dtype in FLOAT, f"it computes in {dtype}")

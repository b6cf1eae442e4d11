"""Pooling and resizing."""

from collections.abc import Callable
from typing import Any

from .._graph import Dim, Value, apply, constant, is_static, transposed
from .operation import BYTES, FLOAT, Operation, axis_order, converts, ints, require, spatial_axes

_COORDINATE_MODES = ("half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners")
_NEAREST_MODES = ("round_prefer_floor", "round_prefer_ceil", "floor")

#: Takes a channels-first input and the output's spatial sizes.
ChannelsFirst = Callable[[Operation, Value, list[Dim]], Value]


def _in_any_layout(*names: str) -> Callable[[ChannelsFirst], ChannelsFirst]:
    def register(body: ChannelsFirst) -> ChannelsFirst:
        @converts(*names)
        def convert(op: Operation) -> Value:
            layout = "NC" + spatial_axes(len(op.shape))
            out_layout = getattr(op.attrs, "out_layout", op.attrs.layout)
            x = transposed(op.tensor(0), axis_order(op.attrs.layout, layout))
            sizes = [op.shape[axis] for axis in axis_order(out_layout, layout)[2:]]
            return transposed(body(op, x, sizes), axis_order(layout, out_layout))

        return body

    return register


def _pool_window(op: Operation, x: Value, sizes: list[Dim]) -> dict[str, Any]:
    kernel, strides, dilations = ints(op.attrs.pool_size), ints(op.attrs.strides), ints(op.attrs.dilation)
    pads = ints(op.attrs.padding)
    for axis, stride in enumerate(strides):
        before, after = pads[axis], pads[len(kernel) + axis]
        require(
            min(before, after) >= 0 and max(before, after) < kernel[axis], "a window may hold only padding"
        )
        # Rounding up can start a last window past the input. ONNX drops that one.
        if op.attrs.ceil_mode and stride + after > (kernel[axis] - 1) * dilations[axis] + 1:
            size, windows = x.shape[2 + axis], sizes[axis]
            inside = is_static([size, windows]) and (windows - 1) * stride < size + before
            require(inside, "its last window may start past the input")
    ceil_mode = int(op.attrs.ceil_mode)
    return {
        "kernel_shape": kernel,
        "strides": strides,
        "dilations": dilations,
        "pads": pads,
        "ceil_mode": ceil_mode,
    }


@_in_any_layout("nn.max_pool1d", "nn.max_pool2d", "nn.max_pool3d")
def _max_pool(op: Operation, x: Value, sizes: list[Dim]) -> Value:
    require(x.dtype in (*FLOAT, *BYTES), f"its input is {x.dtype}")
    return apply("MaxPool", x, **_pool_window(op, x, sizes))


@_in_any_layout("nn.avg_pool1d", "nn.avg_pool2d", "nn.avg_pool3d")
def _average_pool(op: Operation, x: Value, sizes: list[Dim]) -> Value:
    require(x.dtype in FLOAT, f"its input is {x.dtype}")
    return apply(
        "AveragePool", x, count_include_pad=int(op.attrs.count_include_pad), **_pool_window(op, x, sizes)
    )


def _whole_ratios(larger: list[Dim], smaller: list[Dim]) -> list[int] | None:
    if not is_static(larger + smaller):
        return None
    pairs = list(zip(larger, smaller, strict=True))
    return [a // b for a, b in pairs] if all(0 < b <= a and a % b == 0 for a, b in pairs) else None


@_in_any_layout("nn.adaptive_avg_pool1d", "nn.adaptive_avg_pool2d", "nn.adaptive_avg_pool3d")
def _adaptive_average_pool(op: Operation, x: Value, sizes: list[Dim]) -> Value:
    require(x.dtype in FLOAT, f"its input is {x.dtype}")
    if is_static(sizes) and set(sizes) == {1}:
        return apply("GlobalAveragePool", x)
    kernel = _whole_ratios(list(x.shape[2:]), sizes)
    require(kernel, "its windows may differ in size")
    return apply("AveragePool", x, kernel_shape=kernel, strides=kernel)


@_in_any_layout("image.resize2d")
def _resize(op: Operation, x: Value, sizes: list[Dim]) -> Value:
    method, coordinates = str(op.attrs.method), str(op.attrs.coordinate_transformation_mode)
    require(coordinates in _COORDINATE_MODES, f"its coordinates are {coordinates}")
    require(op.dtype == x.dtype, f"it turns {x.dtype} into {op.dtype}")
    attributes: dict[str, Any] = {"coordinate_transformation_mode": coordinates}
    factors = _whole_ratios(sizes, list(x.shape[2:]))
    if method == "linear":
        require(x.dtype in FLOAT, f"its input is {x.dtype}")
        attributes["mode"] = "linear"
    else:
        require(method == "nearest_neighbor", f"its method is {method}")
        # With other factors a position can fall between two pixels, where rounding error decides which is
        # read.
        require(
            factors and coordinates != "align_corners",
            "it does not repeat each pixel a whole number of times",
        )
        require(x.dtype in (*FLOAT, *BYTES), f"its input is {x.dtype}")
        attributes["nearest_mode"] = _nearest_mode(str(op.attrs.rounding_method), coordinates)
    if factors:
        return apply("Resize", x, None, constant([1, 1, *factors], "float32"), **attributes)
    return apply("Resize", x, None, None, op.sizes([*x.shape[:2], *sizes]), **attributes)


def _nearest_mode(rounding: str, coordinates: str) -> str:
    if rounding == "round" and coordinates != "asymmetric":
        return "round_prefer_floor"  # Pixel centres never tie under a whole factor.
    require(rounding in _NEAREST_MODES, f"its rounding is {rounding}")
    return rounding

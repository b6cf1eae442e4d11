"""What a converter gets, and how it declines.

A converter is also the test of whether Blocq takes a call: partitioning runs it and throws the result away.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._graph import Dim, Value, constant

FLOAT = ("float32",)
BYTES = ("int8", "uint8")
WIDE = (*FLOAT, "int32", "int64")
NUMBERS = (*WIDE, *BYTES)
ALL_TYPES = (*NUMBERS, "int16", "uint16", "bool")


class DeclinedError(Exception):
    """Blocq does not take this call, for the reason given."""


def require(condition: object, reason: str) -> None:
    if not condition:
        raise DeclinedError(reason)


@dataclass
class Operation:
    """One call of a Relax operator."""

    #: Without the "relax." in front.
    name: str
    #: A tensor is a Value, a tuple or a shape is a list, and a number is a float or a Dim.
    args: list[Any]
    attrs: Any
    #: Of the result, or of its first part if it is a tuple.
    dtype: str
    shape: tuple[Dim, ...]
    #: Computes sizes in the graph, as a vector of int64.
    sizes: Callable[[Sequence[Dim]], Value]

    def tensor(self, index: int, dtypes: Sequence[str] = ALL_TYPES) -> Value:
        value = self.args[index]
        if not isinstance(value, Value):
            raise DeclinedError(f"argument {index} is not a tensor")
        require(value.dtype in dtypes, f"argument {index} is {value.dtype}")
        return value


Converter = Callable[[Operation], Value | list[Value]]
CONVERTERS: dict[str, Converter] = {}


def converts(*names: str) -> Callable[[Converter], Converter]:
    def register(converter: Converter) -> Converter:
        CONVERTERS.update(dict.fromkeys(names, converter))
        return converter

    return register


def ints(numbers: Any) -> list[int]:
    return [int(number) for number in numbers]


def number_as(number: float, dtype: str) -> Value:
    """An attribute's number, as a constant of this type. Declines if it does not fit."""
    if dtype not in FLOAT:
        fits = (
            dtype != "bool" and np.iinfo(dtype).min <= number <= np.iinfo(dtype).max and number == int(number)
        )
        require(fits, f"{number} does not fit {dtype}")
    return constant(number, dtype)


def axis_order(source: str, target: str) -> list[int]:
    """The permutation that turns one layout, such as "NHWC", into another."""
    require(sorted(source) == sorted(target), f"layouts {source} and {target} have different axes")
    return [source.index(axis) for axis in target]


def spatial_axes(rank: int) -> str:
    """TVM's letters for the spatial axes of a tensor of this rank."""
    require(3 <= rank <= 5, f"it has rank {rank}")
    return "DHW"[5 - rank :]

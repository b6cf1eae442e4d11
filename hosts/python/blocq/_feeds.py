"""The slow paths of feeding a session, which the native module calls."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from blocq._core import Error, from_dlpack

_ML_DTYPES = ("bfloat16", "int4", "uint4")


def numpy_type(name: str) -> np.dtype[Any]:
    if name not in _ML_DTYPES:
        return np.dtype(name)
    try:
        import ml_dtypes
    except ImportError:
        raise Error(f"NumPy has no {name} type: install the ml_dtypes package") from None
    dtype: np.dtype[Any] = np.dtype(getattr(ml_dtypes, name))
    return dtype


def to_array(quoted_name: str, value: Any, declared: str) -> NDArray[Any]:
    """Python numbers and lists have no type of their own, so they take the declared one if they fit it."""
    # PyTorch hands NumPy every type but bfloat16.
    suits_numpy = hasattr(value, "__array__") and "bfloat16" not in str(getattr(value, "dtype", ""))
    by_dlpack = hasattr(value, "__dlpack__") and not suits_numpy
    try:
        array = from_dlpack(value, False) if by_dlpack else np.asarray(value)
    except (TypeError, ValueError, RuntimeError, BufferError) as error:
        raise Error(f"input {quoted_name} is not an array: {error}") from error
    if array.dtype == object:
        raise Error(f"input {quoted_name}: expected an array of numbers, got {type(value).__name__}")
    if by_dlpack or hasattr(value, "dtype") or declared == "undefined" or array.dtype.kind not in "biuf":
        return array
    with np.errstate(all="ignore"):
        converted = array.astype(numpy_type(declared))
    if "float" not in declared and not np.array_equal(converted.astype(array.dtype), array):
        raise Error(f"input {quoted_name}: expected {declared}, got {array.dtype} values that do not fit it")
    return converted

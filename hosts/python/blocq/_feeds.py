"""The slow paths of feeding a session, which the native module calls."""

from __future__ import annotations

from contextlib import suppress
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


def _view(value: Any) -> NDArray[Any]:
    if not hasattr(value, "__dlpack__"):
        return np.asarray(value)
    if hasattr(value, "__array__"):
        # PyTorch raises this for bfloat16, which it does offer through DLPack.
        with suppress(TypeError):
            return np.asarray(value)
    return from_dlpack(value, False)


def to_array(quoted_name: str, value: Any, declared: str) -> NDArray[Any]:
    """Python numbers and lists have no type of their own, so they take the declared one if they fit it."""
    try:
        array = _view(value)
    except (TypeError, ValueError, RuntimeError, BufferError) as error:
        raise Error(f"input {quoted_name} is not an array: {error}") from error
    if array.dtype == object:
        raise Error(f"input {quoted_name}: expected an array of numbers, got {type(value).__name__}")
    has_own_type = hasattr(value, "__dlpack__") or hasattr(value, "dtype")
    if has_own_type or declared == "undefined" or array.dtype.kind not in "biuf":
        return array
    with np.errstate(all="ignore"):
        converted = array.astype(numpy_type(declared))
    if "float" not in declared and not np.array_equal(converted.astype(array.dtype), array):
        raise Error(f"input {quoted_name}: expected {declared}, got {array.dtype} values that do not fit it")
    return converted

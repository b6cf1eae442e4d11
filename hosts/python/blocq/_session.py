from __future__ import annotations

import json
import operator
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from blocq import _core
from blocq._feeds import numpy_type

_Model: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview
_ONNX_TYPE_NAMES = {"float32": "float", "float64": "double"}


@dataclass(frozen=True)
class ValueInfo:
    """What a model declares about an input or output."""

    name: str
    #: NumPy's name for the type, such as "float32".
    element_type: str
    #: Each dimension is a size, a symbol or None. The whole is None if even the rank is unknown.
    shape: list[int | str | None] | None

    @property
    def type(self) -> str:
        """The type as ONNX Runtime spells it, such as "tensor(float)"."""
        return f"tensor({_ONNX_TYPE_NAMES.get(self.element_type, self.element_type)})"

    @property
    def dtype(self) -> np.dtype[Any]:
        return numpy_type(self.element_type)


@dataclass(frozen=True)
class ModelMetadata:
    """What a model says about itself, under ONNX Runtime's names."""

    producer_name: str
    producer_version: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    #: ONNX's metadata_props.
    custom_metadata_map: dict[str, str]


class Session(_core.Session):
    """A loaded model, from an .onnx or .blocq file or its bytes. Calls from several threads may overlap.

    threads: 0 follows CPU affinity and the cgroup quota.
    isa: caps the instruction set, for the whole process.
    int8_kernels: "auto", or "dnnl" for oneDNN's primitives only.
    offload: if false, the whole model runs on the generic fallback.
    dense_layout: "auto", or a layout such as "NC16n4c" in which to store dense weights.
    require_offload: refuse the model if any conv or dense would run on the fallback.
    memory_limit: the bytes that a call may ask for; 0 is the cgroup's limit or the machine's memory.
    require_quantized: refuse the model if a smaller share of its MACs is multiplied as integers.
    precision: "strict", or "fast" to let float layers multiply in bfloat16 where the CPU has it, and
        layers whose weights alone are quantized round their data to 8 bits.
    seed: for the random operators that have no seed attribute; with None, each load draws other numbers.
    """

    def __init__(
        self,
        path_or_bytes: _Model,
        threads: int = 0,
        isa: str = "native",
        int8_kernels: str = "auto",
        offload: bool = True,
        dense_layout: str = "auto",
        require_offload: bool = False,
        memory_limit: int = 0,
        require_quantized: float = 0.0,
        precision: str = "strict",
        seed: int | None = None,
    ) -> None:
        if seed is not None and (seed := _integer("seed", seed, bits=33)) < 0:
            raise _core.Error(f"seed is {seed}, but must not be negative")
        if (limit := _integer("memory_limit", memory_limit, bits=65)) < 0:
            raise _core.Error(f"memory_limit is {limit}, but must be a number of bytes, or 0 for the default")
        self._options = (
            _integer("threads", threads, bits=32),
            str(isa),
            str(int8_kernels),
            bool(offload),
            str(dense_layout),
            bool(require_offload),
            limit,
            float(require_quantized),
            str(precision),
            seed,
        )
        super().__init__(_source(path_or_bytes), *self._options)

    def get_inputs(self) -> list[ValueInfo]:
        return [ValueInfo(*fields) for fields in self._inputs()]

    def get_outputs(self) -> list[ValueInfo]:
        return [ValueInfo(*fields) for fields in self._outputs()]

    def get_overridable_initializers(self) -> list[ValueInfo]:
        """Inputs that have a default. The first call to feed each set of them loads the model again."""
        return [ValueInfo(*fields) for fields in self._overridable_initializers()]

    def get_modelmeta(self) -> ModelMetadata:
        return ModelMetadata(*self._metadata())

    def new_state(self, pairs: Mapping[str, str] | None = None) -> _core.State:
        """Returns a state that keeps each of these outputs as the next call's input: {output: input}.

        By default they are each present.* with its past_key_values.*, which is a decoder's cache.
        """
        return self._new_state(dict(pairs or {}))

    def explain(self, shapes: Mapping[str, Sequence[int]] | None = None) -> dict[str, Any]:
        """Says where each node runs and why: the dict that `blocq explain --json` prints."""
        checked = {
            name: [_integer(f"a dimension of input {name!r}", size, bits=64) for size in shape]
            for name, shape in (shapes or {}).items()
        }
        explanation: dict[str, Any] = json.loads(self._explain(checked))
        return explanation

    def profile(self, input_feed: Mapping[str, ArrayLike]) -> list[dict[str, Any]]:
        """Runs once and times each step."""
        return self._profile(input_feed)

    def compare(
        self, input_feed: Mapping[str, ArrayLike], float_model: Session | _Model | None = None
    ) -> dict[str, Any]:
        """Compares each offloaded layer with the fallback: the dict that `blocq compare --json` prints.

        Given the float original, it also ranks layers by the error that quantization adds.
        """
        layers = self._compare(input_feed)
        result = {"within_contract": all(layer["within_contract"] for layer in layers), "layers": layers}
        if float_model is not None:
            if not isinstance(float_model, Session):
                threads, isa, _, _, _, _, memory_limit, *_ = self._options
                float_model = Session(float_model, threads, isa, memory_limit=memory_limit)
            result["quantization_errors"] = self._rank_errors(float_model, input_feed)
        return result

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the model in the compiled format, whole or not at all."""
        self._save(_encode_path(path))

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (type(self), self.serialize(), self._options), self.__dict__


def _restore(cls: type[Session], model: bytes, options: tuple[Any, ...]) -> Session:
    # A subclass may have a constructor with other parameters.
    session = cls.__new__(cls)
    Session.__init__(session, model, *options)
    return session


def _integer(what: str, value: Any, bits: int) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise _core.Error(f"{what} must be an integer, not {value!r}") from None
    if number.bit_length() >= bits:
        raise _core.Error(f"{what} is out of range: {number}")
    return number


def _encode_path(path: str | os.PathLike[str]) -> bytes:
    encoded = os.fsencode(path)
    if b"\0" in encoded:
        raise _core.Error(f"the path {path!r} holds a null character")
    return encoded


def _source(model: Any) -> bytes | memoryview:
    if isinstance(model, (str, os.PathLike)):
        return _encode_path(model)
    try:
        view = memoryview(model)
    except TypeError:
        hint = ": pass model.SerializeToString()" if hasattr(model, "SerializeToString") else ""
        raise TypeError(f"a model must be a path or bytes, not {type(model).__name__}{hint}") from None
    return view if view.c_contiguous else memoryview(view.tobytes())

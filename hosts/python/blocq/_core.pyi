from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from numpy.typing import ArrayLike, NDArray

_Value: TypeAlias = tuple[str, str, list[int | str | None] | None]

version: str

class Error(RuntimeError): ...
class Cancelled(Error): ...

class RunOptions:
    terminate: bool

def info(isa: str, /) -> dict[str, Any]: ...
def from_dlpack(tensor: object, writable: bool, /) -> NDArray[Any]: ...
def to_dlpack(array: NDArray[Any]) -> Any: ...

class State:
    @property
    def pairs(self) -> dict[str, str]: ...
    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, ArrayLike],
        run_options: RunOptions | None = None,
        out: Mapping[str, Any] | None = None,
    ) -> list[NDArray[Any]]: ...
    async def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, ArrayLike],
        out: Mapping[str, Any] | None = None,
    ) -> list[NDArray[Any]]: ...
    def profile(self, input_feed: Mapping[str, ArrayLike]) -> list[dict[str, Any]]: ...
    def reset(self) -> None: ...

class Session:
    def __init__(
        self,
        source: bytes | memoryview,
        threads: int,
        isa: str,
        int8_kernels: str,
        offload: bool,
        dense_layout: str,
        require_offload: bool,
        memory_limit: int,
        require_quantized: float,
        precision: str,
        seed: int | None,
        /,
    ) -> None: ...
    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, ArrayLike],
        run_options: RunOptions | None = None,
        out: Mapping[str, Any] | None = None,
    ) -> list[NDArray[Any]]: ...
    async def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, ArrayLike],
        out: Mapping[str, Any] | None = None,
    ) -> list[NDArray[Any]]: ...
    def serialize(self) -> bytes: ...
    def _inputs(self) -> list[_Value]: ...
    def _outputs(self) -> list[_Value]: ...
    def _overridable_initializers(self) -> list[_Value]: ...
    def _metadata(self) -> tuple[str, str, str, str, str, str, int, dict[str, str]]: ...
    def _explain(self, shapes: dict[str, list[int]], /) -> str: ...
    def _profile(self, input_feed: Mapping[str, ArrayLike], /) -> list[dict[str, Any]]: ...
    def _compare(self, input_feed: Mapping[str, ArrayLike], /) -> list[dict[str, Any]]: ...
    def _rank_errors(
        self, float_model: Session, input_feed: Mapping[str, ArrayLike], /
    ) -> list[dict[str, Any]]: ...
    def _new_state(self, pairs: dict[str, str], /) -> State: ...
    def _save(self, path: bytes, /) -> None: ...

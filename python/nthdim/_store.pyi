from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from os import PathLike
from typing import Any, Literal, TypeAlias, TypedDict, Unpack

from numpy.typing import ArrayLike, DTypeLike

from ._array import Array
from ._mappings import Attributes, Group, Info

__all__ = ["Group", "create", "create_group", "open", "open_many", "remove", "save", "wrap"]

_Path: TypeAlias = str | PathLike[str]
_Storage: TypeAlias = Mapping[str, Any] | None
_Shape: TypeAlias = int | Sequence[int]

class _Layout(TypedDict, total=False):
    chunks: int | Sequence[int | None] | None
    blocks: int | Sequence[int | None] | None
    compression: Literal["lz4", "zstd"] | None
    storage_dtype: DTypeLike | None
    packing: Mapping[str, Any] | None
    single_file: bool | None
    dims: Sequence[str | None] | None
    attrs: Mapping[str, Any] | None

class _StoreMethods:
    def resize(self, newshape: _Shape, start: _Shape | None = None) -> tuple[int, ...]: ...
    def append(self, values: ArrayLike, axis: int = 0) -> tuple[int, ...]: ...
    def insert(self, index: int, values: ArrayLike, axis: int = 0) -> tuple[int, ...]: ...
    def delete(self, start: int, stop: int | None, axis: int = 0) -> tuple[int, ...]: ...
    def transaction(self) -> AbstractContextManager[Array]: ...
    @property
    def chunk_shape(self) -> tuple[int, ...] | None: ...
    @property
    def block_shape(self) -> tuple[int, ...] | None: ...
    @property
    def dims(self) -> tuple[str | None, ...] | None: ...
    @property
    def attrs(self) -> Attributes: ...
    @attrs.setter
    def attrs(self, attrs: Mapping[str, Any]) -> None: ...
    @property
    def info(self) -> Info: ...

# An array or a group, as the path decides.
def open(
    path: _Path,
    mode: Literal["r", "r+"] = "r",
    decode: bool = True,
    storage_options: _Storage = None,
) -> Array | Any: ...
def open_many(
    paths: _Path | Iterable[_Path],
    variable: str | None = None,
    axis: int | str | None = None,
    decode: bool = True,
    storage_options: _Storage = None,
) -> Array | Any: ...
def save(
    path: _Path | None,
    x: ArrayLike,
    mode: Literal["w-", "w", "a"] = "w-",
    *,
    fill_value: Any = None,
    append_dim: str | None = None,
    region: Mapping[str, slice | Literal["auto"]] | Literal["auto"] | None = None,
    storage_options: _Storage = None,
    **layout: Unpack[_Layout],
) -> Array: ...
def create(
    path: _Path | None,
    shape: _Shape,
    dtype: DTypeLike,
    fill_value: Any = 0,
    mode: Literal["w-", "w", "a"] = "w-",
    *,
    storage_options: _Storage = None,
    **layout: Unpack[_Layout],
) -> Array: ...
def create_group(
    path: _Path,
    mode: Literal["w-", "a"] = "w-",
    *,
    single_file: bool | None = None,
    attrs: Mapping[str, Any] | None = None,
    storage_options: _Storage = None,
) -> Group: ...
def remove(path: _Path, *, storage_options: _Storage = None) -> None: ...
def wrap(
    source: Any, chunks: int | Sequence[int | None] | None = None, dtype: DTypeLike | None = None
) -> Array: ...

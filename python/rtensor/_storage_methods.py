"""The methods of storages that are simplest in Python. Importing this module attaches them to the classes."""

from __future__ import annotations

import operator
import sys

import rtensor
from rtensor import _C
from rtensor._C import Tensor, TypedStorage, UntypedStorage
from rtensor._storage_types import STORAGE_TYPES

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Sequence
    from typing import Any, TypeAlias, TypeVar

    _Any: TypeAlias = UntypedStorage | TypedStorage
    _Device: TypeAlias = _C.device | str | int
    _Storage = TypeVar("_Storage", UntypedStorage, TypedStorage)
    _Function = TypeVar("_Function", bound=Callable[..., Any])


def _attach(*classes: type, name: str = "", wrap: Any = None) -> Callable[[_Function], _Function]:
    def attach(function: _Function) -> _Function:
        for cls in classes or (UntypedStorage, TypedStorage):
            setattr(cls, name or function.__name__, wrap(function) if wrap else function)
        return function

    return attach


def _dtype(storage: _Any) -> _C.dtype:
    return storage.dtype if isinstance(storage, TypedStorage) else _C.uint8


def _elements(storage: _Any) -> Tensor:
    return storage.untyped()._view(_dtype(storage), [len(storage)], [1], 0)


def _like(storage: _Storage, elements: Tensor) -> _Storage:
    return elements.storage() if isinstance(storage, TypedStorage) else elements.untyped_storage()


@_attach(TypedStorage, wrap=staticmethod)
def __new__(
    cls: type,
    source: int | Sequence[complex] = 0,
    /,
    *,
    wrap_storage: UntypedStorage | None = None,
    dtype: _C.dtype | None = None,
    device: _Device | None = None,
    _internal: bool = False,
) -> TypedStorage:
    dtype = dtype or _C.get_default_dtype()
    if wrap_storage is not None:
        if not isinstance(wrap_storage, UntypedStorage):
            raise TypeError(f"TypedStorage: expected an UntypedStorage to wrap, got {type(wrap_storage).__name__}")
        if source or device is not None:
            raise RuntimeError("TypedStorage: expected wrap_storage, or contents and a device, got both")
        return wrap_storage._view(dtype, [0], [1], 0).storage()
    device = "cpu" if device is None else device
    if isinstance(source, int):
        return rtensor.empty(source, dtype=dtype, device=device).storage()
    values = rtensor.tensor(source, dtype=dtype, device=device)
    if values.dim() != 1:
        raise TypeError(f"TypedStorage: expected a size or a flat sequence, got shape {list(values.shape)}")
    return values.storage()


@_attach(UntypedStorage)
def untyped(self: UntypedStorage) -> UntypedStorage:
    """This storage."""
    return self


@_attach(TypedStorage, wrap=property)
def _untyped_storage(self: TypedStorage) -> UntypedStorage:
    return self.untyped()


@_attach(TypedStorage, wrap=property)
def _cdata(self: TypedStorage) -> int:
    return self.untyped()._cdata


@_attach(Tensor)
def _typed_storage(self: Tensor) -> TypedStorage:
    return self.storage()


@_attach()
def __eq__(self: _Any, other: object) -> bool:
    """Each call of `untyped_storage` makes an object, where PyTorch gives the same one again."""
    is_alike = isinstance(other, type(self)) and _dtype(self) is _dtype(other)
    return self is other or (is_alike and self._cdata == other._cdata)  # type: ignore[attr-defined]


@_attach()
def __hash__(self: _Any) -> int:
    return self._cdata


@_attach(TypedStorage)
def nbytes(self: TypedStorage) -> int:
    """The size in bytes."""
    return self.untyped().nbytes()


@_attach()
def __sizeof__(self: _Any) -> int:
    """`sys.getsizeof` counts the elements too."""
    return object.__sizeof__(self) + self.nbytes()


@_attach()
def element_size(self: _Any) -> int:
    """The bytes in one element."""
    return _dtype(self).itemsize


@_attach(wrap=property)
def is_cuda(self: _Any) -> bool:
    """Whether the memory is a GPU's."""
    return self.device.type == "cuda"


@_attach()
def get_device(self: _Any) -> int | None:
    """The index of the GPU."""
    return self.device.index


@_attach(name="type")
def _type(self: _Any) -> str:
    """The path of the class, which for a typed storage is the legacy one of its dtype."""
    cls = STORAGE_TYPES.get(self.dtype, TypedStorage) if isinstance(self, TypedStorage) else UntypedStorage
    module = ".storage" if cls in (TypedStorage, UntypedStorage) else ".cuda" if self.is_cuda else ""
    return f"{Tensor.__module__}{module}.{cls.__name__}"


def _part(storage: UntypedStorage, index: slice) -> UntypedStorage:
    start, end, step = index.indices(len(storage))
    if step != 1:
        raise RuntimeError(f"storage: expected a slice with a step of 1, got {step}")
    return storage._slice(start, max(start, end))


def _one(storage: UntypedStorage, index: int) -> UntypedStorage:
    if not -len(storage) <= (index := operator.index(index)) < len(storage):
        raise IndexError(f"storage: expected an index into {len(storage)} bytes, got {index}")
    return storage._slice(index % len(storage), index % len(storage) + 1)


@_attach(UntypedStorage)
def __getitem__(self: UntypedStorage, index: int | slice) -> Any:
    return _part(self, index) if isinstance(index, slice) else _elements(_one(self, index)).item()


@_attach(UntypedStorage)
def __setitem__(self: UntypedStorage, index: int | slice, value: int) -> None:
    (_part(self, index) if isinstance(index, slice) else _one(self, index)).fill_(value)


@_attach(UntypedStorage)
def tolist(self: UntypedStorage) -> list[int]:
    """The bytes as a list of numbers."""
    return list(bytes(self))


@_attach()
def __iter__(self: _Any) -> Iterator[Any]:
    return iter(self.tolist())


@_attach()
def fill_(self: _Storage, value: complex) -> _Storage:
    """Set every element to a number."""
    _elements(self).fill_(value)
    return self


@_attach()
def copy_(self: _Storage, source: _Any, non_blocking: bool | None = None) -> _Storage:
    """Take the bytes of a storage of the same size, on any device."""
    if not isinstance(source, UntypedStorage | TypedStorage):
        raise TypeError(f"copy_: expected a storage, got {type(source).__name__}")
    if source.nbytes() != self.nbytes():
        raise RuntimeError(f"copy_: expected a storage of {self.nbytes()} bytes, got one of {source.nbytes()}")
    _elements(self.untyped()).copy_(_elements(source.untyped()), bool(non_blocking))
    return self


@_attach(TypedStorage)
def clone(self: TypedStorage) -> TypedStorage:
    """A copy of the elements."""
    return TypedStorage(wrap_storage=self.untyped().clone(), dtype=self.dtype)


@_attach(TypedStorage)
def resize_(self: TypedStorage, size: int) -> TypedStorage:
    """Change the number of elements, keeping those that still fit. Every tensor on this storage follows."""
    self.untyped().resize_(size * self.element_size())
    return self


@_attach(TypedStorage)
def resizable(self: TypedStorage) -> bool:
    """Whether `resize_` may change the size."""
    return self.untyped().resizable()


@_attach()
def new(self: _Storage) -> _Storage:
    """An empty storage of the same kind, on the same device."""
    return _like(self, rtensor.empty(0, dtype=_dtype(self), device=self.device))


@_attach()
def to(self: _Storage, device: _Device, non_blocking: bool = False) -> _Storage:
    """The storage on a device: itself if it is there already, and otherwise a copy."""
    here = _elements(self)
    there = here.to(_C.device(device), non_blocking=non_blocking)
    return self if there.device == here.device else _like(self, there)


@_attach()
def cpu(self: _Storage) -> _Storage:
    """The storage in host memory."""
    return self if self.device.type == "cpu" else to(self, "cpu")


@_attach()
def cuda(self: _Storage, device: _Device | None = None, non_blocking: bool = False) -> _Storage:
    """The storage on a GPU, by default the current one."""
    return to(self, "cuda" if device is None else device, non_blocking)


@_attach()
def is_pinned(self: _Any) -> bool:
    """Whether this is host memory that GPUs can use directly."""
    return _elements(self).is_pinned()


@_attach()
def pin_memory(self: _Storage) -> _Storage:
    """The storage in host memory that GPUs can use directly."""
    return _like(self, _elements(self).pin_memory())


@_attach(UntypedStorage, wrap=staticmethod)
def from_buffer(
    buffer: Any, byte_order: str | None = None, count: int = -1, offset: int = 0, *, dtype: _C.dtype
) -> UntypedStorage:
    """A copy of `count` elements of a buffer, or of all, from the byte `offset` on.

    Their `byte_order` is "little", "big" or "native", and must be given for elements wider than a byte.
    """
    if byte_order not in ("little", "big", "native") and (byte_order is not None or dtype.itemsize > 1):
        raise RuntimeError(f"from_buffer: expected 'little', 'big' or 'native' as byte_order, got {byte_order!r}")
    data = memoryview(buffer).cast("B")
    size = len(data) - offset if count < 0 else count * dtype.itemsize
    if not 0 <= offset <= offset + size <= len(data) or size % dtype.itemsize:
        raise RuntimeError(
            f"from_buffer: expected whole {dtype} elements within {len(data)} bytes, got {size} bytes from {offset}"
        )
    storage = UntypedStorage(bytes(data[offset : offset + size]))
    if byte_order not in (None, "native", sys.byteorder):
        storage.byteswap(dtype)
    return storage


@_attach(UntypedStorage)
def byteswap(self: UntypedStorage, dtype: _C.dtype) -> None:
    """Reverse the bytes of each number, in place."""
    numbers = _elements(self).view(-1, dtype.itemsize // (2 if dtype.is_complex else 1))
    numbers.copy_(numbers.flip(1))


@_attach(TypedStorage)
def __reduce__(self: TypedStorage) -> tuple[Any, ...]:
    return rtensor.serialization.rebuild_typed_storage, (self.untyped(), self.dtype)

"""The legacy types of storages, such as `LongStorage`, and the methods of storages that are simplest in Python."""

from __future__ import annotations

import rtensor
from rtensor import _C, _dtypes
from rtensor._layouts import _INTEGERS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

__all__ = [
    "BFloat16Storage",
    "BoolStorage",
    "ByteStorage",
    "CharStorage",
    "ComplexDoubleStorage",
    "ComplexFloatStorage",
    "DoubleStorage",
    "FloatStorage",
    "HalfStorage",
    "IntStorage",
    "LongStorage",
    "QInt8Storage",
    "QInt32Storage",
    "QUInt8Storage",
    "ShortStorage",
    "Storage",
]


class StorageType(type):
    """It stands for a dtype, and makes a `TypedStorage` in host memory."""

    dtype: _C.dtype | _C.quantized_dtype

    @property
    def stored(cls) -> _C.dtype:
        """The dtype, or for a quantized one that of its integers."""
        return _INTEGERS[cls.dtype] if isinstance(cls.dtype, _C.quantized_dtype) else cls.dtype

    def __call__(cls, source: int | Sequence[complex] = 0, /) -> _C.TypedStorage:
        if isinstance(source, int):
            return rtensor.empty(source, dtype=cls.stored, device="cpu").storage()
        values = rtensor.tensor(source, dtype=cls.stored, device="cpu")
        if values.dim() != 1:
            raise TypeError(f"{cls.__name__}: expected a size or a flat sequence, got shape {list(values.shape)}")
        return values.storage()

    def from_file(cls, filename: str, shared: bool = False, size: int = 0) -> _C.TypedStorage:
        """The first `size` elements of a file; see `rtensor.from_file`."""
        return rtensor.from_file(filename, shared, size, dtype=cls.stored).storage()

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, _C.TypedStorage) and instance.dtype is cls.dtype


STORAGE_TYPES: dict[_C.dtype, StorageType] = {}


def _storage_type(name: str, dtype: _C.dtype) -> StorageType:
    doc = f"A {dtype} storage of the given values, or an uninitialised one of the given size."
    STORAGE_TYPES[dtype] = StorageType(name, (), {"dtype": dtype, "__module__": "rtensor", "__doc__": doc})
    return STORAGE_TYPES[dtype]


BoolStorage = _storage_type("BoolStorage", _dtypes.bool)
ByteStorage = _storage_type("ByteStorage", _C.uint8)
CharStorage = _storage_type("CharStorage", _C.int8)
ShortStorage = _storage_type("ShortStorage", _C.int16)
IntStorage = _storage_type("IntStorage", _C.int32)
LongStorage = _storage_type("LongStorage", _C.int64)
HalfStorage = _storage_type("HalfStorage", _C.float16)
BFloat16Storage = _storage_type("BFloat16Storage", _C.bfloat16)
FloatStorage = _storage_type("FloatStorage", _C.float32)
DoubleStorage = _storage_type("DoubleStorage", _C.float64)
ComplexFloatStorage = _storage_type("ComplexFloatStorage", _C.complex64)
ComplexDoubleStorage = _storage_type("ComplexDoubleStorage", _C.complex128)


class _DefaultStorageType(StorageType):
    @property
    def dtype(cls) -> _C.dtype:  # type: ignore[override]
        return _C.get_default_dtype()


Storage = _DefaultStorageType("Storage", (), {"__module__": "rtensor", "__doc__": "A storage of the default dtype."})


def _quantized_storage_type(name: str, dtype: _C.quantized_dtype) -> StorageType:
    doc = f"A storage of the {_INTEGERS[dtype]} integers of {dtype} tensors, given those or a size."
    return StorageType(name, (), {"dtype": dtype, "__module__": "rtensor", "__doc__": doc})


QUInt8Storage = _quantized_storage_type("QUInt8Storage", _C.quint8)
QInt8Storage = _quantized_storage_type("QInt8Storage", _C.qint8)
QInt32Storage = _quantized_storage_type("QInt32Storage", _C.qint32)


def untyped(self: _C.UntypedStorage) -> _C.UntypedStorage:
    """This storage."""
    return self


def to(self: _C.UntypedStorage, device: _C.device | str | int, non_blocking: bool = False) -> _C.UntypedStorage:
    """The storage on a device: itself if it is there already, and otherwise a copy."""
    here = self._view(_C.uint8, [self.nbytes()], [1], 0)
    there = here.to(_C.device(device), non_blocking=non_blocking)
    return self if there.device == here.device else there.untyped_storage()


def cpu(self: _C.UntypedStorage) -> _C.UntypedStorage:
    """The storage in host memory."""
    return to(self, "cpu")


def cuda(
    self: _C.UntypedStorage, device: _C.device | str | int | None = None, non_blocking: bool = False
) -> _C.UntypedStorage:
    """The storage on a GPU, by default the current one."""
    return to(self, "cuda" if device is None else device, non_blocking)


def __reduce__(self: _C.TypedStorage) -> tuple[Any, ...]:
    return rtensor.serialization.rebuild_typed_storage, (self.untyped(), self.dtype)


for _method in (untyped, to, cpu, cuda):
    setattr(_C.UntypedStorage, _method.__name__, _method)
_C.TypedStorage.__reduce__ = __reduce__  # type: ignore[assignment]

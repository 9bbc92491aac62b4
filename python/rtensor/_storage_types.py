"""The legacy types of storages, such as `LongStorage`."""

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

    def __call__(
        cls, source: int | Sequence[complex] = 0, /, *, wrap_storage: _C.UntypedStorage | None = None
    ) -> _C.TypedStorage:
        return _C.TypedStorage(source, wrap_storage=wrap_storage, dtype=cls.stored)

    def from_buffer(
        cls, buffer: Any, byte_order: str | None = None, count: int = -1, offset: int = 0
    ) -> _C.TypedStorage:
        """A copy of a buffer's elements; see `UntypedStorage.from_buffer`."""
        return cls(wrap_storage=_C.UntypedStorage.from_buffer(buffer, byte_order, count, offset, dtype=cls.stored))

    _from_buffer = from_buffer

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

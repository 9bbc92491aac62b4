"""The legacy types of storages, such as `LongStorage`."""

from __future__ import annotations

import rtensor
from rtensor import _C

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

__all__ = [
    "ByteStorage",
    "CharStorage",
    "DoubleStorage",
    "FloatStorage",
    "HalfStorage",
    "IntStorage",
    "LongStorage",
    "ShortStorage",
]


class StorageType(type):
    """It stands for a dtype, and makes a `TypedStorage` in host memory."""

    dtype: _C.dtype

    def __call__(cls, source: int | Sequence[complex] = 0, /) -> _C.TypedStorage:
        if isinstance(source, int):
            return rtensor.empty(source, dtype=cls.dtype, device="cpu").storage()
        values = rtensor.tensor(source, dtype=cls.dtype, device="cpu")
        if values.dim() != 1:
            raise TypeError(f"{cls.__name__}: expected a size or a flat sequence, got shape {list(values.shape)}")
        return values.storage()

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, _C.TypedStorage) and instance.dtype is cls.dtype


def _storage_type(name: str, dtype: _C.dtype) -> StorageType:
    doc = f"A {dtype} storage of the given values, or an uninitialised one of the given size."
    return StorageType(name, (), {"dtype": dtype, "__module__": "rtensor", "__doc__": doc})


ByteStorage = _storage_type("ByteStorage", _C.uint8)
CharStorage = _storage_type("CharStorage", _C.int8)
ShortStorage = _storage_type("ShortStorage", _C.int16)
IntStorage = _storage_type("IntStorage", _C.int32)
LongStorage = _storage_type("LongStorage", _C.int64)
HalfStorage = _storage_type("HalfStorage", _C.float16)
FloatStorage = _storage_type("FloatStorage", _C.float32)
DoubleStorage = _storage_type("DoubleStorage", _C.float64)

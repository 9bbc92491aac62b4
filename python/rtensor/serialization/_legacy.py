"""The container before PyTorch 1.6: five pickles, of which the fourth is the object, and then each storage."""

from __future__ import annotations

import io
import os
import pickle
from collections.abc import Iterable, Sequence
from typing import IO, Any

from rtensor import ByteStorage, TypedStorage, UntypedStorage, _memory
from rtensor.serialization import _devices, _errors, _mapping, _names, _tensors, _zip
from rtensor.serialization._guarded import GuardedUnpickler

_VERSION = 1001
_MACHINE = {"protocol_version": _VERSION, "little_endian": True, "type_sizes": {"short": 2, "int": 4, "long": 4}}
_HEAD = b"".join(pickle.dumps(value, 2) for value in (_errors.LEGACY_MARK, _VERSION, _MACHINE))
_COUNT_BYTES = 8


def write(
    sink: _zip.Sink, pickled: bytes, keys: Sequence[str], storages: Iterable[tuple[str, int, memoryview]]
) -> None:
    sink.write(_HEAD + pickled + pickle.dumps(list(keys), 2))
    for _, count, elements in storages:
        sink.write(count.to_bytes(_COUNT_BYTES, "little"))
        sink.write(elements)


class _Anything:
    def __init__(self, *arguments: object, **keywords: object) -> None:
        pass

    def __call__(self, *arguments: object) -> _Anything:
        return _Anything()

    __setstate__ = __setitem__ = append = add = __init__


class _Survey(GuardedUnpickler):
    """Finds the size of each storage in bytes, and builds nothing but plain containers."""

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file, encoding="latin1")
        self.sizes: dict[str, int] = {}

    def find_class(self, module: str, name: str) -> Any:
        is_storage = _names.is_pytorchs(module) and name.endswith("Storage")
        return _names.resolve(module, name) if is_storage else _Anything

    def persistent_load(self, description: Any) -> object:
        if description[0] == "storage":
            _, kind, key, _, count, *_ = description
            self.sizes.setdefault(key, count * _tensors.dtype_of(kind).itemsize)
        return _Anything


class Reader:
    """The checkpoint at a file's position."""

    def __init__(self, file: IO[bytes], mapped: memoryview | None) -> None:
        self.file, self.mapped = file, mapped
        _mark, _version, machine = (_Survey(file).load() for _ in range(3))
        if not machine["little_endian"]:
            raise _errors.unsupported("a big-endian checkpoint")
        start, survey = file.tell(), _Survey(file)
        survey.load()
        length = file.tell() - start
        file.seek(start)
        self.pickled, keys = file.read(length), _Survey(file).load()
        self.end, self.positions = file.tell(), {}
        for key in keys:
            self.positions[key] = self.end + _COUNT_BYTES
            self.end = self.positions[key] + survey.sizes[key]
        file.seek(0, os.SEEK_END)
        if file.tell() < self.end:
            raise EOFError("it is cut short")

    def storage(self, key: str, size: int) -> UntypedStorage:
        self.file.seek(position := self.positions[key])
        storage = _mapping.storage_in(self.mapped, position, size, _zip.LEAST_ALIGNMENT)
        return _memory.read_storage(self.file, size) if storage is None else storage


# In PyTorch's plain pickles each storage is such a file. A list may hold thousands, too many for `save` and `load`.


class _OnePickler(pickle.Pickler):
    def persistent_id(self, obj: object) -> object:
        if not isinstance(obj, _tensors.Stored):
            return None
        kind = ByteStorage if obj.kind is UntypedStorage else obj.kind  # PyTorch reads only typed ones here
        return "storage", kind, obj.key, str(obj.storage.device), obj.count, None


def storage_to_bytes(stored: _tensors.Stored) -> bytes:
    _OnePickler(pickled := io.BytesIO(), 2).dump(stored)
    keys, count = pickle.dumps([stored.key], 2), stored.count.to_bytes(_COUNT_BYTES, "little")
    return b"".join([_HEAD, pickled.getvalue(), keys, count, _memory.bytes_of(stored.storage.cpu())])


class _Names(pickle.Unpickler):
    """Gives a class as its name, so it can call nothing."""

    def find_class(self, module: str, name: str) -> Any:
        return module, name

    def persistent_load(self, description: Any) -> Any:
        return description


def storage_from_bytes(data: bytes) -> TypedStorage | UntypedStorage:
    file = io.BytesIO(data)
    with _errors.reporting_damage():
        mark, _version, machine, description, _keys = (_Names(file).load() for _ in range(5))
        _, (module, name), _key, location, count, *_ = description
        if mark != _errors.LEGACY_MARK or not (_names.is_pytorchs(module) and name.endswith("Storage")):
            raise ValueError("it is no storage")
        if not machine["little_endian"]:
            raise _errors.unsupported("a big-endian checkpoint")
        dtype = _tensors.dtype_of(kind := _names.resolve(module, name))
        file.seek(_COUNT_BYTES, os.SEEK_CUR)
        if len(data) - file.tell() != (size := count * dtype.itemsize):
            raise EOFError("it is cut short")
    storage = _devices.place(lambda: _memory.read_storage(file, size), size, location, None)
    return storage if kind is UntypedStorage else TypedStorage(wrap_storage=storage, dtype=dtype)

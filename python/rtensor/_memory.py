"""Host storages as Python buffers."""

from __future__ import annotations

import ctypes
import sys
from typing import IO

from rtensor import _C
from rtensor._C import Tensor, UntypedStorage

# Small enough to stay in the cache on its way from a file.
_CHUNK_BYTES = 1 << 20


class Region(ctypes.Array[ctypes.c_char]):
    """Memory from an address on. ctypes would make a class for each length, so views are cut from this one."""

    _type_ = ctypes.c_char
    _length_ = sys.maxsize
    owner: object

    def first(self, size: int) -> memoryview:
        return memoryview(self).cast("B")[:size]


def whole(storage: UntypedStorage, dtype: _C.dtype = _C.uint8) -> Tensor:
    """A tensor that shows all of a storage."""
    return storage._view(dtype, [storage.nbytes() // dtype.itemsize], [1], 0)


def bytes_of(storage: UntypedStorage) -> memoryview:
    """The memory of a host storage, which stays alive and in place for as long as the view does."""
    if not storage.nbytes():
        return memoryview(bytearray())
    export = whole(storage).__dlpack__(max_version=(1, 0))
    region = Region.from_address(storage._address())
    region.owner = export
    return region.first(storage.nbytes())


def read_storage(file: IO[bytes], size: int) -> UntypedStorage:
    """The next `size` bytes of a file."""
    storage = UntypedStorage(size)
    room = bytes_of(storage)
    while room:
        if not (chunk := file.read(min(len(room), _CHUNK_BYTES))):
            raise EOFError("it is cut short")
        room[: len(chunk)] = chunk
        room = room[len(chunk) :]
    return storage

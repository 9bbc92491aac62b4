"""Files mapped copy-on-write. Python's own `mmap` would hold a descriptor for each, and cannot let go of its file."""

from __future__ import annotations

import ctypes
import functools
import io
import mmap
import os
import weakref
from typing import IO, Any

import rtensor
from rtensor import UntypedStorage
from rtensor._memory import Region

_MOVE_TO_ADDRESS = 3  # MREMAP_MAYMOVE | MREMAP_FIXED
_ADDRESS, _SIZE, _INT = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
_PARAMETERS = {
    "mmap": (_ADDRESS, _SIZE, _INT, _INT, _INT, ctypes.c_long),
    "mremap": (_ADDRESS, _SIZE, _SIZE, _INT, _ADDRESS),
    "munmap": (_ADDRESS, _SIZE),
}


@functools.cache
def _function(name: str) -> Any:
    returns = _INT if name == "munmap" else ctypes.c_ssize_t
    return ctypes.CFUNCTYPE(returns, *_PARAMETERS[name], use_errno=True)((name, ctypes.CDLL(None)))


def _call(name: str, *arguments: int) -> int:
    result: int = _function(name)(*arguments)
    if result == -1:
        raise OSError(ctypes.get_errno(), f"{name}: {os.strerror(ctypes.get_errno())}")
    return result


def _map(size: int, descriptor: int = -1) -> int:
    flags = mmap.MAP_PRIVATE | (mmap.MAP_ANONYMOUS if descriptor < 0 else 0)
    return _call("mmap", 0, size, mmap.PROT_READ | mmap.PROT_WRITE, flags, descriptor, 0)


# The file behind each live mapping, by its address.
_mapped: dict[int, os.stat_result] = {}
_regions: weakref.WeakValueDictionary[int, Region] = weakref.WeakValueDictionary()


def _unmap(address: int, size: int) -> None:
    _mapped.pop(address, None)
    _call("munmap", address, size)


def map_file(file: IO[bytes]) -> memoryview | None:
    """All of an ordinary file, until the last view of it is dropped. None for any other stream."""
    if type(getattr(file, "raw", file)) is not io.FileIO or not (status := os.fstat(file.fileno())).st_size:
        return None
    address = _map(status.st_size, file.fileno())
    region = _regions[address] = Region.from_address(address)
    _mapped[address] = status
    weakref.finalize(region, _unmap, address, status.st_size).atexit = False
    return region.first(status.st_size)


def storage_in(mapped: memoryview | None, position: int, size: int, alignment: int) -> UntypedStorage | None:
    """A storage over part of a mapped file, if kernels can use it where it lies."""
    if mapped is None or not size or position % alignment or position + size > len(mapped):
        return None
    return rtensor.frombuffer(mapped[position : position + size], dtype=rtensor.uint8).untyped_storage()


def detach_from(file: os.stat_result) -> None:
    """Puts copies in the place of this process's mappings of a file, so that tensors outlast a change to it."""
    for address, region in list(_regions.items()):
        if (status := _mapped.get(address)) and os.path.samestat(status, file):
            size = status.st_size
            copy = _map(size)
            ctypes.memmove(copy, region, min(size, file.st_size))
            _call("mremap", copy, size, size, _MOVE_TO_ADDRESS, address)
            _mapped.pop(address, None)

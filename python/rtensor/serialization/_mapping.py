"""Mapped copies of files.

A mapping of the file itself would change when that is written to, and end in a bus error when it is cut short.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import io
import mmap
import os
import shutil
import tempfile
import weakref
from typing import IO, Any

import rtensor
from rtensor import UntypedStorage, _platform
from rtensor._memory import Region

_ADDRESS, _SIZE, _INT = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
_PARAMETERS = {"mmap": (_ADDRESS, _SIZE, _INT, _INT, _INT, ctypes.c_int64), "munmap": (_ADDRESS, _SIZE)}
_CHUNK_BYTES = 1 << 20


@functools.cache
def _function(name: str) -> Any:
    returns = _INT if name == "munmap" else ctypes.c_ssize_t
    return ctypes.CFUNCTYPE(returns, *_PARAMETERS[name], use_errno=True)((name, ctypes.CDLL(None)))


def _call(name: str, *arguments: int) -> int:
    """Python's own `mmap` would hold a descriptor for each mapping."""
    result: int = _function(name)(*arguments)
    if result == -1:
        raise OSError(ctypes.get_errno(), f"{name}: {os.strerror(ctypes.get_errno())}")
    return result


def _copy(source: int, target: int, size: int) -> None:
    at = 0
    # Within one file system the kernel copies, and shares the blocks where it can.
    with contextlib.suppress(OSError, AttributeError):
        while at < size and (count := os.copy_file_range(source, target, size - at, at, at)):
            at += count
    while at < size and (chunk := os.pread(source, min(size - at, _CHUNK_BYTES), at)):
        at += os.pwrite(target, chunk, at)


def map_file(file: IO[bytes]) -> memoryview | None:
    """A nameless copy of an ordinary file, until the last view of it is dropped. None if there can be no such copy."""
    if (
        not _platform.IS_UNIX
        or type(getattr(file, "raw", file)) is not io.FileIO
        or not (size := os.fstat(file.fileno()).st_size)
    ):
        return None
    try:
        if shutil.disk_usage(tempfile.gettempdir()).free < size:
            return None
        with tempfile.TemporaryFile() as copy:
            _copy(file.fileno(), copy.fileno(), size)
            size = os.fstat(copy.fileno()).st_size
            address = _call("mmap", 0, size, mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_PRIVATE, copy.fileno(), 0)
    except OSError:
        return None
    region = Region.from_address(address)
    weakref.finalize(region, _call, "munmap", address, size).atexit = False
    return region.first(size)


def storage_in(mapped: memoryview | None, position: int, size: int, alignment: int) -> UntypedStorage | None:
    """A storage over part of a mapped file, if kernels can use it where it lies."""
    if mapped is None or not size or position % alignment or position + size > len(mapped):
        return None
    return rtensor.frombuffer(mapped[position : position + size], dtype=rtensor.uint8).untyped_storage()

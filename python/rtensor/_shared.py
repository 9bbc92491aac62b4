"""Shared memory, as files with no name: the system frees one when its last user has gone, however that ended."""

from __future__ import annotations

import contextlib
import os
import sys
import tempfile
import threading
import weakref
from typing import NamedTuple

from rtensor import _C, _platform
from rtensor._C import UntypedStorage

if _platform.IS_UNIX:
    import fcntl
    import resource

# Small storages share a file with others of their size, so that thousands need few descriptors.
_MOST_SLOTS, _MOST_PACKED_BYTES, _LEAST_SLOT_BYTES = 64, 4 << 20, 64
# `select` cannot watch a descriptor from this one on, so the lower ones are left to the program.
_FIRST_HIGH = 1024
_FEW_DESCRIPTORS = 128


def new_file(size: int) -> int:
    """The descriptor of `size` zero bytes. A memfd is not in /dev/shm, whose limit would end in a bus error."""
    if hasattr(os, "memfd_create"):
        descriptor = os.memfd_create("rtensor")
    else:
        with tempfile.TemporaryFile() as file:
            descriptor = os.dup(file.fileno())
    try:
        os.ftruncate(descriptor, size)
    except BaseException:
        os.close(descriptor)
        raise
    return descriptor


def kept_copy(descriptor: int) -> int:
    """A copy to keep for long. Once many are open it is a high one, for which the soft limit is raised."""
    if (copy := os.dup(descriptor)) < _FEW_DESCRIPTORS:
        return copy
    os.close(copy)
    with contextlib.suppress(OSError):
        return fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, _FIRST_HIGH)
    with contextlib.suppress(OSError, ValueError):  # at the hard limit, a low one will do
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = 2 * max(soft, _FIRST_HIGH)
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted if hard < 0 else min(wanted, hard), hard))
        return fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, _FIRST_HIGH)
    return os.dup(descriptor)


def copy_for_engine(descriptor: int) -> int:
    """A copy that Rust can own, which on Windows is a handle."""
    if sys.platform == "win32":
        import msvcrt
        from multiprocessing.reduction import duplicate

        return duplicate(msvcrt.get_osfhandle(descriptor))
    return kept_copy(descriptor)


class Segment:
    """A mapped file, and a descriptor by which to pass it on."""

    def __init__(self, descriptor: int, size: int, filename: str | None) -> None:
        self.size, self.filename, self.mapping = size, filename, _C._Mapping(descriptor, size, False)
        self.descriptor = kept_copy(descriptor)
        weakref.finalize(self, os.close, self.descriptor).atexit = False

    def storage(self, offset: int, size: int) -> UntypedStorage:
        return self.mapping.storage(offset, size, Place(self, offset), False)


class Place(NamedTuple):
    """The keeper of a storage that can be passed on."""

    segment: Segment
    offset: int


_segments: weakref.WeakValueDictionary[tuple[int, int, int], Segment] = weakref.WeakValueDictionary()
# For each size of slot, the next one that is free.
_vacant: dict[int, Place] = {}
_lock = threading.RLock()


def segment_of(descriptor: int, size: int, filename: str | None = None) -> Segment:
    """It closes the descriptor. A file is mapped once, so that tensors which overlap are seen to."""
    try:
        status = os.fstat(descriptor)
        key = status.st_dev, status.st_ino, size
        with _lock:
            return _segments.get(key) or _segments.setdefault(key, Segment(descriptor, size, filename))
    finally:
        os.close(descriptor)


def _allocate(size: int) -> Place:
    slot = max(1 << (size - 1).bit_length(), _LEAST_SLOT_BYTES)
    if (total := min(slot * _MOST_SLOTS, _MOST_PACKED_BYTES)) <= slot:
        return Place(segment_of(new_file(size), size), 0)
    place = _vacant.pop(slot, None) or Place(segment_of(new_file(total), total), 0)
    if place.offset + slot < total:
        _vacant[slot] = Place(place.segment, place.offset + slot)
    return place


def share(storage: UntypedStorage) -> Place:
    """Where a host storage lies in shared memory, once it has been moved there."""
    with _lock:
        if not isinstance(place := _C._keeper_of(storage), Place):
            place = _allocate(storage.nbytes())
            place.segment.mapping.adopt(storage, place.offset, place)
        return place


def _leave_slots_to_parent() -> None:
    _vacant.clear()
    _lock.release()


# Holding the lock, a fork never meets a storage half way into shared memory.
_platform.at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_leave_slots_to_parent)

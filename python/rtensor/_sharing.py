"""The methods that put tensors and storages in shared memory, and that read them from files."""

from __future__ import annotations

import operator
import os
import stat
import time

import rtensor
from rtensor import _C, _layouts, _platform
from rtensor._C import Tensor, TypedStorage, UntypedStorage
from rtensor._dispatch import overridable
from rtensor._tensor import method

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import TypeVar

    _Storage = TypeVar("_Storage", UntypedStorage, TypedStorage)

__all__ = ["from_file"]


@method
@overridable
def share_memory_(self: Tensor) -> Tensor:
    """Move the storage to shared memory, with every view of it, so that other processes can use it with no copy."""
    if not _layouts.is_plain(self):
        raise RuntimeError("share_memory_: expected a plain strided tensor, got a sparse, quantized or mkldnn one")
    self.untyped_storage().share_memory_()
    rtensor.multiprocessing.reductions._register(type(self))
    return self


@method
@overridable
def is_shared(self: Tensor) -> bool:
    """Whether the storage is in shared memory."""
    return _layouts.is_plain(self) and self.untyped_storage().is_shared()


def _check_platform(operation: str) -> None:
    if not _platform.IS_UNIX:
        raise RuntimeError(f"{operation}: expected Linux or macOS for shared memory; here processes exchange copies")


def _share_storage(self: _Storage) -> _Storage:
    """Move the storage to shared memory, where it cannot be resized."""
    if self.device.type != "cpu":
        raise RuntimeError(f"share_memory_: expected memory on the cpu, got {self.device}")
    _check_platform("share_memory_")
    from rtensor import _shared
    from rtensor.multiprocessing import reductions  # noqa: F401  Without it, a Queue would send a copy.

    _shared.share(self.untyped())
    return self


def _is_storage_shared(self: UntypedStorage | TypedStorage) -> bool:
    """Whether the storage is in shared memory."""
    return _C._keeper_of(self.untyped()) is not None


def _new_shared(size: int, *, device: _C.device | str = "cpu") -> UntypedStorage:
    return _share_storage(UntypedStorage(size, device=device))


def _new_shared_typed(self: TypedStorage, size: int, *, device: _C.device | str = "cpu") -> TypedStorage:
    return _share_storage(TypedStorage(size, dtype=self.dtype, device=device))


def _filename(self: UntypedStorage | TypedStorage) -> str | None:
    """The file that `from_file` mapped with `shared=True`, or None."""
    return getattr(getattr(_C._keeper_of(self.untyped()), "segment", None), "filename", None)


def _wait_for_a_later_stamp(status: os.stat_result) -> None:
    """File times advance in ticks, so a write that comes in the same tick as the last one would go unnoticed."""
    tick = 10**7 if status.st_mtime_ns % 10**9 else 2 * 10**9
    if 0 <= (age := time.time_ns() - status.st_mtime_ns) < tick:
        time.sleep((tick - age) / 10**9)


def storage_from_file(filename: str | os.PathLike[str], shared: bool = False, nbytes: int = 0) -> UntypedStorage:
    """The first `nbytes` bytes of a file: if `shared`, the file itself, made or lengthened as needed.

    Otherwise each slice is read into memory when it is taken, and any other use reads the rest. What has been read no
    longer depends on the file. Reading more raises RuntimeError if the file has been written to in the meantime.
    """
    from rtensor import _shared

    if nbytes < 0:
        raise RuntimeError(f"from_file: expected a size of at least 0, got {nbytes}")
    if shared:
        _check_platform("from_file")
    filename = os.fspath(filename)
    if not nbytes:
        return UntypedStorage()
    try:
        descriptor = os.open(filename, os.O_RDWR | os.O_CREAT if shared else os.O_RDONLY, 0o600)
        try:
            status = os.fstat(descriptor)
            if shared:
                if status.st_size < nbytes:
                    os.ftruncate(descriptor, nbytes)
                return _share_storage(_shared.segment_of(os.dup(descriptor), nbytes, filename).storage(0, nbytes))
            if status.st_size < nbytes or not stat.S_ISREG(status.st_mode):
                got = status.st_size if stat.S_ISREG(status.st_mode) else "no ordinary file"
                raise RuntimeError(f"from_file: expected at least {nbytes} bytes in {filename}, got {got}")
            _wait_for_a_later_stamp(status)
            name, size = repr(filename), operator.index(nbytes)
            return UntypedStorage._of_file(_shared.copy_for_engine(descriptor), name, size)
        finally:
            os.close(descriptor)
    except OSError as error:
        raise RuntimeError(f"from_file: expected a file that can be opened and read, got {error}") from error


def from_file(
    filename: str | os.PathLike[str],
    shared: bool | None = None,
    size: int | None = 0,
    *,
    dtype: _C.dtype | None = None,
    layout: _C.layout | None = None,
    device: _C.device | str | int | None = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """The first `size` elements of a file, as a flat tensor. If `shared`, writes to it reach the file."""
    if layout not in (None, _C.strided) or (device is not None and _C.device(device).type != "cpu"):
        raise RuntimeError(f"from_file: expected a strided tensor on the cpu, got layout={layout}, device={device}")
    if pin_memory and shared:
        raise RuntimeError("from_file: expected shared or pin_memory, got both")
    dtype, size = dtype or _C.get_default_dtype(), size or 0
    result = storage_from_file(filename, bool(shared), size * dtype.itemsize)._view(dtype, [size], [1], 0)
    return (result.pin_memory() if pin_memory else result).requires_grad_(requires_grad)


for _class in (UntypedStorage, TypedStorage):
    _class.share_memory_ = _share_storage  # type: ignore[method-assign]
    _class.is_shared = _is_storage_shared  # type: ignore[method-assign]
    _class.filename = property(_filename)  # type: ignore[method-assign, assignment]
UntypedStorage._new_shared = staticmethod(_new_shared)  # type: ignore[attr-defined]
TypedStorage._new_shared = _new_shared_typed  # type: ignore[attr-defined]
UntypedStorage.from_file = staticmethod(storage_from_file)  # type: ignore[method-assign]

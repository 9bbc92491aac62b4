"""Reads checkpoints."""

from __future__ import annotations

import io
import os
import pickle
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, Any

import rtensor
from rtensor import Tensor, UntypedStorage, _memory
from rtensor.serialization import _allowed, _devices, _errors, _globals, _legacy, _mapping, _names, _tensors, _zip

File = str | os.PathLike[str] | IO[bytes]
Reader = _zip.Reader | _legacy.Reader

_READERS: dict[str, type[Reader]] = {_errors.ZIP: _zip.Reader, _errors.LEGACY: _legacy.Reader}


def _peek(file: IO[bytes]) -> bytes:
    position, start = file.tell(), file.read(_errors.TELLING_BYTES)
    file.seek(position)
    return start


@contextmanager
def _opened(f: File, mmap: bool) -> Iterator[Reader]:
    """The checkpoint at a stream's position. If the block ends well, the stream is left at what follows."""
    with ExitStack() as stack:
        file: IO[bytes] = stack.enter_context(open(f, "rb")) if isinstance(f, str | os.PathLike) else f
        if not hasattr(file, "read"):
            raise TypeError(f"load: expected a path or a binary file, got {type(f).__name__}")
        if isinstance(file.read(0), str):
            raise TypeError("load: expected a binary file, got one that is open for text")
        if not (file.seekable() if hasattr(file, "seekable") else hasattr(file, "seek")):
            stream, file = file, stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(stream, file)
            file.seek(0)
        position, start = file.tell(), _peek(file)
        if not start:
            got = "the end of the file; seek to the checkpoint first" if position else "an empty file"
            raise _errors.NothingToLoad(f"load: expected a checkpoint, got {got}")
        if (kind := _errors.kind_of(start)) not in _READERS:
            raise _errors.not_a_checkpoint(kind)
        try:
            with _errors.reporting_damage():
                reader = _READERS[kind](file, _mapping.map_file(file) if mmap else None)
            if file is not f:  # the caller could not go on to the next one
                file.seek(reader.end)
                if _errors.kind_of(_peek(file)) in _READERS:
                    raise _errors.not_a_checkpoint(
                        "several in a row; open them as a file that can seek, and call load on it once for each"
                    )
            yield reader
            position = reader.end
        finally:
            file.seek(position)


class _Rebuilder:
    """What any unpickler needs for a checkpoint: its storages, and our counterparts of PyTorch's names."""

    def __init__(self, reader: Reader, map_location: _devices.MapLocation) -> None:
        self.reader, self.map_location = reader, map_location
        self.storages: dict[str, UntypedStorage] = {}

    def persistent_load(self, description: Any) -> Any:
        if description[0] == "module":  # before 1.6, the class of a module came with its source
            return description[1]
        _, kind, key, location, count, *window = description
        if any(window):
            raise _errors.unsupported("a view of a storage, as PyTorch saved before 0.4")
        dtype = _tensors.dtype_of(kind)

        def read() -> UntypedStorage:
            with _errors.reporting_damage():
                return self.reader.storage(key, count * dtype.itemsize)

        if key not in self.storages:
            location = location.decode() if isinstance(location, bytes) else location
            self.storages[key] = _devices.place(read, count * dtype.itemsize, location, self.map_location)
        return self.storages[key] if kind is UntypedStorage else _memory.whole(self.storages[key], dtype).storage()

    def _from_host(self, data: Any, dtype: rtensor.dtype, device: object, requires_grad: bool) -> Tensor:
        """For devices without storages, such as XLA's."""
        host = rtensor.asarray(data, dtype=dtype, device="cpu", copy=True)
        storage = _devices.place(host.untyped_storage, host.untyped_storage().nbytes(), str(device), self.map_location)
        return storage._view(dtype, host.shape, host.stride(), 0).requires_grad_(requires_grad)

    def find(self, module: str, name: str) -> Any:
        if module == "torch._utils" and name.startswith("_rebuild_device_tensor_from_"):
            return self._from_host
        return _names.resolve(module, name)


def _load_weights(rebuilder: _Rebuilder, options: dict[str, Any]) -> Any:
    unpickler: Any = _allowed.WeightsUnpickler(io.BytesIO(rebuilder.reader.pickled), rebuilder.find, **options)
    unpickler.persistent_load = rebuilder.persistent_load
    with _errors.reporting_damage(lambda: unpickler.ran_other_code or callable(rebuilder.map_location)):
        return unpickler.load()


def _load_anything(rebuilder: _Rebuilder, pickle_module: Any, options: dict[str, Any]) -> Any:
    class Unpickler(pickle_module.Unpickler):  # type: ignore[misc]
        def find_class(self, module: str, name: str) -> Any:
            return self.rebuilder.find(module, name) if _names.is_pytorchs(module) else super().find_class(module, name)

        def persistent_load(self, description: Any) -> Any:
            return self.rebuilder.persistent_load(description)

    # A class lives until the next collection of cycles, so it must not hold the storages.
    unpickler = Unpickler(io.BytesIO(rebuilder.reader.pickled), **options)
    unpickler.rebuilder = rebuilder
    return unpickler.load()


def load(
    f: File,
    map_location: _devices.MapLocation = None,
    pickle_module: Any = None,
    *,
    weights_only: bool | None = None,
    mmap: bool | None = None,
    **pickle_load_args: Any,
) -> Any:
    """Read what `save` or PyTorch wrote, from a path or from a binary file's position to that checkpoint's end.

    `map_location` is the device for every tensor, a dict from the saved devices to others, or a function from a storage
    on the CPU and its saved device to the storage to use. Only data and `safe_globals` are admitted, unless
    `weights_only` is False or a `pickle_module` is given: then the file can run any code. With `mmap`, elements stay
    on disk until they are used, in a temporary copy of the file.
    """
    _devices.check(map_location)
    if weights_only and pickle_module is not None:
        raise RuntimeError("load: expected no pickle_module with weights_only=True, since it could run code")
    if pickle_module is None and (
        unknown := pickle_load_args.keys() - {"encoding", "errors", "fix_imports", "buffers"}
    ):
        raise TypeError(f"load: expected only the keywords of pickle.load besides its own, got {min(unknown)!r}")
    options = {"encoding": "utf-8", **pickle_load_args}
    with _opened(f, bool(mmap) and str(map_location) != "meta") as reader:
        rebuilder = _Rebuilder(reader, map_location)
        if weights_only or (weights_only is None and pickle_module is None):
            return _load_weights(rebuilder, options)
        return _load_anything(rebuilder, pickle_module or pickle, options)


def get_unsafe_globals_in_checkpoint(f: File) -> list[str]:
    """The paths of the classes and functions in a checkpoint that `load` would refuse. Nothing in it is run."""
    with _opened(f, mmap=False) as reader, _errors.reporting_damage():
        names = _globals.names_in(reader.pickled)
    unpickler, refused = _allowed.WeightsUnpickler(io.BytesIO(), _Rebuilder(reader, None).find), []
    for name in names:
        try:
            unpickler.find_class(*name)
        except (pickle.UnpicklingError, RuntimeError):
            refused.append(".".join(_allowed.current_name(*name)))
    return sorted(refused)

"""Reads checkpoints, without running any code that they name."""

from __future__ import annotations

import io
import os
import pickle
import pickletools
import zipfile
import zlib
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, ExitStack, nullcontext
from typing import IO, Any

import rtensor
from rtensor import Tensor, UntypedStorage
from rtensor._checkpoint import files, names

Place = rtensor.device | str | int
Places = Place | Mapping[str, Place] | Callable[[UntypedStorage, str], UntypedStorage | None] | None

CHUNK_BYTES = 1 << 24
# The first pickle of the format before PyTorch 1.6 holds this number, after the two bytes that give its protocol.
LEGACY_MARK = b"\x8a\x0a" + 0x1950A86A20F9469CFC6C.to_bytes(10, "little")
SIGNS_OF_DAMAGE = (
    *(AttributeError, EOFError, LookupError, MemoryError, OverflowError, RuntimeError, TypeError, ValueError),
    *(zipfile.BadZipFile, zlib.error),
)


class Unpickler(pickle.Unpickler):
    """Admits only the globals of `names`."""

    def __init__(self, file: IO[bytes]) -> None:
        start = file.tell()
        for count, (opcode, argument, _) in enumerate(pickletools.genops(file)):
            # The unpickler would allocate a table as long as the index.
            if opcode.name.endswith("PUT") and isinstance(argument, int) and argument > count:
                raise pickle.UnpicklingError(f"it stores object {argument} after making at most {count}")
        files.check_pickle_size("load", file.tell() - start)
        file.seek(start)
        super().__init__(file, encoding="utf-8")

    def find_class(self, module: str, name: str) -> Any:
        spelling = f"{module} {name}"
        if build := names.BUILDERS.get(spelling):
            # A pickle can set the attributes of what it is given, so it gets a stand-in.
            return lambda *arguments: build(*arguments)
        if dtype := names.DTYPES.get(spelling) or names.STORAGE_DTYPES.get(spelling):
            return dtype
        raise pickle.UnpicklingError(
            f"load: expected only tensors and plain containers, got {module}.{name}, which could run code; "
            "save a model's state_dict() rather than the model"
        )


class Survey(Unpickler):
    """Finds the size of each storage in bytes, and builds no tensors."""

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        self.sizes: dict[str, int] = {}

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        return (lambda *_: object()) if callable(found) and module.startswith("torch.") else found

    def persistent_load(self, description: Any) -> None:
        _, dtype, key, _, count, *_ = description
        self.sizes.setdefault(key, count * dtype.itemsize)


class TensorUnpickler(Unpickler):
    def __init__(
        self, pickled: bytes, open_storage: Callable[[str, int], AbstractContextManager[IO[bytes]]], places: Places
    ) -> None:
        """`open_storage` takes a key and a size in bytes, and gives a file whose next bytes are that storage."""
        super().__init__(io.BytesIO(pickled))
        self.open_storage, self.places = open_storage, places
        self.storages: dict[str, UntypedStorage] = {}

    def persistent_load(self, description: Any) -> Tensor:
        _, dtype, key, location, count, *window = description
        if any(window):
            raise RuntimeError("load: expected whole storages, got a view of one, as PyTorch saved before 0.4")
        if key not in self.storages:
            self.storages[key] = self.read_storage(key, count * dtype.itemsize, location)
        return self.storages[key]._view(dtype, [count], [1], 0)

    def read_storage(self, key: str, size: int, location: str) -> UntypedStorage:
        with self.open_storage(key, size) as stream:
            whole = rtensor.empty(size, dtype=rtensor.uint8, device="cpu")
            room = files.bytes_of(whole.untyped_storage())
            for start in range(0, size, CHUNK_BYTES):
                room[start : start + CHUNK_BYTES] = stream.read(min(CHUNK_BYTES, size - start))
        if not callable(self.places):
            place = self.places.get(location, location) if isinstance(self.places, Mapping) else self.places
        elif isinstance(moved := self.places(whole.untyped_storage(), location), UntypedStorage):
            return moved
        else:
            place = location
        try:
            return whole.to(location if place is None else place).untyped_storage()
        except RuntimeError as error:
            raise type(error)(f"load: a tensor was saved on {location}; try map_location='cpu'. {error}") from None


def read_legacy(file: IO[bytes], places: Places) -> Any:
    """Five pickles in a row, of which the fourth is the object, and then each storage after a count of 8 bytes."""
    _mark, _version, machine = (Unpickler(file).load() for _ in range(3))
    if not machine["little_endian"]:
        raise RuntimeError("load: expected a little-endian checkpoint, got a big-endian one")
    start, survey = file.tell(), Survey(file)
    survey.load()
    length = file.tell() - start
    file.seek(start)
    pickled, keys = file.read(length), Unpickler(file).load()
    end, positions = file.tell(), {}
    for key in keys:
        positions[key], end = end + 8, end + 8 + survey.sizes[key]
    if file.seek(0, os.SEEK_END) < end:
        raise EOFError("it is cut short")

    def open_storage(key: str, size: int) -> AbstractContextManager[IO[bytes]]:
        file.seek(positions[key])
        return nullcontext(file)

    result = TensorUnpickler(pickled, open_storage, places).load()
    file.seek(end)  # where another checkpoint may follow
    return result


def read_archive(archive: zipfile.ZipFile, places: Places) -> Any:
    entries = set(archive.namelist())
    folders = [name.removesuffix("/data.pkl") for name in entries if name.endswith("/data.pkl")]
    if len(folders) != 1 or f"{folders[0]}/constants.pkl" in entries:
        got = "a TorchScript program" if len(folders) == 1 else "another kind of zip archive"
        raise RuntimeError(f"load: expected a checkpoint, got {got}")
    if f"{folders[0]}/byteorder" in entries and archive.read(f"{folders[0]}/byteorder") != b"little":
        raise RuntimeError("load: expected a little-endian checkpoint, got a big-endian one")

    def open_storage(key: str, size: int) -> IO[bytes]:
        entry = archive.getinfo(f"{folders[0]}/data/{key}")
        if entry.file_size != size:
            raise ValueError(f"storage {key} has {entry.file_size} bytes in place of {size}")
        return archive.open(entry)

    files.check_pickle_size("load", archive.getinfo(f"{folders[0]}/data.pkl").file_size)
    return TensorUnpickler(archive.read(f"{folders[0]}/data.pkl"), open_storage, places).load()


def read(file: IO[bytes], places: Places) -> Any:
    position = file.tell()
    start = file.read(files.TELLING_BYTES)
    file.seek(position)
    if not isinstance(start, bytes):
        raise TypeError("load: expected a binary file, got one that is open for text")
    if start.startswith(b"\x80") and LEGACY_MARK in start:
        return read_legacy(file, places)
    try:
        archive = zipfile.ZipFile(file)
    except zipfile.BadZipFile:
        got = "one that is cut short or damaged" if start.startswith(files.ZIP_START) else files.kind_of(start)
        raise RuntimeError(f"load: expected a checkpoint, got {got}") from None
    return read_archive(archive, places)


def load(
    f: str | os.PathLike[str] | IO[bytes],
    map_location: Places = None,
    *,
    weights_only: bool | None = None,
    mmap: bool | None = None,
) -> Any:
    """Read what `save` or PyTorch wrote to a path or a binary file.

    `map_location` is the device for every tensor, a dict from the saved devices' names to others, or a function from a
    storage on the CPU and its saved device to the storage to use. Only tensors and plain containers are admitted,
    whatever `weights_only` says. The file is read into memory whatever `mmap` says.
    """
    if not (isinstance(map_location, Place | Mapping | None) or callable(map_location)):
        raise TypeError(f"load: expected a device, dict or function as map_location, got {map_location!r}")
    if not isinstance(f, str | os.PathLike) and not hasattr(f, "read"):
        raise TypeError(f"load: expected a path or a binary file, got {type(f).__name__}")
    with ExitStack() as stack:
        file = stack.enter_context(open(f, "rb")) if isinstance(f, str | os.PathLike) else f
        try:
            return read(file, map_location)
        except pickle.UnpicklingError as error:
            if str(error).startswith("load:"):
                raise
            raise pickle.UnpicklingError(f"load: expected a checkpoint, got a damaged one: {error}") from error
        except SIGNS_OF_DAMAGE as error:
            if str(error).startswith("load:") or isinstance(error, rtensor.OutOfMemoryError):
                raise
            raise RuntimeError(f"load: expected a checkpoint, got a damaged one: {error}") from error

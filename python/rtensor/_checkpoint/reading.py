"""Reads checkpoints, without running any code that they name."""

from __future__ import annotations

import io
import os
import pickle
import zipfile
from collections.abc import Mapping
from contextlib import ExitStack
from typing import IO, Any

import rtensor
from rtensor import Tensor, UntypedStorage
from rtensor._checkpoint import names

Place = rtensor.device | str | int
Places = Place | Mapping[str, Place] | None

CHUNK_BYTES = 1 << 24
# What a file that is no archive starts with, and what that makes it.
FOREIGN_STARTS = {
    b"PK\x03\x04": "one that is cut short or damaged",
    b"version https://git-lfs": "a Git LFS pointer; fetch the file with `git lfs pull`",
    b"\x80\x02\x8a\x0a": "the format of PyTorch before 1.6; save it again with a later one",
    b"\x80": "a plain pickle",
    b"\x93NUMPY": "a NumPy array",
    b"<": "a web page; the download may have failed",
}


class Unpickler(pickle.Unpickler):
    def __init__(self, archive: zipfile.ZipFile, folder: str, places: Places) -> None:
        super().__init__(io.BytesIO(archive.read(f"{folder}/data.pkl")))
        self.archive, self.folder, self.places = archive, folder, places
        self.storages: dict[str, UntypedStorage] = {}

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

    def persistent_load(self, description: Any) -> Tensor:
        _, dtype, key, location, count = description
        if key not in self.storages:
            self.storages[key] = self.read_storage(key, count * dtype.itemsize, location)
        return self.storages[key]._view(dtype, [count], [1], 0)

    def read_storage(self, key: str, size: int, location: str) -> UntypedStorage:
        entry = self.archive.getinfo(f"{self.folder}/data/{key}")
        if entry.file_size != size:
            raise ValueError(f"storage {key} has {entry.file_size} bytes in place of {size}")
        whole = rtensor.empty(size, dtype=rtensor.uint8, device="cpu")
        room = names.bytes_of(whole.untyped_storage())
        with self.archive.open(entry) as stream:
            for start in range(0, size, CHUNK_BYTES):
                room[start : start + CHUNK_BYTES] = stream.read(CHUNK_BYTES)
        place = self.places.get(location, location) if isinstance(self.places, Mapping) else self.places
        try:
            return whole.to(location if place is None else place).untyped_storage()
        except RuntimeError as error:
            raise type(error)(f"load: a tensor was saved on {location}; try map_location='cpu'. {error}") from None


def open_archive(file: IO[bytes]) -> tuple[zipfile.ZipFile, str]:
    """The archive, and the folder in it that holds the checkpoint."""
    position = file.tell()
    start = file.read(32)
    file.seek(position)
    if not isinstance(start, bytes):
        raise TypeError("load: expected a binary file, got one that is open for text")
    try:
        archive = zipfile.ZipFile(file)
    except zipfile.BadZipFile:
        other = "an empty file" if not start else "a safetensors file" if start[8:9] == b"{" else "another kind of file"
        got = next((kind for prefix, kind in FOREIGN_STARTS.items() if start.startswith(prefix)), other)
        raise RuntimeError(f"load: expected a checkpoint, got {got}") from None
    entries = set(archive.namelist())
    folders = [name.removesuffix("/data.pkl") for name in entries if name.endswith("/data.pkl")]
    if len(folders) != 1 or f"{folders[0]}/constants.pkl" in entries:
        got = "a TorchScript program" if len(folders) == 1 else "another kind of zip archive"
        raise RuntimeError(f"load: expected a checkpoint, got {got}")
    if f"{folders[0]}/byteorder" in entries and archive.read(f"{folders[0]}/byteorder") != b"little":
        raise RuntimeError("load: expected a little-endian checkpoint, got a big-endian one")
    return archive, folders[0]


def load(
    f: str | os.PathLike[str] | IO[bytes], map_location: Places = None, *, weights_only: bool | None = None
) -> Any:
    """Read what `save` or PyTorch wrote to a path or a binary file.

    `map_location` is the device for every tensor, or a dict from the saved devices' names to others. Only tensors and
    plain containers are admitted, whatever `weights_only` says.
    """
    if not isinstance(map_location, Place | Mapping | None):
        raise TypeError(f"load: expected a device or a dict as map_location, got {type(map_location).__name__}")
    if not isinstance(f, str | os.PathLike) and not hasattr(f, "read"):
        raise TypeError(f"load: expected a path or a binary file, got {type(f).__name__}")
    with ExitStack() as stack:
        file = stack.enter_context(open(f, "rb")) if isinstance(f, str | os.PathLike) else f
        try:
            return Unpickler(*open_archive(file), map_location).load()
        except (zipfile.BadZipFile, AttributeError, EOFError, LookupError, OverflowError, ValueError) as error:
            raise RuntimeError(f"load: expected a checkpoint, got a damaged one: {error}") from error

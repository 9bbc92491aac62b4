"""Writes checkpoints."""

from __future__ import annotations

import io
import os
import pickle
import pickletools
import zipfile
from collections import OrderedDict
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import rtensor
from rtensor import Tensor, _layouts
from rtensor._checkpoint import files, names
from rtensor.nn.parameter import Parameter

PROTOCOL = 2

# Pickle names only what it can import, so each of PyTorch's classes of storages has a placeholder in this module.
STORAGE_CLASSES = {dtype: type(name.partition(" ")[2], (), {}) for name, dtype in names.STORAGE_DTYPES.items()}
globals().update({kind.__name__: kind for kind in STORAGE_CLASSES.values()})

# From the names that pickle writes to PyTorch's.
SPELLINGS = {
    **{f"{build.__module__} {build.__name__}": name for name, build in names.BUILDERS.items()},
    **{name: name for name in names.BUILDERS},
    **{name.replace("torch", "rtensor"): name for name in names.DTYPES},
    **{f"{__name__} {name.partition(' ')[2]}": name for name in names.STORAGE_DTYPES},
}


def no_hooks() -> OrderedDict[str, Any]:
    return OrderedDict()


@dataclass
class Stored:
    """A storage, as elements of the dtype that the first tensor on it has."""

    key: str
    storage: rtensor.UntypedStorage
    dtype: rtensor.dtype


class Pickler(pickle.Pickler):
    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file, PROTOCOL)
        self.storages: dict[int, Stored] = {}

    def persistent_id(self, obj: object) -> tuple[Any, ...] | None:
        if not isinstance(obj, Stored):
            return None
        count = obj.storage.nbytes() // obj.dtype.itemsize
        return "storage", STORAGE_CLASSES[obj.dtype], obj.key, str(obj.storage.device), count

    def reducer_override(self, obj: object) -> Any:
        if type(obj) is Parameter:
            arguments = obj.detach(), obj.requires_grad, no_hooks()
            return (
                (names.parameter_with_attributes, (*arguments, vars(obj)))
                if vars(obj)
                else (names.parameter, arguments)
            )
        if type(obj) is Tensor:
            build, layout = self.describe(obj)
            return (names.with_attributes, (build, Tensor, layout, vars(obj))) if vars(obj) else (build, layout)
        if isinstance(obj, Tensor):
            raise TypeError(f"save: expected a Tensor or a Parameter, got the subclass {type(obj).__name__}")
        if obj is rtensor.sparse_coo or obj is rtensor.sparse_csr:
            return names.layout_named, (str(obj).replace("rtensor", "torch"),)
        if isinstance(obj, rtensor.Size):
            return rtensor.Size, (tuple(obj),)
        return NotImplemented

    def describe(self, tensor: Tensor) -> tuple[Any, tuple[Any, ...]]:
        if tensor.has_names():
            raise RuntimeError("save: expected a tensor without names, got a named one; use rename(None)")
        if tensor.is_sparse or tensor.is_sparse_csr:
            return names.sparse, (tensor.layout, _layouts.recipe(tensor)[1])
        if not _layouts.is_plain(tensor):
            raise RuntimeError("save: expected a strided or sparse tensor, got a quantized or mkldnn one; use pickle")
        storage = tensor.untyped_storage()
        is_typed = tensor.dtype in STORAGE_CLASSES and storage.nbytes() % tensor.itemsize == 0
        fresh = Stored(str(len(self.storages)), storage, tensor.dtype if is_typed else rtensor.uint8)
        stored = self.storages.setdefault(storage._cdata, fresh)
        layout = stored, tensor.storage_offset(), tuple(tensor.shape), tensor.stride(), tensor.requires_grad
        flags = [{"conj": True}] if tensor.is_conj() else []
        if stored.dtype is tensor.dtype:
            return names.tensor, (*layout, no_hooks(), *flags)
        return names.tensor_of_dtype, (*layout, no_hooks(), tensor.dtype, *flags)


def respelled(pickled: bytes) -> bytes:
    """Gives each global PyTorch's name, and refuses those that `load` would."""
    parts, copied = [], 0
    for opcode, name, start in pickletools.genops(pickled):
        if opcode.name == "GLOBAL" and name is not None and start is not None:
            if name not in SPELLINGS:
                raise TypeError(
                    f"save: expected tensors, numbers, strings and plain containers, got {name.replace(' ', '.')}; "
                    "save a model's state_dict(), and convert NumPy values with tensor() or item()"
                )
            parts += [pickled[copied:start], b"c", SPELLINGS[name].replace(" ", "\n").encode(), b"\n"]
            copied = pickled.index(b"\n", pickled.index(b"\n", start) + 1) + 1
    return b"".join([*parts, pickled[copied:]])


def write(file: IO[bytes], pickled: bytes, storages: list[Stored]) -> None:
    with zipfile.ZipFile(file, "w") as archive:
        # Entries have no date, so that equal data gives equal files.
        for name, content in [("data.pkl", pickled), ("byteorder", b"little"), ("version", b"3\n")]:
            archive.writestr(zipfile.ZipInfo(f"archive/{name}"), content)
        for stored in storages:
            host = stored.storage._view(rtensor.uint8, [stored.storage.nbytes()], [1], 0).cpu().untyped_storage()
            archive.writestr(zipfile.ZipInfo(f"archive/data/{stored.key}"), files.bytes_of(host))


def save(obj: object, f: str | os.PathLike[str] | IO[bytes]) -> None:
    """Write tensors, numbers, strings and plain containers of them to a path or a binary file, as PyTorch does.

    Tensors that share a storage still do when loaded. A path gets the whole checkpoint, or keeps what it had.
    """
    buffer = io.BytesIO()
    pickler = Pickler(buffer)
    pickler.dump(obj)
    contents = respelled(buffer.getvalue()), list(pickler.storages.values())
    files.check_pickle_size("save", len(contents[0]))
    if not isinstance(f, str | os.PathLike):
        if not hasattr(f, "write"):
            raise TypeError(f"save: expected a path or a binary file, got {type(f).__name__}")
        return write(f, *contents)
    if Path(f).exists() and not Path(f).is_file():  # a device or a pipe must not be replaced
        with open(f, "wb") as file:
            return write(file, *contents)
    with files.replacing(f) as partial, partial.open("wb") as file:
        write(file, *contents)

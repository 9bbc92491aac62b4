"""Writes checkpoints."""

from __future__ import annotations

import io
import os
import pickle
import types
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from typing import IO, Any

import rtensor
from rtensor import Tensor, TypedStorage, UntypedStorage, _memory
from rtensor.serialization import _globals, _legacy, _names, _replacing, _tensors, _zip

DEFAULT_PROTOCOL = 2


class _Describing:
    """Mixed into a pickler, it writes our objects as PyTorch writes its own."""

    describer: _tensors.Describer
    is_legacy: bool

    def persistent_id(self, obj: object) -> tuple[Any, ...] | None:
        if type(obj) not in _STORAGES:
            return None
        stored = self.describer.storage(obj)  # type: ignore[arg-type]
        view = [None] if self.is_legacy else []
        return "storage", stored.kind, stored.key, str(stored.storage.device), stored.count, *view

    def reducer_override(self, obj: Any) -> Any:
        cls: Any = type(obj)
        if isinstance(obj, Tensor) and cls.__reduce_ex__ is Tensor.__reduce_ex__:
            return self.describer.tensor(obj)
        if cls is rtensor.layout:
            return _tensors._get_layout, (str(obj).replace("rtensor", "torch"),)
        if cls is rtensor.Size:
            return cls, (tuple(obj),)
        if cls is types.BuiltinFunctionType and type(obj.__self__).__module__ == "rtensor._C":
            return obj.__name__
        inherited = getattr(super(), "reducer_override", None)
        return inherited(obj) if inherited else NotImplemented


_STORAGES = {_tensors.Stored, TypedStorage, UntypedStorage}


def _pickled(obj: object, pickle_module: Any, protocol: int, is_legacy: bool) -> tuple[bytes, list[_tensors.Stored]]:
    buffer = io.BytesIO()
    pickler = type("Pickler", (_Describing, pickle_module.Pickler), {})(buffer, protocol)
    pickler.describer, pickler.is_legacy = _tensors.Describer(), is_legacy
    pickler.dump(obj)
    return _globals.renamed(buffer.getvalue(), _names.for_pytorch), list(pickler.describer.storages.values())


def _contents(storages: Sequence[_tensors.Stored]) -> Iterator[tuple[str, int, memoryview]]:
    """Those on a GPU come to the host one at a time."""
    return ((stored.key, stored.count, _memory.bytes_of(stored.storage.cpu())) for stored in storages)


def save(
    obj: object,
    f: str | os.PathLike[str] | IO[bytes],
    pickle_module: Any = pickle,
    pickle_protocol: int = DEFAULT_PROTOCOL,
    _use_new_zipfile_serialization: bool = True,
) -> None:
    """Write anything that can be pickled to a path or a binary file, in PyTorch's format.

    Tensors that share a storage still do when loaded. A path gets the whole checkpoint, or keeps what it had.
    """
    is_path = isinstance(f, str | os.PathLike)
    if not is_path and (isinstance(f, io.TextIOBase) or not hasattr(f, "write")):
        raise TypeError(f"save: expected a path or a binary file, got {type(f).__name__}")
    if pickle_protocol < 0:
        pickle_protocol = pickle.HIGHEST_PROTOCOL
    if pickle_protocol < 2:
        raise ValueError(f"save: expected a pickle_protocol of at least 2, got {pickle_protocol}")
    pickled, storages = _pickled(obj, pickle_module or pickle, pickle_protocol, not _use_new_zipfile_serialization)
    with _replacing.replacing(f) if isinstance(f, str | os.PathLike) else nullcontext(f) as file:
        sink = _zip.Sink(file)
        if _use_new_zipfile_serialization:
            _zip.write(sink, pickled, _contents(storages))
        else:
            _legacy.write(sink, pickled, [stored.key for stored in storages], _contents(storages))
        sink.flush()

"""The entries of a checkpoint one at a time, for libraries that load tensors only when they are needed."""

from __future__ import annotations

import os
import threading
import weakref
from typing import IO, Any

from rtensor import Tensor, _memory
from rtensor.serialization import _errors, _tensors, _zip


class PyTorchFileReader:
    """A checkpoint at a path or in a binary file. Its records are `data.pkl`, and `data/<key>` for each storage."""

    def __init__(self, f: str | os.PathLike[str] | IO[bytes], /) -> None:
        if isinstance(f, str | os.PathLike):
            f = open(f, "rb")  # noqa: SIM115
            weakref.finalize(self, f.close)
        with _errors.reporting_damage():
            self._reader, self._lock = _zip.Reader(f, None), threading.Lock()

    def get_all_records(self) -> list[str]:
        """The name of each record."""
        return [name.removeprefix(self._reader.folder) for name in self._reader.archive.namelist()]

    def has_record(self, name: str) -> bool:
        """Whether there is a record of this name."""
        return self._reader.folder + name in self._reader.archive.NameToInfo

    def _check(self, name: str) -> None:
        if not self.has_record(name):
            raise RuntimeError(f"PyTorchFileReader: expected the name of a record, got {name!r}")

    def get_record(self, name: str) -> bytes:
        """The contents of a record."""
        self._check(name)
        with self._lock, _errors.reporting_damage():
            return self._reader.read(name)

    def get_storage_from_record(self, name: str, numel: int, data_type: Any) -> Tensor:
        """A storage's record as a flat tensor, given its length and its dtype or class of storage."""
        self._check(name)
        dtype = _tensors.dtype_of(data_type) if isinstance(data_type, type) else data_type
        with self._lock, _errors.reporting_damage():
            return _memory.whole(self._reader.storage(name.removeprefix("data/"), numel * dtype.itemsize), dtype)

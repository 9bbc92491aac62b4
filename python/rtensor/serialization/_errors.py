"""Telling what is wrong with a file."""

from __future__ import annotations

import pickle
import struct
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import rtensor
from rtensor._errors import unsupported as unsupported

TELLING_BYTES = 512
ZIP = "a zip archive; if it is a checkpoint, read it with rtensor.load"
LEGACY = "a checkpoint of PyTorch before 1.6; read it with rtensor.load"
SAFETENSORS = "a safetensors file; read it with rtensor.safetensors.load_file"
LEGACY_MARK = 0x1950A86A20F9469CFC6C

_KINDS_BY_START = {
    b"PK\x03\x04": ZIP,
    b"version https://git-lfs": "a Git LFS pointer; fetch the file with `git lfs pull`",
    b"\x80": "a plain pickle",
    b"\x93NUMPY": "a NumPy array",
    b"GGUF": "a GGUF file",
    b"\x1f\x8b": "a gzip file; unpack it, or open it with gzip.open",
    b"<": "a web page; the download may have failed",
}
_SIGNS_OF_DAMAGE = (
    *(ArithmeticError, AssertionError, AttributeError, EOFError, LookupError, MemoryError, RuntimeError, TypeError),
    *(ValueError, pickle.UnpicklingError, struct.error, zipfile.BadZipFile, zlib.error),
)


class NothingToLoad(EOFError, RuntimeError):
    """As an EOFError, it ends a loop that reads one checkpoint after another."""


def kind_of(start: bytes) -> str:
    """What a file is, from its first `TELLING_BYTES`."""
    if start[4:9] == b"\0\0\0\0{":  # the end of a length of 8 bytes, whose start may look like anything, and then JSON
        return SAFETENSORS
    if start.startswith(b"\x80") and LEGACY_MARK.to_bytes(10, "little") in start[:32]:
        return LEGACY
    if start[257:263] in (b"ustar\0", b"ustar ") and not start.startswith(b"PK\x03\x04"):
        return "a tar archive; unpack it, and load the checkpoint that you want"
    other = "another kind of file" if start else "an empty file"
    return next((kind for prefix, kind in _KINDS_BY_START.items() if start.startswith(prefix)), other)


class SourceChangeWarning(Warning):
    """Programs filter it out. `load` never gives it, since it ignores the source code that old files hold."""


def not_a_checkpoint(got: str) -> RuntimeError:
    return RuntimeError(f"load: expected a checkpoint, got {got}")


@contextmanager
def reporting_damage(ran_other_code: Callable[[], bool] = lambda: False) -> Iterator[None]:
    """Blames the file for an error in the block, unless the caller's own code may be what failed."""
    try:
        yield
    except _SIGNS_OF_DAMAGE as error:
        if ran_other_code() or str(error).startswith("load: ") or isinstance(error, rtensor.OutOfMemoryError):
            raise
        kind = pickle.UnpicklingError if isinstance(error, pickle.UnpicklingError) else RuntimeError
        raise kind(f"load: expected a checkpoint, got a damaged one: {str(error) or repr(error)}") from error

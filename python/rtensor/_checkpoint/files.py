"""What the file formats share: raw memory, atomic writes, and telling what a file is."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rtensor import UntypedStorage

TELLING_BYTES = 32
# The pickle of a checkpoint holds everything but the elements of its tensors.
MAX_PICKLE_BYTES = 1 << 30
ZIP_START = b"PK\x03\x04"
SAFETENSORS = "a safetensors file; read it with rtensor.safetensors.load_file"
_KINDS_BY_START = {
    ZIP_START: "a zip archive; if it is a checkpoint, read it with rtensor.load",
    b"version https://git-lfs": "a Git LFS pointer; fetch the file with `git lfs pull`",
    b"\x80\x02\x8a\x0a": "a checkpoint of PyTorch before 1.6; read it with rtensor.load",
    b"\x80": "a plain pickle",
    b"\x93NUMPY": "a NumPy array",
    b"GGUF": "a GGUF file",
    b"<": "a web page; the download may have failed",
}


def kind_of(start: bytes) -> str:
    """What a file is, from its first `TELLING_BYTES`."""
    if start[4:9] == b"\0\0\0\0{":  # the end of a length of 8 bytes, whose start may look like anything, and then JSON
        return SAFETENSORS
    other = "another kind of file" if start else "an empty file"
    return next((kind for prefix, kind in _KINDS_BY_START.items() if start.startswith(prefix)), other)


def bytes_of(storage: UntypedStorage) -> memoryview:
    """The memory of a host storage, which the caller keeps alive and does not resize."""
    return memoryview((ctypes.c_char * storage.nbytes()).from_address(storage.data_ptr())).cast("B")


@contextmanager
def replacing(target: str | os.PathLike[str]) -> Iterator[Path]:
    """A file to write, which takes the place of `target` if the block ends well, and is removed if not."""
    path = Path(target).resolve()
    if path.exists() and not path.is_file():
        raise OSError(f"save: expected the path of an ordinary file, got {os.fspath(target)!r}")
    partial = path.with_name(f".{os.urandom(8).hex()}.partial")
    try:
        partial.touch(exist_ok=False)
        mode = (path if path.exists() else partial).stat().st_mode
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.chmod(mode)
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(target)) from None
    finally:
        partial.unlink(missing_ok=True)


def check_pickle_size(operation: str, size: int) -> None:
    if size > MAX_PICKLE_BYTES:
        raise RuntimeError(f"{operation}: expected at most {MAX_PICKLE_BYTES} bytes outside tensors, got {size}")

"""The container since PyTorch 1.6: a zip archive of one pickle, and an entry of raw bytes for each storage."""

from __future__ import annotations

import errno
import io
import os
import struct
import zipfile
from collections.abc import Iterable, Iterator
from typing import IO, Any, cast

from rtensor import UntypedStorage, _memory
from rtensor.serialization import _errors, _mapping

_ALIGNMENT = 64
# The widest element. A storage may be viewed as any dtype.
LEAST_ALIGNMENT = 16
# A small compressed entry can claim any size.
MAX_INFLATED_BYTES = 1 << 30
_CHUNK_BYTES = 1 << 20
_HEADER_BYTES, _ZIP64_FIELD_BYTES, _END_BYTES = 30, 20, 22
_END_MARK = b"PK\x05\x06"


class Sink:
    """Writes in order and counts from 0, so that the bytes are the same whatever the stream is or already holds."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file, self.position = file, 0

    def write(self, data: Any) -> int:
        rest = memoryview(data)
        while rest:
            count: int | None = self.file.write(bytes(chunk := rest[:_CHUNK_BYTES]))
            if isinstance(self.file, io.RawIOBase):  # only these may take a part
                if not count:
                    raise BlockingIOError(errno.EAGAIN, "save: expected a file that takes data, got one that is full")
                chunk = chunk[:count]
            rest = rest[len(chunk) :]
        self.position += len(data)
        return len(data)

    def tell(self) -> int:
        return self.position

    def flush(self) -> None:
        if hasattr(self.file, "flush"):
            self.file.flush()


def write(sink: Sink, pickled: bytes, storages: Iterable[tuple[str, int, memoryview]]) -> None:
    """Each storage comes as its key, its number of elements and its bytes."""
    with zipfile.ZipFile(cast("IO[bytes]", sink), "w") as archive:

        def add(name: str, content: bytes | memoryview) -> None:
            entry = zipfile.ZipInfo(f"archive/{name}")  # with no date, so that equal data gives equal files
            is_large = len(content) > 1 << 30
            start = sink.tell() + _HEADER_BYTES + len(entry.filename) + _ZIP64_FIELD_BYTES * is_large + 4
            padding = -start % _ALIGNMENT
            entry.extra = struct.pack(f"<2sH{padding}x", b"FB", padding)
            with archive.open(entry, "w", force_zip64=is_large) as stream:
                stream.write(content)

        for name, content in [("data.pkl", pickled), ("byteorder", b"little"), ("version", b"3\n")]:
            add(name, content)
        for key, _, elements in storages:
            add(f"data/{key}", elements)


class _Window:
    """Part of a file, as a file. `zipfile` looks for an archive at the end of what it is given."""

    def __init__(self, file: IO[bytes], start: int, end: int) -> None:
        self.file, self.start, self.size, self.position = file, start, end - start, 0

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self.position

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self.position = min(max(0, (0, self.position, self.size)[whence] + offset), self.size)
        return self.position

    def read(self, count: int = -1) -> bytes:
        end = self.size if count < 0 else min(self.size, self.position + count)
        self.file.seek(self.start + self.position)
        chunks = []
        while self.position < end and (chunk := self.file.read(end - self.position)):
            chunks.append(chunk)
            self.position += len(chunk)
        return b"".join(chunks)


def _possible_ends(file: IO[bytes], start: int) -> Iterator[int]:
    """Where an archive that begins at `start` may end, the likeliest first."""
    file.seek(0, os.SEEK_END)
    rest = _Window(file, start, file.tell())
    for position in (max(0, rest.size - _END_BYTES), *range(0, rest.size, _CHUNK_BYTES)):
        rest.seek(position)
        chunk, at = rest.read(_CHUNK_BYTES + _END_BYTES), -1
        while 0 <= (at := chunk.find(_END_MARK, at + 1)) <= len(chunk) - _END_BYTES:
            comment_bytes = int.from_bytes(chunk[at + _END_BYTES - 2 : at + _END_BYTES], "little")
            yield start + position + at + _END_BYTES + comment_bytes


def _is_intact(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> bool:
    """Whether an entry has its checksum, as far as that is quick to tell."""
    if entry.CRC and entry.compress_type == zipfile.ZIP_STORED and entry.file_size <= _CHUNK_BYTES:
        try:
            archive.read(entry)
        except (zipfile.BadZipFile, EOFError):
            return False
    return True


def _archive_at(file: IO[bytes], start: int) -> tuple[zipfile.ZipFile, int]:
    """And its end. Other checkpoints may follow it, or lie inside one of its tensors."""
    doubtful = None
    for end in _possible_ends(file, start):
        try:
            archive = zipfile.ZipFile(cast("IO[bytes]", _Window(file, start, end)))
        except (zipfile.BadZipFile, ValueError, NotImplementedError):
            continue
        first = min(archive.infolist(), key=lambda entry: entry.header_offset, default=None)
        if first and first.header_offset == 0:
            if _is_intact(archive, first):
                return archive, end
            doubtful = doubtful or (archive, end)  # damaged, or what is left of a longer one that was saved over
    if doubtful:
        return doubtful
    raise _errors.not_a_checkpoint("one that is cut short or damaged")


class Reader:
    """The checkpoint at a file's position."""

    def __init__(self, file: IO[bytes], mapped: memoryview | None) -> None:
        self.file, self.mapped, self.start = file, mapped, file.tell()
        self.archive, self.end = _archive_at(file, self.start)
        names = self.archive.namelist()
        folders = [name.removesuffix("data.pkl") for name in names if name.endswith("/data.pkl")]
        if len(folders) != 1:
            got = f"an archive of {len(folders)} checkpoints" if folders else "another kind of zip archive"
            raise _errors.not_a_checkpoint(f"{got}; unpack it, and load the checkpoint that you want")
        self.folder = folders[0]
        if f"{self.folder}constants.pkl" in names:
            raise _errors.not_a_checkpoint("a TorchScript program")
        if f"{self.folder}byteorder" in names and self.read("byteorder") != b"little":
            raise _errors.unsupported("a big-endian checkpoint")
        self.pickled = self.read("data.pkl")

    def _entry(self, name: str) -> zipfile.ZipInfo:
        entry = self.archive.getinfo(self.folder + name)
        entry.CRC = entry.CRC or cast("int", None)  # a writer that computes no checksums leaves zeros
        return entry

    def read(self, name: str) -> bytes:
        entry = self._entry(name)
        if entry.file_size > max(entry.compress_size, MAX_INFLATED_BYTES):
            raise RuntimeError(
                f"load: expected at most {MAX_INFLATED_BYTES} compressed bytes outside tensors, got {entry.file_size}"
            )
        return self.archive.read(entry)

    def _position_of(self, entry: zipfile.ZipInfo) -> int:
        self.file.seek(header := self.start + entry.header_offset)
        name_bytes, extra_bytes = struct.unpack("<26xHH", self.file.read(_HEADER_BYTES))
        return int(header + _HEADER_BYTES + name_bytes + extra_bytes)

    def storage(self, key: str, size: int) -> UntypedStorage:
        entry = self._entry(f"data/{key}")
        if entry.file_size != size:
            raise ValueError(f"storage {key} has {entry.file_size} bytes in place of {size}")
        with self.archive.open(entry) as stream:
            if self.mapped is not None and entry.compress_type == zipfile.ZIP_STORED:
                storage = _mapping.storage_in(self.mapped, self._position_of(entry), size, LEAST_ALIGNMENT)
                if storage is not None:
                    return storage
            return _memory.read_storage(stream, size)

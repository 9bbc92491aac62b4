"""Writing to a path, so that a failure leaves what was there."""

from __future__ import annotations

import errno
import os
import stat
import tempfile
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from rtensor import _platform

if _platform.IS_UNIX:
    import fcntl

_DESCRIPTORS = Path("/proc/self/fd")
_DRAFT_PREFIX = ".rtensor-partial-"
# Some network file systems keep locks to one machine, so another's draft counts as abandoned only after this long.
_ABANDONED_SECONDS = 3600


def _own_prefix() -> str:
    return f"{_DRAFT_PREFIX}{zlib.crc32(os.fsencode(os.uname().nodename)):08x}"


def _remove_abandoned_drafts(folder: Path) -> None:
    """A writer locks its draft before the first byte, and the lock ends with the process."""
    for path in folder.glob(f"{_DRAFT_PREFIX}*"):
        with suppress(OSError), path.open("rb+") as file:
            status = os.fstat(file.fileno())
            is_old = time.time() - status.st_mtime > _ABANDONED_SECONDS
            if is_old or (status.st_size and path.name.startswith(_own_prefix())):
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                path.unlink()


def _open_nameless(folder: Path) -> IO[bytes] | None:
    """A file that vanishes with a killed process, where the file system has such files."""
    if hasattr(os, "O_TMPFILE") and _DESCRIPTORS.exists():
        with suppress(OSError):
            return open(os.open(folder, os.O_TMPFILE | os.O_RDWR, 0o666), "rb+")
    return None


class _Draft:
    """The new contents, beside the file that they are for."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / f"{_own_prefix()}{os.urandom(8).hex()}"
        nameless = _open_nameless(folder)
        self.has_name = nameless is None
        self.file = nameless or self.path.open("xb+")
        if self.has_name:
            with suppress(OSError):
                fcntl.flock(self.file, fcntl.LOCK_EX)
            _remove_abandoned_drafts(folder)

    def imitate(self, path: Path, old: os.stat_result) -> bool:
        """Takes on a file's permissions, owner and extended attributes, or says that it cannot."""
        descriptor = self.file.fileno()
        new = os.fstat(descriptor)
        try:
            if new.st_mode != old.st_mode:
                os.chmod(descriptor, stat.S_IMODE(old.st_mode))
            if (new.st_uid, new.st_gid) != (old.st_uid, old.st_gid):
                os.chown(descriptor, old.st_uid, old.st_gid)
        except OSError:
            return False
        with suppress(OSError, AttributeError):  # not every system has them
            for name in os.listxattr(path):
                os.setxattr(descriptor, name, os.getxattr(path, name))
        return True

    def move_to(self, path: Path) -> None:
        if not self.has_name:
            # Only with a folder's descriptor does Python make the call that follows the link.
            descriptors = os.open(_DESCRIPTORS, os.O_RDONLY)
            try:
                os.link(str(self.file.fileno()), self.path, src_dir_fd=descriptors)
            finally:
                os.close(descriptors)
        self.path.replace(path)

    def close(self) -> None:
        with suppress(FileNotFoundError):
            self.path.unlink()
        self.file.close()


def _is_open_for_writing(file: os.stat_result) -> bool:
    for link in _DESCRIPTORS.glob("*"):
        with suppress(OSError):
            if link.lstat().st_mode & stat.S_IWUSR and os.path.samestat(link.stat(), file):
                return True
    return False


def _has_other_holders(file: os.stat_result) -> bool:
    """Whether a new file under its name would leave someone with the old one. A reader may keep that, unless empty."""
    return file.st_nlink != 1 or not file.st_size or _is_open_for_writing(file)


def _copy(source: IO[bytes], descriptor: int, start: int, end: int) -> None:
    while start < end:
        start += os.pwrite(descriptor, os.pread(source.fileno(), min(end - start, 1 << 20), start), start)


def _overwrite(target: str | os.PathLike[str], contents: IO[bytes]) -> None:
    contents.flush()
    size, descriptor = os.fstat(contents.fileno()).st_size, os.open(target, os.O_WRONLY)
    try:
        old = os.fstat(descriptor)
        # The part past the old end goes first, so that a full disk is met while the old contents are whole.
        try:
            _copy(contents, descriptor, old.st_size, size)
        except BaseException:
            os.ftruncate(descriptor, old.st_size)
            raise
        _copy(contents, descriptor, 0, min(size, old.st_size))
        os.ftruncate(descriptor, size)
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def _replacing(target: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    try:
        old = os.stat(target)
    except FileNotFoundError:
        if not os.path.basename(target):
            raise
        old = None
    if old and not stat.S_ISREG(old.st_mode):  # a device or a pipe
        with open(target, "wb") as file:
            yield file
        return
    # The mode counts by itself, since the system would let root write.
    if old and not (old.st_mode & 0o222 and os.access(target, os.W_OK, effective_ids=True)):
        raise OSError(errno.EACCES, "save: expected a file that may be written, got a read-only one")
    path = Path(os.path.realpath(target))
    try:
        draft = _Draft(path.parent)
    except OSError:
        if not old:
            raise
        with tempfile.TemporaryFile() as file:  # the file may be written, though its folder may not
            yield file
            _overwrite(target, file)
        return
    try:
        may_replace = not old or (draft.imitate(path, old) and not _has_other_holders(old))
        yield draft.file
        if may_replace:
            draft.file.flush()
            os.fsync(draft.file.fileno())
            try:
                return draft.move_to(path)
            except OSError as error:
                if error.errno != errno.EBUSY:  # the file itself is mounted, as into a container
                    raise
        _overwrite(target, draft.file)
    finally:
        draft.close()


@contextmanager
def _replacing_on_windows(target: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """There a file that is open can be neither renamed nor replaced."""
    path = Path(os.path.realpath(target))
    if path.exists() and not path.is_file():  # a device
        with open(target, "wb") as file:
            yield file
        return
    draft = path.with_name(f"{_DRAFT_PREFIX}{os.urandom(8).hex()}")
    try:
        with draft.open("xb+") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def replacing(target: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """A file to write, whose contents `target` gets if the block ends well."""
    try:
        with (_replacing if _platform.IS_UNIX else _replacing_on_windows)(target) as file:
            yield file
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(target)) from None

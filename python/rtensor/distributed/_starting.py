"""Starting MPI, also in processes that something other than its launcher has started."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import shutil
import signal
import socket
import stat
import struct
import subprocess
import sys
import sysconfig
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from rtensor import _platform
from rtensor.distributed import _programs
from rtensor.distributed._launcher import from_launcher

_NAP_SECONDS = 0.02
_OPEN_MPI_LAUNCHERS = (b"prterun", b"prte", b"prted")
# A launcher that this process has started. It ends after its ranks.
_launchers: list[subprocess.Popen[bytes]] = []


def find_program(operation: str, name: str) -> str:
    """One of MPI's, from this Python's environment if that has it."""
    if not _platform.IS_UNIX:
        raise RuntimeError(f"{operation}: expected Linux or macOS to start ranks on; here start them with mpiexec")
    if path := shutil.which(name, path=sysconfig.get_path("scripts")) or shutil.which(name):
        return path
    raise RuntimeError(f"{operation}: expected MPI's {name}, got none; install it with: pip install 'rtensor[mpi]'")


def on_this_host(operation: str, ranks: int) -> list[str]:
    """The start of a command that runs so many ranks here."""
    # Open MPI would bind each rank to one core, which leaves it one thread, and refuse more ranks than cores.
    return [find_program(operation, "mpiexec"), "--bind-to", "none", "-host", f"127.0.0.1:{ranks}", "-n", str(ranks)]


def _meeting_place(name: str) -> Path:
    """Only this user can reach it."""
    (folder := Path(tempfile.gettempdir(), f"rtensor-{os.getuid()}")).mkdir(0o700, exist_ok=True)
    if (status := folder.lstat()).st_uid != os.getuid() or not stat.S_ISDIR(status.st_mode) or status.st_mode & 0o77:
        raise RuntimeError(f"init_process_group: expected {folder} to be a folder that only this user can open")
    return folder / hashlib.sha256(name.encode()).hexdigest()[:16]


def take_seat(name: str, rank: int, ranks: int, seconds: float) -> None:
    """Makes this process a rank of a job on this host, which rank 0 starts. Its members all give one `name`."""
    command = on_this_host("init_process_group", ranks)
    if "mpi4py.MPI" in sys.modules:
        raise RuntimeError(
            f"init_process_group: expected to start MPI for {ranks} ranks, but importing mpi4py.MPI has started it for "
            "this process alone; start the script with torchrun or mpiexec"
        )
    place, deadline = _meeting_place(name), time.monotonic() + seconds
    if rank == 0:
        command += _programs.command("seat", place, os.getpid())
        _launchers.append(subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL))
    while (connection := socket.socket(socket.AF_UNIX)).connect_ex(f"{place}-{rank}"):
        connection.close()
        if _launchers and (status := _launchers[-1].poll()) is not None:
            raise RuntimeError(f"init_process_group: expected {command[0]} to start MPI, got exit status {status}")
        if time.monotonic() > deadline:
            raise RuntimeError(
                f"init_process_group: expected rank 0 to start MPI on this host within {seconds:g} s; "
                "for several hosts use torchrun or mpiexec"
            )
        time.sleep(_NAP_SECONDS)
    descriptors = socket.recv_fds(connection, 1, 1)[1]
    with connection.makefile() as lines:
        os.environ.update(json.loads(lines.readline()))
    for descriptor in descriptors:
        os.environ["PMI_FD"] = str(descriptor)
        os.set_inheritable(descriptor, False)
    threading.Thread(target=_end_with_job, args=[connection], name="rtensor rank", daemon=True).start()


def _end_with_job(connection: socket.socket) -> None:
    """The launcher ends a job by killing the seats."""
    with contextlib.suppress(OSError):
        connection.recv(1)
    time.sleep(1)  # whoever started the ranks may be about to report the cause
    os.write(2, b"another rank has failed, so this one ends\n")
    signal.raise_signal(signal.SIGKILL)


def _parent_of_ranks() -> int | None:
    """The launcher's process on this host, if it can be told. It needs Linux."""
    if "PMI_FD" in os.environ:
        with socket.socket(fileno=os.dup(int(os.environ["PMI_FD"]))) as connection:
            return int(struct.unpack("3i", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0])
    # Open MPI hands down no connection, and a shell or `torchrun` may stand between it and the rank.
    process = os.getppid() if "OMPI_COMM_WORLD_RANK" in os.environ else 0
    with contextlib.suppress(OSError):
        while process:
            name, _, status = Path(f"/proc/{process}/stat").read_bytes().partition(b"(")[2].rpartition(b")")
            if name in _OPEN_MPI_LAUNCHERS:
                return process
            process = int(status.split()[1])
    return None


@contextlib.contextmanager
def watching_others() -> Iterator[None]:
    """Launchers overlook a rank that exits before any has joined, and the rest wait beyond Python's reach."""
    if sys.platform != "linux" or "mpi4py.MPI" in sys.modules or not (launcher := _parent_of_ranks()):
        yield
        return
    command = _programs.command("sentry", os.getpid(), launcher, from_launcher("LOCAL_WORLD_SIZE") or 1)
    with subprocess.Popen(command, stdin=subprocess.PIPE):
        yield

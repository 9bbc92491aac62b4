"""Holds a place in an MPI job for a process that the launcher did not start, and hands it the launcher's connection."""

import json
import os
import socket
import sys

_POLL_SECONDS = 0.5


def accept(path: str, starter: int) -> socket.socket:
    """Raises if the process that started the job has gone."""
    with socket.create_server(f"{path}~{os.getpid()}", family=socket.AF_UNIX) as listener:
        os.replace(listener.getsockname(), path)
        listener.settimeout(_POLL_SECONDS)
        try:
            while True:
                try:
                    return listener.accept()[0]
                except TimeoutError:
                    os.kill(starter, 0)
        finally:
            os.unlink(path)


if __name__ == "__main__":
    told = {name: value for name, value in os.environ.items() if name.startswith(("PMI", "MPI", "OMPI_", "HYDI_"))}
    connection = accept(f"{sys.argv[1]}-{told.get('PMI_RANK') or told['OMPI_COMM_WORLD_RANK']}", int(sys.argv[2]))
    socket.send_fds(connection, [b"."], [int(told["PMI_FD"])] if "PMI_FD" in told else [])
    connection.sendall(f"{json.dumps(told)}\n".encode())
    connection.recv(1)

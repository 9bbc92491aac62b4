"""Hands out descriptors over a socket, each once, to whoever shows its ticket.

Run as a script, it does that for a process that has ended, so it imports only the standard library.
"""

import contextlib
import os
import select
import socket
import sys
from collections.abc import Callable

TICKET_BYTES = 16
_PATIENCE_SECONDS, _POLL_MILLISECONDS = 60, 250


def has_caller(listener: socket.socket, milliseconds: int | None = None) -> bool:
    poll = select.poll()
    poll.register(listener, select.POLLIN)
    return bool(poll.poll(milliseconds))


def serve_one(listener: socket.socket, redeem: Callable[[bytes], int]) -> None:
    with contextlib.suppress(OSError, KeyError), listener.accept()[0] as caller:
        caller.settimeout(_PATIENCE_SECONDS)
        socket.send_fds(caller, [b"."], [redeem(caller.recv(TICKET_BYTES))])


def collect(address: str, ticket: bytes) -> int:
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(None)
        connection.connect(address)
        connection.sendall(ticket)
        return receive_descriptor(connection)


def receive_descriptor(connection: socket.socket) -> int:
    data, descriptors, _, _ = socket.recv_fds(connection, 1, 1)
    if not data:
        raise ConnectionResetError("expected the descriptor of shared memory, got none from its sender")
    if not descriptors:
        raise OSError("expected room for the descriptor of shared memory, got too many open files")
    os.set_inheritable(descriptors[0], False)
    return descriptors[0]


def _serve_remaining(listener: socket.socket, parent: int) -> None:
    """Until every ticket has been shown, or the process that started their sender has gone."""
    waiting = {bytes.fromhex(ticket): int(descriptor) for ticket, descriptor in map(str.split, sys.stdin)}
    with contextlib.suppress(ProcessLookupError, PermissionError):
        while waiting:
            if has_caller(listener, _POLL_MILLISECONDS):
                serve_one(listener, waiting.pop)
            else:
                os.kill(parent, 0)


if __name__ == "__main__":
    _serve_remaining(socket.socket(fileno=int(sys.argv[1])), int(sys.argv[2]))

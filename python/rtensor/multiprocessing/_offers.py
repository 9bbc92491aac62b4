"""Shared memory that has been named in a message, and that its receiver has yet to collect."""

from __future__ import annotations

import multiprocessing.connection
import multiprocessing.util
import os
import socket
import subprocess
import sys
import threading

from rtensor import _descriptors, _platform
from rtensor._shared import Segment

# After a Queue has flushed its messages, which it does at -5.
_EXIT_PRIORITY = -10


class _Offers:
    def __init__(self) -> None:
        self._waiting: dict[bytes, Segment] = {}
        self._listener: socket.socket | None = None
        self._lock, self._is_bequeathed = threading.Lock(), False
        self._address = ""

    def add(self, segment: Segment) -> tuple[str, bytes]:
        """The address and the ticket for `_descriptors.collect`."""
        with self._lock:
            if self._listener is None:
                self._listen()
            self._waiting[ticket := os.urandom(_descriptors.TICKET_BYTES)] = segment
        return self._address, ticket

    def _listen(self) -> None:
        if sys.platform == "linux":  # an abstract address leaves no file
            self._address = f"\0rtensor-{os.urandom(16).hex()}"
        else:
            self._address = multiprocessing.connection.arbitrary_address("AF_UNIX")
        self._listener = socket.create_server(self._address, family=socket.AF_UNIX, backlog=socket.SOMAXCONN)
        threading.Thread(target=self._serve, args=[self._listener], name="rtensor shared memory", daemon=True).start()

    def _serve(self, listener: socket.socket) -> None:
        redeemed: list[Segment] = []

        def redeem(ticket: bytes) -> int:
            redeemed.append(self._waiting.pop(ticket))  # which keeps the descriptor open until it has been sent
            return redeemed[-1].descriptor

        while _descriptors.has_caller(listener):
            with self._lock:
                if self._is_bequeathed:
                    return
                _descriptors.serve_one(listener, redeem)
            redeemed.clear()

    def bequeath_at_exit(self) -> None:
        multiprocessing.util.Finalize(None, self._bequeath, exitpriority=_EXIT_PRIORITY)

    def _bequeath(self) -> None:
        """A child may put a tensor in a Queue and end, so a small process takes over what it still owes."""
        parent = multiprocessing.parent_process()
        with self._lock:
            if parent is None or self._listener is None or not self._waiting or self._is_bequeathed:
                return
            self._is_bequeathed, listener = True, self._listener.fileno()
            heir = subprocess.Popen(
                [sys.executable, "-I", "-S", _descriptors.__file__, str(listener), str(parent.pid)],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds={listener, *(segment.descriptor for segment in self._waiting.values())},
                text=True,
            )
            assert heir.stdin is not None
            with heir.stdin as lines:
                lines.writelines(f"{ticket.hex()} {item.descriptor}\n" for ticket, item in self._waiting.items())
            heir.returncode = 0  # it is meant to outlive this process, so there is nothing to warn of

    def leave_to_parent(self) -> None:
        if self._listener is not None:
            self._listener.close()
        _Offers.__init__(self)


offers = _Offers()
offers.bequeath_at_exit()
_platform.at_fork(after_in_child=offers.leave_to_parent)
multiprocessing.util.register_after_fork(offers, _Offers.bequeath_at_exit)

"""Joins the `torchrun`s of several hosts into one job of MPICH's launcher, with no ssh.

The first host runs `mpiexec`, which only says how each host's proxy is to be started. Each starts its own.
"""

from __future__ import annotations

import contextlib
import json
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import IO, Any

from rtensor.distributed._starting import find_program

_WAIT_SECONDS, _GREETING_SECONDS, _NAP_SECONDS = 900, 5, 0.2
_LINE_BYTES = 1 << 16
# Each host has its own Python, and names it in this variable.
_OWN_RANK = 'eval "exec $RTENSOR_RANK_PROGRAM"'


def _tell(peer: socket.socket, message: object) -> None:
    peer.sendall(f"{json.dumps(message)}\n".encode())


def _hear(peer: socket.socket) -> Any:
    """None if it hung up, or is no `torchrun`."""
    with contextlib.suppress(OSError, ValueError), peer.makefile("rb", 0) as lines:
        return json.loads(lines.readline(_LINE_BYTES))
    return None


@dataclass
class Job:
    address: str
    port: int
    name: str
    hosts: int
    place: int | None
    ranks: int
    _peers: list[socket.socket] = field(default_factory=list)
    _launcher: subprocess.Popen[bytes] | None = None

    @contextlib.contextmanager
    def part(self) -> Iterator[tuple[int, list[str]]]:
        """This host's place, and the command that runs its ranks."""
        proxy = find_program("torchrun", "hydra_pmi_proxy")
        try:
            listener = self._listen()
            place, arguments = self._lead(listener) if listener else self._follow()
            yield place, [proxy, *arguments]
        finally:
            for peer in self._peers:
                peer.close()
            if self._launcher:
                self._launcher.terminate()

    def outcome(self) -> int:
        """The status of the whole job, once this host's ranks have ended."""
        if not self._launcher:
            return int(_hear(self._peers[0]) != 0)
        status = self._launcher.wait()
        self._output.join()
        for peer in self._peers:
            with contextlib.suppress(OSError):
                _tell(peer, status)
        return status

    def _listen(self) -> socket.socket | None:
        try:
            return None if self.place else socket.create_server((self.address, self.port))
        except OSError:
            if self.place == 0:
                raise
            return None

    def _follow(self) -> tuple[int, list[str]]:
        deadline = time.monotonic() + _WAIT_SECONDS
        while (peer := socket.socket()).connect_ex((self.address, self.port)):
            peer.close()
            if time.monotonic() > deadline:
                raise RuntimeError(f"torchrun: expected the first host on {self.address}:{self.port}, got no answer")
            time.sleep(_NAP_SECONDS)
        self._peers.append(peer)
        _tell(peer, [self.name, self.hosts, self.place, self.ranks])
        if not (answer := _hear(peer)):
            raise RuntimeError(
                "torchrun: expected the first host's --rdzv-id and --nnodes, and a --node-rank of its own"
            )
        return answer[0], answer[1]

    def _gather(self, listener: socket.socket) -> list[tuple[socket.socket, int]]:
        """The other hosts in order, each with its number of ranks."""
        placed: dict[int, tuple[socket.socket, int]] = {}
        unplaced: list[tuple[socket.socket, int]] = []
        listener.settimeout(_WAIT_SECONDS)
        while len(self._peers) < self.hosts - 1:
            (peer := listener.accept()[0]).settimeout(_GREETING_SECONDS)
            match _hear(peer):
                case [self.name, self.hosts, None, int(ranks)]:
                    unplaced.append((peer, ranks))
                case [self.name, self.hosts, int(place), int(ranks)] if 0 < place < self.hosts and place not in placed:
                    placed[place] = peer, ranks
                case _:
                    peer.close()
                    continue
            self._peers.append(peer)
        return [placed.get(place) or unplaced.pop(0) for place in range(1, self.hosts)]

    def _lead(self, listener: socket.socket) -> tuple[int, list[str]]:
        with listener:
            others, own = self._gather(listener), listener.getsockname()[0]
        counts = [self.ranks, *(ranks for _, ranks in others)]
        # The names only tell the proxies apart, so two `torchrun`s may share a host.
        hosts = ",".join(f"127.0.{place // 250}.{place % 250 + 1}:{ranks}" for place, ranks in enumerate(counts))
        command = [find_program("torchrun", "mpiexec"), "-launcher", "manual", "-localhost", own, "-hosts", hosts]
        command += ["-genvnone", "-wdir", "/", "-n", str(sum(counts)), "/bin/sh", "-c", _OWN_RANK]
        self._launcher = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
        output = self._launcher.stdout
        assert output
        launches = [output.readline().decode().partition("hydra_pmi_proxy ")[2].split() for _ in counts]
        if output.readline() != b"HYDRA_LAUNCH_END\n":
            raise RuntimeError("torchrun: expected MPICH's mpiexec for several hosts; with another MPI, use its own")
        self._output = threading.Thread(target=_pass_on, args=[output], daemon=True)
        self._output.start()
        for place, (peer, _) in enumerate(others, 1):
            _tell(peer, [place, launches[place]])
        return 0, launches[0]


def _pass_on(output: IO[bytes]) -> None:
    with output:
        for line in output:
            sys.stdout.buffer.write(line)
            sys.stdout.flush()

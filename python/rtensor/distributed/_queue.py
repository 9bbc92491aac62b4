"""Runs each group's collectives in turn, and notices ranks that disagree, leave or stall.

Before each collective the ranks exchange a line that describes it. So a mismatch, which MPI leaves undefined, raises on
every rank, and so does waiting for a rank that has exited, whose last line is `EXIT`.
"""

from __future__ import annotations

import itertools
import math
import os
import threading
import time
import zlib
from collections import deque
from collections.abc import Iterator, MutableSequence
from datetime import timedelta
from typing import Any

from rtensor import _C, cuda

# Yields the MPI requests to wait for, one at a time.
Steps = Iterator[Any]

EXIT = "exit"
_LINE_BYTES = 128
_EAGER_SECONDS, _NAP_SECONDS = 0.05, 0.001

_lock = threading.RLock()
queues: list[Queue] = []
# Messages between two ranks, which keep no order with collectives.
_messages: list[Work] = []
# Requests that can never end.
abandoned: list[Any] = []
# For each other rank of the job, the request for its word that it is exiting.
_farewells: dict[int, Any] = {}
_give_way = getattr(os, "sched_yield", lambda: time.sleep(0))


class Queue:
    def __init__(self, communicator: Any, ranks: list[int], timeout: float) -> None:
        self.communicator, self.ranks, self.timeout = communicator, ranks, timeout
        self.waiting: deque[Work] = deque()
        self.failure: str | None = None
        self.ring: Any = None
        self.process = os.getpid()
        queues.append(self)

    def submit(self, line: str, steps: Steps) -> Work:
        """`line` starts with the name of the operation, and must be the same on every rank."""
        return self._add(self.waiting, Work(self, line, itertools.chain(self.agree(line), steps)))

    def start(self, operation: str, steps: Steps) -> Work:
        """Starts a message."""
        return self._add(_messages, Work(self, operation, steps))

    def _add(self, works: MutableSequence[Work], work: Work) -> Work:
        if os.getpid() != self.process:
            operation = work._line.partition(" ")[0]
            raise RuntimeError(f"{operation}: expected a call by a rank, got one by a forked process, such as a worker")
        with _lock:
            works.append(work)
            advance()
        return work

    def agree(self, line: str) -> Steps:
        operation = line.partition(" ")[0]
        if self.failure:
            raise RuntimeError(f"{operation}: expected a working process group, but {self.failure}")
        own = line.encode()
        if len(own) > _LINE_BYTES:
            own = own[: _LINE_BYTES - 12] + b"... %08x" % zlib.crc32(own)
        received = bytearray(_LINE_BYTES * len(self.ranks))
        yield self.communicator.Iallgather(own := own.ljust(_LINE_BYTES), received)
        if received == own * len(self.ranks):
            return
        lines = [received[at : at + _LINE_BYTES].decode(errors="replace") for at in range(0, len(received), len(own))]
        calls = dict(zip(map(str.rstrip, lines), self.ranks, strict=True))
        if EXIT in calls:
            self.failure = f"rank {calls[EXIT]} has exited"
            raise RuntimeError(f"{operation}: expected every rank to call it, but {self.failure}")
        got = "; ".join(f"{call} on rank {rank}" for call, rank in calls.items())
        raise RuntimeError(f"{operation}: expected the same call on every rank, got {got}")


class Work:
    """A collective or a message under way. It advances whenever this process waits for, asks about or starts one.

    Its work on a GPU goes to the stream that was current at the call.
    """

    def __init__(self, queue: Queue, line: str, steps: Steps) -> None:
        self._queue, self._line, self._steps = queue, line, steps
        self._request: Any = None
        self._result: Any = None
        self._stream = cuda.current_stream() if cuda.is_initialized() and _C._Gpu.if_open(line, None) else None
        self._is_done = False
        self._error: Exception | None = None

    def _advance(self) -> bool:
        try:
            while self._request is None or self._request.Test():
                with cuda.stream(self._stream):
                    self._request = next(self._steps)
        except StopIteration as end:
            self._is_done, self._result = True, end.value
        except Exception as error:
            self._is_done, self._error = True, error
        return self._is_done

    def is_completed(self) -> bool:
        """Whether `wait` would return at once."""
        advance()
        return self._is_done

    def source_rank(self) -> int:
        """The rank in the job that a finished `irecv` has heard from."""
        if not self._result:
            raise RuntimeError(f"source_rank: expected an irecv that has finished, got {self._line.partition(' ')[0]}")
        return int(self._result[0])

    def wait(self, timeout: timedelta | None = None) -> bool:
        """Wait for the result, or raise what went wrong."""
        self._wait(timeout.total_seconds() if timeout else self._queue.timeout)
        if self._error:
            raise self._error
        if self._stream and (current := cuda.current_stream(self._stream.device)) != self._stream:
            current.wait_stream(self._stream)
        return True

    def _wait(self, timeout: float) -> None:
        # MPI's own wait would hold a core that another rank may need, and ignore Ctrl-C.
        start = time.monotonic()
        while not self.is_completed():
            if (waited := time.monotonic() - start) > timeout:
                operation = self._line.partition(" ")[0]
                self._queue.failure = f"{operation} timed out"
                raise RuntimeError(f"{operation}: expected every rank to call it within {timeout:g} s")
            _give_way() if waited < _EAGER_SECONDS else time.sleep(_NAP_SECONDS)


def advance() -> None:
    with _lock:
        for queue in queues:
            while queue.waiting and queue.waiting[0]._advance():
                queue.waiting.popleft()
        _messages[:] = [work for work in _messages if not work._advance()]


def expect_farewells(communicator: Any) -> None:
    """On a communicator of the whole job, which serves nothing else."""
    for rank in set(range(communicator.size)) - {communicator.rank}:
        _farewells[rank] = communicator, communicator.Irecv(bytearray(), rank)


def has_exited(rank: int) -> bool:
    return bool(_farewells[rank][1].Test())


def leave() -> bool:
    """Tell every group that this rank exits. Returns False if a collective is stuck, so that MPI cannot end cleanly."""
    if abandoned or any(queue.failure and (queue.waiting or _messages) for queue in queues):
        return False
    requests = [communicator.Isend(b"", rank) for rank, (communicator, _) in _farewells.items()]
    requests += [request for _, request in _farewells.values()]
    works = [queue.submit(EXIT, iter(())) for queue in queues]
    for work in [*works, queues[0].start(EXIT, iter(requests)), *_messages]:
        work._wait(math.inf)
    return not abandoned

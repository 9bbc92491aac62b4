"""Worker processes. Each answers the keys that it is sent with batches, in order, over a socket of its own."""

from __future__ import annotations

import contextlib
import math
import multiprocessing
import os
import pickle
import random
import signal
import socket
import sys
import time
import traceback
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import rtensor
from rtensor.utils.data._channel import Channel, Packet
from rtensor.utils.data._fetch import Fetcher

# How long workers get to finish what they are doing before they are killed.
_GRACE_SECONDS = 1


@dataclass(frozen=True)
class WorkerInfo:
    id: int
    num_workers: int
    seed: int
    dataset: Any


_this_worker: WorkerInfo | None = None


def get_worker_info() -> WorkerInfo | None:
    """In a loader's worker, its `id`, `num_workers`, `seed` and copy of the `dataset`. Elsewhere None."""
    return _this_worker


def _portable(error: Exception, worker: int) -> Exception:
    """The error with its traceback as a note, in a form that survives pickling."""
    note = f"In DataLoader worker {worker}:\n{''.join(traceback.format_exception(error))}"
    try:
        copy: Exception = pickle.loads(pickle.dumps(error))
    except Exception:
        copy = RuntimeError(f"{type(error).__name__}: {error}")
    copy.add_note(note)
    return copy


def _work(end: socket.socket, fetcher: Fetcher, info: WorkerInfo, initialise: Callable[[int], object] | None) -> None:
    global _this_worker
    _this_worker, parent = info, multiprocessing.parent_process()
    assert parent is not None
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent gets it too, and decides
    rtensor.set_num_threads(1)
    rtensor.manual_seed(info.seed)
    random.seed(info.seed)
    if numpy := sys.modules.get("numpy"):
        numpy.random.seed(divmod(info.seed, 2**32))
    channel = Channel(end, parent)
    # Another thread sends, so that this one goes on to the next batch while the parent is not reading.
    with ThreadPoolExecutor(1) as sender, contextlib.suppress(ConnectionError):
        while True:
            is_first, key = channel.receive()
            try:
                if initialise:  # if it fails, so does every batch
                    initialise(info.id)
                    initialise = None
                if is_first:
                    fetcher.restart()
                answer = Packet(fetcher.fetch(key))
            except Exception as error:
                answer = Packet(_portable(error, info.id))
            except BaseException:
                end.shutdown(socket.SHUT_RDWR)  # so that the sender does not hold up the exit
                raise
            sender.submit(channel.send, answer)


def _stop(channels: list[Channel], owner: int) -> None:
    if os.getpid() != owner:  # a later fork has a copy of the pool
        return
    for channel in channels:
        with contextlib.suppress(OSError):
            channel.end.shutdown(socket.SHUT_RDWR)
        channel.end.close()
    deadline = time.monotonic() + _GRACE_SECONDS
    for channel in channels:
        channel.peer.join(max(deadline - time.monotonic(), 0))
        channel.peer.kill()
        channel.peer.join()


class Pool:
    """The workers of a loader. They stop when it is closed or dropped."""

    def __init__(
        self,
        context: Any,
        count: int,
        fetcher: Fetcher,
        seed: int,
        initialise: Callable[[int], object] | None,
        timeout: float,
    ) -> None:
        self._channels: list[Channel] = []
        self._timeout = timeout or math.inf
        self._owed: deque[int] = deque()  # who has each batch that was asked for
        self.close = weakref.finalize(self, _stop, self._channels, os.getpid())
        for number in range(count):
            ours, theirs = socket.socketpair()
            with theirs, self._closing_on_failure():
                info = WorkerInfo(number, count, seed + number, fetcher.dataset)
                process = context.Process(target=_work, args=(theirs, fetcher, info, initialise), daemon=True)
                process.start()
                self._channels.append(Channel(ours, process))

    @contextlib.contextmanager
    def _closing_on_failure(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self.close()
            raise

    @contextlib.contextmanager
    def _talking_to(self, worker: int) -> Iterator[Channel]:
        if not self.close.alive:
            raise RuntimeError("DataLoader: expected running workers, got ones that an earlier error stopped")
        channel = self._channels[worker]
        channel.deadline = time.monotonic() + self._timeout
        try:
            with self._closing_on_failure():  # half a message may be left
                yield channel
        except TimeoutError:
            raise RuntimeError(f"DataLoader: timed out after {self._timeout} seconds on worker {worker}") from None
        except ConnectionError:
            code = channel.peer.exitcode or 0
            cause = f"signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"exit code {code}"
            raise RuntimeError(f"DataLoader: worker {worker} exited unexpectedly, with {cause}") from None

    def _ask(self, worker: int, is_first: bool = False) -> None:
        for key in self._keys:
            packet = Packet((is_first, key))
            with self._talking_to(worker) as channel:
                channel.send(packet)
            self._owed.append(worker)
            break

    def _collect(self) -> tuple[int, Any]:
        with self._talking_to(self._owed[0]) as channel:
            return self._owed.popleft(), channel.receive()

    def begin(self, keys: Iterator[Any], prefetch: int) -> None:
        """Start a pass, and drop what is left of the last one."""
        while self._owed:
            self._collect()
        self._keys = keys
        for turn in range(prefetch):
            for worker in range(len(self._channels)):
                self._ask(worker, is_first=turn == 0)

    def take(self) -> list[Any]:
        """The next batch, alone in a list, which is empty at the end of the pass."""
        while self._owed:
            worker, answer = self._collect()
            if answer != []:  # else that worker's stream has ended
                self._ask(worker)
                if isinstance(answer, Exception):
                    raise answer
                return list(answer)
        return []

"""Worker processes. Each answers the keys that it is sent with batches, in order, over a socket of its own."""

from __future__ import annotations

import contextlib
import itertools
import math
import multiprocessing
import os
import pickle
import random
import signal
import socket
import sys
import threading
import time
import traceback
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

import rtensor
from rtensor.utils.data import _slabs
from rtensor.utils.data._channel import Channel, Packet
from rtensor.utils.data._utils import worker as _this
from rtensor.utils.data._utils.fetch import _BaseDatasetFetcher
from rtensor.utils.data._utils.worker import WorkerInfo

# How long workers get to finish what they are doing before they are killed.
_GRACE_SECONDS = 1

MakeFetcher = Callable[[], _BaseDatasetFetcher]


class _Passes:
    """A worker's fetcher for each pass that is under way, by its number."""

    def __init__(self, make_fetcher: MakeFetcher) -> None:
        self._make_fetcher = make_fetcher
        # None if a later pass has taken the fetcher's stream.
        self._fetchers: dict[int, _BaseDatasetFetcher | None] = {}

    def keep_only(self, under_way: list[int]) -> None:
        """Drop the passes that are over. Other threads may have begun more since the list was made."""
        newest = max(under_way)
        self._fetchers = {n: fetcher for n, fetcher in self._fetchers.items() if n in under_way or n > newest}

    def _begin(self, number: int) -> None:
        fetcher = self._make_fetcher()
        if (stream := getattr(fetcher, "dataset_iter", None)) is not None:
            for other, held in self._fetchers.items():
                if getattr(held, "dataset_iter", None) is stream and not getattr(held, "ended", False):
                    self._fetchers[other] = None
        self._fetchers[number] = fetcher

    def fetch(self, key: Any, number: int) -> list[Any]:
        """The batch for what a sampler gave, alone in a list, which is empty once a stream has ended."""
        if number not in self._fetchers:
            self._begin(number)
        if (fetcher := self._fetchers[number]) is None:
            raise RuntimeError("DataLoader: expected an iterator for each pass, got one that a later pass restarted")
        try:
            return [fetcher.fetch(key)]
        except StopIteration:
            return []


def _portable(error: Exception, worker: int) -> Exception:
    """The error with its traceback as a note, in a form that survives pickling."""
    note = f"In DataLoader worker {worker}:\n{''.join(traceback.format_exception(error))}"
    try:
        copy: Exception = pickle.loads(pickle.dumps(error))
    except Exception:
        copy = RuntimeError(f"{type(error).__name__}: {error}")
    copy.add_note(note)
    return copy


def _send_or_hang_up(channel: Channel, packet: Packet) -> None:
    try:
        channel.send(packet)
    except Exception:  # the parent would wait for ever for the rest
        channel.end.shutdown(socket.SHUT_RDWR)


def _work(end: socket.socket, passes: _Passes, info: WorkerInfo, initialise: Callable[[int], object] | None) -> None:
    _this._worker_info, parent = info, multiprocessing.parent_process()
    assert parent is not None
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent gets it too, and decides
    rtensor.set_num_threads(1)
    rtensor.manual_seed(info.seed)
    random.seed(info.seed)
    if numpy := sys.modules.get("numpy"):
        numpy.random.seed(_this._generate_state(info.seed - info.id, info.id))
    _slabs.outbox = outbox = _slabs.Outbox()
    channel = Channel(end, parent, outbox)
    # Another thread sends, so that this one goes on to the next batch while the parent is not reading.
    with ThreadPoolExecutor(1) as sender, contextlib.suppress(ConnectionError):
        while True:
            number, under_way, key = channel.receive()
            try:
                if initialise:  # if it fails, so does every batch
                    initialise(info.id)
                    initialise = None
                passes.keep_only(under_way)
                answer = Packet(partial(passes.fetch, key, number), outbox)
            except Exception as error:
                answer = Packet(partial(_portable, error, info.id), outbox)
            except BaseException:
                end.shutdown(socket.SHUT_RDWR)  # so that the sender does not hold up the exit
                raise
            sender.submit(_send_or_hang_up, channel, answer)


def _stop(channels: list[Channel], owner: int) -> None:
    if os.getpid() != owner:  # a later fork has a copy of the pool
        return
    for channel in channels:
        with contextlib.suppress(OSError):
            channel.end.shutdown(socket.SHUT_RDWR)
        channel.end.close()
        channel.inbox.keep_only([])
    deadline = time.monotonic() + _GRACE_SECONDS
    for channel in channels:
        channel.peer.join(max(deadline - time.monotonic(), 0))
        channel.peer.kill()
        channel.peer.join()


@dataclass
class _Request:
    worker: int
    answer: list[Any] | Exception | None = None


class Pool:
    """The workers of a loader, which serve any number of passes at once. They stop when it is closed or dropped."""

    def __init__(
        self,
        context: Any,
        count: int,
        dataset: Any,
        make_fetcher: MakeFetcher,
        seed: int,
        initialise: Callable[[int], object] | None,
        timeout: float,
    ) -> None:
        self._channels: list[Channel] = []
        self.seed, self._timeout = seed, timeout or math.inf
        # What each worker has yet to answer. A request goes with its pass, and then its answer is dropped.
        self._owed: list[deque[weakref.ref[_Request]]] = [deque() for _ in range(count)]
        self._passes: weakref.WeakValueDictionary[int, Prefetcher] = weakref.WeakValueDictionary()
        self._numbers, self._lock, self._owner = itertools.count(), threading.Lock(), os.getpid()
        self.close = weakref.finalize(self, _stop, self._channels, self._owner)
        for number in range(count):
            ours, theirs = socket.socketpair()
            with theirs, self._closing_on_failure():
                info = WorkerInfo(number, count, seed + number, dataset)
                arguments = theirs, _Passes(make_fetcher), info, initialise
                process = context.Process(target=_work, args=arguments, daemon=True)
                process.start()
                self._channels.append(Channel(ours, process))

    @property
    def processes(self) -> list[Any]:
        return [channel.peer for channel in self._channels]

    @property
    def is_usable(self) -> bool:
        return self.close.alive and self._owner == os.getpid()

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

    def begin(self, keys: Iterator[Any], prefetch: int) -> Prefetcher:
        """Start a pass."""
        with self._lock:
            number = next(self._numbers)
            self._passes[number] = prefetcher = Prefetcher(self, number, keys)
        for worker in list(range(len(self._channels))) * prefetch:
            prefetcher.ask(worker)
        return prefetcher

    def pack(self, number: int, key: Any) -> Packet:
        with self._lock:
            return Packet(lambda: (number, list(self._passes), key))

    def send(self, request: _Request, packet: Packet) -> None:
        with self._lock, self._talking_to(request.worker) as channel:
            channel.send(packet)
            self._owed[request.worker].append(weakref.ref(request))

    def wait_for(self, request: _Request) -> None:
        """Answers that come first, for other passes, are put by for them."""
        while request.answer is None:
            with self._lock:
                if request.answer is None:  # else another thread has just received it
                    with self._talking_to(request.worker) as channel:
                        answer = channel.receive()
                        if oldest := self._owed[request.worker].popleft()():
                            oldest.answer = answer


class Prefetcher:
    """One pass over a pool, which keeps the workers some batches ahead."""

    def __init__(self, pool: Pool, number: int, keys: Iterator[Any]) -> None:
        self._pool, self._number, self._keys = pool, number, keys
        self._requests: deque[_Request] = deque()

    def ask(self, worker: int) -> None:
        request = _Request(worker)
        try:
            packet = self._pool.pack(self._number, next(self._keys))
        except StopIteration:
            self._keys = iter(())
            return
        except Exception as error:  # it is raised in its turn, after the batches before it
            error.add_note("".join(traceback.format_tb(error.__traceback__)))
            request.answer = error.with_traceback(None)
        else:
            self._pool.send(request, packet)
        self._requests.append(request)

    def take(self) -> list[Any]:
        """The next batch, alone in a list, which is empty at the end of the pass."""
        while self._requests:
            request = self._requests[0]
            self._pool.wait_for(request)
            self._requests.popleft()
            if request.answer == []:  # that worker's stream has ended
                continue
            self.ask(request.worker)
            if isinstance(request.answer, list):
                return request.answer
            try:
                raise request.answer  # type: ignore[misc]
            finally:
                del request  # or a cycle through this frame would keep the workers running
        return []

"""The shared memory in which a worker hands over its batches. Fresh pages are slow, so each slab is used many times."""

from __future__ import annotations

import itertools
import math
import os
import threading
import weakref
from collections import deque
from collections.abc import Sequence

import rtensor
from rtensor import _C, Tensor, UntypedStorage, _platform, _shared

# Less than this is quicker to send through the socket.
_LEAST_BYTES = 64 << 10
# A worker forgets a slab that it has not used for so many batches, and holds at most so many descriptors.
_MOST_IDLE_BATCHES, _MOST_UNSENT = 32, 64
# A process can have only some 65,000 mappings, so one that keeps more batches than this gets copies.
_MOST_LEASES = 8192


def _tensor(storage: UntypedStorage, shape: Sequence[int], dtype: rtensor.dtype) -> Tensor:
    return storage._view(dtype, shape, [math.prod(shape[dim + 1 :]) for dim in range(len(shape))], 0)


class Slab:
    def __init__(self, number: int, size: int) -> None:
        self.number, self.size, self.descriptor = number, size, _shared.new_file(size)
        self.close = weakref.finalize(self, os.close, self.descriptor)
        self.mapping = _C._Mapping(self.descriptor, size, True)
        self.last_used, self.is_away, self.is_known = 0, False, False
        self._loan: weakref.ref[_Loan] | None = None

    @property
    def is_in_use(self) -> bool:
        """Whether anything in the worker can still reach it."""
        return self._loan is not None and self._loan() is not None

    def storage(self, size: int) -> UntypedStorage:
        self._loan = weakref.ref(loan := _Loan(self))
        return self.mapping.storage(0, size, loan, True)


class _Loan:
    """The keeper of a worker's storage."""

    def __init__(self, slab: Slab) -> None:
        self.slab = slab


class Outbox:
    """The slabs of a worker."""

    def __init__(self) -> None:
        self._slabs: dict[int, Slab] = {}
        self._numbers, self._batch, self._lock, self._owner = itertools.count(), 0, threading.RLock(), os.getpid()

    def empty(self, shape: Sequence[int], dtype: rtensor.dtype) -> Tensor | None:
        """An uninitialised tensor in a slab, unless the socket suits it better."""
        size = math.prod(shape) * dtype.itemsize
        if size < _LEAST_BYTES or os.getpid() != self._owner or not _platform.IS_UNIX:
            return None
        with self._lock:
            slabs = self._slabs.values()
            # The first that fits, so that any which are not needed lie idle.
            slab = next((s for s in slabs if size <= s.size <= 2 * size and not (s.is_away or s.is_in_use)), None)
            if slab is None:
                if sum(other.close.alive for other in slabs) >= _MOST_UNSENT:
                    return None
                step = 1 << (size.bit_length() - 4)  # batches of nearly one size then share slabs
                slab = Slab(next(self._numbers), -(-size // step) * step)
                self._slabs[slab.number] = slab
            slab.last_used = self._batch
            return _tensor(slab.storage(size), shape, dtype)

    def take(self, tensors: list[Tensor]) -> Slab | Tensor:
        """Remove the last of `tensors`, and give its values in memory that nothing else in the worker can change."""
        tensor = tensors.pop()
        shape, dtype, storage = tensor.shape, tensor.dtype, tensor.untyped_storage()
        loan = _C._keeper_of(storage)
        with self._lock:
            fills = tensor.is_contiguous() and not tensor.is_conj() and tensor.nbytes == storage.nbytes()
            if fills and isinstance(loan, _Loan) and loan.slab.number in self._slabs:
                slab, size = loan.slab, storage.nbytes()
                del tensor, storage, loan
                if not slab.is_in_use:
                    slab.is_away = True
                    return slab
                tensor = _tensor(slab.mapping.storage(0, size, None, True), shape, dtype)
            if (copy := self.empty(shape, dtype)) is None:
                return private_copy(tensor)
            loan = _C._keeper_of(copy.copy_(tensor).untyped_storage())
            assert isinstance(loan, _Loan)
            loan.slab.is_away = True
            return loan.slab

    def end_batch(self) -> list[int]:
        """The numbers of the slabs that may be used again."""
        with self._lock:
            self._batch += 1
            self._slabs = {n: s for n, s in self._slabs.items() if self._batch - s.last_used <= _MOST_IDLE_BATCHES}
            return list(self._slabs)

    def take_back(self, numbers: list[int]) -> None:
        with self._lock:
            for number in self._slabs.keys() & numbers:
                self._slabs[number].is_away = False


def private_copy(tensor: Tensor) -> Tensor:
    return tensor.resolve_conj().clone(memory_format=rtensor.contiguous_format)


# This process's, if it is a worker.
outbox: Outbox | None = None


class _Lease:
    """The keeper of a batch that has arrived. When it goes, the worker may use the slab again."""

    live = 0
    forks = 0

    def __init__(self, number: int, returned: deque[int]) -> None:
        self._number, self._returned, self._forks = number, returned, self.forks
        type(self).live += 1

    def __del__(self) -> None:
        type(self).live -= 1
        if self._forks == self.forks:  # else a forked child may still be reading it
            self._returned.append(self._number)

    @classmethod
    def count_fork(cls) -> None:
        cls.forks += 1


_platform.at_fork(before=_Lease.count_fork)


class Inbox:
    """The slabs of one worker, as the loader's process has mapped them."""

    def __init__(self) -> None:
        self.mappings: dict[int, _C._Mapping] = {}
        self._returned: deque[int] = deque()

    def tensor(self, number: int, shape: Sequence[int], dtype: rtensor.dtype) -> Tensor:
        size = math.prod(shape) * dtype.itemsize
        storage = self.mappings[number].storage(0, size, _Lease(number, self._returned), True)
        return _tensor(storage.clone() if _Lease.live > _MOST_LEASES else storage, shape, dtype)

    def keep_only(self, numbers: list[int]) -> None:
        self.mappings = {number: self.mappings[number] for number in self.mappings.keys() & numbers}

    def returned(self) -> list[int]:
        """The slabs that have been let go since the last call."""
        return [self._returned.popleft() for _ in range(len(self._returned))]

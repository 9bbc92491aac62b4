"""What a worker process knows about itself."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class WorkerInfo:
    id: int
    num_workers: int
    seed: int
    dataset: Any


_worker_info: WorkerInfo | None = None


def get_worker_info() -> WorkerInfo | None:
    """In a loader's worker, its `id`, `num_workers`, `seed` and copy of the `dataset`. Elsewhere None."""
    return _worker_info


def _generate_state(base_seed: int, worker_id: int) -> list[int]:
    """The seed that PyTorch gives NumPy in a worker. Only a process that has NumPy asks for it."""
    from numpy.random import SeedSequence

    high, low = divmod(base_seed, 2**32)
    return list(map(int, SeedSequence([worker_id, low, high]).generate_state(4)))


class ManagerWatchdog:
    """Tells a worker whether the process that started it still runs."""

    def __init__(self) -> None:
        self.manager_pid = os.getppid()

    def is_alive(self) -> bool:
        return os.getppid() == self.manager_pid


@dataclass(frozen=True)
class _IterableDatasetStopIteration:
    """A worker's message that its stream has ended."""

    worker_id: int


@dataclass(frozen=True)
class _ResumeIteration:
    """The message that starts another pass in a persistent worker."""

    seed: int | None = None

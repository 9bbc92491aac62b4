"""Loading a dataset in batches."""

from __future__ import annotations

import itertools
import multiprocessing
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Generic, TypeVar

import rtensor
from rtensor import Generator
from rtensor.utils._containers import map_leaves
from rtensor.utils.data._collate import default_collate, default_convert
from rtensor.utils.data._fetch import Fetcher
from rtensor.utils.data._workers import Pool
from rtensor.utils.data.dataset import IterableDataset
from rtensor.utils.data.sampler import BatchSampler, RandomSampler, SequentialSampler, count_batches, draw_seed

__all__ = ["DataLoader", "default_collate", "default_convert"]

_Item = TypeVar("_Item", covariant=True)
_GIVEN_TO_WORKERS = ("collate_fn", "num_workers", "timeout", "worker_init_fn", "multiprocessing_context")


def _refuse(case: str, **given: object) -> None:
    if names := [name for name, is_given in given.items() if is_given]:
        raise ValueError(
            f"DataLoader: expected no {' or '.join(names)} {case}, got {'one' if len(names) == 1 else 'them'}"
        )


class DataLoader(Generic[_Item]):
    """An iterable over the batches of a dataset.

    Args:
        batch_size: How many samples make a batch. None gives them one by one, with no new dimension.
        shuffle: Whether each pass has a new random order.
        sampler: The keys to visit, in place of `shuffle`.
        batch_sampler: The list of keys of each batch, in place of all the above and `drop_last`.
        num_workers: How many processes make batches ahead of their use. With 0, this one makes each on demand.
        collate_fn: Makes a batch from a list of samples.
        pin_memory: Whether to pin the batches, if there is a GPU.
        drop_last: Whether to leave out a short last batch.
        timeout: If not 0, the most seconds to wait for a worker.
        worker_init_fn: Called in each worker with its id, after `rtensor`, `random` and NumPy have been seeded.
        multiprocessing_context: A context, or the name of a start method.
        generator: The source of the order and of the workers' seeds.
        prefetch_factor: How many batches each worker makes ahead. By default 2.
        persistent_workers: Whether the workers live on between passes, each with its copy of the dataset.
        in_order: Has no effect: batches always come in order.
    """

    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[list[Any]] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], object] | None = None,
        multiprocessing_context: Any = None,
        generator: Generator | None = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
    ) -> None:
        for name, value, least in (
            ("num_workers", num_workers, 0),
            ("timeout", timeout, 0),
            ("prefetch_factor", prefetch_factor, 1),
        ):
            if value is not None and value < least:
                raise ValueError(f"DataLoader: expected {name} to be at least {least}, got {value}")
        if not num_workers:
            _refuse(
                "without workers",
                prefetch_factor=prefetch_factor,
                persistent_workers=persistent_workers,
                multiprocessing_context=multiprocessing_context,
            )
        has_sampler = sampler is not None
        if isinstance(dataset, IterableDataset):
            _refuse(
                "with an IterableDataset", shuffle=shuffle, sampler=has_sampler, batch_sampler=batch_sampler is not None
            )
            sampler = itertools.repeat(None)
        elif has_sampler:
            _refuse("with a sampler", shuffle=shuffle)
        if sampler is None:
            sampler = RandomSampler(dataset, generator=generator) if shuffle else SequentialSampler(dataset)
        if batch_sampler is not None:
            _refuse(
                "with a batch_sampler",
                batch_size=batch_size != 1,
                shuffle=shuffle,
                sampler=has_sampler,
                drop_last=drop_last,
            )
            batch_size = None
        elif batch_size is None:
            _refuse("with batch_size=None", drop_last=drop_last)
        else:
            batch_sampler = BatchSampler(sampler, batch_size, drop_last)
        if isinstance(multiprocessing_context, str):
            multiprocessing_context = multiprocessing.get_context(multiprocessing_context)

        self.dataset, self.batch_size, self.drop_last, self.generator = dataset, batch_size, drop_last, generator
        self.sampler, self.batch_sampler, self.pin_memory = sampler, batch_sampler, pin_memory
        self.collate_fn = collate_fn or (default_convert if batch_sampler is None else default_collate)
        self.num_workers, self.timeout, self.worker_init_fn = num_workers, timeout, worker_init_fn
        self.multiprocessing_context, self.persistent_workers = multiprocessing_context, persistent_workers
        self.prefetch_factor = prefetch_factor or (2 if num_workers else None)
        self._pool: Pool | None = None

    def __setattr__(self, name: str, value: object) -> None:
        if name in ("dataset", "batch_size", "drop_last", "sampler", "batch_sampler") and "_pool" in vars(self):
            raise ValueError(f"DataLoader: expected {name} to be given to the constructor, got an assignment")
        if name in _GIVEN_TO_WORKERS and "_pool" in vars(self) and value != getattr(self, name):
            self._pool = None
        super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_pool": None}

    @property
    def _auto_collation(self) -> bool:
        return self.batch_sampler is not None

    @property
    def _index_sampler(self) -> Any:
        return self.sampler if self.batch_sampler is None else self.batch_sampler

    def __len__(self) -> int:
        if isinstance(self.dataset, IterableDataset):
            return count_batches(len(self.dataset), self.batch_size or 1, self.drop_last)  # type: ignore[arg-type]
        return len(self._index_sampler)

    def _get_iterator(self) -> Iterator[Any]:
        """Subclasses override this to change what each pass gives."""
        return (_MultiProcessingDataLoaderIter if self.num_workers else _SingleProcessDataLoaderIter)(self)

    def __iter__(self) -> Iterator[Any]:
        return self._get_iterator()


def _pinned(leaf: Any) -> Any:
    return leaf.pin_memory() if hasattr(leaf, "pin_memory") else leaf


def _fetcher(loader: DataLoader[Any]) -> Fetcher:
    return Fetcher(loader.dataset, loader.collate_fn, loader._auto_collation, loader.batch_size, loader.drop_last)


class _BaseDataLoaderIter(Iterator[Any]):
    """One pass. It is not a generator, so that it can go on after a batch has raised."""

    def __init__(self, loader: DataLoader[Any]) -> None:
        self._loader, self._keys = loader, iter(loader._index_sampler)
        self._pins = loader.pin_memory and rtensor.cuda.is_available()

    def _take(self) -> list[Any]:
        """The next batch, alone in a list, which is empty at the end."""
        raise NotImplementedError

    def __next__(self) -> Any:
        for batch in self._take():
            return map_leaves(_pinned, batch) if self._pins else batch
        raise StopIteration

    def __len__(self) -> int:
        return len(self._loader)


class _SingleProcessDataLoaderIter(_BaseDataLoaderIter):
    def __init__(self, loader: DataLoader[Any]) -> None:
        super().__init__(loader)
        draw_seed(loader.generator)  # with no workers to seed, but PyTorch's orders follow this draw
        self._fetcher = _fetcher(loader)
        self._fetcher.begin(0)

    def _take(self) -> list[Any]:
        return next(map(self._fetcher.fetch, self._keys), [])


class _MultiProcessingDataLoaderIter(_BaseDataLoaderIter):
    def __init__(self, loader: DataLoader[Any]) -> None:
        super().__init__(loader)
        pool = loader._pool if loader.persistent_workers else None
        if pool is None or not pool.is_usable:
            context, seed = loader.multiprocessing_context or multiprocessing, draw_seed(loader.generator)
            pool = Pool(context, loader.num_workers, _fetcher(loader), seed, loader.worker_init_fn, loader.timeout)
            loader._pool = pool if loader.persistent_workers else None
        self._own_pool = None if loader.persistent_workers else pool
        self._prefetcher = pool.begin(self._keys, loader.prefetch_factor or 2)

    def _take(self) -> list[Any]:
        if not (batches := self._prefetcher.take()):
            self._shutdown_workers()
        return batches

    def _shutdown_workers(self) -> None:
        if pool := vars(self).get("_own_pool"):
            pool.close()

    __del__ = _shutdown_workers

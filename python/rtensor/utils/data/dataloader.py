"""Loading a dataset in batches."""

from __future__ import annotations

import functools
import itertools
import multiprocessing
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Generic, TypeVar

import rtensor
from rtensor import Generator
from rtensor.utils.data._utils.collate import default_collate, default_convert
from rtensor.utils.data._utils.fetch import _DatasetKind
from rtensor.utils.data._utils.pin_memory import pin_memory
from rtensor.utils.data._utils.worker import get_worker_info
from rtensor.utils.data._workers import MakeFetcher, Pool
from rtensor.utils.data.dataset import IterableDataset
from rtensor.utils.data.sampler import BatchSampler, RandomSampler, SequentialSampler, count_batches, draw_seed

__all__ = ["DataLoader", "default_collate", "default_convert", "get_worker_info"]

_Item = TypeVar("_Item", covariant=True)
_collate_fn_t = Callable[[list[_Item]], Any]
_worker_init_fn_t = Callable[[int], None]
_FIXED = ("dataset", "batch_size", "drop_last", "sampler", "batch_sampler")
_GIVEN_TO_WORKERS = ("collate_fn", "num_workers", "timeout", "worker_init_fn", "multiprocessing_context")


def _refuse(case: str, **given: object) -> None:
    if names := [name for name, is_given in given.items() if is_given]:
        raise ValueError(
            f"DataLoader: expected no {' or '.join(names)} {case}, got {'one' if len(names) == 1 else 'them'}"
        )


class _InfiniteConstantSampler:
    """The keys of a stream, which has no use for them."""

    def __iter__(self) -> Iterator[None]:
        return itertools.repeat(None)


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

    # For subclasses that do not call this constructor. The last three have PyTorch's names, which programs assign to.
    _pool: Pool | None = None
    _iterator: _BaseDataLoaderIter | None = None
    _IterableDataset_len_called: int | None = None
    __initialized = False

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
            sampler = _InfiniteConstantSampler()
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
        self.pin_memory_device, self.in_order = pin_memory_device, in_order
        self.__initialized = True

    def __setattr__(self, name: str, value: object) -> None:
        if name in _FIXED and self.__initialized:
            raise ValueError(f"DataLoader: expected {name} to be given to the constructor, got an assignment")
        if self._pool and (name == "_iterator" or (name in _GIVEN_TO_WORKERS and value != getattr(self, name))):
            self._pool = None
        super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_pool": None}

    def check_worker_number_rationality(self) -> None:
        """Warn if there are more workers than cores to run them."""
        if self.num_workers > (cores := rtensor._C._available_cores()):
            warnings.warn(f"DataLoader: {self.num_workers} workers will compete for {cores} cores", stacklevel=2)

    @functools.cached_property
    def _dataset_kind(self) -> int:
        return _DatasetKind.Iterable if isinstance(self.dataset, IterableDataset) else _DatasetKind.Map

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


def _living_pool(loader: DataLoader[Any]) -> Pool | None:
    pool: Pool | None = getattr(loader, "_pool", None)
    return pool if pool and loader.persistent_workers and pool.is_usable else None


class _BaseDataLoaderIter(Iterator[Any]):
    """One pass. It is not a generator, so that it can go on after a batch has raised.

    Libraries subclass it, and give it objects that only look like loaders, so it reads and keeps PyTorch's attributes.
    """

    _shared_seed, _pin_memory_device = None, None

    def __init__(self, loader: DataLoader[Any]) -> None:
        self._loader, self._dataset, self._dataset_kind = loader, loader.dataset, loader._dataset_kind
        self._auto_collation, self._collate_fn = loader._auto_collation, loader.collate_fn
        self._drop_last, self._timeout, self._num_workers = loader.drop_last, loader.timeout, loader.num_workers
        self._prefetch_factor, self._persistent_workers = loader.prefetch_factor, loader.persistent_workers
        self._pin_memory = loader.pin_memory and rtensor.cuda.is_available()
        self._index_sampler = loader._index_sampler
        self._start_sampling(loader)  # not by `_reset`, which libraries replace
        # It is drawn even with no workers to seed, since PyTorch's orders follow this draw.
        self._base_seed = pool.seed if (pool := _living_pool(loader)) else draw_seed(loader.generator)

    @property
    def _rank(self) -> int:
        return rtensor.distributed.get_rank() if rtensor.distributed.is_initialized() else 0

    @property
    def _world_size(self) -> int:
        return rtensor.distributed.get_world_size() if rtensor.distributed.is_initialized() else 1

    @property
    def _make_fetcher(self) -> MakeFetcher:
        options = self._auto_collation, self._collate_fn, self._drop_last
        return functools.partial(_DatasetKind.create_fetcher, self._dataset_kind, self._dataset, *options)

    def _reset(self, loader: DataLoader[Any], first_iter: bool = False) -> None:
        """Start again."""
        self._start_sampling(loader)

    def _start_sampling(self, loader: DataLoader[Any]) -> None:
        self._sampler_iter, self._num_yielded = iter(self._index_sampler), 0
        self._IterableDataset_len_called = loader._IterableDataset_len_called

    def _next_index(self) -> Any:
        return next(self._sampler_iter)

    def _next_data(self) -> Any:
        raise NotImplementedError

    def __next__(self) -> Any:
        batch = self._next_data()
        self._num_yielded += 1
        return batch

    def __len__(self) -> int:
        return len(self._loader)


class _SingleProcessDataLoaderIter(_BaseDataLoaderIter):
    def __init__(self, loader: DataLoader[Any]) -> None:
        super().__init__(loader)
        self._dataset_fetcher = self._make_fetcher()

    def _reset(self, loader: DataLoader[Any], first_iter: bool = False) -> None:
        super()._reset(loader, first_iter)
        self._dataset_fetcher = self._make_fetcher()

    def _next_data(self) -> Any:
        batch = self._dataset_fetcher.fetch(self._next_index())
        return pin_memory(batch) if self._pin_memory else batch


class _MultiProcessingDataLoaderIter(_BaseDataLoaderIter):
    def __init__(self, loader: DataLoader[Any]) -> None:
        super().__init__(loader)
        self._begin(loader)

    def _begin(self, loader: DataLoader[Any]) -> None:
        self._pool = _living_pool(loader) or Pool(
            loader.multiprocessing_context or multiprocessing,
            self._num_workers,
            self._dataset,
            self._make_fetcher,
            self._base_seed,
            loader.worker_init_fn,
            self._timeout,
        )
        loader._pool = self._pool if self._persistent_workers else None
        self._prefetcher = self._pool.begin(self._sampler_iter, self._prefetch_factor or 2)

    @property
    def _workers(self) -> list[Any]:
        return self._pool.processes

    def _reset(self, loader: DataLoader[Any], first_iter: bool = False) -> None:
        self._shutdown_workers()
        super()._reset(loader, first_iter)
        self._begin(loader)

    def _next_data(self) -> Any:
        for batch in self._prefetcher.take():
            return pin_memory(batch) if self._pin_memory else batch
        self._shutdown_workers()
        raise StopIteration

    def _shutdown_workers(self) -> None:
        """Persistent ones belong to the loader, and may be serving another pass."""
        if "_pool" in vars(self) and not self._persistent_workers:
            self._pool.close()

    def __del__(self) -> None:
        self._shutdown_workers()

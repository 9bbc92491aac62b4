"""Making batches, in whichever process does that."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rtensor.utils.data.dataset import items_of
from rtensor.utils.data.sampler import next_few

# A StopIteration from the user's code would silently end the caller's loop.
_STRAY_STOP = "DataLoader: expected a sample, got StopIteration"


class _BaseDatasetFetcher:
    def __init__(self, dataset: Any, auto_collation: bool, collate_fn: Callable[[Any], Any], drop_last: bool) -> None:
        self.dataset, self.collate_fn = dataset, collate_fn
        self.auto_collation, self.drop_last = auto_collation, drop_last

    def fetch(self, possibly_batched_index: Any) -> Any:
        """The batch for what a sampler gave. StopIteration means that a stream has ended."""
        raise NotImplementedError


class _MapDatasetFetcher(_BaseDatasetFetcher):
    def fetch(self, possibly_batched_index: Any) -> Any:
        key = possibly_batched_index
        try:
            return self.collate_fn(items_of(self.dataset, key) if self.auto_collation else self.dataset[key])
        except StopIteration as error:
            raise RuntimeError(_STRAY_STOP) from error


class _IterableDatasetFetcher(_BaseDatasetFetcher):
    def __init__(self, dataset: Any, auto_collation: bool, collate_fn: Callable[[Any], Any], drop_last: bool) -> None:
        super().__init__(dataset, auto_collation, collate_fn, drop_last)
        try:
            self.dataset_iter, self.ended = iter(dataset), False
        except StopIteration as error:
            raise RuntimeError(_STRAY_STOP) from error

    def fetch(self, possibly_batched_index: Any) -> Any:
        size = len(possibly_batched_index) if self.auto_collation else 1
        samples = [] if self.ended else next_few(self.dataset_iter, size)
        self.ended = len(samples) < size
        if self.ended and (self.drop_last or not samples):
            raise StopIteration
        try:
            return self.collate_fn(samples if self.auto_collation else samples[0])
        except StopIteration as error:
            raise RuntimeError(_STRAY_STOP) from error


class _DatasetKind:
    """Whether a dataset is indexed or is a stream."""

    Map, Iterable = 0, 1

    @staticmethod
    def create_fetcher(
        kind: int, dataset: Any, auto_collation: bool, collate_fn: Callable[[Any], Any], drop_last: bool
    ) -> _BaseDatasetFetcher:
        fetcher = _IterableDatasetFetcher if kind == _DatasetKind.Iterable else _MapDatasetFetcher
        return fetcher(dataset, auto_collation, collate_fn, drop_last)

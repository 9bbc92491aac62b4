"""Making batches, in whichever process does that."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from rtensor.utils.data.dataset import IterableDataset, items_of
from rtensor.utils.data.sampler import batches


@dataclass
class Fetcher:
    dataset: Any
    collate: Callable[[Any], Any]
    is_batched: bool
    batch_size: int | None
    drop_last: bool
    _stream: Iterator[Any] | None = None

    def restart(self) -> None:
        self._stream = None

    def fetch(self, key: Any) -> list[Any]:
        """The batch for what a sampler gave, alone in a list, which is empty once a stream has ended."""
        try:
            if not isinstance(self.dataset, IterableDataset):
                return [self.collate(items_of(self.dataset, key) if self.is_batched else self.dataset[key])]
            if self._stream is None:
                self._stream = batches(self.dataset, self.batch_size or 1, self.drop_last)
            for samples in self._stream:
                return [self.collate(samples if self.is_batched else samples[0])]
            return []
        except StopIteration as error:  # which would silently end the caller's loop
            raise RuntimeError("DataLoader: expected a sample, got StopIteration") from error

"""Making batches, in whichever process does that."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from rtensor.utils.data.dataset import IterableDataset, items_of
from rtensor.utils.data.sampler import next_few


@dataclass
class Fetcher:
    dataset: Any
    collate: Callable[[Any], Any]
    is_batched: bool
    batch_size: int | None
    drop_last: bool
    # For the number of each pass over an IterableDataset, its iterator, or None if a later pass has taken that.
    _streams: dict[int, Iterator[Any] | None] = field(default_factory=dict)

    def begin(self, number: int) -> None:
        """Start the stream of a pass, unless it has been started."""
        if number not in self._streams and isinstance(self.dataset, IterableDataset):
            stream = iter(self.dataset)
            self._streams = {other: None if held is stream else held for other, held in self._streams.items()}
            self._streams[number] = stream

    def keep_only(self, under_way: list[int]) -> None:
        """Drop the streams of passes that are over. Other threads may have begun more since the list was made."""
        newest = max(under_way)
        self._streams = {n: stream for n, stream in self._streams.items() if n in under_way or n > newest}

    def fetch(self, key: Any, number: int = 0) -> list[Any]:
        """The batch for what a sampler gave, alone in a list, which is empty once a stream has ended."""
        try:
            if not isinstance(self.dataset, IterableDataset):
                return [self.collate(items_of(self.dataset, key) if self.is_batched else self.dataset[key])]
            self.begin(number)
            if (stream := self._streams[number]) is None:
                raise RuntimeError(
                    "DataLoader: expected an iterator for each pass, got one that a later pass restarted"
                )
            samples = next_few(stream, size := self.batch_size or 1)
            if len(samples) < size:
                self._streams[number] = iter(())
                if self.drop_last or not samples:
                    return []
            return [self.collate(samples if self.is_batched else samples[0])]
        except StopIteration as error:  # which would silently end the caller's loop
            raise RuntimeError("DataLoader: expected a sample, got StopIteration") from error

"""Orders in which to visit a dataset."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence, Sized
from itertools import repeat
from typing import Generic, TypeVar

import rtensor
from rtensor import Generator, Tensor

__all__ = [
    "BatchSampler",
    "RandomSampler",
    "Sampler",
    "SequentialSampler",
    "SubsetRandomSampler",
    "WeightedRandomSampler",
]

_Key = TypeVar("_Key", covariant=True)
_Item = TypeVar("_Item")
_DRAWS_AT_ONCE = 32  # as in PyTorch, so that draws by others from the same generator fall in the same places


def permutation(count: int, generator: Generator | None) -> list[int]:
    return list(rtensor.randperm(count, generator=generator, device="cpu").tolist())


def draw_seed(generator: Generator | None) -> int:
    return int(rtensor.empty((), dtype=rtensor.int64, device="cpu").random_(generator=generator))


def next_few(items: Iterator[_Item], count: int) -> list[_Item]:
    """Not `islice`, which calls `__iter__`, and so restarts a dataset or sampler that is its own iterator."""
    return list(map(next, repeat(items, count)))


def batches(items: Iterable[_Item], size: int, drop_last: bool) -> Iterator[list[_Item]]:
    remaining = iter(items)
    while len(batch := next_few(remaining, size)) == size:
        yield batch
    if batch and not drop_last:
        yield batch


def count_batches(length: int, size: int, drop_last: bool) -> int:
    return (length if drop_last else length + size - 1) // size


def _check_count(owner: object, name: str, count: object) -> None:
    if not isinstance(count, int) or isinstance(count, bool) or count <= 0:
        raise ValueError(f"{type(owner).__name__}: expected a positive int as {name}, got {count!r}")


def _check_flag(owner: object, name: str, flag: object, error: type[Exception] = ValueError) -> None:
    if not isinstance(flag, bool):
        raise error(f"{type(owner).__name__}: expected a bool as {name}, got {flag!r}")


class Sampler(Generic[_Key]):
    """The keys of one pass over a dataset. Subclasses define `__iter__`, and usually `__len__`."""

    def __init__(self, data_source: Sized | None = None) -> None:
        pass

    def __iter__(self) -> Iterator[_Key]:
        raise NotImplementedError(f"{type(self).__name__} must define __iter__")


class SequentialSampler(Sampler[int]):
    """Every index, in order."""

    def __init__(self, data_source: Sized) -> None:
        self.data_source = data_source

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self)))

    def __len__(self) -> int:
        return len(self.data_source)


class RandomSampler(Sampler[int]):
    """Random indices, by default as many as there are. Without `replacement`, none repeats until all have come."""

    def __init__(
        self,
        data_source: Sized,
        replacement: bool = False,
        num_samples: int | None = None,
        generator: Generator | None = None,
    ) -> None:
        self.data_source, self.replacement, self.generator = data_source, replacement, generator
        self._num_samples = num_samples
        _check_flag(self, "replacement", replacement, TypeError)
        _check_count(self, "num_samples", self.num_samples)

    @property
    def num_samples(self) -> int:
        """How many indices a pass yields."""
        return len(self.data_source) if self._num_samples is None else self._num_samples

    def __iter__(self) -> Iterator[int]:
        draws = Generator().manual_seed(draw_seed(None)) if self.generator is None else self.generator
        count, left = len(self.data_source), self.num_samples
        if left and not count:
            raise ValueError("RandomSampler: expected samples to draw from, got an empty dataset")
        while left:
            if self.replacement:
                indices = rtensor.randint(count, (min(left, _DRAWS_AT_ONCE),), generator=draws, device="cpu").tolist()
            else:
                indices = permutation(count, draws)[:left]
            yield from indices
            left -= len(indices)
        if draws is self.generator and count and not self.replacement and self.num_samples % count == 0:
            rtensor.randperm(count, generator=draws, device="cpu")  # PyTorch's next epoch comes after a spare order

    def __len__(self) -> int:
        return self.num_samples


class SubsetRandomSampler(Sampler[int]):
    """`indices` in a random order."""

    def __init__(self, indices: Sequence[int], generator: Generator | None = None) -> None:
        self.indices, self.generator = indices, generator

    def __iter__(self) -> Iterator[int]:
        for position in permutation(len(self), self.generator):
            yield self.indices[position]

    def __len__(self) -> int:
        return len(self.indices)


class WeightedRandomSampler(Sampler[int]):
    """`num_samples` indices, each drawn with a probability in proportion to its weight."""

    def __init__(
        self,
        weights: Sequence[float] | Tensor,
        num_samples: int,
        replacement: bool = True,
        generator: Generator | None = None,
    ) -> None:
        _check_count(self, "num_samples", num_samples)
        _check_flag(self, "replacement", replacement)
        self.weights = rtensor.as_tensor(weights, dtype=rtensor.float64)
        if self.weights.dim() != 1:
            raise ValueError(
                f"WeightedRandomSampler: expected a vector of weights, got the shape {list(self.weights.shape)}"
            )
        self.num_samples, self.replacement, self.generator = num_samples, replacement, generator

    def __iter__(self) -> Iterator[int]:
        yield from rtensor.multinomial(
            self.weights, self.num_samples, self.replacement, generator=self.generator
        ).tolist()

    def __len__(self) -> int:
        return self.num_samples


class BatchSampler(Sampler[list[int]]):
    """The keys of `sampler` in lists of `batch_size`. A shorter last one is left out if `drop_last`."""

    def __init__(self, sampler: Iterable[int], batch_size: int, drop_last: bool) -> None:
        _check_count(self, "batch_size", batch_size)
        _check_flag(self, "drop_last", drop_last)
        self.sampler, self.batch_size, self.drop_last = sampler, batch_size, drop_last

    def __iter__(self) -> Iterator[list[int]]:
        return batches(self.sampler, self.batch_size, self.drop_last)

    def __len__(self) -> int:
        return count_batches(len(self.sampler), self.batch_size, self.drop_last)  # type: ignore[arg-type]

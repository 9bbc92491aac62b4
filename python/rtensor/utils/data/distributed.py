"""Sharing a dataset among ranks."""

from __future__ import annotations

from collections.abc import Iterator, Sized

import rtensor
from rtensor.utils.data.sampler import Sampler, count_batches, permutation

__all__ = ["DistributedSampler"]


class DistributedSampler(Sampler[int]):
    """One rank's share of a dataset's indices. Call `set_epoch` before each epoch, for a new order.

    The shares are equally long: a few indices are repeated, or with `drop_last` left out.
    """

    def __init__(
        self,
        dataset: Sized,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
        drop_last: bool = False,
    ) -> None:
        self.num_replicas = rtensor.distributed.get_world_size() if num_replicas is None else num_replicas
        self.rank = rtensor.distributed.get_rank() if rank is None else rank
        if not 0 <= self.rank < self.num_replicas:
            raise ValueError(f"DistributedSampler: expected a rank from 0 to {self.num_replicas - 1}, got {self.rank}")
        self.dataset, self.shuffle, self.seed, self.drop_last, self.epoch = dataset, shuffle, seed, drop_last, 0
        self.num_samples = count_batches(len(dataset), self.num_replicas, drop_last)
        self.total_size = self.num_samples * self.num_replicas

    def __iter__(self) -> Iterator[int]:
        count = len(self.dataset)
        generator = rtensor.Generator("cpu").manual_seed(self.seed + self.epoch)
        order = permutation(count, generator) if self.shuffle else range(count)
        return (order[turn % count] for turn in range(self.rank, self.total_size, self.num_replicas))

    def __len__(self) -> int:
        return self.num_samples

    def set_epoch(self, epoch: int) -> None:
        """Choose the order, which is the same on every rank."""
        self.epoch = epoch

"""Batch dimensions taken as part of one event."""

from __future__ import annotations

from typing import Self

from rtensor import Tensor
from rtensor.distributions._arguments import (
    Shape,
    sum_last,
)
from rtensor.distributions.distribution import Distribution

__all__ = ["Independent"]


class Independent(Distribution):
    """Takes the last dimensions of a distribution's batch as part of its event, so that `log_prob` sums over them."""

    def __init__(
        self, base_distribution: Distribution, reinterpreted_batch_ndims: int, validate_args: bool | None = None
    ) -> None:
        shape, rank = base_distribution._extended_shape(), len(base_distribution.batch_shape)
        if not 0 <= reinterpreted_batch_ndims <= rank:
            raise ValueError(f"Independent: expected from 0 to {rank} dimensions, got {reinterpreted_batch_ndims}")
        self.base_dist, self.reinterpreted_batch_ndims = base_distribution, reinterpreted_batch_ndims
        self.has_rsample, kept = base_distribution.has_rsample, rank - reinterpreted_batch_ndims
        super().__init__(shape[:kept], shape[kept:], validate_args)

    @property
    def mean(self) -> Tensor:
        return self.base_dist.mean

    @property
    def mode(self) -> Tensor:
        return self.base_dist.mode

    @property
    def variance(self) -> Tensor:
        return self.base_dist.variance

    @property
    def stddev(self) -> Tensor:
        return self.base_dist.stddev

    def expand(self, batch_shape: Shape) -> Self:
        result = super().expand(batch_shape)
        result.base_dist = self.base_dist.expand((*batch_shape, *self.event_shape[: self.reinterpreted_batch_ndims]))
        return result

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        return self.base_dist.sample(sample_shape)

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        return self.base_dist.rsample(sample_shape)

    def log_prob(self, value: Tensor) -> Tensor:
        return sum_last(self.base_dist.log_prob(value), self.reinterpreted_batch_ndims)

    def entropy(self) -> Tensor:
        return sum_last(self.base_dist.entropy(), self.reinterpreted_batch_ndims)

    def __repr__(self) -> str:
        return f"Independent({self.base_dist}, {self.reinterpreted_batch_ndims})"

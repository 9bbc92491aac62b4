"""One choice among several, as a one-hot vector."""

from __future__ import annotations

import rtensor
from rtensor import Tensor, where
from rtensor.distributions._arguments import BINARY, Domain, Shape
from rtensor.distributions._stable import (
    complement,
)
from rtensor.distributions.categorical import Categorical

__all__ = ["OneHotCategorical"]


class OneHotCategorical(Categorical):
    """A `Categorical` whose values are vectors with a 1 at the index."""

    _support = Domain("one-hot vectors", lambda x: BINARY.holds(x).all(-1) & (x.sum(-1) == 1))

    def __init__(
        self, probs: Tensor | None = None, logits: Tensor | None = None, validate_args: bool | None = None
    ) -> None:
        super().__init__(probs, logits, validate_args)
        self._event_shape = rtensor.Size([self._count])

    def _one_hot(self, index: Tensor) -> Tensor:
        return index.new_zeros((*index.shape, self._count)).scatter_(-1, index.unsqueeze(-1), 1)

    @property
    def mean(self) -> Tensor:
        return self.probs

    @property
    def mode(self) -> Tensor:
        return self._one_hot(super().mode).type_as(self.probs)

    @property
    def variance(self) -> Tensor:
        return self.probs * complement(self.probs)

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        return self._one_hot(super().sample(sample_shape)).type_as(self.probs)

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return where(value != 0, self.logits, 0).sum(-1)

"""The distribution of one trial with two outcomes."""

from __future__ import annotations

import math
from typing import ClassVar

import rtensor
from rtensor import Tensor
from rtensor.distributions import constraints
from rtensor.distributions._arguments import Shape, Value
from rtensor.distributions._stable import rounded_like, times
from rtensor.distributions._trial import Trial
from rtensor.distributions.exp_family import ExponentialFamily
from rtensor.nn.functional import logsigmoid

__all__ = ["Bernoulli"]


class Bernoulli(Trial, ExponentialFamily):
    """1 with the probability `probs`, or the log-odds `logits`, and otherwise 0."""

    arg_constraints: ClassVar = {"probs": constraints.unit_interval, "logits": constraints.real}
    support = constraints.boolean
    has_enumerate_support = True
    _mean_carrier_measure = 0

    def __init__(
        self, probs: Value | None = None, logits: Value | None = None, validate_args: bool | None = None
    ) -> None:
        self._hold(probs, logits)
        super().__init__(self._param.shape, (), validate_args)

    @property
    def mean(self) -> Tensor:
        return self.probs

    @property
    def mode(self) -> Tensor:
        return (self.logits > 0).type_as(self.logits).masked_fill(self.logits == 0, math.nan)

    @property
    def variance(self) -> Tensor:
        return rounded_like(self._outcomes()[0].prod(-1), self.probs)

    @property
    def stddev(self) -> Tensor:
        return rounded_like((self._outcomes()[1].sum(-1) / 2).exp(), self.probs)

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        return rtensor.bernoulli(self.probs.detach().expand(self._extended_shape(sample_shape)))

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        of_zero, of_one = self._log_chances()
        value = value.type_as(of_one)
        return times(value, of_one) + times(1 - value, of_zero)

    def entropy(self) -> Tensor:
        return rounded_like(-times(*self._outcomes()).sum(-1), self.probs)

    def enumerate_support(self, expand: bool = True) -> Tensor:
        return self._enumerated(self._param.new_tensor([0, 1]), expand)

    @property
    def _natural_params(self) -> tuple[Tensor, ...]:
        return (self.logits,)

    def _log_normalizer(self, *natural_params: Tensor) -> Tensor:
        (logits,) = natural_params
        return -logsigmoid(-logits)

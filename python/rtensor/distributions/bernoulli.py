"""The distribution of one trial with two outcomes."""

from __future__ import annotations

import math
from functools import cached_property
from typing import ClassVar

import rtensor
from rtensor import Tensor, where
from rtensor.distributions._arguments import BINARY, REAL, UNIT, Shape, Value, one_of
from rtensor.distributions._stable import (
    log_or_minus_inf,
    rounded_like,
    times,
)
from rtensor.distributions.distribution import Distribution
from rtensor.nn.functional import logsigmoid

__all__ = ["Bernoulli"]


class Bernoulli(Distribution):
    """1 with the probability `probs`, or the log-odds `logits`, and otherwise 0."""

    _parameters: ClassVar = {"probs": UNIT, "logits": REAL}
    _support = BINARY
    _has_probs = False

    def __init__(
        self, probs: Value | None = None, logits: Value | None = None, validate_args: bool | None = None
    ) -> None:
        name, value = one_of(self, probs, logits)
        setattr(self, name, value)
        self._has_probs = name == "probs"
        super().__init__(value.shape, (), validate_args)

    @cached_property
    @rtensor.enable_grad()  # the first use may be under no_grad, and a later one not
    def probs(self) -> Tensor:
        """The probability of a 1."""
        return self.logits.sigmoid()

    @cached_property
    @rtensor.enable_grad()
    def logits(self) -> Tensor:
        """The log-odds of a 1."""
        is_certain = (self.probs == 0) | (self.probs == 1)
        return where(is_certain, self.probs.detach().logit(), where(is_certain, 0.5, self.probs).logit())

    def _log_chances(self, dtype: rtensor.dtype | None = None) -> tuple[Tensor, Tensor]:
        """Of 0 and of 1, from the parameter that was given."""
        if not self._has_probs:
            logits = self.logits.to(dtype=dtype)
            return logsigmoid(-logits), logsigmoid(logits)
        probs = self.probs.to(dtype=dtype)
        return where(probs == 1, -math.inf, (-where(probs == 1, 0, probs)).log1p()), log_or_minus_inf(probs)

    def _outcomes(self) -> tuple[Tensor, Tensor]:
        """The probabilities of 0 and 1 along a new last dimension, and their logarithms, in float64."""
        logs = rtensor.stack(self._log_chances(rtensor.float64), -1)
        if not self._has_probs:
            return logs.exp(), logs
        probs = self.probs.double()
        return rtensor.stack([1 - probs, probs], -1), logs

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

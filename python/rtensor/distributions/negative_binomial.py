"""The number of successes before a number of failures."""

from __future__ import annotations

from typing import ClassVar

import rtensor
from rtensor import Tensor, where
from rtensor.distributions import constraints
from rtensor.distributions._arguments import Shape, Value
from rtensor.distributions._gamma import log_gamma_noise
from rtensor.distributions._stable import log_multinomial, log_ratio, rounded_like
from rtensor.distributions._trial import Trial

__all__ = ["NegativeBinomial"]


class NegativeBinomial(Trial):
    """The successes before `total_count` failures, each with the probability `probs` or the log-odds `logits`."""

    arg_constraints: ClassVar = {
        "total_count": constraints.greater_than_eq(0),
        "probs": constraints.half_open_interval(0.0, 1.0),
        "logits": constraints.real,
    }
    support = constraints.nonnegative_integer

    def __init__(
        self,
        total_count: Value,
        probs: Value | None = None,
        logits: Value | None = None,
        validate_args: bool | None = None,
    ) -> None:
        (count,) = self._hold(probs, logits, total_count)
        self.total_count = count.type_as(self._param)
        super().__init__(count.shape, (), validate_args)

    def _odds(self) -> Tensor:
        return self.probs / (1 - self.probs) if self._has_probs else self.logits.exp()

    @property
    def mean(self) -> Tensor:
        return self.total_count * self._odds()

    @property
    def mode(self) -> Tensor:
        return ((self.total_count - 1) * self._odds()).floor().clamp(min=0)

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 + self._odds())

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        with rtensor.no_grad():
            logs = log_gamma_noise(self.total_count, self._extended_shape(sample_shape))
            rate = where(self.total_count == 0, 0, (logs + self.logits).exp())
            return rtensor.poisson(rounded_like(rate, self._param))

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        failures, successes = rtensor.broadcast_tensors(self.total_count.double(), value.double())
        logs = log_multinomial(rtensor.stack([failures, successes], -1), self._outcomes()[1])
        # The last trial must be a failure.
        share = log_ratio(where(successes == 0, 1, failures), where(successes == 0, 1, failures + successes))
        return rounded_like(logs + share, self._param, value)

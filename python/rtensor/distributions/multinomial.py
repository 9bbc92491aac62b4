"""The counts of repeated choices among several."""

from __future__ import annotations

import math

import rtensor
from rtensor import Tensor
from rtensor.distributions import constraints
from rtensor.distributions._arguments import Shape
from rtensor.distributions._choice import Choice
from rtensor.distributions._stable import complement, log_multinomial, rounded_like, times
from rtensor.distributions.binomial import Binomial
from rtensor.distributions.categorical import Categorical
from rtensor.distributions.constraints import Constraint

__all__ = ["Multinomial"]


class Multinomial(Choice):
    """How often each outcome of a `Categorical` comes in `total_count` draws. `log_prob` takes any lesser total."""

    def __init__(
        self,
        total_count: int = 1,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        if not isinstance(total_count, int):
            raise NotImplementedError(f"Multinomial: expected one int as total_count, got {type(total_count).__name__}")
        if total_count < 0:
            raise ValueError(f"Multinomial: expected a total_count of at least 0, got {total_count}")
        self.total_count = total_count
        super().__init__(probs, logits, validate_args)

    @constraints.dependent_property(is_discrete=True, event_dim=1)
    def support(self) -> Constraint:
        return constraints.multinomial(self.total_count)

    @property
    def mean(self) -> Tensor:
        return self.total_count * self.probs

    @property
    def variance(self) -> Tensor:
        return self.mean * complement(self.probs)

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        draws = self._categorical.sample((self.total_count, *sample_shape)).movedim(0, -1)
        counts = draws.new_zeros(self._extended_shape(sample_shape)).scatter_add_(-1, draws, rtensor.ones_like(draws))
        return counts.type_as(self._param)

    def _logs(self) -> Tensor:
        """Normalised again in float64, since a large count magnifies the rounding of the sum."""
        logs = self.logits.double()
        return logs if self.logits.dtype == logs.dtype else Categorical(logits=logs, validate_args=False).logits

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return rounded_like(log_multinomial(value.double(), self._logs()), self._param, value)

    def entropy(self) -> Tensor:
        count, logs = self.total_count, self._logs()
        each = Binomial(count, logs.exp(), validate_args=False)
        counts = rtensor.arange(count + 1, dtype=logs.dtype, device=logs.device).view(-1, *[1] * logs.dim())
        log_factorials = (each.log_prob(counts).exp() * (counts + 1).lgamma()).sum((0, -1))
        result = log_factorials - math.lgamma(count + 1) - count * times(each.probs, logs).sum(-1)
        return rounded_like(result, self._param)

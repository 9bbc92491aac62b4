"""The number of successes in a number of trials."""

from __future__ import annotations

from typing import ClassVar

import rtensor
from rtensor import Tensor, _host, where
from rtensor.distributions import constraints
from rtensor.distributions._arguments import Shape, Value
from rtensor.distributions._stable import log_multinomial, rounded_like, times
from rtensor.distributions._trial import Trial
from rtensor.distributions.constraints import Constraint

__all__ = ["Binomial"]


class Binomial(Trial):
    """The successes among `total_count` trials, each with the probability `probs` or the log-odds `logits`."""

    has_enumerate_support = True
    arg_constraints: ClassVar = {
        "total_count": constraints.nonnegative_integer,
        "probs": constraints.unit_interval,
        "logits": constraints.real,
    }

    def __init__(
        self,
        total_count: Value = 1,
        probs: Value | None = None,
        logits: Value | None = None,
        validate_args: bool | None = None,
    ) -> None:
        (count,) = self._hold(probs, logits, total_count)
        self.total_count = count.type_as(self._param)
        super().__init__(count.shape, (), validate_args)

    @constraints.dependent_property(is_discrete=True, event_dim=0)
    def support(self) -> Constraint:
        return constraints.integer_interval(0, self.total_count)

    @property
    def mean(self) -> Tensor:
        return self.total_count * self.probs

    @property
    def mode(self) -> Tensor:
        return ((self.total_count + 1) * self.probs).floor().minimum(self.total_count)

    @property
    def variance(self) -> Tensor:
        return rounded_like(self.total_count * self._outcomes()[0].prod(-1), self._param)

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        shape = self._extended_shape(sample_shape)
        return rtensor.binomial(self.total_count.detach().expand(shape), self.probs.detach().expand(shape))

    def _log_prob(self, value: Tensor) -> Tensor:
        counts = rtensor.broadcast_tensors(self.total_count.double() - value.double(), value.double())
        return log_multinomial(rtensor.stack(counts, -1), self._outcomes()[1])

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return rounded_like(self._log_prob(value), self._param, value)

    def _counts(self) -> Tensor:
        """From 0 to the greatest `total_count`."""
        return rtensor.arange(int(self.total_count.max()) + 1, device=self._param.device)

    def entropy(self) -> Tensor:
        counts = self._enumerated(self._counts(), False)
        logs = self._log_prob(counts.minimum(self.total_count))
        return rounded_like(-where(counts <= self.total_count, times(logs.exp(), logs), 0).sum(0), self._param)

    def enumerate_support(self, expand: bool = True) -> Tensor:
        if _host.is_violated(self.total_count == self.total_count.max()):
            raise NotImplementedError("Binomial: enumerate_support expected one total_count, got several")
        return self._enumerated(self._counts().type_as(self._param), expand)

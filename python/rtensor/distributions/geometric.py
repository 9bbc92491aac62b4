"""The number of failures before a success."""

from __future__ import annotations

from typing import ClassVar

import rtensor
from rtensor import Tensor
from rtensor.distributions import constraints
from rtensor.distributions._arguments import Shape, Value
from rtensor.distributions._stable import rounded_like, times
from rtensor.distributions._trial import Trial
from rtensor.distributions.utils import _blank

__all__ = ["Geometric"]


class Geometric(Trial):
    """The failures before the first success, which has the probability `probs` or the log-odds `logits`."""

    arg_constraints: ClassVar = {"probs": constraints.unit_interval, "logits": constraints.real}
    support = constraints.nonnegative_integer

    def __init__(
        self, probs: Value | None = None, logits: Value | None = None, validate_args: bool | None = None
    ) -> None:
        self._hold(probs, logits)
        super().__init__(self._param.shape, (), validate_args)
        if self._has_probs:
            self._check("probs", self.probs, constraints.positive)

    @property
    def mean(self) -> Tensor:
        return (1 - self.probs) / self.probs if self._has_probs else (-self.logits).exp()

    @property
    def mode(self) -> Tensor:
        return rtensor.zeros_like(self._param)

    @property
    def variance(self) -> Tensor:
        return self.mean / self.probs

    @property
    def stddev(self) -> Tensor:
        return self.mean.sqrt() / self.probs.sqrt()

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        with rtensor.no_grad():
            limits = rtensor.finfo(self._param.dtype)
            noise = _blank(self._param, self._extended_shape(sample_shape)).uniform_(limits.tiny, 1)
            return (noise.log() / -self._log_chances()[0].abs()).floor().clamp(max=limits.max)

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        of_failure, of_success = self._log_chances()
        return times(value, of_failure) + of_success

    def entropy(self) -> Tensor:
        chances, logs = self._outcomes()
        return rounded_like(-times(chances, logs).sum(-1) / chances[..., 1], self._param)

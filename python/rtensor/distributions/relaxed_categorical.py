"""Differentiable stand-ins for one choice among several."""

from __future__ import annotations

import math
from typing import ClassVar

import rtensor
from rtensor import Tensor, where
from rtensor.distributions import constraints
from rtensor.distributions._arguments import Shape, of_base
from rtensor.distributions._choice import Choice
from rtensor.distributions._stable import kept_positive
from rtensor.distributions.transformed_distribution import TransformedDistribution
from rtensor.distributions.transforms import ExpTransform
from rtensor.distributions.utils import _blank, broadcast_all, clamp_probs

__all__ = ["ExpRelaxedCategorical", "RelaxedOneHotCategorical"]


class ExpRelaxedCategorical(Choice):
    """The logarithms of a `RelaxedOneHotCategorical`, which do not underflow as its values do."""

    has_rsample = True
    support = constraints.real_vector

    def __init__(
        self,
        temperature: Tensor,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self.temperature, self._has_probs = temperature, probs is not None
        super().__init__(probs, logits, validate_args)

    def _finite_logits(self) -> Tensor:
        """The density has no limit as one of `probs` reaches 0."""
        if not self._has_probs:
            return self.logits
        return where(self.logits == -math.inf, math.log(rtensor.finfo(self.logits.dtype).eps), self.logits)

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        noise = clamp_probs(_blank(self._param, self._extended_shape(sample_shape)).uniform_())
        return ((self._finite_logits() - (-noise.log()).log()) / self.temperature).log_softmax(-1)

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        count = self._event_shape[0]
        logs = (self._finite_logits() - value * self.temperature).log_softmax(-1)
        return (logs + broadcast_all(self.temperature, logs)[0].log() * (1 - 1 / count)).sum(-1) + math.lgamma(count)


class RelaxedOneHotCategorical(TransformedDistribution):
    """Shares of 1 that approach the values of a `OneHotCategorical` as `temperature` falls to 0."""

    has_rsample = True
    arg_constraints: ClassVar = {"probs": constraints.simplex, "logits": constraints.real_vector}
    _left_to_check: ClassVar = {"probs": constraints.dependent, "logits": constraints.dependent}
    support = constraints.simplex
    temperature: Tensor = of_base("temperature", "The lower it is, the nearer the values lie to the corners.")
    probs: Tensor = of_base("probs", "The probability that each share is the greatest.")
    logits: Tensor = of_base("logits", "The logarithms of `probs`.")

    def __init__(
        self,
        temperature: Tensor,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        base = ExpRelaxedCategorical(temperature, probs, logits, validate_args)
        super().__init__(base, ExpTransform(), validate_args)

    def _from_base(self, value: Tensor) -> Tensor:
        return where(value == -math.inf, 0, kept_positive(value.softmax(-1)))

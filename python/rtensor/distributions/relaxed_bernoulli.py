"""Differentiable stand-ins for a trial with two outcomes."""

from __future__ import annotations

from typing import ClassVar

from rtensor import Tensor
from rtensor.distributions import constraints
from rtensor.distributions._arguments import Shape, Value, of_base
from rtensor.distributions._trial import Trial
from rtensor.distributions.transformed_distribution import TransformedDistribution
from rtensor.distributions.transforms import SigmoidTransform
from rtensor.distributions.utils import _blank, broadcast_all, clamp_probs
from rtensor.nn.functional import logsigmoid

__all__ = ["LogitRelaxedBernoulli", "RelaxedBernoulli"]


class LogitRelaxedBernoulli(Trial):
    """The log-odds of a `RelaxedBernoulli`, which keep the digits that its values lose near 0 and 1."""

    has_rsample = True
    arg_constraints: ClassVar = {"probs": constraints.unit_interval, "logits": constraints.real}
    support = constraints.real

    def __init__(
        self,
        temperature: Tensor,
        probs: Value | None = None,
        logits: Value | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self.temperature = temperature
        self._hold(probs, logits)
        super().__init__(self._param.shape, (), validate_args)

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        noise = clamp_probs(_blank(self._param, self._extended_shape(sample_shape)).uniform_())
        return (noise.logit() + self._finite_logits()) / self.temperature

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        noise = value * self.temperature - self._finite_logits()
        return logsigmoid(noise) + logsigmoid(-noise) + broadcast_all(self.temperature, noise)[0].log()


class RelaxedBernoulli(TransformedDistribution):
    """Values in `(0, 1)` that approach those of a `Bernoulli` as `temperature` falls to 0."""

    has_rsample = True
    arg_constraints: ClassVar = {"probs": constraints.unit_interval, "logits": constraints.real}
    _left_to_check: ClassVar = {"probs": constraints.dependent, "logits": constraints.dependent}
    support = constraints.unit_interval
    temperature: Tensor = of_base("temperature", "The lower it is, the nearer the values lie to 0 and 1.")
    probs: Tensor = of_base("probs", "The probability of a value above one half.")
    logits: Tensor = of_base("logits", "The log-odds of a value above one half.")

    def __init__(
        self,
        temperature: Tensor,
        probs: Value | None = None,
        logits: Value | None = None,
        validate_args: bool | None = None,
    ) -> None:
        base = LogitRelaxedBernoulli(temperature, probs, logits, validate_args)
        super().__init__(base, SigmoidTransform(), validate_args)

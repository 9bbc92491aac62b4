"""The Weibull distribution."""

from __future__ import annotations

import math
from typing import ClassVar

import rtensor
from rtensor import Tensor, where
from rtensor.distributions import constraints
from rtensor.distributions._arguments import Value
from rtensor.distributions._stable import EULER, kept_positive, log1mexp, log_ratio, rounded_like, times
from rtensor.distributions.exponential import Exponential
from rtensor.distributions.transformed_distribution import TransformedDistribution
from rtensor.distributions.transforms import AffineTransform, PowerTransform, Transform
from rtensor.distributions.utils import broadcast_all, lazy_property

__all__ = ["Weibull"]


class Weibull(TransformedDistribution):
    """A lifetime whose hazard grows as the power `concentration - 1` of its age, in units of `scale`."""

    arg_constraints: ClassVar = {"scale": constraints.positive, "concentration": constraints.positive}
    support = constraints.positive

    def __init__(self, scale: Value, concentration: Value, validate_args: bool | None = None) -> None:
        self.scale, self.concentration = broadcast_all(scale, concentration)
        base = Exponential(rtensor.ones_like(self.scale), validate_args=False)
        steps: list[Transform] = [PowerTransform(self.concentration_reciprocal), AffineTransform(0, self.scale)]
        super().__init__(base, steps, validate_args)

    @lazy_property
    def concentration_reciprocal(self) -> Tensor:
        """`1 / concentration`."""
        return self.concentration.reciprocal()

    def _log_mean(self) -> Tensor:
        return self.scale.double().log() + (1 + self.concentration.double().reciprocal()).lgamma()

    def _log_variance(self) -> Tensor:
        power = self.concentration.double().reciprocal()
        t = power.clamp(max=1e-3)
        # The coefficients are (2^k - 2) ζ(k) / k.
        series = (
            t * t * (1.6449340668482264 - t * (2.4041138063191885 - t * (3.788131317988984 - t * 6.22156653086022)))
        )
        spread = where(power < 1e-3, series, (1 + 2 * power).lgamma() - 2 * (1 + power).lgamma())
        return 2 * self._log_mean() + spread + log1mexp(-spread)

    @property
    def mean(self) -> Tensor:
        return rounded_like(self._log_mean().exp(), self.scale)

    @property
    def mode(self) -> Tensor:
        return self.scale * ((self.concentration - 1) / self.concentration).pow(self.concentration_reciprocal)

    @property
    def variance(self) -> Tensor:
        return rounded_like(self._log_variance().exp(), self.scale)

    @property
    def stddev(self) -> Tensor:
        return rounded_like((self._log_variance() / 2).exp(), self.scale)

    def _from_base(self, value: Tensor) -> Tensor:
        return kept_positive(super()._from_base(value))

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        power, scale = self.concentration.double(), self.scale.double()
        log = log_ratio(value.double(), scale)
        logs = log_ratio(power, scale) + times(power - 1, log) - times(power, log).exp()
        return rounded_like(where(value == math.inf, -math.inf, logs), self.scale, value)

    def cdf(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        # Further to the right the result is 1, and an overflow would make its gradient NaN.
        log_hazard = times(self.concentration.double(), log_ratio(value.double().clamp(min=0), self.scale.double()))
        return rounded_like(-(-log_hazard.clamp(max=7).exp()).expm1(), self.scale, value)

    def entropy(self) -> Tensor:
        return EULER * (1 - self.concentration_reciprocal) + log_ratio(self.scale, self.concentration) + 1

"""The Kumaraswamy distribution."""

from __future__ import annotations

import math
from typing import ClassVar

import rtensor
from rtensor import Tensor, _host, where
from rtensor.distributions import constraints
from rtensor.distributions._arguments import Value
from rtensor.distributions._stable import EULER, kept_in_unit, log1mexp, log_beta, log_or_minus_inf, rounded_like, times
from rtensor.distributions.transformed_distribution import TransformedDistribution
from rtensor.distributions.transforms import AffineTransform, PowerTransform, Transform
from rtensor.distributions.uniform import Uniform
from rtensor.distributions.utils import broadcast_all

__all__ = ["Kumaraswamy"]


class Kumaraswamy(TransformedDistribution):
    """Values in `(0, 1)` with the `cdf` `1 - (1 - x ** concentration1) ** concentration0`."""

    has_rsample = True
    arg_constraints: ClassVar = {"concentration1": constraints.positive, "concentration0": constraints.positive}
    support = constraints.unit_interval

    def __init__(self, concentration1: Value, concentration0: Value, validate_args: bool | None = None) -> None:
        a, b = self.concentration1, self.concentration0 = broadcast_all(concentration1, concentration0)
        steps: list[Transform] = [
            PowerTransform(b.reciprocal()),
            AffineTransform(1.0, -1.0),
            PowerTransform(a.reciprocal()),
        ]
        super().__init__(Uniform(rtensor.zeros_like(a), 1, validate_args=False), steps, validate_args)

    def _wide(self) -> tuple[Tensor, Tensor]:
        return self.concentration1.double(), self.concentration0.double()

    def _log_moment(self, order: int) -> Tensor:
        a, b = self._wide()
        return b.log() + log_beta(1 + order / a, b)

    @property
    def mean(self) -> Tensor:
        return rounded_like(self._log_moment(1).exp(), self.concentration1)

    @property
    def mode(self) -> Tensor:
        a, b = self._wide()
        return rounded_like(where((a < 1) | (b < 1), math.nan, ((a - 1) / (a * b - 1)).pow(1 / a)), self.concentration1)

    @property
    def variance(self) -> Tensor:
        second = self._log_moment(2)
        result = -second.exp() * (2 * self._log_moment(1) - second).expm1()
        a, b = self._wide()
        if _host.may_hold(a > 1e4):
            # The moments cancel. The logarithm of a value has these cumulants, over powers of `a`.
            k2, k3 = (rtensor.polygamma(n, b.new_ones(())) - rtensor.polygamma(n, 1 + b) for n in (1, 2))
            result = where(a > 1e4, (2 * self._log_moment(1)).exp() * ((k2 + k3 / a) / a.square()).expm1(), result)
        return rounded_like(result, self.concentration1)

    def _with_log_tail(self, log_tail: Tensor) -> Tensor:
        a, b = self._wide()
        return times(a.reciprocal(), log1mexp(times(b.reciprocal(), log_tail))).exp()

    def _from_base(self, value: Tensor) -> Tensor:
        return kept_in_unit(rounded_like(self._with_log_tail(log_or_minus_inf(value.double())), value))

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        (a, b), log = self._wide(), log_or_minus_inf(value.double())
        logs = a.log() + b.log() + times(a - 1, log) + times(b - 1, log1mexp(times(a, log)))
        return rounded_like(logs, self.concentration1, value)

    def cdf(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        (a, b), log = self._wide(), log_or_minus_inf(value.double().clamp(0, 1))
        return rounded_like(-times(b, log1mexp(times(a, log))).expm1(), self.concentration1, value)

    def icdf(self, value: Tensor) -> Tensor:
        return rounded_like(self._with_log_tail((-value.double()).log1p()), self.concentration1, value)

    def entropy(self) -> Tensor:
        a, b = self._wide()
        result = 1 - 1 / b + (1 - 1 / a) * ((b + 1).digamma() + EULER) - a.log() - b.log()
        return rounded_like(result, self.concentration1)

"""The F distribution."""

from __future__ import annotations

import math
from typing import ClassVar

import rtensor
from rtensor import Tensor, _host, where
from rtensor.distributions import constraints
from rtensor.distributions._arguments import Shape, Value
from rtensor.distributions._gamma import log_dirichlet_density, log_gamma_noise
from rtensor.distributions._stable import MODERATE, kept_positive, log_beta, log_ratio, rounded_like
from rtensor.distributions.distribution import Distribution
from rtensor.distributions.utils import broadcast_all
from rtensor.nn.functional import logsigmoid

__all__ = ["FisherSnedecor"]


class FisherSnedecor(Distribution):
    """The ratio of two chi-squared deviates, each divided by its degrees of freedom `df1` or `df2`."""

    has_rsample = True
    arg_constraints: ClassVar = {"df1": constraints.positive, "df2": constraints.positive}
    support = constraints.positive

    def __init__(self, df1: Value, df2: Value, validate_args: bool | None = None) -> None:
        self.df1, self.df2 = broadcast_all(df1, df2)
        super().__init__(self.df1.shape, (), validate_args)

    @property
    def mean(self) -> Tensor:
        return self.df2 / where(self.df2 > 2, self.df2 - 2, math.nan)

    @property
    def mode(self) -> Tensor:
        return where(self.df1 > 2, (self.df1 - 2) / self.df1 * (self.df2 / (self.df2 + 2)), math.nan)

    @property
    def variance(self) -> Tensor:
        df2 = where(self.df2 > 4, self.df2, 5)
        return where(self.df2 > 4, 2 * (df2 / (df2 - 2)).square() * (1 + (df2 - 2) / self.df1) / (df2 - 4), math.nan)

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        shape = self._extended_shape(sample_shape)
        above, below = (log_gamma_noise(df / 2, shape) - df.double().log() for df in (self.df1, self.df2))
        return kept_positive(rounded_like((above - below).clamp(max=709).exp(), self.df1, self.df2))

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        # The odds of a beta deviate, scaled.
        halves = rtensor.stack([self.df1.double(), self.df2.double()], -1) / 2
        log_x = value.double().log()
        logit = log_x + log_ratio(self.df1.double(), self.df2.double())
        logs = logsigmoid(rtensor.stack([logit, -logit], -1))
        result = (halves * logs).sum(-1) - log_beta(*halves.unbind(-1))
        if _host.may_hold(is_sharp := (halves.amin(-1) >= MODERATE) & (logit.abs() < 100)):
            shares = where(is_sharp.unsqueeze(-1), logs.exp(), 0.5)
            result = where(is_sharp, log_dirichlet_density(halves, shares) + logs.sum(-1), result)
        return rounded_like(result - log_x, self.df1, value)

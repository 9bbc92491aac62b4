"""The continuous Bernoulli distribution."""

from __future__ import annotations

from typing import ClassVar

from rtensor import Tensor, where
from rtensor.distributions import constraints
from rtensor.distributions._arguments import Shape, Value
from rtensor.distributions._stable import log1mexp, log_or_minus_inf, rounded_like
from rtensor.distributions._trial import Trial
from rtensor.distributions.exp_family import ExponentialFamily
from rtensor.distributions.utils import _blank

__all__ = ["ContinuousBernoulli"]


def _split(logits: Tensor, limit: float = 0.03) -> tuple[Tensor, Tensor, Tensor]:
    """Where the density is so flat that a series must serve, the logits there, and their size elsewhere."""
    is_flat = logits.abs() < limit
    return is_flat, where(is_flat, logits, 0), where(is_flat, 1, logits.abs())


def _log_height(logits: Tensor) -> Tensor:
    """The logarithm of the density at 0."""
    is_flat, t, size = _split(logits)
    series = t / 2 + t**2 / 24 - t**4 / 2880 + t**6 / 181_440
    return -where(is_flat, series, logits.clamp(min=0) + log1mexp(-size) - size.log())


def _mean(logits: Tensor) -> Tensor:
    is_flat, t, size = _split(logits)
    lesser = 1 / size + (-size).exp() / (-size).expm1()
    return where(is_flat, 1 / 2 + t / 12 - t**3 / 720 + t**5 / 30_240, where(logits < 0, lesser, 1 - lesser))


class ContinuousBernoulli(Trial, ExponentialFamily):
    """A density on `[0, 1]` in proportion to `probs ** x * (1 - probs) ** (1 - x)`.

    The formulas are accurate on both sides of `lims`, which therefore has no effect.
    """

    has_rsample = True
    arg_constraints: ClassVar = {"probs": constraints.unit_interval, "logits": constraints.real}
    support = constraints.unit_interval
    _mean_carrier_measure = 0

    def __init__(
        self,
        probs: Value | None = None,
        logits: Value | None = None,
        lims: tuple[float, float] = (0.499, 0.501),
        validate_args: bool | None = None,
    ) -> None:
        self._hold(probs, logits)
        self._lims = lims
        super().__init__(self._param.shape, (), validate_args)

    @property
    def _slope(self) -> Tensor:
        """Of the logarithm of the density, in float64."""
        return self._finite_logits().double()

    def _variance(self) -> Tensor:
        is_flat, t, size = _split(self._slope)
        series = 1 / 12 - t**2 / 240 + t**4 / 6048 - t**6 / 172_800
        return where(is_flat, series, size**-2 - (-size).exp() / (-size).expm1().square())

    @property
    def mean(self) -> Tensor:
        return rounded_like(_mean(self._slope), self._param)

    @property
    def variance(self) -> Tensor:
        return rounded_like(self._variance(), self._param)

    @property
    def stddev(self) -> Tensor:
        return rounded_like(self._variance().sqrt(), self._param)

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        return self.icdf(_blank(self._param, self._extended_shape(sample_shape)).uniform_())

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        # Measured from the higher end, nothing cancels.
        slope, x = self._slope, value.double()
        falling = where(slope > 0, -slope, slope)
        return rounded_like(_log_height(falling) + falling * where(slope > 0, 1 - x, x), self._param, value)

    def cdf(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        slope, x = self._slope, value.double().clamp(0, 1)
        is_flat, t, size = _split(slope, 1e-5)
        steep = (-size * x).expm1() / (-size).expm1() * (slope.clamp(min=0) * (x - 1)).exp()
        series = x + t * x * (x - 1) * (1 / 2 + t * (2 * x - 1) / 12)
        return rounded_like(where(is_flat, series, steep), self._param, value)

    def icdf(self, value: Tensor) -> Tensor:
        slope, p = self._slope, value.double()
        is_flat, t, _ = _split(slope, 1e-5)
        overflows = slope > 700
        plain = where(is_flat | overflows, 1, slope)
        steep = where(overflows, 1 + log_or_minus_inf(p) / slope.clamp(min=700), (p * plain.expm1()).log1p() / plain)
        series = p + t * p * (1 - p) * (1 / 2 + t * (1 - 2 * p) / 6)
        return rounded_like(where(is_flat, series, steep).clamp(0, 1), self._param, value)

    def entropy(self) -> Tensor:
        is_flat, t, size = _split(self._slope)
        series = -(t**2) / 24 + t**4 / 960 - t**6 / 36_288
        return rounded_like(where(is_flat, series, size * _mean(-size) - _log_height(-size)), self._param)

    @property
    def _natural_params(self) -> tuple[Tensor, ...]:
        return (self._finite_logits(),)

    def _log_normalizer(self, *natural_params: Tensor) -> Tensor:
        (logits,) = natural_params
        return rounded_like(-_log_height(logits.double()), logits)

"""The base class of exponential families."""

from __future__ import annotations

from collections.abc import Sequence

import rtensor
from rtensor import Tensor
from rtensor.distributions._arguments import Value
from rtensor.distributions.distribution import Distribution
from rtensor.distributions.utils import _sum_rightmost

__all__ = ["ExponentialFamily"]


class ExponentialFamily(Distribution):
    """Has the density `exp(θ · t(x) - F(θ) + k(x))`, from which its entropy and divergences follow by autograd.

    A subclass gives `_natural_params` (θ), `_log_normalizer` (F) and `_mean_carrier_measure` (the mean of k).
    """

    @property
    def _natural_params(self) -> tuple[Tensor, ...]:
        raise self._lacks("_natural_params")

    def _log_normalizer(self, *natural_params: Tensor) -> Tensor:
        raise self._lacks("_log_normalizer")

    @property
    def _mean_carrier_measure(self) -> Value:
        raise self._lacks("_mean_carrier_measure")

    def _tangent(self, at: Sequence[Value]) -> Tensor:
        """The value at other natural parameters of the plane that touches F at this distribution's."""
        given = self._natural_params
        is_recorded = rtensor.is_grad_enabled() and any(x.requires_grad for x in given)
        with rtensor.inference_mode(False), rtensor.enable_grad():
            own = [x.clone() if is_recorded and x.requires_grad else x.detach().clone().requires_grad_() for x in given]
            height = self._log_normalizer(*own)
            slopes = rtensor.autograd.grad(height.sum(), own, create_graph=is_recorded)
        result = height if is_recorded else height.detach()
        for start, end, slope in zip(given, at, slopes, strict=True):
            result = result + _sum_rightmost((end - start) * slope, max(slope.dim() - len(self._batch_shape), 0))
        return result

    def entropy(self) -> Tensor:
        return self._tangent([0] * len(self._natural_params)) - self._mean_carrier_measure

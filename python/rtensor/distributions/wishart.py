"""The Wishart distribution."""

from __future__ import annotations

import math

import rtensor
from rtensor import Tensor, _host, where
from rtensor.distributions import constraints
from rtensor.distributions._arguments import Shape, Value
from rtensor.distributions._covariance import Covariance
from rtensor.distributions._gamma import log_gamma_density, log_gamma_noise
from rtensor.distributions._stable import LOG_ROOT_TAU, rounded_like
from rtensor.distributions.constraints import Constraint
from rtensor.distributions.exp_family import ExponentialFamily
from rtensor.distributions.gamma import Gamma
from rtensor.distributions.utils import _blank, vec_to_tril_matrix

__all__ = ["Wishart"]


class Wishart(Covariance, ExponentialFamily):
    """The sum of the outer products of `df` Gaussian vectors, whose covariance is given as for `MultivariateNormal`."""

    has_rsample = True
    support = constraints.positive_definite
    _mean_carrier_measure = 0

    def __init__(
        self,
        df: Value,
        covariance_matrix: Tensor | None = None,
        precision_matrix: Tensor | None = None,
        scale_tril: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        name, matrix = self._given(covariance_matrix, precision_matrix, scale_tril)
        df, size = df if isinstance(df, Tensor) else matrix.new_tensor(df), matrix.shape[-1]
        if _host.is_violated(df > size - 1):
            raise ValueError(f"Wishart: expected a df above {size - 1}, got {df}")
        self.df = df.expand(rtensor.broadcast_shapes(df.shape, matrix.shape[:-2]))
        super().__init__(self.df.shape, (size, size), validate_args)
        self._hold(name, matrix)

    @property
    def arg_constraints(self) -> dict[str, Constraint]:
        return {
            "covariance_matrix": constraints.positive_definite,
            "precision_matrix": constraints.positive_definite,
            "scale_tril": constraints.lower_cholesky,
            "df": constraints.greater_than(self._event_shape[-1] - 1),
        }

    @property
    def mean(self) -> Tensor:
        return self.df[..., None, None] * self.covariance_matrix

    @property
    def mode(self) -> Tensor:
        excess = (self.df - self._event_shape[-1] - 1)[..., None, None]
        return where(excess > 0, excess * self.covariance_matrix, math.nan)

    @property
    def variance(self) -> Tensor:
        diagonal = self.covariance_matrix.diagonal(0, -2, -1)
        return self.df[..., None, None] * (
            self.covariance_matrix.square() + diagonal.unsqueeze(-1) * diagonal.unsqueeze(-2)
        )

    def _halves(self) -> Tensor:
        """Half the degrees of freedom of each diagonal element in Bartlett's decomposition, in float64."""
        return (self.df.double().unsqueeze(-1) - rtensor.arange(self._event_shape[-1], device=self.df.device)) / 2

    def _bartlett_sampling(self, sample_shape: Shape = ()) -> Tensor:
        *shape, size, _ = self._extended_shape(sample_shape)
        scale = self._unbroadcasted_scale_tril
        diagonal = ((log_gamma_noise(self._halves(), (*shape, size)) + math.log(2)) / 2).exp().type_as(scale)
        below = vec_to_tril_matrix(_blank(scale, (*shape, size * (size - 1) // 2)).normal_(), -1)
        factor = scale @ (diagonal.diag_embed() + below)
        product = factor @ factor.mT
        return product.tril() + product.tril(-1).mT

    def rsample(self, sample_shape: Shape = (), max_try_correction: int | None = None) -> Tensor:
        """A matrix that rounding has left singular gets a slightly larger diagonal, in up to 10 growing steps."""
        value = self._bartlett_sampling(sample_shape)
        limits = rtensor.finfo(value.dtype)
        for step in range(10 if max_try_correction is None else max_try_correction):
            if not _host.is_violated(is_definite := self.support.check(value)):
                break
            nudge = (value.detach().diagonal(0, -2, -1) * (limits.eps * 2**step) + limits.tiny).diag_embed()
            value = where(is_definite[..., None, None], value, value + nudge)
        return value

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        # The factor of the whitened value has Bartlett's independent elements.
        size, scale = self._event_shape[-1], self._unbroadcasted_scale_tril.double()
        factor, failures = rtensor.linalg.cholesky_ex(value.double())
        if _host.is_violated(failures == 0):  # one that is barely definite may be so only in its own precision
            again, failures = rtensor.linalg.cholesky_ex(value)
            factor = where(self.support.check(value.double())[..., None, None], factor, again.double())
        whitened = rtensor.linalg.solve_triangular(scale, factor, upper=False)
        diagonal, halves = whitened.diagonal(0, -2, -1), self._halves()
        stretch = rtensor.arange(size - 1, -1, -1, device=value.device) * diagonal.log()
        logs = (log_gamma_density(halves, halves.new_tensor(0.5), diagonal.square()) - stretch).sum(-1)
        logs = logs - whitened.tril(-1).square().sum((-2, -1)) / 2 - size * (size - 1) / 2 * LOG_ROOT_TAU
        return rounded_like(logs - (size + 1) * self._half_log_det(), self._unbroadcasted_scale_tril, value)

    def entropy(self) -> Tensor:
        size, halves = self._event_shape[-1], self._halves()
        stretch = rtensor.arange(size - 1, -1, -1, device=halves.device) * (halves.digamma() + math.log(2)) / 2
        result = (Gamma(halves, 0.5, validate_args=False).entropy() + stretch).sum(-1)
        result = result + size * (size - 1) / 2 * (0.5 + LOG_ROOT_TAU) + (size + 1) * self._half_log_det()
        return rounded_like(result, self._unbroadcasted_scale_tril)

    @property
    def _natural_params(self) -> tuple[Tensor, ...]:
        return -self.precision_matrix / 2, (self.df - self._event_shape[-1] - 1) / 2

    def _log_normalizer(self, *natural_params: Tensor) -> Tensor:
        (slope, power), size = natural_params, self._event_shape[-1]
        half = power + (size + 1) / 2
        return half.mvlgamma(size) - half * rtensor.linalg.slogdet(-slope)[1]

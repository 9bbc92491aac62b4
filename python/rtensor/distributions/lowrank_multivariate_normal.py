"""The Gaussian over vectors, with a covariance of low rank plus a diagonal."""

from __future__ import annotations

from typing import ClassVar

import rtensor
from rtensor import Tensor
from rtensor.distributions import constraints
from rtensor.distributions._arguments import Shape
from rtensor.distributions._stable import LOG_ROOT_TAU, rounded_like
from rtensor.distributions.distribution import Distribution
from rtensor.distributions.multivariate_normal import _batch_mv
from rtensor.distributions.utils import _blank, lazy_property

__all__ = ["LowRankMultivariateNormal"]


class LowRankMultivariateNormal(Distribution):
    """A Gaussian with the covariance `cov_factor @ cov_factor.T + diag(cov_diag)`, which it never has to form."""

    has_rsample = True
    arg_constraints: ClassVar = {
        "loc": constraints.real_vector,
        "cov_factor": constraints.independent(constraints.real, 2),
        "cov_diag": constraints.independent(constraints.positive, 1),
    }
    support = constraints.real_vector

    def __init__(self, loc: Tensor, cov_factor: Tensor, cov_diag: Tensor, validate_args: bool | None = None) -> None:
        shapes = [list(x.shape) for x in (loc, cov_factor, cov_diag)]
        problem = f"LowRankMultivariateNormal: expected the shapes [..., n], [..., n, rank] and [..., n], got {shapes}"
        if loc.dim() == 0 or not loc.shape[-1:] == cov_factor.shape[-2:-1] == cov_diag.shape[-1:]:
            raise ValueError(problem)
        try:
            batch_shape = rtensor.broadcast_shapes(loc.shape[:-1], cov_factor.shape[:-2], cov_diag.shape[:-1])
        except RuntimeError as error:
            raise ValueError(problem) from error
        self.loc, self.cov_diag = loc.expand((*batch_shape, -1)), cov_diag.expand((*batch_shape, -1))
        self.cov_factor = cov_factor.expand((*batch_shape, -1, -1))
        super().__init__(batch_shape, loc.shape[-1:], validate_args)
        self._unbroadcasted_cov_factor, self._unbroadcasted_cov_diag = cov_factor, cov_diag
        # Woodbury's identity works through this small matrix, which squares the condition number: hence float64.
        scaled = self._scaled_factor()
        identity = rtensor.eye(scaled.shape[-1], dtype=scaled.dtype, device=scaled.device)
        self._wide_capacitance_tril = rtensor.linalg.cholesky(identity + scaled.mT @ scaled)

    def _scaled_factor(self) -> Tensor:
        return self._unbroadcasted_cov_factor.double() * self._unbroadcasted_cov_diag.double().rsqrt().unsqueeze(-1)

    def _correction(self) -> Tensor:
        """The precision is `diag(1 / cov_diag)`, less the product of this matrix's transpose and itself."""
        weighted = self._unbroadcasted_cov_factor.double() / self._unbroadcasted_cov_diag.double().unsqueeze(-1)
        return rtensor.linalg.solve_triangular(self._wide_capacitance_tril, weighted.mT, upper=False)

    def _mahalanobis(self, vectors: Tensor) -> Tensor:
        """Squared lengths, in float64."""
        vectors = vectors.double()
        plain = (vectors.square() / self._unbroadcasted_cov_diag.double()).sum(-1)
        return plain - _batch_mv(self._correction(), vectors).square().sum(-1)

    def _half_log_det(self) -> Tensor:
        inner = self._wide_capacitance_tril.diagonal(0, -2, -1).log().sum(-1)
        return inner + self._unbroadcasted_cov_diag.double().log().sum(-1) / 2

    def _covariance(self) -> Tensor:
        factor = self._unbroadcasted_cov_factor.double()
        return factor @ factor.mT + self._unbroadcasted_cov_diag.diag_embed()

    def _over_batch(self, matrix: Tensor) -> Tensor:
        return rounded_like(matrix, self.loc).expand((*self._batch_shape, -1, -1))

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        return (self._unbroadcasted_cov_factor.square().sum(-1) + self._unbroadcasted_cov_diag).expand(
            self._extended_shape()
        )

    @lazy_property
    def covariance_matrix(self) -> Tensor:
        """The covariance of each pair of elements."""
        return self._over_batch(self._covariance())

    @lazy_property
    def scale_tril(self) -> Tensor:
        """The lower Cholesky factor of the covariance."""
        return self._over_batch(rtensor.linalg.cholesky(self._covariance()))

    @lazy_property
    def precision_matrix(self) -> Tensor:
        """The inverse of the covariance."""
        correction = self._correction()
        return self._over_batch(
            self._unbroadcasted_cov_diag.double().reciprocal().diag_embed() - correction.mT @ correction
        )

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        shape = self._extended_shape(sample_shape)
        shared = _blank(self.loc, (*shape[:-1], self.cov_factor.shape[-1])).normal_()
        own = _blank(self.loc, shape).normal_()
        return self.loc + _batch_mv(self._unbroadcasted_cov_factor, shared) + self._unbroadcasted_cov_diag.sqrt() * own

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        logs = -self._mahalanobis(value - self.loc) / 2 - self._half_log_det() - self._event_shape[0] * LOG_ROOT_TAU
        return rounded_like(logs, self.loc, value)

    def entropy(self) -> Tensor:
        result = self._half_log_det() + self._event_shape[0] * (0.5 + LOG_ROOT_TAU)
        return rounded_like(result, self.loc).expand(self._batch_shape)

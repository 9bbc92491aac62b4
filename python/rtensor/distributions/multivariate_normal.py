"""The Gaussian over vectors."""

from __future__ import annotations

import math
from typing import Any, ClassVar

import rtensor
from rtensor import Tensor
from rtensor.distributions import constraints
from rtensor.distributions._arguments import Shape
from rtensor.distributions._covariance import Covariance
from rtensor.distributions._covariance import _precision_to_scale_tril as _precision_to_scale_tril
from rtensor.distributions._stable import LOG_ROOT_TAU
from rtensor.distributions.distribution import Distribution as Distribution  # libraries take it from here
from rtensor.distributions.utils import _blank

__all__ = ["MultivariateNormal"]


def _batch_mv(bmat: Tensor, bvec: Tensor) -> Tensor:
    return (bvec.unsqueeze(-2) @ bmat.mT).squeeze(-2)


def _batch_mahalanobis(bL: Tensor, bx: Tensor) -> Tensor:
    """The squared lengths of vectors, under the covariances that have these lower factors."""
    # Vectors that share a factor are columns of one system, so that the factor is not copied for each.
    leading = max(bx.dim() - bL.dim() + 1, 0)
    columns = bx.reshape(math.prod(bx.shape[:leading]), *bx.shape[leading:]).movedim(0, -1)
    lengths = rtensor.linalg.solve_triangular(bL, columns, upper=False).square().sum(-2).movedim(-1, 0)
    return lengths.reshape((*bx.shape[:leading], *lengths.shape[1:]))


class MultivariateNormal(Covariance):
    """A Gaussian with the mean `loc`, and one of its covariance, the inverse of that, or its lower Cholesky factor."""

    has_rsample = True
    arg_constraints: ClassVar = {
        "loc": constraints.real_vector,
        "covariance_matrix": constraints.positive_definite,
        "precision_matrix": constraints.positive_definite,
        "scale_tril": constraints.lower_cholesky,
    }
    support = constraints.real_vector

    def __init__(
        self,
        loc: Tensor,
        covariance_matrix: Tensor | None = None,
        precision_matrix: Tensor | None = None,
        scale_tril: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        name, matrix = self._given(covariance_matrix, precision_matrix, scale_tril)
        if matrix.shape[-1:] != loc.shape[-1:]:
            raise ValueError(
                f"MultivariateNormal: expected vectors and square matrices of one size, "
                f"got the shapes {list(loc.shape)} and {list(matrix.shape)}"
            )
        batch_shape = rtensor.broadcast_shapes(loc.shape[:-1], matrix.shape[:-2])
        self.loc = loc.expand((*batch_shape, -1))
        super().__init__(batch_shape, loc.shape[-1:], validate_args)
        self._hold(name, matrix)

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_factor" in state:  # format version 1
            state = {"_unbroadcasted_scale_tril": state["_factor"]} | state
        self._set_state(state)

    def _log_volume(self) -> Tensor:
        return self._half_log_det() + self._event_shape[0] * LOG_ROOT_TAU

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        return self._unbroadcasted_scale_tril.square().sum(-1).expand((*self._batch_shape, -1))

    @property
    def stddev(self) -> Tensor:
        if type(self).variance is not MultivariateNormal.variance:  # a subclass may have no factor at hand
            return self.variance.sqrt()
        return rtensor.linalg.vector_norm(self._unbroadcasted_scale_tril, dim=-1).expand((*self._batch_shape, -1))

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        noise = _blank(self.loc, self._extended_shape(sample_shape)).normal_()
        return self.loc + _batch_mv(self._unbroadcasted_scale_tril, noise)

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return -_batch_mahalanobis(self._unbroadcasted_scale_tril, value - self.loc) / 2 - self._log_volume()

    def entropy(self) -> Tensor:
        return (self._log_volume() + self._event_shape[0] / 2).expand(self._batch_shape)

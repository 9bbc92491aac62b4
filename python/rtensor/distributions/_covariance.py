"""What the families share that take a covariance in one of three forms."""

from __future__ import annotations

from typing import ClassVar

import rtensor
from rtensor import Tensor, _host
from rtensor.distributions import constraints
from rtensor.distributions.distribution import Distribution
from rtensor.distributions.utils import lazy_property


def _inverse_of_reversed(factor: Tensor) -> Tensor:
    identity = rtensor.eye(factor.shape[-1], dtype=factor.dtype, device=factor.device)
    return rtensor.linalg.solve_triangular(factor.flip(-2, -1).mT, identity, upper=False)


def _precision_to_scale_tril(P: Tensor) -> Tensor:
    return _inverse_of_reversed(rtensor.linalg.cholesky(P.flip(-2, -1)))


class Covariance(Distribution):
    """Holds the Cholesky factor without broadcasting it, so that a batch with one covariance needs one solution."""

    _left_to_check: ClassVar = {
        "covariance_matrix": constraints.dependent,
        "precision_matrix": constraints.dependent,
        "scale_tril": constraints.dependent,
    }

    def _given(self, *matrices: Tensor | None) -> tuple[str, Tensor]:
        names = ("covariance_matrix", "precision_matrix", "scale_tril")
        given = [(name, matrix) for name, matrix in zip(names, matrices, strict=True) if matrix is not None]
        if len(given) != 1:
            raise ValueError(f"{type(self).__name__}: expected one of {', '.join(names)}, got {len(given)}")
        name, matrix = given[0]
        if matrix.dim() < 2 or matrix.shape[-2] != matrix.shape[-1]:
            raise ValueError(
                f"{type(self).__name__}: expected square matrices as {name}, got the shape {list(matrix.shape)}"
            )
        return name, matrix

    def _hold(self, name: str, matrix: Tensor) -> None:
        if name == "scale_tril":
            self._check(name, matrix, constraints.lower_cholesky)
            factor = matrix
        else:
            self._check(name, matrix, constraints.symmetric)
            # Reversing the order of the variables turns the inverse of an upper factor into a lower one.
            ordered = matrix.flip(-2, -1) if name == "precision_matrix" else matrix
            factor, failures = rtensor.linalg.cholesky_ex(ordered, check_errors=not self._validate_args)
            if _host.is_violated(failures == 0):
                raise ValueError(f"{type(self).__name__}: expected {name} to be positive definite, got {matrix}")
            if name == "precision_matrix":
                factor = _inverse_of_reversed(factor)
        self._unbroadcasted_scale_tril = factor
        setattr(self, name, self._over_batch(matrix))

    def _over_batch(self, matrix: Tensor) -> Tensor:
        return matrix.expand((*self._batch_shape, -1, -1))

    def _half_log_det(self) -> Tensor:
        return self._unbroadcasted_scale_tril.diagonal(0, -2, -1).log().sum(-1)

    @lazy_property
    def scale_tril(self) -> Tensor:
        """The lower Cholesky factor of `covariance_matrix`."""
        return self._over_batch(self._unbroadcasted_scale_tril)

    @lazy_property
    def covariance_matrix(self) -> Tensor:
        """The covariance of each pair of a Gaussian vector's elements."""
        return self._over_batch(self._unbroadcasted_scale_tril @ self._unbroadcasted_scale_tril.mT)

    @lazy_property
    def precision_matrix(self) -> Tensor:
        """The inverse of `covariance_matrix`."""
        return self._over_batch(rtensor.cholesky_inverse(self._unbroadcasted_scale_tril))

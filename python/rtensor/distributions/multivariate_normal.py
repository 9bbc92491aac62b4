"""The Gaussian over vectors."""

from __future__ import annotations

from typing import ClassVar

import rtensor
from rtensor import Tensor
from rtensor.distributions._arguments import POSITIVE, REAL, Domain, Shape
from rtensor.distributions._stable import LOG_ROOT_TAU
from rtensor.distributions.distribution import Distribution

__all__ = ["MultivariateNormal"]


class MultivariateNormal(Distribution):
    """A Gaussian with the mean `loc`, and one of its covariance, the inverse of that, or its lower Cholesky factor."""

    has_rsample = True
    _parameters: ClassVar = {"loc": REAL}

    def __init__(
        self,
        loc: Tensor,
        covariance_matrix: Tensor | None = None,
        precision_matrix: Tensor | None = None,
        scale_tril: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        given = [matrix for matrix in (covariance_matrix, precision_matrix, scale_tril) if matrix is not None]
        if len(given) != 1:
            raise ValueError(
                f"MultivariateNormal: expected one covariance_matrix, precision_matrix or scale_tril, got {len(given)}"
            )
        (matrix,) = given
        if loc.dim() == 0 or matrix.shape[-2:] != loc.shape[-1:] * 2:
            raise ValueError(
                f"MultivariateNormal: expected vectors and square matrices of one size, "
                f"got the shapes {list(loc.shape)} and {list(matrix.shape)}"
            )
        batch_shape = rtensor.broadcast_shapes(loc.shape[:-1], matrix.shape[:-2])
        self.loc = loc.expand((*batch_shape, -1))
        super().__init__(batch_shape, loc.shape[-1:], validate_args)
        # The factor is not broadcast, so that a batch with one covariance needs one solution.
        if scale_tril is not None:
            self._check("scale_tril", matrix, Domain("a lower triangle", lambda x: x == x.tril()))
            self._check("the diagonal of scale_tril", matrix.diagonal(0, -2, -1), POSITIVE)
            self._factor = matrix
        elif covariance_matrix is not None:
            self._factor = self._cholesky("covariance_matrix", matrix)
        else:  # reversing the order of the variables turns the inverse of an upper factor into a lower one
            inverse = self._cholesky("precision_matrix", matrix.flip(-2, -1)).flip(-2, -1).mT
            identity = rtensor.eye(loc.shape[-1], dtype=matrix.dtype, device=matrix.device)
            self._factor = rtensor.linalg.solve_triangular(inverse, identity, upper=False)

    def _cholesky(self, name: str, matrix: Tensor) -> Tensor:
        factor, failures = rtensor.linalg.cholesky_ex(matrix, check_errors=not self._validate_args)
        self._check(name, matrix, Domain("a symmetric matrix", lambda x: x.isclose(x.mT, atol=1e-6)))
        self._check(name, matrix, Domain("a positive definite matrix", lambda _: failures == 0))
        return factor

    def _over_batch(self, matrix: Tensor) -> Tensor:
        return matrix.expand(self._extended_shape() + self.event_shape)

    def _whitened(self, vectors: Tensor) -> Tensor:
        if self._factor.dim() == 2:
            columns = vectors.reshape(-1, self.event_shape[0]).mT
            return rtensor.linalg.solve_triangular(self._factor, columns, upper=False).mT.reshape(vectors.shape)
        return rtensor.linalg.solve_triangular(self._factor, vectors.unsqueeze(-1), upper=False).squeeze(-1)

    def _log_volume(self) -> Tensor:
        return self._factor.diagonal(0, -2, -1).log().sum(-1) + self.event_shape[0] * LOG_ROOT_TAU

    @property
    def scale_tril(self) -> Tensor:
        """The lower Cholesky factor of the covariance."""
        return self._over_batch(self._factor)

    @property
    def covariance_matrix(self) -> Tensor:
        """The covariance of each pair of elements."""
        return self._over_batch(self._factor @ self._factor.mT)

    @property
    def precision_matrix(self) -> Tensor:
        """The inverse of the covariance."""
        return self._over_batch(rtensor.cholesky_inverse(self._factor))

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        return self._factor.square().sum(-1).expand(self._extended_shape())

    @property
    def stddev(self) -> Tensor:
        return rtensor.linalg.vector_norm(self._factor, dim=-1).expand(self._extended_shape())

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        noise = self.loc.new_empty(self._extended_shape(sample_shape)).normal_()
        return self.loc + (noise.unsqueeze(-2) @ self._factor.mT).squeeze(-2)

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return -self._whitened(value - self.loc).square().sum(-1) / 2 - self._log_volume()

    def entropy(self) -> Tensor:
        return (self._log_volume() + self.event_shape[0] / 2).expand(self.batch_shape)

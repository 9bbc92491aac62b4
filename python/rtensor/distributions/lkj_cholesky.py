"""The LKJ distribution of correlation matrices, as Cholesky factors."""

from __future__ import annotations

import math
from typing import ClassVar

import rtensor
from rtensor import Tensor
from rtensor.distributions import constraints
from rtensor.distributions._arguments import Shape, Value
from rtensor.distributions._gamma import log_gamma_noise
from rtensor.distributions._stable import kept_positive, log_beta, rounded_like, times
from rtensor.distributions.distribution import Distribution
from rtensor.distributions.utils import _blank, broadcast_all

__all__ = ["LKJCholesky"]


class LKJCholesky(Distribution):
    """Factors of `dim` by `dim` correlation matrices, whose density goes as `det ** (concentration - 1)`."""

    arg_constraints: ClassVar = {"concentration": constraints.positive}
    support = constraints.corr_cholesky

    def __init__(self, dim: int, concentration: Value = 1.0, validate_args: bool | None = None) -> None:
        if dim < 2:
            raise ValueError(f"LKJCholesky: expected a dim of at least 2, got {dim}")
        self.dim = dim
        (self.concentration,) = broadcast_all(concentration)
        super().__init__(self.concentration.shape, (dim, dim), validate_args)

    def _rows(self) -> tuple[Tensor, Tensor]:
        """Rows are independent. These are the concentrations of the squared length off the diagonal, and on it."""
        off = rtensor.arange(self.dim, dtype=rtensor.float64, device=self.concentration.device).clamp(min=1) / 2
        on = self.concentration.double().unsqueeze(-1) + ((self.dim - 1) / 2 - off)
        return off.expand_as(on), on

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        with rtensor.no_grad():
            shape = self._extended_shape(sample_shape)
            off, on = (
                (log_gamma_noise(rtensor.stack(self._rows(), -1), (*shape[:-1], 2)).log_softmax(-1) / 2)
                .exp()
                .unbind(-1)
            )
            on[..., 0] = 1
            noise = _blank(self.concentration, shape).normal_().double().tril(-1)
            below = rounded_like(rtensor.nn.functional.normalize(noise, dim=-1) * off.unsqueeze(-1), self.concentration)
            return below + kept_positive(on.type_as(below)).diag_embed()

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        off, on = (each[..., 1:] for each in self._rows())
        logs = times(2 * on - 2, value.double().diagonal(0, -2, -1)[..., 1:].log())
        log_volumes = log_beta(off, on) - off.lgamma() + off * math.log(math.pi)
        return rounded_like((logs - log_volumes).sum(-1), self.concentration, value)

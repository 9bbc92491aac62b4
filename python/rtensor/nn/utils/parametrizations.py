"""Ready-made parametrisations: lengths and directions, a bounded spectral norm, and orthogonality."""

from __future__ import annotations

import functools
from typing import Any

import rtensor
from rtensor import Tensor
from rtensor.nn import functional
from rtensor.nn.modules.module import Module
from rtensor.nn.utils._weight_norms import M, as_rows, lengths, widened, with_lengths
from rtensor.nn.utils.parametrize import register_parametrization

__all__ = ["orthogonal", "spectral_norm", "weight_norm"]

_MAPS = "matrix_exp", "cayley", "householder"
_FIRST_ITERATIONS = 15


def _tensor_of(operation: str, module: Module, name: str) -> Tensor:
    if not isinstance(weight := getattr(module, name, None), Tensor):
        raise ValueError(f"{operation}: expected a parameter or buffer of {type(module).__name__}, got {name!r}")
    return weight


class _WeightNorm(Module):
    def __init__(self, dim: int | None = 0) -> None:
        super().__init__()
        self.dim = -1 if dim is None else dim

    def forward(self, weight_g: Tensor, weight_v: Tensor) -> Tensor:
        return with_lengths(weight_v, weight_g, self.dim)

    def right_inverse(self, weight: Tensor) -> tuple[Tensor, Tensor]:
        return lengths(weight, self.dim).to(weight.dtype), weight


def _rename_old_keys(name: str, state_dict: dict[str, Any], prefix: str, *_: object) -> None:
    old = [f"{prefix}{name}_g", f"{prefix}{name}_v"]
    if all(key in state_dict for key in old):
        for at, key in enumerate(old):
            state_dict[f"{prefix}parametrizations.{name}.original{at}"] = state_dict.pop(key)


def weight_norm(module: M, name: str = "weight", dim: int | None = 0) -> M:
    """Learn a weight as lengths `original0`, one for each index of `dim`, and directions `original1`.

    A state dict with the keys of `nn.utils.weight_norm` loads too.
    """
    register_parametrization(module, name, _WeightNorm(dim), unsafe=True)
    module._register_load_state_dict_pre_hook(functools.partial(_rename_old_keys, name))
    return module


class _SpectralNorm(Module):
    def __init__(self, weight: Tensor, n_power_iterations: int = 1, dim: int = 0, eps: float = 1e-12) -> None:
        super().__init__()
        if not -weight.dim() <= dim < weight.dim():
            raise IndexError(f"spectral_norm: expected one of the weight's {weight.dim()} dimensions, got {dim}")
        if n_power_iterations <= 0:
            raise ValueError(f"spectral_norm: expected a positive n_power_iterations, got {n_power_iterations}")
        self.dim, self.eps, self.n_power_iterations = dim % weight.dim(), eps, n_power_iterations
        if weight.dim() > 1:
            matrix = as_rows(widened(weight.detach()), dim)
            for name, size in zip(("_u", "_v"), matrix.shape, strict=True):
                self.register_buffer(name, self._unit(weight.new_empty((size,)).normal_()))
            self._iterate(matrix, _FIRST_ITERATIONS)

    def _unit(self, vector: Tensor) -> Tensor:
        return functional.normalize(vector, dim=0, eps=self.eps)

    def _iterate(self, matrix: Tensor, iterations: int) -> None:
        with rtensor.no_grad():
            for _ in range(iterations):
                self._u.copy_(self._unit(matrix @ self._v.to(matrix.dtype)))
                self._v.copy_(self._unit(matrix.mH @ self._u.to(matrix.dtype)))

    def forward(self, weight: Tensor) -> Tensor:
        if weight.dim() == 1:
            return self._unit(weight)
        wide = widened(weight)
        matrix = as_rows(wide, self.dim)
        # The weight is a parameter in all but name, so its precision is not autocast's to lower.
        with rtensor.autocast(weight.device.type, enabled=False):
            self._iterate(matrix, self.n_power_iterations if self.training else 0)
            # Copies, since another call may change the vectors before this one's backward pass.
            u, v = self._u.to(wide.dtype, copy=True), self._v.to(wide.dtype, copy=True)
            return (wide / rtensor.vdot(u, matrix @ v)).to(weight.dtype)

    def right_inverse(self, value: Tensor) -> Tensor:
        return value


def spectral_norm(
    module: M, name: str = "weight", n_power_iterations: int = 1, eps: float = 1e-12, dim: int | None = None
) -> M:
    """Divide a weight by its greatest singular value, whose estimate each read in training improves.

    The matrix has a row for each index of `dim`, by default the output channels.
    """
    weight = _tensor_of("spectral_norm", module, name)
    if dim is None:
        dim = 1 if getattr(module, "transposed", False) and weight.dim() > 1 else 0
    return register_parametrization(module, name, _SpectralNorm(weight, n_power_iterations, dim, eps))


def _completed(tall: Tensor) -> Tensor:
    """A square orthogonal matrix whose first columns are those of `tall`, orthonormalised."""
    *batch, rows, columns = tall.shape
    if rows > columns:
        tall = rtensor.cat(
            [tall, rtensor.randn(*batch, rows, rows - columns, dtype=tall.dtype, device=tall.device)], -1
        )
    q, r = rtensor.linalg.qr(widened(tall))
    signs = r.diagonal(0, -2, -1).sgn()
    return (q * signs.where(signs != 0, 1).unsqueeze(-2)).to(tall.dtype)


class _Orthogonal(Module):
    """Maps the lower triangle of a tall matrix to one with orthonormal columns. A wide one is transposed for that."""

    def __init__(self, weight: Tensor, orthogonal_map: str, *, use_trivialization: bool = True) -> None:
        super().__init__()
        self.shape, self.orthogonal_map = weight.shape, orthogonal_map
        if use_trivialization:
            self.register_buffer("base", None)

    def _mapped(self, tall: Tensor) -> Tensor:
        rows, columns = tall.shape[-2:]
        if self.orthogonal_map == "householder":
            below = tall.tril(-1)
            # The diagonal holds signs, and is not learned. Weight decay shrinks them, so only their side counts.
            signs = rtensor.where(tall.diagonal(0, -2, -1) < 0, -1, 1).unsqueeze(-2)
            return rtensor.linalg.householder_product(below, 2 / (1 + below.square().sum(-2))) * signs
        lower = functional.pad(tall.tril(), (0, rows - columns))
        skew = lower - lower.mH
        if self.orthogonal_map == "matrix_exp":
            return rtensor.linalg.matrix_exp(skew)[..., :columns]
        identity = rtensor.eye(rows, dtype=tall.dtype, device=tall.device)
        return rtensor.linalg.solve(identity - skew / 2, identity + skew / 2)[..., :columns]

    def forward(self, X: Tensor) -> Tensor:
        is_wide = X.size(-2) < X.size(-1)
        result = self._mapped(widened(X.mT if is_wide else X)).to(X.dtype)
        if "base" in self._buffers:
            result = self.base @ result
        return result.mT if is_wide else result

    def right_inverse(self, Q: Tensor) -> Tensor:
        if Q.shape != self.shape:
            raise ValueError(f"orthogonal: expected a tensor of shape {list(self.shape)}, got {list(Q.shape)}")
        is_wide = Q.size(-2) < Q.size(-1)
        tall = Q.detach().mT if is_wide else Q.detach()
        if "base" in self._buffers:
            self.base = _completed(tall)
            start = rtensor.zeros_like(Q)  # each map takes minus the identity to the identity
            start.diagonal(0, -2, -1).fill_(-1)
            return start
        if self.orthogonal_map != "householder":
            raise NotImplementedError(
                f"orthogonal: expected use_trivialization=True in order to assign with {self.orthogonal_map}, got False"
            )
        reflectors, scales = rtensor.geqrf(widened(tall))
        # Where the factorisation needed no reflection, `forward` still makes one.
        signs = reflectors.diagonal(0, -2, -1)
        signs.copy_(rtensor.where((signs < 0) != (scales == 0), -1, 1))
        return (reflectors.mT if is_wide else reflectors).to(Q.dtype)


def orthogonal(
    module: M, name: str = "weight", orthogonal_map: str | None = None, *, use_trivialization: bool = True
) -> M:
    """Keep the rows or columns of a weight orthonormal, whichever are fewer.

    `orthogonal_map` is "matrix_exp", the default for a square or complex weight, "householder", the default otherwise,
    or "cayley". With `use_trivialization` the map's result is multiplied by a stored matrix, `base`.
    """
    weight = _tensor_of("orthogonal", module, name)
    if weight.dim() < 2:
        raise ValueError(f"orthogonal: expected a tensor with at least 2 dimensions, got {weight.dim()}")
    if orthogonal_map is None:
        orthogonal_map = "matrix_exp" if weight.size(-2) == weight.size(-1) or weight.is_complex() else "householder"
    if orthogonal_map not in (maps := _MAPS[:2] if weight.is_complex() else _MAPS):
        raise ValueError(
            f"orthogonal: expected an orthogonal_map among {maps} for {weight.dtype}, got {orthogonal_map!r}"
        )
    parametrization = _Orthogonal(weight, orthogonal_map, use_trivialization=use_trivialization)
    return register_parametrization(module, name, parametrization, unsafe=True)

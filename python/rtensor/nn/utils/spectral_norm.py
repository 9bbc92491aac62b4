"""A weight that is divided by its greatest singular value."""

from __future__ import annotations

from dataclasses import dataclass

import rtensor
from rtensor import Tensor
from rtensor.nn import functional
from rtensor.nn.modules._hooks import WeightHook
from rtensor.nn.modules.module import Module
from rtensor.nn.parameter import Parameter
from rtensor.nn.utils._weight_norms import M, as_rows, parameter_of, take_hook, widened

__all__ = ["SpectralNorm", "remove_spectral_norm", "spectral_norm"]


@dataclass
class SpectralNorm(WeightHook):
    """The hook that `spectral_norm` registers."""

    name: str
    dim: int
    n_power_iterations: int
    eps: float

    def _unit(self, vector: Tensor) -> Tensor:
        return functional.normalize(vector, dim=0, eps=self.eps)

    def _weight(self, module: Module, iterations: int) -> Tensor:
        original: Tensor = getattr(module, f"{self.name}_orig")
        u, v = getattr(module, f"{self.name}_u"), getattr(module, f"{self.name}_v")
        wide = widened(original)
        matrix = as_rows(wide, self.dim)
        # The weight is a parameter in all but name, so its precision is not autocast's to lower.
        with rtensor.autocast(original.device.type, enabled=False):
            with rtensor.no_grad():
                for _ in range(iterations):
                    v.copy_(self._unit(matrix.T @ u.to(wide.dtype)))
                    u.copy_(self._unit(matrix @ v.to(wide.dtype)))
            # Copies, since another call may change the vectors before this one's backward pass.
            u, v = u.to(wide.dtype, copy=True), v.to(wide.dtype, copy=True)
            return (wide / rtensor.dot(u, matrix @ v)).to(original.dtype)

    def __call__(self, module: Module, args: object = None) -> None:
        setattr(module, self.name, self._weight(module, self.n_power_iterations if module.training else 0))


class SpectralNormStateDictHook:
    """PyTorch's pickles hold two hooks that convert state dicts from before its version 1.0. Here they do nothing."""

    def __call__(self, *arguments: object) -> None:
        pass


class SpectralNormLoadStateDictPreHook(SpectralNormStateDictHook):
    """The second of them."""


def spectral_norm(
    module: M, name: str = "weight", n_power_iterations: int = 1, eps: float = 1e-12, dim: int | None = None
) -> M:
    """Divide a weight by its greatest singular value, whose estimate each call in training improves.

    The matrix has a row for each index of `dim`, by default the output channels.
    """
    if n_power_iterations <= 0:
        raise ValueError(f"spectral_norm: expected a positive n_power_iterations, got {n_power_iterations}")
    weight = parameter_of("spectral_norm", module, name)
    if dim is None:
        dim = 1 if getattr(module, "transposed", False) else 0
    hook = SpectralNorm(name, dim, n_power_iterations, eps)
    for suffix, size in zip("uv", as_rows(weight, dim).shape, strict=True):
        module.register_buffer(f"{name}_{suffix}", hook._unit(weight.new_empty((size,)).normal_()))
    module.register_parameter(f"{name}_orig", weight)
    delattr(module, name)
    setattr(module, name, weight.detach())  # initialisers that write to it reach the parameter
    module.register_forward_pre_hook(hook)
    return module


def remove_spectral_norm(module: M, name: str = "weight") -> M:
    """Undo `spectral_norm`, keeping the divided weight."""
    weight = take_hook("remove_spectral_norm", module, SpectralNorm, name)._weight(module, 0)
    is_learned = getattr(module, f"{name}_orig").requires_grad
    for suffix in ("orig", "u", "v"):
        delattr(module, f"{name}_{suffix}")
    setattr(module, name, Parameter(weight, is_learned))
    return module

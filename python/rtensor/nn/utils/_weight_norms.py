"""Weights that are computed from other parameters before each call."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, TypeVar

import rtensor
from rtensor import Tensor
from rtensor.nn import functional
from rtensor.nn._hooks import WeightHook
from rtensor.nn._module import Module
from rtensor.nn.parameter import Parameter

__all__ = ["SpectralNorm", "WeightNorm", "remove_spectral_norm", "remove_weight_norm", "spectral_norm", "weight_norm"]

_M = TypeVar("_M", bound=Module)


@dataclass
class WeightNorm(WeightHook):
    """The hook that `weight_norm` registers."""

    name: str
    dim: int | None

    def norm(self, weight: Tensor) -> Tensor:
        # PyTorch takes -1 to mean the whole tensor too, and checkpoints have the shape that follows from that.
        if self.dim is None or self.dim == -1:
            return rtensor.linalg.vector_norm(weight)
        shape = [1] * weight.dim()
        shape[self.dim] = weight.size(self.dim)
        return rtensor.linalg.vector_norm(_as_rows(weight, self.dim), dim=1).view(shape)

    def __call__(self, module: Module, args: object = None) -> None:
        length, direction = getattr(module, f"{self.name}_g"), getattr(module, f"{self.name}_v")
        wide = _widened(direction)
        setattr(module, self.name, (wide * (length / self.norm(wide))).to(direction.dtype))


@dataclass
class SpectralNorm(WeightHook):
    """The hook that `spectral_norm` registers."""

    name: str
    dim: int
    n_power_iterations: int
    eps: float

    def unit(self, vector: Tensor) -> Tensor:
        return functional.normalize(vector, dim=0, eps=self.eps)

    def weight(self, module: Module, iterations: int) -> Tensor:
        original: Tensor = getattr(module, f"{self.name}_orig")
        u, v = getattr(module, f"{self.name}_u"), getattr(module, f"{self.name}_v")
        wide = _widened(original)
        matrix = _as_rows(wide, self.dim)
        # The weight is a parameter in all but name, so its precision is not autocast's to lower.
        with rtensor.autocast(original.device.type, enabled=False):
            with rtensor.no_grad():
                for _ in range(iterations):
                    v.copy_(self.unit(matrix.T @ u.to(wide.dtype)))
                    u.copy_(self.unit(matrix @ v.to(wide.dtype)))
            # Copies, since another call may change the vectors before this one's backward pass.
            u, v = u.to(wide.dtype, copy=True), v.to(wide.dtype, copy=True)
            return (wide / rtensor.dot(u, matrix @ v)).to(original.dtype)

    def __call__(self, module: Module, args: object = None) -> None:
        setattr(module, self.name, self.weight(module, self.n_power_iterations if module.training else 0))


def _widened(weight: Tensor) -> Tensor:
    """A norm may overflow half precision where the weight does not."""
    return weight.to(rtensor.promote_types(weight.dtype, rtensor.float32))


def _as_rows(weight: Tensor, dim: int) -> Tensor:
    return weight.movedim(dim, 0).reshape(weight.size(dim), -1)


def _parameter(operation: str, module: Module, name: str) -> Parameter:
    if not isinstance(weight := getattr(module, name), Parameter):
        raise RuntimeError(f"{operation}: expected {name!r} to be a Parameter, got {type(weight).__name__}")
    return weight


def _take_hook(operation: str, module: Module, kind: type[WeightNorm | SpectralNorm], name: str) -> Any:
    for key, hook in module._forward_pre_hooks.items():
        if isinstance(hook, kind) and hook.name == name:
            return module._forward_pre_hooks.pop(key)
    raise ValueError(f"{operation}: expected a weight that is normalised in that way, got {name!r}")


def weight_norm(module: _M, name: str = "weight", dim: int | None = 0) -> _M:
    """Learn a weight as lengths `<name>_g`, one for each index of `dim`, and directions `<name>_v`."""
    weight, hook = _parameter("weight_norm", module, name), WeightNorm(name, dim)
    length = hook.norm(_widened(weight.detach())).to(weight.dtype)
    module.register_parameter(f"{name}_g", Parameter(length, weight.requires_grad))
    module.register_parameter(f"{name}_v", Parameter(weight, weight.requires_grad))
    delattr(module, name)
    with rtensor.no_grad():
        hook(module)
    module.register_forward_pre_hook(hook)
    return module


def remove_weight_norm(module: _M, name: str = "weight") -> _M:
    """Undo `weight_norm`, keeping the weight's value."""
    _take_hook("remove_weight_norm", module, WeightNorm, name)(module)
    is_learned = any(getattr(module, f"{name}_{suffix}").requires_grad for suffix in "gv")
    for suffix in "gv":
        delattr(module, f"{name}_{suffix}")
    setattr(module, name, Parameter(getattr(module, name), is_learned))
    return module


def spectral_norm(
    module: _M, name: str = "weight", n_power_iterations: int = 1, eps: float = 1e-12, dim: int | None = None
) -> _M:
    """Divide a weight by its greatest singular value, whose estimate each call in training improves.

    The matrix has a row for each index of `dim`, by default the output channels.
    """
    if n_power_iterations <= 0:
        raise ValueError(f"spectral_norm: expected a positive n_power_iterations, got {n_power_iterations}")
    weight = _parameter("spectral_norm", module, name)
    if dim is None:
        dim = 1 if getattr(module, "transposed", False) else 0
    hook = SpectralNorm(name, dim, n_power_iterations, eps)
    for suffix, size in zip("uv", _as_rows(weight, dim).shape, strict=True):
        module.register_buffer(f"{name}_{suffix}", hook.unit(weight.new_empty((size,)).normal_()))
    module.register_parameter(f"{name}_orig", weight)
    delattr(module, name)
    setattr(module, name, weight.detach())  # initialisers that write to it reach the parameter
    module.register_forward_pre_hook(hook)
    return module


def remove_spectral_norm(module: _M, name: str = "weight") -> _M:
    """Undo `spectral_norm`, keeping the divided weight."""
    weight = _take_hook("remove_spectral_norm", module, SpectralNorm, name).weight(module, 0)
    is_learned = getattr(module, f"{name}_orig").requires_grad
    for suffix in ("orig", "u", "v"):
        delattr(module, f"{name}_{suffix}")
    setattr(module, name, Parameter(weight, is_learned))
    return module

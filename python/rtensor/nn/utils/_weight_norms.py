"""What `weight_norm` and `spectral_norm` share."""

from __future__ import annotations

from typing import Any, TypeVar

import rtensor
from rtensor import Tensor, _ops
from rtensor.nn.modules._hooks import WeightHook
from rtensor.nn.modules.module import Module
from rtensor.nn.parameter import Parameter, is_lazy

M = TypeVar("M", bound=Module)


def widened(weight: Tensor) -> Tensor:
    """A norm may overflow half precision where the weight does not."""
    return weight.to(rtensor.promote_types(weight.dtype, rtensor.float32))


def as_rows(weight: Tensor, dim: int) -> Tensor:
    return weight.movedim(dim, 0).reshape(weight.size(dim), -1)


def lengths(weight: Tensor, dim: int | None) -> Tensor:
    """The widened norm at each index of `dim`."""
    # PyTorch takes -1 to mean the whole tensor too, and checkpoints have the shape that follows from that.
    if dim is None or dim == -1:
        return rtensor.linalg.vector_norm(widened(weight))
    shape = [1] * weight.dim()
    shape[dim] = weight.size(dim)
    return rtensor.linalg.vector_norm(as_rows(widened(weight), dim), dim=1).view(shape)


def with_lengths(direction: Tensor, length: Tensor, dim: int | None) -> Tensor:
    return _ops._weight_norm(direction, length, -1 if dim is None else dim)


def parameter_of(operation: str, module: Module, name: str) -> Parameter:
    if not isinstance(weight := getattr(module, name), Parameter):
        raise RuntimeError(f"{operation}: expected {name!r} to be a Parameter, got {type(weight).__name__}")
    if is_lazy(weight):
        raise ValueError(f"{operation}: expected {name!r} to have a shape, got an uninitialized parameter")
    return weight


def take_hook(operation: str, module: Module, kind: type[WeightHook], name: str) -> Any:
    for key, hook in module._forward_pre_hooks.items():
        if isinstance(hook, kind) and hook.name == name:
            return module._forward_pre_hooks.pop(key)
    raise ValueError(f"{operation}: expected a weight that is normalised in that way, got {name!r}")

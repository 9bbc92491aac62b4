"""A weight that is learned as a length and a direction."""

from __future__ import annotations

from dataclasses import dataclass

import rtensor
from rtensor.nn.modules._hooks import WeightHook
from rtensor.nn.modules.module import Module
from rtensor.nn.parameter import Parameter
from rtensor.nn.utils._weight_norms import M, lengths, parameter_of, take_hook, with_lengths

__all__ = ["WeightNorm", "remove_weight_norm", "weight_norm"]


@dataclass
class WeightNorm(WeightHook):
    """The hook that `weight_norm` registers."""

    name: str
    dim: int | None

    def __call__(self, module: Module, args: object = None) -> None:
        length, direction = getattr(module, f"{self.name}_g"), getattr(module, f"{self.name}_v")
        setattr(module, self.name, with_lengths(direction, length, self.dim))


def weight_norm(module: M, name: str = "weight", dim: int | None = 0) -> M:
    """Learn a weight as lengths `<name>_g`, one for each index of `dim`, and directions `<name>_v`."""
    weight, hook = parameter_of("weight_norm", module, name), WeightNorm(name, dim)
    length = lengths(weight.detach(), dim).to(weight.dtype)
    module.register_parameter(f"{name}_g", Parameter(length, weight.requires_grad))
    module.register_parameter(f"{name}_v", Parameter(weight, weight.requires_grad))
    delattr(module, name)
    with rtensor.no_grad():
        hook(module)
    module.register_forward_pre_hook(hook)
    return module


def remove_weight_norm(module: M, name: str = "weight") -> M:
    """Undo `weight_norm`, keeping the weight's value."""
    take_hook("remove_weight_norm", module, WeightNorm, name)(module)
    is_learned = any(getattr(module, f"{name}_{suffix}").requires_grad for suffix in "gv")
    for suffix in "gv":
        delattr(module, f"{name}_{suffix}")
    setattr(module, name, Parameter(getattr(module, name), is_learned))
    return module

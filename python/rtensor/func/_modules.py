"""Modules as functions of their tensors."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import rtensor
from rtensor import Tensor, nn

_State = dict[str, Tensor]


def functional_call(
    module: nn.Module,
    parameter_and_buffer_dicts: _State | Sequence[_State],
    args: Any = None,
    kwargs: dict[str, Any] | None = None,
    *,
    tie_weights: bool = True,
    strict: bool = False,
) -> Any:
    """`nn.utils.stateless.functional_call`, which here also takes several dicts that share no name."""
    given = parameter_and_buffer_dicts
    if not isinstance(given, Mapping):
        names = [name for part in given for name in part]
        if repeated := sorted(
            {name for name in names if names.count(name) > 1} if len(set(names)) < len(names) else ()
        ):
            raise ValueError(f"functional_call: expected each name in one dict, got {repeated} in several")
        given = {name: tensor for part in given for name, tensor in part.items()}
    return nn.utils.stateless.functional_call(module, given, args, kwargs, tie_weights=tie_weights, strict=strict)


def _stacked(states: list[_State]) -> _State:
    with rtensor.no_grad():
        stacks = {name: rtensor.stack([state[name] for state in states]) for name in states[0]}
    return {name: stack.requires_grad_(states[0][name].requires_grad) for name, stack in stacks.items()}


def stack_module_state(models: Sequence[nn.Module]) -> tuple[_State, _State]:
    """The parameters and the buffers of modules of one class, each stacked into a new leaf, for `vmap`."""
    if len(kinds := {(type(model).__name__, model.training) for model in models}) != 1:
        raise RuntimeError(f"stack_module_state: expected modules of one class and mode, got {sorted(kinds)}")
    parameters = _stacked([dict(model.named_parameters()) for model in models])
    return parameters, _stacked([dict(model.named_buffers()) for model in models])


def replace_all_batch_norm_modules_(root: nn.Module) -> nn.Module:
    """Drop the running statistics of every batch normalisation, which the samples of `vmap` cannot all update."""
    for module in root.modules():
        if isinstance(module, nn.modules.batchnorm._BatchNorm):
            module.running_mean = module.running_var = module.num_batches_tracked = None
            module.track_running_stats = False
    return root

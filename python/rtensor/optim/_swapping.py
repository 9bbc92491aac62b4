"""Lending an optimiser other parameters and state."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rtensor import Tensor
from rtensor.optim.optimizer import Optimizer


@contextmanager
def swap_in_optimizer_params_and_state(
    optimizer: Optimizer, swapin_parameters: dict[str, Tensor], swapin_optim_state: dict[str, Any]
) -> Iterator[None]:
    """Within it the optimiser has these parameters, in the order of its own, and the state and options of a state dict.

    No tensor is copied, so a step writes to those that were given.
    """
    who, lent = "swap_in_optimizer_params_and_state", swapin_optim_state["param_groups"]
    sizes, given = ([len(group["params"]) for group in groups] for groups in (optimizer.param_groups, lent))
    if sizes != given:
        raise RuntimeError(f"{who}: expected parameter groups of sizes {sizes}, got {given}")
    if len(swapin_parameters) != sum(sizes):
        raise RuntimeError(f"{who}: expected {sum(sizes)} parameters, got {len(swapin_parameters)}")
    params = dict(zip((key for group in lent for key in group["params"]), swapin_parameters.values(), strict=True))
    state = defaultdict(dict, {params[key]: dict(item) for key, item in swapin_optim_state["state"].items()})
    own = optimizer.state, optimizer.param_groups
    optimizer.state = state
    optimizer.param_groups = [
        group | other | {"params": [params[key] for key in other["params"]]}
        for group, other in zip(own[1], lent, strict=True)
    ]
    try:
        yield
    finally:
        optimizer.state, optimizer.param_groups = own

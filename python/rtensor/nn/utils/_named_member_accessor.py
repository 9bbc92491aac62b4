"""Exchanging a module's tensor for another, without the checks and hooks of an assignment."""

from __future__ import annotations

from typing import Any

from rtensor import Tensor
from rtensor.nn.modules.module import Module
from rtensor.nn.utils.stateless import _ABSENT as _MISSING
from rtensor.nn.utils.stateless import _place


def swap_tensor(module: Module, name: str, tensor: Any, allow_missing: bool = False) -> Any:
    """Returns the one that was there. `_MISSING` stands for none, in either direction."""
    if tensor is not _MISSING and not isinstance(tensor, Tensor | None):
        raise TypeError(f"swap_tensor: expected a Tensor for {name!r}, got {type(tensor).__name__}")
    table, key = _place(module, name)
    if key not in table and not allow_missing:
        raise AttributeError(f"swap_tensor: expected a tensor of {type(module).__name__}, got the name {name!r}")
    original = table.get(key, _MISSING)
    if tensor is _MISSING:
        table.pop(key, None)
    else:
        table[key] = tensor
    return original

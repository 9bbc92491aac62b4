"""Dividing nested inputs among devices, and joining the outputs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import rtensor
from rtensor import Tensor
from rtensor.nn.modules._arguments import Device

__all__ = ["gather", "scatter", "scatter_kwargs"]


def _rebuilt(like: Any, items: Sequence[Any]) -> Any:
    """A container of the same kind, with other values."""
    if isinstance(like, dict):
        return type(like)(zip(like, items, strict=True))
    return getattr(like, "_make", type(like))(items)


def scatter(inputs: Any, target_gpus: Sequence[Device], dim: int = 0) -> list[Any]:
    """A share for each device, or fewer for a small batch. Tensors are split along `dim`; the rest is repeated."""
    if isinstance(inputs, Tensor):
        if inputs.dim() == 0 and len(target_gpus) > 1:
            raise RuntimeError("scatter: expected a tensor with a dimension to split, got a 0-dim one")
        parts = inputs.chunk(len(target_gpus), dim) if len(target_gpus) > 1 else [inputs]
        return [part.to(device) for part, device in zip(parts, target_gpus, strict=False)]
    if isinstance(inputs, rtensor.nn.utils.rnn.PackedSequence):
        if len(target_gpus) > 1:
            raise RuntimeError("scatter: expected a padded batch, got a PackedSequence; pack it inside the module")
        return [inputs.to(target_gpus[0])]
    if isinstance(inputs, tuple | list | dict) and inputs:
        items = [scatter(item, target_gpus, dim) for item in (inputs.values() if isinstance(inputs, dict) else inputs)]
        return [_rebuilt(inputs, share) for share in zip(*items, strict=False)]
    return [inputs] * len(target_gpus)


def scatter_kwargs(
    inputs: tuple[Any, ...], kwargs: dict[str, Any] | None, target_gpus: Sequence[Device], dim: int = 0
) -> tuple[tuple[Any, ...], tuple[dict[str, Any], ...]]:
    """The positional arguments of each device, and its keywords."""
    args, keywords = zip(*scatter((inputs, kwargs or {}), target_gpus, dim), strict=True)
    return args, keywords


def gather(outputs: Sequence[Any], target_device: Device, dim: int = 0) -> Any:
    """The outputs' tensors, joined along `dim` on one device, where -1 is the CPU. Scalars become a vector."""
    first = outputs[0]
    if isinstance(first, Tensor):
        parts = [output.to("cpu" if target_device == -1 else target_device) for output in outputs]
        return rtensor.cat(parts, dim) if first.dim() else rtensor.stack(parts)
    if first is None:
        return None
    if isinstance(first, dict):
        return _rebuilt(first, [gather([output[key] for output in outputs], target_device, dim) for key in first])
    if isinstance(first, tuple | list):
        return _rebuilt(first, [gather(items, target_device, dim) for items in zip(*outputs, strict=True)])
    raise TypeError(f"gather: expected tensors, or tuples, lists or dicts of them, got {type(first).__name__}")

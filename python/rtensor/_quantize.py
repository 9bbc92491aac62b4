"""Rounding the weights of a model to 4 or 8 bits."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import TypeVar

import rtensor
from rtensor import _C, Tensor, _layouts, _ops, nn
from rtensor.nn.modules._writes import view_key

_Model = TypeVar("_Model", bound=nn.Module)
_DTYPES = (rtensor.float32, rtensor.bfloat16, rtensor.float16, rtensor.float64)


def _skipped(model: nn.Module, skip: str | Iterable[str]) -> set[int]:
    """The identities of the modules that `skip` names, and of those inside them."""
    modules, found = list(model.named_modules(remove_duplicate=False)), set[int]()
    for name in [skip] if isinstance(skip, str) else skip:
        if not isinstance(name, str):
            raise TypeError(f"quantize_: expected names of modules in skip, got {type(name).__name__}")
        named = [module for path, module in modules if f".{path}".endswith(f".{name}")]
        if not (name and named):
            raise ValueError(f"quantize_: expected names of the model's modules in skip, got {name!r}")
        found.update(id(inner) for module in named for inner in module.modules())
    return found


def _suits(module: nn.Module, name: str, weight: Tensor) -> bool:
    # `max_norm` writes to the table, and a subclass of Tensor computes in its own way.
    is_layer = isinstance(module, nn.Linear) or (isinstance(module, nn.Embedding) and module.max_norm is None)
    is_ordinary = type(weight) in (nn.Parameter, Tensor) and weight.dtype in _DTYPES and not weight.has_names()
    return is_layer and name == "weight" and is_ordinary and weight.dim() == 2 and weight.numel() > 0


def _chosen(model: nn.Module, skipped: set[int], bits: int) -> list[dict[str, Tensor]]:
    """For each weight to round, the tensors that show it, by path. Whatever else holds one too keeps it as it is."""
    holders, kept = defaultdict[Hashable, dict[str, Tensor]](dict), set[Hashable]()
    for path, module in model.named_modules():
        for name, weight in (*module._parameters.items(), *module._buffers.items()):
            if weight is None:
                continue
            is_wanted, key = id(module) not in skipped, f"{path}.{name}".lstrip(".")
            if nn.parameter.is_lazy(weight):
                if is_wanted and isinstance(module, nn.Linear):
                    raise ValueError(f"quantize_: expected a weight with a shape, got the lazy {key!r}; call it once")
            elif is_wanted and weight._bits not in (None, bits):
                raise ValueError(
                    f"quantize_: expected plain weights to round to {bits} bits, got {key!r} of {weight._bits}"
                )
            elif is_wanted and _layouts.is_plain(weight) and _suits(module, name, weight):
                holders[view_key(weight)][key] = weight
            else:
                kept.add(view_key(weight))
    return [weights for key, weights in holders.items() if key not in kept]


def _check(key: str, weight: Tensor) -> None:
    if not weight.is_leaf:
        raise ValueError(f"quantize_: expected a weight that is a leaf, got the computed {key!r}")
    if not weight.is_meta and not (ends := rtensor.stack(weight.detach().aminmax()).float()).isfinite().all():
        low, high = ends.tolist()
        raise ValueError(f"quantize_: expected finite weights, got {key!r} with values from {low} to {high}")


def quantize_(model: _Model, bits: int = 4, *, skip: str | Iterable[str] = ()) -> _Model:
    """Round the weights of the model's `Linear` and `Embedding` layers to 4 or 8 `bits`, in place, and freeze them.

    `skip` names modules to leave, by their whole paths or the last parts. See [Quantization](../quantization.md).
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"quantize_: expected a Module, got {type(model).__name__}")
    if not isinstance(bits, int) or bits not in (4, 8):
        raise ValueError(f"quantize_: expected 4 or 8 bits, got {bits!r}")
    if not isinstance(skip, Iterable):
        raise TypeError(f"quantize_: expected names of modules in skip, got {type(skip).__name__}")
    chosen = _chosen(model, _skipped(model, skip), bits)
    for weights in chosen:
        for key, weight in weights.items():
            _check(key, weight)
    # Nothing changes until all are rounded, so that an interruption or a lack of memory leaves the model whole.
    rounded = [_ops._to_grouped(next(iter(weights.values())), bits) for weights in chosen]
    for weights, data in zip(chosen, rounded, strict=True):
        for weight in weights.values():
            weight.requires_grad_(False).grad = None
            weight.data = data
    _C._release_caches()
    return model

"""Calling a module with other tensors in place of its own."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rtensor import Tensor
from rtensor.nn.modules import _members
from rtensor.nn.modules.module import Module

__all__ = ["functional_call"]

_ABSENT = object()


def _with_ties(own: dict[str, Tensor], given: dict[str, Tensor]) -> dict[str, Tensor]:
    """`given`, with each value also under the other names of the tensor that it replaces."""
    aliases = defaultdict(list)
    for name, tensor in own.items():
        aliases[id(tensor)].append(name)
    result = dict(given)
    for names in aliases.values():
        values = [given[name] for name in names if name in given]
        if any(value is not values[0] for value in values):
            raise ValueError(f"functional_call: expected one value for the tied tensors {names}, got several")
        result.update(dict.fromkeys(names, values[0]) if values else {})
    return result


def _place(module: Module, path: str) -> tuple[dict[str, Any], str]:
    """The table that holds the tensor with a dotted name, or would, and its key there."""
    prefix, _, name = path.rpartition(".")
    owner = module.get_submodule(prefix)
    table: dict[str, Any] = vars(owner)[registry] if (registry := _members.registry_of(owner, name)) else vars(owner)
    if not isinstance(table.get(name), Tensor | None):
        raise TypeError(f"functional_call: expected {path!r} to name a Tensor, got {type(table[name]).__name__}")
    if registry is None and isinstance(getattr(type(owner), name, None), property):
        raise TypeError(f"functional_call: expected {path!r} to name a stored tensor, got a computed one")
    return table, name


@contextmanager
def _reparametrize_module(
    module: Module, parameters_and_buffers: dict[str, Tensor], tie_weights: bool = False, strict: bool = False
) -> Iterator[None]:
    given = parameters_and_buffers
    for path, tensor in given.items():
        if not isinstance(tensor, Tensor | None):
            raise TypeError(f"functional_call: expected a Tensor for {path!r}, got {type(tensor).__name__}")
    own = dict[str, Tensor](module.named_parameters(remove_duplicate=False))
    own.update(module.named_buffers(remove_duplicate=False))
    values = _with_ties(own, given) if tie_weights else given
    if strict and values.keys() != own.keys():
        raise RuntimeError(
            f"functional_call: expected exactly the module's tensors. Unexpected key(s): "
            f"{sorted(values.keys() - own.keys())}. Missing key(s): {sorted(own.keys() - values.keys())}."
        )
    places = {path: _place(module, path) for path in values}
    originals = {path: table.get(name, _ABSENT) for path, (table, name) in places.items()}
    try:
        for path, (table, name) in places.items():
            table[name] = values[path]
        yield
    finally:
        # What the module has assigned in the meantime belongs to the caller.
        given.update({path: table[name] for path, (table, name) in places.items() if path in given and name in table})
        for path, (table, name) in places.items():
            if originals[path] is _ABSENT:
                table.pop(name, None)
            else:
                table[name] = originals[path]


def functional_call(
    module: Module,
    parameters_and_buffers: dict[str, Tensor],
    args: Any = None,
    kwargs: dict[str, Any] | None = None,
    *,
    tie_weights: bool = True,
    strict: bool = False,
) -> Any:
    """`module(*args, **kwargs)`, with the given tensors under their dotted names for the length of the call.

    With `tie_weights`, a value replaces a tensor under all its names. With `strict`, all must be given and no others.
    """
    args = () if args is None else args if isinstance(args, tuple) else (args,)
    with _reparametrize_module(module, parameters_and_buffers, tie_weights, strict):
        return module(*args, **(kwargs or {}))

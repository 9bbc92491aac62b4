"""Going through nested lists, tuples and dicts."""

import copy
from collections.abc import Callable, Mapping, MutableMapping
from typing import Any


def rebuilt(like: Any, values: list[Any]) -> Any:
    """A container of the type of `like`, with its keys or fields, that holds `values`."""
    if isinstance(like, Mapping):
        result = copy.copy(like) if isinstance(like, MutableMapping) else {}
        result.update(zip(like, values, strict=True))
        return result
    return type(like)(*values) if hasattr(like, "_fields") else type(like)(values)


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    """Apply `function` to all that is not a container. A container in which nothing changes is not copied."""
    if not isinstance(tree, list | tuple | Mapping):
        return function(tree)
    old = list(tree.values() if isinstance(tree, Mapping) else tree)
    new = [map_leaves(function, item) for item in old]
    return tree if all(a is b for a, b in zip(old, new, strict=True)) else rebuilt(tree, new)

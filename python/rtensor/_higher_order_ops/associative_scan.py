"""A running result of any associative function."""

from collections.abc import Callable
from typing import Any

import rtensor
from rtensor.utils._pytree import tree_leaves, tree_map


def associative_scan(
    combine_fn: Callable[[Any, Any], Any], xs: Any, dim: int, reverse: bool = False, combine_mode: str = "pointwise"
) -> Any:
    """The running results of `combine_fn` along `dim` of a tree of tensors. It is given one slice of each at a time."""
    if combine_mode not in ("pointwise", "generic"):
        raise ValueError(f"associative_scan: expected 'pointwise' or 'generic' as combine_mode, got {combine_mode!r}")
    if len(lengths := {leaf.size(dim) for leaf in tree_leaves(xs)}) != 1 or 0 in lengths:
        raise ValueError(f"associative_scan: expected one length above 0 along dimension {dim}, got {sorted(lengths)}")
    order = -1 if reverse else 1
    results: list[Any] = []
    for position in range(lengths.pop())[::order]:
        item = tree_map(lambda leaf, position=position: leaf.select(dim, position), xs)
        results.append(combine_fn(results[-1], item) if results else item)
    return tree_map(lambda *slices: rtensor.stack(slices, dim), *results[::order])

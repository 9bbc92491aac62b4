"""`vmap`, as a loop over the batch."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import rtensor
from rtensor import Tensor
from rtensor.utils._pytree import tree_flatten, tree_leaves, tree_unflatten
from rtensor.utils.checkpoint import get_device_states, set_device_states


def _dim_of_each_leaf(name: str, dims: Any, tree: Any) -> list[int | None]:
    """`dims` has the structure of `tree`, or stops short of it at an int or None."""
    if dims is None or isinstance(dims, int):
        return [dims] * len(tree_leaves(tree))
    if isinstance(dims, dict) and isinstance(tree, dict) and dims.keys() == tree.keys():
        dims, tree = [dims[key] for key in tree], list(tree.values())
    if not (isinstance(dims, list | tuple) and isinstance(tree, list | tuple) and len(dims) == len(tree)):
        raise ValueError(f"vmap: expected {name} with the structure {tree_flatten(tree)[1]}, got {dims!r}")
    return [dim for part, branch in zip(dims, tree, strict=True) for dim in _dim_of_each_leaf(name, part, branch)]


def _slices(leaves: list[Any], dims: list[int | None]) -> tuple[int, list[Any]]:
    """The size of the batch, and what each leaf is in each call. An empty batch has one call, to learn the shapes."""
    batched = [(leaf, dim) for leaf, dim in zip(leaves, dims, strict=True) if dim is not None]
    for leaf, dim in batched:
        if not (isinstance(leaf, Tensor) and -leaf.ndim <= dim < leaf.ndim):
            got = f"one of shape {list(leaf.shape)}" if isinstance(leaf, Tensor) else type(leaf).__name__
            raise ValueError(f"vmap: expected a Tensor with a dimension {dim} to map over, got {got}")
    if len(sizes := {leaf.size(dim) for leaf, dim in batched}) != 1:
        raise ValueError(f"vmap: expected mapped dimensions of one size, got the sizes {sorted(sizes)}")
    size = sizes.pop()
    return size, [
        [leaf] * max(size, 1) if dim is None else leaf.unbind(dim) or [leaf.sum(dim).to(leaf.dtype)]
        for leaf, dim in zip(leaves, dims, strict=True)
    ]


def _joined(results: tuple[Any, ...], dim: int | None, size: int) -> Any:
    first = results[0]
    if dim is None:
        if isinstance(first, Tensor) and not all(first is other or first.equal(other) for other in results):
            raise ValueError("vmap: expected one result for the whole batch where out_dims is None, got several")
        return first
    if not isinstance(first, Tensor):
        raise ValueError(f"vmap: expected a function that returns Tensors, got {type(first).__name__}")
    return rtensor.stack(results, dim).narrow(dim, 0, size)


def vmap(
    func: Callable[..., Any],
    in_dims: Any = 0,
    out_dims: Any = 0,
    randomness: str = "error",
    *,
    chunk_size: int | None = None,
) -> Callable[..., Any]:
    """A function that calls `func` on each slice of a batch in turn, and stacks the results.

    Args:
        in_dims: The dimension to slice in each positional argument, or None to pass it whole, as keywords are.
        out_dims: Where the batch goes in each result.
        randomness: Whether the calls draw the "same" numbers from the default generators, or "different" ones. With
            "error" they may draw none.
        chunk_size: Changes nothing, since each call has one slice.
    """
    if randomness not in ("error", "same", "different"):
        raise RuntimeError(f"vmap: expected 'error', 'same' or 'different' as randomness, got {randomness!r}")
    if chunk_size is not None and chunk_size < 1:
        raise ValueError(f"vmap: expected a chunk_size of at least 1, got {chunk_size}")

    @functools.wraps(func)
    def mapped(*args: Any, **kwargs: Any) -> Any:
        leaves, structure = tree_flatten(args)
        size, columns = _slices(leaves, _dim_of_each_leaf("in_dims", in_dims, args))
        is_flat = len(leaves) == len(args) and all(leaf is arg for leaf, arg in zip(leaves, args, strict=True))
        on_cpu, (gpus, on_gpus), results = rtensor.get_rng_state(), get_device_states(leaves), []
        for row in zip(*columns, strict=True):
            if randomness == "same":
                rtensor.set_rng_state(on_cpu)
                set_device_states(gpus, on_gpus)
            results.append(func(*(row if is_flat else tree_unflatten(row, structure)), **kwargs))
        states = zip([on_cpu, *on_gpus], [rtensor.get_rng_state(), *get_device_states(leaves)[1]], strict=True)
        if randomness == "error" and not all(before.equal(after) for before, after in states):
            raise RuntimeError("vmap: expected randomness='same' or 'different' for a function that draws, got 'error'")
        if isinstance(results[0], Tensor):
            (dim,) = _dim_of_each_leaf("out_dims", out_dims, results[:1])
            return _joined(tuple(results), dim, size)
        dims = _dim_of_each_leaf("out_dims", out_dims, results[0])
        outputs = zip(zip(*map(tree_leaves, results), strict=True), dims, strict=True)
        return tree_unflatten([_joined(output, dim, size) for output, dim in outputs], tree_flatten(results[0])[1])

    return mapped

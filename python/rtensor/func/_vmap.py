"""`vmap`: one call of a function, on tensors that each stand for a whole batch."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import rtensor
from rtensor import _C, Tensor
from rtensor.autograd._running import Batch
from rtensor.utils._pytree import TreeSpec, tree_flatten


def check_options(operation: str, randomness: str, chunk_size: int | None) -> None:
    if randomness not in ("error", "same", "different"):
        raise RuntimeError(f"{operation}: expected 'error', 'same' or 'different' as randomness, got {randomness!r}")
    if chunk_size is not None and not (isinstance(chunk_size, int) and chunk_size >= 1):
        raise ValueError(f"{operation}: expected a chunk_size of at least 1, got {chunk_size!r}")


def dim_of_each_leaf(operation: str, name: str, dims: Any, structure: TreeSpec) -> list[int | None]:
    """`dims` has this structure, or stops short of it at an int or None."""
    if dims is None or isinstance(dims, int):
        return [dims] * structure.num_leaves
    children = structure.children_specs or [structure] * structure.is_leaf()
    if isinstance(dims, dict) and isinstance(structure.context, list) and dims.keys() == set(structure.context):
        dims = [dims[key] for key in structure.context]
    if not (isinstance(dims, list | tuple) and len(dims) == len(children)):
        raise ValueError(f"{operation}: expected {name} with the structure {structure}, got {dims!r}")
    pairs = zip(dims, children, strict=True)
    return [dim for part, child in pairs for dim in dim_of_each_leaf(operation, name, part, child)]


def _batch_size(leaves: list[Any], dims: list[int | None]) -> int:
    batched = [(leaf, dim) for leaf, dim in zip(leaves, dims, strict=True) if dim is not None]
    for leaf, dim in batched:
        if not (isinstance(leaf, Tensor) and -leaf.ndim <= dim < leaf.ndim):
            got = f"one of shape {list(leaf.shape)}" if isinstance(leaf, Tensor) else type(leaf).__name__
            raise ValueError(f"vmap: expected a Tensor with a dimension {dim} to map over, got {got}")
    if len(sizes := {leaf.size(dim) for leaf, dim in batched}) != 1:
        raise ValueError(f"vmap: expected mapped dimensions of one size, got the sizes {sorted(sizes)}")
    size: int = sizes.pop()
    return size


def _whole(level: _C._Level, result: Any, dim: int | None, is_last: bool) -> Any:
    """What the caller gets for one result."""
    if dim is None:
        if isinstance(result, Tensor) and level.holds(result):
            raise ValueError("vmap: expected one result for the whole batch where out_dims is None, got several")
        return result
    if not isinstance(result, Tensor):
        raise ValueError(f"vmap: expected a function that returns Tensors, got {type(result).__name__}")
    return level.unbatch(result, dim, is_last)


_Results = tuple[list[Any], list[int | None], TreeSpec]


def _call(
    func: Callable[[list[Any]], Any], leaves: list[Any], dims: list[int | None], out_dims: Any, randomness: str
) -> _Results:
    with Batch(_batch_size(leaves, dims), randomness) as level:
        samples = [leaf if dim is None else level.batch(leaf, dim) for leaf, dim in zip(leaves, dims, strict=True)]
        results, structure = tree_flatten(func(samples))
        places = dim_of_each_leaf("vmap", "out_dims", out_dims, structure)
        are_distinct = len(set(map(id, results))) == len(results)
        return [_whole(level, *pair, are_distinct) for pair in zip(results, places, strict=True)], places, structure


def _call_in_chunks(
    call: Callable[[list[Any]], _Results], leaves: list[Any], dims: list[int | None], step: int, is_same: bool
) -> _Results:
    from rtensor.utils.checkpoint import get_device_states, set_device_states

    size, on_cpu, on_gpus, chunks = _batch_size(leaves, dims), rtensor.get_rng_state(), get_device_states(leaves), []
    for first in range(0, size or 1, step):
        if is_same:
            rtensor.set_rng_state(on_cpu)
            set_device_states(*on_gpus)
        count, pairs = min(step, size - first), zip(leaves, dims, strict=True)
        chunks.append(call([leaf if dim is None else leaf.narrow(dim, first, count) for leaf, dim in pairs]))
    _, places, structure = chunks[0]
    columns = zip(zip(*(chunk[0] for chunk in chunks), strict=True), places, strict=True)
    return [parts[0] if dim is None else rtensor.cat(parts, dim) for parts, dim in columns], places, structure


def vmap(
    func: Callable[..., Any],
    in_dims: Any = 0,
    out_dims: Any = 0,
    randomness: str = "error",
    *,
    chunk_size: int | None = None,
) -> Callable[..., Any]:
    """A function that gives what `func` would on each slice of a batch, stacked, by calling it once.

    Args:
        in_dims: The dimension to slice in each positional argument, or None to pass it whole, as keywords are.
        out_dims: Where the batch goes in each result.
        randomness: Whether the slices draw the "same" numbers or "different" ones. With "error" they may draw none.
        chunk_size: The most slices in one call, which bounds the memory.
    """
    check_options("vmap", randomness, chunk_size)

    @functools.wraps(func)
    def mapped(*args: Any, **kwargs: Any) -> Any:
        leaves, inputs = tree_flatten(args)
        dims = dim_of_each_leaf("vmap", "in_dims", in_dims, inputs)

        def call(given: list[Any]) -> _Results:
            return _call(lambda samples: func(*inputs.unflatten(samples), **kwargs), given, dims, out_dims, randomness)

        if chunk_size is None:
            results, _, outputs = call(leaves)
        else:
            results, _, outputs = _call_in_chunks(call, leaves, dims, chunk_size, randomness == "same")
        return outputs.unflatten(results)

    return mapped

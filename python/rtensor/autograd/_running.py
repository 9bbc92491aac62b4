"""The transforms that are running on this thread, and a custom Function's own rule for `vmap`."""

from __future__ import annotations

from _thread import _local
from collections.abc import Sequence
from typing import Any, NamedTuple

from rtensor import _C
from rtensor._C import Tensor


class _Thread(_local):
    def __init__(self) -> None:
        # The outermost first. A transform that records a graph is the list of its variables.
        self.transforms: list[_C._Level | _C._DualLevel | list[Tensor]] = []


this_thread = _Thread()


def leads_beyond(tensors: Sequence[Tensor], ends: Sequence[Tensor] = ()) -> bool:
    """Whether `backward`, or a running transform, may want a pass from `tensors` that avoids `ends`."""
    variables = [x for transform in this_thread.transforms if isinstance(transform, list) for x in transform]
    return _C._leads_beyond(tensors, ends, variables)


class Batch:
    """A block in which tensors may be batched."""

    def __init__(self, size: int, randomness: str) -> None:
        self._level = _C._Level(size, randomness)

    def __enter__(self) -> _C._Level:
        self._level.enter()
        this_thread.transforms.append(self._level)
        return self._level

    def __exit__(self, *exception: object) -> None:
        this_thread.transforms.remove(self._level)
        self._level.leave()
        self._level.end()


class VmapInfo(NamedTuple):
    """What a custom Function's `vmap` learns of the call."""

    batch_size: int
    randomness: str


def innermost_level(args: tuple[Any, ...]) -> tuple[_C._Level | None, bool]:
    """The innermost that any of the arguments has, and whether they are differentiated inside that."""
    from rtensor.utils._pytree import tree_leaves

    tensors, is_differentiated = [leaf for leaf in tree_leaves(args) if isinstance(leaf, Tensor)], False
    for transform in reversed(this_thread.transforms):
        if not isinstance(transform, _C._Level):
            is_differentiated = True
        elif any(map(transform.holds, tensors)):
            return transform, is_differentiated
    # A backward pass goes through calls of `vmap` that have ended.
    return _C._Level.innermost(tensors), True


def apply_rule(function: Any, level: _C._Level, args: tuple[Any, ...]) -> Any:
    """Hands the whole batch to `function.vmap`, which runs as if outside the level."""
    from rtensor.func._vmap import dim_of_each_leaf
    from rtensor.utils._pytree import tree_flatten

    (leaves, structure), transforms = tree_flatten(args), this_thread.transforms
    dims = [0 if isinstance(leaf, Tensor) and level.holds(leaf) else None for leaf in leaves]
    wholes = [leaf if dim is None else level.unbatch(leaf, dim) for leaf, dim in zip(leaves, dims, strict=True)]
    if is_running := level in transforms:
        this_thread.transforms = transforms[: transforms.index(level)]
        level.leave()
    try:
        info = VmapInfo(level.size, level.randomness)
        returned = function.vmap(info, structure.unflatten(dims), *structure.unflatten(wholes))
    finally:
        if is_running:
            level.enter()
            this_thread.transforms = transforms
    name = f"{function.__name__}.vmap"
    if not (isinstance(returned, tuple) and len(returned) == 2):
        raise RuntimeError(f"{name}: expected the output and its out_dims, got {type(returned).__name__}")
    # An input that was changed in place is returned as itself.
    given = {id(whole): leaf for whole, leaf in zip(wholes, leaves, strict=True) if whole is not leaf}

    def samples(whole: Any, dim: int | None) -> Any:
        if dim is None or not isinstance(whole, Tensor):
            return whole
        return given[id(whole)] if dim == 0 and id(whole) in given else level.batch(whole, dim)

    results, structure = tree_flatten(returned[0])
    return structure.unflatten(map(samples, results, dim_of_each_leaf(name, "out_dims", returned[1], structure)))

"""The transforms that are running on this thread, and a custom Function's own rule for `vmap`."""

from __future__ import annotations

from _thread import _local
from typing import Any, NamedTuple

from rtensor import _C


class VmapInfo(NamedTuple):
    """What a custom Function's `vmap` learns of the call."""

    batch_size: int
    randomness: str


class Batch:
    """A block in which tensors may be batched."""

    def __init__(self, size: int, randomness: str) -> None:
        self.level, self.info = _C._Level(size, randomness), VmapInfo(size, randomness)

    def __enter__(self) -> _C._Level:
        self.level.enter()
        this_thread.transforms.append(self)
        return self.level

    def __exit__(self, *exception: object) -> None:
        this_thread.transforms.pop()
        self.level.leave()
        self.level.end()

    def apply_rule(self, function: Any, args: tuple[Any, ...]) -> Any:
        """Hands the whole batch to `function.vmap`, which runs as if outside this block."""
        from rtensor.func._vmap import dim_of_each_leaf
        from rtensor.utils._pytree import tree_flatten

        level, (leaves, structure) = self.level, tree_flatten(args)
        dims = [0 if isinstance(leaf, _C.Tensor) and level.holds(leaf) else None for leaf in leaves]
        wholes = [leaf if dim is None else level.unbatch(leaf, dim) for leaf, dim in zip(leaves, dims, strict=True)]
        transforms = this_thread.transforms
        this_thread.transforms = transforms[: transforms.index(self)]
        level.leave()
        try:
            returned = function.vmap(self.info, structure.unflatten(dims), *structure.unflatten(wholes))
        finally:
            level.enter()
            this_thread.transforms = transforms
        name = f"{function.__name__}.vmap"
        if not (isinstance(returned, tuple) and len(returned) == 2):
            raise RuntimeError(f"{name}: expected the output and its out_dims, got {type(returned).__name__}")
        leaves, structure = tree_flatten(returned[0])
        pairs = zip(leaves, dim_of_each_leaf(name, "out_dims", returned[1], structure), strict=True)
        return structure.unflatten(
            level.batch(leaf, dim) if dim is not None and isinstance(leaf, _C.Tensor) else leaf for leaf, dim in pairs
        )


class _Thread(_local):
    def __init__(self) -> None:
        # The outermost first. None stands for a transform that records a graph.
        self.transforms: list[Batch | _C._DualLevel | None] = []


this_thread = _Thread()


def innermost_batch(args: tuple[Any, ...]) -> tuple[Batch | None, bool]:
    """The innermost that any of the arguments is part of, and whether a transform inside that differentiates."""
    from rtensor.utils._pytree import tree_leaves

    tensors, is_differentiated = [leaf for leaf in tree_leaves(args) if isinstance(leaf, _C.Tensor)], False
    for transform in reversed(this_thread.transforms):
        if not isinstance(transform, Batch):
            is_differentiated = True
        elif any(map(transform.level.holds, tensors)):
            return transform, is_differentiated
    return None, is_differentiated

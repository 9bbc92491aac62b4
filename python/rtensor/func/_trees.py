"""Checks the arguments and results of a function that is differentiated."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from rtensor import Tensor
from rtensor.utils._pytree import TreeSpec, tree_flatten

Function: TypeAlias = Callable[..., Any]
Positions: TypeAlias = int | tuple[int, ...]


def is_inexact(tensor: Tensor) -> bool:
    return tensor.is_floating_point() or tensor.is_complex()


def tensors_of(operation: str, role: str, tree: Any) -> tuple[list[Tensor], TreeSpec]:
    leaves, structure = tree_flatten(tree)
    for leaf in leaves or [None]:
        if not isinstance(leaf, Tensor):
            raise RuntimeError(f"{operation}: expected Tensors as the {role}, got {type(leaf).__name__}")
        if role == "inputs" and not is_inexact(leaf):
            raise RuntimeError(f"{operation}: expected floating-point or complex inputs, got {leaf.dtype}")
    return leaves, structure


def tensors_like(operation: str, role: str, tree: Any, models: Sequence[Tensor], structure: TreeSpec) -> list[Tensor]:
    leaves, given = tensors_of(operation, role, tree)
    shapes = [[list(x.shape) for x in each] for each in (models, leaves)]
    if given != structure or shapes[0] != shapes[1]:
        wanted, got = f"{shapes[0]} in {structure}", f"{shapes[1]} in {given}"
        raise RuntimeError(f"{operation}: expected {role} of the shapes {wanted}, got {got}")
    return leaves


def without_aux(operation: str, result: Any, has_aux: bool) -> tuple[Any, Any]:
    """The part to differentiate, and the rest."""
    if has_aux and not (isinstance(result, tuple) and len(result) == 2):
        raise RuntimeError(f"{operation}: expected a pair of results with has_aux, got {type(result).__name__}")
    return result if has_aux else (result, None)


def of_positions(
    operation: str, func: Function, argnums: Positions, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Function, Any]:
    """`func` as a function of one tree, and that tree: the argument at `argnums`, or a tuple of those."""
    wanted = argnums if isinstance(argnums, tuple) else (argnums,)
    places = [place % len(args) for place in wanted if isinstance(place, int) and -len(args) <= place < len(args)]
    if not wanted or len(set(places)) != len(wanted):
        raise RuntimeError(f"{operation}: expected argnums to be distinct, below {len(args)}, got {argnums}")

    def call(chosen: Any) -> Any:
        replaced = dict(zip(places, chosen if isinstance(argnums, tuple) else (chosen,), strict=True))
        return func(*(dict(enumerate(args)) | replaced).values(), **kwargs)

    return call, tuple(args[place] for place in places) if isinstance(argnums, tuple) else args[places[0]]

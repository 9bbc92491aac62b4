"""Gradients, Jacobians and their products with vectors, as transforms of functions."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import rtensor
from rtensor import Tensor
from rtensor.func._recording import Recording
from rtensor.utils._pytree import tree_unflatten

_Function = Callable[..., Any]
_Positions = int | tuple[int, ...]


def _transformed(
    operation: str, func: _Function, argnums: _Positions, has_aux: bool, derive: Callable[[Recording, _Function], Any]
) -> _Function:
    """`derive` is given the recorded call, and a function that arranges a value for each input as `argnums` asks."""

    @functools.wraps(func)
    def transformed(*args: Any, **kwargs: Any) -> Any:
        wanted = argnums if isinstance(argnums, tuple) else (argnums,)
        places = [place % len(args) for place in wanted if isinstance(place, int) and -len(args) <= place < len(args)]
        if not wanted or len(set(places)) != len(wanted):
            raise RuntimeError(f"{operation}: expected argnums to be distinct, below {len(args)}, got {argnums}")

        def call(*chosen: Any) -> Any:
            return func(*(dict(enumerate(args)) | dict(zip(places, chosen, strict=True))).values(), **kwargs)

        def arranged(leaves: Sequence[Tensor]) -> Any:
            trees = tree_unflatten(leaves, recording.input_structure)
            return trees if isinstance(argnums, tuple) else trees[0]

        recording = Recording(operation, call, tuple(args[place] for place in places), has_aux)
        return derive(recording, arranged)

    return transformed


def _gradient(operation: str, recording: Recording) -> list[Tensor]:
    if not isinstance(value := recording.value, Tensor) or value.ndim:
        got = f"one of shape {list(value.shape)}" if isinstance(value, Tensor) else type(value).__name__
        raise RuntimeError(f"{operation}: expected a scalar Tensor as the result, got {got}; use vjp or jacrev")
    return recording.backward([rtensor.ones_like(value)])


def grad(func: _Function, argnums: _Positions = 0, has_aux: bool = False) -> _Function:
    """A function for the gradient of `func`'s scalar result with respect to the arguments at `argnums`.

    With `has_aux`, `func` returns a pair, whose second part is returned beside the gradient.
    """

    def derive(recording: Recording, arranged: _Function) -> Any:
        gradient = arranged(_gradient("grad", recording))
        return (gradient, recording.aux) if has_aux else gradient

    return _transformed("grad", func, argnums, has_aux, derive)


def grad_and_value(func: _Function, argnums: _Positions = 0, has_aux: bool = False) -> _Function:
    """As `grad`, and the function also returns `func`'s result."""

    def derive(recording: Recording, arranged: _Function) -> Any:
        value = (recording.value, recording.aux) if has_aux else recording.value
        return arranged(_gradient("grad_and_value", recording)), value

    return _transformed("grad_and_value", func, argnums, has_aux, derive)


def vjp(func: _Function, *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """`func(*primals)`, and a function that multiplies a vector like that result by the Jacobian."""
    recording = Recording("vjp", func, primals, has_aux)
    return recording.value, recording.pull_back, *[recording.aux] * has_aux


def jvp(
    func: _Function, primals: tuple[Any, ...], tangents: tuple[Any, ...], *, strict: bool = False, has_aux: bool = False
) -> tuple[Any, ...]:
    """`func(*primals)`, and the Jacobian's product with `tangents`. With `strict`, each result must depend on them."""
    if not (isinstance(primals, tuple) and isinstance(tangents, tuple)):
        raise RuntimeError(f"jvp: expected two tuples, got {type(primals).__name__} and {type(tangents).__name__}")
    recording = Recording("jvp", func, primals, has_aux)
    if strict and not all(output.requires_grad for output in recording.outputs):
        raise RuntimeError("jvp: expected results that depend on the inputs with strict=True, got one that does not")
    return recording.value, recording.push_forward(*tangents), *[recording.aux] * has_aux


def linearize(func: _Function, *primals: Any) -> tuple[Any, _Function]:
    """`func(*primals)`, and a function that multiplies the Jacobian there by tangents, without calling `func` again."""
    recording = Recording("linearize", func, primals, False)
    return recording.value, recording.push_forward


def _blocks(product: _Function, seeded: list[Tensor], others: list[Tensor], seeds_first: bool) -> list[list[Tensor]]:
    """For each of `seeded` and each of `others`, the products with a unit vector for every element of the first."""
    zeros, blocks = [rtensor.zeros_like(tensor) for tensor in seeded], []
    for place, tensor in enumerate(seeded):
        products = []
        for element in range(tensor.numel()):
            unit = zeros[place].new_zeros(tensor.shape)
            unit.view(-1)[element] = 1
            products.append(product([*zeros[:place], unit, *zeros[place + 1 :]]))
        row = []
        for at, other in enumerate(others):
            lines = [each[at] for each in products]
            block = rtensor.stack(lines, 0 if seeds_first else -1) if lines else other.new_zeros(0)
            row.append(block.reshape(tensor.shape + other.shape if seeds_first else other.shape + tensor.shape))
        blocks.append(row)
    return blocks


def _jacobian(operation: str, func: _Function, argnums: _Positions, has_aux: bool) -> _Function:
    def derive(recording: Recording, arranged: _Function) -> Any:
        inputs, outputs = recording.inputs, recording.outputs
        if any(tensor.is_complex() for tensor in (*inputs, *outputs)):
            raise RuntimeError(f"{operation}: expected real inputs and results, got a complex one")
        if operation == "jacfwd":
            rows: Any = zip(*_blocks(recording.forward, inputs, outputs, False), strict=True)
        else:
            rows = _blocks(recording.backward, outputs, inputs, True)
        jacobian = tree_unflatten(list(map(arranged, rows)), recording.output_structure)
        return (jacobian, recording.aux) if has_aux else jacobian

    return _transformed(operation, func, argnums, has_aux, derive)


def jacrev(
    func: _Function, argnums: _Positions = 0, *, has_aux: bool = False, chunk_size: int | None = None
) -> _Function:
    """A function for the Jacobian of `func`, by a pass for each element of the result, whatever `chunk_size` is."""
    return _jacobian("jacrev", func, argnums, has_aux)


def jacfwd(func: _Function, argnums: _Positions = 0, has_aux: bool = False, *, randomness: str = "error") -> _Function:
    """As `jacrev`, by a pass for each element of the arguments. `func` runs once, so all see one random draw."""
    if randomness not in ("error", "same"):
        raise RuntimeError(f"jacfwd: expected 'error' or 'same' as randomness, got {randomness!r}")
    return _jacobian("jacfwd", func, argnums, has_aux)


def hessian(func: _Function, argnums: _Positions = 0) -> _Function:
    """A function for the second derivatives of `func`."""
    return jacrev(jacrev(func, argnums), argnums)

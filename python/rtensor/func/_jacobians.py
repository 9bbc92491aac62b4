"""Whole Jacobians and Hessians: the products with every unit vector, as one batch."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import rtensor
from rtensor import Tensor
from rtensor.autograd._running import Batch
from rtensor.func._forward import push
from rtensor.func._reverse import Recording
from rtensor.func._trees import Function, Positions, of_positions, tensors_of
from rtensor.func._vmap import check_options
from rtensor.utils._pytree import tree_map_only


def _check_real(operation: str, tensors: Sequence[Tensor]) -> None:
    if any(tensor.is_complex() for tensor in tensors):
        raise RuntimeError(f"{operation}: expected real inputs and results, got a complex one")


def _units(like: Tensor, count: int, first: int) -> Tensor:
    """`count` tensors like this one. Each has a 1 one place further on, from `first`, if that lies inside it."""
    units = rtensor.zeros(count, like.numel(), dtype=like.dtype, device=like.device)
    units.diagonal(first).fill_(1)
    return units.view(count, *like.shape)


def rows_of(
    product: Callable[[Tensor], list[Tensor]], output: Tensor, inputs: Sequence[Tensor], chunk_size: int | None
) -> list[Tensor]:
    """The Jacobian of `output` for each of `inputs`, from the `product` of a unit vector with them all."""
    total, chunks = output.numel(), []
    for first in range(0, total, step := chunk_size or total or 1):
        units = _units(output, min(step, total - first), first)
        if chunk_size == 1:  # which serves a backward pass that cannot be batched
            chunks.append([row[None] for row in product(units[0])])
            continue
        with Batch(len(units), "same") as level:
            chunks.append([level.unbatch(row, 0) for row in product(level.batch(units, 0))])
    columns = zip(*chunks or [[input.new_zeros(0) for input in inputs]], strict=True)
    blocks = (parts[0].contiguous() if len(parts) == 1 else rtensor.cat(parts) for parts in columns)
    return [block.reshape(output.shape + input.shape) for block, input in zip(blocks, inputs, strict=True)]


def jacrev(func: Function, argnums: Positions = 0, *, has_aux: bool = False, chunk_size: int | None = None) -> Function:
    """A function for the Jacobian of `func`, by one backward pass, or by one for every `chunk_size` of its rows."""
    check_options("jacrev", "same", chunk_size)

    @functools.wraps(func)
    def jacobian(*args: Any, **kwargs: Any) -> Any:
        recording = Recording("jacrev", *of_positions("jacrev", func, argnums, args, kwargs), has_aux)
        _check_real("jacrev", recording.inputs + recording.outputs)

        def of_output(output: Tensor) -> Any:
            blocks = rows_of(lambda unit: recording.backward([output], [unit]), output, recording.inputs, chunk_size)
            return recording.input_structure.unflatten(blocks)

        found = recording.output_structure.unflatten(map(of_output, recording.outputs))
        return (found, recording.aux) if has_aux else found

    return jacobian


def jacfwd(func: Function, argnums: Positions = 0, has_aux: bool = False, *, randomness: str = "error") -> Function:
    """As `jacrev`, in forward mode, which suits more results than arguments. `randomness` is that of `vmap`."""
    check_options("jacfwd", randomness, None)

    @functools.wraps(func)
    def jacobian(*args: Any, **kwargs: Any) -> Any:
        call, primals = of_positions("jacfwd", func, argnums, args, kwargs)
        inputs, structure = tensors_of("jacfwd", "inputs", primals)
        _check_real("jacfwd", inputs)
        counts = [input.numel() for input in inputs]
        with Batch(total := sum(counts), randomness) as level:
            seeds = [level.batch(_units(x, total, -sum(counts[:at])), 0) for at, x in enumerate(inputs)]
            pushed = push("jacfwd", lambda duals: call(structure.unflatten(duals)), inputs, seeds, has_aux)
            columns = [level.unbatch(tangent, -1) for tangent in pushed.tangents_or_zeros()]
            aux = tree_map_only(Tensor, lambda x: level.unbatch(x, 0)[0] if level.holds(x) else x, pushed.aux)
        _check_real("jacfwd", columns)

        def of_output(whole: Tensor) -> Any:
            whole = whole.clone() if 0 in whole.stride() else whole
            blocks = zip(whole.split(counts, -1) if len(counts) > 1 else [whole], inputs, strict=True)
            return structure.unflatten(block.reshape(whole.shape[:-1] + input.shape) for block, input in blocks)

        found = pushed.structure.unflatten(map(of_output, columns))
        return (found, aux) if has_aux else found

    return jacobian


def hessian(func: Function, argnums: Positions = 0) -> Function:
    """A function for the second derivatives of `func`: `jacfwd` of `jacrev`."""
    return jacfwd(jacrev(func, argnums), argnums)

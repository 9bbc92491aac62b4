"""Gradients, and products of a vector with the Jacobian."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import rtensor
from rtensor import _C, Tensor, autograd
from rtensor.autograd._running import leads_beyond, this_thread
from rtensor.func._trees import Function, Positions, of_positions, tensors_like, tensors_of, without_aux
from rtensor.utils._pytree import tree_leaves, tree_map_only


def pull(
    outputs: Sequence[Tensor], inputs: Sequence[Tensor], seeds: Sequence[Tensor], record: bool, retain: bool = True
) -> list[Tensor]:
    """Zeros stand for the gradient of an input that nothing depends on."""
    live = [(output, seed) for output, seed in zip(outputs, seeds, strict=True) if output.requires_grad]
    found: Sequence[Tensor | None] = [None] * len(inputs)
    if live and inputs:
        roots, gradients = zip(*live, strict=True)
        found = autograd.grad(roots, inputs, gradients, retain or record, record, allow_unused=True)
    return [rtensor.zeros_like(input) if got is None else got for input, got in zip(inputs, found, strict=True)]


def without_history(tree: Any) -> Any:
    """Unlike `detach`, this keeps tangents. A tensor with a history gives a copy, which no write ties to it."""
    with rtensor.no_grad():
        return tree_map_only(Tensor, lambda x: x.clone() if x.requires_grad else x, tree)


def settled(tensors: list[Tensor]) -> list[Tensor]:
    """Drops a history that leads only to the variables of transforms that have ended."""
    is_idle = any(x.requires_grad for x in tensors) and not leads_beyond(tensors)
    return without_history(tensors) if is_idle else tensors


class Recording:
    """`func(primals)`, called on stand-ins for the primals, so that each level of nesting has its own variables."""

    def __init__(self, operation: str, func: Function, primals: Any, has_aux: bool) -> None:
        self._operation = operation
        given, self.input_structure = tensors_of(operation, "inputs", primals)
        self.inputs = list(map(_C._variable, given))
        this_thread.transforms.append(self.inputs)
        try:
            with rtensor.inference_mode(False):
                result = func(self.input_structure.unflatten(self.inputs))
        finally:
            this_thread.transforms.pop()
        self._result = without_aux(operation, result, has_aux)
        self.outputs, self.output_structure = tensors_of(operation, "results", self._result[0])
        extras = [leaf for leaf in tree_leaves(self._result[1]) if isinstance(leaf, Tensor)] if has_aux else []
        # Whether an outer transform, or `backward`, may differentiate the results.
        self._is_nested = leads_beyond(self.outputs + extras) or leads_beyond(self.inputs)

    def _for_caller(self, tree: Any) -> Any:
        return tree if self._is_nested and rtensor.is_grad_enabled() else without_history(tree)

    @property
    def value(self) -> Any:
        return self._for_caller(self._result[0])

    @property
    def aux(self) -> Any:
        return self._for_caller(self._result[1])

    def backward(self, outputs: Sequence[Tensor], seeds: Sequence[Tensor], retain: bool = True) -> list[Tensor]:
        """For a vector like each of some outputs, its product with the Jacobian."""
        record = rtensor.is_grad_enabled() and (self._is_nested or leads_beyond(seeds))
        return pull(outputs, self.inputs, seeds, record, retain or self._is_nested)

    def gradient(self) -> Any:
        if not isinstance(value := self._result[0], Tensor) or value.ndim:
            got = f"one of shape {list(value.shape)}" if isinstance(value, Tensor) else type(value).__name__
            raise RuntimeError(
                f"{self._operation}: expected a scalar Tensor as the result, got {got}; use vjp or jacrev"
            )
        return self.input_structure.unflatten(self.backward([value], [rtensor.ones_like(value)], retain=False))

    def pull_back(self, cotangents: Any, retain_graph: bool = True, create_graph: bool | None = None) -> Any:
        """For a tree like the result, its product with the Jacobian."""
        seeds = tensors_like(self._operation, "cotangents", cotangents, self.outputs, self.output_structure)
        with rtensor.set_grad_enabled(rtensor.is_grad_enabled() if create_graph is None else create_graph):
            return self.input_structure.unflatten(self.backward(self.outputs, seeds, retain_graph))


def grad(func: Function, argnums: Positions = 0, has_aux: bool = False) -> Function:
    """A function for the gradient of `func`'s scalar result with respect to the arguments at `argnums`.

    With `has_aux`, `func` returns a pair, whose second part is returned beside the gradient.
    """

    @functools.wraps(func)
    def gradient(*args: Any, **kwargs: Any) -> Any:
        recording = Recording("grad", *of_positions("grad", func, argnums, args, kwargs), has_aux)
        return (recording.gradient(), recording.aux) if has_aux else recording.gradient()

    return gradient


def grad_and_value(func: Function, argnums: Positions = 0, has_aux: bool = False) -> Function:
    """As `grad`, and the function also returns `func`'s result."""

    @functools.wraps(func)
    def both(*args: Any, **kwargs: Any) -> Any:
        recording = Recording("grad_and_value", *of_positions("grad_and_value", func, argnums, args, kwargs), has_aux)
        return recording.gradient(), (recording.value, recording.aux) if has_aux else recording.value

    return both


def vjp(func: Function, *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """`func(*primals)`, and a function that multiplies a vector like that result by the Jacobian."""
    recording = Recording("vjp", lambda given: func(*given), primals, has_aux)
    return (recording.value, recording.pull_back, recording.aux)[: 2 + has_aux]

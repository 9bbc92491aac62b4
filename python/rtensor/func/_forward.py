"""Products of the Jacobian with a vector."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import rtensor
from rtensor import Tensor
from rtensor.autograd import forward_ad
from rtensor.autograd._running import leads_beyond
from rtensor.func._reverse import pull, settled
from rtensor.func._trees import Function, is_inexact, tensors_like, tensors_of, without_aux
from rtensor.utils._pytree import TreeSpec


class Pushed(NamedTuple):
    """The results of a call on dual tensors. A tangent is None where its result does not depend on them."""

    values: list[Tensor]
    tangents: list[Tensor | None]
    structure: TreeSpec
    aux: Any

    def tangents_or_zeros(self) -> list[Tensor]:
        pairs = zip(self.values, self.tangents, strict=True)
        return settled([rtensor.zeros_like(value) if tangent is None else tangent for value, tangent in pairs])


def push(
    operation: str,
    func: Function,
    primals: Sequence[Tensor],
    tangents: Sequence[Tensor],
    has_aux: bool,
    is_recorded: bool = False,
) -> Pushed:
    """Calls `func` on a list of dual tensors."""
    level = forward_ad._enter(is_recorded)
    try:
        with rtensor.set_grad_enabled(is_recorded or rtensor.is_grad_enabled()):
            duals = list(map(level.make_dual, primals, tangents))
        output, aux = without_aux(operation, func(duals), has_aux)
        values, structure = tensors_of(operation, "results", output)
        return Pushed(values, list(map(level.tangent, values)), structure, aux)
    finally:
        forward_ad._exit(level)


def jvp(
    func: Function, primals: tuple[Any, ...], tangents: tuple[Any, ...], *, strict: bool = False, has_aux: bool = False
) -> tuple[Any, ...]:
    """`func(*primals)`, and the Jacobian's product with `tangents`. With `strict`, each result must depend on them."""
    if not (isinstance(primals, tuple) and isinstance(tangents, tuple)):
        raise RuntimeError(f"jvp: expected two tuples, got {type(primals).__name__} and {type(tangents).__name__}")
    inputs, structure = tensors_of("jvp", "inputs", primals)
    seeds = tensors_like("jvp", "tangents", tangents, inputs, structure)
    pushed = push("jvp", lambda duals: func(*structure.unflatten(duals)), inputs, seeds, has_aux)
    if strict and any(tangent is None for tangent in pushed.tangents):
        raise RuntimeError("jvp: expected results that depend on the inputs with strict=True, got one that does not")
    # A rule may pass a tangent on as it is, or expanded, and the caller may write to what it gets.
    owned = [tangent.clone() for tangent in pushed.tangents_or_zeros()]
    return (*map(pushed.structure.unflatten, (pushed.values, owned)), pushed.aux)[: 2 + has_aux]


def linearize(func: Function, *primals: Any) -> tuple[Any, Function]:
    """`func(*primals)`, and a function that multiplies the Jacobian there by tangents, without calling `func` again."""
    inputs, structure = tensors_of("linearize", "inputs", primals)
    # The results' tangents are recorded as linear functions of these, and that record is transposed twice.
    variables = [rtensor.ones_like(x).requires_grad_() for x in inputs]
    pushed = push("linearize", lambda duals: func(*structure.unflatten(duals)), inputs, variables, False, True)
    tangents = pushed.tangents_or_zeros()
    probes = [rtensor.ones_like(value).requires_grad_() for value in pushed.values if is_inexact(value)]
    transposed = pull(list(filter(is_inexact, tangents)), variables, probes, record=True)
    is_nested = leads_beyond(transposed, variables + probes)

    def product(*given: Any) -> Any:
        seeds = tensors_like("linearize", "tangents", given, inputs, structure)
        record = rtensor.is_grad_enabled() and (is_nested or leads_beyond(seeds))
        found = iter(pull(transposed, probes, seeds, record))
        return pushed.structure.unflatten(next(found) if is_inexact(x) else x.clone() for x in tangents)

    return pushed.structure.unflatten(pushed.values), product

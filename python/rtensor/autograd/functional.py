"""Derivatives of functions of tensors.

`inputs` is a tensor or a tuple of them, as is what `func` returns, and results are nested likewise. With `create_graph`
they can be differentiated in turn. A derivative with respect to an unused input is zero, or an error if `strict`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import rtensor
from rtensor import _C, Tensor
from rtensor.autograd._passes import grad

__all__ = ["hessian", "hvp", "jacobian", "jvp", "vhp", "vjp"]

_Tensors = Tensor | tuple[Tensor, ...]
_Func = Callable[..., _Tensors]


class _Call:
    """One recorded evaluation of a function."""

    def __init__(self, operation: str, func: _Func, inputs: _Tensors, create_graph: bool, strict: bool) -> None:
        self.operation, self.create_graph, self.strict = operation, create_graph, strict
        self.inputs = [self.variable(tensor) for tensor in self.listed("inputs", inputs)]
        outputs = func(*self.inputs)
        self.outputs = self.listed("outputs", outputs)
        self.has_many_inputs, self.has_many_outputs = isinstance(inputs, tuple), isinstance(outputs, tuple)

    def listed(self, what: str, tensors: Any) -> list[Tensor]:
        items = list(tensors) if isinstance(tensors, tuple) else [tensors]
        for item in items:
            if not isinstance(item, Tensor):
                raise TypeError(
                    f"{self.operation}: expected a Tensor or a tuple of them as {what}, got {type(item).__name__}"
                )
        return items

    def variable(self, tensor: Tensor) -> Tensor:
        """A tensor of its own, so that an input that is given twice counts as two."""
        if self.create_graph and tensor.requires_grad:
            return tensor.clone()
        with rtensor.no_grad():  # unlike `detach`, this keeps tangents
            return _C._stand_in(tensor).requires_grad_()

    def vector(self, v: _Tensors | None, like: list[Tensor]) -> list[Tensor]:
        shapes = [list(tensor.shape) for tensor in like]
        if v is None:
            if len(like) != 1 or like[0].numel() != 1:
                raise RuntimeError(f"{self.operation}: expected v of shapes {shapes}, got None")
            return [rtensor.ones_like(like[0])]
        given = self.listed("v", v)
        if (got := [list(tensor.shape) for tensor in given]) != shapes:
            raise RuntimeError(f"{self.operation}: expected v of shapes {shapes}, got {got}")
        return given

    def pull_back(
        self, outputs: Sequence[Tensor], weights: Sequence[Tensor], inputs: list[Tensor], record: bool
    ) -> list[Tensor]:
        pairs = [pair for pair in zip(outputs, weights, strict=True) if pair[0].requires_grad]
        grads: Sequence[Tensor | None] = [None] * len(inputs)
        if pairs:
            roots, seeds = zip(*pairs, strict=True)
            grads = grad(roots, inputs, seeds, retain_graph=True, create_graph=record, allow_unused=True)
        if self.strict and (len(pairs) < len(outputs) or any(found is None for found in grads)):
            raise RuntimeError(
                f"{self.operation}: with strict=True, expected outputs that depend on every input, got others"
            )
        return [rtensor.zeros_like(x) if found is None else found for x, found in zip(inputs, grads, strict=True)]

    def push_forward(self, outputs: list[Tensor], v: list[Tensor]) -> list[Tensor]:
        """Pulling back is linear in the weights, so its own transpose is the Jacobian."""
        weights = [rtensor.zeros_like(out, requires_grad=out.requires_grad) for out in outputs]
        active = [weight for weight in weights if weight.requires_grad]
        pulled = self.pull_back(outputs, weights, self.inputs, True)
        pushed = iter(self.pull_back(pulled, v, active, self.create_graph))
        return [next(pushed) if weight.requires_grad else weight for weight in weights]

    def gradient(self) -> list[Tensor]:
        if self.has_many_outputs or self.outputs[0].numel() != 1:
            shapes = [list(output.shape) for output in self.outputs]
            raise RuntimeError(
                f"{self.operation}: expected the function to return one tensor of one element, got shapes {shapes}"
            )
        return self.pull_back(self.outputs, [rtensor.ones_like(self.outputs[0])], self.inputs, True)

    def jacobian_of(self, output: Tensor, vectorize: bool) -> Any:
        def row(unit: Tensor) -> list[Tensor]:
            return self.pull_back([output], [unit], self.inputs, self.create_graph)

        from rtensor.func._jacobians import rows_of

        blocks = rows_of(row, output, self.inputs, None if vectorize else 1)
        return self.result(blocks, self.has_many_inputs)

    def result(self, tensors: list[Tensor], is_tuple: bool) -> Any:
        return _nested([tensor if self.create_graph else tensor.detach() for tensor in tensors], is_tuple)

    def with_outputs(self, product: list[Tensor], is_tuple: bool) -> tuple[Any, Any]:
        return self.result(self.outputs, self.has_many_outputs), self.result(product, is_tuple)


def _nested(items: list[Any], is_tuple: bool) -> Any:
    return tuple(items) if is_tuple else items[0]


def _is_forward(operation: str, strategy: str, strict: bool) -> bool:
    if strategy not in ("reverse-mode", "forward-mode"):
        raise ValueError(f"{operation}: expected 'reverse-mode' or 'forward-mode' as the strategy, got {strategy!r}")
    if strict and strategy == "forward-mode":
        raise RuntimeError(f"{operation}: expected strict=False in forward mode, got True")
    return strategy == "forward-mode"


def _forward_jacobian(func: _Func, inputs: _Tensors, create_graph: bool) -> Any:
    from rtensor.func import jacfwd
    from rtensor.utils._pytree import tree_map

    given = inputs if isinstance(inputs, tuple) else (inputs,)
    argnums = tuple(range(len(given))) if isinstance(inputs, tuple) else 0
    found = jacfwd(func, argnums, randomness="same")(*given)
    return found if create_graph else tree_map(Tensor.detach, found)


@rtensor.enable_grad()
def vjp(
    func: _Func, inputs: _Tensors, v: _Tensors | None = None, create_graph: bool = False, strict: bool = False
) -> tuple[Any, Any]:
    """The outputs, and `v` times the Jacobian. `v` is shaped like the outputs."""
    call = _Call("vjp", func, inputs, create_graph, strict)
    product = call.pull_back(call.outputs, call.vector(v, call.outputs), call.inputs, create_graph)
    return call.with_outputs(product, call.has_many_inputs)


@rtensor.enable_grad()
def jvp(
    func: _Func, inputs: _Tensors, v: _Tensors | None = None, create_graph: bool = False, strict: bool = False
) -> tuple[Any, Any]:
    """The outputs, and the Jacobian times `v`, which is shaped like the inputs."""
    call = _Call("jvp", func, inputs, create_graph, strict)
    return call.with_outputs(call.push_forward(call.outputs, call.vector(v, call.inputs)), call.has_many_outputs)


@rtensor.enable_grad()
def vhp(
    func: _Func, inputs: _Tensors, v: _Tensors | None = None, create_graph: bool = False, strict: bool = False
) -> tuple[Any, Any]:
    """The output of a scalar function, and `v` times its Hessian."""
    call = _Call("vhp", func, inputs, create_graph, strict)
    product = call.pull_back(call.gradient(), call.vector(v, call.inputs), call.inputs, create_graph)
    return call.with_outputs(product, call.has_many_inputs)


@rtensor.enable_grad()
def hvp(
    func: _Func, inputs: _Tensors, v: _Tensors | None = None, create_graph: bool = False, strict: bool = False
) -> tuple[Any, Any]:
    """The output of a scalar function, and its Hessian times `v`. Where that is symmetric, `vhp` is quicker."""
    call = _Call("hvp", func, inputs, create_graph, strict)
    return call.with_outputs(call.push_forward(call.gradient(), call.vector(v, call.inputs)), call.has_many_inputs)


@rtensor.enable_grad()
def jacobian(
    func: _Func,
    inputs: _Tensors,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    strategy: str = "reverse-mode",
) -> Any:
    """For each output and each input, the derivatives, with the dimensions of the output and then of the input.

    In reverse mode it takes a backward pass for each element of the outputs, or with `vectorize` one batched pass.
    Forward mode is always batched, and suits more outputs than inputs.
    """
    if _is_forward("jacobian", strategy, strict):
        return _forward_jacobian(func, inputs, create_graph)
    call = _Call("jacobian", func, inputs, create_graph, strict)
    return _nested([call.jacobian_of(output, vectorize) for output in call.outputs], call.has_many_outputs)


@rtensor.enable_grad()
def hessian(
    func: _Func,
    inputs: _Tensors,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    outer_jacobian_strategy: str = "reverse-mode",
) -> Any:
    """The `jacobian` of the gradient of a scalar function."""
    if _is_forward("hessian", outer_jacobian_strategy, strict):

        def gradient(*given: Tensor) -> Any:
            call = _Call("hessian", func, given, True, False)
            return _nested(call.gradient(), isinstance(inputs, tuple))

        return _forward_jacobian(gradient, inputs, create_graph)
    call = _Call("hessian", func, inputs, create_graph, strict)
    return _nested([call.jacobian_of(part, vectorize) for part in call.gradient()], call.has_many_inputs)

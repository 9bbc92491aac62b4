"""Checking gradients against finite differences."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import rtensor
from rtensor._C import Tensor
from rtensor.autograd._passes import grad

__all__ = ["GradcheckError", "gradcheck", "gradgradcheck"]


class GradcheckError(RuntimeError):
    """A gradient differs from finite differences."""


def _as_tuple(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, tuple | list) else (value,)


def _wants_grad(value: object) -> bool:
    return isinstance(value, Tensor) and value.requires_grad


def _real_vector(tensor: Tensor) -> Tensor:
    """On the CPU, where those of all devices can meet. A complex element counts as two real ones."""
    flat = tensor.cpu().resolve_conj().reshape(-1)
    return (rtensor.view_as_real(flat).reshape(-1) if flat.is_complex() else flat).double()


def _unit_steps(like: Tensor) -> Iterator[Tensor]:
    """A step of 1 along each element of `_real_vector(like)`."""
    for position in range(like.numel()):
        for unit in (1, 1j) if like.is_complex() else (1,):
            step = like.new_zeros(like.numel())
            step[position] = unit
            yield step.reshape(like.shape)


def _numerical(evaluate: Callable[[], Tensor], input: Tensor, eps: float) -> Tensor:
    # The input itself is moved, since the function may reach it by other ways than its arguments.
    data, original, columns = input.data, input.detach().clone(), []
    try:
        for step in _unit_steps(input):
            data.copy_(original + eps * step)
            above = evaluate()
            data.copy_(original - eps * step)
            columns.append((above - evaluate()) / (2 * eps))
    finally:
        data.copy_(original)
    return rtensor.stack(columns, 1)


def _analytical(outputs: list[Tensor], input: Tensor) -> Tensor:
    rows = [
        grad(output, input, step, retain_graph=True, materialize_grads=True)[0]
        if output.requires_grad
        else rtensor.zeros_like(input)
        for output in outputs
        for step in _unit_steps(output)
    ]
    return rtensor.stack([_real_vector(row) for row in rows])


def gradcheck(
    func: Callable[..., Any],
    inputs: Tensor | Sequence[Any],
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
) -> bool:
    """Whether the whole Jacobian of `func(*inputs)` matches central differences. The defaults suit float64."""
    args = _as_tuple(inputs)
    if not any(map(_wants_grad, args)):
        raise ValueError("gradcheck: expected at least one input that requires grad, got none")

    def run() -> list[Tensor]:
        tensors = [output for output in _as_tuple(func(*args)) if isinstance(output, Tensor) and output.numel()]
        return [output for output in tensors if output.is_floating_point() or output.is_complex()]

    def evaluate() -> Tensor:
        return rtensor.cat([_real_vector(output.detach()) for output in run()])

    outputs = run()
    for position, input in enumerate(args):
        if not (outputs and _wants_grad(input) and input.numel()):
            continue
        analytical, numerical = _analytical(outputs, input), _numerical(evaluate, input, eps)
        if not rtensor.allclose(analytical, numerical, rtol=rtol, atol=atol):
            if not raise_exception:
                return False
            raise GradcheckError(
                f"gradcheck: for input {position}, expected the Jacobian\n{numerical}\ngot\n{analytical}"
            )
    return True


def gradgradcheck(
    func: Callable[..., Any],
    inputs: Tensor | Sequence[Any],
    grad_outputs: Tensor | Sequence[Tensor] | None = None,
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
) -> bool:
    """`gradcheck` of the gradients of `func`. By default the gradients of its outputs are random."""
    args = _as_tuple(inputs)

    def outputs(*args: Any) -> list[Tensor]:
        return list(filter(_wants_grad, _as_tuple(func(*args))))

    def gradients(*both: Any) -> tuple[Tensor, ...]:
        own, weights = both[: len(args)], both[len(args) :]
        return grad(outputs(*own), filter(_wants_grad, own), weights, create_graph=True, allow_unused=True)

    if grad_outputs is None:
        draws = rtensor.Generator()
        grad_outputs = [
            rtensor.randn(out.shape, dtype=out.dtype, device=out.device, generator=draws).requires_grad_()
            for out in outputs(*args)
        ]
    return gradcheck(
        gradients, args + _as_tuple(grad_outputs), eps=eps, atol=atol, rtol=rtol, raise_exception=raise_exception
    )

"""Stochastic gradient descent."""

from __future__ import annotations

from typing import Any

from rtensor import Tensor
from rtensor.optim._differentiable import number
from rtensor.optim._precision import WIDER, widened
from rtensor.optim.optimizer import Gradients, Optimizer, Params, options_among

__all__ = ["SGD"]


class SGD(Optimizer):
    """Stochastic gradient descent, with optional momentum.

    Args:
        lr: The learning rate.
        momentum: The share of the velocity that carries over to the next step.
        dampening: The share of each gradient but the first that is kept out of the velocity.
        weight_decay: The multiple of the parameter that is added to its gradient.
        nesterov: Whether to look ahead along the velocity. Needs momentum and no dampening.
        maximize: Whether to go up the gradient.
    """

    def __init__(
        self,
        params: Params,
        lr: float | Tensor = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        if nesterov and (momentum <= 0 or dampening != 0):
            raise ValueError(
                f"SGD: nesterov expects a positive momentum and zero dampening, got {momentum=} and {dampening=}"
            )
        super().__init__(params, options_among(locals()))

    def _check_options(self, options: dict[str, Any]) -> None:
        self._check_not_negative(options, "lr", "momentum", "weight_decay")

    def _can_capture(self, param: Tensor, group: dict[str, Any]) -> bool:
        return not group["momentum"] or self.state.get(param, {}).get("momentum_buffer") is not None

    def _update(self, group: dict[str, Any], gradients: Gradients) -> None:
        # A graph must read a rate that lies on the GPU at each replay.
        is_read_late = isinstance(lr := group["lr"], Tensor) and lr.is_cuda and not lr.requires_grad
        lr, momentum, weight_decay = lr if is_read_late else number(lr), group["momentum"], group["weight_decay"]
        for param, grad in gradients:
            is_half = grad.dtype in WIDER
            if is_half:
                grad = widened(grad)
            if group["maximize"]:
                grad = -grad
            if weight_decay:
                grad = grad.add(param, alpha=weight_decay)
            if momentum:
                state = self.state[param]
                velocity = state.get("momentum_buffer")
                if velocity is None:
                    velocity = state["momentum_buffer"] = grad.clone()
                else:
                    if velocity.dtype is not grad.dtype:  # it was made for another precision
                        velocity = state["momentum_buffer"] = velocity.to(grad.dtype)
                    velocity.mul_(momentum).add_(grad, alpha=1 - group["dampening"])
                grad = grad.add(velocity, alpha=momentum) if group["nesterov"] else velocity
            if is_half and grad.is_sparse:
                _add_rows(param, grad.coalesce(), -float(lr))
            elif is_read_late:
                param.sub_(grad * lr.reshape(()).to(grad.device))
            else:
                param.add_(grad, alpha=-lr)


def _add_rows(param: Tensor, grad: Tensor, alpha: float) -> None:
    """Round each sum once, and widen only the rows that `grad` has."""
    rows = tuple(grad.indices())
    param[rows] = grad.values().mul(alpha).add_(param[rows]).to(param.dtype)

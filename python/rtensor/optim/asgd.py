"""Averaged stochastic gradient descent."""

from __future__ import annotations

import rtensor
from rtensor import Tensor
from rtensor.optim._differentiable import number
from rtensor.optim._elementwise import Elementwise, Group, State, host_scalar
from rtensor.optim.optimizer import Params, options_among

__all__ = ["ASGD"]


class ASGD(Elementwise):
    """Gradient descent that also keeps a mean of each parameter's values, as the state "ax".

    Args:
        lambd: How fast the parameters shrink, and with them the rate.
        alpha: The power at which the rate falls.
        t0: The step from which the mean is taken.
    """

    def __init__(
        self,
        params: Params,
        lr: float | Tensor = 1e-2,
        lambd: float = 1e-4,
        alpha: float = 0.75,
        t0: float = 1e6,
        weight_decay: float = 0,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
        capturable: bool = False,
    ) -> None:
        super().__init__(params, options_among(locals()))

    def _statistics(self, group: Group) -> dict[str, float]:
        return {"ax": 0}

    def _first_scalars(self, group: Group) -> State:
        return {"eta": host_scalar(0).add_(number(group["lr"])), "mu": host_scalar(1)}

    def _move(self, param: Tensor, grad: Tensor, state: State, step: float, group: Group) -> None:
        lr, rate, share = number(group["lr"]), number(state["eta"]), float(state["mu"])
        param.mul_(1 - group["lambd"] * rate).add_(grad, alpha=-rate)
        if share == 1:
            state["ax"].copy_(param)
        else:
            state["ax"].lerp_(param, share)
        following = lr / (1 + group["lambd"] * lr * step) ** group["alpha"]
        state["eta"].copy_(rtensor.as_tensor(following, dtype=rtensor.float64, device="cpu"))
        state["mu"].fill_(1 / max(1, step - group["t0"]))

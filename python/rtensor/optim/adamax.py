"""Adam with the infinity norm."""

from __future__ import annotations

import rtensor
from rtensor import Tensor
from rtensor.optim._differentiable import number
from rtensor.optim._elementwise import Elementwise, Group, State
from rtensor.optim.optimizer import Params, options_among

__all__ = ["Adamax"]


class Adamax(Elementwise):
    """`Adam` that divides by a decaying maximum of the gradient's magnitude."""

    def __init__(
        self,
        params: Params,
        lr: float | Tensor = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        capturable: bool = False,
    ) -> None:
        super().__init__(params, options_among(locals()))

    def _statistics(self, group: Group) -> dict[str, float]:
        return {"exp_avg": 0, "exp_inf": 0}

    def _move(self, param: Tensor, grad: Tensor, state: State, step: float, group: Group) -> None:
        beta1, beta2 = map(number, group["betas"])
        mean, peak = state["exp_avg"].lerp_(grad, 1 - beta1), state["exp_inf"].mul_(beta2)
        rtensor.maximum(peak, grad.abs().add_(group["eps"]), out=peak)
        param.addcdiv_(mean, peak, value=-number(group["lr"]) / (1 - beta1**step))

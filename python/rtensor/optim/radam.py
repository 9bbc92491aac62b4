"""Rectified Adam."""

from __future__ import annotations

from rtensor import Tensor
from rtensor.optim._differentiable import number
from rtensor.optim._elementwise import Group, State
from rtensor.optim.adam import _Moments
from rtensor.optim.optimizer import Params, options_among

__all__ = ["RAdam"]


class RAdam(_Moments):
    """`Adam` that damps its early steps, while the mean square rests on few gradients."""

    def __init__(
        self,
        params: Params,
        lr: float | Tensor = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        decoupled_weight_decay: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
    ) -> None:
        super().__init__(params, options_among(locals()))

    def _move(self, param: Tensor, grad: Tensor, state: State, step: float, group: Group) -> None:
        beta1, beta2 = self._advance(grad, state, group)
        size, filled = number(group["lr"]) / (1 - beta1**step), 1 - beta2**step
        # How many gradients the mean square amounts to, in the limit and now.
        limit = 2 / (1 - beta2) - 1
        count = limit - 2 * step * beta2**step / filled
        if count <= 5:
            param.add_(state["exp_avg"], alpha=-size)
            return
        damping = (count - 4) * (count - 2) * limit / ((limit - 4) * (limit - 2) * count)
        divisor = state["exp_avg_sq"].sqrt().add_(group["eps"])
        param.addcdiv_(state["exp_avg"], divisor, value=-size * (damping * filled) ** 0.5)

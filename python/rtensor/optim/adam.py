"""Adam, and the running moments that its variants share."""

from __future__ import annotations

import rtensor
from rtensor import Tensor
from rtensor.optim._differentiable import number
from rtensor.optim._elementwise import Elementwise, Group, State
from rtensor.optim.optimizer import Params, options_among

__all__ = ["Adam"]


class _Moments(Elementwise):
    """Keeps running means of the gradient and of its square."""

    def _statistics(self, group: Group) -> dict[str, float]:
        return {"exp_avg": 0, "exp_avg_sq": 0}

    def _advance(self, grad: Tensor, state: State, group: Group) -> tuple[float, float]:
        """Add the gradient to both means, and return their decay rates."""
        beta1, beta2 = map(number, group["betas"])
        state["exp_avg"].lerp_(grad, 1 - beta1)
        state["exp_avg_sq"].mul_(beta2).addcmul_(grad, grad, value=1 - beta2)
        return beta1, beta2


class Adam(_Moments):
    """Steps along a running mean of the gradient, divided by the root of a running mean of its square.

    Args:
        lr: The learning rate.
        betas: The decay rates of the two running means.
        eps: What is added to the divisor.
        weight_decay: The multiple of the parameter that is added to its gradient.
        amsgrad: Whether to divide by the largest mean square so far.
        maximize: Whether to go up the gradient.
        decoupled_weight_decay: Whether weight decay shrinks the parameter directly, as in `AdamW`.
        capturable: Whether to count the steps of a GPU's parameters there, so that a CUDA graph can capture one.
    """

    _may_count_on_gpu = True

    def __init__(
        self,
        params: Params,
        lr: float | Tensor = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
        decoupled_weight_decay: bool = False,
    ) -> None:
        super().__init__(params, options_among(locals()))

    def _statistics(self, group: Group) -> dict[str, float]:
        return super()._statistics(group) | ({"max_exp_avg_sq": 0} if group["amsgrad"] else {})

    def _move(self, param: Tensor, grad: Tensor, state: State, step: float, group: Group) -> None:
        beta1, beta2 = self._advance(grad, state, group)
        square = state["exp_avg_sq"]
        if group["amsgrad"]:
            square = rtensor.maximum(state["max_exp_avg_sq"], square, out=state["max_exp_avg_sq"])
        divisor = square.sqrt().div_((1 - beta2**step) ** 0.5).add_(group["eps"])
        if type(step) is float:
            param.addcdiv_(state["exp_avg"], divisor, value=-number(group["lr"]) / (1 - beta1**step))
        else:
            param.addcdiv_(state["exp_avg"] * (-group["lr"] / (1 - beta1**step)), divisor)

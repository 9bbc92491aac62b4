"""Adam with Nesterov momentum."""

from __future__ import annotations

from rtensor import Tensor
from rtensor.optim._differentiable import number
from rtensor.optim._elementwise import Group, State, host_scalar
from rtensor.optim.adam import _Moments
from rtensor.optim.optimizer import Params, options_among

__all__ = ["NAdam"]


class NAdam(_Moments):
    """`Adam` with Nesterov momentum, which grows from half of `betas[0]` at a pace set by `momentum_decay`."""

    def __init__(
        self,
        params: Params,
        lr: float | Tensor = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum_decay: float = 4e-3,
        decoupled_weight_decay: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
    ) -> None:
        super().__init__(params, options_among(locals()))

    def _first_scalars(self, group: Group) -> State:
        return {"mu_product": host_scalar(1)}

    def _move(self, param: Tensor, grad: Tensor, state: State, step: float, group: Group) -> None:
        beta1, beta2 = self._advance(grad, state, group)
        now, ahead = (beta1 * (1 - 0.96 ** (at * group["momentum_decay"]) / 2) for at in (step, step + 1))
        lr, product = number(group["lr"]), number(state["mu_product"].mul_(now))
        divisor = state["exp_avg_sq"].div(1 - beta2**step).sqrt_().add_(group["eps"])
        param.addcdiv_(grad, divisor, value=-lr * (1 - now) / (1 - product))
        param.addcdiv_(state["exp_avg"], divisor, value=-lr * ahead / (1 - product * ahead))

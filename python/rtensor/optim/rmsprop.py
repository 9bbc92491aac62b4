"""RMSprop."""

from __future__ import annotations

from rtensor import Tensor
from rtensor.optim._differentiable import number
from rtensor.optim._elementwise import Elementwise, Group, State
from rtensor.optim.optimizer import Params, options_among

__all__ = ["RMSprop"]


class RMSprop(Elementwise):
    """Divides the gradient by the root of a running mean of its square, or of its variance if `centered`.

    The means decay at the rate `alpha`.
    """

    def __init__(
        self,
        params: Params,
        lr: float | Tensor = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        super().__init__(params, options_among(locals()))

    def _statistics(self, group: Group) -> dict[str, float]:
        kept = {"square_avg": True, "momentum_buffer": group["momentum"], "grad_avg": group["centered"]}
        return {name: 0 for name, is_kept in kept.items() if is_kept}

    def _move(self, param: Tensor, grad: Tensor, state: State, step: float, group: Group) -> None:
        lr, alpha = number(group["lr"]), group["alpha"]
        square = state["square_avg"].mul_(alpha).addcmul_(grad, grad, value=1 - alpha)
        if group["centered"]:
            mean = state["grad_avg"].lerp_(grad, 1 - alpha)
            square = square.addcmul(mean, mean, value=-1).clamp_(min=0)  # rounding can take a variance below 0
        divisor = square.sqrt().add_(group["eps"])
        if group["momentum"]:
            param.add_(state["momentum_buffer"].mul_(group["momentum"]).addcdiv_(grad, divisor), alpha=-lr)
        else:
            param.addcdiv_(grad, divisor, value=-lr)

"""Adadelta."""

from __future__ import annotations

from rtensor import Tensor
from rtensor.optim._differentiable import number
from rtensor.optim._elementwise import Elementwise, Group, State
from rtensor.optim.optimizer import Params, options_among

__all__ = ["Adadelta"]


class Adadelta(Elementwise):
    """Scales the gradient by the size of recent steps over that of recent gradients. Both decay at the rate `rho`."""

    def __init__(
        self,
        params: Params,
        lr: float | Tensor = 1.0,
        rho: float = 0.9,
        eps: float = 1e-6,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        capturable: bool = False,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        super().__init__(params, options_among(locals()))

    def _check_options(self, options: Group) -> None:
        super()._check_options(options)
        if options["rho"] > 1:
            raise ValueError(f"Adadelta: expected rho to be at most 1, got {options['rho']}")

    def _statistics(self, group: Group) -> dict[str, float]:
        return {"square_avg": 0, "acc_delta": 0}

    def _move(self, param: Tensor, grad: Tensor, state: State, step: float, group: Group) -> None:
        rho, eps = group["rho"], group["eps"]
        square = state["square_avg"].mul_(rho).addcmul_(grad, grad, value=1 - rho)
        change = state["acc_delta"].add(eps).sqrt_().div_(square.add(eps).sqrt_()).mul_(grad)
        state["acc_delta"].mul_(rho).addcmul_(change, change, value=1 - rho)
        param.add_(change, alpha=-number(group["lr"]))

"""Adagrad."""

from __future__ import annotations

from rtensor import Tensor
from rtensor.optim._differentiable import number
from rtensor.optim._elementwise import Elementwise, Group, State
from rtensor.optim._precision import working_dtype
from rtensor.optim.optimizer import Params, options_among

__all__ = ["Adagrad"]


class Adagrad(Elementwise):
    """Divides the gradient by the root of the sum of its squares so far. `lr_decay` lowers the rate with each step."""

    _takes_sparse = True

    def __init__(
        self,
        params: Params,
        lr: float | Tensor = 1e-2,
        lr_decay: float = 0,
        weight_decay: float = 0,
        initial_accumulator_value: float = 0,
        eps: float = 1e-10,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        super().__init__(params, options_among(locals()))
        for group in self.param_groups:  # PyTorch's state dict has these before the first step
            for param in group["params"]:
                self._state_of(param, group, self._statistics(group), working_dtype(param))

    def _statistics(self, group: Group) -> dict[str, float]:
        return {"sum": group["initial_accumulator_value"]}

    def _move(self, param: Tensor, grad: Tensor, state: State, step: float, group: Group) -> None:
        divisor = state["sum"].addcmul_(grad, grad).sqrt().add_(group["eps"])
        param.addcdiv_(grad, divisor, value=-number(group["lr"]) / (1 + (step - 1) * group["lr_decay"]))

"""Resilient backpropagation."""

from __future__ import annotations

import rtensor
from rtensor import Tensor
from rtensor.optim._elementwise import Elementwise, Group, State
from rtensor.optim.optimizer import Params, options_among

__all__ = ["Rprop"]


class Rprop(Elementwise):
    """Follows only the gradient's sign.

    An element's step is multiplied by `etas[0]` when the sign flips and by `etas[1]` when it holds, within the bounds
    `step_sizes`.
    """

    def __init__(
        self,
        params: Params,
        lr: float | Tensor = 1e-2,
        etas: tuple[float, float] = (0.5, 1.2),
        step_sizes: tuple[float, float] = (1e-6, 50),
        *,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        super().__init__(params, options_among(locals()))

    def _check_options(self, options: Group) -> None:
        super()._check_options(options)
        if not 0 < options["etas"][0] < 1 < options["etas"][1]:
            raise ValueError(f"Rprop: expected 0 < etas[0] < 1 < etas[1], got {options['etas']}")

    def _statistics(self, group: Group) -> dict[str, float]:
        return {"prev": 0, "step_size": float(group["lr"])}

    def _move(self, param: Tensor, grad: Tensor, state: State, step: float, group: Group) -> None:
        (shrink, grow), agreement = group["etas"], grad.sign().mul_(state["prev"])  # a product could underflow
        flipped = agreement < 0
        factor = rtensor.ones_like(grad).masked_fill_(flipped, shrink).masked_fill_(agreement > 0, grow)
        size = state["step_size"].mul_(factor).clamp_(*group["step_sizes"])
        param.addcmul_(state["prev"].copy_(grad).masked_fill_(flipped, 0).sign(), size, value=-1)

"""Adam with decoupled weight decay."""

from __future__ import annotations

from rtensor import Tensor
from rtensor.optim.adam import Adam
from rtensor.optim.optimizer import Params, options_among

__all__ = ["AdamW"]


class AdamW(Adam):
    """`Adam` whose weight decay multiplies the parameter by `1 - lr * weight_decay`, and leaves the gradient alone."""

    def __init__(
        self,
        params: Params,
        lr: float | Tensor = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        super().__init__(params, **options_among(locals()), decoupled_weight_decay=True)

    def _adopt_loaded(self) -> None:
        super()._adopt_loaded()
        for group in self.param_groups:  # the state may come from a plain Adam
            group["decoupled_weight_decay"] = True

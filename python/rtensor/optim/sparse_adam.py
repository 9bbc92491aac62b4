"""Adam for sparse gradients."""

from __future__ import annotations

from typing import Any

import rtensor
from rtensor import Tensor
from rtensor.optim._precision import kept, widened
from rtensor.optim.optimizer import Gradients, Optimizer, Params, options_among

__all__ = ["SparseAdam"]


class SparseAdam(Optimizer):
    """`Adam` for dense parameters with sparse gradients. A step touches only the places that the gradient has."""

    def __init__(
        self,
        params: Params,
        lr: float | Tensor = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        maximize: bool = False,
    ) -> None:
        super().__init__(params, options_among(locals()))

    def _check_options(self, options: dict[str, Any]) -> None:
        self._check_not_negative(options, "lr")
        self._check_betas(options)
        if not options["eps"] > 0:
            raise ValueError(f"SparseAdam: expected eps to be positive, got {options['eps']}")

    def _check_parameter(self, param: Tensor) -> None:
        if param.is_sparse or param.is_complex():
            raise ValueError(f"SparseAdam: expected dense, real parameters, got {param.layout} of {param.dtype}")

    def _gradients(self, group: dict[str, Any]) -> Gradients:
        gradients = super()._gradients(group)
        if not all(grad.is_sparse for _, grad in gradients):
            raise RuntimeError("SparseAdam: expected sparse gradients, got a dense one; use Adam for those")
        return gradients

    def _update(self, group: dict[str, Any], gradients: Gradients) -> None:
        beta1, beta2 = map(float, group["betas"])
        for param, grad in gradients:
            state, grad = self.state[param], widened(grad).coalesce()
            step = state["step"] = int(state.get("step", 0)) + 1
            means, squares = (kept(state, name, param, param.shape) for name in ("exp_avg", "exp_avg_sq"))
            places, values = tuple(grad.indices()), -grad.values() if group["maximize"] else grad.values()
            if not values.numel():
                continue
            means[places] = mean = rtensor.lerp(means[places], values, 1 - beta1)
            squares[places] = square = rtensor.lerp(squares[places], values.square(), 1 - beta2)
            size = float(group["lr"]) * (1 - beta2**step) ** 0.5 / (1 - beta1**step)
            moved = widened(param[places]).addcdiv(mean, square.sqrt().add_(group["eps"]), value=-size)
            param[places] = moved.to(param.dtype)

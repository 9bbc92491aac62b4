"""Adafactor."""

from __future__ import annotations

from typing import Any

import rtensor
from rtensor import Tensor
from rtensor.optim._elementwise import host_scalar
from rtensor.optim._precision import kept, widened
from rtensor.optim.optimizer import Gradients, Optimizer, Params, options_among

__all__ = ["Adafactor"]


def _root_mean_square(tensor: Tensor) -> Tensor:
    return tensor.norm().div(tensor.numel() ** 0.5)


class Adafactor(Optimizer):
    """Divides by the root of a mean square, which for a matrix is kept only by row and by column.

    Args:
        lr: The largest step, relative to the size of the parameter.
        beta2_decay: The newest square has a share of `step ** beta2_decay` in the mean.
        eps: The least divisor, by default the epsilon of the state's dtype, and the least size of a parameter.
        d: The root mean square to which an update is clipped.
        weight_decay: Each step multiplies the parameter by `1 - lr * weight_decay`.
        maximize: Whether to go up the gradient.
    """

    _takes_sparse = False

    def __init__(
        self,
        params: Params,
        lr: float | Tensor = 1e-2,
        beta2_decay: float = -0.8,
        eps: tuple[float | None, float] = (None, 1e-3),
        d: float = 1.0,
        weight_decay: float = 0.0,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
    ) -> None:
        super().__init__(params, options_among(locals()))

    def _check_options(self, options: dict[str, Any]) -> None:
        self._check_not_negative(options, "lr", "weight_decay")
        if not options["beta2_decay"] <= 0:
            raise ValueError(f"Adafactor: expected beta2_decay to be at most 0, got {options['beta2_decay']}")
        if len(eps := options["eps"]) != 2 or not ((eps[0] or 0) >= 0 and eps[1] >= 0):
            raise ValueError(f"Adafactor: expected eps to be two numbers of at least 0, got {eps}")
        if not options["d"] >= 1:
            raise ValueError(f"Adafactor: expected d to be at least 1, got {options['d']}")

    def _gradients(self, group: dict[str, Any]) -> Gradients:
        gradients = super()._gradients(group)
        if any(param.is_complex() for param, _ in gradients):
            raise RuntimeError("Adafactor: expected real parameters, got a complex one")
        return gradients

    def _mean_square(self, param: Tensor, grad: Tensor, share: float, least: float) -> Tensor:
        state, square = self.state[param], grad.square()
        if grad.ndim < 2:
            return kept(state, "variance", param, param.shape).lerp_(square, share)
        rows, columns = square.mean(-1, keepdim=True), square.mean(-2, keepdim=True)
        rows = kept(state, "row_var", param, rows.shape).lerp_(rows, share)
        columns = kept(state, "col_var", param, columns.shape).lerp_(columns, share)
        return rows / rows.mean(-2, keepdim=True).clamp_(min=least) * columns

    def _update(self, group: dict[str, Any], gradients: Gradients) -> None:
        lr, (least_divisor, least_size) = float(group["lr"]), group["eps"]
        for param, grad in gradients:
            value, grad, state = widened(param), widened(grad), self.state[param]
            if "step" not in state:
                state["step"] = host_scalar(0)
            step = float(state["step"].add_(1))
            least = rtensor.finfo(grad.dtype).eps if least_divisor is None else least_divisor
            update = self._mean_square(param, grad, step ** group["beta2_decay"], least).clamp(min=least**2)
            update.rsqrt_().mul_(grad)
            size = _root_mean_square(value).clamp_(min=least_size) * min(lr, step**-0.5)
            size /= (_root_mean_square(update) / group["d"]).clamp_(min=1)
            if group["weight_decay"]:
                value.mul_(1 - lr * group["weight_decay"])
            value.addcmul_(update, size, value=1 if group["maximize"] else -1)
            if value is not param:
                param.copy_(value)

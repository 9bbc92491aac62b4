"""Muon."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rtensor import Tensor
from rtensor.optim._precision import kept, widened
from rtensor.optim.optimizer import Gradients, Optimizer, Params, options_among

__all__ = ["Muon"]

# What multiplies the rate of a matrix with so many rows and columns.
_GAINS: dict[str, Callable[[int, int], float]] = {
    "original": lambda rows, columns: max(1, rows / max(1, columns)) ** 0.5,
    "match_rms_adamw": lambda rows, columns: 0.2 * max(rows, columns) ** 0.5,
}


def _orthogonalised(matrix: Tensor, group: dict[str, Any]) -> Tensor:
    """Moves the singular values towards 1 by repeating an odd polynomial, on the side where the products are small."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalised(matrix.T, group).T
    linear, cubic, quintic = group["ns_coefficients"]
    matrix = matrix / matrix.norm().clamp_(min=group["eps"])
    for _ in range(group["ns_steps"]):
        gram = matrix @ matrix.T
        matrix = matrix.addmm(gram.addmm(gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear)
    return matrix


class Muon(Optimizer):
    """Steps along the nearly orthogonal matrix that is closest to the momentum. Every parameter must be a matrix.

    Args:
        weight_decay: Each step multiplies the parameter by `1 - lr * weight_decay`.
        momentum: The decay rate of the running mean of the gradient.
        nesterov: Whether to look ahead along that mean.
        ns_coefficients: The linear, cubic and quintic terms of the Newton-Schulz iteration.
        eps: The least norm by which the momentum is divided first.
        ns_steps: How many iterations.
        adjust_lr_fn: How the rate follows the shape: "original", which is the default, or "match_rms_adamw".
    """

    _takes_sparse = False

    def __init__(
        self,
        params: Params,
        lr: float | Tensor = 1e-3,
        weight_decay: float = 0.1,
        momentum: float = 0.95,
        nesterov: bool = True,
        ns_coefficients: tuple[float, float, float] = (3.4445, -4.775, 2.0315),
        eps: float = 1e-7,
        ns_steps: int = 5,
        adjust_lr_fn: str | None = None,
    ) -> None:
        super().__init__(params, options_among(locals()))

    def _check_options(self, options: dict[str, Any]) -> None:
        self._check_not_negative(options, "lr", "momentum", "weight_decay", "ns_steps")
        if options["adjust_lr_fn"] not in (None, *_GAINS):
            raise ValueError(f"Muon: expected adjust_lr_fn among {list(_GAINS)}, got {options['adjust_lr_fn']!r}")
        if len(options["ns_coefficients"]) != 3:
            raise ValueError(f"Muon: expected three ns_coefficients, got {options['ns_coefficients']}")

    def _check_parameter(self, param: Tensor) -> None:
        if param.ndim != 2 or param.is_complex():
            raise ValueError(f"Muon: expected real 2D parameters, got {param.dtype} of shape {list(param.shape)}")

    def _update(self, group: dict[str, Any], gradients: Gradients) -> None:
        lr, momentum, gain = float(group["lr"]), group["momentum"], _GAINS[group["adjust_lr_fn"] or "original"]
        for param, grad in gradients:
            value, grad = widened(param), widened(grad)
            mean = kept(self.state[param], "momentum_buffer", param, param.shape).lerp_(grad, 1 - momentum)
            update = _orthogonalised(grad.lerp(mean, momentum) if group["nesterov"] else mean, group)
            value.mul_(1 - lr * group["weight_decay"]).add_(update, alpha=-lr * gain(*param.shape))
            if value is not param:
                param.copy_(value)

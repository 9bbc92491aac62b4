"""Adam and AdamW."""

from __future__ import annotations

from typing import Any

import rtensor
from rtensor import Tensor
from rtensor.optim._optimizer import Optimizer, Params


class Adam(Optimizer):
    """Steps along a running mean of the gradient, divided by the root of a running mean of its square.

    Args:
        lr: The learning rate.
        betas: The decay rates of the two running means.
        eps: What is added to the divisor.
        weight_decay: The multiple of the parameter that is added to its gradient.
        amsgrad: Whether to divide by the largest mean square so far.
        maximize: Whether to go up the gradient.
        decoupled_weight_decay: Whether weight decay shrinks the parameter directly, as in `AdamW`.
    """

    def __init__(
        self,
        params: Params,
        lr: float | Tensor = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        decoupled_weight_decay: bool = False,
    ) -> None:
        defaults = {
            "lr": lr,
            "betas": betas,
            "eps": eps,
            "weight_decay": weight_decay,
            "amsgrad": amsgrad,
            "maximize": maximize,
            "decoupled_weight_decay": decoupled_weight_decay,
        }
        self._check_options(defaults)
        super().__init__(params, defaults)

    def _check_options(self, options: dict[str, Any]) -> None:
        self._check_not_negative(options, "lr", "eps", "weight_decay")
        betas = options["betas"]
        if len(betas) != 2 or not all(0 <= beta < 1 for beta in betas):
            raise ValueError(f"{type(self).__name__}: expected betas to be two numbers in [0, 1), got {betas}")

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict)
        for state in self.state.values():
            if "step" in state and not isinstance(state["step"], Tensor):  # as in old checkpoints
                state["step"] = _counter(state["step"])

    def _update(self, group: dict[str, Any]) -> None:
        lr, eps, weight_decay, amsgrad = float(group["lr"]), group["eps"], group["weight_decay"], group["amsgrad"]
        beta1, beta2 = map(float, group["betas"])
        for param in group["params"]:
            grad = param.grad
            if grad is None:
                continue
            state = self.state[param]
            if not state:
                state.update(step=_counter(0), exp_avg=rtensor.zeros_like(param), exp_avg_sq=rtensor.zeros_like(param))
            if amsgrad and "max_exp_avg_sq" not in state:
                state["max_exp_avg_sq"] = rtensor.zeros_like(param)
            step = state["step"].add_(1).item()
            mean, square, peak = state["exp_avg"], state["exp_avg_sq"], state.get("max_exp_avg_sq")

            if group["maximize"]:
                grad = -grad
            if weight_decay and group["decoupled_weight_decay"]:
                param.mul_(1 - lr * weight_decay)
            elif weight_decay:
                grad = grad.add(param, alpha=weight_decay)
            if param.is_complex():
                param, grad, mean, square = map(rtensor.view_as_real, (param, grad.resolve_conj(), mean, square))
                peak = rtensor.view_as_real(peak) if amsgrad else None

            mean.lerp_(grad, 1 - beta1)
            square.mul_(beta2).addcmul_(grad, grad, value=1 - beta2)
            if amsgrad:
                square = rtensor.maximum(peak, square, out=peak)
            divisor = square.sqrt().div_((1 - beta2**step) ** 0.5).add_(eps)
            param.addcdiv_(mean, divisor, value=-lr / (1 - beta1**step))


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
    ) -> None:
        super().__init__(params, lr, betas, eps, weight_decay, amsgrad, maximize=maximize, decoupled_weight_decay=True)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict)
        for group in self.param_groups:  # the state may come from a plain Adam
            group["decoupled_weight_decay"] = True


def _counter(count: float) -> Tensor:
    """On the CPU, so that reading it does not wait for a GPU."""
    wide = rtensor.get_default_dtype() == rtensor.float64
    return rtensor.tensor(float(count), dtype=rtensor.float64 if wide else rtensor.float32, device="cpu")

"""Adam and its variants."""

from __future__ import annotations

from typing import Any

import rtensor
from rtensor import Tensor
from rtensor.optim._elementwise import Elementwise, Group, State, host_scalar
from rtensor.optim._optimizer import Params, options_among


class _Moments(Elementwise):
    """Keeps running means of the gradient and of its square."""

    def _statistics(self, group: Group) -> dict[str, float]:
        return {"exp_avg": 0, "exp_avg_sq": 0}

    def _advance(self, grad: Tensor, state: State, group: Group) -> tuple[float, float]:
        """Add the gradient to both means, and return their decay rates."""
        beta1, beta2 = map(float, group["betas"])
        state["exp_avg"].lerp_(grad, 1 - beta1)
        state["exp_avg_sq"].mul_(beta2).addcmul_(grad, grad, value=1 - beta2)
        return beta1, beta2


class Adam(_Moments):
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
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
        decoupled_weight_decay: bool = False,
    ) -> None:
        super().__init__(params, options_among(locals()))

    def _statistics(self, group: Group) -> dict[str, float]:
        return super()._statistics(group) | ({"max_exp_avg_sq": 0} if group["amsgrad"] else {})

    def _move(self, param: Tensor, grad: Tensor, state: State, step: float, group: Group) -> None:
        beta1, beta2 = self._advance(grad, state, group)
        square = state["exp_avg_sq"]
        if group["amsgrad"]:
            square = rtensor.maximum(state["max_exp_avg_sq"], square, out=state["max_exp_avg_sq"])
        divisor = square.sqrt().div_((1 - beta2**step) ** 0.5).add_(group["eps"])
        param.addcdiv_(state["exp_avg"], divisor, value=-float(group["lr"]) / (1 - beta1**step))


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

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict)
        for group in self.param_groups:  # the state may come from a plain Adam
            group["decoupled_weight_decay"] = True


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

    def _state_of(self, param: Tensor, statistics: dict[str, float], dtype: rtensor.dtype) -> State:
        if not self.state[param]:
            self.state[param].update(step=host_scalar(0), mu_product=host_scalar(1))
        return super()._state_of(param, statistics, dtype)

    def _move(self, param: Tensor, grad: Tensor, state: State, step: float, group: Group) -> None:
        beta1, beta2 = self._advance(grad, state, group)
        now, ahead = (beta1 * (1 - 0.96 ** (at * group["momentum_decay"]) / 2) for at in (step, step + 1))
        lr, product = float(group["lr"]), float(state["mu_product"].mul_(now))
        divisor = state["exp_avg_sq"].div(1 - beta2**step).sqrt_().add_(group["eps"])
        param.addcdiv_(grad, divisor, value=-lr * (1 - now) / (1 - product))
        param.addcdiv_(state["exp_avg"], divisor, value=-lr * ahead / (1 - product * ahead))


class RAdam(_Moments):
    """`Adam` that damps its early steps, while the mean square rests on few gradients."""

    def __init__(
        self,
        params: Params,
        lr: float | Tensor = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        decoupled_weight_decay: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
    ) -> None:
        super().__init__(params, options_among(locals()))

    def _move(self, param: Tensor, grad: Tensor, state: State, step: float, group: Group) -> None:
        beta1, beta2 = self._advance(grad, state, group)
        size, filled = float(group["lr"]) / (1 - beta1**step), 1 - beta2**step
        # How many gradients the mean square amounts to, in the limit and now.
        limit = 2 / (1 - beta2) - 1
        count = limit - 2 * step * beta2**step / filled
        if count <= 5:
            param.add_(state["exp_avg"], alpha=-size)
            return
        damping = (count - 4) * (count - 2) * limit / ((limit - 4) * (limit - 2) * count)
        divisor = state["exp_avg_sq"].sqrt().add_(group["eps"])
        param.addcdiv_(state["exp_avg"], divisor, value=-size * (damping * filled) ** 0.5)


class Adamax(Elementwise):
    """`Adam` that divides by a decaying maximum of the gradient's magnitude."""

    def __init__(
        self,
        params: Params,
        lr: float | Tensor = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        capturable: bool = False,
    ) -> None:
        super().__init__(params, options_among(locals()))

    def _statistics(self, group: Group) -> dict[str, float]:
        return {"exp_avg": 0, "exp_inf": 0}

    def _move(self, param: Tensor, grad: Tensor, state: State, step: float, group: Group) -> None:
        beta1, beta2 = map(float, group["betas"])
        mean, peak = state["exp_avg"].lerp_(grad, 1 - beta1), state["exp_inf"].mul_(beta2)
        rtensor.maximum(peak, grad.abs().add_(group["eps"]), out=peak)
        param.addcdiv_(mean, peak, value=-float(group["lr"]) / (1 - beta1**step))

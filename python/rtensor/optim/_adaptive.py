"""Optimisers that give each element a step size of its own, from its past gradients."""

from __future__ import annotations

import rtensor
from rtensor import Tensor
from rtensor.optim._elementwise import Elementwise, Group, State
from rtensor.optim._optimizer import Params, options_among
from rtensor.optim._precision import working_dtype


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
                self._state_of(param, self._statistics(group), working_dtype(param))

    def _statistics(self, group: Group) -> dict[str, float]:
        return {"sum": group["initial_accumulator_value"]}

    def _move(self, param: Tensor, grad: Tensor, state: State, step: float, group: Group) -> None:
        divisor = state["sum"].addcmul_(grad, grad).sqrt().add_(group["eps"])
        param.addcdiv_(grad, divisor, value=-float(group["lr"]) / (1 + (step - 1) * group["lr_decay"]))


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
        param.add_(change, alpha=-float(group["lr"]))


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
        lr, alpha = float(group["lr"]), group["alpha"]
        square = state["square_avg"].mul_(alpha).addcmul_(grad, grad, value=1 - alpha)
        if group["centered"]:
            mean = state["grad_avg"].lerp_(grad, 1 - alpha)
            square = square.addcmul(mean, mean, value=-1).clamp_(min=0)  # rounding can take a variance below 0
        divisor = square.sqrt().add_(group["eps"])
        if group["momentum"]:
            param.add_(state["momentum_buffer"].mul_(group["momentum"]).addcdiv_(grad, divisor), alpha=-lr)
        else:
            param.addcdiv_(grad, divisor, value=-lr)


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

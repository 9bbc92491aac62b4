"""What the optimisers share that keep running statistics for each element of a parameter."""

from __future__ import annotations

from typing import Any

import rtensor
from rtensor import Tensor
from rtensor.optim._differentiable import number
from rtensor.optim._precision import WIDER, widened, working_dtype
from rtensor.optim.optimizer import Gradients, Optimizer

Group = dict[str, Any]
State = dict[str, Tensor]

_NEVER_NEGATIVE = (
    "lr",
    "eps",
    "weight_decay",
    "momentum",
    "momentum_decay",
    "alpha",
    "rho",
    "lr_decay",
    "initial_accumulator_value",
)


def as_real(tensor: Tensor) -> Tensor:
    """A complex element is optimised as two real ones."""
    return rtensor.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor


def host_scalar(value: float) -> Tensor:
    """On the CPU, so that reading it does not wait for a GPU."""
    wide = rtensor.get_default_dtype() == rtensor.float64
    return rtensor.tensor(float(value), dtype=rtensor.float64 if wide else rtensor.float32, device="cpu")


class Elementwise(Optimizer):
    """Counts steps, makes the state, and applies `maximize` and weight decay. Subclasses give the rule."""

    _takes_sparse = False
    # Whether `_move` can take the step and the learning rate as tensors.
    _may_count_on_gpu = False

    def _statistics(self, group: Group) -> dict[str, float]:
        """The name and the first value of each tensor that is kept beside a parameter."""
        raise NotImplementedError

    def _first_scalars(self, group: Group) -> State:
        """The numbers that are kept on the host for a parameter, beside its count of steps."""
        return {}

    def _move(self, param: Tensor, grad: Tensor, state: State, step: float, group: Group) -> None:
        """Take the step numbered `step`, from 1. Every tensor is real."""
        raise NotImplementedError

    def _counts_on_gpu(self, param: Tensor, group: Group) -> bool:
        return self._may_count_on_gpu and bool(group.get("capturable")) and param.is_cuda

    def _can_capture(self, param: Tensor, group: Group) -> bool:
        count = self.state.get(param, {}).get("step")
        return self._counts_on_gpu(param, group) and count is not None and count.is_cuda

    def _check_options(self, options: Group) -> None:
        self._check_not_negative(options, *(name for name in _NEVER_NEGATIVE if name in self.defaults))
        if "betas" in self.defaults:
            self._check_betas(options)

    def _adopt_loaded(self) -> None:
        for group in self.param_groups:
            for param in group["params"]:
                if param in self.state:
                    self._convert(param, self._statistics(group))

    def _convert(self, param: Tensor, statistics: dict[str, float]) -> None:
        """Suit a state that was made for another dtype or device to `param`."""
        state = self.state[param]
        for name in statistics.keys() & state.keys():
            state[name] = state[name].to(param.device, working_dtype(param))
        for name in {"step", "mu_product", "eta", "mu"} & state.keys():  # old checkpoints have plain numbers
            state[name] = widened(state[name]).cpu() if isinstance(state[name], Tensor) else host_scalar(state[name])

    def _state_of(self, param: Tensor, group: Group, statistics: dict[str, float], dtype: rtensor.dtype) -> State:
        """`dtype` is the parameter's working dtype."""
        state: State = self.state[param]
        if "step" not in state:
            state.update(step=host_scalar(0), **self._first_scalars(group))
        for name, value in statistics.items():
            if name not in state:
                first = complex(value, value) if param.is_complex() else value
                state[name] = rtensor.full_like(param, first, dtype=dtype)
            elif state[name].dtype is not dtype:
                self._convert(param, statistics)
        return state

    def _update(self, group: Group, gradients: Gradients) -> None:
        statistics, weight_decay = self._statistics(group), group.get("weight_decay")
        may_count_on_gpu = group.get("capturable")
        for param, grad in gradients:
            value, dtype = param, param.dtype
            if dtype in WIDER:
                value, grad, dtype = widened(param), widened(grad), WIDER[dtype]
            state = self._state_of(param, group, statistics, dtype)
            if counts_on_gpu := may_count_on_gpu and self._counts_on_gpu(param, group):
                state["step"] = state["step"].to(param.device)
            if self._takes_sparse and grad.is_sparse:
                grad = grad.to_dense()
            if group["maximize"]:
                grad = -grad
            if weight_decay and group.get("decoupled_weight_decay"):
                value.mul_(1 - (group["lr"] if counts_on_gpu else number(group["lr"])) * weight_decay)
            elif weight_decay:
                grad = grad.add(value, alpha=weight_decay)
            real = value
            if dtype.is_complex:
                value = value.resolve_conj()
                real, grad = as_real(value), as_real(grad)
                state = state | {name: as_real(state[name]) for name in statistics}
            step: Any = state["step"].add_(1)
            self._move(real, grad, state, step.double() if counts_on_gpu else float(step), group)
            if value is not param:
                param.copy_(value)

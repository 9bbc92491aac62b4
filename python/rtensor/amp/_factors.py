"""The factor that each gradient carries, so that it is divided by just that, and just once."""

from __future__ import annotations

import weakref
from functools import partial
from typing import Any

import rtensor
from rtensor import Tensor


def values_of(grad: Tensor) -> Tensor:
    return grad._values() if grad.is_sparse else grad


class GradientFactors:
    """Knows a parameter from when it is first unscaled. Until then, its gradient has the scale of the last pass.

    A gradient left from an earlier step or scale is brought to the scale of a pass that adds to it.
    """

    def __init__(self) -> None:
        self.passes = 0
        self._steps_at_pass: int | None = None  # of this iteration's first pass
        self._scale = 1.0
        self._is_mixed = False  # whether the scale changed between two passes with no unscaling between them
        # All by the id of a parameter, since comparing tensors compares their elements.
        self._params: weakref.WeakValueDictionary[int, Tensor] = weakref.WeakValueDictionary()
        self._factors: dict[int, float] = {}  # absent for a gradient that has been unscaled
        self._unscaled_since_pass: set[int] = set()
        self._hooks: dict[int, Any] = {}

    def begin_pass(self, scale: float) -> None:
        """A backward pass is about to add gradients that carry `scale`."""
        self._is_mixed |= self.passes > 0 and not self._unscaled_since_pass and scale != self._scale
        self.passes, self._scale = self.passes + 1, scale
        if self._steps_at_pass is None:
            self._steps_at_pass = rtensor.optim.Optimizer._steps.count
        self._unscaled_since_pass.clear()
        for key, param in self._params.items():
            if param.grad is None:
                self._factors[key] = scale
            elif self._factors.get(key) != scale and param.requires_grad and key not in self._hooks:
                self._hooks[key] = param.register_hook(partial(self._catch_up, key))

    def _catch_up(self, key: int, _: Tensor) -> None:
        grad, ratio = self._params[key].grad, self._scale / self._factors.get(key, 1)
        if grad is not None and ratio != 1:
            with rtensor.no_grad():
                values_of(grad).mul_(ratio)
        self._factors[key] = self._scale

    def remove(self, who: str, params: list[Tensor], is_repeat: bool) -> None:
        """Divide the gradients of `params` by their factors. A repeat, within one iteration, divides only new ones."""
        if self._is_mixed and any(id(param) not in self._params and param.grad is not None for param in params):
            raise RuntimeError(f"{who}: expected gradients of one scale, got passes from before and after it was set")
        with rtensor.no_grad():
            for param in params:
                key = id(param)
                if key not in self._params:
                    self._params[key], self._factors[key] = param, self._scale
                if key in self._hooks:
                    self._hooks.pop(key).remove()
                # Scaled gradients also arrive unseen: from other ranks, or from a copy of the model in half precision.
                factor = self._factors.pop(key, 1 if is_repeat or key in self._unscaled_since_pass else self._scale)
                if (grad := param.grad) is not None and factor != 1:
                    values_of(grad).div_(factor)
                self._unscaled_since_pass.add(key)

    def has_step_followed(self) -> bool:
        """Whether any optimiser has taken a step since this iteration's first pass."""
        return self._steps_at_pass not in (None, rtensor.optim.Optimizer._steps.count)

    def end_iteration(self) -> None:
        self._is_mixed, self._steps_at_pass = False, None
        while self._hooks:
            self._hooks.popitem()[1].remove()

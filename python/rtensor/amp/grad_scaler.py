"""Scaling a loss so that its gradients do not underflow in float16."""

from __future__ import annotations

import enum
import math
import weakref
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import rtensor
from rtensor import Tensor, _host
from rtensor.amp._factors import GradientFactors, values_of

if TYPE_CHECKING:
    from rtensor.optim import Optimizer

__all__ = ["GradScaler"]

_SETTINGS = ("scale", "growth_factor", "backoff_factor", "growth_interval", "_growth_tracker")


def _checked(who: str, state: dict[str, Any]) -> dict[str, Any]:
    state = state | {"scale": float(state["scale"])}
    for name, holds, expected in (
        ("scale", 0 < state["scale"] < math.inf, "positive and finite"),
        ("growth_factor", state["growth_factor"] >= 1, "at least 1"),
        ("backoff_factor", 0 < state["backoff_factor"] <= 1, "in (0, 1]"),
        ("growth_interval", state["growth_interval"] >= 1, "at least 1"),
    ):
        if not holds:
            raise ValueError(f"{who}: expected {name} to be {expected}, got {state[name]}")
    return state


def _params_of(optimizer: Optimizer) -> list[Tensor]:
    return [param for group in optimizer.param_groups for param in group["params"]]


class OptState(enum.Enum):
    """How far an optimiser has come in an iteration. Libraries import it."""

    READY, UNSCALED, STEPPED = range(3)


@dataclass
class _Progress:
    """Of an optimiser that has been unscaled since the last update."""

    is_finite: bool
    stage: OptState = OptState.UNSCALED


class GradScaler:
    """Skips a step whose gradients overflowed and shrinks the scale, which grows again after enough good steps.

    Each iteration calls `scale(loss).backward()`, `step` for each optimiser, and then `update`. The parameters must
    not be float16: use float32 ones under `autocast`.
    """

    def __init__(
        self,
        device: str | rtensor.device = "cuda",
        init_scale: float = 2.0**16,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
        enabled: bool = True,
    ) -> None:
        if not isinstance(device, str | rtensor.device):
            raise TypeError(f"GradScaler: expected a device, got {device!r}")
        self._enabled = enabled and (str(device).startswith("cpu") or rtensor.cuda.is_available())
        self._state = dict(zip(_SETTINGS, (init_scale, growth_factor, backoff_factor, growth_interval, 0), strict=True))
        if self._enabled:
            self._state = _checked("GradScaler", self._state)
        self._forget_gradients()

    def _forget_gradients(self) -> None:
        self._factors = GradientFactors()
        self._progress: dict[Optimizer, _Progress] = {}
        # How many scaled backward passes there had been when each optimiser was last unscaled.
        self._passes_seen: weakref.WeakKeyDictionary[Optimizer, int] = weakref.WeakKeyDictionary()

    def __getstate__(self) -> dict[str, Any]:
        return {
            name: value for name, value in vars(self).items() if name not in ("_factors", "_progress", "_passes_seen")
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._forget_gradients()

    def is_enabled(self) -> bool:
        """False if it passes losses and steps through unchanged."""
        return self._enabled

    def get_scale(self) -> float:
        """The present scale, or 1 if it is not enabled."""
        return self._state["scale"] if self._enabled else 1.0

    def scale(self, outputs: Any) -> Any:
        """A tensor, or each of several, times the scale."""
        if not self._enabled:
            return outputs
        if not isinstance(outputs, Tensor):
            if not isinstance(outputs, Iterable) or isinstance(outputs, str | Mapping):
                raise ValueError(f"scale: expected a Tensor or a sequence of them, got {type(outputs).__name__}")
            return (tuple if isinstance(outputs, tuple) else list)(map(self.scale, outputs))
        if outputs.is_cuda and rtensor.cuda.is_current_stream_capturing():
            raise RuntimeError("scale: expected no capture, since a graph would keep this scale, got one; use bfloat16")
        scale, factors = self.get_scale(), self._factors
        if outputs.dim() == 0 and outputs.dtype in (rtensor.float16, rtensor.bfloat16):
            outputs = outputs.float()
        scaled = outputs * scale
        if scaled.requires_grad:
            scaled.register_hook(lambda _: factors.begin_pass(scale))
        else:  # the gradient that a pass is to start from
            factors.begin_pass(scale)
        return scaled

    def unscale_(self, optimizer: Optimizer) -> None:
        """Divide the optimiser's gradients by the scale ahead of `step`, such as to clip them."""
        if not self._enabled:
            return
        if optimizer in self._progress:
            raise RuntimeError("unscale_: expected one call for each optimizer between updates, got a second")
        self._unscale("unscale_", optimizer)

    def _unscale(self, who: str, optimizer: Optimizer) -> None:
        params = _params_of(optimizer)
        grads = [grad for param in params if (grad := param.grad) is not None]
        if any(grad.dtype is rtensor.float16 for grad in grads):
            raise ValueError(
                f"{who}: expected float32 parameters, got float16 gradients, which underflow once unscaled"
            )
        if grads and self._passes_seen.get(optimizer, 0) == self._factors.passes:
            raise RuntimeError(f"{who}: expected gradients from scale(loss).backward(), got no such pass for this step")
        self._factors.remove(who, params, is_repeat=optimizer in self._progress)
        self._passes_seen[optimizer] = self._factors.passes
        is_finite = not _host.is_any_violated(values_of(grad).isfinite().all() for grad in grads)
        self._progress[optimizer] = _Progress(is_finite)

    def step(self, optimizer: Optimizer, *args: Any, **kwargs: Any) -> Any:
        """Unscale the optimiser's gradients, and take its step if they are finite."""
        if not self._enabled:
            return optimizer.step(*args, **kwargs)
        if kwargs.get("closure") is not None or any(map(callable, args)):
            raise RuntimeError("step: expected no closure, whose gradients could not be unscaled, got one")
        progress = self._progress.get(optimizer)
        if progress and progress.stage is OptState.STEPPED:
            raise RuntimeError("step: expected update() between two steps of an optimizer, got none")
        if not progress or self._passes_seen[optimizer] != self._factors.passes:
            self._unscale("step", optimizer)
            progress = self._progress[optimizer]
        result = optimizer.step(*args, **kwargs) if progress.is_finite else None
        progress.stage = OptState.STEPPED
        return result

    def update(self, new_scale: float | Tensor | None = None) -> None:
        """End an iteration: adjust the scale to how its steps went, or set it to `new_scale`."""
        if not self._enabled:
            return
        state, limits = self._state, rtensor.finfo(rtensor.float32)
        if new_scale is not None:
            self._state = _checked("update", state | {"scale": new_scale})
        elif not self._progress and self._factors.has_step_followed():
            raise RuntimeError(
                "update: expected step(optimizer) after a scaled backward pass, got the optimizer's own step(), "
                "which has applied gradients that were still scaled"
            )
        elif not all(progress.is_finite for progress in self._progress.values()):
            # A scale of 0 would make every later gradient NaN.
            state["scale"], state["_growth_tracker"] = max(state["scale"] * state["backoff_factor"], limits.tiny), 0
        elif self._progress:
            state["_growth_tracker"] = (state["_growth_tracker"] + 1) % state["growth_interval"]
            grown = state["scale"] * state["growth_factor"]
            if state["_growth_tracker"] == 0 and grown <= limits.max:
                state["scale"] = grown
        self._progress.clear()
        self._factors.end_iteration()

    def state_dict(self) -> dict[str, float]:
        """The scale, the settings, and the progress towards the next growth."""
        return dict(self._state) if self._enabled else {}

    def load_state_dict(self, state_dict: dict[str, float]) -> None:
        """Restore what `state_dict` gave."""
        if not self._enabled:
            return
        if not state_dict.keys() >= set(_SETTINGS):
            raise RuntimeError(f"load_state_dict: expected the state of an enabled GradScaler, got {state_dict}")
        self._state = _checked("load_state_dict", {name: state_dict[name] for name in _SETTINGS})

"""Scaling a loss so that its gradients do not underflow in float16."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import rtensor
from rtensor import Tensor

if TYPE_CHECKING:
    from rtensor.optim import Optimizer

_SETTINGS = ("scale", "growth_factor", "backoff_factor", "growth_interval", "_growth_tracker")


class GradScaler:
    """Skips a step whose gradients overflowed and shrinks the scale, which grows again after enough good steps."""

    def __init__(
        self,
        device: str = "cuda",
        init_scale: float = 2.0**16,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
        enabled: bool = True,
    ) -> None:
        self._enabled = enabled and (device == "cpu" or rtensor.cuda.is_available())
        self._state = dict(zip(_SETTINGS, (init_scale, growth_factor, backoff_factor, growth_interval, 0), strict=True))
        # For each optimiser that has been unscaled since the last update, whether its gradients are finite.
        self._are_finite: dict[int, bool] = {}

    def is_enabled(self) -> bool:
        return self._enabled

    def get_scale(self) -> float:
        return self._state["scale"] if self._enabled else 1.0

    def scale(self, outputs: Any) -> Any:
        if not self._enabled:
            return outputs
        return outputs * self.get_scale() if isinstance(outputs, Tensor) else [*map(self.scale, outputs)]

    def unscale_(self, optimizer: Optimizer) -> None:
        if not self._enabled:
            return
        if id(optimizer) in self._are_finite:
            raise RuntimeError("unscale_: expected one call for each optimizer between updates, got a second")
        grads = [p.grad for group in optimizer.param_groups for p in group["params"] if p.grad is not None]
        with rtensor.no_grad():
            values = [(grad._values() if grad.is_sparse else grad).div_(self.get_scale()) for grad in grads]
        self._are_finite[id(optimizer)] = all([each.isfinite().all() for each in values])

    def step(self, optimizer: Optimizer, *args: Any, **kwargs: Any) -> Any:
        if id(optimizer) not in self._are_finite:
            self.unscale_(optimizer)
        return optimizer.step(*args, **kwargs) if self._are_finite.get(id(optimizer), True) else None

    def update(self, new_scale: float | None = None) -> None:
        state = self._state
        if new_scale is not None:
            state["scale"] = float(new_scale)
        elif not all(self._are_finite.values()):
            state["scale"], state["_growth_tracker"] = state["scale"] * state["backoff_factor"], 0
        elif self._are_finite:
            state["_growth_tracker"] = (state["_growth_tracker"] + 1) % state["growth_interval"]
            grown = state["scale"] * state["growth_factor"]
            if state["_growth_tracker"] == 0 and grown <= rtensor.finfo(rtensor.float32).max:
                state["scale"] = grown
        self._are_finite.clear()

    def state_dict(self) -> dict[str, float]:
        return dict(self._state) if self._enabled else {}

    def load_state_dict(self, state_dict: dict[str, float]) -> None:
        if self._enabled:
            self._state = {name: state_dict[name] for name in _SETTINGS}

"""Schedules that rise and fall."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

from rtensor.optim._optimizer import Optimizer
from rtensor.optim.lr_scheduler._base import LRScheduler, function_state

_PerGroup = float | Sequence[float]


def _half_cosine(progress: float) -> float:
    """Falls from 1 to 0 as `progress` goes from 0 to 1."""
    return (1 + math.cos(math.pi * progress)) / 2


class CosineAnnealingLR(LRScheduler):
    """Follows a cosine from the initial rate down to `eta_min` at epoch `T_max`, and up again after it."""

    def __init__(self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1) -> None:
        self.T_max, self.eta_min = T_max, eta_min
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        rates, floor = self._read(), self.eta_min
        if self._is_initial:
            return self._resumed_lr(self._rates_at) if self._is_resuming else rates
        # The current rate is scaled, so that other schedulers may change it too.
        now, before = _half_cosine(self.last_epoch / self.T_max), _half_cosine((self.last_epoch - 1) / self.T_max)
        if before == 0:
            return [rate + (base - floor) * now for rate, base in zip(rates, self.base_lrs, strict=True)]
        return [floor + (rate - floor) * now / before for rate in rates]

    def _rates_at(self, epoch: int) -> list[float]:
        return [self.eta_min + (base - self.eta_min) * _half_cosine(epoch / self.T_max) for base in self.base_lrs]

    def _get_closed_form_lr(self) -> list[float]:
        return self._rates_at(self.last_epoch)


class CosineAnnealingWarmRestarts(LRScheduler):
    """Falls along a cosine to `eta_min` in `T_0` epochs, and starts again with a period `T_mult` times as long."""

    def __init__(
        self, optimizer: Optimizer, T_0: int, T_mult: int = 1, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        for name, value in ("T_0", T_0), ("T_mult", T_mult):
            self._expect(isinstance(value, int) and value > 0, f"a positive int as {name}", value)
        self.T_0, self.T_i, self.T_mult, self.eta_min = T_0, T_0, T_mult, eta_min
        self.T_cur: float = last_epoch
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        return [self.eta_min + (base - self.eta_min) * _half_cosine(self.T_cur / self.T_i) for base in self.base_lrs]

    def _jump(self, epoch: float) -> None:
        self._expect(0 <= epoch < math.inf, "an epoch of at least 0", epoch)
        self.last_epoch, self.T_i = math.floor(epoch), self.T_0
        self.T_cur = epoch % self.T_0 if self.T_mult == 1 else epoch
        self._restart_if_due()

    def _restart_if_due(self) -> None:
        while self.T_cur >= self.T_i:
            self.T_cur, self.T_i = self.T_cur - self.T_i, self.T_i * self.T_mult
        self._write(self.get_lr())

    def step(self, epoch: float | None = None) -> None:
        """Set the rates of the next epoch, or of the one given, which may have a fraction."""
        self._note_step()
        if epoch is not None or self.last_epoch < 0:
            return self._jump(epoch or 0)
        self.last_epoch, self.T_cur = self.last_epoch + 1, self.T_cur + 1
        self._restart_if_due()


class _WithMomentum(LRScheduler):
    """Can move the momentum, or the first of `betas`, against the rate."""

    def _momentum_bounds(self, is_wanted: bool, low: _PerGroup, high: _PerGroup) -> dict[str, list[float]]:
        self.cycle_momentum = is_wanted
        if not is_wanted:
            return {}
        self.use_beta1 = "betas" in self.optimizer.defaults
        has_momentum = self.use_beta1 or "momentum" in self.optimizer.defaults
        self._expect(has_momentum, "an optimiser with momentum, or cycle_momentum=False", type(self.optimizer).__name__)
        return {
            name: self._for_each_group(name, value) for name, value in [("max_momentum", high), ("base_momentum", low)]
        }

    def _set_options(self, options: dict[str, list[float]]) -> None:
        for position, group in enumerate(self.optimizer.param_groups):
            group.update({name: values[position] for name, values in options.items()})

    def _rewind(self, is_complete: bool) -> None:
        super()._rewind(is_complete)
        self._set_other_options()

    def _set_other_options(self) -> None:
        epoch, self.last_epoch = self.last_epoch, max(self.last_epoch, 0)  # it is -1 before its turn in a sequence
        self.get_lr()
        self.last_epoch = epoch

    def _set_momentum(self, group: dict[str, Any], value: float) -> None:
        group.update({"betas": (value, *group["betas"][1:])} if self.use_beta1 else {"momentum": value})


class CyclicLR(_WithMomentum):
    """Goes in straight lines from `base_lr` up to `max_lr` and down again, over and over.

    Args:
        mode: How the peaks shrink: "triangular" (never), "triangular2" (by half each cycle) or "exp_range" (by `gamma`
            each step).
        scale_fn: In place of `mode`, the share of the full height.
        scale_mode: What `scale_fn` is given: the number of the "cycle", from 1, or that of the "iterations".
    """

    def __init__(
        self,
        optimizer: Optimizer,
        base_lr: _PerGroup,
        max_lr: _PerGroup,
        step_size_up: int = 2000,
        step_size_down: int | None = None,
        mode: str = "triangular",
        gamma: float = 1.0,
        scale_fn: Callable[[float], float] | None = None,
        scale_mode: str = "cycle",
        cycle_momentum: bool = True,
        base_momentum: _PerGroup = 0.8,
        max_momentum: _PerGroup = 0.9,
        last_epoch: int = -1,
    ) -> None:
        self._attach(optimizer)
        if scale_fn is None:
            modes = "triangular", "triangular2", "exp_range"
            self._expect(mode in modes, f"a mode among {modes}, or a scale_fn", mode)
            scale_mode = "iterations" if mode == "exp_range" else "cycle"
        self._expect(step_size_up > 0, "a positive step_size_up", step_size_up)
        self.mode, self.gamma, self._scale_fn_custom, self.scale_mode = mode, gamma, scale_fn, scale_mode
        self.total_size = float(step_size_up + (step_size_up if step_size_down is None else step_size_down))
        self.step_ratio = step_size_up / self.total_size
        base_lrs, self.max_lrs = self._for_each_group("base_lr", base_lr), self._for_each_group("max_lr", max_lr)
        if bounds := self._momentum_bounds(cycle_momentum, base_momentum, max_momentum):
            self.base_momentums, self.max_momentums = bounds["base_momentum"], bounds["max_momentum"]
        if last_epoch == -1:
            self._write(base_lrs)
            self._set_options(bounds)
        super().__init__(optimizer, last_epoch)
        self.base_lrs = base_lrs

    def scale_fn(self, x: float) -> float:
        if self._scale_fn_custom is not None:
            return self._scale_fn_custom(x)
        return float(self.gamma**x if self.mode == "exp_range" else 0.5 ** (x - 1) if self.mode == "triangular2" else 1)

    def get_lr(self) -> list[float]:
        finished, phase = divmod(self.last_epoch / self.total_size, 1)
        height = phase / self.step_ratio if phase <= self.step_ratio else (1 - phase) / (1 - self.step_ratio)
        height *= self.scale_fn(int(finished) + 1 if self.scale_mode == "cycle" else self.last_epoch)
        if self.cycle_momentum:
            for group, low, high in zip(
                self.optimizer.param_groups, self.base_momentums, self.max_momentums, strict=True
            ):
                self._set_momentum(group, high - (high - low) * height)
        return [low + (high - low) * height for low, high in zip(self.base_lrs, self.max_lrs, strict=True)]

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"_scale_fn_custom": function_state(self._scale_fn_custom)}

    def _load_attributes(self, state_dict: dict[str, Any]) -> None:
        if state := state_dict["_scale_fn_custom"]:
            vars(self._scale_fn_custom).update(state)
        super()._load_attributes(state_dict | {"_scale_fn_custom": self._scale_fn_custom})


class OneCycleLR(_WithMomentum):
    """Rises once to `max_lr`, and then falls far below where it began. Step it after every batch.

    Args:
        total_steps: The length of the cycle. By default, `epochs * steps_per_epoch`.
        pct_start: The share of the steps in which the rate rises.
        anneal_strategy: "cos" or "linear".
        div_factor: `max_lr` over the first rate.
        final_div_factor: The first rate over the last.
        three_phase: Whether to fall back to the first rate as quickly as it rose, before going lower.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        max_lr: _PerGroup,
        total_steps: int | None = None,
        epochs: int | None = None,
        steps_per_epoch: int | None = None,
        pct_start: float = 0.3,
        anneal_strategy: str = "cos",
        cycle_momentum: bool = True,
        base_momentum: _PerGroup = 0.85,
        max_momentum: _PerGroup = 0.95,
        div_factor: float = 25.0,
        final_div_factor: float = 1e4,
        three_phase: bool = False,
        last_epoch: int = -1,
    ) -> None:
        self._attach(optimizer)
        counts: list[Any] = [epochs, steps_per_epoch] if total_steps is None else [total_steps]
        are_counts = all(isinstance(count, int) and count > 0 for count in counts)
        self._expect(are_counts, "positive ints as total_steps, or as epochs and steps_per_epoch", counts)
        self._expect(0 <= pct_start <= 1, "a pct_start in [0, 1]", pct_start)
        self._expect(anneal_strategy in ("cos", "linear"), "'cos' or 'linear' as anneal_strategy", anneal_strategy)
        self.total_steps, self._anneal_func_type = math.prod(counts), anneal_strategy

        # The corners of the schedule: a step, and the options of a group that hold its rate and momentum there.
        peak = float(pct_start * self.total_steps) - 1
        corners = [(0, "initial_lr", "max_momentum"), (peak, "max_lr", "base_momentum")]
        corners += [(2 * peak, "initial_lr", "max_momentum")] if three_phase else []
        corners += [(self.total_steps - 1, "min_lr", "max_momentum")]
        self._schedule_phases: list[dict[str, Any]] = [
            {
                "end_step": end[0],
                "start_lr": start[1],
                "end_lr": end[1],
                "start_momentum": start[2],
                "end_momentum": end[2],
            }
            for start, end in pairwise(corners)
        ]
        highest = self._for_each_group("max_lr", max_lr)
        bounds = self._momentum_bounds(cycle_momentum, base_momentum, max_momentum)
        if last_epoch == -1:
            first = [rate / div_factor for rate in highest]
            last = [rate / final_div_factor for rate in first]
            self._set_options({"initial_lr": first, "max_lr": highest, "min_lr": last} | bounds)
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        step, phases = self.last_epoch, self._schedule_phases
        self._expect(step <= self.total_steps, f"at most {self.total_steps} steps", step)
        number = sum(step > phase["end_step"] for phase in phases[:-1])
        phase, start = phases[number], phases[number - 1]["end_step"] if number else 0
        progress = (step - start) / (phase["end_step"] - start) if phase["end_step"] != start else 1
        left = _half_cosine(progress) if self._anneal_func_type == "cos" else 1 - progress

        def blend(group: dict[str, float], what: str) -> float:
            first, last = group[phase[f"start_{what}"]], group[phase[f"end_{what}"]]
            return last + (first - last) * left

        if self.cycle_momentum:
            for group in self.optimizer.param_groups:
                self._set_momentum(group, blend(group, "momentum"))
        return [blend(group, "lr") for group in self.optimizer.param_groups]

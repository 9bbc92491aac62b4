"""A schedule that follows a metric."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import SupportsFloat

from rtensor.optim._optimizer import Optimizer
from rtensor.optim.lr_scheduler._base import LRScheduler


class ReduceLROnPlateau(LRScheduler):
    """Multiplies the rate by `factor` when a metric has not improved for more than `patience` epochs.

    Args:
        mode: "min" if a lower metric is better, or "max".
        threshold: The least change that counts as an improvement.
        threshold_mode: "rel" if that is a share of the best value, or "abs".
        cooldown: How many epochs after a reduction are not counted.
        min_lr: The lowest rate, for all groups or for each.
        eps: A smaller reduction is not made.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: float | Sequence[float] = 0,
        eps: float = 1e-8,
    ) -> None:
        self._attach(optimizer)
        self._expect(factor < 1, "a factor below 1", factor)
        self._expect(mode in ("min", "max"), "'min' or 'max' as mode", mode)
        self._expect(threshold_mode in ("rel", "abs"), "'rel' or 'abs' as threshold_mode", threshold_mode)
        self.mode, self.factor, self.patience, self.cooldown, self.eps = mode, factor, patience, cooldown, eps
        self.threshold, self.threshold_mode = threshold, threshold_mode
        self.min_lrs = self._for_each_group("min_lr", min_lr)
        self.default_min_lr = None if isinstance(min_lr, list | tuple) else min_lr
        self.best = self.mode_worse = math.inf if mode == "min" else -math.inf
        self.last_epoch = self.cooldown_counter = self.num_bad_epochs = 0
        self._last_lr = self._read()

    @property
    def in_cooldown(self) -> bool:
        return self.cooldown_counter > 0

    def _improves(self, value: float) -> bool:
        margin = -self.threshold if self.mode == "min" else self.threshold
        if self.threshold_mode == "rel" and math.isfinite(self.best):
            margin *= abs(self.best)
        bar = self.best + margin
        return value < bar if self.mode == "min" else value > bar

    def _reduce(self) -> None:
        if len(self.min_lrs) != len(self.optimizer.param_groups):  # a group was added
            floor = self.min_lrs if self.default_min_lr is None else self.default_min_lr
            self.min_lrs = self._for_each_group("min_lr", floor)
        rates = list(map(float, self._read()))
        lowered = [max(rate * self.factor, floor) for rate, floor in zip(rates, self.min_lrs, strict=True)]
        self._write([new if old - new > self.eps else old for old, new in zip(rates, lowered, strict=True)])

    def step(self, metrics: SupportsFloat, epoch: int | None = None) -> None:  # type: ignore[override]
        """Take note of this epoch's metric."""
        value = float(metrics)
        self._note_step()
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        self.best, self.num_bad_epochs = (value, 0) if self._improves(value) else (self.best, self.num_bad_epochs + 1)
        if self.in_cooldown:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown_counter - 1, 0
        if self.num_bad_epochs > self.patience:
            self._reduce()
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
        self._last_lr = self._read()

"""Schedules that multiply the learning rate by a factor."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from rtensor.optim._optimizer import Optimizer
from rtensor.optim.lr_scheduler._base import LRScheduler, function_state

_Factor = Callable[[int], float]


class _OfFunctions(LRScheduler):
    def __init__(self, optimizer: Optimizer, lr_lambda: _Factor | Sequence[_Factor], last_epoch: int = -1) -> None:
        self._attach(optimizer)
        self.lr_lambdas: list[_Factor] = self._for_each_group("lr_lambda", lr_lambda)
        if not all(map(callable, self.lr_lambdas)):
            raise TypeError(f"{type(self).__name__}: expected functions as lr_lambda, got {lr_lambda!r}")
        super().__init__(optimizer, last_epoch)

    def _scaled(self, rates: list[float]) -> list[float]:
        return [rate * factor(self.last_epoch) for rate, factor in zip(rates, self.lr_lambdas, strict=True)]

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"lr_lambdas": list(map(function_state, self.lr_lambdas))}

    def _load_attributes(self, state_dict: dict[str, Any]) -> None:
        for function, state in zip(self.lr_lambdas, state_dict["lr_lambdas"], strict=True):
            if state:
                vars(function).update(state)
        super()._load_attributes(state_dict | {"lr_lambdas": self.lr_lambdas})


class LambdaLR(_OfFunctions):
    """The initial rate times `lr_lambda(epoch)`. Each group may have a function of its own."""

    def get_lr(self) -> list[float]:
        return self._scaled(self.base_lrs)


class MultiplicativeLR(_OfFunctions):
    """The last rate times `lr_lambda(epoch)`. Each group may have a function of its own."""

    def get_lr(self) -> list[float]:
        if self._is_resuming:
            return self._resumed_lr(self._rates_at)
        return self._read() if self._is_initial else self._scaled(self._read())

    def _rates_at(self, epoch: int) -> list[float]:
        pairs = zip(self.base_lrs, self.lr_lambdas, strict=True)
        return [rate * math.prod(map(factor, range(1, epoch + 1))) for rate, factor in pairs]


class _Scaling(LRScheduler):
    """Changes the current rate by a ratio, so that other schedulers and the user may change it too."""

    def _factor(self, epoch: int) -> float:
        """The rate at `epoch`, over the initial one."""
        raise NotImplementedError

    def _ratio(self, epoch: int) -> float:
        """The rate at `epoch`, over the one before."""
        if epoch == 0:
            return self._factor(0)
        now, before = self._factor(epoch), self._factor(epoch - 1)
        return 1 if now == before else now / before

    def get_lr(self) -> list[float]:
        if self._is_resuming:
            return self._resumed_lr(self._rates_at)
        return [rate * self._ratio(self.last_epoch) for rate in self._read()]

    def _rates_at(self, epoch: int) -> list[float]:
        return [rate * self._factor(epoch) for rate in self.base_lrs]

    def _get_closed_form_lr(self) -> list[float]:
        return self._rates_at(self.last_epoch)


class StepLR(_Scaling):
    """Multiplies the rate by `gamma` every `step_size` epochs."""

    def __init__(self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1) -> None:
        self._expect(step_size > 0, "a positive step_size", step_size)
        self.step_size, self.gamma = step_size, gamma
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        return self.gamma ** (epoch // self.step_size)

    def _ratio(self, epoch: int) -> float:
        return self.gamma if epoch and epoch % self.step_size == 0 else 1


class MultiStepLR(_Scaling):
    """Multiplies the rate by `gamma` at each of `milestones`."""

    def __init__(
        self, optimizer: Optimizer, milestones: Iterable[int], gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        self.milestones, self.gamma = Counter(milestones), gamma
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        return self.gamma ** sum(milestone <= epoch for milestone in self.milestones.elements())

    def _ratio(self, epoch: int) -> float:
        return self.gamma ** self.milestones[epoch]


class ExponentialLR(_Scaling):
    """Multiplies the rate by `gamma` every epoch."""

    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        return self.gamma**epoch

    def _ratio(self, epoch: int) -> float:
        return 1 if self._is_initial else self.gamma


class ConstantLR(_Scaling):
    """Multiplies the rate by `factor` for the first `total_iters` epochs."""

    def __init__(self, optimizer: Optimizer, factor: float = 1 / 3, total_iters: int = 5, last_epoch: int = -1) -> None:
        self._expect(0 <= factor <= 1, "a factor in [0, 1]", factor)
        self.factor, self.total_iters = factor, total_iters
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        return self.factor if epoch < self.total_iters else 1

    def _ratio(self, epoch: int) -> float:
        return 1 / self.factor if epoch == self.total_iters > 0 else super()._ratio(epoch)


class LinearLR(_Scaling):
    """Multiplies the rate by a factor that goes evenly from `start_factor` to `end_factor` in `total_iters` epochs."""

    def __init__(
        self,
        optimizer: Optimizer,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        self._expect(0 < start_factor <= 1, "a start_factor in (0, 1]", start_factor)
        self._expect(0 <= end_factor <= 1, "an end_factor in [0, 1]", end_factor)
        self.start_factor, self.end_factor, self.total_iters = start_factor, end_factor, total_iters
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        return self.start_factor + (self.end_factor - self.start_factor) * _progress(epoch, self.total_iters)


class PolynomialLR(_Scaling):
    """Takes the rate to zero in `total_iters` epochs, as a power of the share that is left."""

    def __init__(self, optimizer: Optimizer, total_iters: int = 5, power: float = 1.0, last_epoch: int = -1) -> None:
        self.total_iters, self.power = total_iters, power
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        return float((1 - _progress(epoch, self.total_iters)) ** self.power)


def _progress(epoch: int, total: int) -> float:
    return min(epoch / total, 1) if total > 0 else 0

"""Schedules of learning rates. Call a scheduler's `step` after the optimiser's.

Attributes have PyTorch's names, as they are the state.
"""

from __future__ import annotations

import copy
import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import pairwise
from types import FunctionType
from typing import Any, SupportsFloat

from rtensor import Tensor, _migration
from rtensor.optim._resumption import Resumption
from rtensor.optim.optimizer import Optimizer

__all__ = [
    "ChainedScheduler",
    "ConstantLR",
    "CosineAnnealingLR",
    "CosineAnnealingWarmRestarts",
    "CyclicLR",
    "ExponentialLR",
    "LRScheduler",
    "LambdaLR",
    "LinearLR",
    "MultiStepLR",
    "MultiplicativeLR",
    "OneCycleLR",
    "PolynomialLR",
    "ReduceLROnPlateau",
    "SequentialLR",
    "StepLR",
]


# The options of a group that the constructor of a scheduler may set.
_SCHEDULED = ("lr", "initial_lr", "max_lr", "min_lr", "momentum", "betas", "base_momentum", "max_momentum")


def _function_state(function: object) -> dict[str, Any] | None:
    """A function is not saved, but the attributes of a callable object are."""
    return None if isinstance(function, FunctionType) or not hasattr(function, "__dict__") else dict(vars(function))


def _snapshot(value: Any) -> Any:
    return value.clone() if isinstance(value, Tensor) else value


def _resumed_rate(found: Any, initial: float, before: float, now: float) -> Any:
    """The rate to resume with, where the schedule goes from `before` to `now` and the optimiser holds `found`.

    The optimiser may be new, or saved just before the scheduler's step. Otherwise its rate is already this epoch's,
    with any change that the user made.
    """
    is_current, *is_behind = (math.isclose(found, rate, rel_tol=1e-6) for rate in (now, before, initial))
    return now if any(is_behind) and not is_current else found


def _enable_get_lr_call(o: LRScheduler) -> AbstractContextManager[LRScheduler]:
    """Subclasses with a `step` of their own call `get_lr` within this."""
    return nullcontext(o)


class LRScheduler:
    """Sets the learning rate of each of an optimiser's groups. Subclasses define `get_lr`.

    To resume, construct and load the optimiser and the scheduler in any order, or load the optimiser and then give
    `last_epoch`.

    Args:
        last_epoch: -1 to begin, or the last epoch that was finished, counted from 0.
    """

    _is_initial = False
    # Subclasses written for PyTorch warn unless this is true. Here `get_lr` may be called at any time.
    _get_lr_called_within_step = True

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        self._attach(optimizer)
        for group in optimizer.param_groups:
            if last_epoch == -1:
                group.setdefault("initial_lr", copy.deepcopy(group["lr"]))
            elif "initial_lr" not in group:
                raise KeyError(f"{type(self).__name__}: expected 'initial_lr' in each group to resume, got none")
        self.base_lrs: list[float] = self._read("initial_lr")
        self.last_epoch = last_epoch
        self._initial_step()

    def _attach(self, optimizer: Optimizer) -> None:
        if not isinstance(optimizer, Optimizer):
            raise TypeError(f"{type(self).__name__}: expected an Optimizer, got {type(optimizer).__name__}")
        self.optimizer = optimizer
        if self._resumption.options is None:
            self._resumption.options = [
                {name: _snapshot(group[name]) for name in _SCHEDULED if name in group}
                for group in optimizer.param_groups
            ]

    @property
    def _resumption(self) -> Resumption:
        self.optimizer._resumption = self.optimizer._resumption or Resumption()
        return self.optimizer._resumption

    def _note_step(self) -> None:
        if not self._is_initial:
            self.optimizer._resumption = None

    def _expect(self, holds: bool, expected: str, got: object) -> None:
        if not holds:
            raise ValueError(f"{type(self).__name__}: expected {expected}, got {got!r}")

    def _for_each_group(self, name: str, value: Any) -> list[Any]:
        count = len(self.optimizer.param_groups)
        values = list(value) if isinstance(value, list | tuple) else [value] * count
        self._expect(len(values) == count, f"one {name}, or one for each of {count} groups", len(values))
        return values

    def _read(self, option: str = "lr") -> list[Any]:
        return [_snapshot(group[option]) for group in self.optimizer.param_groups]

    def _set_rates(self, rates: Sequence[float]) -> None:
        filled = set()
        for group, rate in zip(self.optimizer.param_groups, rates, strict=True):
            if isinstance(held := group["lr"], Tensor):
                group["lr"] = (held.clone() if id(held) in filled else held).fill_(float(rate))  # groups may share one
                filled.add(id(held))
            else:
                group["lr"] = _snapshot(rate)

    def _write(self, rates: Sequence[float]) -> None:
        self._set_rates(rates)
        self._last_lr = self._read()

    @property
    def _is_resuming(self) -> bool:
        """Whether the constructor, given a `last_epoch`, is taking its step."""
        return self._is_initial and self.last_epoch > 0

    def _resumed_lr(self, rates_at: Callable[[int], list[float]]) -> list[float]:
        """The first rates of a resumed schedule that scales the current rate, perhaps along with other schedules."""
        record, bases = self._resumption, list(map(float, self.base_lrs))
        if record.rates is None or len(record.rates) != len(bases):
            record.rates, record.factors = self._read(), {}
        record.factors[id(self)] = [
            (float(before) / base, float(now) / base) if base else (1, 1)
            for base, before, now in zip(bases, rates_at(self.last_epoch - 1), rates_at(self.last_epoch), strict=True)
        ]
        return [
            _resumed_rate(found, base, *(base * math.prod(column) for column in zip(*factors, strict=True)))
            for found, base, *factors in zip(record.rates, bases, *record.factors.values(), strict=True)
        ]

    def _initial_step(self) -> None:
        self._step_count, self._is_initial = 0, True
        self.step()
        self._is_initial = False

    def _rewind(self, is_complete: bool) -> None:
        """Take back the step that the constructor took, or every step."""
        self.last_epoch = -1 if is_complete else self.last_epoch - 1

    def _jump(self, epoch: int) -> None:
        self.last_epoch = epoch
        self._write(self._get_closed_form_lr())

    def _get_closed_form_lr(self) -> list[float]:
        """The rates at `last_epoch`, whatever they were before."""
        return self.get_lr()

    def get_lr(self) -> list[float]:
        """The rates that `step` is about to set. It has already advanced `last_epoch`."""
        raise NotImplementedError(f"{type(self).__name__} must define get_lr")

    def get_last_lr(self) -> list[float]:
        """The rate of each group, as the last step left it."""
        return self._last_lr

    def step(self, epoch: int | None = None) -> None:
        """Set the rates of the next epoch, or of the one given."""
        self._note_step()
        self._step_count += 1
        if epoch is not None:
            return self._jump(epoch)
        self.last_epoch += 1
        self._write(self.get_lr())

    def state_dict(self) -> dict[str, Any]:
        """Every attribute but the optimiser."""
        return {name: value for name, value in vars(self).items() if name != "optimizer"}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Take over what `state_dict()` returned, and give the optimiser the rates of that moment."""
        position = self._schedule_position()
        self._load_attributes(state_dict)
        if self._schedule_position() == position:
            return
        record, groups = self._resumption, self.optimizer.param_groups
        if record.is_loaded:  # only constructors can have disturbed it
            for group, options in zip(groups, record.options or (), strict=False):
                held = group["lr"]
                group.update(options)
                if isinstance(held, Tensor):
                    group["lr"] = held.fill_(float(options["lr"]))
            record.options = None
        elif len(state_dict.get("_last_lr", ())) == len(groups):
            self._set_other_options()
            self._set_rates(self._last_lr)

    def _load_attributes(self, state_dict: dict[str, Any]) -> None:
        vars(self).update(state_dict)

    def _schedule_position(self) -> list[Any]:
        """How far the schedule has come."""
        return [getattr(self, "last_epoch", None), *map(float, getattr(self, "_last_lr", ()))]

    def _set_other_options(self) -> None:
        """Set again whatever the last step set besides the rates."""


class _Composite(LRScheduler):
    def _hold(self, optimizer: Optimizer | None, schedulers: Sequence[LRScheduler]) -> None:
        self._expect(len(schedulers) > 0, "at least one scheduler", schedulers)
        for scheduler in schedulers:
            if not isinstance(scheduler, LRScheduler):
                raise TypeError(f"{type(self).__name__}: expected schedulers, got {type(scheduler).__name__}")
        self._attach(optimizer or schedulers[0].optimizer)
        for scheduler in schedulers:
            kind = type(scheduler).__name__
            self._expect(not hasattr(scheduler, "num_bad_epochs"), "schedulers that step without a metric", kind)
            self._expect(scheduler.optimizer is self.optimizer, "schedulers of one optimiser", kind)
        self._schedulers = list(schedulers)

    def _rewind(self, is_complete: bool) -> None:
        for scheduler in self._schedulers:
            scheduler._rewind(is_complete)

    def _schedule_position(self) -> list[Any]:
        return [*super()._schedule_position(), *(scheduler._schedule_position() for scheduler in self._schedulers)]

    def _set_other_options(self) -> None:
        for scheduler in sorted(self._schedulers, key=lambda each: getattr(each, "last_epoch", 0) >= 0):  # begun last
            scheduler._set_other_options()

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"_schedulers": [scheduler.state_dict() for scheduler in self._schedulers]}

    def _load_attributes(self, state_dict: dict[str, Any]) -> None:
        states, count = state_dict["_schedulers"], len(self._schedulers)
        self._expect(len(states) == count, f"the states of {count} schedulers", len(states))
        for scheduler, state in zip(self._schedulers, states, strict=True):
            scheduler.load_state_dict(state)
        super()._load_attributes(state_dict | {"_schedulers": self._schedulers})


class SequentialLR(_Composite):
    """Follows one scheduler at a time, and starts the next one at each of `milestones`."""

    def __init__(
        self, optimizer: Optimizer, schedulers: Sequence[LRScheduler], milestones: Sequence[int], last_epoch: int = -1
    ) -> None:
        self._hold(optimizer, schedulers)
        self._expect(len(milestones) == len(schedulers) - 1, f"{len(schedulers) - 1} milestones", milestones)
        self._expect(list(milestones) == sorted(milestones), "milestones in increasing order", milestones)
        self._milestones = list(milestones)
        record = self._resumption
        record.rates = None
        self._write(self._read("initial_lr"))
        self._rewind(is_complete=last_epoch >= 0)
        self._initial_step()
        if last_epoch >= 0:
            self._replay(last_epoch, [options["lr"] for options in record.options or ()])
            optimizer._resumption = record

    def _replay(self, last_epoch: int, found: list[Any]) -> None:
        """Take every step again, since a stage may depend on the rates that it was left."""
        for _ in range(last_epoch):
            self.step()
        before = self._read()
        self.step()
        if len(found) == len(before):
            self._write(list(map(_resumed_rate, found, self._read("initial_lr"), before, self._read())))

    def _initial_step(self) -> None:
        self.last_epoch = 0
        self._schedulers[bisect_right(self._milestones, 0)]._initial_step()
        self._last_lr = self._read()

    def _jump(self, epoch: int) -> None:
        self.last_epoch, stage = epoch, bisect_right(self._milestones, epoch)
        self._schedulers[stage]._jump(epoch - [0, *self._milestones][stage])
        self._last_lr = self._read()

    def step(self) -> None:  # type: ignore[override]
        self._note_step()
        self.last_epoch += 1
        if self.last_epoch in self._milestones:
            return self._jump(self.last_epoch)
        self._schedulers[bisect_right(self._milestones, self.last_epoch)].step()
        self._last_lr = self._read()


class ChainedScheduler(_Composite):
    """Steps all of its schedulers, so that their effects multiply."""

    def __init__(self, schedulers: Sequence[LRScheduler], optimizer: Optimizer | None = None) -> None:
        self._hold(optimizer, schedulers)
        self._last_lr = self._read()

    def _initial_step(self) -> None:
        for scheduler in self._schedulers:
            scheduler._initial_step()
        self._last_lr = self._read()

    def _jump(self, epoch: int) -> None:
        self._write(self._read("initial_lr"))
        self._initial_step()
        for _ in range(epoch):
            self.step()

    def step(self) -> None:  # type: ignore[override]
        for scheduler in self._schedulers:
            scheduler.step()
        self._last_lr = self._read()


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
        return super().state_dict() | {"lr_lambdas": list(map(_function_state, self.lr_lambdas))}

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
        """The share of the full amplitude at a cycle or a step, as `scale_mode` says."""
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
        return super().state_dict() | {"_scale_fn_custom": _function_state(self._scale_fn_custom)}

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
        self.mode_worse = math.inf if mode == "min" else -math.inf
        self.last_epoch, self._last_lr = 0, self._read()
        self._reset()

    def _reset(self) -> None:
        self.best, self.cooldown_counter, self.num_bad_epochs = self.mode_worse, 0, 0

    @property
    def in_cooldown(self) -> bool:
        """Whether epochs are still being ignored after a reduction."""
        return self.cooldown_counter > 0

    # Subclasses replace these two, by PyTorch's names.
    def _is_better(self, a: float, best: float) -> bool:
        margin = -self.threshold if self.mode == "min" else self.threshold
        if self.threshold_mode == "rel" and math.isfinite(best):
            margin *= abs(best)
        return a < best + margin if self.mode == "min" else a > best + margin

    def _reduce_lr(self, epoch: int) -> None:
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
        improves = self._is_better(value, self.best)
        self.best, self.num_bad_epochs = (value, 0) if improves else (self.best, self.num_bad_epochs + 1)
        if self.in_cooldown:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown_counter - 1, 0
        if self.num_bad_epochs > self.patience:
            self._reduce_lr(self.last_epoch)
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
        self._last_lr = self._read()


# The name that subclasses written before PyTorch 2 use.
_LRScheduler = LRScheduler

_migration.keep_old_paths()

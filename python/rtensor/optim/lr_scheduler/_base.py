"""The base class of schedulers, and those made of others. Attributes have PyTorch's names, as they are the state."""

from __future__ import annotations

import copy
import math
from bisect import bisect_right
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any

from rtensor import Tensor
from rtensor.optim._optimizer import Optimizer
from rtensor.optim._resumption import Resumption

# The options of a group that the constructor of a scheduler may set.
_SCHEDULED = ("lr", "initial_lr", "max_lr", "min_lr", "momentum", "betas", "base_momentum", "max_momentum")


def function_state(function: object) -> dict[str, Any] | None:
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


class LRScheduler:
    """Sets the learning rate of each of an optimiser's groups. Subclasses define `get_lr`.

    To resume, construct and load the optimiser and the scheduler in any order, or load the optimiser and then give
    `last_epoch`.

    Args:
        last_epoch: -1 to begin, or the last epoch that was finished, counted from 0.
    """

    _is_initial = False

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        self._attach(optimizer)
        for group in optimizer.param_groups:
            if last_epoch == -1:
                group.setdefault("initial_lr", copy.deepcopy(group["lr"]))
            elif "initial_lr" not in group:
                raise KeyError(f"{type(self).__name__}: expected 'initial_lr' in each group to resume, got none")
        self.base_lrs: list[float] = self._read("initial_lr")
        self.last_epoch = last_epoch
        self._begin()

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

    def _begin(self) -> None:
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
        self._begin()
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

    def _begin(self) -> None:
        self.last_epoch = 0
        self._schedulers[bisect_right(self._milestones, 0)]._begin()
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

    def _begin(self) -> None:
        for scheduler in self._schedulers:
            scheduler._begin()
        self._last_lr = self._read()

    def _jump(self, epoch: int) -> None:
        self._write(self._read("initial_lr"))
        self._begin()
        for _ in range(epoch):
            self.step()

    def step(self) -> None:  # type: ignore[override]
        for scheduler in self._schedulers:
            scheduler.step()
        self._last_lr = self._read()

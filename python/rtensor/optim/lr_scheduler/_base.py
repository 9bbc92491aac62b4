"""The base class of schedulers, and those made of others. Attributes have PyTorch's names, as they are the state."""

from __future__ import annotations

import copy
from bisect import bisect_right
from collections.abc import Sequence
from types import FunctionType
from typing import Any

from rtensor import Tensor
from rtensor.optim._optimizer import Optimizer


def function_state(function: object) -> dict[str, Any] | None:
    """A function is not saved, but the attributes of a callable object are."""
    return None if isinstance(function, FunctionType) or not hasattr(function, "__dict__") else dict(vars(function))


class LRScheduler:
    """Sets the learning rate of each of an optimiser's groups. Subclasses define `get_lr`.

    Args:
        last_epoch: -1 to begin, or the number of the last step taken, to resume with an optimiser that was restored.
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

    def _expect(self, holds: bool, expected: str, got: object) -> None:
        if not holds:
            raise ValueError(f"{type(self).__name__}: expected {expected}, got {got!r}")

    def _for_each_group(self, name: str, value: Any) -> list[Any]:
        count = len(self.optimizer.param_groups)
        values = list(value) if isinstance(value, list | tuple) else [value] * count
        self._expect(len(values) == count, f"one {name}, or one for each of {count} groups", len(values))
        return values

    def _read(self, option: str = "lr") -> list[Any]:
        values = (group[option] for group in self.optimizer.param_groups)
        return [value.clone() if isinstance(value, Tensor) else value for value in values]

    def _write(self, rates: Sequence[float]) -> None:
        for group, rate in zip(self.optimizer.param_groups, rates, strict=True):
            group["lr"] = group["lr"].fill_(float(rate)) if isinstance(group["lr"], Tensor) else rate
        self._last_lr = self._read()

    def _begin(self) -> None:
        self._step_count, self._is_initial = 0, True
        self.step()
        self._is_initial = False

    def _rewind(self) -> None:
        """Take back the step that the constructor took."""
        self.last_epoch -= 1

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
        self._step_count += 1
        if epoch is not None:
            return self._jump(epoch)
        self.last_epoch += 1
        self._write(self.get_lr())

    def state_dict(self) -> dict[str, Any]:
        """Every attribute but the optimiser."""
        return {name: value for name, value in vars(self).items() if name != "optimizer"}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Take over what `state_dict()` returned. The rates themselves are part of the optimiser's state."""
        vars(self).update(state_dict)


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

    def _rewind(self) -> None:
        for scheduler in self._schedulers:
            scheduler._rewind()

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"_schedulers": [scheduler.state_dict() for scheduler in self._schedulers]}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        states, count = state_dict["_schedulers"], len(self._schedulers)
        self._expect(len(states) == count, f"the states of {count} schedulers", len(states))
        for scheduler, state in zip(self._schedulers, states, strict=True):
            scheduler.load_state_dict(state)
        super().load_state_dict(state_dict | {"_schedulers": self._schedulers})


class SequentialLR(_Composite):
    """Follows one scheduler at a time, and starts the next one at each of `milestones`."""

    def __init__(
        self, optimizer: Optimizer, schedulers: Sequence[LRScheduler], milestones: Sequence[int], last_epoch: int = -1
    ) -> None:
        self._hold(optimizer, schedulers)
        self._expect(len(milestones) == len(schedulers) - 1, f"{len(schedulers) - 1} milestones", milestones)
        self._milestones, self.last_epoch = list(milestones), last_epoch + 1
        self._write(self._read("initial_lr"))
        self._rewind()
        self._begin()

    def _begin(self) -> None:
        self._schedulers[bisect_right(self._milestones, 0)]._begin()
        self._last_lr = self._read()

    def _jump(self, epoch: int) -> None:
        self.last_epoch, stage = epoch, bisect_right(self._milestones, epoch)
        self._schedulers[stage]._jump(epoch - [0, *self._milestones][stage])
        self._last_lr = self._read()

    def step(self) -> None:  # type: ignore[override]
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

"""Training on when some ranks have run out of batches."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import rtensor
from rtensor import distributed
from rtensor.distributed import ProcessGroup, _groups

__all__ = ["Join", "JoinHook", "Joinable"]

_FINISHED = -1


class JoinHook:
    """What a rank that has finished does on behalf of a `Joinable`."""

    def main_hook(self) -> None:
        """Make the collectives that the other ranks make after a `Join.notify_join_context`."""

    def post_hook(self, is_last_joiner: bool) -> None:
        """Called once all have finished."""


class Joinable(ABC):
    """It calls `Join.notify_join_context(self)` before each round of collectives."""

    @abstractmethod
    def join_hook(self, **kwargs: Any) -> JoinHook:
        """Its hook, given the keywords of the `Join`."""

    @property
    @abstractmethod
    def join_device(self) -> rtensor.device:
        """The device of its tensors."""

    @property
    @abstractmethod
    def join_process_group(self) -> Any:
        """The group of its collectives."""


class Join:
    """A rank that reaches the end of this block keeps up its part in the others' collectives until all have.

    Args:
        joinables: Models of `DistributedDataParallel`, `ZeroRedundancyOptimizer`s and your own, all of one group.
        throw_on_early_termination: Instead, every rank raises RuntimeError once one has finished before another.
        kwargs: For each `join_hook`.

    Attributes:
        working: The places in the group of the ranks that took part in the latest round.
    """

    def __init__(
        self, joinables: Sequence[Any], enable: bool = True, throw_on_early_termination: bool = False, **kwargs: Any
    ) -> None:
        groups = {_groups.resolved("Join", joinable.join_process_group) for joinable in joinables}
        if len(groups) != 1:
            raise ValueError(f"Join: expected joinables of one process group, got {len(groups)} groups")
        self._group: ProcessGroup = groups.pop()
        self._joinables = list(joinables) if enable else []
        self._hooks = [joinable.join_hook(**kwargs) for joinable in self._joinables]
        self._throws, self._has_finished = throw_on_early_termination, False
        self.working: list[int] = []

    def __enter__(self) -> None:
        self._has_finished, self.working = False, list(range(self._group.size()))
        for joinable in self._joinables:
            joinable._join = self

    def __exit__(self, kind: type[BaseException] | None, *exception: object) -> None:
        self._has_finished = True
        try:
            if kind is None and self._joinables:
                while (turn := self._meet(_FINISHED)) != _FINISHED:
                    self._hooks[turn].main_hook()
                for hook in self._hooks:
                    hook.post_hook(self._group.rank() in self.working)
        finally:
            for joinable in self._joinables:
                joinable._join = None

    def _meet(self, own: int) -> int:
        """Says whose turn it is, on the ranks that are still working."""
        distributed.all_gather_object(turns := [own] * self._group.size(), own, self._group)
        if len(taken := set(turns) - {_FINISHED}) > 1:
            raise RuntimeError(f"Join: expected every rank to use the joinables in one order, got numbers {turns}")
        if taken and self._throws and _FINISHED in turns:
            raise RuntimeError(
                f"Join: expected inputs on every rank, but rank {turns.index(_FINISHED)} has exhausted its"
            )
        self.working = [place for place, turn in enumerate(turns) if turn != _FINISHED] or self.working
        return max(turns)

    @staticmethod
    def notify_join_context(joinable: Any) -> None:
        """Has the ranks that have finished run this joinable's `main_hook`. Outside a `Join` it does nothing."""
        if (join := getattr(joinable, "_join", None)) and not join._has_finished:
            join._meet([each is joinable for each in join._joinables].index(True))

"""A profiler that records chosen steps of a long job."""

from __future__ import annotations

import enum
import json
import os
import socket
import time
from collections.abc import Callable, Iterable
from typing import Any, Self

import rtensor
from rtensor.autograd import profiler as recording
from rtensor.autograd.profiler_util import EventList, _write_trace

__all__ = [
    "ProfilerAction",
    "ProfilerActivity",
    "profile",
    "schedule",
    "supported_activities",
    "tensorboard_trace_handler",
]


class ProfilerActivity(enum.Enum):
    """What to measure. With `CUDA`, each operator waits for the GPU to finish, and that wait is its device time."""

    CPU = 0
    CUDA = 2


class ProfilerAction(enum.Enum):
    """What a schedule asks of a step. After `RECORD_AND_SAVE`, the trace is ready."""

    NONE = 0
    WARMUP = 1
    RECORD = 2
    RECORD_AND_SAVE = 3


_RECORDING = (ProfilerAction.RECORD, ProfilerAction.RECORD_AND_SAVE)


def supported_activities() -> set[ProfilerActivity]:
    """Those that this machine has."""
    return set(ProfilerActivity) if rtensor.cuda.is_available() else {ProfilerActivity.CPU}


def schedule(
    *, wait: int, warmup: int, active: int, repeat: int = 0, skip_first: int = 0, skip_first_wait: int = 0
) -> Callable[[int], ProfilerAction]:
    """After `skip_first` steps, cycles that `wait`, `warmup` and record `active` steps: `repeat` of them, or endless.

    With `skip_first_wait`, the first cycle does not wait.
    """
    if min(wait, warmup, repeat, skip_first, active - 1) < 0:
        counts = f"{wait=}, {warmup=}, {active=}, {repeat=}, {skip_first=}"
        raise ValueError(f"schedule: expected active of at least 1 and no negative count, got {counts}")

    def action(step: int) -> ProfilerAction:
        cycle, place = divmod(step - skip_first + (wait if skip_first_wait else 0), wait + warmup + active)
        if step < skip_first or 0 < repeat <= cycle or place < wait:
            return ProfilerAction.NONE
        if place < wait + warmup:
            return ProfilerAction.WARMUP
        return _RECORDING[place == wait + warmup + active - 1]

    return action


def _default_schedule_fn(step: int) -> ProfilerAction:
    return ProfilerAction.RECORD


def tensorboard_trace_handler(
    dir_name: str | os.PathLike[str], worker_name: str | None = None, use_gzip: bool = False
) -> Callable[[profile], None]:
    """An `on_trace_ready` that writes each trace to a new file in `dir_name`, named as TensorBoard expects."""

    def write(profiler: profile) -> None:
        os.makedirs(dir_name, exist_ok=True)
        name = f"{worker_name or f'{socket.gethostname()}_{os.getpid()}'}.{time.time_ns()}.pt.trace.json"
        profiler.export_chrome_trace(os.path.join(dir_name, f"{name}.gz" if use_gzip else name))

    return write


class profile:
    """Within it, or from `start` to `stop`, every thread's operators and backward nodes are recorded.

    Args:
        activities: By default `supported_activities()`. The host's times are always recorded.
        schedule: Gives the `ProfilerAction` of each step's number. By default every step is recorded.
        on_trace_ready: Called with this profiler at the end of each cycle of recording.
        record_shapes: Whether to keep the shapes of the arguments.
        profile_memory: Whether to count the bytes that are allocated and freed.
        with_stack: Whether to record the Python calls of the thread that starts it, which slows them.
        with_modules: Has no effect: in PyTorch it concerns only TorchScript.
        acc_events: Whether `events` and `key_averages` cover every cycle, not just the last.
    """

    def __init__(
        self,
        *,
        activities: Iterable[ProfilerActivity] | None = None,
        schedule: Callable[[int], ProfilerAction] | None = None,
        on_trace_ready: Callable[[profile], object] | None = None,
        record_shapes: bool = False,
        profile_memory: bool = False,
        with_stack: bool = False,
        with_flops: bool = False,
        with_modules: bool = False,
        acc_events: bool = False,
    ) -> None:
        recording._refuse_flops(with_flops)
        self.activities = set(activities or supported_activities())
        if not self.activities <= set(ProfilerActivity):
            raise TypeError(f"profile: expected members of ProfilerActivity, got {self.activities}")
        self.schedule, self.on_trace_ready, self.acc_events = schedule, on_trace_ready, acc_events
        self.record_shapes, self.profile_memory, self.step_num = record_shapes, profile_memory, 0
        self.with_stack = with_stack
        self.current_action = ProfilerAction.NONE
        self._running: recording.profile | None = None
        self._finished: list[recording.profile] = []
        self._label: recording.record_function | None = None
        self._metadata: dict[str, Any] = {}
        self._is_started = False

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def start(self) -> None:
        """Begin, as entering it does."""
        if self._is_started:
            raise RuntimeError("profile: expected a profiler that is not running, got one that is")
        self._begin_step()
        self._is_started = True

    def stop(self) -> None:
        """End, as leaving it does."""
        self._is_started = False
        self._end_label()
        self._end_cycle()

    def step(self) -> None:
        """Say that the next step begins."""
        self._end_label()
        self.step_num += 1
        if self.current_action is ProfilerAction.RECORD_AND_SAVE:
            self._end_cycle()
        if self._is_started:
            self._begin_step()

    def _begin_step(self) -> None:
        self.current_action = self.schedule(self.step_num) if self.schedule else ProfilerAction.RECORD
        if self.current_action not in _RECORDING:
            self._end_cycle()
            return
        if self._running is None:
            device = "cuda" if ProfilerActivity.CUDA in self.activities else None
            self._running = recording.profile(
                use_device=device,
                record_shapes=self.record_shapes,
                profile_memory=self.profile_memory,
                with_stack=self.with_stack,
            ).__enter__()
        if self.schedule:
            self._label = recording.record_function(f"ProfilerStep#{self.step_num}").__enter__()

    def _end_label(self) -> None:
        label, self._label = self._label, None
        if label is not None:
            label.__exit__()

    def _end_cycle(self) -> None:
        running, self._running = self._running, None
        if running is not None:
            running.__exit__()
            self._finished = [*self._finished, running] if self.acc_events else [running]
            if self.on_trace_ready:
                self.on_trace_ready(self)

    def _last_cycle(self) -> EventList:
        if not self._finished:
            raise RuntimeError("profile: expected a cycle of recording that has finished, got none")
        return self._finished[-1].function_events

    def events(self) -> EventList:
        """The `FunctionEvent`s of the last cycle, in the order that they began."""
        last = self._last_cycle()
        if len(self._finished) == 1:
            return last
        events = (event for cycle in self._finished for event in cycle.function_events)
        return EventList(events, profile_memory=last._has_memory, use_device=last._has_device)

    def key_averages(self, group_by_input_shape: bool = False, group_by_stack_n: int = 0) -> EventList:
        """The sums for each name; see `EventList.key_averages`."""
        return self.events().key_averages(group_by_input_shape, group_by_stack_n)

    def add_metadata(self, key: str, value: str) -> None:
        """Put a string in the trace, under `key`."""
        self._metadata[key] = value

    def add_metadata_json(self, key: str, value: str) -> None:
        """Put the value of some JSON in the trace, under `key`."""
        self._metadata[key] = json.loads(value)

    def export_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        """Write the last cycle as JSON for Perfetto or chrome://tracing, compressed if `path` ends in `.gz`."""
        _write_trace(self._metadata | self._last_cycle()._trace(), path)

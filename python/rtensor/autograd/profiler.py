"""Recording the time and memory of operators. `rtensor.profiler` adds schedules to this."""

from __future__ import annotations

import copy
import os
from contextlib import ContextDecorator
from typing import Any, Self

import rtensor
from rtensor import _C, _platform
from rtensor.autograd._call_tracer import CallTracer
from rtensor.autograd.profiler_util import EventList, FunctionEventAvg, _assemble

__all__ = ["EventList", "profile", "record_function"]


def _refuse_flops(with_flops: bool) -> None:
    if with_flops:
        raise NotImplementedError("profile: expected no with_flops, which is not supported; record_shapes gives sizes")


class profile:
    """Within it, every thread's operators, backward nodes and `record_function` blocks are recorded.

    Args:
        use_device: With "cuda", each operator waits for the GPU to finish, and that wait is its device time.
        record_shapes: Whether to keep the shapes of the arguments.
        profile_memory: Whether to count the bytes that are allocated and freed.
        with_stack: Whether to record the Python calls of the thread that starts it, which slows them.
        with_modules: Has no effect: in PyTorch it concerns only TorchScript.
        use_kineto: Has no effect.
    """

    def __init__(
        self,
        enabled: bool = True,
        *,
        use_cuda: bool = False,
        use_device: str | None = None,
        record_shapes: bool = False,
        with_flops: bool = False,
        profile_memory: bool = False,
        with_stack: bool = False,
        with_modules: bool = False,
        use_kineto: bool = False,
    ) -> None:
        _refuse_flops(with_flops)
        if use_device not in (None, "cpu", "cuda"):
            raise ValueError(f"profile: expected use_device to be 'cuda' or None, got {use_device!r}")
        self.enabled, self.record_shapes, self.profile_memory = enabled, record_shapes, profile_memory
        self._uses_gpu = (use_cuda or use_device == "cuda") and rtensor.cuda.is_available()
        self._events: EventList | None = None
        self.with_stack = with_stack
        self._tracer: CallTracer | None = None
        self._log: Any = None
        self._owner: int | None = None

    def __enter__(self) -> Self:
        if self.enabled:
            tracer = CallTracer() if self.with_stack else None
            if not _C._start_profiler(self.record_shapes, self.profile_memory, self._uses_gpu):
                raise RuntimeError("profile: expected no other profiler to be running, got one")
            self._events, self._log, self._owner, self._tracer = None, None, os.getpid(), tracer
            if tracer is not None:
                tracer.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._owner == os.getpid():
            if self._tracer is not None:
                self._tracer.stop()
            _C._stop_profiler()
            self._log, self._owner = _C._take_profile(), None

    @property
    def function_events(self) -> EventList:
        """The events, once it has finished."""
        if self._events is None:
            if self._log is None:
                raise RuntimeError("profile: expected a profiler that has finished, got one that has not")
            self._events = _assemble(*self._log, profile_memory=self.profile_memory, use_device=self._uses_gpu)
            self._log = None
        return self._events

    @property
    def self_cpu_time_total(self) -> float:
        """The microseconds that the events cover."""
        return self.function_events.self_cpu_time_total

    def key_averages(self, group_by_input_shape: bool = False, group_by_stack_n: int = 0) -> EventList:
        """The sums for each name; see `EventList.key_averages`."""
        return self.function_events.key_averages(group_by_input_shape, group_by_stack_n)

    def total_average(self) -> FunctionEventAvg:
        """The sums over all events."""
        return self.function_events.total_average()

    def table(self, *args: Any, **kwargs: Any) -> str:
        """The events as text; see `EventList.table`."""
        return self.function_events.table(*args, **kwargs)

    def export_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        """Write JSON for Perfetto or chrome://tracing."""
        self.function_events.export_chrome_trace(path)

    def __str__(self) -> str:
        return "<unfinished profile>" if self._events is None and self._log is None else self.table()


class record_function(ContextDecorator):
    """Labels a block or a function for the profiler. `args` is only kept as an attribute."""

    def __init__(self, name: str, args: str | None = None) -> None:
        self.name, self.args = name, args
        self._spans: list[_C._Span | None] = []

    def _recreate_cm(self) -> Self:
        """Threads may run a decorated function at once."""
        fresh = copy.copy(self)
        fresh._spans = []
        return fresh

    def __enter__(self) -> Self:
        self._spans.append(_C._Span(self.name) if _C._profiler_enabled() else None)
        return self

    def __exit__(self, *exception: object) -> None:
        if (span := self._spans.pop()) is not None:
            span.close()


# Nobody would read what a child, such as a loader's worker, went on to record.
_platform.at_fork(after_in_child=lambda: _C._stop_profiler())

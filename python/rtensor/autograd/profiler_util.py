"""What a profiler has recorded: events, their averages, and these as a table or a Chrome trace. Times are in µs."""

from __future__ import annotations

import json
import os
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

from rtensor.autograd import _call_tracer, _profile_table

__all__ = ["EventList", "FunctionEvent", "FunctionEventAvg", "Interval"]

_SUMS = (
    "count",
    "cpu_time_total",
    "self_cpu_time_total",
    "device_time_total",
    "self_device_time_total",
    "cpu_memory_usage",
    "self_cpu_memory_usage",
    "device_memory_usage",
    "self_device_memory_usage",
)
_OPERATOR, _BACKWARD, _LABEL = range(3)


class Interval(NamedTuple):
    """A `start` and an `end`."""

    start: float
    end: float

    def elapsed_us(self) -> float:
        """Its length."""
        return self.end - self.start


class _Totals:
    """A `self_` figure leaves out what nested events account for. Memory is bytes allocated less bytes freed."""

    key: str
    input_shapes: list[list[int]]
    stack: list[str]
    is_user_annotation = False
    count = cpu_memory_usage = self_cpu_memory_usage = device_memory_usage = self_device_memory_usage = 0
    cpu_time_total = self_cpu_time_total = device_time_total = self_device_time_total = 0.0

    @property
    def cpu_time(self) -> float:
        """The mean time of a call."""
        return self.cpu_time_total / max(self.count, 1)

    @property
    def device_time(self) -> float:
        """The mean time that a call waited for the GPU."""
        return self.device_time_total / max(self.count, 1)

    def __repr__(self) -> str:
        time = _profile_table.duration(self.cpu_time_total)
        return f"<{type(self).__name__} key={self.key} count={self.count} cpu_time_total={time}>"


class FunctionEvent(_Totals):
    """One operator, backward node or labelled block, with its `time_range`, `cpu_parent` and `cpu_children`."""

    def __init__(self, id: int, name: str, thread: int, time_range: Interval, input_shapes: list[list[int]]) -> None:
        self.id, self.name, self.key, self.thread, self.time_range = id, name, name, thread, time_range
        self.input_shapes, self.count, self.stack = input_shapes, 1, []
        self.cpu_time_total = self.self_cpu_time_total = time_range.elapsed_us()
        self.cpu_parent: FunctionEvent | None = None
        self.cpu_children: list[FunctionEvent] = []


class FunctionEventAvg(_Totals):
    """The sums over the events of one `key`."""

    def __init__(self, key: str = "", input_shapes: Sequence[list[int]] = (), stack: Sequence[str] = ()) -> None:
        self.key, self.input_shapes, self.stack = key, list(input_shapes), list(stack)

    def add(self, other: FunctionEvent | FunctionEventAvg) -> Self:
        """Count `other` in."""
        for name in _SUMS:
            setattr(self, name, getattr(self, name) + getattr(other, name))
        self.is_user_annotation = other.is_user_annotation
        return self


class EventList(list[Any]):
    """Events in the order that they began, or their averages."""

    def __init__(self, events: Iterable[Any] = (), *, profile_memory: bool = False, use_device: bool = False) -> None:
        super().__init__(events)
        self._has_memory, self._has_device = profile_memory, use_device
        self._allocations: list[tuple[int, float, int, bool]] = []
        self._calls: list[FunctionEvent] = []

    @property
    def self_cpu_time_total(self) -> float:
        """The time that the events cover, added over threads."""
        return float(sum(event.self_cpu_time_total for event in self))

    def key_averages(self, group_by_input_shapes: bool = False, group_by_stack_n: int = 0) -> EventList:
        """A `FunctionEventAvg` for each name, split by input shapes and by that many innermost calls if asked."""
        groups: dict[tuple[str, ...], FunctionEventAvg] = {}
        for event in self:
            shapes = event.input_shapes if group_by_input_shapes else []
            name = "ProfilerStep*" if event.key.startswith("ProfilerStep#") else event.key
            stack = event.stack[:group_by_stack_n]
            if (key := (name, str(shapes), *stack)) not in groups:
                groups[key] = FunctionEventAvg(name, shapes, stack)
            groups[key].add(event)
        return EventList(groups.values(), profile_memory=self._has_memory, use_device=self._has_device)

    def total_average(self) -> FunctionEventAvg:
        """The sums over all events."""
        total = FunctionEventAvg("Total")
        for event in self:
            total.add(event)
        return total

    def table(
        self,
        sort_by: str | None = None,
        row_limit: int = 100,
        max_src_column_width: int = 75,
        max_name_column_width: int | None = 55,
        max_shapes_column_width: int | None = 80,
        header: str | None = None,
        top_level_events_only: bool = False,
    ) -> str:
        """The first `row_limit` events as text, or all if that is negative, from the greatest `sort_by` down.

        `sort_by` names a figure of the events, such as `self_cpu_time_total`, `cpu_memory_usage` or `count`.
        """
        rows = [event for event in self if not (top_level_events_only and getattr(event, "cpu_parent", None))]
        if sort_by is not None:
            if (figure := sort_by.replace("cuda", "device")) not in (known := (*_SUMS, "cpu_time", "device_time")):
                raise ValueError(f"table: expected sort_by to be one of {', '.join(known)}, got {sort_by!r}")
            rows.sort(key=lambda event: getattr(event, figure), reverse=True)
        if not self:
            return ""
        columns = _profile_table.columns(self.self_cpu_time_total, self._has_memory, self._has_device)
        rows = rows if row_limit < 0 else rows[:row_limit]
        widths = max_name_column_width, max_shapes_column_width, max_src_column_width
        total = f"Self CPU time total: {_profile_table.duration(self.self_cpu_time_total)}"
        return "\n".join([*([header] if header else []), *_profile_table.lines(rows, columns, *widths), total, ""])

    def __str__(self) -> str:
        return self.table()

    def _trace(self) -> dict[str, Any]:
        process, records, held = os.getpid(), [], [0, 0]
        for event, is_call in [*((event, False) for event in self), *((call, True) for call in self._calls)]:
            if not isinstance(event, FunctionEvent):
                raise TypeError("export_chrome_trace: expected events, got their averages")
            if event.name == "[memory]":
                continue
            details: dict[str, Any] = {"Input Dims": event.input_shapes} if event.input_shapes else {}
            if self._has_device:
                details["GPU wait (us)"] = event.device_time_total
            kind = "python_function" if is_call else "user_annotation" if event.is_user_annotation else "cpu_op"
            where = {"pid": process, "tid": event.thread, "ts": event.time_range.start}
            records.append(
                {"ph": "X", "cat": kind, "name": event.name, **where, "dur": event.cpu_time_total, "args": details}
            )
        for thread, time, change, is_gpu in self._allocations:
            held[is_gpu] += change
            details = {"Bytes": change, "Total Allocated": held[is_gpu], "Device Type": int(is_gpu)}
            where = {"pid": process, "tid": thread, "ts": time}
            records.append(
                {"ph": "i", "s": "t", "cat": "cpu_instant_event", "name": "[memory]", **where, "args": details}
            )
        return {"schemaVersion": 1, "traceEvents": records}

    def export_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        """Write JSON for Perfetto or chrome://tracing, compressed if `path` ends in `.gz`."""
        _write_trace(self._trace(), path)


def _write_trace(trace: dict[str, Any], path: str | os.PathLike[str]) -> None:
    import gzip

    data = json.dumps(trace).encode()
    with open(path, "wb") as file:
        file.write(gzip.compress(data) if os.fspath(path).endswith(".gz") else data)


def _name(name: str, kind: int) -> str:
    """As PyTorch spells it."""
    if kind == _OPERATOR:
        return f"aten::{name}"
    if kind == _LABEL or name.endswith("Backward"):
        return name
    if name == "accumulate_grad":
        return "torch::autograd::AccumulateGrad"
    return "".join(word[:1].upper() + word[1:] for word in name.split("_")) + "Backward0"


def _nest(events: list[FunctionEvent]) -> None:
    """They are one thread's, in the order that they began."""
    open_events: list[FunctionEvent] = []
    for event in events:
        while open_events and open_events[-1].time_range.end < event.time_range.end:
            open_events.pop()
        if open_events:
            event.cpu_parent = parent = open_events[-1]
            parent.cpu_children.append(event)
            parent.self_cpu_time_total -= event.cpu_time_total
        open_events.append(event)


def _innermost(events: list[FunctionEvent], time: float) -> FunctionEvent | None:
    latest = bisect_right(events, time, key=lambda event: event.time_range.start)
    event = events[latest - 1] if latest else None
    while event is not None and event.time_range.end < time:
        event = event.cpu_parent
    return event


def _add_stacks(events: list[FunctionEvent], calls: list[FunctionEvent]) -> None:
    """They are one thread's. A stack begins with the innermost call."""
    _nest(calls)
    for event in events:
        call = _innermost(calls, event.time_range.start)
        while call is not None:
            event.stack.append(call.name)
            call = call.cpu_parent


def _assemble(
    spans: list[tuple[str, int, int, int, int, int, list[list[int]]]],
    allocations: list[tuple[int, int, int, bool]],
    *,
    profile_memory: bool,
    use_device: bool,
) -> EventList:
    """The events of the engine's log, whose times are in nanoseconds."""
    events = EventList(profile_memory=profile_memory, use_device=use_device)
    threads: dict[int, list[FunctionEvent]] = {}
    for name, kind, thread, start, returned, end, shapes in sorted(spans, key=lambda span: (span[3], -span[5])):
        event = FunctionEvent(len(events), _name(name, kind), thread, Interval(start / 1e3, end / 1e3), shapes)
        if name.startswith(_call_tracer.MARK):
            event.name = event.key = name.removeprefix(_call_tracer.MARK)
            events._calls.append(event)
            continue
        event.is_user_annotation, event.self_device_time_total = kind == _LABEL, (end - returned) / 1e3
        events.append(event)
        threads.setdefault(thread, []).append(event)
    for own in threads.values():
        _nest(own)
    if events._calls:
        _add_stacks(threads.get(events._calls[0].thread, []), events._calls)
    events._allocations = [(thread, time / 1e3, change, is_gpu) for thread, time, change, is_gpu in allocations]
    for thread, time, change, is_gpu in events._allocations:
        if (owner := _innermost(threads.get(thread, []), time)) is None:
            events.append(owner := FunctionEvent(len(events), "[memory]", thread, Interval(time, time), []))
        if is_gpu:
            owner.self_device_memory_usage += change
        else:
            owner.self_cpu_memory_usage += change
    for event in reversed(events):  # children first
        for figure in ("device_time_total", "cpu_memory_usage", "device_memory_usage"):
            nested = sum(getattr(child, figure) for child in event.cpu_children)
            setattr(event, figure, getattr(event, f"self_{figure}") + nested)
    events.sort(key=lambda event: event.time_range.start)
    return events

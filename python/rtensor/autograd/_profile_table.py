"""A profiler's events as text."""

from collections.abc import Callable, Sequence
from typing import Any

Columns = dict[str, Callable[[Any], str]]


def duration(microseconds: float) -> str:
    for unit, size in (("s", 1e6), ("ms", 1e3)):
        if microseconds >= size:
            return f"{microseconds / size:.3f}{unit}"
    return f"{microseconds:.3f}us"


def _memory(count: int) -> str:
    for unit, size in (("GB", 1 << 30), ("MB", 1 << 20), ("KB", 1 << 10)):
        if abs(count) >= size:
            return f"{count / size:.2f} {unit}"
    return f"{count} B"


def columns(total: float, has_memory: bool, has_device: bool) -> Columns:
    shown: Columns = {
        "Self CPU %": lambda event: f"{event.self_cpu_time_total / (total or 1):.2%}",
        "Self CPU": lambda event: duration(event.self_cpu_time_total),
        "CPU total %": lambda event: f"{event.cpu_time_total / (total or 1):.2%}",
        "CPU total": lambda event: duration(event.cpu_time_total),
        "CPU time avg": lambda event: duration(event.cpu_time),
    }
    if has_device:
        shown["Self GPU wait"] = lambda event: duration(event.self_device_time_total)
        shown["GPU wait total"] = lambda event: duration(event.device_time_total)
    if has_memory:
        shown["CPU Mem"] = lambda event: _memory(event.cpu_memory_usage)
        shown["Self CPU Mem"] = lambda event: _memory(event.self_cpu_memory_usage)
    if has_memory and has_device:
        shown["CUDA Mem"] = lambda event: _memory(event.device_memory_usage)
        shown["Self CUDA Mem"] = lambda event: _memory(event.self_device_memory_usage)
    return shown | {"# of Calls": lambda event: str(event.count)}


def _cut(text: str, width: int | None) -> str:
    return text if width is None or len(text) <= width else f"{text[: max(width - 3, 0)]}..."


def _cut_start(text: str, width: int) -> str:
    return _cut(text[::-1], width)[::-1]


def lines(
    events: Sequence[Any], figures: Columns, name_width: int | None, shapes_width: int | None, source_width: int
) -> list[str]:
    shown: Columns = {"Name": lambda event: _cut(event.key, name_width), **figures}
    if any(event.input_shapes for event in events):
        shown["Input Shapes"] = lambda event: _cut(str(event.input_shapes), shapes_width)
    if any(event.stack for event in events):
        shown["Source Location"] = lambda event: _cut_start(event.stack[0], source_width) if event.stack else ""
    cells = [list(shown)]
    for event in events:
        cells.append([cell(event) for cell in shown.values()])
        cells += [[""] * (len(shown) - 1) + [_cut_start(call, source_width)] for call in event.stack[1:]]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    titles, *rows = ("  ".join(map(str.rjust, row, widths)) for row in cells)
    rule = "  ".join("-" * width for width in widths)
    return [rule, titles, rule, *rows, rule]

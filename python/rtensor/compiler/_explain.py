"""Shows what `compile` fused."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from rtensor import _C


class Pass(NamedTuple):
    """Kernel calls that ran as one pass over memory, the shape of their largest result, and how many were stored.

    Its time is not printed.
    """

    calls: list[str]
    shape: list[int]
    stored: int
    seconds: float

    def __str__(self) -> str:
        saving = f", {self.stored} of {len(self.calls)} results stored" if len(self.calls) > 1 else ""
        return f"{' + '.join(self.calls)} {self.shape}{saving}"


class Run(NamedTuple):
    """One run of the queue: what caused it, and its passes."""

    reason: str
    passes: list[Pass]

    def __str__(self) -> str:
        return "\n  ".join([f"The queue ran because {self.reason}:", *map(str, self.passes)])


class Explanation(NamedTuple):
    """What a compiled call returned, and each run of its queue. Print it."""

    result: Any
    runs: list[Run]

    def __str__(self) -> str:
        return (
            "\n".join(map(str, self.runs)) or "Nothing was queued: every call was small, disabled, or could not wait."
        )


def explain(function: Callable[..., Any]) -> Callable[..., Explanation]:
    """A function that calls `function` once under `compile`, and tells what was fused and why the queue ran."""
    if not callable(function):
        raise RuntimeError(f"explain: expected a function or a module, got {type(function).__name__}")

    def explained(*args: Any, **kwargs: Any) -> Explanation:
        results = []
        log = _C._log_queue(lambda: results.append(_C._call_queued(True, function, args, kwargs)))
        return Explanation(results[0], [Run(reason, [Pass(*each) for each in passes]) for reason, passes in log])

    return explained

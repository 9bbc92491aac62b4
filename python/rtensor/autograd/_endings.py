"""Work that a hook leaves for the end of the backward pass that called it."""

import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

Endings = dict[object, Callable[[], None]]
_T = TypeVar("_T")


class _Thread(threading.local):
    endings: Endings | None = None

    def __init__(self) -> None:
        self.releases: list[Callable[[], None]] = []
        # For each pass in progress, what its hooks want called if it succeeds.
        self.passes: list[dict[object, Any]] = []


# Whatever may leave some. While there is nothing, passes do not look.
owners: weakref.WeakSet[object] = weakref.WeakSet()
this_thread = _Thread()


def run_pass(run: Callable[..., _T], *args: Any) -> _T:
    """Runs a pass. What its hooks add to `this_thread.releases` is called at its end, even if it fails."""
    outer = len(releases := this_thread.releases)
    (passes := this_thread.passes).append({})
    try:
        result = run(*args)
        while completions := passes[-1]:  # one may add others
            passes[-1] = {}
            for completion in completions.values():
                completion()
        return result
    finally:
        passes.pop()
        while len(releases) > outer:
            releases.pop()()


@contextmanager
def collecting() -> Iterator[None]:
    """A pass within another leaves its endings to the outer one. A pass that fails drops them."""
    if this_thread.endings is not None:
        yield
        return
    endings: Endings = {}
    this_thread.endings = endings
    try:
        yield
    finally:
        this_thread.endings = None
    for ending in endings.values():
        ending()

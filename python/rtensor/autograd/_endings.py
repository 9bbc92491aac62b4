"""Work that a hook leaves for the end of the backward pass that called it."""

import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Endings = dict[object, Callable[[], None]]


class _Thread(threading.local):
    endings: Endings | None = None


# Whatever may leave some. While there is nothing, passes do not look.
owners: weakref.WeakSet[object] = weakref.WeakSet()
this_thread = _Thread()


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

"""Switches of the engine. Those for recording are defined outside `autograd`, which start-up skips."""

import threading
from contextlib import ContextDecorator

from rtensor._grad_mode import enable_grad, inference_mode, no_grad, set_grad_enabled

__all__ = [
    "enable_grad",
    "enforce_grad_layout_policy",
    "inference_mode",
    "is_multithreading_enabled",
    "is_view_replay_enabled",
    "no_grad",
    "set_grad_enabled",
    "set_multithreading_enabled",
]


class _Thread(threading.local):
    multithreading = True
    grad_layout = True


_this_thread = _Thread()


class _Permission(ContextDecorator):
    """A setting of this thread, from now on or for the length of a block or function."""

    _setting: str

    def __init__(self, mode: bool) -> None:
        self.mode, self._before = mode, getattr(_this_thread, self._setting)
        setattr(_this_thread, self._setting, bool(mode))

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        setattr(_this_thread, self._setting, self._before)

    def __call__(self, func):  # type: ignore[no-untyped-def]
        self.__exit__()
        return super().__call__(func)

    def _recreate_cm(self) -> "_Permission":
        return type(self)(self.mode)


class set_multithreading_enabled(_Permission):
    """Whether a backward pass may run its nodes on other threads. It always runs them on the one that called it."""

    _setting = "multithreading"


class enforce_grad_layout_policy(_Permission):
    """Whether a leaf's `grad` must be laid out like the leaf. It always is."""

    _setting = "grad_layout"

    def __init__(self, enable: bool = True) -> None:
        super().__init__(enable)


def is_multithreading_enabled() -> bool:
    """What `set_multithreading_enabled` last set for this thread."""
    return _this_thread.multithreading


def is_view_replay_enabled() -> bool:
    """False: a view's gradient comes from its geometry, and never from running its operator again."""
    return False

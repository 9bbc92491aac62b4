"""Switching the recording of operations on and off. Each thread has its own setting."""

from __future__ import annotations

import _thread

from rtensor import _C

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, Self, TypeVar, overload

    _Function = TypeVar("_Function", bound=Callable[..., Any])

__all__ = ["enable_grad", "inference_mode", "is_inference_mode_enabled", "no_grad", "set_grad_enabled"]


class _Thread(_thread._local):
    inference = False


_this_thread = _Thread()


class _Mode:
    """A context manager that is also a decorator."""

    _recording: bool
    _inference: bool | None = None
    # What each open block restores, by thread, since one object may be nested in itself and shared.
    _outer: dict[int, list[tuple[bool, bool]]]

    if TYPE_CHECKING:

        @overload
        def __new__(cls) -> Self: ...
        @overload
        def __new__(cls, function: _Function, /) -> _Function: ...  # type: ignore[misc]

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        if args and callable(args[0]):  # a decorator without parentheses
            return cls()(args[0])
        mode = super().__new__(cls)
        mode._outer = {}
        return mode

    def __enter__(self) -> None:
        outer = _C._set_grad_enabled(self._recording), _this_thread.inference
        self._outer.setdefault(_thread.get_ident(), []).append(outer)
        if self._inference is not None:
            _this_thread.inference = self._inference

    def __exit__(self, *exception: object) -> None:
        # A suspended generator may be closed by another thread than the one that entered the block.
        if outer := self._outer.get(_thread.get_ident()):
            recording, _this_thread.inference = outer.pop()
            _C._set_grad_enabled(recording)

    def __call__(self, function: _Function) -> _Function:
        import functools
        import inspect

        from rtensor.utils._contextlib import context_decorator

        if type(self) not in (no_grad, enable_grad) or inspect.isgeneratorfunction(function):
            return context_decorator(self, function)  # type: ignore[no-any-return]
        recording = self._recording

        # A call ends on the thread that made it, so it needs none of a block's bookkeeping.
        def call(*args: Any, **kwargs: Any) -> Any:
            outer = _C._set_grad_enabled(recording)
            try:
                return function(*args, **kwargs)
            finally:
                _C._set_grad_enabled(outer)

        return functools.wraps(function)(call)  # type: ignore[return-value]


class no_grad(_Mode):
    """Record nothing inside this block or function."""

    _recording = False


class enable_grad(_Mode):
    """Record operations inside this block or function."""

    _recording = True


class inference_mode(_Mode):
    """Record nothing inside this block or function. Unlike PyTorch's, the results are ordinary tensors."""

    def __init__(self, mode: bool = True) -> None:
        self._recording, self._inference = not mode, mode


class set_grad_enabled(_Mode):
    """Switch recording on or off: from now on if called, or for the length of a block or function."""

    def __init__(self, mode: bool) -> None:
        self._recording = mode
        self._before: bool | None = _C._set_grad_enabled(mode)

    def _undo_call(self) -> None:
        if self._before is not None:
            _C._set_grad_enabled(self._before)
            self._before = None

    def __enter__(self) -> None:
        self._undo_call()
        super().__enter__()

    def __call__(self, function: _Function) -> _Function:
        self._undo_call()
        return super().__call__(function)


def is_inference_mode_enabled() -> bool:
    """Whether this thread is inside `inference_mode`."""
    return _this_thread.inference

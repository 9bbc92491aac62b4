"""Context managers as decorators, of generators too."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Generator
from contextlib import AbstractContextManager
from typing import Any, Self

_Factory = Callable[[], AbstractContextManager[Any]]


def _drive(context: _Factory, generator: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
    """The context holds while the generator runs, and not while it is suspended."""
    resume: Callable[[Any], Any] = generator.send
    message = None
    while True:
        try:
            with context():
                item = resume(message)
        except StopIteration as stop:
            return stop.value
        try:
            resume, message = generator.send, (yield item)
        except BaseException as error:
            resume, message = generator.throw, error


def context_decorator(ctx: Any, func: Callable[..., Any]) -> Any:
    """`func`, run inside `ctx`: a context manager that can be entered again, or a function that makes one."""
    context: _Factory = (lambda: ctx) if isinstance(ctx, AbstractContextManager) else ctx

    def call(*args: Any, **kwargs: Any) -> Any:
        with context():
            return func(*args, **kwargs)

    def generate(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        return (yield from _drive(context, func(*args, **kwargs)))

    return functools.wraps(func)(generate if inspect.isgeneratorfunction(func) else call)


class _DecoratorContextManager:
    """A base for context managers that are also decorators. Each call enters a `clone()`."""

    def __call__(self, orig_func: Callable[..., Any]) -> Any:
        return context_decorator(self.clone, orig_func)

    def clone(self) -> Self:
        """A subclass whose constructor takes arguments overrides this."""
        return type(self)()

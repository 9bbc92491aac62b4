"""Results that another thread will provide."""

from __future__ import annotations

import concurrent.futures
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

__all__ = ["Future", "collect_all", "wait_all"]

_T = TypeVar("_T")
_S = TypeVar("_S")


class Future(Generic[_T]):
    """A value, or an exception, that is set once. `devices` changes nothing, since each GPU has one queue of work."""

    def __init__(self, *, devices: Sequence[object] | None = None) -> None:
        self._future: concurrent.futures.Future[_T] = concurrent.futures.Future()

    def done(self) -> bool:
        """Whether the result has been set."""
        return self._future.done()

    def wait(self) -> _T:
        """The value, once it has been set. An exception that was set is raised."""
        return self._future.result()

    def value(self) -> _T:
        """The value, which must have been set."""
        if not self.done():
            raise RuntimeError("Future.value: expected a future that is done, got one that is not; call wait()")
        return self.wait()

    def set_result(self, result: _T) -> None:
        """Set the value, and run the callbacks."""
        self._set(self._future.set_result, result)

    def set_exception(self, result: BaseException) -> None:
        """Set an exception, and run the callbacks."""
        self._set(self._future.set_exception, result)

    def _set(self, setter: Callable[[Any], None], result: object) -> None:
        try:
            setter(result)
        except concurrent.futures.InvalidStateError:
            raise RuntimeError("Future: expected a future that is not done, got one whose result is set") from None

    def add_done_callback(self, callback: Callable[[Future[_T]], object]) -> None:
        """Have `callback(self)` run once this is done."""
        self._future.add_done_callback(lambda _: callback(self))

    def then(self, callback: Callable[[Future[_T]], _S]) -> Future[_S]:
        """The future of `callback(self)`, which runs once this is done."""
        following = Future[_S]()

        def run(done: Future[_T]) -> None:
            try:
                result = callback(done)
            except Exception as error:
                following.set_exception(error)
            else:
                following.set_result(result)

        self.add_done_callback(run)
        return following


def collect_all(futures: Sequence[Future[Any]]) -> Future[list[Future[Any]]]:
    """A future of the list of `futures`, which is done when all of them are."""
    collected, given = Future[list[Future[Any]]](), list(futures)
    remaining = list(range(len(given)))  # `pop` is atomic, so exactly one callback gets the 0

    def count(_: object) -> None:
        if remaining.pop() == 0:
            collected.set_result(given)

    for future in given:
        future.add_done_callback(count)
    if not given:
        collected.set_result(given)
    return collected


def wait_all(futures: Sequence[Future[Any]]) -> list[Any]:
    """The values of `futures`, once all are done."""
    return [future.wait() for future in collect_all(futures).wait()]

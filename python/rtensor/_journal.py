"""Logs what a stretch of code does to existing tensors and modules, so that it can be undone."""

from __future__ import annotations

import threading
from typing import Any, Self

from rtensor import _C


class _Thread(threading.local):
    open: tuple[Journal, ...] = ()


_this_thread = _Thread()


class Journal:
    """Logs this thread's changes for the length of a `with` block. A replay adds no hooks to older tensors."""

    def __init__(self, is_replay: bool = False) -> None:
        self._is_replay = is_replay
        # The dict that holds an attribute, its name, and its former value.
        self.attributes: dict[tuple[int, str], tuple[dict[str, Any], str, Any]] = {}

    def __enter__(self) -> Self:
        _C._Journal.open(self._is_replay)
        _this_thread.open += (self,)
        return self

    def __exit__(self, *exception: object) -> None:
        _this_thread.open = _this_thread.open[:-1]
        self.tensors = _C._Journal.close()

    def undo(self) -> None:
        """Put back what the block changed. Open journals log that like any other change."""
        self.tensors.undo()
        for table, name, value in self.attributes.values():
            note_assignment(table, name)
            table[name] = value


def note_assignment(table: dict[str, Any], name: str) -> None:
    """To be called before an entry of a module's `__dict__`, or of one of its registries, is replaced."""
    for journal in _this_thread.open:
        if name in table:
            journal.attributes.setdefault((id(table), name), (table, name, table[name]))

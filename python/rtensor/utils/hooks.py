"""The handle that takes a hook out of its table."""

from __future__ import annotations

import itertools
import weakref
from collections import OrderedDict
from typing import Any, Self, TypeAlias

__all__ = ["RemovableHandle"]

_Table: TypeAlias = OrderedDict[int, Any]
_IDS = itertools.count()


class RemovableHandle:
    """Has an `id` under which to put a hook in `hooks_dict`, and its options in the tables `extra_dict`.

    `remove()`, or the end of a `with` block, takes them out again. A handle does not keep its tables alive.
    """

    def __init__(self, hooks_dict: _Table, *, extra_dict: _Table | list[_Table] | None = None) -> None:
        extra = [] if extra_dict is None else [extra_dict] if isinstance(extra_dict, dict) else extra_dict
        # An unpickled table has the keys of another process.
        self._attach(hooks_dict, next(key for key in _IDS if key not in hooks_dict), extra)

    def _attach(self, hooks: _Table | None, key: int, extra: Any = ()) -> None:
        self.id = key
        self.hooks_dict_ref = weakref.ref(OrderedDict[int, Any]() if hooks is None else hooks)
        self.extra_dict_ref = tuple(weakref.ref(table) for table in extra if table is not None)

    def remove(self) -> None:
        """Take the hook off, if it is still on."""
        for reference in (self.hooks_dict_ref, *self.extra_dict_ref):
            if (table := reference()) is not None:
                table.pop(self.id, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()

    def __getstate__(self) -> tuple[Any, ...]:
        return self.hooks_dict_ref(), self.id, tuple(reference() for reference in self.extra_dict_ref)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._attach(*state)

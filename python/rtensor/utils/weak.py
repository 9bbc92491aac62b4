"""Weak containers that know their keys by identity, since `==` on tensors compares elements."""

from __future__ import annotations

import weakref
from collections.abc import Iterable, Iterator, Mapping, MutableMapping
from typing import Any, Self

__all__ = ["WeakIdKeyDictionary", "WeakTensorKeyDictionary"]


class WeakIdKeyDictionary(MutableMapping[Any, Any]):
    """A dictionary that drops an entry when nothing else refers to its key."""

    def __init__(self, dict: Mapping[Any, Any] | Iterable[tuple[Any, Any]] | None = None) -> None:
        self._entries: MutableMapping[int, tuple[weakref.ref[Any], Any]] = {}
        if dict is not None:
            self.update(dict)

    def __setitem__(self, key: Any, value: Any) -> None:
        identity, owner = id(key), weakref.ref(self)

        def forget(_: object) -> None:
            if (alive := owner()) is not None:
                alive._entries.pop(identity, None)

        self._entries[identity] = weakref.ref(key, forget), value

    def __getitem__(self, key: Any) -> Any:
        if id(key) not in self._entries:
            raise KeyError(key)
        return self._entries[id(key)][1]

    def __delitem__(self, key: Any) -> None:
        if self._entries.pop(id(key), None) is None:
            raise KeyError(key)

    def __iter__(self) -> Iterator[Any]:
        return (key for reference, _ in list(self._entries.values()) if (key := reference()) is not None)

    def __len__(self) -> int:
        return len(self._entries)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Mapping):
            return NotImplemented
        return {id(key): value for key, value in self.items()} == {id(key): value for key, value in other.items()}

    def copy(self) -> Self:
        """Another with the same entries."""
        return type(self)(self)

    __copy__ = copy

    def __deepcopy__(self, memo: Any) -> Self:
        from copy import deepcopy

        return type(self)((key, deepcopy(value, memo)) for key, value in self.items())


WeakTensorKeyDictionary = WeakIdKeyDictionary

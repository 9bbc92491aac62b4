"""Modules that hold a list or a dict of parameters. A plain tensor that is put in becomes a `Parameter`."""

from __future__ import annotations

import operator
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Mapping, MutableMapping
from typing import Any, Self

from rtensor import Tensor
from rtensor.nn._module import Module
from rtensor.nn.parameter import Parameter

__all__ = ["ParameterDict", "ParameterList"]


def _learned(value: Any) -> Any:
    return Parameter(value) if isinstance(value, Tensor) and not isinstance(value, Parameter) else value


def _line(key: object, value: object, by_dtype: bool) -> str:
    if not isinstance(value, Tensor):
        return f"  ({key}): Object of type: {type(value).__name__}"
    size = "x".join(map(str, value.shape)) + (f" ({value.device})" if value.is_cuda else "")
    return f"  ({key}): Parameter containing: [{value.dtype if by_dtype else value.type()} of size {size}]"


class ParameterList(Module):
    """A list whose tensors are registered as parameters."""

    def __init__(self, values: Iterable[Any] | None = None) -> None:
        super().__init__()
        self._size = 0
        if values is not None:
            self.extend(values)

    def _name_at(self, index: int) -> str:
        if not -len(self) <= operator.index(index) < len(self):
            raise IndexError(f"ParameterList: index {index} is out of range for {len(self)} values")
        return str(operator.index(index) % len(self))

    def __len__(self) -> int:
        return self._size

    def __iter__(self) -> Iterator[Any]:
        return (getattr(self, str(index)) for index in range(len(self)))

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return type(self)([self[position] for position in range(len(self))[index]])
        return getattr(self, self._name_at(index))

    def __setitem__(self, index: int, value: Any) -> None:
        setattr(self, self._name_at(index), _learned(value))

    def __iadd__(self, values: Iterable[Any]) -> Self:
        return self.extend(values)

    def append(self, value: Any) -> Self:
        """Add a value at the end."""
        return self.extend([value])

    def extend(self, values: Iterable[Any]) -> Self:
        """Add values at the end."""
        if isinstance(values, Tensor):
            raise TypeError("ParameterList.extend: expected an iterable of tensors, got one Tensor")
        for value in list(map(_learned, values)):
            setattr(self, str(self._size), value)
            self._size += 1
        return self

    def extra_repr(self) -> str:
        return "\n".join(_line(index, value, by_dtype=True) for index, value in enumerate(self))


class ParameterDict(Module, MutableMapping[str, Any]):
    """A dict whose tensors are registered as parameters.

    As in PyTorch, the keys of a plain dict are added in sorted order, which an optimiser's saved state depends on.
    """

    # Unlike a mapping, a module is known by its identity.
    __eq__ = object.__eq__
    __hash__ = object.__hash__
    _unshared = (*Module._unshared, "_keys")

    def __init__(self, parameters: Mapping[str, Any] | Iterable[tuple[str, Any]] | None = None) -> None:
        super().__init__()
        self._keys: dict[str, None] = {}
        if parameters is not None:
            self.update(parameters)

    def __getitem__(self, key: str) -> Any:
        if key not in self._keys:
            raise KeyError(key)
        return getattr(self, key)

    def __setitem__(self, key: str, value: Any) -> None:
        if key not in self._keys and hasattr(self, key):
            raise KeyError(f"ParameterDict: attribute {key!r} already exists")
        setattr(self, key, _learned(value))
        self._keys[key] = None

    def __delitem__(self, key: str) -> None:
        del self._keys[key]
        delattr(self, key)

    def __len__(self) -> int:
        return len(self._keys)

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys)

    def __reversed__(self) -> Iterator[str]:
        return reversed(self._keys)

    def setdefault(self, key: str, default: Any = None) -> Any:
        if key not in self:
            self[key] = default
        return self[key]

    def popitem(self) -> tuple[str, Any]:
        """Remove and return the newest entry."""
        if not self:
            raise KeyError("ParameterDict.popitem: expected an entry, got an empty dict")
        key = next(reversed(self))
        return key, self.pop(key)

    def copy(self) -> ParameterDict:
        """Another dict of the same parameters."""
        return ParameterDict(self)

    def update(self, parameters: Any = (), /, **named: Any) -> None:
        """Add or replace values, from a mapping or from pairs."""
        if isinstance(parameters, Mapping) and not isinstance(parameters, OrderedDict | ParameterDict):
            parameters = sorted(parameters.items())
        super().update(parameters, **named)

    def extra_repr(self) -> str:
        return "\n".join(_line(key, value, by_dtype=False) for key, value in self.items())

"""The named tuples that operators with several results return, each under its operator's name."""

import collections as _collections
import functools as _functools

from rtensor import _C

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


def _repr(self: tuple[object, ...]) -> str:
    fields = ",\n".join(f"{name}={value!r}" for name, value in zip(self._fields, self, strict=True))  # type: ignore[attr-defined]
    return f"{type(self).__module__}.{type(self).__name__}(\n{fields})"


def _reduce(self: tuple[object, ...]) -> tuple[object, ...]:
    return type(self), (tuple(self), {})


def _taking_sequences(new: "Callable[..., Any]") -> "Callable[..., Any]":
    """Code that maps over results rebuilds them as `type(result)(items)`. Each type has several fields."""

    @_functools.wraps(new)
    def wrapper(cls: type, *args: "Any", **kwargs: object) -> object:
        if (
            len(args) == 2 and type(args[0]) is tuple and type(args[1]) is dict and not args[1]
        ):  # PyTorch's pickles add an empty dict
            args = args[:1]
        return new(cls, *(args[0] if len(args) == 1 and not kwargs else args), **kwargs)

    return wrapper


def _define(name: str, fields: list[str]) -> type:
    if name not in globals():
        module = f"{_C.Tensor.__module__}.return_types"  # under the drop-in, "torch"
        named = _collections.namedtuple(name, fields, module=module)  # type: ignore[misc]
        named.__new__ = _taking_sequences(named.__new__)  # type: ignore[method-assign]
        named.__reduce__ = _reduce  # type: ignore[method-assign, assignment]
        named.__repr__ = _repr  # type: ignore[method-assign]
        named.n_fields = named.n_sequence_fields = len(fields)  # type: ignore[attr-defined]
        named.n_unnamed_fields = 0  # type: ignore[attr-defined]
        globals().setdefault(name, named)
    known: type = globals()[name]
    return known


@_functools.cache
def _fields() -> dict[str, list[str]]:
    return {overload.name: overload.fields for entry in _C._table() for overload in entry.overloads if overload.fields}


def __getattr__(name: str) -> type:
    fields = None if name.startswith("__") else _fields().get(name)
    if fields is None:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return _define(name, fields)


def __dir__() -> list[str]:
    return list(_fields())

"""The named tuples that operators with several results return, each under its operator's name."""

import collections as _collections

from rtensor import _C


def _repr(self: tuple[object, ...]) -> str:
    fields = ",\n".join(f"{name}={value!r}" for name, value in zip(self._fields, self, strict=True))  # type: ignore[attr-defined]
    return f"{__name__}.{type(self).__name__}(\n{fields})"


def _define(name: str, fields: list[str]) -> type:
    if name not in globals():
        named = _collections.namedtuple(name, fields, module=__name__)  # type: ignore[misc]
        named.__repr__ = _repr  # type: ignore[method-assign]
        globals().setdefault(name, named)
    known: type = globals()[name]
    return known


def _fields() -> dict[str, list[str]]:
    table = {overload.name: overload.fields for entry in _C._table() for overload in entry.overloads if overload.fields}
    return table | {"svd": ["U", "S", "V"]}


def __getattr__(name: str) -> type:
    fields = None if name.startswith("__") else _fields().get(name)
    if fields is None:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return _define(name, fields)


def __dir__() -> list[str]:
    return list(_fields())

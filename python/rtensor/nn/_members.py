"""How a module keeps its parameters, buffers and children.

Each lives both in a registry, which keeps its kind and order, and in the module's `__dict__`, so that reading it is a
plain attribute lookup. Every write goes through this file, which keeps the two in step.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, MutableMapping
from typing import TYPE_CHECKING, Any, Generic, TypeVar

if TYPE_CHECKING:
    from rtensor.nn._module import Module

_T = TypeVar("_T")

# The registries, and what messages call a member of each.
KINDS = {"_parameters": "parameter", "_buffers": "buffer", "_modules": "child module"}


def registry_of(module: Module, name: str) -> str | None:
    for registry in KINDS:
        if name in module.__dict__.get(registry, ()):
            return registry
    return None


def unregister(module: Module, name: str) -> None:
    if registry := registry_of(module, name):
        del module.__dict__[registry][name]
        module._non_persistent_buffers_set.discard(name)


def store(module: Module, registry: str, name: str, value: object) -> None:
    members = module.__dict__[registry]
    if name not in members:
        unregister(module, name)
    members[name] = module.__dict__[name] = value


def assign(module: Module, registry: str, name: str, value: object, expected: type, replace: bool = False) -> None:
    """Check a member and store it. Only with `replace` may it take the name of another kind of attribute."""
    kind = KINDS[registry]
    if registry not in module.__dict__:
        raise AttributeError(f"cannot assign {kind} {name!r} before Module.__init__() call")
    if not isinstance(name, str):
        raise TypeError(f"{kind} name should be a string, got {type(name).__name__}")
    if not name or "." in name:
        raise KeyError(f"{kind} name should be neither empty nor contain '.', got {name!r}")
    if name in module.__dict__:
        is_taken = not replace and name not in module.__dict__[registry]
    else:
        is_taken = hasattr(type(module), name) and hasattr(module, name)
    if is_taken:
        raise KeyError(f"cannot register {kind}: attribute {name!r} already exists")
    if value is not None and not isinstance(value, expected):
        raise TypeError(
            f"cannot assign {type(value).__name__!r} as {kind} {name!r} ({expected.__name__} or None expected)"
        )
    store(module, registry, name, value)


class _View(MutableMapping[str, _T]):
    def __init__(self, module: Module, registry: str) -> None:
        self._module, self._registry = module, registry
        self._members: dict[str, _T] = module.__dict__[registry]

    def __getitem__(self, name: str) -> _T:
        return self._members[name]

    def __setitem__(self, name: str, value: _T) -> None:
        store(self._module, self._registry, name, value)

    def __delitem__(self, name: str) -> None:
        if name not in self._members:
            raise KeyError(name)
        unregister(self._module, name)
        del self._module.__dict__[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._members)

    def __len__(self) -> int:
        return len(self._members)

    def __repr__(self) -> str:
        return repr(self._members)

    # A dict's own views are quicker, and can be reversed.
    def keys(self) -> Any:
        return self._members.keys()

    def values(self) -> Any:
        return self._members.values()

    def items(self) -> Any:
        return self._members.items()

    def copy(self) -> dict[str, _T]:
        return self._members.copy()


class Registry(Generic[_T]):
    """Shows a registry as a mapping whose writes reach the attributes, since programs do `m._modules[name] = new`."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, module: Any, owner: type | None = None) -> MutableMapping[str, _T]:
        if module is None or self._name not in module.__dict__:
            raise AttributeError(f"{self._name} exists only on a module, after Module.__init__() call")
        return _View(module, self._name)

    def __set__(self, module: Module, members: Mapping[str, _T]) -> None:
        members, view = dict(members), self.__get__(module)
        transient = module._non_persistent_buffers_set & members.keys()
        view.clear()
        view.update(members)
        module._non_persistent_buffers_set |= transient

"""The three dicts in which a module keeps its parameters, buffers and children, and nowhere else."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from rtensor._C import _Member

if TYPE_CHECKING:
    from rtensor.nn.modules.module import Module

# The registries, and what messages call a member of each.
KINDS = {"_parameters": "parameter", "_buffers": "buffer", "_modules": "child module"}


def registry_of(module: Module, name: str) -> str | None:
    state = module.__dict__
    for registry in KINDS:
        if name in state.get(registry, ()):
            return registry
    return None


def check(module: Module, registry: str, name: str, value: object, expected: type, replace: bool = False) -> None:
    """Raise unless `value` may become a member. Only with `replace` may it take the name of another attribute."""
    kind, state = KINDS[registry], module.__dict__
    if registry not in state:
        raise AttributeError(f"cannot assign {kind} {name!r} before Module.__init__() call")
    if not isinstance(name, str):
        raise TypeError(f"{kind} name should be a string, got {type(name).__name__}")
    if name not in state[registry]:
        if not name or "." in name:
            raise KeyError(f"{kind} name should be neither empty nor contain '.', got {name!r}")
        # An attribute of the class would hide the member for good, though a property may be there to show it.
        is_hidden = hasattr(type(module), name) and not isinstance(getattr(type(module), name), property)
        if is_hidden or (not replace and (name in state or registry_of(module, name))):
            raise KeyError(f"cannot register {kind}: attribute {name!r} already exists")
    if value is not None and not isinstance(value, expected):
        raise TypeError(
            f"cannot assign {type(value).__name__!r} as {kind} {name!r} ({expected.__name__} or None expected)"
        )


def unregister(module: Module, registry: str, name: str) -> None:
    del module.__dict__[registry][name]
    module._non_persistent_buffers_set.discard(name)


def make_room(module: Module, registry: str, name: str, value: object, expected: type) -> None:
    """Check a member that is being assigned, and remove any other kind of attribute that has its name."""
    check(module, registry, name, value, expected, replace=True)
    module.__dict__.pop(name, None)
    if (other := registry_of(module, name)) and other != registry:
        unregister(module, other, name)


def member() -> Any:
    """Declares, in a layer's class, a member that `forward` reads. It changes only the speed of reading it.

    Python 3.11 builds an AttributeError before it turns to `__getattr__`, and that costs several calls.
    """
    return _Member()


def uncover(cls: type) -> None:
    """Gives a class the attributes of its later bases that a `member()` of an earlier one would hide."""
    found: dict[str, Any] = {}
    for base in cls.__mro__:
        for name, value in list(vars(base).items()):
            if isinstance(found.setdefault(name, value), _Member) and not isinstance(value, _Member):
                found[name] = value
                setattr(cls, name, value)

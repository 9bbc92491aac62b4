"""The kinds of entry in the table, and the objects that are made for each."""

from __future__ import annotations

import sys
from importlib import import_module

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, NoReturn

# By name and reason, so that a class which two modules offer is one class.
_CLASSES: dict[tuple[str, str], type] = {}


def refuse(name: str, reason: str) -> NoReturn:
    raise NotImplementedError(f"{name}: this `torch` is rtensor, which {reason}")


def _refusing(name: str, reason: str) -> Callable[..., NoReturn]:
    return lambda *args, **kwargs: refuse(name, reason)


def _answering(answer: object) -> Callable[..., object]:
    return lambda *args, **kwargs: answer


def _hint() -> Callable[..., Any]:
    """Serves as `@hint`, as `@hint(options)` and as `hint(function)`."""

    def hint(fn: Any = None, *args: Any, **kwargs: Any) -> Any:
        return fn if callable(fn) or isinstance(fn, property | staticmethod | classmethod) else hint

    return hint


def _registration() -> Callable[..., Any]:
    """Serves as `@register(anything)`, where what is given may itself be callable."""
    return _answering(lambda function: function)


def _setting() -> Callable[..., Any]:
    """Serves as `with setting(...)` and as `@setting(...)`."""
    from contextlib import contextmanager

    return contextmanager(lambda *args, **kwargs: (yield))


def _class(path: str, name: str, reason: str) -> type:
    members = {
        "__module__": path,
        **dict.fromkeys(["__init__", "__setstate__"], _refusing(f"{path}.{name}", reason)),
        "__class_getitem__": classmethod(lambda cls, item: cls),
    }
    return _CLASSES.setdefault((name, reason), type(name, (), members))


def _description(path: str, name: str, reason: str) -> type:
    members = {"__module__": path, "__init__": _answering(None)}
    return _CLASSES.setdefault((name, reason), type(name, (), members))


def _enumeration(path: str, name: str, reason: str, members: str) -> type:
    from enum import Enum

    return _CLASSES.setdefault((name, reason), Enum(name, members, module=path))  # type: ignore[arg-type]


class Constant:
    """Equals only itself. An operator that is given one raises TypeError."""

    def __init__(self, path: str) -> None:
        self._path = path

    def __repr__(self) -> str:
        return self._path


class Part:
    """The stand-ins of one module. Each string lists names.

    Args:
        reason: Ends the sentence "this `torch` is rtensor, which ...".
        no: Probes that answer False.
        answers: Other probes, each with its answer.
        hints: Decorators that return their function.
        registrations: Functions that return such a decorator.
        ignored: Functions that tell a missing part something, and have no result.
        settings: Contexts that set something in a missing part.
        refused: Functions that would have to compute. They raise NotImplementedError.
        classes: For `isinstance`, annotations and bases. Making an instance raises NotImplementedError.
        descriptions: Classes whose instances only give a missing part its options, and so can be made.
        enums: Enumerations, each with its members.
        errors: Classes of exception, which nothing raises.
        values: Constants. A name such as `Class.method` is set on one of the module's classes.
        real: What is defined elsewhere: for each module, the names to take from it, as `name` or `name=theirs`.
    """

    def __init__(
        self,
        reason: str = "",
        *,
        no: str = "",
        answers: dict[str, object] | None = None,
        hints: str = "",
        registrations: str = "",
        ignored: str = "",
        settings: str = "",
        refused: str = "",
        classes: str = "",
        descriptions: str = "",
        enums: dict[str, str] | None = None,
        errors: str = "",
        values: dict[str, object] | None = None,
        real: dict[str, str] | None = None,
    ) -> None:
        self.reason, self.refused, self.classes, self.errors = reason, refused.split(), classes.split(), errors.split()
        self.answers = dict.fromkeys(no.split(), False) | dict.fromkeys(ignored.split()) | (answers or {})
        self.makers = {_hint: hints.split(), _registration: registrations.split(), _setting: settings.split()}
        self.descriptions, self.enums = descriptions.split(), enums or {}
        self.values, self.real = values or {}, real or {}

    def members(self, path: str) -> dict[str, object]:
        """The objects for the module at `path`."""
        functions: dict[str, Any] = {name: _answering(answer) for name, answer in self.answers.items()}
        functions |= {name: make() for make, names in self.makers.items() for name in names}
        functions |= {name: _refusing(f"{path}.{name}", self.reason) for name in self.refused}
        for name, function in functions.items():
            function.__module__, function.__name__, function.__qualname__ = path, name, name
        members: dict[str, object] = functions
        members |= {name: _class(path, name, self.reason) for name in self.classes}
        members |= {name: _description(path, name, self.reason) for name in self.descriptions}
        members |= {name: _enumeration(path, name, self.reason, names) for name, names in self.enums.items()}
        members |= {name: type(name, (RuntimeError,), {"__module__": path}) for name in self.errors}
        for module, names in self.real.items():
            for name, _, theirs in (entry.partition("=") for entry in names.split()):
                members[name] = getattr(sys.modules.get(module) or import_module(module), theirs or name)
        return members | self.values  # last, since some are set on the classes

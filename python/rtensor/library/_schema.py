"""An operator's signature, as text such as `scale(Tensor x, float by=2.0) -> Tensor`."""

from __future__ import annotations

import ast
import collections.abc
import inspect
import numbers
import re
import types
import typing
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import rtensor
from rtensor import Tensor

_EMPTY: Any = inspect.Parameter.empty
# The classes of the values that each type admits. A tensor may stand for a number.
_CLASSES: dict[str, Any] = {
    "Tensor": Tensor,
    "bool": (bool, int),
    "int": (numbers.Integral, Tensor),
    "SymInt": (numbers.Integral, Tensor),
    "float": (numbers.Real, Tensor),
    "complex": (numbers.Complex, Tensor),
    "Scalar": (numbers.Complex, Tensor),
    "str": str,
    "ScalarType": rtensor.dtype,
    "Device": (rtensor.device, str, int),
    "Layout": rtensor.layout,
    "MemoryFormat": rtensor.memory_format,
    "Generator": rtensor.Generator,
}
_CONVERSIONS: dict[str, Callable[[Any], Any]] = {
    "bool": bool,
    "int": int,
    "SymInt": int,
    "float": float,
    "complex": complex,
    "Scalar": lambda value: value.item() if isinstance(value, Tensor) else value,
    "Device": rtensor.device,
}
_NAMES = {
    Tensor: "Tensor",
    int: "SymInt",
    float: "float",
    bool: "bool",
    str: "str",
    rtensor.dtype: "ScalarType",
    rtensor.device: "Device",
}
_SCHEMA = re.compile(r"(?:(\w+)::)?(\w+)(?:\.(\w+))?\s*\((.*)\)\s*->\s*(.+)", re.DOTALL)
_ARGUMENT = re.compile(r"(\w+)(?:\(([^)]*)\))?((?:\?|\[\d*\])*)(?:\(([^)]*)\))?\s*(\w*)(?:\s*=\s*(.+))?", re.DOTALL)
_ITEM = re.compile(r"""(?:"[^"]*"|'[^']*'|\([^)]*\)|\[[^\]]*\]|[^,])+""")


@dataclass(frozen=True)
class Argument:
    name: str
    type: str
    is_write: bool
    default_value: Any
    kwarg_only: bool


def _converted(kind: str, value: Any) -> Any:
    if kind.endswith("?"):
        return None if value is None else _converted(kind[:-1], value)
    if kind.endswith("]"):
        item, _, length = kind[:-1].rpartition("[")
        if length and isinstance(value, int):
            value = [value] * int(length)
        if not isinstance(value, list | tuple):
            raise TypeError
        return [_converted(item, each) for each in value]
    if not isinstance(value, _CLASSES[kind]):
        raise TypeError
    return _CONVERSIONS[kind](value) if kind in _CONVERSIONS else value


def _arguments(text: str) -> list[Argument]:
    found, kwarg_only = [], False
    for item in map(str.strip, _ITEM.findall(text.strip())):
        if item == "*":
            kwarg_only = True
            continue
        if not (match := _ARGUMENT.fullmatch(item)) or match[1] not in _CLASSES:
            raise ValueError(f"define: expected a type among {list(_CLASSES)} and a name, got {item!r}")
        default = _EMPTY
        if (source := match[6]) is not None:
            constant = getattr(rtensor, source.rpartition(".")[2], None)
            is_named = isinstance(constant, rtensor.dtype | rtensor.layout | rtensor.memory_format | float)
            default = constant if is_named else ast.literal_eval(source)
        found.append(Argument(match[5], match[1] + match[3], "!" in (match[2] or match[4] or ""), default, kwarg_only))
    return found


class Schema:
    def __init__(self, namespace: str, text: str) -> None:
        if not (match := _SCHEMA.fullmatch(text.strip())) or match[1] not in (None, namespace):
            raise ValueError(f"define: expected a schema such as '{namespace}::f(Tensor x) -> Tensor', got {text!r}")
        self.name, self.overload_name = f"{namespace}::{match[2]}", match[3] or ""
        self.arguments = _arguments(match[4])
        self.returns = _arguments(match[5][1:-1] if match[5].startswith("(") else match[5])
        self.is_mutable = any(argument.is_write for argument in self.arguments)
        self._text = f"{namespace}::{text.strip()[match.start(2) :]}"

    def bind(self, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """A kernel's arguments: converted, with defaults, and by position unless they are keyword-only."""
        positional = [argument.name for argument in self.arguments if not argument.kwarg_only]
        if len(args) > len(positional):
            raise self._misfit(f"{len(args)} positional arguments")
        given = dict(zip(positional, args, strict=False))
        if wrong := kwargs.keys() - ({argument.name for argument in self.arguments} - given.keys()):
            raise self._misfit(f"an unknown or repeated {min(wrong)!r}")
        given, bound = given | kwargs, {}
        for argument in self.arguments:
            if (value := given.get(argument.name, argument.default_value)) is _EMPTY:
                raise self._misfit(f"no {argument.name!r}")
            try:
                bound[argument.name] = _converted(argument.type, value)
            except TypeError:
                raise self._misfit(f"{type(value).__name__} for {argument.name!r}") from None
        return tuple(bound.pop(name) for name in positional), bound

    def results(self, returned: Any) -> Any:
        """What a kernel returned, once it is known to fit."""
        count = len(self.returns)
        items = (returned,) if count == 1 else () if returned is None else returned
        try:
            if not isinstance(items, list | tuple):
                raise TypeError
            pairs = zip(self.returns, items, strict=True)
            checked = tuple(None if item is None and count > 1 else _converted(each.type, item) for each, item in pairs)
        except (TypeError, ValueError):
            raise RuntimeError(
                f"{self.name}: expected results that fit {self}, got {type(returned).__name__}"
            ) from None
        return checked[0] if count == 1 else checked or None

    def _misfit(self, got: str) -> RuntimeError:
        return Misfit(f"{self.name}: expected arguments that fit {self}, got {got}")

    def __repr__(self) -> str:
        return self._text


class Misfit(RuntimeError):
    """An overload does not take the arguments of a call."""


def _type_of(hint: Any, where: str, alias: str = "") -> str:
    origin, members = typing.get_origin(hint), typing.get_args(hint)
    if origin in (typing.Union, types.UnionType):
        present = [member for member in members if member is not type(None)]
        optional = "?" * (len(present) < len(members))
        if set(present) == {int, float, bool}:
            return "Scalar" + optional
        if len(present) == 1:
            return _type_of(present[0], where, alias) + optional
    elif origin in (list, collections.abc.Sequence) and members:
        return _type_of(members[0], where, alias) + "[]"
    elif hint in _NAMES:
        return _NAMES[hint] + alias
    got = "none" if hint is _EMPTY else hint
    raise ValueError(
        f"infer_schema: expected {where} to be annotated as a tensor, number, str, dtype or device, which may be "
        f"optional or in a list, got {got}"
    )


def _default_of(value: Any, name: str) -> str:
    if isinstance(value, str | rtensor.device):
        return '"{}"'.format(str(value).replace("\\", "\\\\").replace('"', "\\x22"))
    if value is None or isinstance(value, int | float | rtensor.dtype):
        return str(value).rpartition(".")[2] if isinstance(value, rtensor.dtype) else str(value)
    raise ValueError(f"infer_schema: expected a plain value as the default of {name}, got {type(value).__name__}")


def infer_schema(
    prototype_function: Callable[..., Any], /, *, mutates_args: str | Iterable[str], op_name: str | None = None
) -> str:
    """The schema of an annotated function that writes to the tensors named in `mutates_args`, or to "unknown" ones."""
    if isinstance(mutates_args, str) and mutates_args != "unknown":
        raise ValueError(f"infer_schema: expected several names or 'unknown' as mutates_args, got {mutates_args!r}")
    signature, parts = inspect.signature(prototype_function, eval_str=True), list[str]()
    written = set() if mutates_args == "unknown" else set(mutates_args)
    if unknown := written - signature.parameters.keys():
        raise ValueError(f"infer_schema: expected mutates_args to name parameters, got {min(unknown)!r}")
    for position, (name, parameter) in enumerate(signature.parameters.items()):
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise ValueError(f"infer_schema: expected ordinary or keyword-only parameters, got {parameter}")
        if parameter.kind is parameter.KEYWORD_ONLY and "*" not in parts:
            parts.append("*")
        kind = _type_of(parameter.annotation, name)
        if kind.startswith("Tensor") and (name in written or mutates_args == "unknown"):
            kind = _type_of(parameter.annotation, name, f"(a{position}!)")
        elif name in written:
            raise ValueError(f"infer_schema: expected mutates_args to name tensors, got the {kind} {name!r}")
        default = "" if parameter.default is _EMPTY else f"={_default_of(parameter.default, name)}"
        parts.append(f"{kind} {name}{default}")
    result = signature.return_annotation
    if result is None or typing.get_origin(result) is tuple:
        returns = f"({', '.join(_type_of(hint, 'the result') for hint in typing.get_args(result))})"
    else:
        returns = _type_of(result, "the result")
    return f"{op_name or ''}({', '.join(parts)}) -> {returns}"

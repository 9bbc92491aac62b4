"""Modules that hold a list or a dict of modules or of parameters, where a plain tensor becomes a `Parameter`."""

from __future__ import annotations

import operator
import warnings
from collections import OrderedDict
from collections.abc import ItemsView, Iterable, Iterator, KeysView, Mapping, MutableMapping, ValuesView
from itertools import groupby, islice
from typing import Any, Self, cast, overload

from rtensor import Tensor
from rtensor.nn.modules.module import Module
from rtensor.nn.parameter import Parameter

__all__ = ["Container", "ModuleDict", "ModuleList", "ParameterDict", "ParameterList", "Sequential"]


# How far from either end a position is found by counting.
_NEAR = 64


def _children(module: Module) -> dict[str, Module]:
    children: dict[str, Module] = module.__dict__["_modules"]
    return children


class _ModuleSequence(Module):
    """The list operations that `Sequential` and `ModuleList` share."""

    def __len__(self) -> int:
        return len(_children(self))

    def __iter__(self) -> Iterator[Module]:
        children: dict[str, Module] = self.__dict__["_modules"]  # not `_children`, since every forward pass comes here
        return iter(children.values())

    def _name_at(self, index: int) -> str:
        if not -len(self) <= operator.index(index) < len(self):
            raise IndexError(f"{type(self).__name__}: index {index} is out of range for {len(self)} modules")
        children = _children(self)
        position = operator.index(index) % len(children)
        if position < _NEAR:
            return next(islice(children, position, None))
        if (from_end := len(children) - 1 - position) < _NEAR:
            return next(islice(reversed(children), from_end, None))
        return self._names()[position]

    def _get_abs_string_index(self, idx: int) -> str:
        return self._name_at(idx)

    def _get_item_by_idx(self, iterator: Iterable[Any], idx: int) -> Any:
        return list(iterator)[idx]

    def _names(self) -> list[str]:
        """Kept between calls, as a dict has no positions. Its size and ends show a library's direct writes."""
        children = _children(self)
        source, names = self.__dict__.get("_listed", (None, []))
        ends = next(iter(children)), next(reversed(children))
        if source is not children or len(names) != len(children) or (names[0], names[-1]) != ends:
            self.__dict__["_listed"] = children, (names := list(children))
        return cast("list[str]", names)

    def __delattr__(self, name: str) -> None:
        self.__dict__.pop("_listed", None)
        super().__delattr__(name)

    def __getstate__(self) -> Any:
        self.__dict__.pop("_listed", None)
        return super().__getstate__()

    def _checked(self, modules: Iterable[Module]) -> list[Module]:
        modules = list(modules)
        for module in modules:
            if module is not None and not isinstance(module, Module):
                raise TypeError(f"{type(self).__name__}: expected a Module, got {type(module).__name__}")
        return modules

    def _renumber(self, modules: list[Module]) -> None:
        self.__dict__.pop("_listed", None)
        self._modules.clear()
        self._modules.update((str(number), module) for number, module in enumerate(modules))

    def _slice(self, index: slice) -> Self:
        raise NotImplementedError

    @overload
    def __getitem__(self, index: int) -> Module: ...
    @overload
    def __getitem__(self, index: slice) -> Self: ...
    def __getitem__(self, index: int | slice) -> Module:
        if isinstance(index, slice):
            return self._slice(index)
        return _children(self)[self._name_at(index)]

    def __setitem__(self, index: int, module: Module) -> None:
        self.add_module(self._name_at(index), module)

    def __delitem__(self, index: int | slice) -> None:
        if not isinstance(index, slice):
            name = self._name_at(index)
            if name == str(len(self) - 1) == self._name_at(-1) and self._name_at(0) == "0":
                delattr(self, name)  # the rest keep their numbers
                return
        modules = list(self)
        del modules[index]
        self._renumber(modules)

    def __iadd__(self, modules: Iterable[Module]) -> Self:
        return self.extend(modules)

    def append(self, module: Module) -> Self:
        """Add a module at the end."""
        return self.extend([module])

    def extend(self, modules: Iterable[Module]) -> Self:
        """Add modules at the end."""
        for module in self._checked(modules):
            number = len(self)
            while str(number) in self._modules:  # a slice of a Sequential keeps its names, so this one may be taken
                number += 1
            self.add_module(str(number), module)
        return self

    def insert(self, index: int, module: Module) -> Self:
        """Add a module before position `index`, and number all the modules afresh."""
        if not -len(self) <= operator.index(index) <= len(self):
            raise IndexError(f"{type(self).__name__}.insert: index {index} is out of range for {len(self)} modules")
        if index == len(self) and (not index or self._name_at(-1) == str(index - 1)):
            return self.append(module)
        modules = list(self)
        modules[index:index] = self._checked([module])
        self._renumber(modules)
        return self

    def pop(self, key: int | slice) -> Module:
        """Remove and return the module or modules at `key`, and number the rest afresh."""
        module = self[key]
        del self[key]
        return module


class Sequential(_ModuleSequence):
    """Feeds the output of each module to the next. Takes the modules, or one OrderedDict that names them."""

    @overload
    def __init__(self, *args: Module) -> None: ...
    @overload
    def __init__(self, arg: OrderedDict[str, Module], /) -> None: ...
    def __init__(self, *args: Any) -> None:
        super().__init__()
        if len(args) == 1 and isinstance(args[0], OrderedDict):
            for name, module in args[0].items():
                self.add_module(name, module)
        else:
            self.extend(args)

    def _slice(self, index: slice) -> Self:
        names = map(self._name_at, range(len(self))[index])
        return type(self)(OrderedDict((name, _children(self)[name]) for name in names))

    def __add__(self, other: Sequential) -> Sequential:
        if not isinstance(other, Sequential):
            raise ValueError(f"Sequential: expected another Sequential to add, got {type(other).__name__}")
        return Sequential(*self, *other)

    def __mul__(self, count: int) -> Sequential:
        if operator.index(count) <= 0:
            raise ValueError(f"Sequential: expected a positive number of repeats, got {count}")
        return Sequential(*list(self) * count)

    __rmul__ = __mul__

    def forward(self, input: Any) -> Any:
        for module in self:
            input = module(input)
        return input


class ModuleList(_ModuleSequence):
    """A list whose modules are registered as children."""

    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        super().__init__()
        if modules is not None:
            self.extend(modules)

    def _name_at(self, index: int) -> str:
        children = _children(self)
        count, position = len(children), operator.index(index)
        is_numbered = "0" in children and str(count - 1) in children
        if is_numbered and -count <= position < count and (name := str(position % count)) in children:
            return name
        return super()._name_at(index)

    def _slice(self, index: slice) -> Self:
        return type(self)([_children(self)[self._name_at(position)] for position in range(len(self))[index]])

    def __add__(self, other: Iterable[Module]) -> ModuleList:
        return ModuleList([*self, *other])

    def _child_lines(self) -> list[str]:
        lines, start = [], 0
        for text, run in groupby(map(repr, self)):
            count = len(list(run))
            lines.append(f"({start}): {text}" if count == 1 else f"({start}-{start + count - 1}): {count} x {text}")
            start += count
        return lines


class ModuleDict(Module):
    """A dict whose modules are registered as children, in order of insertion."""

    def __init__(self, modules: Mapping[str, Module] | Iterable[tuple[str, Module]] | None = None) -> None:
        super().__init__()
        if modules is not None:
            self.update(modules)

    def __getitem__(self, key: str) -> Module:
        return _children(self)[key]

    def __setitem__(self, key: str, module: Module) -> None:
        self.add_module(key, module)

    def __delitem__(self, key: str) -> None:
        del self._modules[key]

    def __len__(self) -> int:
        return len(_children(self))

    def __iter__(self) -> Iterator[str]:
        return iter(_children(self))

    def __contains__(self, key: object) -> bool:
        return key in _children(self)

    def keys(self) -> KeysView[str]:
        """The names, in order."""
        return _children(self).keys()

    def values(self) -> ValuesView[Module]:
        """The modules, in order."""
        return _children(self).values()

    def items(self) -> ItemsView[str, Module]:
        """Pairs of a name and its module, in order."""
        return _children(self).items()

    def clear(self) -> None:
        """Remove every module."""
        self._modules.clear()

    def pop(self, key: str) -> Module:
        """Remove the module of that name, and return it."""
        return cast("Module", self._modules.pop(key))

    def update(self, modules: Mapping[str, Module] | Iterable[tuple[str, Module]]) -> None:
        """Add or replace modules, from a mapping or from pairs."""
        for key, module in dict(modules).items():
            self[key] = module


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


class Container(Module):
    """A module whose children are its keyword arguments. It is deprecated, since any `Module` holds children."""

    def __init__(self, **kwargs: Module) -> None:
        warnings.warn("Container is deprecated; subclass Module", FutureWarning, stacklevel=2)
        super().__init__()
        for name, module in kwargs.items():
            self.add_module(name, module)

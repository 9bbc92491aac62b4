"""Datasets that are chained by calling methods."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, ClassVar, TypeVar

from rtensor.utils.data.dataset import Dataset, IterableDataset

_Item = TypeVar("_Item", covariant=True)
_Element = TypeVar("_Element")
_Class = TypeVar("_Class", bound=type)


class DataChunk(list[_Element]):
    """A list that stands for a batch of samples."""

    def __init__(self, items: Iterable[_Element]) -> None:
        super().__init__(items)
        self.items = list(self)

    def as_str(self, indent: str = "") -> str:
        """The items as text, after `indent`."""
        return f"{indent}[{', '.join(map(str, self))}]"

    def raw_iterator(self) -> Iterator[_Element]:
        """The items that it was made with."""
        return iter(self.items)


class _Chainable:
    functions: ClassVar[dict[str, Callable[..., Any]]]

    @classmethod
    def register_function(cls, function_name: str, function: Callable[..., Any]) -> None:
        """Make `pipe.function_name(...)` call `function(pipe, ...)`, for every pipe of this kind."""
        cls.functions[function_name] = function

    @classmethod
    def register_datapipe_as_function(cls, function_name: str, cls_to_register: type) -> None:
        """`register_function` for a class of pipes, under a name that is not yet taken."""
        if function_name in cls.functions:
            raise ValueError(f"functional_datapipe: expected a new name, got {function_name!r}, which is taken")
        cls.register_function(function_name, cls_to_register)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name not in self.functions:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return partial(self.functions[name], self)


class IterDataPipe(_Chainable, IterableDataset[_Item]):
    """An `IterableDataset` that has a method for each class registered with `functional_datapipe`."""

    functions: ClassVar[dict[str, Callable[..., Any]]] = {}


class MapDataPipe(_Chainable, Dataset[_Item]):
    """A `Dataset` that has a method for each class registered with `functional_datapipe`."""

    functions: ClassVar[dict[str, Callable[..., Any]]] = {}


class functional_datapipe:
    """A decorator for a class of pipes, after which `source.name(...)` makes one from `source` and the arguments."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __call__(self, cls: _Class) -> _Class:
        if not issubclass(cls, IterDataPipe | MapDataPipe):
            raise TypeError(f"functional_datapipe: expected an IterDataPipe or a MapDataPipe, got {cls.__name__}")
        cls.register_datapipe_as_function(self.name, cls)
        return cls

"""Checks and conversions that the layers share."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from typing import Any, TypeAlias, TypeVar

import rtensor
from rtensor.nn import functional
from rtensor.nn.parameter import Parameter

Device: TypeAlias = rtensor.device | str | int | None
DType: TypeAlias = rtensor.dtype | None
Sizes: TypeAlias = int | Sequence[int]
# None if the layer was made without it. Its user knows which, so type checkers should not ask for a test.
OptionalParameter: TypeAlias = Parameter | Any

_T = TypeVar("_T")


def per_dim(sizes: _T | Sequence[_T], rank: int) -> tuple[_T, ...]:
    """A single number stands for the same size in every dimension."""
    return tuple(sizes) if isinstance(sizes, Iterable) else (sizes,) * rank


def new_parameter(shape: Sequence[int], device: Device, dtype: DType) -> Parameter:
    """Its values are left for `reset_parameters` to fill."""
    return Parameter(rtensor.empty(shape, device=device, dtype=dtype))


def hand_down_init(base: type[Any]) -> None:
    """Moves a shared constructor to the classes that inherit it directly.

    Code that replaces a layer's constructor calls `super(Layer, self).__init__`, and expects that of PyTorch's base.
    """
    for layer in base.__subclasses__():
        if "__init__" not in vars(layer):
            layer.__init__ = vars(base)["__init__"]
    del base.__init__


def one_of(owner: object, name: str, value: _T, choices: Collection[_T]) -> _T:
    if value not in choices:
        listed = ", ".join(map(repr, choices))
        raise ValueError(f"{type(owner).__name__}: expected {name} to be one of {listed}, got {value!r}")
    return value


def probability(owner: object, value: float) -> float:
    if not 0 <= value <= 1:
        raise ValueError(f"{type(owner).__name__}: expected a probability between 0 and 1, got {value}")
    return value


def check_rank(
    owner: object, name: str, tensor: rtensor.Tensor, *ranks: int, error: type[Exception] = ValueError
) -> None:
    if tensor.dim() not in ranks:
        expected = " or ".join(map(str, ranks))
        raise error(f"{type(owner).__name__}: expected {name} with {expected} dimensions, got {tensor.dim()}")


def check_shape(
    owner: object, name: str, tensor: rtensor.Tensor, *shapes: tuple[int, ...], error: type[Exception] = RuntimeError
) -> None:
    if tensor.shape not in shapes:
        expected = " or ".join(str(list(shape)) for shape in shapes)
        raise error(f"{type(owner).__name__}: expected {name} of shape {expected}, got {list(tensor.shape)}")


def changed_settings(module: object, **defaults: object) -> str:
    """For `extra_repr`: ", name=value" for each attribute that differs from its default."""
    return "".join(f", {name}={value}" for name in defaults if (value := getattr(module, name)) != defaults[name])


def in_functional(name: str) -> Any:
    """A class attribute that looks a function up at each use, since profilers replace those of `nn.functional`."""
    return rtensor._C._Forwarded(functional, name)

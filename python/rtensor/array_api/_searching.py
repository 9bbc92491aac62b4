"""Searching, sorting and distinct values."""

from typing import NamedTuple, overload

import rtensor
from rtensor import Tensor
from rtensor.array_api._arguments import Operand, promoted

__all__ = [
    "argmax",
    "argmin",
    "argsort",
    "nonzero",
    "searchsorted",
    "sort",
    "unique_all",
    "unique_counts",
    "unique_inverse",
    "unique_values",
    "where",
]


class UniqueAllResult(NamedTuple):
    values: Tensor
    indices: Tensor
    inverse_indices: Tensor
    counts: Tensor


class UniqueCountsResult(NamedTuple):
    values: Tensor
    counts: Tensor


class UniqueInverseResult(NamedTuple):
    values: Tensor
    inverse_indices: Tensor


def argmax(x: Tensor, /, *, axis: int | None = None, keepdims: bool = False) -> Tensor:
    """The position of the first greatest element."""
    return rtensor.argmax(x, axis, keepdims)


def argmin(x: Tensor, /, *, axis: int | None = None, keepdims: bool = False) -> Tensor:
    """The position of the first least element."""
    return rtensor.argmin(x, axis, keepdims)


def argsort(x: Tensor, /, *, axis: int = -1, descending: bool = False, stable: bool = True) -> Tensor:
    """The positions that sort each lane. Ties always keep their order."""
    return rtensor.argsort(x, axis, descending)


def nonzero(x: Tensor, /) -> tuple[Tensor, ...]:
    """The coordinates of the elements that are not zero, as one array for each axis."""
    if x.ndim == 0:
        raise ValueError("nonzero: expected an array with a dimension, got a 0-dim one")
    return x.nonzero().unbind(1)


def searchsorted(x1: Tensor, x2: Operand, /, *, side: str = "left", sorter: Tensor | None = None) -> Tensor:
    """Where each of `x2` would go in the sorted vector `x1`."""
    if isinstance(x2, Tensor):
        x1, x2 = promoted("searchsorted", x1, x2)
    return rtensor.searchsorted(x1, x2, side=side, sorter=None if sorter is None else sorter.long())


def sort(x: Tensor, /, *, axis: int = -1, descending: bool = False, stable: bool = True) -> Tensor:
    """Each lane in order."""
    return rtensor.sort(x, axis, descending).values


def unique_all(x: Tensor, /) -> UniqueAllResult:
    """The distinct values, where each first occurs, which of them each element is, and their counts."""
    flat = x.flatten()
    order = (flat.imag if flat.is_complex() else flat).argsort()
    if flat.is_complex():
        order = order[flat.real[order].argsort()]
    ordered = flat[order]
    is_first = rtensor.ones_like(ordered, dtype=rtensor.bool)
    is_first[1:] = ordered[1:] != ordered[:-1]
    starts = is_first.nonzero().flatten()
    inverse = rtensor.empty_like(order).scatter_(0, order, is_first.cumsum(0) - 1)
    counts = starts.diff(append=starts.new_full([1], len(flat)))
    return UniqueAllResult(ordered[starts], order[starts], inverse.view(x.shape), counts)


def unique_counts(x: Tensor, /) -> UniqueCountsResult:
    """The distinct values, and how often each occurs."""
    values, _, _, counts = unique_all(x)
    return UniqueCountsResult(values, counts)


def unique_inverse(x: Tensor, /) -> UniqueInverseResult:
    """The distinct values, and which of them each element is."""
    values, _, inverse, _ = unique_all(x)
    return UniqueInverseResult(values, inverse)


def unique_values(x: Tensor, /) -> Tensor:
    """The distinct values, in order. Each NaN is distinct."""
    return unique_all(x).values


@overload
def where(condition: Tensor, /) -> tuple[Tensor, ...]: ...
@overload
def where(condition: Tensor, x1: Operand, x2: Operand, /) -> Tensor: ...
def where(condition: Tensor, x1: Operand | None = None, x2: Operand | None = None, /) -> Tensor | tuple[Tensor, ...]:
    """The standard has no form with the condition alone, but scikit-learn uses NumPy's."""
    if x1 is None and x2 is None:
        return nonzero(condition)
    if x1 is None or x2 is None:
        raise ValueError("where: expected both x1 and x2 or neither, got one of them")
    if isinstance(x1, Tensor) or isinstance(x2, Tensor):
        x1, x2 = promoted("where", x1, x2)
    return rtensor.where(condition, x1, x2)

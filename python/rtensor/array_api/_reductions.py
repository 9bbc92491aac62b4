"""Reductions and scans."""

from collections.abc import Callable
from typing import Any

import rtensor
from rtensor import Tensor
from rtensor.array_api._arguments import Axes, DType, axes_of, sole_axis
from rtensor.array_api._dtypes import isdtype

__all__ = [
    "all",
    "any",
    "count_nonzero",
    "cumulative_prod",
    "cumulative_sum",
    "diff",
    "max",
    "mean",
    "min",
    "prod",
    "std",
    "sum",
    "var",
]


def reduced(operator: Callable[..., Tensor], x: Tensor, axis: Axes | None, keepdims: bool, **options: Any) -> Tensor:
    axes = axes_of(x, axis)
    # To PyTorch, no dimensions means all of them.
    return operator(x, dim=axes, keepdim=keepdims, **options) if axes else operator(x[None], dim=(0,), **options)


def total_dtype(x: Tensor, dtype: DType) -> DType:
    return rtensor.uint64 if dtype is None and isdtype(x.dtype, "unsigned integer") else dtype


def _product(x: Tensor, dim: tuple[int, ...], dtype: DType, keepdim: bool = False) -> Tensor:
    kept = x.ndim - len(dim)
    result = x.movedim(dim, tuple(range(kept, x.ndim))).flatten(kept).prod(-1, dtype=dtype)
    folded = {axis % x.ndim for axis in dim}
    return result.reshape([1 if axis in folded else size for axis, size in enumerate(x.shape)]) if keepdim else result


def all(x: Tensor, /, *, axis: Axes | None = None, keepdims: bool = False) -> Tensor:
    """Whether every element is true."""
    return reduced(rtensor.all, x, axis, keepdims).bool()


def any(x: Tensor, /, *, axis: Axes | None = None, keepdims: bool = False) -> Tensor:
    """Whether some element is true."""
    return reduced(rtensor.any, x, axis, keepdims).bool()


def count_nonzero(x: Tensor, /, *, axis: Axes | None = None, keepdims: bool = False) -> Tensor:
    """How many elements are not zero."""
    return reduced(rtensor.sum, rtensor.ne(x, 0), axis, keepdims)


def max(x: Tensor, /, *, axis: Axes | None = None, keepdims: bool = False) -> Tensor:
    """The greatest element."""
    return reduced(rtensor.amax, x, axis, keepdims)


def mean(x: Tensor, /, *, axis: Axes | None = None, keepdims: bool = False) -> Tensor:
    """The arithmetic mean."""
    return reduced(rtensor.mean, x, axis, keepdims)


def min(x: Tensor, /, *, axis: Axes | None = None, keepdims: bool = False) -> Tensor:
    """The least element."""
    return reduced(rtensor.amin, x, axis, keepdims)


def prod(x: Tensor, /, *, axis: Axes | None = None, dtype: DType = None, keepdims: bool = False) -> Tensor:
    """The product of the elements."""
    return reduced(_product, x, axis, keepdims, dtype=total_dtype(x, dtype))


def std(x: Tensor, /, *, axis: Axes | None = None, correction: float = 0.0, keepdims: bool = False) -> Tensor:
    """The square root of `var`."""
    return reduced(rtensor.std, x, axis, keepdims, correction=correction)


def sum(x: Tensor, /, *, axis: Axes | None = None, dtype: DType = None, keepdims: bool = False) -> Tensor:
    """The sum of the elements."""
    return reduced(rtensor.sum, x, axis, keepdims, dtype=total_dtype(x, dtype))


def var(x: Tensor, /, *, axis: Axes | None = None, correction: float = 0.0, keepdims: bool = False) -> Tensor:
    """The sum of squared deviations, over the count less `correction`."""
    return reduced(rtensor.var, x, axis, keepdims, correction=correction)


def _after(initial: int, totals: Tensor, axis: int) -> Tensor:
    shape = list(totals.shape)
    shape[axis] = 1
    return rtensor.cat([totals.new_full(shape, initial), totals], axis)


def cumulative_prod(
    x: Tensor, /, *, axis: int | None = None, dtype: DType = None, include_initial: bool = False
) -> Tensor:
    """Running products, after a 1 if `include_initial`."""
    axis = sole_axis("cumulative_prod", x, axis)
    totals = x.cumprod(axis, dtype=total_dtype(x, dtype))
    return _after(1, totals, axis) if include_initial else totals


def cumulative_sum(
    x: Tensor, /, *, axis: int | None = None, dtype: DType = None, include_initial: bool = False
) -> Tensor:
    """Running sums, after a 0 if `include_initial`."""
    axis = sole_axis("cumulative_sum", x, axis)
    totals = x.cumsum(axis, dtype=total_dtype(x, dtype))
    return _after(0, totals, axis) if include_initial else totals


def diff(
    x: Tensor, /, n: int = 1, *, axis: int = -1, prepend: Tensor | None = None, append: Tensor | None = None
) -> Tensor:
    """The standard takes `n` only by keyword, but scikit-learn passes it by position."""
    return rtensor.diff(x, n, axis, prepend, append)

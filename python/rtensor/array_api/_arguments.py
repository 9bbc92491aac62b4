"""Reads arguments as the standard does, where PyTorch reads them otherwise."""

from collections.abc import Sequence
from typing import TypeAlias, cast

import rtensor
from rtensor import Tensor

Axes: TypeAlias = int | Sequence[int]
Device: TypeAlias = rtensor.device | str | int | None
DType: TypeAlias = rtensor.dtype | None
Operand: TypeAlias = Tensor | complex


def listed(values: Axes) -> tuple[int, ...]:
    return tuple(values) if isinstance(values, Sequence) else (values,)


def axes_of(x: Tensor, axis: Axes | None) -> tuple[int, ...]:
    return tuple(range(x.ndim)) if axis is None else listed(axis)


def sole_axis(operation: str, x: Tensor, axis: int | None) -> int:
    if axis is None and x.ndim != 1:
        raise ValueError(f"{operation}: expected an axis, or an array with 1 dimension, got one with {x.ndim}")
    return 0 if axis is None else axis


def positions(operation: str, indices: Tensor) -> Tensor:
    """PyTorch takes only some integer dtypes as indices, and `uint8` as a mask."""
    if not is_integral(indices.dtype):
        raise TypeError(f"{operation}: expected integers, got {indices.dtype}")
    return indices.long()


def is_integral(dtype: rtensor.dtype) -> bool:
    return not (dtype is rtensor.bool or dtype.is_floating_point or dtype.is_complex)


def promoted(operation: str, x1: Operand, x2: Operand) -> tuple[Tensor, Tensor]:
    """Tensors of one dtype. Unlike in PyTorch, one with no dimensions counts as much as any other."""
    if isinstance(x1, Tensor) and isinstance(x2, Tensor):
        dtype = rtensor.promote_types(x1.dtype, x2.dtype)
        return x1.to(dtype), x2.to(dtype)
    if not isinstance(array := x1 if isinstance(x1, Tensor) else x2, Tensor):
        raise TypeError(f"{operation}: expected at least one array, got {type(x1).__name__} and {type(x2).__name__}")
    dtype = rtensor.result_type(x1, x2)
    number = x2 if array is x1 else x1
    if is_integral(dtype) and not (limits := rtensor.iinfo(dtype)).min <= cast(int, number) <= limits.max:
        raise OverflowError(f"{operation}: expected a number that fits {dtype}, got {number}")
    return rtensor.as_tensor(x1, dtype, array.device), rtensor.as_tensor(x2, dtype, array.device)

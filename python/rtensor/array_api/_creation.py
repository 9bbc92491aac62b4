"""Making arrays."""

from typing import Any

import rtensor
from rtensor import Tensor, from_dlpack
from rtensor.array_api._arguments import Axes, Device, DType, Operand, listed
from rtensor.array_api._buffers import read_buffer

__all__ = [
    "arange",
    "asarray",
    "empty",
    "empty_like",
    "eye",
    "from_dlpack",
    "full",
    "full_like",
    "linspace",
    "meshgrid",
    "ones",
    "ones_like",
    "tril",
    "triu",
    "zeros",
    "zeros_like",
]


def arange(
    start: float, /, stop: float | None = None, step: float = 1, *, dtype: DType = None, device: Device = None
) -> Tensor:
    """Numbers `step` apart, from `start` up to but not including `stop`."""
    if stop is None:
        start, stop = 0, start
    if stop < start if step > 0 else stop > start:  # which PyTorch refuses
        start = stop = 0 * (start + stop)
    return rtensor.arange(start, stop, step, dtype=dtype, device=device)


def asarray(obj: Any, /, *, dtype: DType = None, device: Device = None, copy: bool | None = None) -> Tensor:
    """An array of `obj`, which shares its memory if it can and `copy` allows."""
    if not hasattr(obj, "__array__") and (buffer := read_buffer(obj, may_copy=copy is not False)) is not None:
        obj, device = buffer, rtensor.get_default_device() if device is None else device
    return rtensor.asarray(obj, dtype=dtype, device=device, copy=copy)


def empty(shape: Axes, *, dtype: DType = None, device: Device = None) -> Tensor:
    """An array whose elements are not set."""
    return rtensor.empty(listed(shape), dtype=dtype, device=device)


def empty_like(x: Tensor, /, *, dtype: DType = None, device: Device = None) -> Tensor:
    """`empty`, with the shape of `x`."""
    return rtensor.empty_like(x, dtype=dtype, device=device)


def eye(n_rows: int, n_cols: int | None = None, /, *, k: int = 0, dtype: DType = None, device: Device = None) -> Tensor:
    """A matrix with ones on diagonal `k`, and zeros elsewhere."""
    result = zeros((n_rows, n_rows if n_cols is None else n_cols), dtype=dtype, device=device)
    result.diagonal(max(-n_rows, min(k, result.size(1)))).fill_(1)
    return result


def full(shape: Axes, fill_value: Operand, *, dtype: DType = None, device: Device = None) -> Tensor:
    """An array with one value everywhere."""
    if isinstance(fill_value, Tensor):
        return asarray(fill_value, dtype=dtype, device=device).expand(listed(shape)).clone()
    return rtensor.full(listed(shape), fill_value, dtype=dtype, device=device)


def full_like(x: Tensor, /, fill_value: complex, *, dtype: DType = None, device: Device = None) -> Tensor:
    """`full`, with the shape of `x`."""
    return rtensor.full_like(x, fill_value, dtype=dtype, device=device)


def linspace(
    start: complex, stop: complex, /, num: int, *, dtype: DType = None, device: Device = None, endpoint: bool = True
) -> Tensor:
    """`num` evenly spaced numbers from `start` to `stop`."""
    if num < 0:
        raise ValueError(f"linspace: expected a num of at least 0, got {num}")
    return rtensor.linspace(start, stop, num if endpoint else num + 1, dtype=dtype, device=device)[:num]


def meshgrid(*arrays: Tensor, indexing: str = "xy") -> list[Tensor]:
    """A grid of coordinates for each of the vectors."""
    return list(rtensor.meshgrid(arrays, indexing=indexing)) if arrays else []


def ones(shape: Axes, *, dtype: DType = None, device: Device = None) -> Tensor:
    """An array of ones."""
    return rtensor.ones(listed(shape), dtype=dtype, device=device)


def ones_like(x: Tensor, /, *, dtype: DType = None, device: Device = None) -> Tensor:
    """`ones`, with the shape of `x`."""
    return rtensor.ones_like(x, dtype=dtype, device=device)


def tril(x: Tensor, /, *, k: int = 0) -> Tensor:
    """Each matrix with zeros above diagonal `k`."""
    return rtensor.tril(x, k)


def triu(x: Tensor, /, *, k: int = 0) -> Tensor:
    """Each matrix with zeros below diagonal `k`."""
    return rtensor.triu(x, k)


def zeros(shape: Axes, *, dtype: DType = None, device: Device = None) -> Tensor:
    """An array of zeros."""
    return rtensor.zeros(listed(shape), dtype=dtype, device=device)


def zeros_like(x: Tensor, /, *, dtype: DType = None, device: Device = None) -> Tensor:
    """`zeros`, with the shape of `x`."""
    return rtensor.zeros_like(x, dtype=dtype, device=device)

"""Turning samples into tensors."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from typing import Any

import rtensor
from rtensor import Tensor
from rtensor.utils._containers import rebuilt


def _is_numpy_numbers(value: Any) -> bool:
    numpy = sys.modules.get("numpy")  # no value can be NumPy's unless it is loaded
    return numpy is not None and isinstance(value, numpy.ndarray | numpy.generic) and value.dtype.kind in "biufc"


def _is_sequence(value: object) -> bool:
    return isinstance(value, Sequence) and not isinstance(value, str | bytes)


def _sequence_like(like: Sequence[Any], values: list[Any]) -> Any:
    """As in PyTorch, a plain tuple becomes a list."""
    return rebuilt(like, values) if hasattr(like, "_fields") or isinstance(like, list) else values


def default_convert(data: Any) -> Any:
    """One sample, with its NumPy arrays and numbers as tensors."""
    if _is_numpy_numbers(data):
        return rtensor.as_tensor(data)
    if isinstance(data, Mapping):
        return rebuilt(data, list(map(default_convert, data.values())))
    return _sequence_like(data, list(map(default_convert, data))) if _is_sequence(data) else data


def default_collate(batch: Sequence[Any]) -> Any:
    """Stack the tensors, arrays and numbers of several samples, within the containers that a sample has."""
    first = batch[0]
    if isinstance(first, Tensor):
        return rtensor.stack(list(batch))
    if isinstance(first, str | bytes):
        return batch
    if _is_numpy_numbers(first):
        return rtensor.stack(list(map(rtensor.as_tensor, batch)))
    if isinstance(first, int | float):
        return rtensor.tensor(batch, dtype=rtensor.float64 if isinstance(first, float) else None)
    if isinstance(first, Mapping):
        return rebuilt(first, [default_collate([sample[key] for sample in batch]) for key in first])
    if not _is_sequence(first):
        got = f"{type(first).__name__} of {first.dtype}" if hasattr(first, "dtype") else type(first).__name__
        raise TypeError(
            f"default_collate: expected tensors, numeric arrays, numbers, strings, dicts or lists, got {got}"
        )
    if len(lengths := set(map(len, batch))) > 1:
        raise RuntimeError(f"default_collate: expected samples of equal size, got sizes {sorted(lengths)}")
    return _sequence_like(first, [default_collate(column) for column in zip(*batch, strict=True)])

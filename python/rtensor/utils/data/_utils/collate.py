"""Turning samples into tensors."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import rtensor
from rtensor import Tensor, _layouts
from rtensor.utils._containers import rebuilt
from rtensor.utils.data import _slabs

_Functions = Mapping[type | tuple[type, ...], Callable[..., Any]] | None

default_collate_err_msg_format = (
    "default_collate: expected tensors, numeric arrays, numbers, strings, dicts or lists, got {}"
)
# Finds NumPy's strings and objects in a `dtype.str`.
np_str_obj_array_pattern = re.compile("[OSUa]")


def _is_numpy_numbers(value: Any) -> bool:
    numpy = sys.modules.get("numpy")  # no value can be NumPy's unless it is loaded
    return numpy is not None and isinstance(value, numpy.ndarray | numpy.generic) and value.dtype.kind in "biufc"


def _is_sequence(value: object) -> bool:
    return isinstance(value, Sequence) and not isinstance(value, str | bytes)


def _sequence_like(like: Sequence[Any], values: list[Any]) -> Any:
    """As in PyTorch, a plain tuple becomes a list."""
    return rebuilt(like, values) if hasattr(like, "_fields") or isinstance(like, list) else values


def _as_tensor(value: Any) -> Tensor:
    return rtensor.as_tensor(value, dtype=rtensor.float64 if isinstance(value, float) else None)


def _stacked_in_slab(outbox: _slabs.Outbox, samples: list[Tensor]) -> Tensor | None:
    """In a worker, a large batch of like samples is made in the memory that will carry it."""
    shape, dtype = samples[0].shape, samples[0].dtype

    def is_usual(x: Tensor) -> bool:
        is_plain = type(x) is Tensor and x.is_cpu and _layouts.is_plain(x) and not (x.requires_grad or x.has_names())
        return is_plain and x.dtype is dtype and x.shape == shape

    if not is_usual(samples[0]) or (batch := outbox.empty((len(samples), *shape), dtype)) is None:
        return None
    if not all(map(is_usual, samples)):
        return None
    for row, sample in zip(batch, samples, strict=True):
        row.copy_(sample)
    return batch


def _stacked(samples: list[Tensor]) -> Tensor:
    """Samples of several dtypes get one that holds all their values."""
    if _slabs.outbox and (shared := _stacked_in_slab(_slabs.outbox, samples)) is not None:
        return shared
    batch = rtensor.stack(samples)
    dtype = batch.dtype
    if not (dtype.is_floating_point or dtype.is_complex):
        return batch
    others = [sample for sample in samples if sample.dtype is not dtype]
    if not others or _holds(dtype, others):
        return batch
    widest = rtensor.promote_types(dtype, rtensor.float64)
    if not _holds(widest, others):
        raise ValueError(
            f"default_collate: expected integers that {widest} holds exactly beside floats, got larger ones"
        )
    return rtensor.stack([sample.to(widest) for sample in samples])


def _holds(dtype: rtensor.dtype, samples: list[Tensor]) -> bool:
    """Promotion rounds only integers."""
    integers = (sample for sample in samples if not (sample.is_floating_point() or sample.is_complex()))
    return all(sample.to(dtype).real.to(sample.dtype).equal(sample) for sample in integers)


def default_convert(data: Any) -> Any:
    """One sample, with its NumPy arrays and numbers as tensors."""
    if _is_numpy_numbers(data):
        return rtensor.as_tensor(data)
    if isinstance(data, Mapping):
        return rebuilt(data, list(map(default_convert, data.values())))
    return _sequence_like(data, list(map(default_convert, data))) if _is_sequence(data) else data


def collate_tensor_fn(batch: Sequence[Tensor], *, collate_fn_map: _Functions = None) -> Tensor:
    """Stacks tensors."""
    return _stacked(list(batch))


def collate_number_fn(batch: Sequence[Any], *, collate_fn_map: _Functions = None) -> Tensor:
    """Stacks Python's or NumPy's numbers, or NumPy's arrays."""
    if len(set(map(type, batch))) > 1:
        return _stacked(list(map(_as_tensor, batch)))
    if isinstance(batch[0], int | float):
        return rtensor.tensor(batch, dtype=rtensor.float64 if isinstance(batch[0], float) else None)
    return _stacked(list(map(rtensor.as_tensor, batch)))


collate_float_fn = collate_int_fn = collate_numpy_array_fn = collate_numpy_scalar_fn = collate_number_fn


def collate_str_fn(batch: Sequence[str | bytes], *, collate_fn_map: _Functions = None) -> Sequence[str | bytes]:
    """Leaves strings as they are."""
    return batch


# What `default_collate` does with each type of sample. Programs add their own types.
default_collate_fn_map: dict[type | tuple[type, ...], Callable[..., Any]] = {
    Tensor: collate_tensor_fn,
    float: collate_number_fn,
    int: collate_number_fn,
    str: collate_str_fn,
    bytes: collate_str_fn,
}


def collate(batch: Sequence[Any], *, collate_fn_map: _Functions = None) -> Any:
    """Applies the function for a sample's type, or else for the first base that is listed, within its containers."""
    first, functions = batch[0], collate_fn_map or {}
    if function := functions.get(type(first)):
        return function(batch, collate_fn_map=functions)
    for kind, function in functions.items():
        if isinstance(first, kind):
            return function(batch, collate_fn_map=functions)
    if _is_numpy_numbers(first):  # its types cannot be listed without importing it
        return collate_number_fn(batch)
    if isinstance(first, Mapping):
        if len(longest := max(batch, key=len)) > len(first):
            raise RuntimeError(f"default_collate: expected samples with the keys {list(first)}, got {list(longest)}")
        return rebuilt(first, [collate([sample[key] for sample in batch], collate_fn_map=functions) for key in first])
    if not _is_sequence(first):
        got = f"{type(first).__name__} of {first.dtype}" if hasattr(first, "dtype") else type(first).__name__
        raise TypeError(default_collate_err_msg_format.format(got))
    if len(lengths := set(map(len, batch))) > 1:
        raise RuntimeError(f"default_collate: expected samples of equal size, got sizes {sorted(lengths)}")
    return _sequence_like(first, [collate(column, collate_fn_map=functions) for column in zip(*batch, strict=True)])


def default_collate(batch: Sequence[Any]) -> Any:
    """Stack the tensors, arrays and numbers of several samples, within the containers that a sample has."""
    return collate(batch, collate_fn_map=default_collate_fn_map)

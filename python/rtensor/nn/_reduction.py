"""The older ways to name a loss's reduction."""

from __future__ import annotations

import warnings

_NUMBERS = {"none": 0, "mean": 1, "sum": 2}


def get_enum(reduction: str) -> int:
    """The number by which ATen's functions take a reduction."""
    if reduction not in _NUMBERS:
        raise ValueError(f"reduction: expected 'none', 'mean' or 'sum', got {reduction!r}")
    return _NUMBERS[reduction]


def legacy_get_string(size_average: bool | None, reduce: bool | None, emit_warning: bool = True) -> str:
    """The reduction that the two flags stand for. None counts as True."""
    for name, flag in (("size_average", size_average), ("reduce", reduce)):
        if isinstance(flag, str):  # it would count as True, whichever reduction it names
            raise TypeError(f"loss: expected {name} to be a bool, got {flag!r}; pass reduction by keyword")
    reduction = "none" if not (reduce is None or reduce) else "mean" if size_average is None or size_average else "sum"
    if emit_warning:
        warnings.warn(f"size_average and reduce are deprecated; pass reduction={reduction!r}", stacklevel=3)
    return reduction


def legacy_get_enum(size_average: bool | None, reduce: bool | None, emit_warning: bool = True) -> int:
    """The number of the reduction that the two flags stand for."""
    return get_enum(legacy_get_string(size_average, reduce, emit_warning))

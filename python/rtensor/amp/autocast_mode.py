"""Switching mixed precision on and off. Each thread has its own setting."""

from __future__ import annotations

from contextlib import ContextDecorator
from copy import copy
from typing import Self

from rtensor import _C

__all__ = ["autocast", "get_autocast_dtype", "is_autocast_enabled"]

_DEFAULTS = {"cpu": _C.bfloat16, "cuda": _C.float16}


def _slot(device_type: str) -> int:
    if device_type not in _DEFAULTS:
        raise RuntimeError(f"autocast: expected the device type 'cpu' or 'cuda', got {device_type!r}")
    return list(_DEFAULTS).index(device_type)


def _has_autocast(device_type: str) -> bool:
    """It raises for a type that no device has."""
    return _C.device(device_type).type in _DEFAULTS


def is_autocast_enabled(device_type: str = "cuda") -> bool:
    """Whether this thread is inside an enabled `autocast` for that type of device."""
    return _has_autocast(device_type) and _C._autocast_dtypes()[_slot(device_type)] is not None


def get_autocast_dtype(device_type: str) -> _C.dtype:
    """The dtype that `autocast` lowers to there: the one in force, or else the default."""
    return _C._autocast_dtypes()[_slot(device_type)] or _DEFAULTS[device_type]


class autocast(ContextDecorator):
    """Within it, products and convolutions compute in `dtype`, and losses and `linalg` in float32."""

    def __init__(
        self, device_type: str, dtype: _C.dtype | None = None, enabled: bool = True, cache_enabled: bool | None = None
    ) -> None:
        if enabled and dtype not in (None, _C.float32, *_DEFAULTS.values()):
            raise RuntimeError(f"autocast: expected float16, bfloat16 or float32, got {dtype}")
        self._slot = _slot(device_type) if enabled or _has_autocast(device_type) else None
        self._dtype = (dtype or get_autocast_dtype(device_type)) if enabled else None
        self._outer: tuple[list[_C.dtype | None], ...] = ()

    def _recreate_cm(self) -> Self:
        return copy(self)

    def __enter__(self) -> Self:
        dtypes = _C._autocast_dtypes()
        self._outer += (dtypes.copy(),)
        if self._slot is not None:
            dtypes[self._slot] = self._dtype
        _C._set_autocast_dtypes(*dtypes)
        return self

    def __exit__(self, *exception: object) -> None:
        _C._set_autocast_dtypes(*self._outer[-1])
        self._outer = self._outer[:-1]

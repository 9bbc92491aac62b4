"""Switching mixed precision on and off. Each thread has its own setting."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable
from contextlib import ContextDecorator
from copy import copy
from typing import Any, Self

from rtensor import _C
from rtensor.utils._containers import map_leaves

__all__ = ["autocast", "custom_bwd", "custom_fwd", "get_autocast_dtype", "is_autocast_available", "is_autocast_enabled"]

_DEFAULTS = {"cpu": _C.bfloat16, "cuda": _C.float16}


class _Thread(threading.local):
    caches = True
    nesting = 0

    def __init__(self) -> None:
        self.dtypes = dict(_DEFAULTS)


_this_thread = _Thread()


def _slot(device_type: str) -> int:
    if device_type not in _DEFAULTS:
        raise RuntimeError(f"autocast: expected the device type 'cpu' or 'cuda', got {device_type!r}")
    return list(_DEFAULTS).index(device_type)


def is_autocast_available(device_type: str) -> bool:
    """Whether that type of device has `autocast`."""
    return _C.device(device_type).type in _DEFAULTS


def is_autocast_enabled(device_type: str = "cuda") -> bool:
    """Whether this thread is inside an enabled `autocast` for that type of device."""
    return is_autocast_available(device_type) and _C._autocast_dtypes()[_slot(device_type)] is not None


def get_autocast_dtype(device_type: str) -> _C.dtype:
    """The dtype that `autocast` lowers to there: the one in force, or else the default."""
    return _C._autocast_dtypes()[_slot(device_type)] or _this_thread.dtypes[device_type]


def _check_dtype(dtype: _C.dtype) -> None:
    if dtype not in (_C.float32, *_DEFAULTS.values()):
        raise RuntimeError(f"autocast: expected float16, bfloat16 or float32, got {dtype}")


class autocast(ContextDecorator):
    """Within it, products and convolutions compute in `dtype`, and losses and `linalg` in float32."""

    def __init__(
        self, device_type: str, dtype: _C.dtype | None = None, enabled: bool = True, cache_enabled: bool | None = None
    ) -> None:
        if enabled and dtype is not None:
            _check_dtype(dtype)
        self._slot = _slot(device_type) if enabled or is_autocast_available(device_type) else None
        self._dtype = (dtype or get_autocast_dtype(device_type)) if enabled else None
        self._outer: tuple[tuple[list[_C.dtype | None], dict[str, _C.dtype], bool], ...] = ()
        self._caches = cache_enabled

    def _recreate_cm(self) -> Self:
        return copy(self)

    def __enter__(self) -> Self:
        dtypes = _C._autocast_dtypes()
        self._outer += ((dtypes.copy(), _this_thread.dtypes.copy(), _this_thread.caches),)
        _this_thread.nesting += 1
        if self._caches is not None:
            _this_thread.caches = self._caches
        if self._slot is not None:
            dtypes[self._slot] = self._dtype
        _C._set_autocast_dtypes(*dtypes)
        return self

    def __exit__(self, *exception: object) -> None:
        dtypes, _this_thread.dtypes, _this_thread.caches = self._outer[-1]
        _C._set_autocast_dtypes(*dtypes)
        _this_thread.nesting -= 1
        self._outer = self._outer[:-1]


def _cast(tree: Any, device_type: str, dtype: _C.dtype) -> Any:
    """Convert the tensors that `autocast` may: those on that type of device, and narrower than float64."""

    def cast(leaf: Any) -> Any:
        is_float = isinstance(leaf, _C.Tensor) and leaf.is_floating_point() and leaf.dtype is not _C.float64
        return leaf.to(dtype) if is_float and leaf.device.type == device_type else leaf

    return map_leaves(cast, tree)


def custom_fwd(fwd: Callable[..., Any] | None = None, *, device_type: str, cast_inputs: _C.dtype | None = None) -> Any:
    """Decorates the `forward(ctx, ...)` of a `Function`, so that `custom_bwd` can restore its `autocast`.

    With `cast_inputs`, under `autocast` it gets its floating-point tensors in that dtype, and runs with `autocast` off.
    """
    if fwd is None:
        return functools.partial(custom_fwd, device_type=device_type, cast_inputs=cast_inputs)

    @functools.wraps(fwd)
    def forward(ctx: Any, *args: Any, **kwargs: Any) -> Any:
        is_on = is_autocast_enabled(device_type)
        ctx._autocast_dtype = get_autocast_dtype(device_type) if is_on and cast_inputs is None else None
        if not is_on or cast_inputs is None:
            return fwd(ctx, *args, **kwargs)
        with autocast(device_type, enabled=False):
            args, kwargs = _cast((args, kwargs), device_type, cast_inputs)
            return fwd(ctx, *args, **kwargs)

    return forward


def custom_bwd(bwd: Callable[..., Any] | None = None, *, device_type: str) -> Any:
    """Decorates the `backward` of a `Function`, to run under the `autocast` that its `custom_fwd` had."""
    if bwd is None:
        return functools.partial(custom_bwd, device_type=device_type)

    @functools.wraps(bwd)
    def backward(ctx: Any, *grads: Any) -> Any:
        with autocast(device_type, ctx._autocast_dtype, enabled=ctx._autocast_dtype is not None):
            return bwd(ctx, *grads)

    return backward

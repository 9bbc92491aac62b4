"""This thread's `autocast`, set by calls rather than by a block."""

from rtensor import _C
from rtensor.amp.autocast_mode import _check_dtype, _slot, _this_thread, get_autocast_dtype, is_autocast_enabled


def set_autocast_enabled(device_type: str | bool, enabled: bool | None = None) -> None:
    """Switch `autocast` on or off for a type of device, which is "cuda" if only a bool is given."""
    if isinstance(device_type, bool) and enabled is None:
        return set_autocast_enabled("cuda", device_type)
    if not (isinstance(device_type, str) and isinstance(enabled, bool)):
        raise TypeError(f"set_autocast_enabled: expected a device type and a bool, got {device_type!r} and {enabled!r}")
    dtypes, dtype = _C._autocast_dtypes(), get_autocast_dtype(device_type)
    dtypes[_slot(device_type)], _this_thread.dtypes[device_type] = dtype if enabled else None, dtype
    _C._set_autocast_dtypes(*dtypes)


def set_autocast_dtype(device_type: str, dtype: _C.dtype) -> None:
    """Choose the dtype that `autocast` lowers to for a type of device."""
    _check_dtype(dtype)
    dtypes, slot = _C._autocast_dtypes(), _slot(device_type)
    dtypes[slot], _this_thread.dtypes[device_type] = dtypes[slot] and dtype, dtype
    _C._set_autocast_dtypes(*dtypes)


def is_autocast_cpu_enabled() -> bool:
    """`is_autocast_enabled("cpu")`."""
    return is_autocast_enabled("cpu")


def set_autocast_cpu_enabled(enabled: bool) -> None:
    """`set_autocast_enabled("cpu", enabled)`."""
    set_autocast_enabled("cpu", enabled)


def get_autocast_cpu_dtype() -> _C.dtype:
    """`get_autocast_dtype("cpu")`."""
    return get_autocast_dtype("cpu")


def set_autocast_cpu_dtype(dtype: _C.dtype) -> None:
    """`set_autocast_dtype("cpu", dtype)`."""
    set_autocast_dtype("cpu", dtype)


def get_autocast_gpu_dtype() -> _C.dtype:
    """`get_autocast_dtype("cuda")`."""
    return get_autocast_dtype("cuda")


def set_autocast_gpu_dtype(dtype: _C.dtype) -> None:
    """`set_autocast_dtype("cuda", dtype)`."""
    set_autocast_dtype("cuda", dtype)


def set_autocast_cache_enabled(enabled: bool) -> None:
    """Remembered, but with no effect: a converted weight is shared only while it is current and a graph holds it."""
    _this_thread.caches = bool(enabled)


def is_autocast_cache_enabled() -> bool:
    """What `set_autocast_cache_enabled`, or the innermost `autocast` with a `cache_enabled`, was given."""
    return _this_thread.caches


def clear_autocast_cache() -> None:
    """There is nothing to clear, since `autocast` keeps no converted weight alive and uses none that is stale."""


def autocast_increment_nesting() -> int:
    """Count one more open `autocast` block, and return how many there are."""
    _this_thread.nesting += 1
    return _this_thread.nesting


def autocast_decrement_nesting() -> int:
    """Count one fewer open `autocast` block, and return how many there are."""
    _this_thread.nesting -= 1
    return _this_thread.nesting

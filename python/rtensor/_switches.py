"""PyTorch's switches. Those between speed and exactness are remembered, but only TF32 ever makes rtensor less exact."""

from rtensor import _C
from rtensor._creation import TENSOR_TYPES, TensorType

_DEBUG_MODES = ("default", "warn", "error")

_deterministic = _warn_only = _warn_always = False
_checks_nan = True
_interop_threads: int | None = None
_type_chose_gpu = False
_lesser_precision = "high"


def use_deterministic_algorithms(mode: bool, *, warn_only: bool = False) -> None:
    """Ask for results that repeat from run to run, which they do in either mode."""
    global _deterministic, _warn_only
    if not isinstance(mode, bool):
        raise TypeError(f"use_deterministic_algorithms: expected a bool, got {type(mode).__name__}")
    _deterministic, _warn_only = mode, bool(warn_only)


def are_deterministic_algorithms_enabled() -> bool:
    """What `use_deterministic_algorithms` was last given."""
    return _deterministic


def set_float32_matmul_precision(precision: str) -> None:
    """Unless `precision` is "highest", let a GPU's `float32` matrix products use TF32."""
    global _lesser_precision
    if precision not in ("highest", "high", "medium"):
        raise ValueError(f"set_float32_matmul_precision: expected 'highest', 'high' or 'medium', got {precision!r}")
    _lesser_precision = "medium" if precision == "medium" else "high"
    _C._cuda_switch("tf32_products", precision != "highest")


def get_float32_matmul_precision() -> str:
    """What `set_float32_matmul_precision` was last given, or "high" if TF32 was allowed in another way."""
    return _lesser_precision if _C._cuda_switch("tf32_products") else "highest"


def is_deterministic_algorithms_warn_only_enabled() -> bool:
    """What `use_deterministic_algorithms` was last given as `warn_only`."""
    return _warn_only


def set_deterministic_debug_mode(debug_mode: int | str) -> None:
    """`use_deterministic_algorithms` as a level: 0 or "default", 1 or "warn", and 2 or "error"."""
    if not isinstance(debug_mode, int | str):
        raise TypeError(f"set_deterministic_debug_mode: expected an int or a str, got {type(debug_mode).__name__}")
    if debug_mode not in (0, 1, 2, *_DEBUG_MODES):
        raise RuntimeError(
            f"set_deterministic_debug_mode: expected 0 to 2 or one of {_DEBUG_MODES}, got {debug_mode!r}"
        )
    use_deterministic_algorithms(debug_mode not in (0, "default"), warn_only=debug_mode in (1, "warn"))


def get_deterministic_debug_mode() -> int:
    """The level of `set_deterministic_debug_mode`."""
    return (1 if _warn_only else 2) if _deterministic else 0


def set_warn_always(b: bool, /) -> None:
    """Ask that no warning be given only once. None is, so Python's filters alone decide what shows."""
    global _warn_always
    _warn_always = bool(b)


def is_warn_always_enabled() -> bool:
    """What `set_warn_always` was last given."""
    return _warn_always


def set_anomaly_enabled(enabled: bool, check_nan: bool = True) -> None:
    """Make backward passes fail at the first gradient that holds NaN, if both are True."""
    global _checks_nan
    _C._set_anomaly_enabled(bool(enabled and check_nan))
    _checks_nan = bool(check_nan)


def is_anomaly_check_nan_enabled() -> bool:
    """What anomaly detection was last given as `check_nan`."""
    return _checks_nan


def set_flush_denormal(mode: bool) -> bool:
    """Returns False, which says that the mode cannot be set: subnormal numbers are always kept."""
    return False


def set_num_interop_threads(count: int, /) -> None:
    """Set the most threads that may run separate operations at once. Only the program's own threads ever do."""
    global _interop_threads
    if not isinstance(count, int) or count < 1:
        raise RuntimeError(f"set_num_interop_threads: expected a positive int, got {count!r}")
    _interop_threads = count


def get_num_interop_threads() -> int:
    """What `set_num_interop_threads` was last given, or else the number of cores."""
    return _interop_threads or _C._available_cores()


def set_default_tensor_type(t: type | str, /) -> None:
    """`set_default_dtype` by a type such as `DoubleTensor`, or its name. One of `cuda` also sets the default device."""
    global _type_chose_gpu
    chosen = TENSOR_TYPES.get("rtensor." + t.partition(".")[2]) if isinstance(t, str) else t
    if not isinstance(chosen, TensorType) or not chosen.dtype.is_floating_point:
        raise TypeError(f"set_default_tensor_type: expected a floating-point type such as FloatTensor, got {t!r}")
    if chosen.is_cuda:
        _C._Gpu("set_default_tensor_type", None)
    if chosen.is_cuda or _type_chose_gpu:
        _C.set_default_device("cuda" if chosen.is_cuda else None)
    _C.set_default_dtype(chosen.dtype)
    _type_chose_gpu = chosen.is_cuda


def compiled_with_cxx11_abi() -> bool:
    """False, since no part of rtensor is compiled as C++ for the host."""
    return False

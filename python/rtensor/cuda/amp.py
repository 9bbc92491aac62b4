"""The older spellings of `rtensor.amp`, with the device left out."""

from types import SimpleNamespace
from typing import Any

from rtensor import _C, amp
from rtensor.cuda._devices import is_available

__all__ = ["GradScaler", "autocast", "custom_bwd", "custom_fwd"]

# A module in PyTorch, which libraries ask before they turn mixed precision on.
common = SimpleNamespace(amp_definitely_not_available=lambda: not is_available())


class GradScaler(amp.GradScaler):
    """`amp.GradScaler` for the GPU."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__("cuda", *args, **kwargs)


def autocast(enabled: bool = True, dtype: _C.dtype = _C.float16, cache_enabled: bool = True) -> amp.autocast:
    """`amp.autocast` for the GPU."""
    return amp.autocast("cuda", dtype, enabled, cache_enabled)


def custom_fwd(fwd: Any = None, *, cast_inputs: _C.dtype | None = None) -> Any:
    """`amp.custom_fwd` for the GPU."""
    return amp.custom_fwd(fwd, device_type="cuda", cast_inputs=cast_inputs)


def custom_bwd(bwd: Any) -> Any:
    """`amp.custom_bwd` for the GPU."""
    return amp.custom_bwd(bwd, device_type="cuda")

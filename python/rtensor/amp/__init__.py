"""Mixed precision."""

from rtensor.amp.autocast_mode import autocast, get_autocast_dtype, is_autocast_enabled
from rtensor.amp.grad_scaler import GradScaler

__all__ = ["GradScaler", "autocast", "get_autocast_dtype", "is_autocast_enabled"]

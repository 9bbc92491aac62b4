"""Mixed precision."""

from rtensor import _public
from rtensor.amp._autocast import autocast, get_autocast_dtype, is_autocast_enabled
from rtensor.amp._scaler import GradScaler

__all__ = ["GradScaler", "autocast", "get_autocast_dtype", "is_autocast_enabled"]

_public.publish(__name__)

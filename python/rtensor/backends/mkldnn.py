"""rtensor does not use oneDNN, whatever is set here."""

from contextlib import AbstractContextManager

from rtensor.backends._settings import assigned as _assigned
from rtensor.backends._settings import is_available as is_available

enabled = False
deterministic = True
allow_tf32 = False
fp32_precision = "none"


def flags(
    enabled: bool = False, deterministic: bool = False, allow_tf32: bool | None = True, fp32_precision: str = "none"
) -> AbstractContextManager[None]:
    """Assigns the settings for the length of a block."""
    return _assigned(globals(), **locals())

"""rtensor does not use NNPACK, whatever is set here."""

from contextlib import AbstractContextManager

from rtensor.backends._settings import assigned as _assigned
from rtensor.backends._settings import is_available as is_available

_settings = {"enabled": False}


def set_flags(_enabled: bool) -> tuple[bool]:
    """Assigns the setting, and returns what it was."""
    before, _settings["enabled"] = _settings["enabled"], _enabled
    return (before,)


def flags(enabled: bool = False) -> AbstractContextManager[None]:
    """Assigns the setting for the length of a block."""
    return _assigned(_settings, enabled=enabled)

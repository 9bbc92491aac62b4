"""Checkpoints in PyTorch's format, and the functions that pickles of tensors name."""

from rtensor import _public
from rtensor.serialization._allowed import add_safe_globals, clear_safe_globals, get_safe_globals, safe_globals
from rtensor.serialization._devices import MapLocation as _MapLocation
from rtensor.serialization._devices import default_restore_location, location_tag
from rtensor.serialization._errors import SourceChangeWarning
from rtensor.serialization._loading import get_unsafe_globals_in_checkpoint, load
from rtensor.serialization._plain import rebuild_from_parts, rebuild_tensor, rebuild_typed_storage
from rtensor.serialization._records import PyTorchFileReader
from rtensor.serialization._saving import DEFAULT_PROTOCOL as DEFAULT_PROTOCOL
from rtensor.serialization._saving import save
from rtensor.serialization._tensors import _get_layout as _get_layout

__all__ = [
    "PyTorchFileReader",
    "SourceChangeWarning",
    "add_safe_globals",
    "clear_safe_globals",
    "default_restore_location",
    "get_safe_globals",
    "get_unsafe_globals_in_checkpoint",
    "load",
    "location_tag",
    "rebuild_from_parts",
    "rebuild_tensor",
    "rebuild_typed_storage",
    "safe_globals",
    "save",
]

MAP_LOCATION = _MapLocation

_public.publish(__name__)

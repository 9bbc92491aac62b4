"""Where PyTorch keeps `Module`, and where many programs import it from."""

from rtensor.nn._hooks import _WrappedHook
from rtensor.nn._module import Module
from rtensor.nn._state import IncompatibleKeys as _IncompatibleKeys

__all__ = ["Module", "_IncompatibleKeys", "_WrappedHook"]

# Pickles name these by PyTorch's paths.
_IncompatibleKeys.__module__ = _WrappedHook.__module__ = __name__
_IncompatibleKeys.__qualname__ = "_IncompatibleKeys"

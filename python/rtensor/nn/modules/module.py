"""Where PyTorch keeps `Module`, and where many programs import it from."""

from rtensor.nn._hooks import _WrappedHook
from rtensor.nn._module import Module

__all__ = ["Module", "_WrappedHook"]

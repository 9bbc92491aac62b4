"""Signal processing."""

from rtensor.signal import windows

__all__ = ["windows"]

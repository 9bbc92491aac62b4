"""The CPU, with the functions of `rtensor.cuda` that code for any device calls."""

import rtensor

__all__ = ["current_device", "device_count", "is_available", "is_initialized", "set_device", "synchronize"]

_Device = rtensor.device | str | int | None


def is_available() -> bool:
    """Always True."""
    return True


def is_initialized() -> bool:
    """Always True."""
    return True


def device_count() -> int:
    """1: all the cores are one device."""
    return 1


def current_device() -> str:
    """Always "cpu"."""
    return "cpu"


def set_device(device: _Device) -> None:
    """There is only one to choose."""


def synchronize(device: _Device = None) -> None:
    """Returns at once, since an operation on the CPU is done when its call returns."""

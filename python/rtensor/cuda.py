"""NVIDIA GPUs. This version finds them, and keeps every tensor on the CPU."""

from rtensor import _C

__all__ = ["device_count", "is_available"]


def device_count() -> int:
    """How many GPUs the CUDA driver reports; 0 without a working driver."""
    return _C._cuda_device_count()


def is_available() -> bool:
    """Whether the CUDA driver reports a GPU."""
    return device_count() > 0

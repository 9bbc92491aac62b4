"""The machine's accelerator, whatever its kind. For rtensor that is a GPU of `rtensor.cuda`, or none."""

import rtensor
from rtensor import cuda
from rtensor.cuda import device_count, empty_cache, is_available
from rtensor.cuda._devices import Device

__all__ = [
    "current_accelerator",
    "current_device_index",
    "current_stream",
    "device_count",
    "device_index",
    "empty_cache",
    "get_memory_info",
    "is_available",
    "max_memory_allocated",
    "max_memory_reserved",
    "memory_allocated",
    "memory_reserved",
    "memory_stats",
    "reset_accumulated_memory_stats",
    "reset_peak_memory_stats",
    "set_device_index",
    "set_stream",
    "synchronize",
]


def current_accelerator(check_available: bool = False) -> rtensor.device | None:
    """The type of the accelerator, as a device with no index, or None if none is available."""
    return rtensor.device("cuda") if is_available() else None


def current_device_index() -> int:
    """The index of this thread's current device."""
    return cuda.current_device()


def set_device_index(device: Device, /) -> None:
    """Make a device this thread's current one."""
    cuda.set_device(device)


class device_index(cuda.device):
    """Makes a device the current one for the length of a block. None changes nothing."""

    def __init__(self, device: int | None, /) -> None:
        super().__init__(-1 if device is None else device)


def synchronize(device: Device = None, /) -> None:
    """Wait for all the work of a device."""
    cuda.synchronize(device)


def get_memory_info(device_index: Device = None, /) -> tuple[int, int]:
    """The free and the total bytes of a device."""
    return cuda.mem_get_info(device_index)


memory_allocated, max_memory_allocated = cuda.memory_allocated, cuda.max_memory_allocated
memory_reserved, reset_peak_memory_stats = cuda.memory_reserved, cuda.reset_peak_memory_stats
max_memory_reserved, memory_stats = cuda.max_memory_reserved, cuda.memory_stats
reset_accumulated_memory_stats = cuda.reset_accumulated_memory_stats
current_stream, set_stream = cuda.current_stream, cuda.set_stream
current_device_idx, set_device_idx = current_device_index, set_device_index

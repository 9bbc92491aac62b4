"""The memory of GPUs, in bytes. Only `mem_get_info` opens a GPU; for the others, one not yet used holds nothing."""

from rtensor._C import _Gpu
from rtensor.cuda._devices import Device

__all__ = [
    "empty_cache",
    "max_memory_allocated",
    "mem_get_info",
    "memory_allocated",
    "memory_reserved",
    "reset_max_memory_allocated",
    "reset_peak_memory_stats",
]


def memory_allocated(device: Device = None) -> int:
    """The bytes that tensors hold, each rounded up to the size of its block."""
    gpu = _Gpu.if_open("memory_allocated", device)
    return gpu.allocated if gpu else 0


def max_memory_allocated(device: Device = None) -> int:
    """The most that `memory_allocated` has been, since the start or `reset_peak_memory_stats`."""
    gpu = _Gpu.if_open("max_memory_allocated", device)
    return gpu.peak if gpu else 0


def reset_peak_memory_stats(device: Device = None) -> None:
    """Make `max_memory_allocated` start again from what is allocated now."""
    if gpu := _Gpu.if_open("reset_peak_memory_stats", device):
        gpu.reset_peak()


def reset_max_memory_allocated(device: Device = None) -> None:
    """The older name of `reset_peak_memory_stats`."""
    reset_peak_memory_stats(device)


def memory_reserved(device: Device = None) -> int:
    """The bytes that tensors hold, and those that are kept for later ones."""
    gpu = _Gpu.if_open("memory_reserved", device)
    return gpu.reserved() if gpu else 0


def mem_get_info(device: Device = None) -> tuple[int, int]:
    """The free and the total bytes of the whole GPU, which other processes share."""
    return _Gpu("mem_get_info", device).free_and_total()


def empty_cache() -> None:
    """Wait for every GPU in use, and give the driver back the memory that no tensor holds."""
    for gpu in _Gpu.opened():
        gpu.empty_cache()

"""The memory of GPUs, in bytes. To the functions that only report, a GPU that has not been used holds nothing."""

from typing import Any

from rtensor._C import _Gpu
from rtensor.cuda._devices import Device

__all__ = [
    "empty_cache",
    "max_memory_allocated",
    "max_memory_reserved",
    "mem_get_info",
    "memory_allocated",
    "memory_reserved",
    "memory_stats",
    "memory_stats_as_nested_dict",
    "memory_summary",
    "reset_accumulated_memory_stats",
    "reset_max_memory_allocated",
    "reset_peak_memory_stats",
    "set_per_process_memory_fraction",
]

_GAUGES = ("allocation", "allocated_bytes", "requested_bytes", "reserved_bytes")
_READINGS = ("current", "peak", "allocated", "freed")


def _stats(operation: str, device: Device) -> dict[str, Any]:
    if not (gpu := _Gpu.if_open(operation, device)):
        return {}
    gauges, retries, refusals = gpu.usage()
    stats: dict[str, Any] = {"num_alloc_retries": retries, "num_ooms": refusals}
    for name, readings in [*zip(_GAUGES, gauges, strict=True), ("active", gauges[0]), ("active_bytes", gauges[1])]:
        stats[name] = {"all": dict(zip(_READINGS, readings, strict=True))}
    return stats


def _reading(operation: str, device: Device, gauge: str, reading: str) -> int:
    return int(stats[gauge]["all"][reading]) if (stats := _stats(operation, device)) else 0


def memory_stats_as_nested_dict(device: Device = None) -> dict[str, Any]:
    """`memory_stats`, with a level for each part of a name."""
    return _stats("memory_stats", device)


def memory_stats(device: Device = None) -> dict[str, int]:
    """The allocator's figures, under names such as "allocated_bytes.all.peak".

    Blocks are counted by `allocation` and `active`, and bytes by `allocated_bytes`, `active_bytes`, `requested_bytes`
    and `reserved_bytes`. Each has a `current` value, a `peak`, and totals `allocated` and `freed`. There are also
    `num_alloc_retries` and `num_ooms`.
    """
    flat: dict[str, int] = {}
    for name, value in _stats("memory_stats", device).items():
        is_gauge = isinstance(value, dict)
        flat |= {f"{name}.all.{key}": number for key, number in value["all"].items()} if is_gauge else {name: value}
    return dict(sorted(flat.items()))


def memory_summary(device: Device = None, abbreviated: bool = False) -> str:
    """`memory_stats` as a table; if `abbreviated`, only the bytes that are allocated and reserved."""
    stats, names = _stats("memory_summary", device), _GAUGES[1::2] if abbreviated else _GAUGES
    rows = [[name, *(f"{number:,}" for number in stats[name]["all"].values())] for name in names if stats]
    return "\n".join(
        row[0].ljust(16) + "".join(cell.rjust(20) for cell in row[1:]) for row in [["", *_READINGS], *rows]
    )


def memory_allocated(device: Device = None) -> int:
    """The bytes that tensors hold, each rounded up to the size of its block."""
    return _reading("memory_allocated", device, "allocated_bytes", "current")


def max_memory_allocated(device: Device = None) -> int:
    """The most that `memory_allocated` has been, since the start or `reset_peak_memory_stats`."""
    return _reading("max_memory_allocated", device, "allocated_bytes", "peak")


def memory_reserved(device: Device = None) -> int:
    """The bytes that tensors hold, and those that are kept for later ones."""
    return _reading("memory_reserved", device, "reserved_bytes", "current")


def max_memory_reserved(device: Device = None) -> int:
    """The most that `memory_reserved` has been, since the start or `reset_peak_memory_stats`."""
    return _reading("max_memory_reserved", device, "reserved_bytes", "peak")


def reset_peak_memory_stats(device: Device = None) -> None:
    """Make every peak start again from the current value."""
    if gpu := _Gpu.if_open("reset_peak_memory_stats", device):
        gpu.reset_peaks()


def reset_max_memory_allocated(device: Device = None) -> None:
    """The older name of `reset_peak_memory_stats`."""
    reset_peak_memory_stats(device)


def reset_accumulated_memory_stats(device: Device = None) -> None:
    """Make the totals of `memory_stats` start again from 0."""
    if gpu := _Gpu.if_open("reset_accumulated_memory_stats", device):
        gpu.reset_totals()


def set_per_process_memory_fraction(fraction: float, device: Device = None) -> None:
    """Raise OutOfMemoryError rather than let tensors hold more than this share of the GPU's memory."""
    operation = "set_per_process_memory_fraction"
    if not 0 <= fraction <= 1:
        raise ValueError(f"{operation}: expected a fraction from 0 to 1, got {fraction}")
    gpu = _Gpu(operation, device)
    gpu.set_limit(int(fraction * gpu.free_and_total()[1]) if fraction < 1 else None)


def mem_get_info(device: Device = None) -> tuple[int, int]:
    """The free and the total bytes of the whole GPU, which other processes share."""
    return _Gpu("mem_get_info", device).free_and_total()


def empty_cache() -> None:
    """Wait for every GPU in use, and give the driver back the memory that no tensor holds."""
    for gpu in _Gpu.opened():
        gpu.empty_cache()

"""What serves code that is written for any type of device."""

from __future__ import annotations

import time
from types import ModuleType

import rtensor


def _device(device: rtensor.device | str | int | None) -> rtensor.device:
    return rtensor.device((rtensor.accelerator.current_accelerator() or "cpu") if device is None else device)


def _get_accelerator() -> rtensor.device:
    """The accelerator, or the CPU if there is none."""
    return _device(None)


def get_device_module(device: rtensor.device | str | None = None) -> ModuleType:
    """`rtensor.cpu` or `rtensor.cuda`. By default the accelerator's, if there is one."""
    if (kind := _device(device).type) not in ("cpu", "cuda"):
        raise RuntimeError(f"get_device_module: expected the device type 'cpu' or 'cuda', got {kind!r}")
    return rtensor.cuda if kind == "cuda" else rtensor.cpu


class Event:
    """A `cuda.Event` for any device, by default the accelerator. On the CPU it is done as soon as it is recorded."""

    def __init__(
        self,
        device: rtensor.device | str | int | None = None,
        *,
        enable_timing: bool = False,
        blocking: bool = False,
        interprocess: bool = False,
    ) -> None:
        self.device = _device(device)
        get_device_module(self.device)
        self._on_gpu = rtensor.cuda.Event(enable_timing, blocking, interprocess)
        self._moment: float | None = None

    def record(self, stream: rtensor.cuda.Stream | None = None) -> None:
        """Mark the end of the work that the device has been given so far."""
        if self.device.type == "cpu":
            self._moment = time.perf_counter()
            return
        with rtensor.cuda.device(self.device):
            self._on_gpu.record(stream)

    def query(self) -> bool:
        """Whether the work before the event is done."""
        return self._on_gpu.query()

    def synchronize(self) -> None:
        """Wait for the work before the event."""
        self._on_gpu.synchronize()

    def wait(self, stream: rtensor.cuda.Stream | None = None) -> None:
        """Make later work on the current device wait for the event."""
        if self.device.type == "cuda":
            self._on_gpu.wait(stream)

    def elapsed_time(self, end_event: Event) -> float:
        """The milliseconds from this event to `end_event`. Both must be timed and recorded."""
        if self._moment is None or end_event._moment is None or not (self._on_gpu._timed and end_event._on_gpu._timed):
            return self._on_gpu.elapsed_time(end_event._on_gpu)
        return (end_event._moment - self._moment) * 1000

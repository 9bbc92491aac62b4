"""Points in a GPU's queue of work."""

from __future__ import annotations

from rtensor import _C

__all__ = ["Event"]


def _current_gpu(operation: str, stream: None) -> _C._Gpu:
    if stream is not None:
        raise TypeError(f"{operation}: expected no stream, since each GPU has only one, got {type(stream).__name__}")
    return _C._Gpu(operation, None)


class Event:
    """A point in the work of a GPU, to wait for or to time. Until it is recorded it counts as done.

    Args:
        enable_timing: Whether `elapsed_time` may use it.
        blocking: Ignored; the driver chooses whether a waiting thread spins or sleeps.
        interprocess: Must be False.

    Attributes:
        device: The GPU on which it was first recorded, or None.
    """

    def __init__(self, enable_timing: bool = False, blocking: bool = False, interprocess: bool = False) -> None:
        if interprocess:
            raise NotImplementedError("Event: expected an event for one process, got interprocess=True")
        self.device: _C.device | None = None
        self._timed = bool(enable_timing)
        self._event: _C._Event | None = None

    def record(self, stream: None = None) -> None:
        """Mark the end of the work that the current GPU has been given so far."""
        gpu = _current_gpu("Event.record", stream)
        if self.device is not None and self.device.index != gpu.index:
            raise RuntimeError(f"Event.record: expected {self.device}, as at the first record, got cuda:{gpu.index}")
        event = self._event or _C._Event(gpu, self._timed)
        event.record()
        self._event, self.device = event, _C.device(gpu.index)

    def query(self) -> bool:
        """Whether the work before the event is done."""
        return self._event is None or self._event.is_done()

    def synchronize(self) -> None:
        """Wait for the work before the event."""
        if self._event is not None:
            self._event.synchronize()

    def wait(self, stream: None = None) -> None:
        """Make later work on the current GPU wait for the event, while Python goes on."""
        gpu = _current_gpu("Event.wait", stream)
        if self._event is not None:
            self._event.hold_up(gpu)

    def elapsed_time(self, end_event: Event) -> float:
        """The milliseconds from this event to `end_event`. Both must be timed, recorded on one GPU, and done."""
        expected = "Event.elapsed_time: expected"
        if not isinstance(end_event, Event):
            raise TypeError(f"{expected} an Event, got {type(end_event).__name__}")
        if not (self._timed and end_event._timed):
            raise ValueError(f"{expected} two events with enable_timing=True, got one without")
        if self._event is None or end_event._event is None:
            raise ValueError(f"{expected} two recorded events, got one that is not; call record() first")
        if self.device != end_event.device:
            raise RuntimeError(f"{expected} two events of one GPU, got {self.device} and {end_event.device}")
        if not (self.query() and end_event.query()):
            raise RuntimeError(f"{expected} two events that are done, got one that is not; call synchronize() first")
        return self._event.milliseconds_until(end_event._event)

    def __repr__(self) -> str:
        return f"<rtensor.cuda.Event {'not yet recorded' if self.device is None else f'on {self.device}'}>"

"""Queues of work on a GPU, and points in them."""

from __future__ import annotations

import threading
import weakref

from rtensor import _C
from rtensor.cuda._devices import Device

__all__ = ["Event", "Stream", "StreamContext", "current_stream", "default_stream", "set_stream", "stream"]

# A stream serves its next user once its object has gone, so these keep that while it is referred to or current.
_owners: weakref.WeakValueDictionary[int, Stream] = weakref.WeakValueDictionary()
_this_thread = threading.local()


def _checked(operation: str, stream: object) -> Stream:
    if not isinstance(stream, Stream):
        raise TypeError(f"{operation}: expected a Stream, got {type(stream).__name__}")
    return stream


class Stream:
    """A queue of work, which runs in order and may overlap with that of other streams. `with` makes it current.

    Args:
        device: Its GPU; by default the current one.
        priority: The lower, the sooner its work is started.

    Attributes:
        cuda_stream: Its handle in CUDA; 0 for the default stream.
    """

    def __init__(self, device: Device = None, priority: int = 0) -> None:
        self._adopt(_C._Gpu("Stream", device).take_stream(priority))
        weakref.finalize(self, self._own.give_up)
        _owners[self.cuda_stream] = self

    def _adopt(self, own: _C._Stream) -> Stream:
        self._own = own
        self.device_index, self.cuda_stream, self.priority = own.identity
        self.device, self.stream_id = _C.device(self.device_index), self.cuda_stream
        self._contexts: list[StreamContext] = []
        self._owner = _owners.get(self.cuda_stream)
        return self

    def _make_current(self) -> None:
        self._own.make_current()
        setattr(_this_thread, str(self.device), self)

    def record_event(self, event: Event | None = None) -> Event:
        """Mark the end of the work that it has been given so far, with a new event unless one is given."""
        (event := event or Event()).record(self)
        return event

    def wait_event(self, event: Event) -> None:
        """Make its later work wait for an event, while Python goes on."""
        event.wait(self)

    def wait_stream(self, stream: Stream) -> None:
        """Make its later work wait for all that another stream has now."""
        self.wait_event(_checked("Stream.wait_stream", stream).record_event())

    def query(self) -> bool:
        """Whether all its work is done."""
        return self._own.is_done()

    def synchronize(self) -> None:
        """Wait for all its work."""
        self._own.synchronize()

    def __enter__(self) -> Stream:
        self._contexts.append(StreamContext(self))
        self._contexts[-1].__enter__()
        return self

    def __exit__(self, *exception: object) -> None:
        self._contexts.pop().__exit__()

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.cuda_stream

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Stream) and self._own.identity == other._own.identity

    def __hash__(self) -> int:
        return hash(self._own.identity)

    def __repr__(self) -> str:
        return f"<rtensor.cuda.Stream device={self.device} cuda_stream={self.cuda_stream:#x}>"


def _current(operation: str, device: Device) -> Stream:
    return Stream.__new__(Stream)._adopt(_C._Gpu(operation, device).current_stream())


def _given_or_current(operation: str, stream: Stream | None) -> Stream:
    return _current(operation, None) if stream is None else _checked(operation, stream)


def current_stream(device: Device = None) -> Stream:
    """The stream that this thread's work on a GPU goes to."""
    return _current("current_stream", device)


def default_stream(device: Device = None) -> Stream:
    """The stream that is current at first: CUDA's legacy default one."""
    return Stream.__new__(Stream)._adopt(_C._Gpu("default_stream", device).default_stream())


def set_stream(stream: Stream | None) -> None:
    """Make a stream, and its GPU, this thread's current ones. None changes nothing."""
    if stream is not None:
        _checked("set_stream", stream)._make_current()
        _C._swap_current_gpu(stream.device_index)


class StreamContext:
    """Makes a stream, and its GPU, the current ones for the length of a block. None changes nothing."""

    def __init__(self, stream: Stream | None) -> None:
        self.stream = stream if stream is None else _checked("stream", stream)
        self._displaced: list[tuple[Stream, int]] = []

    def __enter__(self) -> None:
        if self.stream is not None:
            before = current_stream(self.stream.device)
            self.stream._make_current()
            self._displaced.append((before, _C._swap_current_gpu(self.stream.device_index)))

    def __exit__(self, *exception: object) -> None:
        if self.stream is not None:
            before, index = self._displaced.pop()
            _C._swap_current_gpu(index)
            before._make_current()


def stream(stream: Stream | None) -> StreamContext:
    """A context in which work goes to `stream`."""
    return StreamContext(stream)


class Event:
    """A point in the work of a stream, to wait for or to time. Until it is recorded it counts as done.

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

    def record(self, stream: Stream | None = None) -> None:
        """Mark the end of the work that a stream, by default the current one, has been given so far."""
        stream = _given_or_current("Event.record", stream)
        if self.device not in (None, stream.device):
            raise RuntimeError(f"Event.record: expected {self.device}, as at the first record, got {stream.device}")
        event = self._event or _C._Event(_C._Gpu("Event.record", stream.device), self._timed)
        event.record(stream._own)
        self._event, self.device = event, stream.device

    def query(self) -> bool:
        """Whether the work before the event is done."""
        return self._event is None or self._event.is_done()

    def synchronize(self) -> None:
        """Wait for the work before the event."""
        if self._event is not None:
            self._event.synchronize()

    def wait(self, stream: Stream | None = None) -> None:
        """Make later work on a stream, by default the current one, wait for the event while Python goes on."""
        stream = _given_or_current("Event.wait", stream)
        if self._event is not None:
            self._event.hold_up(stream._own)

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

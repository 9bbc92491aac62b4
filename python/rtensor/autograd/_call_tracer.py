"""Records Python's calls as spans, for a profiler's `with_stack`."""

from __future__ import annotations

import sys
from types import FrameType

from rtensor import _C

# Tells these spans from the labels of `record_function`.
MARK = "\0"


def _span(frame: FrameType) -> _C._Span:
    code = frame.f_code
    return _C._Span(f"{MARK}{code.co_filename}({code.co_firstlineno}): {code.co_name}")


class CallTracer:
    """Follows the thread that starts it, until the recording ends."""

    def __init__(self) -> None:
        if sys.getprofile() is not None:
            raise RuntimeError("profile: with_stack expected no Python profiler to be running, got one")
        self._spans: list[_C._Span] = []

    def start(self) -> None:
        frames: list[FrameType] = []
        frame: FrameType | None = sys._getframe()
        while frame is not None:
            frames.append(frame)
            frame = frame.f_back
        self._spans = [_span(frame) for frame in reversed(frames)]
        sys.setprofile(self)

    def __call__(self, frame: FrameType, event: str, argument: object) -> None:
        if not _C._profiler_enabled():  # in a forked child, or stopped by another thread
            sys.setprofile(None)
        elif event == "call":
            self._spans.append(_span(frame))
        elif event == "return" and self._spans:
            self._spans.pop().close()

    def stop(self) -> None:
        if sys.getprofile() is self:
            sys.setprofile(None)
        while self._spans:
            self._spans.pop().close()

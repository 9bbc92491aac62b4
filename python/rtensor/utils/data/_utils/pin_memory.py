"""Moving batches to memory that a GPU can read directly."""

from __future__ import annotations

import contextlib
import queue
import threading
from typing import Any

import rtensor
from rtensor.utils._containers import map_leaves

CHECK_INTERVAL = 5.0


def pin_memory(data: Any, device: object = None) -> Any:
    """A batch with everything pinned that has a `pin_memory` method. Pinned memory serves every GPU."""
    return map_leaves(lambda leaf: leaf.pin_memory() if hasattr(leaf, "pin_memory") else leaf, data)


def _pin_memory_loop(in_queue: Any, out_queue: Any, device_id: int, done_event: threading.Event, device: Any) -> None:
    """Pins each `(index, batch)` on its way from one queue to an unbounded one, until the event is set."""
    from rtensor._utils import ExceptionWrapper

    if rtensor.cuda.is_available():
        rtensor.cuda.set_device(device_id)
    while not done_event.is_set():
        with contextlib.suppress(queue.Empty):
            index, batch = in_queue.get(timeout=CHECK_INTERVAL)
            try:
                batch = pin_memory(batch, device)
            except Exception:
                batch = ExceptionWrapper(where="in the thread that pins memory")
            out_queue.put((index, batch))

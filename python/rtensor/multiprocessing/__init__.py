"""The standard library's `multiprocessing`, with tensors sent through shared memory."""

import multiprocessing as _standard
from multiprocessing import *  # noqa: F403

from rtensor.multiprocessing import reductions as reductions
from rtensor.multiprocessing.spawn import (
    ProcessContext,
    ProcessException,
    ProcessExitedException,
    ProcessRaisedException,
    SpawnContext,
    spawn,
    start_processes,
)

__all__ = [
    "ProcessContext",
    "ProcessException",
    "ProcessExitedException",
    "ProcessRaisedException",
    "SpawnContext",
    "get_all_sharing_strategies",
    "get_sharing_strategy",
    "set_sharing_strategy",
    "spawn",
    "start_processes",
]
__all__ += _standard.__all__

_strategy = "file_descriptor"


def get_all_sharing_strategies() -> set[str]:
    """The names that `set_sharing_strategy` takes."""
    return {"file_descriptor", "file_system"}


def get_sharing_strategy() -> str:
    """The name that was last set."""
    return _strategy


def set_sharing_strategy(new_strategy: str) -> None:
    """Both strategies work in one way, which needs few descriptors, outlasts the sender and leaves no file behind."""
    global _strategy
    if new_strategy not in get_all_sharing_strategies():
        raise ValueError(f"set_sharing_strategy: expected 'file_descriptor' or 'file_system', got {new_strategy!r}")
    _strategy = new_strategy

"""The time and memory of each operator, as a table or a Chrome trace."""

from rtensor.autograd.profiler import record_function
from rtensor.profiler.profiler import (
    ProfilerAction,
    ProfilerActivity,
    profile,
    schedule,
    supported_activities,
    tensorboard_trace_handler,
)

__all__ = [
    "ProfilerAction",
    "ProfilerActivity",
    "kineto_available",
    "profile",
    "record_function",
    "schedule",
    "supported_activities",
    "tensorboard_trace_handler",
]


def kineto_available() -> bool:
    """Whether `profile` can follow a schedule and write traces, which in PyTorch needs Kineto: True."""
    return True

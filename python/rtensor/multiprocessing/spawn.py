"""Running a function in several processes, which fail together."""

from __future__ import annotations

import contextlib
import multiprocessing
import multiprocessing.connection
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterable
from typing import Any

from rtensor import _platform

__all__ = [
    "ProcessContext",
    "ProcessException",
    "ProcessExitedException",
    "ProcessRaisedException",
    "SpawnContext",
    "spawn",
    "start_processes",
]

# How long a process gets between SIGTERM and SIGKILL, unless the caller says.
_GRACE_SECONDS = 30
_POLL_SECONDS = 0.5


class ProcessException(Exception):
    """A process of `spawn` has failed. `error_index` and `error_pid` say which."""

    def __init__(self, msg: str, error_index: int, error_pid: int) -> None:
        super().__init__(msg)
        self.msg, self.error_index, self.error_pid, self.pid = msg, error_index, error_pid, error_pid

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.msg, self.error_index, self.error_pid)


class ProcessRaisedException(ProcessException):
    """The function raised. The message holds its traceback."""


class ProcessExitedException(ProcessException):
    """The process ended with an `exit_code` other than 0, or by the signal `signal_name`."""

    def __init__(
        self, msg: str, error_index: int, error_pid: int, exit_code: int, signal_name: str | None = None
    ) -> None:
        super().__init__(msg, error_index, error_pid)
        self.exit_code, self.signal_name = exit_code, signal_name

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.msg, self.error_index, self.error_pid, self.exit_code, self.signal_name)


def _interrupt_when_orphaned() -> None:
    parent, starter = multiprocessing.parent_process(), os.getppid()
    assert parent is not None and parent.pid is not None
    if not _platform.IS_UNIX:
        parent.join()
    with contextlib.suppress(ProcessLookupError):
        while _platform.IS_UNIX and os.getppid() == starter:
            os.kill(parent.pid, 0)  # under a fork server, the starter is another process
            time.sleep(_POLL_SECONDS)
    os.kill(os.getpid(), signal.SIGINT)


def _run(fn: Callable[..., object], index: int, args: Iterable[Any], errors: Any) -> None:
    threading.Thread(target=_interrupt_when_orphaned, daemon=True).start()
    try:
        fn(index, *args)
    except KeyboardInterrupt:
        pass  # the parent has had it too, or has gone
    except Exception:
        errors.send((time.time(), traceback.format_exc()))
        sys.exit(1)


class ProcessContext:
    """The `processes` that `start_processes` began."""

    def __init__(self, processes: list[Any], errors: list[Any]) -> None:
        self.processes = processes
        self.sentinels = {process.sentinel: index for index, process in enumerate(processes)}
        self._errors = {pipe: index for index, pipe in enumerate(errors)}
        # Each with its time.
        self._tracebacks: dict[int, tuple[float, str]] = {}

    def pids(self) -> list[int]:
        """The id of each process."""
        return [process.pid for process in self.processes]

    def join(self, timeout: float | None = None, grace_period: float | None = None) -> bool:
        """Wait for a process to end, and say whether all have.

        If one has failed, the others get `grace_period` seconds to end, then are stopped, and its failure is raised.
        """
        deadline = None if timeout is None else time.monotonic() + timeout
        ended: list[int] = []
        while self.sentinels and not ended:
            left = None if deadline is None else max(deadline - time.monotonic(), 0)
            if not (ready := multiprocessing.connection.wait([*self._errors, *self.sentinels], left)):
                break
            # A long traceback fills its pipe, so it is read before its process ends.
            for pipe in [pipe for pipe in self._errors if pipe.poll()]:
                index = self._errors.pop(pipe)
                with pipe, contextlib.suppress(EOFError, OSError):
                    self._tracebacks[index] = pipe.recv()
            ended = [self.sentinels.pop(item) for item in ready if item in self.sentinels]
        for index in ended:
            self.processes[index].join()
        for index in ended:
            if self.processes[index].exitcode:
                self._stop(grace_period)
                # The first to raise is the cause, even if it then waited for the others.
                has_raised = index in self._tracebacks
                raise self._failure(min(self._tracebacks, key=self._tracebacks.__getitem__) if has_raised else index)
        return not self.sentinels

    def _stop(self, grace_period: float | None) -> None:
        patience = _GRACE_SECONDS if grace_period is None else grace_period
        for seconds, then in ((grace_period or 0, "terminate"), (patience, "kill")):
            deadline = time.monotonic() + seconds
            for process in self.processes:
                process.join(max(deadline - time.monotonic(), 0))
            for process in self.processes:
                getattr(process, then)()
        for process in self.processes:
            process.join()

    def _failure(self, index: int) -> ProcessException:
        pid, code = self.processes[index].pid, self.processes[index].exitcode
        if index in self._tracebacks:
            return ProcessRaisedException(f"process {index} raised:\n{self._tracebacks[index][1]}", index, pid)
        name = next((known.name for known in signal.Signals if known == -code), str(-code)) if code < 0 else None
        cause = f"signal {name}" if name else f"exit code {code}"
        return ProcessExitedException(f"process {index} terminated with {cause}", index, pid, code, name)


class SpawnContext(ProcessContext):
    """The older name of `ProcessContext`."""


def start_processes(
    fn: Callable[..., object],
    args: Iterable[Any] = (),
    nprocs: int = 1,
    join: bool = True,
    daemon: bool = False,
    start_method: str = "spawn",
) -> ProcessContext | None:
    """Call `fn(index, *args)` in each of `nprocs` processes. If one fails, stop the others and raise its failure.

    Unless `join`, it returns at once with the context to join.
    """
    context: Any = multiprocessing.get_context(start_method)
    processes, errors, args = [], [], tuple(args)
    try:
        for index in range(nprocs):
            ours, theirs = context.Pipe(duplex=False)
            with theirs:
                process = context.Process(target=_run, args=(fn, index, args, theirs), daemon=daemon)
                process.start()
            processes.append(process)
            errors.append(ours)
    except BaseException:
        ProcessContext(processes, errors)._stop(None)
        raise
    started = ProcessContext(processes, errors)
    if not join:
        return started
    while not started.join():
        pass
    return None


def spawn(
    fn: Callable[..., object],
    args: Iterable[Any] = (),
    nprocs: int = 1,
    join: bool = True,
    daemon: bool = False,
    start_method: str = "spawn",
) -> ProcessContext | None:
    """The usual name of `start_processes`."""
    return start_processes(fn, args, nprocs, join, daemon, start_method)

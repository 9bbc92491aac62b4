"""Ends the whole job when one rank fails. Importing this module, under a launcher, sets that up."""

import atexit
import multiprocessing.util
import os
import signal
import sys
import time
from types import TracebackType

from rtensor.distributed import _mpi, _queue
from rtensor.distributed._launcher import from_launcher

_GRACE_SECONDS = 1


def _abort() -> None:
    sys.stdout.flush()
    sys.stderr.flush()
    time.sleep(_GRACE_SECONDS)  # another rank may be about to print the first cause
    if _queue.queues:
        _mpi.library().COMM_WORLD.Abort(1)
    # Of a rank that has not joined, MPICH's launcher notices only a death by a signal.
    signal.raise_signal(getattr(signal, "SIGKILL", signal.SIGTERM))


def end_job_at_an_exception() -> None:
    report, process = sys.excepthook, os.getpid()

    def fail(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
        rank = _queue.queues[0].communicator.rank if _queue.queues else from_launcher("RANK")
        print(f"rank {rank}:", file=sys.stderr)
        report(kind, error, traceback)
        if os.getpid() == process:
            _abort()

    if getattr(report, "__module__", None) != __name__:
        sys.excepthook = fail


def leave() -> None:
    if os.getpid() == _queue.queues[0].process and not _mpi.library().Is_finalized():
        if not _queue.leave():
            _abort()
        if multiprocessing.parent_process():
            _mpi.library().Finalize()


def leave_at_exit() -> None:
    # A child of `multiprocessing` may never run what `atexit` has.
    if multiprocessing.parent_process():
        multiprocessing.util.Finalize(None, leave, exitpriority=-20)
    else:
        atexit.register(leave)


if (from_launcher("WORLD_SIZE") or 1) > 1:
    end_job_at_an_exception()

"""The parts of a loader. They have PyTorch's paths, since libraries extend them and build loaders of their own."""

import atexit
from importlib.util import find_spec

from rtensor._utils import ExceptionWrapper as ExceptionWrapper
from rtensor.utils.data._utils import collate, fetch, pin_memory, worker

__all__ = ["collate", "fetch", "pin_memory", "worker"]

HAS_NUMPY = find_spec("numpy") is not None
# Seconds for which to wait on a queue before asking whether its other end is alive.
MP_STATUS_CHECK_INTERVAL = pin_memory.CHECK_INTERVAL
# True once the interpreter is exiting, when it is too late to talk to workers.
python_exit_status = False
atexit.register(globals().update, python_exit_status=True)

"""NVIDIA GPUs. Work is queued on a stream, where it runs in the order of the calls while Python goes on."""

# ruff: noqa: F403
from rtensor import _public
from rtensor._C import OutOfMemoryError as OutOfMemoryError
from rtensor.cuda import amp as amp
from rtensor.cuda import random as random
from rtensor.cuda._devices import *
from rtensor.cuda._legacy import *
from rtensor.cuda._memory import *
from rtensor.cuda.graphs import *
from rtensor.cuda.random import *
from rtensor.cuda.streams import *

StreamContext.__module__ = __name__  # noqa: F405  As in PyTorch.
_public.publish(__name__)

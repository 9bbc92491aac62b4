"""Collectives among the processes of a job, on MPI. It needs `pip install ".[mpi]"`."""

# ruff: noqa: F403
from rtensor import _public
from rtensor.distributed import distributed_c10d as distributed_c10d
from rtensor.distributed._collectives import *
from rtensor.distributed._groups import *
from rtensor.distributed._groups import _rank_not_in_group as _rank_not_in_group
from rtensor.distributed._messages import *
from rtensor.distributed._queue import Work as Work
from rtensor.distributed._reduce import *

_public.publish(__name__)

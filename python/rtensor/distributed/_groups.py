"""Joining the job, and groups of its ranks."""

from __future__ import annotations

import faulthandler
import importlib.util
import itertools
import os
import urllib.parse
import weakref
from collections.abc import Iterable
from datetime import timedelta
from functools import cache, cached_property
from typing import Any, ClassVar

import rtensor
from rtensor.distributed import _ending, _mpi, _nccl, _queue, _starting
from rtensor.distributed._launcher import from_launcher
from rtensor.distributed.constants import default_pg_timeout

__all__ = [
    "Backend",
    "GroupMember",
    "ProcessGroup",
    "destroy_process_group",
    "get_backend",
    "get_global_rank",
    "get_group_rank",
    "get_node_local_rank",
    "get_process_group_ranks",
    "get_rank",
    "get_world_size",
    "group",
    "init_process_group",
    "is_available",
    "is_initialized",
    "is_mpi_available",
    "is_nccl_available",
    "is_torchelastic_launched",
    "new_group",
]


class Backend:
    """The names that `init_process_group` accepts. Each means MPI."""

    MPI, GLOO, NCCL = "mpi", "gloo", "nccl"
    default_device_backend_map: ClassVar[dict[str, str]] = {"cpu": GLOO, "cuda": NCCL}


_BACKENDS = (Backend.MPI, Backend.GLOO, Backend.NCCL)
_STANDARD_ERROR = 2


class ProcessGroup:
    """Some of the job's ranks. Get one from `new_group`, or as `group.WORLD`."""

    def __init__(self, communicator: Any, ranks: list[int], timeout: float) -> None:
        self._ranks = ranks
        self._queue = _queue.Queue(communicator, ranks, timeout) if communicator else None
        self._model_numbers = itertools.count()

    def __deepcopy__(self, memo: dict[int, Any]) -> ProcessGroup:
        """Copies of a model stay in its group."""
        return self

    def __getstate__(self) -> None:
        raise TypeError("ProcessGroup belongs to a running job: pickle a model's state_dict() instead")

    def rank(self) -> int:
        """This process's place in the group, or -1."""
        return int(self._queue.communicator.rank) if self._queue else -1

    def size(self) -> int:
        """How many ranks the group has, or -1 if this is none of them."""
        return len(self._ranks) if self._queue else -1

    def _subgroup(self, operation: str, ranks: list[int], timeout: float | None = None) -> ProcessGroup:
        assert self._queue
        # Splitting blocks, so every rank must be known to be on its way.
        self._queue.submit(f"{operation} of ranks {ranks}", iter(())).wait()
        colour = 0 if self._ranks[self.rank()] in ranks else _mpi.library().UNDEFINED
        return ProcessGroup(self._queue.communicator.Split(colour), ranks, timeout or self._queue.timeout)

    @cached_property
    def _twin(self) -> ProcessGroup:
        """The same ranks, for collectives whose order among this group's may differ from rank to rank."""
        return self._subgroup("new_group", self._ranks)


class GroupMember:
    """Holds the group of all ranks, while there is one."""

    WORLD: ProcessGroup | None = None
    # What PyTorch gives a rank for a group that leaves it out. Here that rank gets a group whose `rank()` is -1.
    NON_GROUP_MEMBER = -100


group = GroupMember
# The groups that this rank belongs to and has not destroyed, each with its backend.
JOINED: weakref.WeakKeyDictionary[ProcessGroup, str] = weakref.WeakKeyDictionary()


@cache
def _join() -> tuple[ProcessGroup, int]:
    """The group of all ranks, and this one's place on its host. Both last until the process exits."""
    with _starting.watching_others():
        mpi = _mpi.library()
    world = ProcessGroup(mpi.COMM_WORLD.Dup(), list(range(mpi.COMM_WORLD.size)), 0)
    host = mpi.COMM_WORLD.Split_type(mpi.COMM_TYPE_SHARED)
    cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else {0}
    rivals = sum(bool(cores & others) for others in host.allgather(cores))
    if "OMP_NUM_THREADS" not in os.environ:
        rtensor.set_num_threads(max(1, min(rtensor.get_num_threads(), rtensor._C._available_cores() // rivals)))
    if world.size() > 1:
        _ending.end_job_at_an_exception()
        _queue.expect_farewells(mpi.COMM_WORLD.Dup())
        _ending.leave_at_exit()
    return world, host.rank


def is_available() -> bool:
    """Whether mpi4py is installed."""
    # Importing it would start MPI, which waits for every rank.
    return importlib.util.find_spec("mpi4py") is not None


is_mpi_available = is_available


def is_nccl_available() -> bool:
    """Whether NCCL is installed beside a GPU. If not, the tensors of GPUs travel through the host."""
    return rtensor.cuda.device_count() > 0 and _nccl.library() is not None


def is_torchelastic_launched() -> bool:
    """Whether `torchrun` started this process."""
    return "TORCHELASTIC_RUN_ID" in os.environ


def is_initialized() -> bool:
    """Whether `init_process_group` has been called, and not undone."""
    return GroupMember.WORLD is not None


def _seconds(operation: str, timeout: timedelta) -> float:
    if not isinstance(timeout, timedelta) or timeout <= timedelta():
        raise ValueError(f"{operation}: expected a positive timedelta as the timeout, got {timeout!r}")
    return timeout.total_seconds()


def _check_backend(operation: str, backend: str | None) -> None:
    # One for each device is written "cpu:gloo,cuda:nccl".
    if backend is not None and any(part.split(":")[-1] not in _BACKENDS for part in str(backend).lower().split(",")):
        raise ValueError(f"{operation}: expected one of the backends {_BACKENDS}, got {backend!r}")


def _find_others(init_method: str, world_size: int, rank: int, seconds: float) -> None:
    address, _, query = init_method.partition("?")
    given = dict(urllib.parse.parse_qsl(query))
    world_size = int(given.get("world_size", os.environ.get("WORLD_SIZE", 1))) if world_size == -1 else world_size
    rank = int(given.get("rank", os.environ.get("RANK", -1))) if rank == -1 else rank
    if world_size <= 1:
        return
    if not 0 <= rank < world_size:
        raise ValueError(f"init_process_group: expected a rank below {world_size}, as rank or RANK, got {rank}")
    if address == "env://":
        if not (port := os.environ.get("MASTER_PORT")):
            raise ValueError("init_process_group: expected an init_method, or MASTER_PORT to be set, got neither")
        address = f"tcp://{os.environ.get('MASTER_ADDR')}:{port}"
    _starting.take_seat(address, rank, world_size, seconds)


def init_process_group(
    backend: str | None = None,
    init_method: str | None = None,
    timeout: timedelta | None = None,
    world_size: int = -1,
    rank: int = -1,
    *,
    device_id: rtensor.device | int | None = None,
) -> None:
    """Join the processes that `torchrun` or `mpiexec` started.

    Others on one host, such as those of `multiprocessing.spawn`, give their `rank` and `world_size`, here or as `RANK`
    and `WORLD_SIZE`, and find each other by `init_method`, or by `MASTER_ADDR` and `MASTER_PORT`. Otherwise this
    process is the only rank.

    Every `backend` runs on MPI, but "nccl" uses NCCL, if that is installed, for the sums, averages, broadcasts and
    joined gathers of GPU tensors. `device_id` has no effect. Under a launcher, `world_size` and `rank` must
    be its own. Unless `OMP_NUM_THREADS` is set, the ranks of a host divide its cores. `timeout`, by default
    30 minutes, bounds each wait for the other ranks.
    """
    if is_initialized():
        raise ValueError("init_process_group: expected to be called once, got a second call")
    _check_backend("init_process_group", backend)
    seconds = _seconds("init_process_group", default_pg_timeout if timeout is None else timeout)
    if not from_launcher("WORLD_SIZE") and not _join.cache_info().currsize:
        _find_others(init_method or "env://", world_size, rank, seconds)
    # Starting MPI waits for every rank, beyond the reach of Python's signals and threads.
    faulthandler.dump_traceback_later(seconds, exit=True, file=_STANDARD_ERROR)
    try:
        world, _ = _join()
    finally:
        faulthandler.cancel_dump_traceback_later()
    # Under another MPI's launcher, each process would train alone.
    launched = from_launcher("WORLD_SIZE") or int(os.environ.get("WORLD_SIZE", world.size()))
    wanted = launched if world_size == -1 else world_size
    if wanted != world.size() or rank not in (-1, world.rank()):
        raise ValueError(
            f"init_process_group: expected {wanted} ranks{f', with this one as {rank}' * (rank != -1)}, "
            f"got rank {world.rank()} of {world.size()}; start them with the mpiexec of the MPI that mpi4py loads"
        )
    assert world._queue
    world._queue.timeout, _nccl.Ring.is_wanted = seconds, Backend.NCCL in str(backend).lower()
    GroupMember.WORLD, JOINED[world] = world, Backend.MPI


def destroy_process_group(group: ProcessGroup | None = None) -> None:
    """Undo `init_process_group`. It waits for no other rank, and MPI itself ends when the process does."""
    group = resolved("destroy_process_group", group)
    JOINED.pop(group, None)
    if group is GroupMember.WORLD:
        GroupMember.WORLD = None
        JOINED.clear()


def resolved(operation: str, group: ProcessGroup | None) -> ProcessGroup:
    if GroupMember.WORLD is None:
        raise ValueError(f"{operation}: expected a process group, got none; call init_process_group first")
    if not isinstance(group, ProcessGroup | None):
        raise TypeError(f"{operation}: expected a ProcessGroup or None as the group, got {type(group).__name__}")
    return group or GroupMember.WORLD


def new_group(
    ranks: Iterable[int] | None = None, timeout: timedelta | None = None, backend: str | None = None
) -> ProcessGroup:
    """A group of some ranks. Every rank of the job must make the call; on the others, collectives do nothing."""
    world = resolved("new_group", None)
    _check_backend("new_group", backend)
    members = world._ranks if ranks is None else sorted(ranks)
    if not members or members != [rank for rank in world._ranks if rank in members]:
        raise ValueError(f"new_group: expected distinct ranks below {world.size()}, got {members}")
    group = world._subgroup("new_group", members, None if timeout is None else _seconds("new_group", timeout))
    if not _rank_not_in_group(group):
        JOINED[group] = Backend.MPI
    return group


def _rank_not_in_group(group: ProcessGroup | None) -> bool:
    return group is not None and group.rank() < 0


def get_rank(group: ProcessGroup | None = None) -> int:
    """This process's place in the group, or -1."""
    return resolved("get_rank", group).rank()


def get_world_size(group: ProcessGroup | None = None) -> int:
    """How many ranks the group has, or -1 if this is none of them."""
    return resolved("get_world_size", group).size()


def get_process_group_ranks(group: ProcessGroup | None) -> list[int]:
    """The ranks that the group's members have in the job."""
    return list(resolved("get_process_group_ranks", group)._ranks)


def get_global_rank(group: ProcessGroup, group_rank: int) -> int:
    """The rank in the job of a place in the group."""
    if group_rank not in range(len(ranks := resolved("get_global_rank", group)._ranks)):
        raise ValueError(f"get_global_rank: expected a place below {len(ranks)}, got {group_rank!r}")
    return ranks[group_rank]


def get_group_rank(group: ProcessGroup, global_rank: int) -> int:
    """The place in the group of a rank of the job."""
    if global_rank not in (ranks := resolved("get_group_rank", group)._ranks):
        raise ValueError(f"get_group_rank: expected one of the ranks {ranks}, got {global_rank!r}")
    return ranks.index(global_rank)


def get_node_local_rank(fallback_rank: int | None = None) -> int:
    """This process's place among those of its host, by which to choose a GPU."""
    if not is_initialized() and fallback_rank is not None:
        return fallback_rank
    resolved("get_node_local_rank", None)
    return _join()[1]


def get_backend(group: ProcessGroup | None = None) -> str:
    """Always "mpi"."""
    resolved("get_backend", group)
    return Backend.MPI

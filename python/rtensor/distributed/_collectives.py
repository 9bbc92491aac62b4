"""Collectives that move values without combining them."""

from __future__ import annotations

import itertools
import pickle
from collections.abc import Callable, Generator, Sequence
from typing import Any

from rtensor import Tensor
from rtensor.distributed import _mpi
from rtensor.distributed._groups import ProcessGroup, resolved
from rtensor.distributed._queue import Steps, Work

__all__ = [
    "all_gather",
    "all_gather_into_tensor",
    "all_gather_object",
    "barrier",
    "broadcast",
    "broadcast_object_list",
]


def run(line: str, group: ProcessGroup, async_op: bool, steps: Callable[[Any], Steps]) -> Work | None:
    if group._queue is None:
        return None
    work = group._queue.submit(line, steps(group._queue.communicator))
    if async_op:
        return work
    work.wait()
    return None


def place_of(operation: str, rank: int, group: ProcessGroup) -> int:
    if not isinstance(rank, int) or rank not in group._ranks:
        raise ValueError(f"{operation}: expected one of the ranks {group._ranks}, got {rank!r}")
    return group._ranks.index(rank)


def exchanged(communicator: Any, pickled: bytes) -> Generator[Any, None, list[Any]]:
    """Every rank's object."""
    sizes = memoryview(bytearray(8 * communicator.size))
    yield communicator.Iallgather(memoryview(len(pickled).to_bytes(8, "little")), sizes)
    counts = [int.from_bytes(sizes[at : at + 8], "little") for at in range(0, len(sizes), 8)]
    received = memoryview(bytearray(sum(counts)))
    yield communicator.Iallgatherv(pickled, [received, counts])
    return [pickle.loads(received[start:end]) for start, end in itertools.pairwise([0, *itertools.accumulate(counts)])]


def barrier(
    group: ProcessGroup | None = None, async_op: bool = False, device_ids: Sequence[int] | None = None
) -> Work | None:
    """Wait until every rank has made this call."""
    return run("barrier", resolved("barrier", group), async_op, lambda _: iter(()))


def broadcast(tensor: Tensor, src: int, group: ProcessGroup | None = None, async_op: bool = False) -> Work | None:
    """Give every rank's `tensor` the values that it has on rank `src` of the job."""
    group = resolved("broadcast", group)
    root = place_of("broadcast", src, group)
    _mpi.check("broadcast", tensor, written=root != group.rank())

    def steps(communicator: Any) -> Steps:
        if root == group.rank():
            yield communicator.Ibcast(_mpi.memory_of(_mpi.packed(tensor)), root)
        else:
            with _mpi.overwriting(tensor) as values:
                yield communicator.Ibcast(_mpi.memory_of(values), root)

    return run(f"broadcast from {src} of {_mpi.described(tensor)}", group, async_op, steps)


def _gather(communicator: Any, joined: Tensor, tensor: Tensor) -> Any:
    sent = _mpi.packed(tensor)
    if sent.untyped_storage().data_ptr() == joined.untyped_storage().data_ptr():
        sent = sent.clone()  # MPI forbids overlap
    return communicator.Iallgather(_mpi.memory_of(sent), _mpi.memory_of(joined))


def all_gather(
    tensor_list: Sequence[Tensor], tensor: Tensor, group: ProcessGroup | None = None, async_op: bool = False
) -> Work | None:
    """Copy each rank's `tensor` to its place in every rank's `tensor_list`. The ranks' shapes may differ."""
    group = resolved("all_gather", group)
    _mpi.check("all_gather", tensor, written=False)
    if group.rank() < 0:
        return None
    if not isinstance(tensor_list, Sequence) or len(tensor_list) != group.size():
        raise ValueError(f"all_gather: expected a list with a tensor for each of {group.size()} ranks")
    for place, part in enumerate(parts := list(tensor_list)):
        _mpi.check("all_gather", part, written=True)
        if part.dtype != tensor.dtype or (place == group.rank() and part.shape != tensor.shape):
            raise ValueError(f"all_gather: expected {_mpi.described(tensor)} at {place}, got {_mpi.described(part)}")

    def steps(communicator: Any) -> Steps:
        # Each part is received in its own memory.
        sent = _mpi.packed(tensor)
        if any(part.untyped_storage().data_ptr() == sent.untyped_storage().data_ptr() for part in parts):
            sent = sent.clone()
        for root, part in enumerate(parts):
            with _mpi.overwriting(part) as values:
                yield communicator.Ibcast(_mpi.memory_of(values.copy_(sent) if root == group.rank() else values), root)

    return run(f"all_gather of {', '.join(map(_mpi.described, parts))}", group, async_op, steps)


def all_gather_into_tensor(
    output_tensor: Tensor, input_tensor: Tensor, group: ProcessGroup | None = None, async_op: bool = False
) -> Work | None:
    """Join the ranks' inputs, which have one shape, along the first dimension or along a new one before it."""
    operation = "all_gather_into_tensor"
    group = resolved(operation, group)
    _mpi.check(operation, input_tensor, written=False)
    _mpi.check(operation, output_tensor, written=True)
    count = group.size() * input_tensor.numel()
    if group.rank() >= 0 and (output_tensor.dtype, output_tensor.numel()) != (input_tensor.dtype, count):
        got = _mpi.described(output_tensor)
        raise ValueError(f"{operation}: expected an output of {count} elements of {input_tensor.dtype}, got {got}")

    def steps(communicator: Any) -> Steps:
        with _mpi.overwriting(output_tensor) as joined:
            yield _gather(communicator, joined, input_tensor)

    return run(f"{operation} of {_mpi.described(input_tensor)}", group, async_op, steps)


def all_gather_object(object_list: list[Any], obj: Any, group: ProcessGroup | None = None) -> None:
    """Fill `object_list` with each rank's object. They travel as pickles, so the ranks must trust each other."""
    group, pickled = resolved("all_gather_object", group), pickle.dumps(obj)
    if group.size() not in (-1, len(object_list)):
        raise ValueError(f"all_gather_object: expected a list of {group.size()}, got one of {len(object_list)}")

    def steps(communicator: Any) -> Steps:
        object_list[:] = yield from exchanged(communicator, pickled)

    run("all_gather_object", group, False, steps)


def broadcast_object_list(object_list: list[Any], src: int = 0, group: ProcessGroup | None = None) -> None:
    """Replace the items of `object_list` by those of rank `src`. They travel as pickles."""
    group = resolved("broadcast_object_list", group)
    root = place_of("broadcast_object_list", src, group)
    pickled = pickle.dumps(object_list if root == group.rank() else None)

    def steps(communicator: Any) -> Steps:
        objects = yield from exchanged(communicator, pickled)
        if root != group.rank():
            object_list[:] = objects[root]

    run(f"broadcast_object_list from {src} of {len(object_list)}", group, False, steps)

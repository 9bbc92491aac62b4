"""Collectives that move values without combining them."""

from __future__ import annotations

import itertools
import pickle
from collections.abc import Callable, Generator, Sequence
from typing import Any

import rtensor
from rtensor import Tensor
from rtensor.distributed import _mpi
from rtensor.distributed._groups import ProcessGroup, resolved
from rtensor.distributed._nccl import Ring
from rtensor.distributed._queue import Steps, Work

__all__ = [
    "all_gather",
    "all_gather_into_tensor",
    "all_gather_object",
    "barrier",
    "broadcast",
    "broadcast_object_list",
    "gather",
    "gather_object",
    "scatter",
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


def one_for_each_rank(operation: str, items: Any, group: ProcessGroup) -> Any:
    if not isinstance(items, Sequence) or len(items) != group.size():
        got = f"one of {len(items)}" if isinstance(items, Sequence) else type(items).__name__
        raise ValueError(f"{operation}: expected a list with an item for each of {group.size()} ranks, got {got}")
    return items


def exchanged(communicator: Any, pickled: bytes) -> Generator[Any, None, list[Any]]:
    """Every rank's object."""
    sizes = memoryview(bytearray(8 * communicator.size))
    yield communicator.Iallgather(memoryview(len(pickled).to_bytes(8, "little")), sizes)
    counts = [int.from_bytes(sizes[at : at + 8], "little") for at in range(0, len(sizes), 8)]
    received = memoryview(bytearray(sum(counts)))
    parts = [received[start:end] for start, end in itertools.pairwise([0, *itertools.accumulate(counts)])]
    if len(received) <= _mpi.MOST_BYTES:
        yield communicator.Iallgatherv(pickled, [received, counts])
    else:
        parts[communicator.rank][:] = pickled
        for root, part in enumerate(parts):
            yield communicator.Ibcast(_mpi.message_of(rtensor.frombuffer(part, dtype=rtensor.uint8)), root)
    return [pickle.loads(part) for part in parts]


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
    ring = Ring.of(group._queue, tensor)

    def steps(communicator: Any) -> Steps:
        if ring:
            own = tensor.detach().clone() if root == group.rank() else tensor
            yield from ring.copy("ncclBroadcast", own, own, root)
        elif root == group.rank():
            yield communicator.Ibcast(_mpi.message_of(_mpi.packed(tensor)), root)
        else:
            with _mpi.overwriting(tensor) as values:
                yield communicator.Ibcast(_mpi.message_of(values), root)

    return run(f"broadcast from {src} of {_mpi.described(tensor)}{ring or ''}", group, async_op, steps)


def _gather(communicator: Any, joined: Tensor, tensor: Tensor) -> Any:
    sent = _mpi.packed(tensor)
    if sent.untyped_storage()._address() == joined.untyped_storage()._address():
        sent = sent.clone()  # MPI forbids overlap
    return communicator.Iallgather(_mpi.message_of(sent), _mpi.message_of(joined, communicator.size))


def all_gather(
    tensor_list: Sequence[Tensor], tensor: Tensor, group: ProcessGroup | None = None, async_op: bool = False
) -> Work | None:
    """Copy each rank's `tensor` to its place in every rank's `tensor_list`. The ranks' shapes may differ."""
    group = resolved("all_gather", group)
    _mpi.check("all_gather", tensor, written=False)
    if group.rank() < 0:
        return None
    for place, part in enumerate(parts := list(one_for_each_rank("all_gather", tensor_list, group))):
        _mpi.check("all_gather", part, written=True)
        if part.dtype != tensor.dtype or (place == group.rank() and part.shape != tensor.shape):
            raise ValueError(f"all_gather: expected {_mpi.described(tensor)} at {place}, got {_mpi.described(part)}")

    def steps(communicator: Any) -> Steps:
        # Each part is received in its own memory.
        sent = _mpi.packed(tensor)
        if any(part.untyped_storage()._address() == sent.untyped_storage()._address() for part in parts):
            sent = sent.clone()
        for root, part in enumerate(parts):
            with _mpi.overwriting(part) as values:
                yield communicator.Ibcast(_mpi.message_of(values.copy_(sent) if root == group.rank() else values), root)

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

    ring = Ring.of(group._queue, output_tensor, input_tensor)

    def steps(communicator: Any) -> Steps:
        if ring:
            yield from ring.copy("ncclAllGather", input_tensor, output_tensor)
            return
        with _mpi.overwriting(output_tensor) as joined:
            yield _gather(communicator, joined, input_tensor)

    return run(f"{operation} of {_mpi.described(input_tensor)}{ring or ''}", group, async_op, steps)


def _parts_like(
    operation: str, tensor: Tensor, parts: Sequence[Tensor] | None, group: ProcessGroup, written: bool
) -> list[Tensor]:
    listed = list(one_for_each_rank(operation, parts, group))
    for part in listed:
        _mpi.check(operation, part, written)
        if (part.dtype, part.shape) != (tensor.dtype, tensor.shape):
            raise ValueError(f"{operation}: expected a list of {_mpi.described(tensor)}, got {_mpi.described(part)}")
    return listed


def gather(
    tensor: Tensor,
    gather_list: Sequence[Tensor] | None = None,
    dst: int = 0,
    group: ProcessGroup | None = None,
    async_op: bool = False,
) -> Work | None:
    """Copy each rank's `tensor` to its place in the `gather_list` of rank `dst` of the job. All have one shape."""
    group = resolved("gather", group)
    root = place_of("gather", dst, group)
    _mpi.check("gather", tensor, written=False)
    parts = _parts_like("gather", tensor, gather_list, group, written=True) if root == group.rank() else []

    def steps(communicator: Any) -> Steps:
        sent = _mpi.packed(tensor)
        rows = sent.new_empty(len(parts), *sent.shape)
        yield communicator.Igather(_mpi.message_of(sent), _mpi.message_of(rows, len(parts)) if parts else None, root)
        for part, row in zip(parts, rows, strict=True):
            part.detach().rename(None).copy_(row)

    return run(f"gather to {dst} of {_mpi.described(tensor)}", group, async_op, steps)


def scatter(
    tensor: Tensor,
    scatter_list: Sequence[Tensor] | None = None,
    src: int = 0,
    group: ProcessGroup | None = None,
    async_op: bool = False,
) -> Work | None:
    """Give each rank's `tensor` the values at its place in the `scatter_list` of rank `src` of the job."""
    group = resolved("scatter", group)
    root = place_of("scatter", src, group)
    _mpi.check("scatter", tensor, written=True)
    parts = _parts_like("scatter", tensor, scatter_list, group, written=False) if root == group.rank() else []

    def steps(communicator: Any) -> Steps:
        rows = (
            _mpi.message_of(_mpi.packed(rtensor.stack([_mpi.packed(part) for part in parts])), len(parts))
            if parts
            else None
        )
        with _mpi.overwriting(tensor) as values:
            yield communicator.Iscatter(rows, _mpi.message_of(values), root)

    return run(f"scatter from {src} of {_mpi.described(tensor)}", group, async_op, steps)


def all_gather_object(object_list: list[Any], obj: Any, group: ProcessGroup | None = None) -> None:
    """Fill `object_list` with each rank's object. They travel as pickles, so the ranks must trust each other."""
    group, pickled = resolved("all_gather_object", group), pickle.dumps(obj)
    if group.rank() >= 0:
        one_for_each_rank("all_gather_object", object_list, group)

    def steps(communicator: Any) -> Steps:
        object_list[:] = yield from exchanged(communicator, pickled)

    run("all_gather_object", group, False, steps)


def gather_object(
    obj: Any, object_gather_list: list[Any] | None = None, dst: int = 0, group: ProcessGroup | None = None
) -> None:
    """Like `all_gather_object`, but only rank `dst` of the job needs a list, and only its list is filled."""
    group, pickled = resolved("gather_object", group), pickle.dumps(obj)
    receives = place_of("gather_object", dst, group) == group.rank()
    filled = one_for_each_rank("gather_object", object_gather_list, group) if receives else []

    def steps(communicator: Any) -> Steps:
        filled[:] = yield from exchanged(communicator, pickled)

    run(f"gather_object to {dst}", group, False, steps)


def broadcast_object_list(
    object_list: list[Any], src: int = 0, group: ProcessGroup | None = None, device: rtensor.device | None = None
) -> None:
    """Replace the items of `object_list` by those of rank `src`. They travel as pickles, whatever the `device`."""
    group = resolved("broadcast_object_list", group)
    root = place_of("broadcast_object_list", src, group)
    pickled = pickle.dumps(object_list if root == group.rank() else None)

    def steps(communicator: Any) -> Steps:
        objects = yield from exchanged(communicator, pickled)
        if root != group.rank():
            object_list[:] = objects[root]

    run(f"broadcast_object_list from {src} of {len(object_list)}", group, False, steps)

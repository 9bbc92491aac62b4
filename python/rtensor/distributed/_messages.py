"""Messages from one rank to another, and the exchanges that are made of them."""

from __future__ import annotations

import itertools
import pickle
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from typing import Any

import rtensor
from rtensor import Tensor
from rtensor._memory import bytes_of
from rtensor.distributed import _mpi, _queue
from rtensor.distributed._collectives import exchanged, one_for_each_rank, place_of, run
from rtensor.distributed._groups import ProcessGroup, resolved
from rtensor.distributed._queue import Steps, Work

__all__ = [
    "P2POp",
    "all_to_all",
    "all_to_all_single",
    "batch_isend_irecv",
    "irecv",
    "isend",
    "recv",
    "recv_object_list",
    "send",
    "send_object_list",
]

# A message is a header under an even tag, and a body under an odd one that the header names. Tag 0 is for exchanges.
_HEADER_BYTES = 256
_BODY_TAGS = 16_000
_numbers = itertools.count()


class _From:
    """A request that raises once all the ranks which could complete it have exited."""

    def __init__(self, operation: str, request: Any, ranks: list[int], status: Any = None) -> None:
        self._operation, self._request, self._ranks, self._status = operation, request, ranks, status

    def Test(self) -> bool:
        have_exited = all(map(_queue.has_exited, self._ranks))
        if not (is_done := bool(self._request.Test(self._status))) and have_exited:
            # Only a receive can be taken back.
            if self._status is None:
                _queue.abandoned.append(self._request)
            else:
                self._request.Cancel()
                self._request.Wait()
            raise RuntimeError(f"{self._operation}: expected a matching call, but ranks {self._ranks} have exited")
        return is_done


def _checked(
    operation: str, rank: int | None, place: int | None, group: ProcessGroup, tag: int
) -> tuple[int | None, int]:
    """The other rank's place in the group, and the tag of the header."""
    most = _mpi.library().COMM_WORLD.Get_attr(_mpi.library().TAG_UB) // 2 - 1
    if not isinstance(tag, int) or not 0 <= tag <= most:
        raise ValueError(f"{operation}: expected a tag from 0 to {most}, got {tag!r}")
    if place is not None and (rank is not None or place not in range(len(group._ranks))):
        raise ValueError(f"{operation}: expected a rank of the job or a place in the group, got {rank} and {place}")
    place = place if rank is None else place_of(operation, rank, group)
    if group.rank() >= 0 and (place == group.rank() or group.size() == 1 or (place is None and "send" in operation)):
        raise ValueError(f"{operation}: expected a rank other than this one, got {rank}")
    return place, 2 * tag + 2


def _kind(tensor: Tensor) -> str:
    return f"{tensor.numel()} elements of {str(tensor.dtype).partition('.')[2]}"


def _sending(operation: str, values: Tensor, kind: str, place: int, group: ProcessGroup, tag: int) -> Work:
    def steps(communicator: Any) -> Steps:
        body = 2 * (next(_numbers) % _BODY_TAGS) + 1
        header = f"{body} {values.nbytes} {kind}".encode().ljust(_HEADER_BYTES)
        for request in [
            communicator.Isend(header, place, tag),
            communicator.Isend(_mpi.message_of(values), place, body),
        ]:
            yield _From(operation, request, [group._ranks[place]])

    assert group._queue
    return group._queue.start(operation, steps(group._queue.communicator))


def _receiving(
    operation: str, tensor: Tensor | None, place: int | None, group: ProcessGroup, tag: int
) -> Generator[Any, None, tuple[int, Tensor]]:
    """The sender, and its tensor; with no `tensor`, the bytes of its objects."""
    assert group._queue
    mpi, communicator, header = _mpi.library(), group._queue.communicator, bytearray(_HEADER_BYTES)
    senders = [rank for at, rank in enumerate(group._ranks) if place in (None, at) and at != group.rank()]
    request = communicator.Irecv(header, mpi.ANY_SOURCE if place is None else place, tag)
    yield _From(operation, request, senders, status := mpi.Status())
    (body, size, kind), sender = header.decode().rstrip().split(" ", 2), group._ranks[status.source]
    expected = "objects" if tensor is None else _kind(tensor)
    # A message that does not fit is taken all the same, so that its sender can go on.
    if tensor is None or kind != expected:
        tensor = rtensor.empty(int(size), dtype=rtensor.uint8, device="cpu")
    with _mpi.overwriting(tensor) as values:
        yield communicator.Irecv(_mpi.message_of(values), status.source, int(body))
    if kind != expected:
        raise RuntimeError(f"{operation}: expected {expected}, got {kind} from rank {sender}")
    return sender, tensor


def _send(operation: str, tensor: Tensor, dst: int | None, group: Any, tag: int, group_dst: int | None) -> Work | None:
    place, tag = _checked(operation, dst, group_dst, group := resolved(operation, group), tag)
    _mpi.check(operation, tensor, written=False)
    if group.rank() < 0 or place is None:
        return None
    return _sending(operation, _mpi.packed(tensor), _kind(tensor), place, group, tag)


def _recv(operation: str, tensor: Tensor, src: int | None, group: Any, tag: int, group_src: int | None) -> Work | None:
    place, tag = _checked(operation, src, group_src, group := resolved(operation, group), tag)
    _mpi.check(operation, tensor, written=True)
    return group._queue.start(operation, _receiving(operation, tensor, place, group, tag)) if group._queue else None


def isend(
    tensor: Tensor,
    dst: int | None = None,
    group: ProcessGroup | None = None,
    tag: int = 0,
    group_dst: int | None = None,
) -> Work | None:
    """Start to send a tensor to rank `dst` of the job, or `group_dst` of the group. Leave it as it is meanwhile."""
    return _send("isend", tensor, dst, group, tag, group_dst)


def irecv(
    tensor: Tensor,
    src: int | None = None,
    group: ProcessGroup | None = None,
    tag: int = 0,
    group_src: int | None = None,
) -> Work | None:
    """Start to fill a tensor from the next message with this `tag` from rank `src`, or from any rank."""
    return _recv("irecv", tensor, src, group, tag, group_src)


def send(
    tensor: Tensor,
    dst: int | None = None,
    group: ProcessGroup | None = None,
    tag: int = 0,
    group_dst: int | None = None,
) -> None:
    """`isend`, and wait. A large tensor waits for its receiver."""
    if work := _send("send", tensor, dst, group, tag, group_dst):
        work.wait()


def recv(
    tensor: Tensor,
    src: int | None = None,
    group: ProcessGroup | None = None,
    tag: int = 0,
    group_src: int | None = None,
) -> int:
    """`irecv`, and wait. Returns the sender's rank in the job, or -1 outside the group."""
    work = _recv("recv", tensor, src, group, tag, group_src)
    return work.source_rank() if work and work.wait() else -1


def send_object_list(
    object_list: list[Any],
    dst: int | None = None,
    group: ProcessGroup | None = None,
    device: rtensor.device | None = None,
    group_dst: int | None = None,
) -> None:
    """Send objects as a pickle, whatever the `device`."""
    operation = "send_object_list"
    place, tag = _checked(operation, dst, group_dst, group := resolved(operation, group), 0)
    if group.rank() >= 0 and place is not None:
        pickled = rtensor.frombuffer(bytearray(pickle.dumps(object_list)), dtype=rtensor.uint8)
        _sending(operation, pickled, "objects", place, group, tag).wait()


def recv_object_list(
    object_list: list[Any],
    src: int | None = None,
    group: ProcessGroup | None = None,
    device: rtensor.device | None = None,
    group_src: int | None = None,
) -> int:
    """Replace the items of `object_list` by those that a trusted rank sends. Returns that rank, or -1."""
    operation = "recv_object_list"
    place, tag = _checked(operation, src, group_src, group := resolved(operation, group), 0)
    if not group._queue:
        return -1
    (work := group._queue.start(operation, _receiving(operation, None, place, group, tag))).wait()
    object_list[:] = pickle.loads(bytes_of(work._result[1].untyped_storage()))
    return work.source_rank()


@dataclass
class P2POp:
    """A call of `isend` or `irecv`, for `batch_isend_irecv`."""

    op: Callable[..., Work | None]
    tensor: Tensor
    peer: int | None = None
    group: ProcessGroup | None = None
    tag: int = 0
    group_peer: int | None = None

    def __post_init__(self) -> None:
        if self.op not in (isend, irecv):
            raise ValueError(f"P2POp: expected isend or irecv, got {self.op!r}")


def batch_isend_irecv(p2p_op_list: Sequence[P2POp]) -> list[Work]:
    """Start each call in turn."""
    return [work for x in p2p_op_list if (work := x.op(x.tensor, x.peer, x.group, x.tag, x.group_peer))]


def _exchange(
    operation: str, outputs: list[Tensor], inputs: list[Tensor], group: ProcessGroup, async_op: bool
) -> Work | None:
    def steps(communicator: Any) -> Steps:
        # Inputs are copied, since they may be the outputs too.
        sent, kinds = [_mpi.packed(x).clone() for x in inputs], [list(map(_kind, each)) for each in (inputs, outputs)]
        table = yield from exchanged(communicator, pickle.dumps(kinds))
        for (source, (given, _)), (target, (_, wanted)) in itertools.product(enumerate(table), repeat=2):
            if given[target] != wanted[source]:
                ranks = f"from rank {group._ranks[source]} to rank {group._ranks[target]}"
                raise RuntimeError(f"{operation}: expected {wanted[source]} {ranks}, got {given[target]}")
        requests = [communicator.Isend(_mpi.message_of(values), place, 0) for place, values in enumerate(sent)]
        for place, output in enumerate(outputs):
            with _mpi.overwriting(output) as values:
                yield communicator.Irecv(_mpi.message_of(values), place, 0)
        yield from requests

    return run(operation, group, async_op, steps)


def all_to_all(
    output_tensor_list: Sequence[Tensor],
    input_tensor_list: Sequence[Tensor],
    group: ProcessGroup | None = None,
    async_op: bool = False,
) -> Work | None:
    """Send each rank the input at its place, and fill the output at its place with what it sends."""
    if (group := resolved("all_to_all", group)).rank() < 0:
        return None
    outputs, inputs = (
        list(one_for_each_rank("all_to_all", each, group)) for each in (output_tensor_list, input_tensor_list)
    )
    for output, given in zip(outputs, inputs, strict=True):
        _mpi.check("all_to_all", output, written=True)
        _mpi.check("all_to_all", given, written=False)
    return _exchange("all_to_all", outputs, inputs, group, async_op)


def all_to_all_single(
    output: Tensor,
    input: Tensor,
    output_split_sizes: Sequence[int] | None = None,
    input_split_sizes: Sequence[int] | None = None,
    group: ProcessGroup | None = None,
    async_op: bool = False,
) -> Work | None:
    """`all_to_all` of parts along the first dimension, which are equal unless their sizes are given."""
    operation = "all_to_all_single"
    if (count := (group := resolved(operation, group)).size()) < 0:
        return None

    def parts(tensor: Tensor, sizes: Sequence[int] | None, written: bool) -> list[Tensor]:
        _mpi.check(operation, tensor, written)
        sizes = [*sizes] if sizes else [len(tensor) // count] * count if tensor.dim() else []
        if len(sizes) != count or min(sizes) < 0 or tensor.shape[:1] != (sum(sizes),):
            raise ValueError(f"{operation}: expected {count} parts that make up {_mpi.described(tensor)}, got {sizes}")
        return list(tensor.detach().split(sizes))

    outputs, inputs = parts(output, output_split_sizes, True), parts(input, input_split_sizes, False)
    return _exchange(operation, outputs, inputs, group, async_op)

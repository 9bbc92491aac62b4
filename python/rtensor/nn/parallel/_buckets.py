"""Averages gradients among ranks, a bucket at a time, as a backward pass finds them."""

from __future__ import annotations

from collections.abc import Container, Sequence

import rtensor
from rtensor import Tensor, distributed
from rtensor.distributed import ProcessGroup, ReduceOp, Work, _queue

# A small first bucket starts the traffic early.
_FIRST_BYTES = 1 << 20
# What became of a gradient in a pass. It is late if it grew after its bucket had left.
_ABSENT, _DENSE, _LATE, _SPARSE = range(4)


def in_buckets(tensors: Sequence[Tensor], most_bytes: float, without: Container[int] = ()) -> list[list[int]]:
    """Positions in `tensors`, the last first as in a backward pass. A bucket has one dtype and one device."""
    buckets: list[list[int]] = []
    room: dict[object, tuple[list[int], float]] = {}
    for position, tensor in reversed(list(enumerate(tensors))):
        if position in without:
            continue
        bucket, left = room.get(kind := (tensor.dtype, tensor.device), ([], 0))
        if left <= 0:
            bucket, left = [], most_bytes if buckets else min(most_bytes, _FIRST_BYTES)
            buckets.append(bucket)
        bucket.append(position)
        room[kind] = bucket, left - tensor.nbytes
    return buckets


def _joined(tensors: list[Tensor]) -> Tensor:
    """Always a copy, which flattening a single tensor is not."""
    flat: Tensor = rtensor.native.flatten_dense_tensors_l([tensor.detach() for tensor in tensors])
    return flat.clone() if len(tensors) == 1 else flat


def copy_from(place: int, tensors: Sequence[Tensor], most_bytes: float, group: ProcessGroup) -> None:
    for bucket in in_buckets(tensors, most_bytes):
        members = [tensors[position] for position in bucket]
        distributed.broadcast(flat := _joined(members), group._ranks[place], group)
        for tensor, values in zip(members, rtensor.native.unflatten_dense_tensors_tl(flat, members), strict=True):
            # Needless writes would spoil graphs that have saved the tensor.
            if not rtensor.equal(tensor, values):
                tensor.detach().copy_(values)


class Averaging:
    """One backward pass. Buckets leave in order, so ranks agree whichever parameters each has used."""

    def __init__(
        self, parameters: Sequence[Tensor], buckets: list[list[int]], group: ProcessGroup, sends_early: bool
    ) -> None:
        self.parameters, self.buckets, self.group, self.sends_early = parameters, buckets, group, sends_early
        self.states = [_ABSENT] * len(parameters)
        self.sent: list[tuple[Tensor, Work | None]] = []
        self.has_left = [False] * len(parameters)

    def arrive(self, position: int) -> None:
        self.states[position] = _LATE if self.has_left[position] else _DENSE
        for bucket in self.buckets[len(self.sent) :]:
            if not (self.sends_early and all(self.states[member] for member in reversed(bucket))):
                break
            self.sent.append(self.send(bucket))
        _queue.advance()

    def send(self, bucket: list[int]) -> tuple[Tensor, Work | None]:
        grads = []
        for position in bucket:
            self.has_left[position], parameter = True, self.parameters[position]
            grad = parameter.grad
            grads.append(rtensor.zeros_like(parameter) if grad is None or grad.is_sparse else grad)
        return (flat := _joined(grads)), distributed.all_reduce(flat, ReduceOp.AVG, self.group, async_op=True)

    def finish(self) -> None:
        self.sent += map(self.send, self.buckets[len(self.sent) :])
        for position, parameter in enumerate(self.parameters):
            if (grad := parameter.grad) is not None:  # perhaps from a pass under `no_sync`
                self.states[position] = _SPARSE if grad.is_sparse else self.states[position] or _DENSE
        distributed.all_reduce(agreed := rtensor.tensor(self.states, device="cpu"), ReduceOp.MAX, self.group)
        states = agreed.tolist()
        for bucket, (flat, work) in zip(self.buckets, self.sent, strict=True):
            if any(states[position] == _LATE for position in bucket):
                flat, work = self.send(bucket)
            assert work
            work.wait()
            members = [self.parameters[position] for position in bucket]
            for position, average in zip(bucket, rtensor.native.unflatten_dense_tensors_tl(flat, members), strict=True):
                if states[position]:
                    self.store(self.parameters[position], None if states[position] == _SPARSE else average)

    def store(self, parameter: Tensor, average: Tensor | None) -> None:
        grad = parameter.grad
        if average is None:
            own = rtensor.zeros_like(parameter) if grad is None else grad.detach()
            distributed.all_reduce(average := own if own.is_sparse else own.to_sparse(1), ReduceOp.AVG, self.group)
            parameter.grad = average
        elif grad is None:
            parameter.grad = rtensor.empty_like(parameter).copy_(average)
        else:
            grad.detach().copy_(average)

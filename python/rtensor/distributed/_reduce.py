"""Collectives that combine the ranks' values."""

from __future__ import annotations

import enum
import functools
import pickle
from collections.abc import Sequence
from typing import Any

import rtensor
from rtensor import Tensor
from rtensor.distributed import _mpi, _nccl
from rtensor.distributed._collectives import exchanged, one_for_each_rank, place_of, run
from rtensor.distributed._groups import ProcessGroup, resolved
from rtensor.distributed._queue import Steps, Work

__all__ = ["ReduceOp", "all_reduce", "reduce", "reduce_scatter", "reduce_scatter_tensor"]


class ReduceOp(enum.Enum):
    """How values are combined. `AVG` of integers rounds towards zero. The last three are for integers and `bool`."""

    SUM = enum.auto()
    AVG = enum.auto()
    PRODUCT = enum.auto()
    MIN = enum.auto()
    MAX = enum.auto()
    BAND = enum.auto()
    BOR = enum.auto()
    BXOR = enum.auto()


ReduceOp.RedOpType = ReduceOp  # type: ignore[attr-defined]  # PyTorch's name for the type of the members

_IN_MPI = {ReduceOp.AVG: "SUM", ReduceOp.PRODUCT: "PROD"}
_ON_BOOLS = {ReduceOp.SUM: "BOR", ReduceOp.MAX: "BOR", ReduceOp.PRODUCT: "BAND", ReduceOp.MIN: "BAND"}
_WIDENED = {rtensor.float16: rtensor.float32, rtensor.bfloat16: rtensor.float32, rtensor.complex32: rtensor.complex64}
_TYPES = {
    rtensor.bool: "UINT8_T",
    rtensor.float32: "FLOAT",
    rtensor.float64: "DOUBLE",
    rtensor.complex64: "C_FLOAT_COMPLEX",
    rtensor.complex128: "C_DOUBLE_COMPLEX",
    **{getattr(rtensor, f"{u}int{n}"): f"{u.upper()}INT{n}_T" for u in ("", "u") for n in (8, 16, 32, 64)},
}


def _check(operation: str, tensor: Tensor, op: ReduceOp, written: bool) -> None:
    if not isinstance(op, ReduceOp):
        raise TypeError(f"{operation}: expected a ReduceOp, got {op!r}")
    if isinstance(tensor, Tensor) and tensor.is_sparse:
        allowed = {ReduceOp.SUM, ReduceOp.AVG}
    else:
        _mpi.check(operation, tensor, written)
        allowed = set(ReduceOp)
    if tensor.is_complex():
        allowed -= {ReduceOp.MIN, ReduceOp.MAX}
    is_inexact = tensor.is_complex() or tensor.is_floating_point()
    allowed -= {ReduceOp.BAND, ReduceOp.BOR, ReduceOp.BXOR} if is_inexact else set()
    if tensor.dtype is rtensor.bool or (tensor.is_sparse and not is_inexact):
        allowed -= {ReduceOp.AVG}
    if op not in allowed:
        names = ", ".join(each.name for each in ReduceOp if each in allowed)
        raise ValueError(f"{operation}: expected one of {names} for {_mpi.described(tensor)}, got {op.name}")


def _combine(communicator: Any, values: Tensor, op: ReduceOp) -> Steps:
    mpi = _mpi.library()
    name = (_ON_BOOLS if values.dtype is rtensor.bool else _IN_MPI).get(op, op.name)
    for piece in values.view(-1).split(_mpi.MOST_BYTES // values.itemsize):
        message = [_mpi.memory_of(piece), getattr(mpi, _TYPES[values.dtype])]
        yield communicator.Iallreduce(mpi.IN_PLACE, message, getattr(mpi, name))


def _dense(communicator: Any, tensor: Tensor, op: ReduceOp) -> Steps:
    with _mpi.overwriting(tensor, _WIDENED.get(tensor.dtype)) as values:
        if op in (ReduceOp.MIN, ReduceOp.MAX) and values.is_floating_point():
            # MPI's comparisons lose a NaN on some ranks.
            yield from _combine(communicator, has_nan := values.isnan(), ReduceOp.BOR)
            yield from _combine(communicator, values, op)
            values.masked_fill_(has_nan, rtensor.nan)
        else:
            yield from _combine(communicator, values, op)
        if op is ReduceOp.AVG:
            _mpi.averaged(values, communicator.size)


def _sparse(communicator: Any, tensor: Tensor, op: ReduceOp) -> Steps:
    parts = yield from exchanged(communicator, pickle.dumps(tensor.detach().cpu()))
    total = functools.reduce(rtensor.add, parts).coalesce().to(tensor.device)
    with rtensor.no_grad():
        tensor.copy_(total / communicator.size if op is ReduceOp.AVG else total)


def all_reduce(
    tensor: Tensor, op: ReduceOp = ReduceOp.SUM, group: ProcessGroup | None = None, async_op: bool = False
) -> Work | None:
    """Replace `tensor`, on every rank, by the combination of all the ranks'. Sparse COO tensors can be summed."""
    group = resolved("all_reduce", group)
    _check("all_reduce", tensor, op, written=True)
    line, dtype = f"all_reduce {op.name} of {_mpi.described(tensor)}", _WIDENED.get(tensor.dtype, tensor.dtype)
    if op in (ReduceOp.SUM, ReduceOp.AVG) and dtype in _nccl.TYPES and (ring := _nccl.Ring.of(group._queue, tensor)):
        divisor = group.size() if op is ReduceOp.AVG else 1
        return run(f"{line}{ring}", group, async_op, lambda _: ring.add(tensor, dtype, divisor))
    return run(line, group, async_op, functools.partial(_sparse if tensor.is_sparse else _dense, tensor=tensor, op=op))


def reduce(
    tensor: Tensor, dst: int, op: ReduceOp = ReduceOp.SUM, group: ProcessGroup | None = None, async_op: bool = False
) -> Work | None:
    """Like `all_reduce`, but only the `tensor` of rank `dst` of the job changes."""
    group = resolved("reduce", group)
    receives = place_of("reduce", dst, group) == group.rank()
    _check("reduce", tensor, op, written=receives)
    target = tensor if receives else tensor.detach().clone()
    steps = functools.partial(_sparse if tensor.is_sparse else _dense, tensor=target, op=op)
    return run(f"reduce {op.name} to {dst} of {_mpi.described(tensor)}", group, async_op, steps)


def _reduce_parts(
    operation: str, output: Tensor, parts: list[Tensor], op: ReduceOp, group: ProcessGroup, async_op: bool
) -> Work | None:
    _mpi.check(operation, output, written=True)
    for part in parts:
        _mpi.check(operation, part, written=False)
    _check(operation, output, op, written=True)
    if any(part.dtype != output.dtype for part in parts) or parts[group.rank()].numel() != output.numel():
        got = ", ".join(map(_mpi.described, parts))
        raise ValueError(f"{operation}: expected parts like the output, {_mpi.described(output)}, got {got}")
    joined, sizes = rtensor.cat([_mpi.packed(part).view(-1) for part in parts]), [part.numel() for part in parts]

    def steps(communicator: Any) -> Steps:
        yield from _dense(communicator, joined, op)
        output.detach().rename(None).copy_(joined.split(sizes)[group.rank()].view(output.shape))

    return run(f"{operation} {op.name} of {sizes} of {_mpi.described(joined)}", group, async_op, steps)


def reduce_scatter(
    output: Tensor,
    input_list: Sequence[Tensor],
    op: ReduceOp = ReduceOp.SUM,
    group: ProcessGroup | None = None,
    async_op: bool = False,
) -> Work | None:
    """Give each rank's `output` the combination of the tensors at its place in every rank's list."""
    if (group := resolved("reduce_scatter", group)).rank() < 0:
        return None
    parts = list(one_for_each_rank("reduce_scatter", input_list, group))
    return _reduce_parts("reduce_scatter", output, parts, op, group, async_op)


def reduce_scatter_tensor(
    output: Tensor,
    input: Tensor,
    op: ReduceOp = ReduceOp.SUM,
    group: ProcessGroup | None = None,
    async_op: bool = False,
) -> Work | None:
    """`reduce_scatter` of an input that joins the parts along its first dimension, or stacks them."""
    operation = "reduce_scatter_tensor"
    if (count := (group := resolved(operation, group)).size()) < 0:
        return None
    _mpi.check(operation, input, written=False)
    if input.numel() % count:
        raise ValueError(f"{operation}: expected an input of {count} equal parts, got {_mpi.described(input)}")
    parts = list(_mpi.packed(input).view(count, input.numel() // count))
    return _reduce_parts(operation, output, parts, op, group, async_op)

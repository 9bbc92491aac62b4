"""Collectives that combine the ranks' values."""

from __future__ import annotations

import enum
import functools
import pickle
from typing import Any

import rtensor
from rtensor import Tensor
from rtensor.distributed import _mpi, _nccl
from rtensor.distributed._collectives import exchanged, place_of, run
from rtensor.distributed._groups import ProcessGroup, resolved
from rtensor.distributed._queue import Steps, Work

__all__ = ["ReduceOp", "all_reduce", "reduce"]


class ReduceOp(enum.Enum):
    """How values are combined. `AVG` is for inexact dtypes, and the last three are for the others."""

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
    allowed -= {ReduceOp.BAND, ReduceOp.BOR, ReduceOp.BXOR} if is_inexact else {ReduceOp.AVG}
    if op not in allowed:
        names = ", ".join(each.name for each in ReduceOp if each in allowed)
        raise ValueError(f"{operation}: expected one of {names} for {_mpi.described(tensor)}, got {op.name}")


def _start(communicator: Any, values: Tensor, op: ReduceOp) -> Any:
    mpi = _mpi.library()
    name = (_ON_BOOLS if values.dtype is rtensor.bool else _IN_MPI).get(op, op.name)
    message = [_mpi.memory_of(values), getattr(mpi, _TYPES[values.dtype])]
    return communicator.Iallreduce(mpi.IN_PLACE, message, getattr(mpi, name))


def _dense(communicator: Any, tensor: Tensor, op: ReduceOp) -> Steps:
    with _mpi.overwriting(tensor, _WIDENED.get(tensor.dtype)) as values:
        if op in (ReduceOp.MIN, ReduceOp.MAX) and values.is_floating_point():
            # MPI's comparisons lose a NaN on some ranks.
            yield _start(communicator, has_nan := values.isnan(), ReduceOp.BOR)
            yield _start(communicator, values, op)
            values.masked_fill_(has_nan, rtensor.nan)
        else:
            yield _start(communicator, values, op)
        if op is ReduceOp.AVG:
            values.div_(communicator.size)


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

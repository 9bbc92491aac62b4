"""Collectives that return their results, and that autograd can differentiate. Every rank must run the backward pass.

A gradient is that of the sum of all the ranks' losses.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import rtensor
from rtensor import Tensor, distributed
from rtensor.autograd import Function
from rtensor.distributed import ProcessGroup, ReduceOp

__all__ = ["all_gather", "all_reduce", "broadcast", "gather", "reduce", "reduce_scatter", "scatter"]


class _AllReduce(Function):
    @staticmethod
    def forward(ctx: Any, tensor: Tensor, op: ReduceOp, group: ProcessGroup | None) -> Tensor:
        ctx.op, ctx.group = op, group
        distributed.all_reduce(result := tensor.clone(), op, group)
        return result

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        if ctx.op not in (ReduceOp.SUM, ReduceOp.AVG):
            raise RuntimeError(f"backward: expected a reduction by SUM or AVG, got one by {ctx.op.name}")
        return all_reduce(grad, ctx.op, ctx.group), None, None


class _Stack(Function):
    """Every rank's tensor, along a new first dimension."""

    @staticmethod
    def forward(ctx: Any, tensor: Tensor, group: ProcessGroup | None) -> Tensor:
        ctx.group, rows = group, tensor.new_empty(distributed.get_world_size(group), *tensor.shape)
        distributed.all_gather_into_tensor(rows, tensor, group)
        return rows

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        return all_reduce(grad, group=ctx.group)[distributed.get_rank(ctx.group)], None


def _on(rank: int, tensor: Tensor, elsewhere: Tensor | int = 0) -> Tensor:
    """`tensor` on one rank of the job. On the others it stays in the graph, so that all run one backward pass."""
    return tensor.where(rtensor.tensor(distributed.get_rank() == rank, device=tensor.device), elsewhere).to(tensor)


def _check_member(operation: str, rank: int, group: ProcessGroup | None) -> None:
    if rank not in (ranks := distributed.get_process_group_ranks(group)):
        raise ValueError(f"{operation}: expected one of the ranks {ranks}, got {rank}")


def _rows(operation: str, tensors: Sequence[Tensor], group: ProcessGroup | None) -> Tensor:
    if len(tensors) != (count := distributed.get_world_size(group)):
        raise ValueError(f"{operation}: expected a tensor for each of {count} ranks, got {len(tensors)}")
    return rtensor.stack(list(tensors))


def all_reduce(tensor: Tensor, op: ReduceOp = ReduceOp.SUM, group: ProcessGroup | None = None) -> Tensor:
    """The combination of all the ranks' tensors. Only `SUM` and `AVG` have a gradient."""
    result: Tensor = _AllReduce.apply(tensor, op, group)
    return result


def all_gather(tensor: Tensor, group: ProcessGroup | None = None) -> tuple[Tensor, ...]:
    """Every rank's tensor. All have one shape."""
    return tuple(row.clone() for row in _Stack.apply(tensor, group))


def broadcast(tensor: Tensor, src: int, group: ProcessGroup | None = None) -> Tensor:
    """The tensor of rank `src` of the job."""
    _check_member("broadcast", src, group)
    return all_reduce(_on(src, tensor), group=group)


def reduce(tensor: Tensor, dst: int, op: ReduceOp = ReduceOp.SUM, group: ProcessGroup | None = None) -> Tensor:
    """`all_reduce` on rank `dst` of the job. Each other rank gets its own values, with no gradient."""
    _check_member("reduce", dst, group)
    return _on(dst, all_reduce(tensor, op, group), tensor.detach())


def gather(tensor: Tensor, dst: int = 0, group: ProcessGroup | None = None) -> tuple[Tensor, ...]:
    """`all_gather` on rank `dst` of the job. The other ranks get zeros."""
    _check_member("gather", dst, group)
    return tuple(_on(dst, row) for row in _Stack.apply(tensor, group))


def scatter(tensors: Sequence[Tensor], src: int = 0, group: ProcessGroup | None = None) -> Tensor:
    """This rank's place in the `tensors` of rank `src` of the job. Every rank gives a list of the same shapes."""
    return broadcast(_rows("scatter", tensors, group), src, group)[distributed.get_rank(group)]


def reduce_scatter(
    output: Tensor, input_list: Sequence[Tensor], op: ReduceOp = ReduceOp.SUM, group: ProcessGroup | None = None
) -> Tensor:
    """Writes to `output` the combination of the tensors at this rank's place in every rank's list, and returns it."""
    return output.copy_(all_reduce(_rows("reduce_scatter", input_list, group), op, group)[distributed.get_rank(group)])

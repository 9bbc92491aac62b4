"""What each rank checks about the collectives. `test_ranks.py` launches it."""

import functools
import os

import pytest
from launching import run_checks

import rtensor as torch
from arrays import ALL
from rtensor import distributed as dist
from rtensor.distributed import nn as dist_nn

LAYOUTS = {
    "contiguous": lambda x, rank: x,
    "transposed on odd ranks": lambda x, rank: x.t().contiguous().t() if rank % 2 else x,
    "strided": lambda x, rank: x.repeat_interleave(2, 1)[:, ::2],
    "conjugate": lambda x, rank: x.conj().clone().conj() if x.is_complex() else x,
    "0-dim": lambda x, rank: x[1, 1],
    "one strided element": lambda x, rank: x[1:, 1],
    "empty": lambda x, rank: x[:0],
    "trained": lambda x, rank: x.requires_grad_(x.is_floating_point()),
}
COMBINERS = {"SUM": torch.add, "PRODUCT": torch.mul, "MIN": torch.minimum, "MAX": torch.maximum}


def values(rank, dtype=torch.float32, layout="contiguous"):
    whole = (torch.arange(6).view(2, 3) * (rank + 1) + rank) % 3
    return LAYOUTS[layout]((whole + 1j * whole.flip(1) if dtype.is_complex else whole).to(dtype), rank)


def same(found, expected):
    assert (found.dtype, found.tolist()) == (expected.dtype, expected.tolist())


def check_every_dtype_and_layout(rank, ranks):
    for dtype, layout in ((dtype, layout) for dtype in ALL for layout in LAYOUTS):
        parts = [values(other, dtype, layout) for other in range(ranks)]
        for name in list(COMBINERS)[: 2 if dtype.is_complex else 4]:
            dist.all_reduce(x := values(rank, dtype, layout), dist.ReduceOp[name])
            same(x, functools.reduce(COMBINERS[name], parts))
        dist.broadcast(x := values(rank, dtype, layout), ranks - 1)
        same(x, parts[-1])
        dist.all_gather(gathered := [values(9, dtype, layout) for _ in parts], parts[rank])
        same(torch.stack(gathered), torch.stack(parts))
        dist.all_gather_into_tensor(joined := torch.empty(ranks, *x.shape, dtype=dtype), parts[rank])
        same(joined, torch.stack(parts))
        dist.gather(parts[rank], (gathered := [values(9, dtype, layout) for _ in parts]) if rank == 1 else None, 1)
        same(torch.stack(gathered), torch.stack(parts))
        dist.scatter(x := values(9, dtype, layout), None if rank else parts)
        same(x, parts[rank])


def check_extremes(rank, ranks):
    for dtype in (torch.uint8, torch.uint16, torch.uint32, torch.uint64):
        for op, expected in ((dist.ReduceOp.MAX, torch.iinfo(dtype).max), (dist.ReduceOp.MIN, 1)):
            dist.all_reduce(x := torch.full((100,), 1 if rank else torch.iinfo(dtype).max, dtype=dtype), op)
            assert x.tolist() == [expected] * 100
    dist.all_reduce(x := torch.zeros(ranks + 1).index_fill(0, torch.tensor(rank), torch.nan), dist.ReduceOp.MAX)
    assert x.isnan().tolist() == [True] * ranks + [False]
    dist.all_reduce(x := torch.full((1,), 60000, dtype=torch.float16), dist.ReduceOp.AVG)
    assert x.item() == 60000
    dist.all_reduce(x := torch.tensor(1 << rank), dist.ReduceOp.BXOR)
    assert x.item() == 2**ranks - 1


def check_a_contiguous_tensor_is_not_copied(rank, ranks):
    from rtensor.distributed import _mpi

    x = torch.ones(3, 4)[1:]
    assert _mpi.memory_of(_mpi.packed(x)).data_ptr() == x.data_ptr()


def check_autograd_sees_the_write(rank, ranks):
    y = torch.ones(2, requires_grad=True).exp()
    dist.all_reduce(y)
    with pytest.raises(RuntimeError, match="inplace"):
        y.sum().backward()


def check_sparse_sums(rank, ranks):
    dist.all_reduce(x := values(rank).to_sparse())
    same(x.to_dense(), sum(map(values, range(ranks))))


def check_reduce_and_uneven_gather(rank, ranks):
    dist.reduce(x := values(rank), 1)
    same(x, sum(map(values, range(ranks))) if rank == 1 else values(rank))
    dist.all_gather(parts := [torch.empty(other) for other in range(ranks)], torch.full([rank], float(rank)))
    assert [part.tolist() for part in parts] == [[other] * other for other in range(ranks)]
    rows = torch.full((ranks, 2), rank)
    dist.all_gather_into_tensor(rows, rows[rank])
    assert rows[:, 1].tolist() == list(range(ranks))


def check_differentiable_collectives(rank, ranks):
    """Rank r holds r + 1, and its loss is r + 1 times the sum of its result."""
    total, is_last = ranks * (ranks + 1) // 2, rank == ranks - 1
    everyone = list(range(1, ranks + 1))

    def multiples(x):
        return [x * factor for factor in everyone]

    for collective, result, gradient in [
        (dist_nn.all_reduce, [total], total),
        (lambda x: dist_nn.all_reduce(x, dist.ReduceOp.AVG), [total / ranks], total / ranks),
        (lambda x: torch.cat(dist_nn.all_gather(x)), everyone, total),
        (lambda x: dist_nn.broadcast(x, ranks - 1), [ranks], total * is_last),
        (lambda x: dist_nn.reduce(x, ranks - 1), [total if is_last else rank + 1], ranks),
        (lambda x: torch.cat(dist_nn.gather(x, ranks - 1)), everyone if is_last else [0] * ranks, ranks),
        (lambda x: dist_nn.scatter(multiples(x)), [rank + 1], 0 if rank else sum(n * n for n in everyone)),
        (
            lambda x: dist_nn.reduce_scatter(torch.empty(1), multiples(x)),
            [total * (rank + 1)],
            sum(n * n for n in everyone),
        ),
    ]:
        y = collective(x := torch.tensor([rank + 1.0], requires_grad=True))
        (y.sum() * (rank + 1)).backward()
        assert (y.tolist(), x.item(), x.grad.item()) == (result, rank + 1, gradient)
    with pytest.raises(RuntimeError, match="SUM or AVG"):
        dist_nn.all_reduce(x, dist.ReduceOp.MAX).backward()
    assert dist._rank_not_in_group(dist.new_group([0])) == bool(rank)


def check_the_table_of_groups(rank, ranks):
    c10d = dist.distributed_c10d
    assert c10d._get_default_group() is c10d.GroupMember.WORLD in c10d._world.pg_map
    first = c10d.new_group([0])
    assert (first in c10d._pg_map) == (rank == 0)
    dist.destroy_process_group(first)
    assert first not in c10d._pg_map and dist.group.WORLD in c10d._pg_map


def check_objects(rank, ranks):
    dist.all_gather_object(found := [None] * ranks, {"rank": "x" * rank})
    assert found == [{"rank": "x" * other} for other in range(ranks)]
    dist.gather_object(rank, found if rank == 1 else None, dst=1)
    assert (found == list(range(ranks))) == (rank == 1)
    dist.broadcast_object_list(found := [rank, values(rank)], 1)
    assert found[0] == 1 and torch.equal(found[1], values(1))


def check_work_may_be_awaited_in_any_order(rank, ranks):
    tensors = [torch.full((100_000,), float(i)) for i in range(3)]
    works = [dist.all_reduce(x, async_op=True) for x in tensors]
    assert all(work.wait() and work.is_completed() for work in (works[::-1] if rank else works))
    assert [x[-1].item() for x in tensors] == [0, ranks, 2 * ranks]


def check_groups(rank, ranks):
    odd = dist.new_group(range(1, ranks, 2))
    assert (dist.get_rank(odd), dist.get_world_size(odd)) == ((rank // 2, ranks // 2) if rank % 2 else (-1, -1))
    dist.all_reduce(x := torch.tensor(rank), group=odd)
    assert x.item() == (sum(range(1, ranks, 2)) if rank % 2 else rank)
    dist.broadcast(x := torch.tensor(rank), ranks - 1, odd)
    assert x.item() == (ranks - 1 if rank % 2 else rank)


def check_ranks_that_disagree_all_raise(rank, ranks):
    x = torch.ones(2 + rank % 2)
    with pytest.raises(RuntimeError, match=r"all_reduce: expected the same call .* float32 \[2\] on rank .* \[3\] on"):
        dist.all_reduce(x)
    with pytest.raises(RuntimeError, match=r"got barrier on rank 0; broadcast from 0 of int64 \[\] on"):
        dist.broadcast(torch.tensor(1), 0) if rank else dist.barrier()
    assert x.tolist() == [1] * len(x)


def check_bad_arguments(rank, ranks):
    read_only = torch.frombuffer(b"abcd", dtype=torch.uint8)
    for call, message in [
        (lambda: dist.all_reduce([1]), "expected a Tensor"),
        (lambda: dist.all_reduce(torch.ones(1).expand(2)), "expanded"),
        (lambda: dist.all_reduce(read_only), "writable"),
        (lambda: dist.all_reduce(torch.tensor(True), dist.ReduceOp.AVG), "for bool .*, got AVG"),
        (lambda: dist.all_reduce(torch.eye(2).to_mkldnn()), "expected a dense tensor"),
        (lambda: dist.broadcast(torch.ones(1), ranks), "expected one of the ranks"),
        (lambda: dist.all_gather([], torch.ones(1)), "for each of"),
        (lambda: dist.all_gather_into_tensor(torch.ones(1), torch.ones(1)), "expected an output of"),
        (lambda: dist.gather(torch.ones(1), dst=rank), "for each of .* got NoneType"),
        (lambda: dist.scatter(torch.ones(1), [torch.ones(2)] * ranks, rank), r"a list of float32 \[1\], got"),
        (lambda: dist.new_group([0, 0]), "distinct"),
        (dist.init_process_group, "once"),
    ]:
        with pytest.raises((TypeError, ValueError, RuntimeError), match=message):
            call()
    dist.broadcast(x := read_only if rank == 0 else torch.empty_like(read_only), 0)
    assert bytes(x.tolist()) == b"abcd"


def check_a_worker_is_refused(rank, ranks):
    options = {"num_workers": 1, "multiprocessing_context": "fork", "collate_fn": lambda _: dist.barrier()}
    with pytest.raises(RuntimeError, match=r"barrier: .* forked process"):
        list(torch.utils.data.DataLoader([0], **options))


def check_the_variables_of_torchrun(rank, ranks):
    names = "RANK", "LOCAL_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE"
    assert [int(os.environ[name]) for name in names] == [rank, rank, ranks, ranks]


def check_the_cores_are_shared(rank, ranks):
    assert torch.get_num_threads() <= max(1, len(os.sched_getaffinity(0)) // ranks)
    assert dist.get_node_local_rank() == rank


run_checks(globals())

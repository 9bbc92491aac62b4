"""Messages, exchanges, uneven inputs and a divided optimiser, on real ranks. `test_ranks.py` launches it."""

import copy

import pytest
from launching import run_checks

import rtensor as torch
from rtensor import distributed as dist
from rtensor import nn
from rtensor.distributed import _mpi
from rtensor.distributed.algorithms import Join
from rtensor.distributed.optim import ZeroRedundancyOptimizer
from rtensor.nn.parallel import DistributedDataParallel
from rtensor.testing import assert_close


def check_a_ring_of_large_messages_keeps_its_order(rank, ranks):
    sent = [torch.full([300, 400], 10.0 * rank + turn).T for turn in range(3)]
    received = [torch.empty(300, 400).T for _ in sent]
    calls = [dist.P2POp(dist.irecv, x, (rank - 1) % ranks) for x in received]
    calls += [dist.P2POp(dist.isend, x, (rank + 1) % ranks) for x in sent]
    works = dist.batch_isend_irecv(calls)
    dist.barrier()
    assert all(work.wait() for work in reversed(works))
    assert [x.unique().item() for x in received] == [10 * ((rank - 1) % ranks) + turn for turn in range(3)]


def check_tags_and_any_source(rank, ranks):
    if rank:
        for tag in 1, 2:
            dist.send(torch.tensor(rank * tag), 0, tag=tag)
        dist.send_object_list([{"from": rank}], 0)
        return
    for tag in 2, 1:
        heard = {dist.recv(x := torch.tensor(0), tag=tag): x.item() for _ in range(1, ranks)}
        assert heard == {other: other * tag for other in range(1, ranks)}
    for other in range(1, ranks):
        assert dist.recv_object_list(objects := [None], other) == other and objects == [{"from": other}]


def check_a_message_that_does_not_fit_writes_nothing(rank, ranks):
    x = torch.ones(3)
    with pytest.raises(ValueError, match="a rank other than this one"):
        dist.send(x, rank)
    if rank == 1:
        dist.send(torch.zeros(3, dtype=torch.int32), 0), dist.send(2 * x, 0)
    elif rank == 0:
        with pytest.raises(RuntimeError, match="expected 3 elements of float32, got 3 elements of int32 from rank 1"):
            dist.recv(x, 1)
        assert x.tolist() == [1] * 3 and dist.recv(x, 1) == 1 and x.tolist() == [2] * 3


def check_exchanges(rank, ranks):
    x = torch.arange(ranks) + 10 * rank
    dist.all_to_all_single(x, x)
    assert x.tolist() == [rank + 10 * other for other in range(ranks)]
    outputs = [torch.empty(rank) for _ in range(ranks)]
    dist.all_to_all(outputs, [torch.full([other], float(rank)) for other in range(ranks)], async_op=True).wait()
    assert [part.tolist() for part in outputs] == [[other] * rank for other in range(ranks)]
    with pytest.raises(RuntimeError, match="expected 1 elements of int64 from rank 1 to rank 0, got 2"):
        dist.all_to_all_single(x, x.repeat(2 if rank == 1 else 1))
    dist.all_reduce(x := torch.tensor([-3, 3]) + (rank == 0), dist.ReduceOp.AVG)
    assert x.tolist() == [-2, 3]
    dist.reduce_scatter_tensor(y := torch.empty(2), torch.arange(2.0 * ranks) + rank, dist.ReduceOp.MAX)
    assert y.tolist() == [2 * rank + ranks - 1, 2 * rank + ranks]
    dist.reduce_scatter(y := torch.empty(rank + 1), [torch.ones(other + 1) for other in range(ranks)])
    assert y.tolist() == [ranks] * (rank + 1)


def check_what_is_too_long_to_count(rank, ranks):
    usual, _mpi.MOST_BYTES = _mpi.MOST_BYTES, 48
    x, rows = torch.arange(31.0) + rank, torch.arange(31.0) + torch.arange(ranks)[:, None]
    dist.all_gather_into_tensor(gathered := torch.empty(ranks, 31), x)
    dist.gather(x, [*(on_first := torch.empty(ranks, 31))] if rank == 0 else None)
    dist.scatter(scattered := torch.empty(31), [*rows])
    dist.all_reduce(total := x.clone())
    dist.broadcast(first := x.clone(), 0)
    dist.all_gather_object(objects := [None] * ranks, x.tolist())
    assert gathered.tolist() == objects == rows.tolist() and (rank or on_first.equal(rows))
    assert scattered.equal(x) and total.equal(rows.sum(0)) and first.equal(rows[0])
    _mpi.MOST_BYTES = usual
    _mpi._type_of.cache_clear()


def models():
    torch.manual_seed(0)
    alone = nn.Sequential(nn.Linear(3, 5), nn.Tanh(), nn.Linear(5, 1))
    return alone, DistributedDataParallel(copy.deepcopy(alone))


def check_uneven_inputs_with_a_divided_optimiser(rank, ranks):
    for divides_by_all in True, False:
        (alone, shared), batches = models(), torch.randn(ranks, ranks, 4, 3)
        optimisers = [
            torch.optim.Adam(alone.parameters(), 0.1, eps=1),
            ZeroRedundancyOptimizer(shared.parameters(), torch.optim.Adam, lr=0.1, eps=1),
        ]
        schedulers = [torch.optim.lr_scheduler.StepLR(each, 1, 0.5) for each in optimisers]
        # Rank r has r + 1 batches.
        for step in range(ranks):
            optimisers[0].zero_grad()
            (alone(batches[step, step:]).sum() / (ranks if divides_by_all else ranks - step)).backward()
            optimisers[0].step(), schedulers[0].step()
        with Join([shared, optimisers[1]], divide_by_initial_world_size=divides_by_all):
            for step in range(rank + 1):
                optimisers[1].zero_grad()
                shared(batches[step, rank]).sum().backward()
                optimisers[1].step(), schedulers[1].step()
        assert_close(list(shared.parameters()), list(alone.parameters()))


def check_join_gives_every_rank_the_last_model(rank, ranks):
    alone, shared = models()
    with shared.join():
        for _ in range(rank):
            shared(torch.ones(3)).backward()
            shared.module[2].bias.detach().add_(1)
    assert_close(shared.module[2].bias, alone[2].bias + ranks - 1)
    with pytest.raises(RuntimeError, match="rank 0 has exhausted"), shared.join(throw_on_early_termination=True):
        if rank:
            shared(torch.ones(3)).backward()


def check_a_divided_state_is_that_of_one_optimiser(rank, ranks):
    alone, shared = models()

    def groups(model):
        return [{"params": [*model.parameters()][:3]}, {"params": [*model.parameters()][3:], "lr": 0.2}]

    def step(model, optimiser):
        optimiser.zero_grad(), model(torch.ones(3)).backward(), optimiser.step()

    whole, divided = torch.optim.AdamW(groups(alone)), ZeroRedundancyOptimizer(groups(shared), torch.optim.AdamW)
    step(alone, whole), step(shared, divided)
    assert len(divided.optim.state) < 4
    with pytest.raises(RuntimeError, match="consolidate_state_dict"):
        divided.state_dict()
    divided.consolidate_state_dict(1)
    if rank == 1:
        assert_close(divided.state_dict()["state"], whole.state_dict()["state"])
        assert divided.state_dict()["param_groups"] == whole.state_dict()["param_groups"]
    (divided := ZeroRedundancyOptimizer(groups(shared), torch.optim.AdamW, lr=9)).load_state_dict(whole.state_dict())
    alone(torch.zeros(3)).backward(), shared(torch.zeros(3)).backward()
    whole.step(), divided.step()
    assert_close(list(shared.parameters()), list(alone.parameters()))


if __name__ == "__main__":
    run_checks(globals())

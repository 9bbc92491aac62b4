"""Each rank trains on its share, and compares with one model on the joined batches. `test_ranks.py` launches it."""

import contextlib
import copy

import pytest
from launching import run_checks

import rtensor as torch
from rtensor import distributed as dist
from rtensor import nn
from rtensor.nn.parallel import DistributedDataParallel
from rtensor.testing import assert_close
from rtensor.utils.checkpoint import checkpoint


def pair(make, rank, **options):
    """The first rank's model, and a wrapped one that starts from other values on each of the rest."""
    torch.manual_seed(0)
    alone = make()
    torch.manual_seed(rank)
    shared = DistributedDataParallel(nn.SyncBatchNorm.convert_sync_batchnorm(make()), **options)
    torch.manual_seed(1)
    return alone, shared


def assert_same_grads(alone, shared):
    for ours, theirs in zip(shared.parameters(), alone.parameters(), strict=True):
        assert (ours.grad is None) == (theirs.grad is None)
        if ours.grad is not None:
            assert ours.grad.layout == theirs.grad.layout
            assert_close(ours.grad.to_dense(), theirs.grad.to_dense(), rtol=1e-5, atol=1e-5)


def cnn():
    body = nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten()
    return nn.Sequential(*body, nn.Linear(64, 8), nn.BatchNorm1d(8, momentum=None), nn.Tanh(), nn.Linear(8, 3))


def check_weights_match_with_batch_norm_and_uneven_batches(rank, ranks):
    models = pair(cnn, rank, bucket_cap_mb=0.0001)
    optimisers = [torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9) for model in models]
    # The last two do not divide, and one leaves some of four ranks with nothing.
    for size in (16, 16, 16, 7, 3):
        images, labels = torch.randn(size, 1, 6, 6), torch.randint(3, (size,))
        for model, optimiser, (start, step) in zip(models, optimisers, [(0, 1), (rank, ranks)], strict=True):
            optimiser.zero_grad()
            loss = nn.functional.cross_entropy(model(images[start::step]), labels[start::step], reduction="sum")
            (loss * step / size).backward()
            optimiser.step()
    assert_close(dict(models[1].module.state_dict()), dict(models[0].state_dict()), rtol=0, atol=1e-5)
    if rank == 0:  # evaluation needs no other rank
        with torch.no_grad():
            assert_close(models[1].eval()(images), models[0].eval()(images), rtol=0, atol=1e-4)


class Branches(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.norm = nn.Embedding(9, 3, sparse=True), nn.BatchNorm1d(3)
        self.layers = nn.ModuleList(nn.Linear(3, 3) for _ in range(6))

    def forward(self, x, branch, words=None, recompute=False):
        x = x if words is None else x + self.table(words)
        for _ in range(2):
            x = checkpoint(self.layers[branch], x) if recompute else self.layers[branch](x)
        return x.square().mean()


class Chain(nn.ModuleList):
    def __init__(self, length):
        super().__init__(nn.Linear(3, 3) for _ in range(length))

    def forward(self, x, depth):
        for layer in list(self)[:depth]:
            x = layer(x)
        return x.tanh()


@contextlib.contextmanager
def comparing(rank, ranks):
    alone, shared = pair(Branches, rank, bucket_cap_mb=0)
    yield alone, shared, torch.randn(ranks, 2, 3)
    assert_same_grads(alone, shared)


def check_unused_and_sparse_parameters(rank, ranks):
    with comparing(rank, ranks) as (alone, shared, x):
        words = [torch.tensor([other, 1]) if other else None for other in range(ranks)]
        shared(x[rank], rank, words[rank]).backward()
        (sum(alone(x[other], other, words[other]) for other in range(ranks)) / ranks).backward()


def check_a_gradient_that_arrives_twice(rank, ranks):
    with comparing(rank, ranks) as (alone, shared, x):
        shared(x[rank], 5, recompute=rank > 0).backward()
        alone(x, 5).backward()


def check_parameters_that_are_replaced_after_wrapping(rank, ranks):
    changes = [
        lambda model: model.load_state_dict({key: x.clone() for key, x in model.state_dict().items()}, assign=True),
        lambda model: setattr(model.layers[0], "bias", nn.Parameter(torch.ones(3))),
        lambda model: model.layers.insert(0, copy.deepcopy(model.layers[1])),
        lambda model: nn.utils.weight_norm(model.layers[0]),
        lambda model: model.layers[1].double(),
    ]
    for change in changes:
        with comparing(rank, ranks) as (alone, shared, x):
            shared(x[rank], 0).backward()
            shared.zero_grad()
            change(alone)
            change(shared.module)
            shared(x[rank], 0).backward()
            alone(x, 0).backward()


def check_accumulation(rank, ranks):
    with comparing(rank, ranks) as (alone, shared, x):
        with shared.no_sync():
            if rank == 0:
                shared(x[0], 0).backward()
        for loss in [shared(x[rank], 1), shared(x[rank], 2)]:
            loss.backward()
        (alone(x[0], 0) / ranks + alone(x, 1) + alone(x, 2)).backward()


class Trains(nn.Linear):
    def forward(self, x, wrapper=None):
        for power in 1, 2:
            loss = super().forward(x).pow(power).mean()
            if wrapper:
                wrapper.reducer.prepare_for_backward([loss] if power == 1 else [])
            loss.backward()


def check_passes_that_the_module_runs_itself(rank, ranks):
    alone, shared = pair(lambda: Trains(3, 1), rank)
    x = torch.randn(ranks, 3)
    with shared.no_sync():
        shared(x[rank], shared)
    alone(x)
    assert_same_grads(alone, shared)


def check_two_models_in_one_pass(rank, ranks):
    (first, shared_first), (second, shared_second) = (pair(lambda: Chain(2), rank) for _ in range(2))
    x = torch.randn(ranks, 3)
    shared_second(shared_first(x[rank], 2), 1 + rank % 2).sum().backward()
    (sum(second(first(x[other], 2), 1 + other % 2).sum() for other in range(ranks)) / ranks).backward()
    assert_same_grads(first, shared_first)
    assert_same_grads(second, shared_second)


def check_a_rank_that_uses_no_parameter(rank, ranks):
    alone, shared = pair(lambda: Chain(ranks), rank)
    x = torch.randn(3, requires_grad=True)
    shared(x, rank).sum().backward()
    (sum(alone(x, other).sum() for other in range(ranks)) / ranks).backward()
    assert_same_grads(alone, shared)


def check_a_layer_that_thaws(rank, ranks):
    alone, shared = pair(lambda: nn.Sequential(nn.Linear(3, 3).requires_grad_(False), nn.Linear(3, 1)), rank)
    for x in torch.randn(2, ranks, 3):
        for model, share in ((alone, x), (shared, x[rank])):
            model(share).mean().backward()
            model.requires_grad_()
        assert_same_grads(alone, shared)


def check_a_copy_trains_by_itself(rank, ranks):
    alone, shared = pair(cnn, rank)
    images = torch.randn(ranks, 2, 1, 6, 6)
    shared(images[rank]).sum().backward()
    shared.zero_grad()
    if rank == 0:
        copy.deepcopy(shared).eval()(images[0])
    (copied := copy.deepcopy(shared))(images[rank]).mean().backward()
    alone(images.flatten(0, 1)).mean().backward()
    assert_same_grads(alone, copied)
    assert all(parameter.grad is None for parameter in shared.parameters())


def check_a_checkpoint_of_the_wrapper(rank, ranks):
    alone, shared = pair(cnn, rank)
    nn.modules.utils.consume_prefix_in_state_dict_if_present(state := shared.state_dict(), "module.")
    assert_close(dict(state), dict(alone.state_dict()))


def check_what_a_rank_may_keep(rank, ranks):
    norm = nn.BatchNorm1d(1)
    norm.running_mean.fill_(rank)
    DistributedDataParallel(norm, broadcast_buffers=False)
    DistributedDataParallel(norm, init_sync=False)
    assert norm.running_mean.item() == rank


def check_buckets_leave_during_the_pass(rank, ranks):
    _, shared = pair(lambda: nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2)), rank, bucket_cap_mb=0)
    sent = []
    shared.module[0].weight.register_hook(lambda _: sent.append(len(shared._averaging.sent)))
    shared(torch.ones(2)).sum().backward()
    assert sent[0] >= 2


def check_buffers_follow_the_first_rank(rank, ranks):
    shared = DistributedDataParallel(nn.BatchNorm1d(1, momentum=1.0))
    shared(torch.tensor([[0.0], [2.0]]) + rank).sum().backward()
    assert shared.module.running_mean.item() == 1


def check_refusals(rank, ranks):
    with pytest.raises(ValueError, match=r"new_group: expected one of the backends .* got 'glue'"):
        dist.new_group(backend="glue")
    with pytest.raises(RuntimeError, match=r"expected weight: trained float32 \[1, 1\] .* \[2, 1\] on rank 1"):
        DistributedDataParallel(nn.Linear(1, 1 + rank))
    models = [DistributedDataParallel(nn.Linear(1, 1)) for _ in range(2)]
    with pytest.raises(RuntimeError, match=r"backward: expected the same call on every rank, got .* wrapped model"):
        models[rank % 2](torch.ones(1)).backward()


def check_the_sampler_covers_the_data(rank, ranks):
    sampler = torch.utils.data.DistributedSampler(range(11))
    dist.all_gather_object(shares := [None] * ranks, first := list(sampler))
    assert {len(share) for share in shares} == {len(sampler)} and set().union(*shares) == set(range(11))
    sampler.set_epoch(1)
    assert list(sampler) != first
    plain = torch.utils.data.DistributedSampler(range(11), shuffle=False, drop_last=True)
    assert list(plain) == list(range(rank, 11 // ranks * ranks, ranks))


run_checks(globals())

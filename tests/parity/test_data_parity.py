"""Loaders give PyTorch's batches."""

import collections
import random

import numpy as np
import pytest
from both import agree

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")

Pair = collections.namedtuple("Pair", "left right")


def records(library):
    return [
        {
            "row": library.arange(6).view(2, 3).t() * i,
            "numbers": (i, i / 2, i > 2, np.float32(i)),
            "pair": Pair(f"s{i}", np.full(2, i, np.int16)),
        }
        for i in range(7)
    ]


def stream(library):
    class Uneven(library.utils.data.IterableDataset):
        def __iter__(self):
            info = library.utils.data.get_worker_info()
            return iter(range(5) if info is None else range(100 * info.id, 100 * info.id + [3, 0, 10][info.id]))

    return Uneven()


def composed(library):
    D = library.utils.data
    rows = D.TensorDataset(library.arange(10.0).view(5, 2), library.arange(5))
    return D.StackDataset(a=D.Subset(rows + rows, [9, -1, 0, 6, -10]), b=rows)


def typed(value):
    if isinstance(value, dict | list | tuple):
        return type(value).__name__, [typed(item) for item in (value.items() if isinstance(value, dict) else value)]
    return value


@pytest.mark.parametrize("workers", [0, 3])
@pytest.mark.parametrize(
    "options", [{}, {"batch_size": 2}, {"batch_size": 3, "drop_last": True}, {"batch_size": None}], ids=str
)
@pytest.mark.parametrize("make", [records, stream, composed, lambda library: stream(library) + stream(library)])
def test_batches(make, options, workers):
    agree(lambda library: typed(list(library.utils.data.DataLoader(make(library), num_workers=workers, **options))))


@pytest.mark.parametrize(
    "options", [{"sampler": [6, 0, 0], "batch_size": 2}, {"batch_sampler": [[1], [5, 2]], "collate_fn": len}]
)
def test_samplers(options):
    def program(library):
        loader = library.utils.data.DataLoader(records(library), **options)
        return list(loader), len(loader), loader.batch_size

    agree(program)


ORDERS = {
    "shuffled": lambda D, g: {"shuffle": True, "batch_size": 4},
    "whole batches": lambda D, g: {"shuffle": True, "batch_size": 5, "drop_last": True},
    "unbatched": lambda D, g: {"shuffle": True, "batch_size": None},
    "fewer": lambda D, g: {"sampler": D.RandomSampler(range(10), False, 4, g)},
    "more": lambda D, g: {"sampler": D.RandomSampler(range(10), False, 23, g), "batch_size": 8},
    "replacement": lambda D, g: {"sampler": D.RandomSampler(range(10), True, 70, g), "batch_size": 9},
    "subset": lambda D, g: {"sampler": D.SubsetRandomSampler([9, 2, 4, 7], g), "batch_size": None},
    "weighted": lambda D, g: {"sampler": D.WeightedRandomSampler(range(10), 7, True, g), "batch_size": 3},
    "weighted once": lambda D, g: {"sampler": D.WeightedRandomSampler(range(10), 7, False, g), "batch_size": 3},
    "batch sampler": lambda D, g: {"batch_sampler": D.BatchSampler(D.RandomSampler(range(10), generator=g), 3, True)},
}


@pytest.mark.parametrize("has_generator", [False, True])
@pytest.mark.parametrize("workers", [{}, {"num_workers": 2}, {"num_workers": 2, "persistent_workers": True}], ids=str)
@pytest.mark.parametrize("order", ORDERS)
def test_seeded_orders_and_the_draws_among_them(order, workers, has_generator):
    def program(library):
        library.manual_seed(3)
        D, generator = library.utils.data, library.Generator().manual_seed(8) if has_generator else None
        loader = D.DataLoader(range(10), generator=generator, **ORDERS[order](D, generator), **workers)

        def draws():
            return [library.randint(1000, (), generator=each) for each in (generator, None)]

        log = [[(batch, draws()) for batch in loader] for _ in range(2)]
        return log, next(iter(loader)), draws(), list(loader), draws()

    agree(program)


@pytest.mark.parametrize("persistent", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_workers_draw_the_same_numbers(seed, persistent):
    def program(library):
        def draws(_):
            return library.utils.data.get_worker_info().seed, library.rand(2), random.random(), np.random.rand()

        library.manual_seed(seed)
        loader = library.utils.data.DataLoader(range(4), num_workers=2, collate_fn=draws, persistent_workers=persistent)
        return list(loader), list(loader)

    agree(program, 0)


@pytest.mark.parametrize("drop_last", [False, True])
@pytest.mark.parametrize("count", [2, 11])
def test_seeded_splits_and_shares(count, drop_last):
    def program(library):
        D = library.utils.data
        library.manual_seed(1)
        generators = None, library.Generator().manual_seed(2)
        splits = [D.random_split(range(count), [0.5, 0.5], *[each] * (each is not None)) for each in generators]
        log = [[list(part.indices) for part in split] for split in splits]
        for rank in range(5):
            sampler = D.DistributedSampler(range(count), 5, rank, seed=4, drop_last=drop_last)
            log += [sampler.set_epoch(epoch) or list(sampler) for epoch in range(2)]
        return log, [library.rand(1, generator=each) for each in generators]

    agree(program)


@pytest.mark.parametrize("lengths", [[3, 8], [0.3, 0.3, 0.4], [0.5, 0.5], [1]])
def test_split_lengths(lengths):
    agree(lambda library: list(map(len, library.utils.data.random_split(range(11), lengths))))


@pytest.mark.parametrize(
    "call",
    [
        lambda D: D.DataLoader([1], batch_size=0),
        lambda D: D.DataLoader([1], shuffle=True, sampler=[0]),
        lambda D: D.DataLoader([1], 2, batch_sampler=[[0]]),
        lambda D: D.DataLoader([1], None, drop_last=True),
        lambda D: D.DataLoader([1], num_workers=-1),
        lambda D: D.DataLoader([1], persistent_workers=True),
        lambda D: D.DataLoader([], shuffle=True),
        lambda D: D.DataLoader(D.ChainDataset([]), shuffle=True),
        lambda D: setattr(D.DataLoader([1]), "batch_size", 2),
        lambda D: D.random_split(range(4), [1, 2]),
        lambda D: D.ConcatDataset([[1]])[1],
        lambda D: D.default_collate([[1], [1, 2]]),
        lambda D: D.default_collate([None]),
        lambda D: D.default_collate([np.array(["a"])]),
    ],
)
def test_refusals(call):
    def program(library):
        with pytest.raises((ValueError, TypeError, RuntimeError, IndexError)) as caught:
            call(library.utils.data)
        return caught.type

    agree(program)

"""Loaders give PyTorch's batches."""

import collections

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

"""Random orders, and the life and death of a loader's workers."""

import multiprocessing
import os
import random
import signal
import threading
import time

import numpy as np
import pytest

import rtensor as torch
from processes import output_of
from rtensor.utils import data


class Computed(data.Dataset):
    def __init__(self, function, length=6):
        self.function, self.length = function, length

    def __getitem__(self, index):
        return self.function(index)

    def __len__(self):
        return self.length


@pytest.fixture(autouse=True)
def no_worker_is_left():
    yield
    assert not multiprocessing.active_children()


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


def test_shuffling_follows_the_seed_with_any_workers():
    def epochs(**options):
        loader = data.DataLoader(range(20), 3, shuffle=True, generator=seeded(), **options)
        return [torch.cat(list(loader)).tolist() for _ in range(2)]

    first, second = expected = epochs()
    assert first != second and sorted(first) == sorted(second) == list(range(20))
    assert epochs(num_workers=2) == epochs(num_workers=2, persistent_workers=True, pin_memory=True) == expected


def test_random_samplers_and_splits():
    assert sorted(data.RandomSampler(range(3), num_samples=6)) == [0, 0, 1, 1, 2, 2]
    assert set(drawn := list(data.RandomSampler(range(3), True, 1500, seeded()))) == {0, 1, 2} and len(drawn) == 1500
    assert sorted(data.SubsetRandomSampler([7, 3, 5])) == [3, 5, 7]
    assert np.mean(list(data.WeightedRandomSampler([1, 3, 0], 4000, generator=seeded()))) == pytest.approx(
        0.75, abs=0.03
    )
    a, b = data.random_split(range(50), [0.8, 0.2], seeded())
    assert sorted([*a, *b]) == list(range(50)) != [*a, *b]


def test_workers_are_seeded_apart_and_repeatably():
    def draws(_):
        info = data.get_worker_info()
        assert (info.seed, info.dataset.tag, info.num_workers) == (torch.initial_seed(), info.id, 2)
        return torch.tensor([torch.rand(()).item(), random.random(), np.random.rand()])

    def tag(worker):
        data.get_worker_info().dataset.tag = worker

    def epochs():
        torch.manual_seed(1)
        loader = data.DataLoader(Computed(draws), num_workers=2, worker_init_fn=tag)
        return torch.cat([*loader, *loader]).flatten().tolist()

    assert epochs() == epochs() and len(set(epochs())) == 36 and data.get_worker_info() is None


def test_persistent_workers_live_on_and_forget_an_abandoned_pass():
    loader = data.DataLoader(Computed(lambda i: (i, os.getpid())), None, num_workers=2, persistent_workers=True)
    first = list(loader)
    next(iter(loader))
    assert list(loader) == first and [index for index, _ in first] == list(range(6))


def test_large_messages_both_ways_and_a_reused_buffer():
    buffer = torch.empty(1 << 20)
    loader = data.DataLoader(
        Computed(lambda key: buffer.fill_(key[0])), None, sampler=[[i] * 400_000 for i in range(4)], num_workers=1
    )
    assert [(batch.min().item(), batch.max().item()) for batch in loader] == [(i, i) for i in range(4)]


def test_spawned_workers():
    rows = data.TensorDataset(torch.arange(4).bfloat16())
    assert [x.tolist() for (x,) in data.DataLoader(rows, 2, num_workers=1, multiprocessing_context="spawn")] == [
        [0, 1],
        [2, 3],
    ]


class Unpicklable(Exception):
    def __init__(self, a, b):
        super().__init__(f"{a} and {b}")


def throw(error):
    raise error


def die_leaving_a_fork():
    if os.fork() == 0:
        time.sleep(3)
    os._exit(3)


@pytest.mark.parametrize(
    ("fail", "error", "message"),
    [
        (lambda: {}["absent"], KeyError, r"(?s)absent.*worker 1.*test_data\.py"),
        (lambda: throw(Unpicklable(1, 2)), RuntimeError, "Unpicklable: 1 and 2"),
        (lambda: next(iter([])), RuntimeError, "StopIteration"),
        (threading.Lock, TypeError, "pickle"),
    ],
)
def test_an_error_reaches_the_caller_in_its_turn(fail, error, message):
    batches = iter(data.DataLoader(Computed(lambda i: fail() if i == 1 else i), None, num_workers=2))
    assert next(batches) == 0
    with pytest.raises(error, match=message):
        next(batches)
    assert list(batches) == [2, 3, 4, 5]


@pytest.mark.parametrize(
    ("fail", "timeout", "message"),
    [
        (lambda: os.kill(os.getpid(), signal.SIGKILL), 0, "worker 1 exited unexpectedly, with signal 9"),
        (lambda: throw(SystemExit(3)), 0, "exit code 3"),
        (die_leaving_a_fork, 0, "exit code 3"),
        (lambda: time.sleep(600), 0.3, "timed out"),
    ],
)
def test_a_dead_or_stuck_worker_raises(fail, timeout, message):
    dataset = Computed(lambda i: fail() if i == 1 else torch.ones(1 << 20))
    with pytest.raises(RuntimeError, match=message):
        list(data.DataLoader(dataset, num_workers=2, timeout=timeout))


def test_a_failed_initialiser_raises():
    loader = data.DataLoader(range(2), num_workers=1, worker_init_fn=lambda _: 1 / 0)
    for _ in range(2):
        batches = iter(loader)
        for _ in range(2):
            with pytest.raises(ZeroDivisionError):
                next(batches)
        assert list(batches) == []


@pytest.mark.parametrize("ending", ["", "os._exit(0)"])
def test_workers_end_with_their_parent(ending):
    # The output is complete only once every process that could write to it has gone.
    code = f"""if True:
        import os, rtensor
        batches = iter(rtensor.utils.data.DataLoader(rtensor.ones(20, 1 << 18), num_workers=3))
        print(next(batches).sum().item(), flush=True)
        {ending}"""
    assert output_of(code) == "262144.0"

"""Random orders, and the life and death of a loader's workers."""

import contextlib
import copy
import gc
import multiprocessing
import os
import random
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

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
    assert epochs(num_workers=2) == expected
    # Persistent workers are seeded once, so later epochs follow one draw fewer.
    persistent = epochs(num_workers=2, persistent_workers=True, pin_memory=True)
    assert persistent[0] == first != persistent[1] and persistent == epochs(num_workers=1, persistent_workers=True)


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


class Shares(data.IterableDataset):
    def __iter__(self):
        info = data.get_worker_info()
        return iter(range(info.id, 9, info.num_workers))


class Countdown(data.IterableDataset):
    """Its own iterator, which goes on after an error."""

    def __iter__(self):
        self.left = 9
        return self

    def __next__(self):
        self.left -= 1
        if self.left < 0:
            raise StopIteration
        return 24 // (self.left - 2)


@pytest.mark.parametrize("workers", [1, 3])
@pytest.mark.parametrize("dataset", [range(9), Shares()], ids=["keys", "stream"])
def test_passes_over_persistent_workers_leave_each_other_alone(dataset, workers):
    loader, whole = data.DataLoader(dataset, None, num_workers=workers, persistent_workers=True), list(range(9))
    assert [(a, b) for a in loader for b in loader] == [(a, b) for a in whole for b in whole]
    assert [(a, next(iter(loader))) for a in loader] == [(a, 0) for a in whole]
    assert list(zip(loader, loader, loader, strict=True)) == [(a, a, a) for a in whole]
    finished = iter(loader)
    assert list(finished) == whole and next(iter(loader)) == 0 and list(finished) == []
    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(list, [loader] * 6)) == [whole] * 6
    assert len(multiprocessing.active_children()) == workers


def test_an_error_stays_in_its_own_pass():
    loader = data.DataLoader(Computed(lambda i: 6 // (i - 1), 4), None, num_workers=1, persistent_workers=True)
    first, second = iter(loader), iter(loader)
    for batches in second, first:
        assert next(batches) == -6
        with pytest.raises(ZeroDivisionError):
            next(batches)
        assert list(batches) == [6, 3]


def test_a_dataset_that_is_its_own_iterator_serves_only_the_latest_pass():
    loader = data.DataLoader(Countdown(), None, num_workers=1, persistent_workers=True)
    first, second = iter(loader), iter(loader)
    assert [next(first), next(second), next(first), next(second), next(second)] == [4, 4, 4, 4, 6]
    with pytest.raises(RuntimeError, match="a later pass restarted"):
        next(first)


@pytest.mark.parametrize("workers", [0, 1])
def test_a_stream_goes_on_after_an_error(workers):
    batches = iter(data.DataLoader(Countdown(), 2, num_workers=workers))
    assert [next(batches).tolist() for _ in range(3)] == [[4, 4], [6, 8], [12, 24]]
    with pytest.raises(ZeroDivisionError):
        next(batches)
    assert [batch.tolist() for batch in batches] == [[-24, -12]]


def test_a_samplers_error_comes_after_the_batches_before_it():
    batches = iter(data.DataLoader(range(9), None, sampler=(6 // i for i in (3, 2, 1, 0)), num_workers=1))
    assert [next(batches) for _ in range(3)] == [2, 3, 6]
    with pytest.raises(ZeroDivisionError):
        next(batches)


def test_workers_stop_when_an_error_ends_the_loop():
    gc.disable()
    try:
        with contextlib.suppress(ZeroDivisionError):
            list(data.DataLoader(Computed(lambda i: 1 / i), num_workers=2))
        assert not multiprocessing.active_children()
    finally:
        gc.enable()


def test_persistent_workers_follow_a_new_setting():
    loader = data.DataLoader(range(4), 2, num_workers=1, persistent_workers=True, collate_fn=sum)
    assert list(loader) == list(copy.deepcopy(loader)) == [1, 5]
    loader.collate_fn = max
    assert list(loader) == [1, 3]


@pytest.mark.parametrize(
    "samples",
    [
        [1, 0.1],
        [True, 2**40],
        [2**24 + 1, 0.5],
        [np.float32(0.5), 0.1],
        [np.uint8(1), -300],
        [np.float16(0.5), np.int64(2049)],
        [torch.tensor(0.5), torch.tensor(2**24 + 1)],
    ],
)
def test_collation_keeps_every_value(samples):
    values = [sample.item() if hasattr(sample, "item") else sample for sample in samples]
    assert data.default_collate(samples).tolist() == values == data.default_collate(samples[::-1]).tolist()[::-1]


def test_collation_refuses_to_lose_data():
    with pytest.raises(ValueError, match="holds exactly"):
        data.default_collate([0.5, 2**53 + 1])
    with pytest.raises(RuntimeError, match=r"keys \['a'\], got \['a', 'b'\]"):
        data.default_collate([{"a": 1}, {"a": 1, "b": 2}])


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


@pytest.mark.parametrize("workers", [0, 1])
def test_a_subclass_may_replace_the_iterator(workers):
    base = data.dataloader._MultiProcessingDataLoaderIter if workers else data.dataloader._SingleProcessDataLoaderIter

    class Negating(base):
        def __next__(self):
            return -super().__next__()

    class Loader(data.DataLoader):
        def _get_iterator(self):
            return Negating(self)

    batches = iter(Loader(range(4), batch_size=2, num_workers=workers))
    assert len(batches) == 2 and [batch.tolist() for batch in batches] == [[0, -1], [-2, -3]]

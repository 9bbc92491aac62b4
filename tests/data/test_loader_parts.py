"""Libraries extend collation, and build loaders of their own from the parts of ours."""

import multiprocessing
import queue
import threading
from types import SimpleNamespace

import numpy as np
import pytest

import rtensor as torch
from rtensor.utils import data
from rtensor.utils.data import _DatasetKind, _utils, dataloader
from rtensor.utils.data._utils.collate import collate, collate_tensor_fn, default_collate_fn_map


class Counting(data.IterableDataset):
    def __iter__(self):
        return iter(range(5))


class Tagged(torch.Tensor):
    pass


def lists(batches):
    return [batch.tolist() for batch in batches]


def test_a_registered_type_is_collated_within_containers(monkeypatch):
    monkeypatch.setitem(default_collate_fn_map, Tagged, lambda batch, *, collate_fn_map: len(batch))
    monkeypatch.setitem(default_collate_fn_map, (set, frozenset), lambda batch, *, collate_fn_map: set().union(*batch))
    batch = data.default_collate([{"a": [torch.ones(1).as_subclass(Tagged), torch.ones(1)], "b": {i}} for i in (1, 2)])
    assert (batch["a"][0], batch["a"][1].tolist(), batch["b"]) == (2, [[1], [1]], {1, 2})


def test_collate_uses_only_the_functions_given():
    functions = {torch.Tensor: collate_tensor_fn, int: lambda batch, *, collate_fn_map: sum(batch)}
    tensors, total = collate([(torch.zeros(2), 3), (torch.ones(2), 4)], collate_fn_map=functions)
    assert (tensors.tolist(), total) == ([[0, 0], [1, 1]], 7)
    with pytest.raises(TypeError, match="got float"):
        collate([0.5], collate_fn_map=functions)


@pytest.mark.parametrize(("drop_last", "expected"), [(False, [[0, 1, 2], [3, 4]]), (True, [[0, 1, 2]])])
def test_a_fetcher_ends_with_its_stream(drop_last, expected):
    fetcher = _DatasetKind.create_fetcher(_DatasetKind.Iterable, Counting(), True, list, drop_last)
    assert list(map(fetcher.fetch, [[None] * 3] * 9)) == expected and fetcher.ended


@pytest.mark.parametrize("workers", [0, 1])
def test_a_pass_takes_what_only_looks_like_a_loader(workers):
    model = data.DataLoader(Counting(), batch_size=2, num_workers=workers)
    names = """dataset collate_fn drop_last generator multiprocessing_context num_workers persistent_workers pin_memory
        prefetch_factor timeout worker_init_fn _auto_collation _dataset_kind _index_sampler
        _IterableDataset_len_called"""
    kind = dataloader._MultiProcessingDataLoaderIter if workers else dataloader._SingleProcessDataLoaderIter
    assert lists(kind(SimpleNamespace(**{name: getattr(model, name) for name in names.split()}))) == lists(model)


def test_a_subclass_of_the_pass_supplies_its_data():
    class Keys(dataloader._BaseDataLoaderIter):
        def _next_data(self):
            return self._next_index()

    keys = Keys(data.DataLoader("abc", batch_size=2))
    assert (list(keys), keys._num_yielded, keys._rank, keys._world_size) == ([[0, 1], [2]], 2, 0, 1)


@pytest.mark.parametrize("options", [{}, {"num_workers": 1}, {"num_workers": 1, "persistent_workers": True}])
def test_a_pass_can_be_reset(options):
    batches = iter(loader := data.DataLoader(Counting(), batch_size=3, **options))
    next(batches)
    batches._reset(loader)
    assert lists(batches) == [[0, 1, 2], [3, 4]]


def test_forgetting_the_iterator_stops_persistent_workers():
    loader = data.DataLoader(range(4), num_workers=1, persistent_workers=True)
    (worker,) = iter(loader)._workers
    assert worker.is_alive()
    loader._iterator = None
    assert worker not in multiprocessing.active_children()


def test_the_guard_on_assignments_can_be_lifted():
    loader = data.DataLoader(range(3))
    loader._DataLoader__initialized = False
    loader.batch_sampler = [[2, 0]]
    assert lists(loader) == [[2, 0]]


def test_a_loader_can_be_rebuilt_from_its_public_attributes():
    loader = data.DataLoader(range(4), batch_sampler=[[3, 1]], in_order=False)
    options = {name: value for name, value in vars(loader).items() if name[0] != "_"}
    assert lists(data.DataLoader(**options | {"batch_size": 1, "sampler": None})) == [[3, 1]]


def test_a_loader_of_ones_own_can_say_which_worker_it_is(monkeypatch):
    monkeypatch.setattr(_utils.worker, "_worker_info", info := _utils.worker.WorkerInfo(1, 2, 7, "abc"))
    assert data.get_worker_info() is info and _utils.worker.ManagerWatchdog().is_alive()
    assert _utils.worker._generate_state(2**32 + 5, 1) == np.random.SeedSequence([1, 5, 1]).generate_state(4).tolist()


def test_the_pinning_thread_passes_on_batches_and_errors():
    given, pinned, done = queue.Queue(), queue.Queue(), threading.Event()
    given.put((0, {"x": SimpleNamespace(pin_memory=lambda: "pinned")}))
    given.put((1, SimpleNamespace(pin_memory=lambda: done.set() or 1 / 0)))
    _utils.pin_memory._pin_memory_loop(given, pinned, 0, done, None)
    assert pinned.get() == (0, {"x": "pinned"})
    with pytest.raises(ZeroDivisionError):
        pinned.get()[1].reraise()


def test_too_many_workers_can_be_reported():
    with pytest.warns(UserWarning, match="100000 workers"):
        data.DataLoader([], num_workers=100_000).check_worker_number_rationality()

"""Large batches come from workers in shared memory that is used again, which a program must not be able to notice."""

import os

import pytest

import rtensor as torch
from rtensor.utils import data
from rtensor.utils.data import DataLoader, default_collate

WIDTH = 1 << 14


class Rows(data.Dataset):
    def __len__(self):
        return 120

    def __getitem__(self, index):
        return torch.full((WIDTH,), float(index))


def holds(batch, number):
    return batch.equal(torch.tensor([[2.0 * number], [2.0 * number + 1]]).expand(2, WIDTH))


@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_a_few_slabs_carry_every_batch(context):
    addresses = set()
    for number, batch in enumerate(DataLoader(Rows(), 2, num_workers=1, multiprocessing_context=context)):
        assert batch.is_shared() and holds(batch, number) and batch._base is None
        addresses.add(batch.data_ptr())
    assert number == 59 and len(addresses) <= 5


def test_collation_writes_to_the_memory_that_is_sent():
    def collate(samples):
        batch = default_collate(samples)
        return batch, batch.is_shared(), torch._C._keeper_of(batch.untyped_storage()).slab.number

    for batch, was_shared, slab in DataLoader(Rows(), 2, num_workers=1, collate_fn=collate):
        assert was_shared and torch._C._keeper_of(batch.untyped_storage())._number == slab


@pytest.mark.parametrize("keep", [lambda x: x, lambda x: x[:], torch.Tensor.numpy])
def test_kept_batches_are_never_overwritten_and_hold_no_descriptor(keep):
    before = len(os.listdir("/dev/fd"))
    kept = [keep(batch) for batch in DataLoader(Rows(), 2, num_workers=2)]
    assert len(os.listdir("/dev/fd")) < before + 10
    assert all(holds(torch.as_tensor(batch), number) for number, batch in enumerate(kept))


def test_a_worker_that_keeps_a_batch_sends_a_copy():
    earlier = []

    def collate(samples):
        if earlier:
            earlier.pop().fill_(-1)
        earlier.append(default_collate(samples))
        return earlier[0], earlier[0]

    pairs = list(DataLoader(Rows(), 2, num_workers=1, collate_fn=collate))
    assert all(holds(a, number) and holds(b, number) for number, (a, b) in enumerate(pairs))


def test_a_forked_child_keeps_its_batch():
    batches = iter(DataLoader(Rows(), 2, num_workers=1))
    first, (wait, go) = next(batches), os.pipe()
    if not (child := os.fork()):
        os.read(wait, 1)
        os._exit(0 if holds(first, 0) else 1)
    del first
    assert sum(1 for _ in batches) == 59
    os.write(go, b".")
    assert os.waitpid(child, 0)[1] == 0
    os.close(wait), os.close(go)


def test_a_batch_can_be_resized():
    batch = next(iter(DataLoader(Rows(), 2, num_workers=1)))
    assert holds(batch.resize_(3, WIDTH)[:2], 0)


def test_a_batch_of_very_many_large_tensors():
    (batch,) = DataLoader(Rows(), 120, num_workers=1, collate_fn=list)
    assert [row.unique().item() for row in batch] == list(range(120))


def test_pipes_are_chained_by_registered_methods():
    class Numbers(data.IterDataPipe):
        def __iter__(self):
            return iter(range(4))

    @data.functional_datapipe("in_pairs_times")
    class Pairs(data.IterDataPipe):
        def __init__(self, source, factor):
            self.source, self.factor = source, factor

        def __iter__(self):
            return (data.DataChunk([x, x * self.factor]) for x in self.source)

    chunks = list(Numbers().in_pairs_times(3))
    assert chunks[2] == list(chunks[2].raw_iterator()) == [2, 6] and chunks[1].as_str(" ") == " [1, 3]"
    assert not hasattr(data.MapDataPipe(), "in_pairs_times")
    with pytest.raises(ValueError, match="taken"):
        data.functional_datapipe("in_pairs_times")(Pairs)

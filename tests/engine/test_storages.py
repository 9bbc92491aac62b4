"""The methods of storages."""

import copy
import struct

import pytest

import rtensor as torch


def test_a_slice_shares_its_bytes():
    storage = torch.UntypedStorage(range(8))
    part = storage[2:-2]
    part[1:3] = 9
    storage[2] = 7
    assert (storage.tolist(), list(part), part[-1]) == ([0, 1, 7, 9, 9, 5, 6, 7], [7, 9, 9, 5], 5)
    assert part.data_ptr() == storage.data_ptr() + 2 and len(storage[5:2]) == 0 and len(storage[-3:100]) == 3
    for each in (storage, part):
        assert not each.resizable()
        with pytest.raises(RuntimeError, match="resizable"):
            each.resize_(100)
    del each, part
    assert storage.resize_(3).tolist() == [0, 1, 7]
    assert torch.UntypedStorage(9, device="meta")[2:].nbytes() == 7


def test_bad_indices_are_refused():
    storage = torch.UntypedStorage(4)
    for index, error in [(4, IndexError), (-5, IndexError), (slice(0, 4, 2), RuntimeError), (1.0, TypeError)]:
        with pytest.raises(error):
            storage[index]


def test_constructors_read_a_storage_as_their_dtype():
    storage = torch.UntypedStorage(struct.pack("<3h", 1, 2, -3))
    copied = torch.tensor(storage, dtype=torch.int16)
    shared = torch.asarray(storage, dtype=torch.int16), torch.ShortTensor(storage)
    storage[0] = 5
    assert copied.tolist() == [1, 2, -3] and [x.tolist() for x in shared] == [[5, 2, -3]] * 2
    x = torch.arange(3.0)
    assert torch.asarray(x.storage()).data_ptr() == x.data_ptr() and torch.tensor(x.storage()).tolist() == [0, 1, 2]


def test_storages_of_one_memory_are_equal():
    x = torch.ones(4)
    assert len({x.untyped_storage(), x[1:].untyped_storage(), x.clone().untyped_storage()}) == 2
    assert x.storage() == x._typed_storage() != x.view(torch.int32).storage()
    assert x.storage()._cdata == x.storage()._untyped_storage._cdata and x.storage() != x.untyped_storage()


def test_a_typed_storage_counts_in_elements():
    storage = torch.TypedStorage([1, 2, 3], dtype=torch.int32)
    assert (storage.nbytes(), storage.element_size(), storage.type()) == (12, 4, "rtensor.IntStorage")
    assert storage.clone().fill_(7).tolist() == [7] * 3 and copy.deepcopy(storage).tolist() == [1, 2, 3]
    assert storage.resize_(2).tolist() == [1, 2] and storage.cpu() is storage and len(storage.new()) == 0
    halves = torch.TypedStorage(wrap_storage=storage.untyped(), dtype=torch.int16)
    assert halves.copy_(torch.ShortStorage([4, 0, 5, 0])) is halves and list(storage) == [4, 5]
    assert torch.TypedStorage(device="meta").device.type == "meta" and storage._new_shared(3).is_shared()
    with pytest.raises(RuntimeError, match="copy_: expected a storage of 8 bytes"):
        storage.copy_(torch.IntStorage(3))


def test_from_buffer_copies_in_a_byte_order():
    data = bytearray(struct.pack(">3h", 1, 2, 3))
    whole, part = torch.ByteStorage._from_buffer(data), torch.ShortStorage.from_buffer(data, "big", 2, 2)
    data[1] = 9
    assert torch.ByteTensor(whole).tolist() == [0, 1, 0, 2, 0, 3] and part.tolist() == [2, 3]
    assert torch.ComplexFloatStorage.from_buffer(struct.pack(">2f", 1, 2), "big").tolist() == [1 + 2j]
    for arguments in [(), ("big", 4), ("big", -1, 1), ("big", 1, -2), ("middle",)]:
        with pytest.raises(RuntimeError, match="from_buffer: expected"):
            torch.ShortStorage.from_buffer(data, *arguments)

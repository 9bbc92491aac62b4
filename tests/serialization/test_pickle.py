"""Pickling and copying."""

import copy
import pickle

import pytest

import rtensor as torch

GRID = torch.arange(24.0).reshape(2, 3, 4)
TENSORS = [
    GRID,
    GRID.permute(2, 0, 1),
    GRID[1, ::2],
    GRID[:, :0],
    GRID[0, 0, 1].expand(3),
    (GRID * 1j).conj(),
    GRID > 3,
]
DUPLICATORS = [
    copy.deepcopy,
    lambda value: pickle.loads(pickle.dumps(value)),
    lambda value: pickle.loads(pickle.dumps(value, 0)),
]


@pytest.mark.parametrize("duplicate", DUPLICATORS)
@pytest.mark.parametrize("tensor", TENSORS)
def test_values_survive(tensor, duplicate):
    twin = duplicate(tensor)
    assert (twin.dtype, twin.shape, twin.tolist()) == (tensor.dtype, tensor.shape, tensor.tolist())
    assert twin.untyped_storage()._cdata != tensor.untyped_storage()._cdata


@pytest.mark.parametrize("duplicate", [*DUPLICATORS, copy.copy])
def test_class_and_attributes_survive(duplicate):
    parameter = torch.nn.Parameter(torch.ones(2))
    parameter.note = ["frozen later"]
    twin = duplicate(parameter)
    assert (type(twin), twin.requires_grad, twin.note) == (torch.nn.Parameter, True, ["frozen later"])


@pytest.mark.parametrize("duplicate", DUPLICATORS)
def test_small_objects(duplicate):
    for constant in (torch.bool, torch.complex128, torch.strided, torch.channels_last):
        assert duplicate(constant) is constant
    for value in (torch.device("cuda:1"), GRID.shape):
        assert duplicate(value) == value and type(duplicate(value)) is type(value)
    generator = torch.Generator().manual_seed(3)
    torch.randn(1, generator=generator)
    twin = duplicate(generator)
    assert torch.equal(torch.randn(3, generator=twin), torch.randn(3, generator=generator))


@pytest.mark.parametrize("duplicate", DUPLICATORS)
def test_storages(duplicate):
    typed, untyped = duplicate([GRID.storage(), GRID.untyped_storage()])
    assert typed.tolist() == list(range(24)) and bytes(untyped) == bytes(GRID.untyped_storage())


def test_a_pickle_holds_only_the_elements_on_show():
    assert len(pickle.dumps(torch.zeros(10_000)[:2])) < 500


def test_deepcopy_keeps_shared_storage_shared():
    whole, part = copy.deepcopy([GRID, GRID[1].T])
    whole.zero_()
    assert not part.any() and GRID[1].all()


def test_a_tensor_that_refers_to_itself():
    tensor = torch.ones(1)
    tensor.me = tensor
    for duplicate in DUPLICATORS:
        twin = duplicate(tensor)
        assert twin.me is twin


def test_a_damaged_layout_is_refused():
    rebuild, (cls, storage, dtype, _, strides, requires_grad), _ = torch.ones(2).__reduce_ex__(4)
    with pytest.raises(RuntimeError, match="bytes of storage"):
        rebuild(cls, storage, dtype, (3,), strides, requires_grad)

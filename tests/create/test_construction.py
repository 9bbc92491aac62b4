"""Tensors from Python data and back, and the small types around them."""

import gc
import weakref

import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra import numpy as npst

import rtensor as torch


@given(npst.arrays(np.int64, npst.array_shapes(min_dims=0, max_dims=4, min_side=1, max_side=3)))
def test_nested_lists_round_trip(array):
    tensor = torch.tensor(array.tolist())
    assert (tensor.shape, tensor.tolist()) == (array.shape, array.tolist())


@pytest.mark.parametrize(
    ("data", "dtype"),
    [
        ([False, 3], torch.int64),
        ([3, 0.5], torch.float32),
        ([0.5, 1j], torch.complex64),
        ([[], []], torch.float32),
        (range(3), torch.int64),
        (np.float64(1), torch.float64),
        ([np.int8(1), np.uint8(1)], torch.int16),
        ([np.zeros(2, np.float16)] * 2, torch.float16),
        ([torch.ones((), dtype=torch.float64), 1], torch.float64),
        ([0.5, 10**30], torch.float32),
    ],
)
def test_the_dtype_is_inferred(data, dtype):
    assert torch.tensor(data).dtype == dtype


def test_integers_never_pass_through_floats():
    assert torch.tensor([2**62 + 1]).item() == 2**62 + 1
    assert torch.tensor([2**64 - 1], dtype=torch.uint64).item() == 2**64 - 1


@pytest.mark.parametrize(
    ("data", "dtype", "error"),
    [
        ([[1], [2, 3]], None, ValueError),
        ([[], [1]], None, ValueError),
        ([np.zeros(2), np.zeros(3)], None, ValueError),
        ([torch.ones(2)], None, ValueError),
        ([[1], 2], None, TypeError),
        ([1, [2]], None, TypeError),
        (["1"], None, TypeError),
        ({1: 2}, None, TypeError),
        (iter([1]), None, TypeError),
        ([1j], torch.float32, TypeError),
        ([2**63], None, RuntimeError),
        ([-(2**63) - 1], None, RuntimeError),
        ([128], torch.int8, RuntimeError),
        ([float("nan")], torch.int32, RuntimeError),
    ],
)
def test_bad_data_is_refused(data, dtype, error):
    with pytest.raises(error, match=r"^tensor: expected"):
        torch.tensor(data, dtype=dtype)


def test_depth_is_bounded():
    endless = []
    endless.append(endless)
    with pytest.raises(ValueError, match="at most 64 dimensions"):
        torch.tensor(endless)


def test_data_too_large_for_memory_is_an_error():
    with pytest.raises(torch.OutOfMemoryError):
        torch.tensor([[[[0] * 10**4] * 10**4] * 10**4] * 10**4)


def test_a_list_that_shrinks_while_it_is_read():
    class Shrinking:
        def __index__(self):
            data.clear()
            return 1

    data = [1, Shrinking(), 3]
    with pytest.raises(IndexError):
        torch.tensor(data)


def test_which_constructors_share():
    source = torch.zeros(2, requires_grad=True)
    assert torch.as_tensor(source) is torch.asarray(source) is source
    assert torch.as_tensor(source, torch.float64).requires_grad
    assert torch.tensor(source).data_ptr() != source.data_ptr() != torch.asarray(source, copy=True).data_ptr()
    assert not torch.asarray(source, requires_grad=False).requires_grad and source.requires_grad
    with pytest.raises(ValueError, match="copy=False"):
        torch.asarray([1.0], copy=False)


def test_legacy_constructors():
    assert torch.Tensor(2, 3).shape == torch.Tensor(torch.Size([2, 3])).shape == (2, 3)
    assert torch.Tensor((2, 3)).tolist() == [2.0, 3.0]
    assert isinstance(torch.LongTensor([1]), torch.LongTensor) and not isinstance(torch.ones(1), torch.LongTensor)
    assert torch.ones(1).type(torch.IntTensor).type() == "rtensor.IntTensor"


def test_subclasses():
    class Tagged(torch.Tensor):
        def __init__(self, data):
            self.tag = "kept"

    tensor = Tagged([1.0])
    assert tensor.mul_(2) is tensor and tensor.tag == "kept"
    assert type(torch.Tensor._make_subclass(Tagged, tensor)) is Tagged
    with pytest.raises(TypeError):
        torch.Tensor._make_subclass(dict, tensor)


def test_a_tensor_reached_while_its_object_is_dying():
    class Trigger:
        def __del__(self):
            loss.backward()

    class Slotted(torch.nn.Parameter):
        __slots__ = ("trigger",)  # cleared before the tensor is let go

    base, revived = Slotted(torch.ones(2)), []
    base.register_post_accumulate_grad_hook(revived.append)
    base.trigger, loss, watcher = Trigger(), base.sum(), weakref.ref(base)
    del base
    assert watcher() is None and revived[0].tolist() == revived[0].grad.tolist() == [1, 1]
    assert revived[0][0]._base is revived[0]


def test_size():
    shape = torch.zeros(2, 3, 4).shape
    assert type(shape[1:]) is type(shape + (5,)) is torch.Size  # noqa: RUF005
    assert (shape.numel(), repr(shape)) == (24, "rtensor.Size([2, 3, 4])")
    assert torch.broadcast_shapes((0, 1), 3, ()) == (0, 3)


@pytest.mark.parametrize("name", ["float16", "float32", "float64", "complex64", "int8", "uint32", "int64", "uint64"])
def test_limits_match_numpy(name):
    kind, fields = ("iinfo", []) if "int" in name else ("finfo", ["eps", "tiny"])
    ours, theirs = getattr(torch, kind)(getattr(torch, name)), getattr(np, kind)(name)
    assert all(getattr(ours, field) == getattr(theirs, field) for field in ["bits", "min", "max", *fields])


def test_devices():
    assert torch.device("cuda", 1) == torch.device("cuda:1") == torch.device(1) != torch.device("cuda")
    for wrong in [("cuda:0", 1), ("cuda", -1), ("gpu",)]:
        with pytest.raises(RuntimeError, match="device: expected a device"):
            torch.device(*wrong)


def test_the_collector_may_run_while_an_object_is_being_made():
    thresholds = gc.get_threshold()
    gc.set_threshold(1)
    try:
        assert len([(torch.Tensor(1), torch.nn.Parameter(torch.ones(1))) for _ in range(2000)]) == 2000
    finally:
        gc.set_threshold(*thresholds)


def test_new_does_not_make_a_dense_tensor_from_a_sparse_one():
    with pytest.raises(RuntimeError, match="new: expected a plain strided tensor"):
        torch.ones(2).to_sparse().new(2)


def test_memory_is_pinned_only_for_a_gpu():
    x = torch.ones(2)
    assert x.pin_memory("cuda").equal(x) and not x.pin_memory().is_pinned("cpu")
    with pytest.raises(RuntimeError, match="expected a GPU"):
        x.pin_memory("cpu")

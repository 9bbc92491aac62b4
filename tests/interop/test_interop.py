"""Sharing memory through NumPy, DLPack and the buffer protocol."""

import weakref

import numpy as np
import pytest

import rtensor as torch

DTYPES = "bool uint8 uint16 uint32 uint64 int8 int16 int32 int64 float16 float32 float64 complex64 complex128".split()  # noqa: SIM905
IMPORTS = [torch.from_numpy, torch.as_tensor, torch.from_dlpack, lambda array: torch.from_dlpack(array.__dlpack__())]
EXPORTS = [torch.Tensor.numpy, np.asarray, np.from_dlpack]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("export", EXPORTS)
@pytest.mark.parametrize("import_", IMPORTS)
def test_a_round_trip_shares_memory(dtype, import_, export):
    array = np.arange(24).astype(dtype).reshape(4, 6)[1:, ::2].T
    tensor = import_(array)
    back = export(tensor)
    assert (tensor.dtype, tensor.tolist()) == (getattr(torch, dtype), array.tolist())
    assert (back.dtype, back.strides, back.ctypes.data) == (array.dtype, array.strides, array.ctypes.data)


@pytest.mark.parametrize("shape", [(), (0,), (2, 0, 3), (1, 1)])
@pytest.mark.parametrize("export", EXPORTS)
@pytest.mark.parametrize("import_", IMPORTS)
def test_degenerate_shapes(shape, import_, export):
    assert export(import_(np.ones(shape))).shape == export(torch.ones(shape)).shape == shape


@pytest.mark.parametrize("import_", IMPORTS)
def test_an_import_keeps_the_array_for_as_long_as_it_is_needed(import_):
    array = np.ones(3)
    watcher, view = weakref.ref(array), import_(array)[1:]
    del array
    assert watcher() is not None
    del view
    assert watcher() is None


@pytest.mark.parametrize("export", [*EXPORTS, torch.Tensor.__dlpack__])
def test_an_export_blocks_resizing_only_while_it_lives(export):
    tensor = torch.ones(2)
    exported = export(tensor)
    with pytest.raises(RuntimeError, match="resizable"):
        tensor.resize_(100)
    del exported
    assert tensor.resize_(100).shape == (100,)


UNSHAREABLE = {
    "byte order": (np.arange(6) + 2j).astype(np.dtype("c8").newbyteorder()).reshape(2, 3).T,
    "unaligned": np.frombuffer(b"x" + np.arange(3.0).tobytes(), offset=1),
    "negative stride": np.arange(6).reshape(2, 3)[::-1, ::-2],
    "splits elements": np.array([(1, 2), (3, 4)], dtype=[("a", "i4"), ("b", "i2")])["a"],
}


@pytest.mark.parametrize("reason", UNSHAREABLE)
def test_what_cannot_be_shared_is_copied_or_refused(reason):
    array = UNSHAREABLE[reason]
    assert torch.tensor(array).tolist() == torch.as_tensor(array).tolist() == array.tolist()
    assert torch.tensor([array]).tolist() == [array.tolist()]
    with pytest.raises(ValueError, match=reason):
        torch.from_numpy(array)


def test_dlpack_copies_negative_strides_unless_forbidden():
    array = UNSHAREABLE["negative stride"]
    assert torch.from_dlpack(array).tolist() == array.tolist()
    with pytest.raises(BufferError, match="negative stride"):
        torch.from_dlpack(array, copy=False)


@pytest.mark.parametrize("import_", IMPORTS[:3])
def test_read_only_memory_stays_so(import_):
    array = np.zeros(2)
    array.flags.writeable = False
    tensor = import_(array)
    with pytest.raises(RuntimeError, match="read-only"):
        tensor.add_(1)
    assert not any(export(tensor).flags.writeable for export in EXPORTS)
    assert torch.tensor(array).add_(1).tolist() == [1, 1]


@pytest.mark.parametrize("dtype", ["U1", "O", "datetime64[s]", "i4,i4"])
def test_other_dtypes_are_refused(dtype):
    with pytest.raises(TypeError, match="from_numpy: expected an array of"):
        torch.from_numpy(np.zeros(2, dtype))


def test_exports_that_would_lose_something_are_refused():
    conjugate, learned = torch.tensor([1j]).conj(), torch.ones(1, requires_grad=True)
    for tensor in (conjugate, learned):
        with pytest.raises(RuntimeError):
            tensor.numpy()
        with pytest.raises(BufferError):
            tensor.__dlpack__()
        assert tensor.numpy(force=True).tolist() == tensor.tolist()
    with pytest.raises(TypeError, match="bfloat16"):
        torch.ones(1, dtype=torch.bfloat16).numpy()


def test_a_capsule_is_consumed_once():
    capsule = torch.ones(1, dtype=torch.bfloat16).__dlpack__()
    assert torch.from_dlpack(capsule).dtype == torch.bfloat16
    with pytest.raises(RuntimeError, match="not yet consumed"):
        torch.from_dlpack(capsule)


@pytest.mark.parametrize("theirs", ["bool", "uint8", "int16", "int64", "float16", "float64", "complex64"])
@pytest.mark.parametrize("ours", ["int8", "int32", "float32"])
def test_arrays_as_operands_promote_as_in_numpy(ours, theirs):
    left, right = np.array([1, 2], ours), np.array([1, 1], theirs)
    for result in (torch.tensor(left) * right, right * torch.tensor(left)):
        assert (result.numpy().dtype, result.tolist()) == ((left * right).dtype, (left * right).tolist())


def test_objects_that_offer_an_array():
    class Table:
        def __array__(self):
            return np.eye(2)

    assert torch.tensor(Table()).tolist() == [[1, 0], [0, 1]]


def test_frombuffer():
    memory = bytearray(np.arange(4, dtype=np.int16).tobytes())
    torch.frombuffer(memory, dtype=torch.int16, offset=2, count=2).neg_()
    assert np.frombuffer(memory, np.int16).tolist() == [0, -1, -2, 3]
    for wrong in ({"count": 5}, {"offset": 9}, {"offset": -2}, {"offset": 1}):
        with pytest.raises(ValueError, match="frombuffer: expected"):
            torch.frombuffer(memory, dtype=torch.int16, **wrong)

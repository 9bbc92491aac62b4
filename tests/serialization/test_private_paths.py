"""`_utils`, `_tensor` and `storage`, as libraries and PyTorch's pickles call them."""

import io
import os
import pickle

import pytest

import rtensor as torch
from rtensor import _utils
from rtensor.storage import TypedStorage, UntypedStorage, _load_from_bytes


def legacy(value):
    torch.save(value, file := io.BytesIO(), _use_new_zipfile_serialization=False)
    return file.getvalue()


def test_a_tensor_is_rebuilt_on_its_storage():
    storage = torch.arange(6.0).storage()
    x = _utils._rebuild_tensor_v2(storage, 1, (2, 2), (1, 2), False, None)
    storage[1] = 9
    assert x.tolist() == [[9, 3], [2, 4]] and type(_utils._rebuild_parameter(x, True, None)) is torch.nn.Parameter
    assert torch._tensor._rebuild_from_type_v2(lambda: x, torch.Tensor, (), {"note": 1}).note == 1
    with pytest.raises(RuntimeError):
        _utils._rebuild_tensor_v2(storage, 1, (6,), (1,), False, None)


def test_a_lazy_loader_rebuilds_on_an_empty_meta_storage():
    x = _utils._rebuild_tensor_v2(TypedStorage(dtype=torch.half, device="meta"), 2, (3, 4), (4, 1), False, None)
    assert (x.is_meta, x.dtype, x.shape, x.storage_offset()) == (True, torch.half, (3, 4), 2)


def test_a_storage_is_loaded_from_bytes():
    typed, untyped = (_load_from_bytes(legacy(each)) for each in (torch.ShortStorage([1, -2]), UntypedStorage(b"ab")))
    assert (typed.dtype, typed.tolist(), bytes(untyped)) == (torch.int16, [1, -2], b"ab")


def test_those_bytes_run_no_code(tmp_path):
    class Effect:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    good = legacy(torch.ShortStorage([1, -2]))
    for data in [legacy(Effect()), pickle.dumps(Effect()), legacy(3), *(good[:end] for end in range(len(good)))]:
        with pytest.raises((RuntimeError, pickle.UnpicklingError), match="load: expected"):
            _load_from_bytes(data)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["_import_dotted_name", "_set_obj_state", "ExceptionWrapper", "importlib"])
def test_load_admits_only_the_functions_that_rebuild(name):
    file = legacy(len).replace(b"__builtin__\nlen\n", f"torch._utils\n{name}\n".encode())
    with pytest.raises(pickle.UnpicklingError, match="could run code"):
        torch.load(io.BytesIO(file))


def test_tensors_are_flattened_and_grouped():
    tensors = [torch.arange(6.0).view(2, 3).t(), torch.ones(0, 2), torch.tensor(7.0)]
    views = _utils._unflatten_dense_tensors(flat := _utils._flatten_dense_tensors(tensors), tensors)
    assert flat.tolist() == [0, 3, 1, 4, 2, 5, 7] and all(map(torch.equal, views, tensors))
    assert views[0].data_ptr() == flat.data_ptr()
    groups = _utils._take_tensors([torch.ones(2), torch.ones(3).long(), torch.ones(1), torch.ones(4)], 12)
    assert sorted([len(x) for x in group] for group in groups) == [[2, 1], [3], [4]]


def test_sizes_and_indices():
    assert [_utils._element_size(dtype) for dtype in (torch.bool, torch.half, torch.cdouble, torch.qint32)] == [
        1,
        2,
        16,
        4,
    ]
    assert [_utils._get_device_index(device, allow_cpu=True) for device in (3, "cuda:2", "cpu")] == [3, 2, -1]
    for device in ("cpu", "cuda", None):
        with pytest.raises(ValueError, match="_get_device_index: expected"):
            _utils._get_device_index(device)


@pytest.mark.parametrize(
    ("error", "raised"), [(KeyError("k"), KeyError), (UnicodeDecodeError("ascii", b"", 0, 0, "k"), RuntimeError)]
)
def test_an_exception_is_raised_again_elsewhere(error, raised):
    try:
        raise error
    except Exception:
        wrapper = pickle.loads(pickle.dumps(_utils.ExceptionWrapper(where="in worker 2")))
    with pytest.raises(raised, match=rf"^Caught {type(error).__name__} in worker 2\.\nOriginal Traceback"):
        wrapper.reraise()


def test_records_are_read_one_at_a_time(tmp_path):
    torch.save([torch.ones(2), torch.arange(3)], tmp_path / "file.pt")
    reader = torch.PyTorchFileReader(str(tmp_path / "file.pt"))
    assert {"data.pkl", "data/0", "data/1"} < set(reader.get_all_records()) and not reader.has_record("data/2")
    assert reader.get_record("byteorder") == b"little"
    assert reader.get_storage_from_record("data/1", 3, torch.int64).tolist() == [0, 1, 2]
    assert reader.get_storage_from_record("data/0", 8, UntypedStorage).view(torch.float32).tolist() == [1, 1]
    with pytest.raises(RuntimeError, match="expected the name of a record"):
        reader.get_record("absent")


def test_a_map_location_can_fall_back_on_the_default():
    restore = torch.serialization.default_restore_location
    x = torch.load(io.BytesIO(legacy(torch.ones(2))), map_location=restore)
    assert x.tolist() == [1, 1] and torch.serialization.location_tag(restore(x.untyped_storage(), "meta")) == "meta"

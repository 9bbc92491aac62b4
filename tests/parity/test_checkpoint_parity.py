"""Each library reads the files that the other writes."""

import collections
import io

import pytest
import safetensors.torch
import torch
from both import agree, noise

import rtensor

DTYPES = ["bool", "uint8", "int8", "int16", "int32", "int64", "float16", "bfloat16", "float32", "float64", "complex64"]
DIRECTIONS = pytest.mark.parametrize(("writer", "reader"), [(rtensor, torch), (torch, rtensor)], ids=["out", "in"])
FORMATS = pytest.mark.parametrize(
    ("writer", "reader", "options"),
    [(rtensor, torch, {}), (torch, rtensor, {}), (torch, rtensor, {"_use_new_zipfile_serialization": False})],
    ids=["out", "in", "in before 1.6"],
)


def every_dtype(library):
    values = library.arange(24).reshape(4, 6)
    return {name: values.to(getattr(library, name)) for name in DTYPES} | {
        "none": library.ones(0, 2),
        "one": library.tensor(2.5),
    }


def shared(library):
    whole = noise(library, 4, 6).bfloat16()
    return [whole, whole.t()[1:, ::2], whole[2].expand(3, 6)]


def sparse(library):
    dense = noise(library, 4, 5).relu()
    return [dense.to_sparse(), dense.to_sparse(1), dense.to_sparse_csr()]


def mixed(library):
    plain = [1, 2.5, "é", None, (3,), {4}, collections.Counter("aab"), library.Size([2]), library.half]
    return {"plain": plain, "weight": library.nn.Parameter(noise(library, 3)), "conjugate": library.tensor([1j]).conj()}


def described(library, value):
    if isinstance(value, dict | list):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        return {key: described(library, item) for key, item in items}
    if not isinstance(value, library.Tensor):
        return repr(value).replace("rtensor", "torch")
    layout = (value.stride(), value.storage_offset()) if value.layout == library.strided else str(value.layout)[-3:]
    return type(value).__name__, value.requires_grad, layout, value.to_dense()


@FORMATS
@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize("make", [every_dtype, shared, sparse, mixed])
def test_checkpoints(make, writer, reader, options, tmp_path):
    writer.save(make(writer), tmp_path / "file.pt", **options)
    found = {writer: make(writer), reader: reader.load(tmp_path / "file.pt", weights_only=True)}
    agree(lambda library: described(library, found[library]), 0)


@FORMATS
def test_storages_stay_shared(writer, reader, options, tmp_path):
    writer.save(shared(writer), tmp_path / "file.pt", **options)
    whole, *views = reader.load(tmp_path / "file.pt")
    whole.fill_(3)
    assert all((view == 3).all() for view in views)


def test_an_old_file_is_checked_like_a_new_one():
    def old(value):
        torch.save(value, file := io.BytesIO(), _use_new_zipfile_serialization=False)
        return file.getvalue()

    good = old(torch.nn.Linear(9, 9).state_dict())
    for length in range(0, len(good), 7):
        with pytest.raises(
            (RuntimeError, torch.serialization.pickle.UnpicklingError), match="load: expected a checkpoint"
        ):
            rtensor.load(io.BytesIO(good[:length]))
    with pytest.raises(torch.serialization.pickle.UnpicklingError, match="could run code"):
        rtensor.load(io.BytesIO(old(torch.nn.ReLU())))
    file = io.BytesIO(good + old(5))
    assert [list(rtensor.load(file)), rtensor.load(file)] == [["weight", "bias"], 5]


@DIRECTIONS
def test_safetensors(writer, reader, tmp_path):
    modules, path = {torch: safetensors.torch, rtensor: rtensor.safetensors}, tmp_path / "file.safetensors"
    modules[writer].save_file(tensors := every_dtype(writer), path, {"format": "pt"})
    assert path.read_bytes() == modules[reader].save(every_dtype(reader), {"format": "pt"})
    for loaded in modules[reader].load_file(path), modules[reader].load(path.read_bytes()):
        agree(lambda library, loaded=loaded: sorted((tensors if library is writer else loaded).items()), 0)

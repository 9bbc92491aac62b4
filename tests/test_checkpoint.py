"""`save` and `load`."""

import collections
import io
import os
import pickle
import pickletools
import zipfile

import numpy as np
import pytest

import rtensor as torch
from arrays import ALL


def saved(obj):
    file = io.BytesIO()
    torch.save(obj, file)
    return file.getvalue()


def restored(obj, **options):
    return torch.load(io.BytesIO(saved(obj)), **options)


def with_entry(checkpoint, name, content):
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(checkpoint)) as old, zipfile.ZipFile(file, "w") as new:
        for entry in {*old.namelist(), name}:
            new.writestr(entry, content if entry == name else old.read(entry))
    return file.getvalue()


@pytest.mark.parametrize("dtype", ALL, ids=str)
def test_every_dtype_keeps_its_values_and_layout(dtype):
    x = torch.arange(24).to(dtype).reshape(4, 6)[1:, ::2].t()
    y = restored(x)
    assert (y.dtype, y.stride(), y.storage_offset(), y.tolist()) == (dtype, x.stride(), 6, x.tolist())


def test_views_still_share_memory_even_across_dtypes():
    x = torch.zeros(4)
    whole, part, bits = restored([x, x[2:], x.view(torch.int32)])
    part.fill_(1)
    assert (whole.tolist(), bits.tolist()) == ([0, 0, 1, 1], [0, 0, 0x3F800000, 0x3F800000])


def test_plain_values_come_back():
    values = [1, 2.5, 3j, "é", b"", b"\xff", None, {4}, (5,), collections.Counter("aab"), torch.Size([2]), torch.half]
    found = restored([*values, torch.device("cuda:1")])
    assert found == [*values, torch.device("cuda:1")] and list(map(type, found[:-1])) == list(map(type, values))


def test_parameters_attributes_conjugates_and_empties():
    weight, tagged = torch.nn.Parameter(torch.ones(2)), torch.ones(1, requires_grad=True)
    weight.note = tagged.note = "kept"
    a, b, c, d = restored([weight, tagged, torch.tensor([1j]).conj(), torch.empty(0, 3)])
    assert (type(a), a.requires_grad, a.note, b.requires_grad, b.note) == (type(weight), True, "kept", True, "kept")
    assert (c.tolist(), d.shape) == ([-1j], (0, 3))


def test_the_pickle_names_what_pytorch_would():
    with zipfile.ZipFile(io.BytesIO(saved(torch.nn.Linear(2, 1).to(torch.bfloat16).state_dict()))) as archive:
        opcodes = pickletools.genops(archive.read("archive/data.pkl"))
    named = {name for opcode, name, _ in opcodes if opcode.name == "GLOBAL"}
    assert named == {"collections OrderedDict", "torch._utils _rebuild_tensor_v2", "torch BFloat16Storage"}


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    path = tmp_path / "model.pt"
    torch.save(1, path)
    for unsaveable in [torch.nn.ReLU(), np.ones(2)]:
        with pytest.raises(TypeError, match="plain containers"):
            torch.save(unsaveable, path)

    def fail(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match=r"No space.*model\.pt"):
        torch.save(2, path)
    assert (torch.load(path), list(tmp_path.iterdir())) == (1, [path])


def test_loading_runs_no_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "sprung"),)

    with pytest.raises(pickle.UnpicklingError, match="mkdir"):
        torch.load(io.BytesIO(with_entry(saved(1), "archive/data.pkl", pickle.dumps(Trap(), 2))), weights_only=False)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda good: good[: len(good) // 2], "cut short"),
        (lambda good: b"", "empty"),
        (lambda good: b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (lambda good: pickle.dumps([1]), "plain pickle"),
        (lambda good: good.replace(b"\x00\x00\xe0\x40", b"\x00\x00\xe0\x41"), "damaged.*CRC"),
        (lambda good: with_entry(good, "archive/data/0", b"abcd"), "4 bytes in place of 12"),
        (lambda good: with_entry(good, "archive/byteorder", b"big"), "big-endian"),
    ],
)
def test_a_bad_file_is_named_for_what_it_is(spoil, cause):
    with pytest.raises(RuntimeError, match=cause):
        torch.load(io.BytesIO(spoil(saved(torch.full((3,), 7.0)))))


def test_tensors_from_a_missing_gpu_can_be_mapped():
    with zipfile.ZipFile(io.BytesIO(good := saved(torch.ones(2)))) as archive:
        moved = archive.read("archive/data.pkl").replace(b"\x03\x00\x00\x00cpu", b"\x07\x00\x00\x00cuda:99")
    checkpoint = with_entry(good, "archive/data.pkl", moved)
    with pytest.raises(RuntimeError, match="map_location"):
        torch.load(io.BytesIO(checkpoint))
    for places in ["cpu", {"cuda:99": "cpu"}, lambda storage, location: storage]:
        assert torch.load(io.BytesIO(checkpoint), places).tolist() == [1, 1]

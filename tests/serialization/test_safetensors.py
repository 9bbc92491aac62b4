"""`rtensor.safetensors`."""

import io
import json
import os
import sys

import pytest

import rtensor as torch
from arrays import ALL
from processes import output_of
from rtensor.safetensors import load, load_file, metadata, save, save_file


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


def listed(tensors):
    return {name: (x.dtype, x.shape, x.tolist()) for name, x in tensors.items()}


@pytest.mark.parametrize("dtype", [dtype for dtype in ALL if dtype is not torch.complex128], ids=str)
def test_views_and_shared_tensors_come_back(dtype, path):
    x = torch.arange(24).to(dtype).reshape(4, 6)
    tensors = {
        "x": x,
        "tied": x,
        "rows": x[1:3],
        "strided": x.t()[::2],
        "wide": x[0].expand(2, 6),
        "one": x[1, 1],
        "none": x[:0],
    }
    save_file(tensors, path, {"note": "é"})
    assert listed(load_file(path)) == listed(load(save(tensors))) == listed(tensors)
    assert path.read_bytes() == save(tensors, {"note": "é"}) and metadata(path) == {"note": "é"}


def test_loaded_tensors_are_independent_of_the_file(path):
    save_file({"a": torch.nn.Parameter(torch.ones(3)), "b": torch.tensor([1j]).conj()}, path)
    first = load_file(path)
    first["a"].add_(1)
    assert load_file(path)["a"].tolist() == [1, 1, 1] and metadata(path) is None
    save_file({}, path)
    assert (first["a"].tolist(), first["b"].tolist(), load_file(path)) == ([2, 2, 2], [-1j], {})


def test_tensors_outlast_any_change_to_their_file(path):
    save_file({"a": torch.ones(9000)}, path)
    loaded = load_file(path)["a"]
    path.write_bytes(b"")
    assert loaded.sum().item() == 9000 and loaded.resize_(9001).shape == (9001,)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("mmap", [False, True])
def test_loaded_tensors_hold_no_descriptor(mmap, path):
    save_file({"a": torch.ones(4), "none": torch.ones(0)}, path)
    before = len(os.listdir("/proc/self/fd"))
    kept = [load_file(path, mmap=mmap) for _ in range(20)]
    assert len(os.listdir("/proc/self/fd")) <= before and all(each["a"].sum() == 4 for each in kept)


def contents(dtype, data, padding=0):
    header = json.dumps({"w": {"dtype": dtype, "shape": [1], "data_offsets": [0, len(data)]}}).encode() + b" " * padding
    return len(header).to_bytes(8, "little") + header + data


@pytest.mark.parametrize("padding", range(4))
def test_data_need_not_be_aligned(padding, path):
    path.write_bytes(contents("I32", b"\x07\0\0\0", padding))
    assert load_file(path)["w"].tolist() == load_file(path, mmap=True)["w"].tolist() == [7]


def checkpoint():
    torch.save(1, file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize(
    ("data", "error", "cause"),
    [
        (contents("I32", b"abcd")[:-1], RuntimeError, "cut short"),
        (contents("I32", b"abcd")[:20], RuntimeError, "cut short"),
        (contents("I32", b"abc"), RuntimeError, "damaged"),
        (b"", RuntimeError, "empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", RuntimeError, "Git LFS"),
        (b"<!DOCTYPE html>", RuntimeError, "web page"),
        (checkpoint(), RuntimeError, r"rtensor\.load"),
        (contents("F4", b"a").replace(b"[1]", b"[2]"), TypeError, "F4 for 'w'"),
    ],
)
def test_a_bad_file_is_named_for_what_it_is(data, error, cause, path):
    path.write_bytes(data)
    for read in (lambda: load_file(path), lambda: load(data)):
        with pytest.raises(error, match=cause):
            read()


def test_load_points_to_this_module():
    with pytest.raises(RuntimeError, match=r"safetensors\.load_file"):
        torch.load(io.BytesIO(contents("I32", b"abcd")))


def test_a_failed_save_leaves_the_old_file(path, monkeypatch):
    save_file({"old": torch.ones(1)}, path)
    (path.parent / "plain").touch()
    assert path.stat().st_mode == (path.parent / "plain").stat().st_mode
    for tensors in [[], {"a": 1}, {1: torch.ones(1)}, {"a": torch.ones(1).to_sparse()}, {"a": torch.ones(1).cdouble()}]:
        with pytest.raises(ValueError, match="save_file: expected"):
            save_file(tensors, path)

    def fail(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match=r"No space.*model\.safetensors"):
        save_file({"new": torch.ones(1)}, path)
    assert (list(load_file(path)), len(os.listdir(path.parent))) == (["old"], 2)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize(
    ("before", "action", "share"),
    [
        ("tensors = make()", "save_file(tensors, path)", 0.1),
        ("tensors = {name: x.t() for name, x in make().items()}", "save_file(tensors, path)", 0.3),
        ("", "tensors = load_file(path); [x.sum() for x in tensors.values()]", 1.2),
        ("", "tensors = load_file(path, mmap=True)", 0.1),
        ("unalign(path)", "tensors = load_file(path); [x.sum() for x in tensors.values()]", 1.2),
    ],
)
def test_there_is_no_second_copy(before, action, share, path):
    save_file({str(i): torch.ones(1024, 1024) for i in range(16)}, path)
    code = f"""if True:
        import numpy, os, rtensor, shutil
        from rtensor.safetensors import *
        path, make = {str(path)!r}, lambda: {{str(i): rtensor.ones(1024, 1024) for i in range(16)}}
        peak = lambda: int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) * 1024
        def unalign(path):
            os.rename(path, path + ".old")
            with open(path + ".old", "rb") as old, open(path, "wb") as new:
                header = old.read(int.from_bytes(old.read(8), "little")) + b" "
                new.write(len(header).to_bytes(8, "little") + header)
                shutil.copyfileobj(old, new)
        {before}
        start = peak()
        {action}
        print(peak() - start)"""
    assert int(output_of(code)) < share * path.stat().st_size

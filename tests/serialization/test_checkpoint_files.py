"""What saving and loading do to files and streams."""

import errno
import gzip
import io
import os
import signal
import sys
import threading
from pathlib import Path

import pytest
from test_checkpoint import saved

import rtensor as torch
from processes import peak_bytes, python
from rtensor import safetensors
from rtensor.serialization import _replacing

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.pt"


@pytest.fixture(params=["checkpoint", "checkpoint with a named draft", "safetensors"])
def files(request, monkeypatch):
    """Functions that write a tensor to a path, and read it from bytes."""
    if request.param == "safetensors":
        return lambda x, path: safetensors.save_file({"x": x}, path), lambda data: safetensors.load(data)["x"].tolist()
    if request.param != "checkpoint":
        monkeypatch.delattr(os, "O_TMPFILE")
    return torch.save, lambda data: torch.load(io.BytesIO(data)).tolist()


def test_checkpoints_in_a_stream_come_back_in_turn():
    inner = torch.frombuffer(bytearray(saved("a checkpoint in a tensor")), dtype=torch.uint8)
    values, stream = [[inner], [torch.arange(300_000)], [torch.ones(2)], [inner]], io.BytesIO(b"head")
    stream.seek(4)
    for index, value in enumerate(values):
        torch.save(value, stream, _use_new_zipfile_serialization=index != 2)
    stream.seek(4)
    assert all(torch.equal(torch.load(stream)[0], value[0]) for value in values)
    with pytest.raises(EOFError, match="seek to the checkpoint"):
        torch.load(stream)


def test_a_refusal_leaves_the_stream_where_it_was():
    stream = io.BytesIO(saved(torch.nn.ReLU()))
    with pytest.raises(Exception, match="weights_only=False"):
        torch.load(stream)
    assert isinstance(torch.load(stream, weights_only=False), torch.nn.ReLU)


def test_appending_and_a_path_that_holds_several(path):
    with path.open("ab") as file:
        torch.save(torch.ones(2), file)
        assert torch.load(path).tolist() == [1, 1]
        torch.save(2, file)
    assert path.read_bytes() == saved(torch.ones(2)) + saved(2)
    with pytest.raises(RuntimeError, match="several in a row"):
        torch.load(path)


def test_a_stream_may_take_a_part_at_a_time_or_only_have_write():
    class Slow(io.RawIOBase):
        def write(self, data):
            pieces.append(data[:7])
            return len(pieces[-1])

    class Bare:
        def write(self, data):
            pieces.append(data)

    for stream in [Slow(), Bare()]:
        pieces = []
        torch.save(torch.arange(9), stream)
        assert b"".join(pieces) == saved(torch.arange(9))


def test_compressed_streams_and_pipes(path):
    with gzip.open(path, "wb") as file:
        torch.save(torch.ones(2), file)
    with gzip.open(path) as file:
        assert torch.load(file, mmap=True).tolist() == [1, 1]
    os.mkfifo(pipe := path.with_name("pipe"))
    writer = threading.Thread(target=torch.save, args=(torch.ones(50_000), pipe))
    writer.start()
    assert torch.load(pipe).sum().item() == 50_000 and pipe.is_fifo()
    writer.join()


@pytest.mark.parametrize("old_size", [1, 5000])
def test_a_writer_a_link_and_a_symlink_see_the_new_contents(files, old_size, path):
    save, read = files
    for hold in [lambda: path.open("rb+"), lambda: os.link(path, path.with_name("link")) or path.open("rb")]:
        save(torch.zeros(old_size), path)
        with hold() as file:
            save(torch.ones(100), path)
            assert read(file.read()) == [1] * 100
    (symlink := path.with_name("symlink")).symlink_to("elsewhere")
    save(torch.ones(1), symlink)
    assert symlink.is_symlink() and sorted(os.listdir(path.parent)) == ["elsewhere", "link", "run.pt", "symlink"]


def test_a_reader_keeps_the_version_that_it_opened_unless_that_was_empty(files, path):
    save, read = files
    path.touch()
    with path.open("rb") as file:
        save(torch.ones(1), path)
        save(torch.zeros(1), path)
        assert (read(file.read()), read(path.read_bytes())) == ([1], [0])


def test_permissions_and_owner_are_kept_and_obeyed(files, path):
    save, read = files
    save(torch.zeros(1), path)
    owner = (1234, 5678) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    os.chown(path, *owner)
    path.chmod(0o640)
    save(torch.ones(1), path)
    assert (path.stat().st_mode & 0o777, path.stat().st_uid, path.stat().st_gid) == (0o640, *owner)
    path.chmod(0o444)
    with pytest.raises(PermissionError, match="read-only"):
        save(torch.zeros(1), path)
    assert read(path.read_bytes()) == [1]


@pytest.mark.parametrize(("step", "mode"), [("fsync", "rb"), ("pwrite", "rb+")])
def test_a_full_disk_leaves_the_old_file(files, step, mode, path, monkeypatch):
    save, read = files
    save(torch.ones(1), path)

    def fail(descriptor, *rest):
        if rest:
            os.ftruncate(descriptor, rest[1] + 10)
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, step, fail)
    with path.open(mode), pytest.raises(OSError, match=r"No space.*run\.pt"):
        save(torch.zeros(1000), path)
    assert (read(path.read_bytes()), os.listdir(path.parent)) == ([1], ["run.pt"])


def test_a_folder_is_no_place_for_a_checkpoint(tmp_path):
    for target in [tmp_path, f"{tmp_path}/missing/", tmp_path / "missing" / "run.pt"]:
        with pytest.raises(OSError, match=tmp_path.name):
            torch.save(1, target)
    assert not os.listdir(tmp_path)


def test_what_cannot_be_pickled_leaves_the_old_file(path):
    torch.save(1, path)
    with pytest.raises(TypeError, match="pickle"):
        torch.save([torch.ones(1), threading.Lock()], path)
    assert (torch.load(path), os.listdir(path.parent)) == (1, ["run.pt"])


@pytest.mark.parametrize("before", ["", "del os.O_TMPFILE"])
@pytest.mark.parametrize("call", ["rtensor.save", "rtensor.safetensors.save_file"])
def test_a_killed_save_leaves_nothing_once_another_has_ended(before, call, path, monkeypatch):
    torch.save(1, path)
    code = f"""if True:
        import os, resource, signal, rtensor.safetensors
        {before}
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))
        {call}({{"x": rtensor.ones(1 << 20)}}, {str(path)!r})"""
    assert python(code).returncode == -signal.SIGXFSZ
    if before:
        monkeypatch.delattr(os, "O_TMPFILE")
    torch.save(2, path.with_name("next.pt"))
    assert (torch.load(path), sorted(os.listdir(path.parent))) == (1, ["next.pt", "run.pt"])


def test_a_save_leaves_the_draft_of_one_that_is_under_way(path, monkeypatch):
    monkeypatch.delattr(os, "O_TMPFILE")
    with _replacing.replacing(path) as file:
        torch.save(1, file)
        torch.save(2, path.with_name("other.pt"))
    assert torch.load(path) == 1


def test_storages_are_aligned_and_mapped_where_they_lie(path):
    torch.save([torch.ones(size, dtype=torch.uint8) for size in range(1, 130)], path)
    descriptors = len(os.listdir("/proc/self/fd"))
    tensors = torch.load(path, mmap=True)
    assert {x.data_ptr() % 64 for x in tensors} == {0} and len(os.listdir("/proc/self/fd")) <= descriptors
    assert tensors[1].add_(1).tolist() == [2, 2] and torch.load(path)[1].tolist() == [1, 1]
    maps = Path("/proc/self/maps")
    ranges = {line: line.split()[0].split("-") for line in maps.read_text().splitlines()}
    (line,) = (line for line, (start, end) in ranges.items() if int(start, 16) <= tensors[0].data_ptr() < int(end, 16))
    assert line.endswith("(deleted)")
    del tensors
    assert line not in maps.read_text()


@pytest.mark.parametrize("has_room", [True, False])
def test_mapped_tensors_outlast_any_change_to_their_file(has_room, path, monkeypatch):
    torch.save(torch.arange(90000), path)
    if not has_room:
        monkeypatch.setattr("tempfile.tempdir", str(path.with_name("absent")))
    x = torch.load(path, mmap=True)
    assert x.untyped_storage().resizable() != has_room
    path.write_bytes(bytes(9000))
    assert torch.equal(x, torch.arange(90000))


def test_a_mapped_file_may_be_on_another_file_system(path, monkeypatch):
    def refuse(*arguments):
        raise OSError(18, "Invalid cross-device link")

    torch.save(torch.arange(300000), path)
    monkeypatch.setattr(os, "copy_file_range", refuse, raising=False)
    x = torch.load(path, mmap=True)
    assert torch.equal(x, torch.arange(300000)) and not x.untyped_storage().resizable()


def test_mapping_reads_nothing(path):
    torch.save(torch.ones(1 << 24), path)
    code = f"import rtensor; x = rtensor.load({str(path)!r}, mmap=%s)"
    assert peak_bytes(code % True) < peak_bytes(code % False) - 0.9 * path.stat().st_size


@pytest.mark.parametrize("mode", ["rb", "rb+"])
def test_mapped_tensors_outlast_a_save_over_their_file(mode, path):
    torch.save(torch.arange(9000), path)
    x = torch.load(path, mmap=True)
    x[0] = -1
    with path.open(mode):
        torch.save(["moved", x], path)
        assert torch.equal(torch.load(path)[1], x)
        torch.save(0, path)
    assert x.tolist() == [-1, *range(1, 9000)]


def test_a_stream_that_was_rewound_and_saved_over_gives_the_newer_checkpoint():
    file = io.BytesIO()
    for size in (5000, 2, 300):
        file.seek(0)
        torch.save(torch.arange(size), file)
        file.seek(0)
        assert torch.load(file).tolist() == list(range(size))

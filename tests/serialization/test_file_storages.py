"""`UntypedStorage.from_file(shared=False)`, used as the `safetensors` package uses it and as a storage of views."""

import os
import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import rtensor as torch
from processes import peak_bytes

DATA = random.Random(0).randbytes(4096)
MB = 1 << 20


@pytest.fixture
def path(tmp_path):
    (tmp_path / "data").write_bytes(DATA)
    return tmp_path / "data"


def opened(path):
    return torch.UntypedStorage.from_file(str(path), shared=False, nbytes=path.stat().st_size).untyped()


def tensor(storage, start, end, dtype=torch.uint8):
    return torch.asarray(storage[start:end], dtype=torch.uint8).view(dtype=dtype)


def raw(x):
    return bytes(x.view(torch.uint8).tolist())


def bytes_read():
    return int(Path("/proc/self/io").read_text().split()[1])


def descriptors():
    return len(os.listdir("/proc/self/fd"))


@pytest.mark.parametrize("start", [0, 1, 3, 8, 1001])
def test_a_slice_at_any_offset_is_aligned_memory_of_its_own(start, path):
    x = tensor(storage := opened(path), start, start + 2048, torch.float64)
    assert raw(x) == DATA[start : start + 2048] and x.data_ptr() % 64 == 0
    assert x.untyped_storage().nbytes() == 2048 and x.storage_offset() == 0
    assert raw(x.resize_(300)[:256]) == DATA[start : start + 2048] == bytes(storage[start : start + 2048])


def test_only_slices_are_read(path):
    path.write_bytes(data := random.Random(1).randbytes(9 * MB))
    opened(path)
    before, storage = bytes_read(), opened(path)
    assert (len(storage), storage.device.type, storage.is_shared(), storage.filename) == (9 * MB, "cpu", False, None)
    assert storage[-1] == data[-1] and len(storage[5:5]) == 0 and bytes_read() - before < MB
    assert bytes(storage[7 : 5 * MB]) == data[7 : 5 * MB] and bytes_read() - before < 6 * MB


def test_reading_row_by_row_does_not_read_the_tensor_for_each_row(path):
    path.write_bytes(bytes(MB))
    storage, before = opened(path), bytes_read()
    assert sum(tensor(storage, 0, MB).view(64, -1)[row].sum().item() for row in range(64)) == 0
    assert bytes_read() - before < 4 * MB


@pytest.mark.parametrize("change", ["overwrite", "truncate", "append", "save"])
def test_a_write_to_the_file_changes_no_slice_and_ends_reading(change, path):
    x = tensor(storage := opened(path), 0, 2048)
    with path.open("rb+") as file:
        match change:
            case "overwrite":
                file.write(bytes(len(DATA)))
            case "truncate":
                file.truncate(0)
            case "append":
                os.pwrite(file.fileno(), b"more", len(DATA))
            case "save":
                torch.save(x, path)
    assert raw(x) == DATA[:2048] and bytes(storage[8:16]) == DATA[8:16]
    for read in (lambda: storage[2048:], lambda: storage[2000:2100], storage.data_ptr, lambda: torch.asarray(storage)):
        with pytest.raises(RuntimeError, match=r"data.*written to"):
            read()
    assert raw(x) == DATA[:2048]


@pytest.mark.parametrize("change", ["replace", "rename", "delete", "chmod", "save"])
def test_the_file_that_was_opened_stays_readable(change, path):
    storage, other = opened(path), path.with_name("other")
    other.write_bytes(bytes(len(DATA)))
    {
        "replace": lambda: other.replace(path),
        "rename": lambda: path.replace(other),
        "delete": path.unlink,
        "chmod": lambda: path.chmod(0o400),
        "save": lambda: torch.save(tensor(storage, 0, 9), path),
    }[change]()
    assert bytes(storage[100:]) == DATA[100:] and bytes(storage) == DATA


@pytest.mark.parametrize("write", ["add_", "data", "numpy", "index", "inference", "slice"])
def test_a_write_outlasts_its_slice_and_never_reaches_the_file(write, path):
    x, wanted = tensor(storage := opened(path), 8, 16), (DATA[8] + 1) % 256
    match write:
        case "add_":
            x.add_(1)
        case "data":
            x.data.fill_(wanted)
        case "numpy":
            x.numpy()[0] = wanted
        case "index":
            x[0] = wanted
        case "inference":
            with torch.inference_mode():
                x.add_(1)
        case "slice":
            x.untyped_storage()[:1].fill_(wanted)
    del x
    assert storage[8] == storage[4:12][4] == bytes(storage)[8] == wanted and path.read_bytes() == DATA


@pytest.mark.parametrize("seed", range(20))
def test_slices_and_the_whole_are_views_of_one_another(seed, path):
    storage, model, live, rng = opened(path), bytearray(DATA), [], random.Random(seed)
    for step in range(60):
        start = rng.randrange(400)
        end = start + rng.randrange(1, 40)
        start, end = rng.choice(live)[:2] if live and rng.random() < 0.2 else (start, end)
        live.append((0, len(DATA), torch.asarray(storage)) if step == 50 else (start, end, tensor(storage, start, end)))
        if rng.random() < 0.4:
            start, end, x = rng.choice(live)
            x.fill_(step)
            model[start:end] = bytes([step]) * (end - start)
        live = [each for each in live if rng.random() < 0.8]
        assert all(raw(x) == model[start:end] for start, end, x in live)
    assert bytes(storage) == model


def test_slices_that_cannot_be_joined_are_left_as_they_were(path):
    array = tensor(storage := opened(path), 0, 8).numpy()
    with pytest.raises(RuntimeError, match="array"):
        storage[4:12]
    x = tensor(storage, 101, 109, torch.int32)
    with pytest.raises(RuntimeError, match="unaligned position 101"):
        storage[100:110]
    assert (array.tobytes(), raw(x)) == (DATA[:8], DATA[101:109])
    del array, x
    assert bytes(storage) == DATA


def test_threads_share_what_they_read(path):
    path.write_bytes(data := random.Random(2).randbytes(8 * MB))
    storage, starts = opened(path), [i * MB // 2 for i in range(14)] * 3
    with ThreadPoolExecutor(6) as pool:
        slices = list(pool.map(lambda start: storage[start : start + MB], starts))
    assert len({part.data_ptr() - start for part, start in zip(slices, starts, strict=True)}) == 1
    assert all(bytes(part) == data[start : start + MB] for part, start in zip(slices, starts, strict=True))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_reads_for_itself(path):
    x = tensor(storage := opened(path), 0, 8)
    if not (child := os.fork()):
        try:
            x.zero_()
            os._exit(bytes(storage) != bytes(8) + DATA[8:])
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0 and bytes(storage) == DATA


def test_only_an_unread_storage_holds_a_descriptor(path):
    before, storage = descriptors(), opened(path)
    slices = [opened(path)[8:16] for _ in range(20)]
    assert descriptors() == before + 1
    assert bytes(storage) == DATA and descriptors() == before and {bytes(part) for part in slices} == {DATA[8:16]}


def test_more_shards_than_the_soft_limit_allows_descriptors(path):
    peak_bytes(f"""if True:
        import os, resource, rtensor
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
        shards = [rtensor.UntypedStorage.from_file({str(path)!r}, False, 8) for _ in range(1500)]
        assert {{bytes(shard[:8]) for shard in shards}} == {{{DATA[:8]!r}}} and os.dup(0) < 256
    """)


@pytest.mark.parametrize(
    ("use", "share"),
    [("part(i)", 1.1), ("part(i).bfloat16()", 0.7), ("part(i)[0].item()", 0.15)],
)
def test_memory_holds_only_the_tensors_that_live(use, share, path):
    with path.open("wb") as file:
        file.truncate(128 * MB)
    setup = f"""if True:
        import rtensor as t
        storage = t.UntypedStorage.from_file({str(path)!r}, False, 128 << 20)
        part = lambda i: t.asarray(storage[i << 22 : i + 1 << 22], dtype=t.uint8).view(t.float32)
        """
    assert peak_bytes(f"{setup}kept = [{use} for i in range(32)]") - peak_bytes(setup) < share * 128 * MB


def test_what_cannot_be_read_is_refused_at_once(path):
    before = descriptors()
    for name, size in [(path, len(DATA) + 1), (path.parent, 1), (path.with_name("absent"), 1), (path, -1)]:
        with pytest.raises(RuntimeError, match="from_file: expected"):
            torch.UntypedStorage.from_file(name, False, size)
    assert descriptors() == before


@pytest.mark.parametrize("end", [100, MB // 2 + 100])
def test_a_slice_sees_the_queued_writes_to_one_that_it_overlaps(end, tmp_path):
    (tmp_path / "zeros").write_bytes(bytes(MB))
    first = tensor(storage := opened(tmp_path / "zeros"), 0, MB // 2)
    second = torch.compile(lambda: (first.add_(7), tensor(storage, 96, end).clone())[1])()
    assert second[:4].tolist() == [7] * 4 and first.eq(7).all()

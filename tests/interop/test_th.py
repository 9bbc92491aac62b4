"""TH's and THC's functions, and their C entry points."""

import ctypes
import gc
import importlib
import re
import subprocess
import threading
import weakref
from pathlib import Path

import numpy as np
import pytest

import rtensor as torch
import rtensor.th.long as th
import rtensor.thc.int as thc

DTYPES = {
    "byte": torch.uint8,
    "char": torch.int8,
    "short": torch.int16,
    "int": torch.int32,
    "long": torch.int64,
    "half": torch.float16,
    "float": torch.float32,
    "double": torch.float64,
}


@pytest.fixture(autouse=True)
def no_error_is_left_over():
    th.last_error()
    yield
    assert th.last_error() is None


def test_the_examples_in_the_docs_run_and_drive_tensors_from_c(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/th.md").read_text()
    (source,), scripts = (re.findall(rf"```{language}\n(.*?)```", page, re.S) for language in ("c", "python"))
    monkeypatch.chdir(tmp_path)
    Path("example.c").write_text(source)
    subprocess.run(["cc", "-shared", "-fPIC", "-Wall", "-Werror", "example.c", "-o", "example.so"], check=True)
    scope = {}
    exec("".join(scripts), scope)
    with pytest.raises(RuntimeError, match="expected a live handle"):
        th.tensor(scope["handle"])


@pytest.mark.parametrize(("name", "dtype"), DTYPES.items())
def test_every_type(name, dtype):
    module = importlib.import_module(f"rtensor.th.{name}")
    assert sum(member.startswith(("c_", "p_")) for member in vars(module)) == 3 * 72
    x = module.c_newWithStorage2d_(getattr(torch, f"{name.title()}Storage")([1, 2, 3, 4]), 0, 2, 1, 2, 2)
    module.c_set2d(None, x, 0, 1, 100)
    handle, seven = module.handle(x), 0x4700 if name == "half" else 7
    module.p_set2d(handle, 1, 1, seven)
    assert (x.dtype, x.tolist(), module.c_get2d_(x, 0, 1)) == (dtype, [[1, 100], [2, 7]], 100)
    assert module.p_get2d(handle, 1, 1) == module.c_data_(x)[3] == seven
    assert module.c_desc_(x) == f"torch.{name.title()}Tensor of size 2x2"
    module.p_free(handle)
    with pytest.raises(TypeError, match=f"nElement: expected a tensor of {str(dtype)[8:]}"):
        module.c_nElement_(torch.ones(1, dtype=torch.bool))


def test_free_releases_the_memory():
    array = np.arange(6)
    memory, handle = weakref.ref(array), th.handle(torch.from_numpy(array))
    view = th.p_newNarrow(handle, 0, 1, 2)
    del array
    th.p_retain(view)
    for freed in (handle, view):
        th.p_free(freed)
        gc.collect()
        assert memory() is not None
    th.p_free(view)
    assert memory() is None


@pytest.mark.skipif(not Path("/proc/self/statm").exists(), reason="it reads Linux's count of resident pages")
def test_memory_stays_flat_while_c_makes_and_frees_tensors():
    def resident_bytes():
        return int(Path("/proc/self/statm").read_text().split()[1]) * 4096

    before = resident_bytes()
    for _ in range(300):
        handle = th.p_newWithSize1d(1 << 17)
        ctypes.memset(th.p_data(handle), 1, 1 << 20)
        th.p_storage(handle)
        th.p_free(handle)
    assert resident_bytes() - before < 30 << 20


def test_bad_handles_are_reported_and_not_followed():
    freed, storage, floats = th.p_new(), th.handle(torch.LongStorage(2)), th.handle(torch.ones(2))
    th.p_free(freed)
    for bad in (None, freed, 1, id(torch.ones(1)), storage, floats):
        assert th.p_nElement(bad) == 0
        assert th.last_error().startswith("nElement: expected")
    th.p_free(freed)
    assert "freed or foreign" in th.last_error()


def test_a_borrowed_storage_lives_with_its_tensor_unless_retained():
    tensors = [th.p_newWithSize1d(3) for _ in range(2)]
    borrowed, retained = map(th.p_storage, tensors)
    th.p_free(borrowed)
    assert "borrowed" in th.last_error()
    th.p_retain(retained)
    for tensor in tensors:
        th.p_free(tensor)
    assert th.storage(retained).size() == 3
    th.p_free(retained)
    for gone in (borrowed, retained):
        with pytest.raises(RuntimeError, match="expected a live handle"):
            th.storage(gone)


def test_a_handle_stands_for_the_object():
    x = torch.arange(3)
    x.note = "kept"
    handle = th.handle(x)
    del x
    assert th.p_newContiguous(handle) == handle
    th.p_free(handle)
    assert th.tensor(handle).note == "kept"
    th.p_free(handle)


def test_each_thread_has_its_own_error():
    th.p_nElement(None)
    seen = []
    thread = threading.Thread(target=lambda: seen.append(th.last_error()))
    thread.start(), thread.join()
    assert seen == [None] and th.last_error()


def test_a_data_pointer_outlives_its_tensor_and_a_resize():
    x = torch.arange(100, 200)
    pointer = th.c_data_(x)
    th.c_resize1d_(x, 10_000)
    del x
    filler = [torch.zeros(100, dtype=torch.int64) for _ in range(9)]
    assert pointer[99] == 199 and filler


def test_autograd_is_never_misled():
    from rtensor.th import float as floats

    weight, x = torch.ones(2, requires_grad=True), torch.ones(2)
    for change in (lambda: floats.c_resize1d_(weight, 3), lambda: floats.c_set1d_(weight, 0, 2.0)):
        with pytest.raises(RuntimeError, match="does not require grad"):
            change()
    loss = (weight * x).sum()
    floats.c_set1d_(x, 0, 5.0)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.parametrize(
    "call",
    [
        lambda x: th.c_resize2d_(x, 2**40, 2**40),
        lambda x: th.c_resize1d_(x, 2**59),
        lambda x: th.c_resize1d_(x, 2**70),
        lambda x: th.c_resize_(x, [1] * 65, None),
        lambda x: th.c_resizeNd_(x, 3, [1, 2], None),
        lambda x: th.c_setStorage2d_(x, x.storage(), 2**62, 3, 2**62, 3, 1),
        lambda x: th.c_narrow_(x, None, 0, 2**63 - 1, 2**63 - 1),
        lambda x: th.c_expandNd_([x, x], [torch.arange(2), torch.arange(3)], 2),
        lambda x: th.c_set2d_(x, 0, 0, 2**63),
    ],
)
def test_a_refused_call_changes_nothing(call):
    x = torch.arange(6).reshape(2, 3)
    with pytest.raises((RuntimeError, IndexError)):
        call(x)
    assert (x.tolist(), x.storage().size()) == ([[0, 1, 2], [3, 4, 5]], 6)


def test_thc_reads_an_overlapping_input_first():
    x = torch.arange(1, 5, dtype=torch.int32)
    thc.c_cat(None, x, x[2:], x, 0)
    assert x.tolist() == [3, 4, 1, 2, 3, 4]
    thc.c_diag(None, x, x[:2], 1)
    assert x.tolist() == [[0, 3, 0], [0, 0, 4], [0, 0, 0]]


def test_a_copy_into_a_vast_expanded_tensor_keeps_the_last_values():
    target = torch.zeros(2, 1, 1, dtype=torch.int64)
    th.c_freeCopyTo_(torch.arange(6).view(2, 1, 3).expand(2, 1 << 58, 3), target.expand(2, 1 << 58, 3))
    assert target.flatten().tolist() == [2, 5]

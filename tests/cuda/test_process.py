"""What only a fresh process can show: the cache of kernels, missing libraries, forking and exiting."""

import ctypes.util
from pathlib import Path

import pytest
from gpus import two_gpus

from distributed.launching import launch
from processes import output_of

COMPUTE = "import rtensor as torch; print(torch.arange(3, device='cuda').tolist())"
ATTEMPT = """
def attempt(call):
    try:
        call()
    except RuntimeError as error:
        print(error, flush=True)
"""


def compute_with_cache(folder):
    assert output_of(COMPUTE, RTENSOR_CACHE_DIR=str(folder)) == "[0, 1, 2]"


def test_a_second_process_compiles_nothing(tmp_path):
    def files():
        compute_with_cache(tmp_path / "made" / "on demand")
        return {file: (file.stat().st_ino, file.stat().st_mtime_ns) for file in tmp_path.rglob("*") if file.is_file()}

    first = files()
    assert {file.suffix for file in first} == {".kernel"} and files() == first


DAMAGE = {
    "flipped": lambda data: data[:100] + bytes([data[100] ^ 1]) + data[101:],
    "truncated": lambda data: data[: len(data) // 2],
    "emptied": lambda data: b"",
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_cache_is_rebuilt(tmp_path, damage):
    compute_with_cache(tmp_path)
    damaged = {file: DAMAGE[damage](file.read_bytes()) for file in tmp_path.iterdir()}
    for file, data in damaged.items():
        file.write_bytes(data)
    compute_with_cache(tmp_path)
    assert damaged and all(file.read_bytes() != data for file, data in damaged.items())


def test_an_unwritable_cache_costs_only_time(tmp_path):
    # Permissions would not stop the superuser, but a file in place of a folder does, and so does the reverse.
    (tmp_path / "file").touch()
    compute_with_cache(tmp_path / "file" / "cache")
    compute_with_cache(tmp_path / "cache")
    entries = set((tmp_path / "cache").iterdir())
    for entry in entries:
        entry.unlink(), entry.mkdir()
    compute_with_cache(tmp_path / "cache")
    assert set((tmp_path / "cache").iterdir()) == entries


@pytest.mark.parametrize(("library", "use"), [("NVRTC", "x + x"), ("cuBLAS", "x @ x")])
def test_a_missing_library_says_how_to_get_it(library, use, tmp_path, emulator, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    if ctypes.util.find_library(library.lower()):
        pytest.skip(f"the system has {library}")
    maps = Path("/proc/self/maps").read_text().split()
    (tmp_path / "libcuda.so").symlink_to(next(path for path in maps if path.endswith("/libcuda.so")))
    code = f"""{ATTEMPT}
import sys
sys.path[:] = [folder for folder in sys.path if "site-packages" not in folder]
import rtensor as torch
x = torch.ones(64, 64).cuda()
attempt(lambda: {use})
attempt(lambda: {use})
print(x.cpu().sum().item())
"""
    first, second, total = output_of(code).splitlines()
    assert first == second and total == "4096.0"
    assert f"expected NVIDIA's {library} library" in first and 'pip install "rtensor[cuda]"' in first


def test_a_forked_child_keeps_the_cpu_and_is_told_to_spawn(emulator):
    code = f"""{ATTEMPT}
import os, rtensor as torch
x = torch.arange(3, device="cuda")
torch.ones(3).pin_memory()
if os.fork() == 0:
    attempt(lambda: x + 1), attempt(x.cpu), attempt(torch.ones(3).pin_memory)
    del x
    print(torch.ones(3).sum().item(), flush=True)
    os._exit(0)
print(os.wait()[1], x.tolist())
"""
    *refusals, child, parent = output_of(code).splitlines()
    assert ["'spawn'" in refusal for refusal in refusals] == [True] * 3 and (child, parent) == ("3.0", "0 [0, 1, 2]")


def test_a_child_forked_before_any_use_has_the_gpu():
    code = f"""
import os, rtensor as torch
torch.manual_seed(0), torch.cuda.empty_cache(), torch.cuda.device_count()
if os.fork() == 0:
    {COMPUTE}
else:
    os.wait()
"""
    assert output_of(code) == "[0, 1, 2]"


def test_a_process_exits_with_work_outstanding():
    code = """
import rtensor as torch
x = torch.from_dlpack(torch.arange(3, device="cuda"))
y, capsule, event = x.to("cpu", non_blocking=True), x.__dlpack__(), torch.cuda.Event()
event.record()
print("queued")
"""
    assert output_of(code) == "queued"


CHOOSE = """
import rtensor as torch
print(torch.cuda.device_count(), torch.cuda.is_available())
print(torch.arange(3, device="cuda" if torch.cuda.is_available() else "cpu").mul(2).tolist())
"""


@pytest.mark.parametrize(
    ("setting", "value", "reason"), [("VERSION", "12080", "got one for CUDA 12.8"), ("CAPABILITY", "70", "got 7.0")]
)
def test_a_driver_or_gpu_that_is_too_old_is_not_available(setting, value, reason, emulator):
    *lines, refusal = output_of(
        f"{CHOOSE}{ATTEMPT}attempt(torch.cuda.init)", **{f"EMULATOR_{setting}": value}
    ).splitlines()
    assert lines == ["0 False", "[0, 2, 4]"] and reason in refusal


def test_a_driver_with_no_compiler_is_not_available(emulator):
    if ctypes.util.find_library("nvrtc"):
        pytest.skip("the system has NVRTC")
    hide = "import sys; sys.path[:] = [folder for folder in sys.path if 'site-packages' not in folder]"
    assert output_of(hide + CHOOSE) == "0 False\n[0, 2, 4]"


def test_a_toolkits_stub_does_not_hide_the_driver(tmp_path, emulator, monkeypatch):
    maps = Path("/proc/self/maps").read_text().split()
    (tmp_path / "libcuda.so.1").symlink_to(next(path for path in maps if path.endswith("/libcuda.so")))
    (tmp_path / "libcuda.so").symlink_to(next(path for path in maps if "/libm.so" in path))
    monkeypatch.delenv("RTENSOR_EMULATOR")
    code = f"{ATTEMPT}import rtensor as torch\nattempt(lambda: print(torch.cuda.get_device_name()))"
    assert output_of(code, LD_LIBRARY_PATH=str(tmp_path)) == "Emulated GPU"
    (tmp_path / "libcuda.so").replace(tmp_path / "libcuda.so.1")
    assert "expected NVIDIA's driver function cuDriverGetVersion" in output_of(code, LD_LIBRARY_PATH=str(tmp_path))


def test_a_gpu_with_no_memory_pools(emulator):
    code = """
import rtensor as torch
sums = [torch.ones(size, device="cuda").sum().item() for size in (3, 300_000, 300_001)]
print(sums, torch.cuda.memory_reserved() < 2 << 20)
torch.cuda.empty_cache()
print(torch.cuda.memory_reserved())
"""
    assert output_of(code, EMULATOR_POOLS="0") == "[3.0, 300000.0, 300001.0] True\n0"


def test_a_gpu_with_no_tensor_cores_for_attention_composes_it(emulator):
    code = "import rtensor as torch; x = torch.ones(1, 2, 3, 8).cuda().half()\n"
    code += "print(torch.nn.functional.scaled_dot_product_attention(x, x, x).sum().item())"
    assert output_of(code, EMULATOR_CAPABILITY="75") == "48.0"


@two_gpus
def test_two_ranks_through_nccl():
    pytest.importorskip("mpi4py")
    job = launch(2, __file__.replace("test_process", "ranks"))
    assert (job.returncode, job.stdout.count("passed")) == (0, 2), job.stderr


def test_blocking_launches_raise_at_the_call():
    code = """
import rtensor as torch
x = torch.arange(3, device="cuda")
try: x[x + 1]
except IndexError as error: print(error)"""
    assert output_of(code, CUDA_LAUNCH_BLOCKING="1").startswith("index: index 3 is out of bounds")

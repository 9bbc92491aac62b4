"""Memory that is refused, kept or chained. Each test has a process of its own, since a failure may kill it."""

import sys

import pytest

from processes import output_of

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")

PRELUDE = """
import os, resource, threading, time, weakref
import rtensor as torch
F = torch.nn.functional

def megabytes(field):
    with open("/proc/self/statm") as pages:
        return int(pages.read().split()[field]) * resource.getpagesize() >> 20

def allow(more):
    resource.setrlimit(resource.RLIMIT_AS, (megabytes(0) + more << 20, resource.RLIM_INFINITY))

def eventually(holds):
    for _ in range(600):
        if holds():
            return True
        time.sleep(0.1)
    return False

def fill_the_cache():
    blocks = [torch.ones(size) for size in [100_000] * 100 + [10_000_000] * 4]
    del blocks

def threads():
    return len(os.listdir("/proc/self/task"))
"""


def run(code):
    return output_of(PRELUDE + code, OMP_NUM_THREADS="2", OPENBLAS_NUM_THREADS="1")


def chain(x, steps):
    return f"y = {x}\nfor _ in range({steps}): y = y.sin()"


# The setting up, and a call that needs over 30 MB.
TOO_LARGE = {
    "fft": ("x = torch.ones(1_000_003)", "torch.fft.fft(x)"),
    "irfft": ("x = torch.ones(2, dtype=torch.cfloat)", "torch.fft.irfft(x, 1_000_003)"),
    "unbind": ("x = torch.ones(1_000_000)", "list(x)"),
    "split": ("x = torch.ones(1_000_000)", "x.split(1)"),
    "tensor_split": ("x = torch.ones(3)", "x.tensor_split(10_000_000)"),
    "cat": ("xs = [torch.ones(1)] * 1_000_000", "torch.cat(xs)"),
    "stack": ("xs = [torch.ones(1, requires_grad=True)] * 200_000", "torch.stack(xs)"),
    "spread arguments": ("xs = [torch.ones(1)] * 500_000", "torch.broadcast_tensors(*xs)"),
    "tolist": ("x = torch.ones(2_000_000)", "x.tolist()"),
    "views": ("x = torch.ones(2)", "[x[0] for _ in range(1_000_000)]"),
    "small tensors": ("x = torch.ones(2, requires_grad=True)", "[x * 2 for _ in range(1_000_000)]"),
    "backward": (chain("torch.ones(1, requires_grad=True)", 400_000), "y.backward()"),
    "long filter": ("x = torch.ones(1, 1, 2_000_000)", "F.conv1d(x, x[..., 2:])"),
    "working space": ("x = torch.eye(1500, dtype=torch.double)", "torch.linalg.eigh(x)"),
}


@pytest.mark.parametrize(("setup", "call"), TOO_LARGE.values(), ids=TOO_LARGE)
def test_refused_memory_raises(setup, call):
    code = f"""
{setup}
allow(20)
try:
    {call}
except (torch.OutOfMemoryError, MemoryError):
    print("refused")
print(torch.ones(3).sum().item())
"""
    assert run(code).split() == ["refused", "3.0"]


def test_work_goes_on_without_room_for_threads():
    assert run("x = torch.empty(1 << 20)\nallow(3)\nprint(x.fill_(1).sum().item())") == "1048576.0"


@pytest.mark.parametrize("call", ["torch.ones(30_000_000)", "torch.fft.fft(torch.ones(200_003))", "x.unbind()"])
def test_the_cache_gives_way(call):
    assert run(f"x = torch.ones(100_000)\nfill_the_cache()\nallow(5)\nprint(len({call}) > 0)") == "True"


@pytest.mark.parametrize("work", ["fill_the_cache()", "torch.fft.fft(torch.ones(1_000_003))"])
def test_idle_memory_is_given_back_and_no_thread_stays(work):
    code = f"""
torch.set_num_threads(1)
before = megabytes(1)
assert threads() == 1
for _ in range(2):
    {work}
    assert eventually(lambda: megabytes(1) < before + 15 and threads() == 1)
print("done")
"""
    assert run(code) == "done"


def test_a_forked_child_gives_memory_back():
    code = """
before = megabytes(1)
fill_the_cache()
if os.fork() == 0:
    fill_the_cache()
    os._exit(0 if eventually(lambda: megabytes(1) < before + 15) else 1)
print(os.wait()[1])
"""
    assert run(code) == "0"


ROUND_TRIPS = [
    "torch.from_numpy(x.numpy())",
    "torch.as_tensor(np.asarray(x.view(2, 2).T).T).view(4)",
    "torch.from_dlpack(x)",
    "torch.from_dlpack(np.from_dlpack(x))",
    "torch.frombuffer(memoryview(x.numpy()), dtype=x.dtype)",
]


@pytest.mark.parametrize("trip", ROUND_TRIPS)
def test_round_trips_leave_no_chain(trip):
    code = f"""
import numpy as np
x = first = torch.zeros(4)
before = megabytes(1)
for _ in range(50_000):
    x = {trip}
    x += 1
assert megabytes(1) < before + 5
del x
print(first.resize_(100)[0].item())
"""
    assert run(code) == "50000.0"


@pytest.mark.parametrize("link", ["y.grad = x", "y.grad = x[:]", "y.previous = x", "y.register_hook(x.mul)"])
def test_a_long_chain_is_freed(link):
    code = f"""
def build():
    x = torch.zeros(1)
    for _ in range(50_000):
        y = torch.zeros(1, requires_grad=True)
        {link}
        x = y
    del x, y
    print("freed")
threading.stack_size(512 << 10)
threading.Thread(target=build).start()
"""
    assert run(code) == "freed"

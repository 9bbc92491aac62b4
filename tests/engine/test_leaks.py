"""Repeating a piece of work leaves resident memory as it was."""

import gc
import mmap
import sys

import numpy as np
import pytest

import rtensor as torch
from processes import output_of
from rtensor.th import long as th

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")

REPEATS = 20_000
# Less than the smallest allocation, were one lost each time.
BYTES_PER_REPEAT = 16


def resident_bytes():
    gc.collect()
    with open("/proc/self/statm") as pages:
        return int(pages.read().split()[1]) * mmap.PAGESIZE


def growth(work):
    """Over the last of two runs; the first fills caches."""
    for _ in range(2):
        before = resident_bytes()
        for _ in range(REPEATS):
            work()
    return resident_bytes() - before


def leaf():
    return torch.ones(40, requires_grad=True)


class KeepsItsOutput(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.output = x * 2
        ctx.save_for_backward(ctx.output)
        return ctx.output


def views_and_writes():
    (leaf() * 2)[1:].view(3, 13).t().mul_(2).exp().max(0)


def second_derivative():
    x = leaf()
    torch.autograd.grad(x.exp().sum(), x, create_graph=True)[0].sum().backward()


def cycles():
    x = leaf() * 2
    x.register_hook(x.mul)
    x.retain_grad()
    x.itself = x
    x.sum().backward()
    KeepsItsOutput.apply(leaf())


def exchanges():
    torch.ones(40).__dlpack__()
    torch.from_dlpack(np.from_dlpack(torch.from_numpy(np.ones(40)))).numpy()


def th_handles():
    handle = th.p_newWithSize1d(40)
    th.p_storage(handle)
    th.p_free(th.p_newNarrow(handle, 0, 1, 2))
    th.p_free(handle)


def refusals():
    with pytest.raises(RuntimeError):
        leaf() @ torch.ones(3)


def sparse():
    (torch.eye(4).to_sparse().requires_grad_() @ torch.ones(4, 2)).sum().backward()


def trainer():
    model = torch.nn.Sequential(torch.nn.Linear(8, 16), torch.nn.BatchNorm1d(16), torch.nn.Dropout(), torch.nn.ReLU())
    optimizer = torch.optim.Adam(model.parameters())

    def training_step():
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(torch.randn(4, 8)), torch.randint(16, (4,))).backward()
        optimizer.step()

    return training_step


def measured(work):
    return int(output_of(f"from engine.test_leaks import *; print(growth({work}))"))


@pytest.mark.parametrize(
    "work",
    ["views_and_writes", "second_derivative", "cycles", "exchanges", "th_handles", "refusals", "sparse", "trainer()"],
)
def test_memory_stays_flat(work):
    assert measured(work) < REPEATS * BYTES_PER_REPEAT


def test_a_lost_view_would_be_seen():
    assert measured("lambda kept=[], x=leaf(): kept.append(x[0])") > REPEATS * BYTES_PER_REPEAT

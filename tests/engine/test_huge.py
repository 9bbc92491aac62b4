"""Tensors of more than 2^31 elements. They take 5 GB, so these tests run only with RTENSOR_TEST_HUGE=1."""

import os

import pytest

import rtensor as torch

pytestmark = pytest.mark.skipif(not os.environ.get("RTENSOR_TEST_HUGE"), reason="RTENSOR_TEST_HUGE is not set")

COLUMNS = 1024
ROWS = 2**21 + 3
LATE = 2**31 + COLUMNS + 5


@pytest.fixture
def x():
    x = torch.zeros(ROWS * COLUMNS, dtype=torch.int8)
    x[LATE], x[-1] = 7, 2
    return x


def test_indexing(x):
    assert x[torch.tensor([LATE, LATE - 2**31, -1])].tolist() == [7, 0, 2]
    assert x.view(ROWS, COLUMNS).index_select(0, torch.tensor([LATE // COLUMNS]))[0, 5].item() == 7
    assert x.scatter_add_(0, torch.tensor([LATE]), x[-1:]).gather(0, torch.tensor([LATE])).item() == 9
    assert x.nonzero().tolist() == [[LATE], [len(x) - 1]]


def test_reductions(x):
    assert (x.sum().item(), x.argmax().item(), x.topk(2).indices.tolist()) == (9, LATE, [LATE, len(x) - 1])
    assert x.view(ROWS, COLUMNS).argmax(0)[5].item() == LATE // COLUMNS
    assert x.view(ROWS, COLUMNS).amax(1)[-3:].tolist() == [0, 7, 2]
    assert x.add_(1).sum().item() == len(x) + 9


def test_copies(x):
    assert x.clone()[LATE].item() == 7
    assert x.flip(0)[len(x) - 1 - LATE].item() == 7
    assert x.view(ROWS, COLUMNS).t().contiguous()[5, LATE // COLUMNS].item() == 7
    assert torch.cat([x[:1], x])[LATE + 1].item() == 7

"""The order of NaN, and order statistics of no elements."""

import math

import pytest

import rtensor as torch


def test_nan_is_the_greatest_value():
    x = torch.tensor([1.0, math.nan, math.inf])
    assert x.argsort().tolist() == [0, 2, 1]
    assert (x.argmax().item(), x.argmin().item()) == (1, 1)
    assert all(math.isnan(reduced.item()) for reduced in (x.max(), x.min(), x.median()))


@pytest.mark.parametrize("median", [torch.median, torch.nanmedian])
def test_the_median_of_nothing(median):
    assert math.isnan(median(torch.empty(0)))
    for dtype in torch.int64, torch.uint8, torch.bool:
        with pytest.raises(RuntimeError, match="at least one element"):
            median(torch.empty(2, 0, dtype=dtype))


@pytest.mark.parametrize("right", [False, True])
def test_searching_for_values_that_are_in_order(right):
    """Each is first tried at the place of the one before, also from one row to the next."""
    edges = torch.tensor([[0, 5, 5, 30], [-9, -8, 70, 80], [1, 1, 1, 1]])
    values = torch.arange(-20, 100).repeat(3, 1)
    values[1] = values[1].flip(0)
    precede = edges[:, None] <= values[..., None] if right else edges[:, None] < values[..., None]
    assert torch.equal(torch.searchsorted(edges, values, right=right), precede.sum(-1))

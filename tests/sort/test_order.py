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

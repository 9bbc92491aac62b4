"""`masked` against the same function of just the elements that are kept."""

import pytest

import rtensor as torch
from rtensor.testing import assert_close

MASK = torch.tensor([[True, False, True, True], [False, True, True, False]])


@pytest.mark.parametrize("name", ["sum", "prod", "amax", "amin", "mean", "logsumexp", "norm", "var", "std"])
def test_hidden_elements_reach_neither_result_nor_gradient(name):
    x = torch.tensor([[1, torch.nan, -2, 4], [torch.inf, 3, 5, torch.nan]], requires_grad=True)
    result = getattr(torch.masked, name)(x, dim=1, mask=MASK)
    expected = torch.stack([getattr(torch, name)(row[kept], dim=0) for row, kept in zip(x, MASK, strict=True)])
    assert_close(result, expected)
    assert_close(torch.autograd.grad(result.sum(), x), torch.autograd.grad(expected.sum(), x))


def test_a_norm_of_negative_order_leaves_hidden_elements_out():
    assert torch.masked.norm(torch.tensor([2.0, 0, 2]), -1, mask=torch.tensor([True, False, True])) == 1


def test_the_median_of_large_integers_is_exact():
    x = torch.tensor([[0, 1, 2, 3], [4, 5, 6, 7]]) + 2**60
    assert (torch.masked.median(x, 1, mask=MASK) - 2**60).tolist() == [2, 5]


def test_a_mean_of_many_halves_does_not_overflow():
    assert torch.masked.mean(torch.ones(70_000).half(), mask=torch.tensor(True)) == 1


def test_refusals():
    with pytest.raises(IndexError, match=r"masked.sum: .*broadcasts to \[4\], got \[2, 4\]"):
        torch.masked.sum(torch.ones(4), mask=MASK)
    with pytest.raises(ValueError, match="strided"):
        torch.masked.amax(torch.ones(4).to_sparse())
    with pytest.raises(ValueError, match="all hidden"):
        torch.masked.median(torch.arange(2), mask=torch.tensor(False))

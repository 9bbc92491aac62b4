"""What is masked out has no influence on a result or a gradient, whatever it holds."""

import math

import pytest

import rtensor as torch
from rtensor.nn import functional as F

FAULTS = [math.nan, math.inf, -math.inf, 3e38]


def masks(queries, keys):
    """Ways to hide the last key from all queries, or from all but the last."""
    visible = (torch.arange(keys) < keys - 1).expand(queries, keys)
    return {
        "bool": {"attn_mask": visible},
        "row": {"attn_mask": visible[:1]},
        "added": {"attn_mask": torch.randn(queries, keys).masked_fill(~visible, -math.inf)},
        "causal": {"is_causal": True},
    }


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("mask", ["bool", "row", "added", "causal"])
@pytest.mark.parametrize(("length", "dropout"), [(3, 0.0), (9, 0.0), (9, 0.3), (100, 0.0)])
@pytest.mark.parametrize("create_graph", [False, True])
@pytest.mark.parametrize(("dtype", "shared"), [(torch.float32, 2), (torch.float16, 1), (torch.bfloat16, 1)])
def test_attention_ignores_what_it_may_not_see(fault, mask, length, dropout, create_graph, dtype, shared):
    def run(last):
        torch.manual_seed(0)
        operands = torch.randn(3, 2, 2, length, 8)
        operands[1:, ..., -1, :] = last
        operands[0, ..., -1, :] = last if not math.isfinite(last) else 0
        operands, options = operands.to(dtype), masks(length, length)[mask]

        def attend(queries, keys, values, dropout=0.0):
            heads = queries, keys[:, :shared], values[:, :shared]
            return F.scaled_dot_product_attention(*heads, dropout_p=dropout, enable_gqa=True, **options)[..., :-1, :]

        plain, result = attend(*operands), attend(*operands.requires_grad_(), dropout)
        return plain, result, torch.autograd.grad(result.square().sum(), operands, create_graph=create_graph)[0]

    for got, want in zip(run(fault), run(0.0), strict=True):
        assert torch.equal(got, want)


def test_attention_shows_what_it_may_see():
    queries, keys, values = (torch.ones(1, 5, 3, requires_grad=True) for _ in range(3))
    faulty = values + torch.tensor([[0, 0, 0], [math.inf, 0, 0], [0, -math.inf, 0], [-math.inf, 0, 0], [0, 0, 0]])
    result = F.scaled_dot_product_attention(
        queries, keys + torch.tensor([0, 0, 0, 0, math.nan])[:, None], faulty, is_causal=True
    )
    inf, nan = math.inf, math.nan
    want = torch.tensor([[[1, 1, 1], [inf, 1, 1], [inf, -inf, 1], [nan, -inf, 1], [nan, nan, nan]]])
    torch.testing.assert_close(result, want, equal_nan=True)
    assert torch.autograd.grad(result.sum(), values)[0].isnan().any()


def test_a_finite_mask_hides_too():
    operands = torch.randn(3, 6, 4, generator=torch.Generator().manual_seed(0))
    mask = torch.tensor([[0, 0, 0, 0, -1e4, torch.finfo(torch.float32).min]])
    want = F.scaled_dot_product_attention(*operands, mask)
    operands[1:, 4:] = math.nan
    assert torch.equal(F.scaled_dot_product_attention(*operands, mask), want)


@pytest.mark.parametrize("size", [8, 20])
@pytest.mark.parametrize("zeroed", [(slice(None), slice(None)), (5, 7)], ids=["all filters", "one filter"])
def test_a_pixel_under_a_zeroed_tap_has_no_influence(size, zeroed):
    torch.manual_seed(0)
    images, weight = torch.randn(1, 24, size, size), torch.randn(24, 24, 3, 3)
    weight[(*zeroed, 1, 1)] = 0
    changed = images.clone()
    changed[0, zeroed[1], 3, 4] = 1e9
    before, after = (F.conv2d(x, weight, padding=1)[0, zeroed[0], 3, 4] for x in (images, changed))
    assert torch.equal(before, after)
    (slope,) = torch.autograd.grad(
        F.conv2d(images.requires_grad_(), weight, padding=1)[0, zeroed[0], 3, 4].sum(), images
    )
    assert not slope[0, zeroed[1], 3, 4].any()

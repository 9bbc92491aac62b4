"""What a mask hides has no influence on the attention layers."""

import math

import pytest

import rtensor as torch
from rtensor import nn
from rtensor.testing import assert_close

JUNK = [math.nan, math.inf, -math.inf, 3e38]
PADDING = torch.tensor([[False, False, True, True], [True, False, False, False]])


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def additive(mask):
    return torch.zeros(mask.shape).masked_fill(mask, -math.inf)


def results(module, run, x, kept):
    output = run(x := x.clone().requires_grad_())[kept]
    return output, torch.autograd.grad(output.sin().sum(), [x, *module.parameters()])


@pytest.mark.parametrize("junk", JUNK)
@pytest.mark.parametrize("form", [torch.clone, additive])
@pytest.mark.parametrize("need_weights", [False, True])
@pytest.mark.parametrize("options", [{}, {"batch_first": True, "add_bias_kv": True, "add_zero_attn": True}])
def test_padding_reaches_neither_outputs_nor_gradients(junk, form, need_weights, options):
    layer = nn.MultiheadAttention(4, 2, **options)
    padded = PADDING if layer.batch_first else PADDING.T
    x = torch.randn(*padded.shape, 4)

    def run(x):
        return layer(x, x, x, form(PADDING), need_weights)[0]

    assert_close(results(layer, run, x.masked_fill(padded[..., None], junk), ~padded), results(layer, run, x, ~padded))


@pytest.mark.parametrize("junk", JUNK)
@pytest.mark.parametrize("norm_first", [False, True])
def test_a_transformer_trains_on_any_padding(junk, norm_first):
    model, x = nn.Transformer(4, 2, 2, 2, 8, 0.0, batch_first=True, norm_first=norm_first), torch.randn(2, 4, 4)

    def run(x):
        return model(x, x, None, model.generate_square_subsequent_mask(4), None, PADDING, PADDING, PADDING)

    spoilt = x.masked_fill(PADDING[..., None], junk)
    assert_close(results(model, run, spoilt, ~PADDING), results(model, run, x, ~PADDING), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("junk", JUNK[:3])
@pytest.mark.parametrize("form", [torch.clone, additive])
@pytest.mark.parametrize("need_weights", [True, False])
def test_the_future_does_not_reach_the_past(junk, form, need_weights):
    layer, x, mask = nn.MultiheadAttention(4, 2), torch.randn(5, 4), form(torch.ones(5, 5).triu(1) > 0)
    spoilt = x.index_fill(0, torch.tensor([3]), junk)
    expected = layer(x, x, x, attn_mask=mask)
    for key, value in [(spoilt, spoilt), (x, spoilt), (spoilt, x)]:
        output, weights = layer(x, key, value, None, need_weights, mask, is_causal=True)
        assert_close(output[:3], expected[0][:3])
        assert not output[3:].isfinite().any()
        if need_weights:
            assert_close(weights[:3], expected[1][:3])


@pytest.mark.parametrize("need_weights", [False, True])
@pytest.mark.parametrize("dtype", [torch.float64, torch.float16])
def test_a_query_that_sees_nothing_attends_to_nothing(need_weights, dtype):
    layer, x = nn.MultiheadAttention(4, 2, 0.25, dtype=dtype), torch.randn(3, 4, dtype=dtype, requires_grad=True)
    nn.init.ones_(layer.out_proj.bias)
    mask = torch.tensor([[False, True, True], [True, True, True], [False, False, True]])
    output, weights = layer(x, x, x, None, need_weights, mask)
    assert output[1].tolist() == [1] * 4
    assert weights is None or not weights[mask].any()
    assert all(grad.isfinite().all() for grad in torch.autograd.grad(output.sum(), [x, *layer.parameters()]))
    if dtype == torch.float64:
        assert torch.autograd.gradcheck(lambda x: layer.eval()(x, x, x, None, need_weights, mask)[0], x)


def test_a_normalised_output_projection_follows_its_parameters():
    layer, x = nn.MultiheadAttention(4, 2), torch.randn(3, 4)
    nn.utils.weight_norm(layer.out_proj)
    nn.init.zeros_(layer.out_proj.weight_g)
    assert not layer(x, x, x)[0].any()


def test_a_mask_is_not_lost_in_the_rounding_of_large_scores():
    one, keys = torch.ones(1, 1, dtype=torch.bfloat16), torch.full((2, 1), 512.0, dtype=torch.bfloat16)
    mask = torch.tensor([[0, 1]], dtype=torch.bfloat16)
    arguments = one, keys, keys, 1, 1, one.expand(3, 1), None, None, None, False, 0.0, one, None
    _, weights = nn.functional.multi_head_attention_forward(*arguments, attn_mask=mask)
    torch.testing.assert_close(weights, mask.softmax(-1))

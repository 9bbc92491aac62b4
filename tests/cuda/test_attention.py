"""Attention in tiles, against its composite in float64 on the CPU."""

import pytest

import rtensor as torch
from rtensor.nn.functional import scaled_dot_product_attention as attend
from rtensor.testing import assert_close

TOLERANCES = {torch.float32: 1e-5, torch.float16: 4e-3, torch.bfloat16: 3e-2}
each_dtype = pytest.mark.parametrize("dtype", TOLERANCES, ids=str)


def operands(dtype, queries, keys, depth, width=None, heads=(2, 2)):
    generator = torch.Generator().manual_seed(0)
    shapes = [(heads[0], queries, depth), (heads[1], keys, depth), (heads[1], keys, width or depth)]
    return [torch.randn(1, *shape, generator=generator).to(dtype) for shape in shapes]


def with_gradients(inputs, mask=None, grad=None, **options):
    leaves = [x.detach().requires_grad_() for x in inputs]
    out = attend(*leaves, mask, **options)
    grad = torch.arange(out.numel()).cos().view(out.shape).bfloat16() if grad is None else grad
    return [x.cpu().double() for x in (out.detach(), *torch.autograd.grad(out, leaves, grad.to(out)))]


def check(inputs, mask=None, place=torch.Tensor.cuda, **options):
    wide = mask if mask is None or mask.dtype == torch.bool else mask.double()
    expected = with_gradients([x.double() for x in inputs], wide, **options)
    found = with_gradients([place(x) for x in inputs], None if mask is None else mask.cuda(), **options)
    tolerance = TOLERANCES[inputs[0].dtype]
    assert_close(found, expected, rtol=tolerance, atol=tolerance, equal_nan=True)


@each_dtype
@pytest.mark.parametrize(("queries", "keys", "depth", "is_causal"), [(140, 150, 64, True), (37, 130, 128, False)])
def test_attention_over_several_tiles(dtype, queries, keys, depth, is_causal):
    check(operands(dtype, queries, keys, depth, heads=(1, 1)), is_causal=is_causal)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize(("depth", "width"), [(1, 1), (5, 7), (24, 80)])
@pytest.mark.parametrize(("queries", "keys"), [(1, 1), (19, 9), (6, 70)])
def test_rows_of_any_width_with_shared_heads(dtype, depth, width, queries, keys):
    check(operands(dtype, queries, keys, depth, width, (6, 2)), is_causal=True, enable_gqa=True, scale=0.3)


@pytest.mark.parametrize(
    "place", [lambda x: x.cuda().mT.contiguous().mT, lambda x: x.cuda().transpose(1, 2).contiguous().transpose(1, 2)]
)
def test_any_layout_and_batch(place):
    check([torch.cat([x, -x, x * 2]) for x in operands(torch.float16, 20, 21, 16)], place=place)


@pytest.mark.parametrize("kind", [torch.bool, torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("shape", [(20, 70), (1, 4, 1, 70), (4, 20, 70)], ids=str)
def test_masks(kind, shape):
    terms = torch.randn(shape, generator=torch.Generator().manual_seed(1))
    seen = terms > 0
    if shape[-2] > 1:
        seen[..., 3, :] = False
    mask = seen if kind == torch.bool else terms.masked_fill(~seen, -torch.inf).to(kind)
    check(operands(torch.bfloat16, 20, 70, 16, heads=(4, 2)), mask, enable_gqa=True)


@each_dtype
@pytest.mark.parametrize("seen", [700, 130, 0])
def test_decoding_shares_the_keys_out(dtype, seen, emulator_if_any):
    inputs, mask = operands(dtype, 1, 700, 32, heads=(4, 1)), (torch.arange(700) < seen)[None]
    check(inputs, mask, enable_gqa=True)
    if emulator_if_any:
        on_gpu = [x.cuda() for x in (*inputs, mask)]
        emulator_if_any.counts()
        attend(*on_gpu, enable_gqa=True)
        assert emulator_if_any.counts()[:2] == (2, 0)


@each_dtype
@pytest.mark.parametrize("fault", [torch.nan, torch.inf])
def test_what_is_hidden_has_no_influence_and_causes_no_wait(dtype, fault, emulator_if_any):
    inputs, mask = operands(dtype, 20, 40, 16), (torch.arange(40) % 3 > 0).expand(20, 40).cuda()
    expected = with_gradients([x.cuda() for x in inputs], mask)
    inputs[1][..., ::3, :] = inputs[2][..., ::3, :] = fault
    inputs = [x.cuda().requires_grad_() for x in inputs]
    assert_close(with_gradients(inputs, mask), expected, rtol=0, atol=0)
    if emulator_if_any:
        emulator_if_any.counts()
        attend(*inputs, mask).sum().backward()
        assert emulator_if_any.counts().waits == 0


@pytest.mark.parametrize("operand", range(3))
@pytest.mark.parametrize("fault", [torch.nan, -torch.inf])
def test_a_fault_reaches_just_the_results_that_see_it(operand, fault):
    inputs = operands(torch.float32, 30, 30, 8)
    inputs[operand][..., 25, 2] = fault
    check(inputs, grad=(torch.arange(30) < 25)[:, None].expand(1, 2, 30, 8), is_causal=True)


def test_dropout_drops_its_share_and_both_passes_agree():
    queries, keys, _ = (x.cuda() for x in operands(torch.float32, 40, 48, 8, heads=(4, 2)))
    marks = torch.eye(48, device="cuda").expand(1, 2, 48, 48)

    def dropped(*inputs, p=0.25):
        torch.manual_seed(3)
        return attend(*inputs, dropout_p=p, enable_gqa=True)

    weights, kept = dropped(queries, keys, marks, p=0), dropped(queries, keys, marks) != 0
    assert abs(kept.float().mean().item() - 0.75) < 0.02 and not torch.equal(kept[0, 0], kept[0, 1])
    assert_close(dropped(queries, keys, marks), weights * kept / 0.75)
    assert not dropped(queries, keys, marks, p=1).any()

    leaves = [x.clone().requires_grad_() for x in (queries, keys, keys.sin())]
    plain = attend(*leaves[:2], marks, enable_gqa=True) * kept / 0.75 @ leaves[2].repeat_interleave(2, 1)
    expected = torch.autograd.grad(plain.square().sum(), leaves)
    for create_graph in False, True:
        found = torch.autograd.grad(dropped(*leaves).square().sum(), leaves, create_graph=create_graph)
        assert_close(found, expected, rtol=1e-4, atol=1e-5)


def test_memory_is_linear_in_the_length():
    inputs = [x.cuda().requires_grad_() for x in operands(torch.bfloat16, 512, 512, 8, heads=(1, 1))]
    before = torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    attend(*inputs, is_causal=True, dropout_p=0.1).sum().backward()
    assert torch.cuda.max_memory_allocated() - before < 512 * 512 // 2

"""Attention and the row norms in half precision, with shared heads, and for a few queries."""

import math

import pytest

import rtensor as torch
from processes import extra_bytes, output_of
from rtensor.nn import functional as F

HALVES = [torch.float16, torch.bfloat16]


def noise(*shape, dtype, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed)).to(dtype)


def check(function, reference, inputs, create_graph=False):
    """The result is that of `float64`, rounded once. The gradients are within two roundings of their largest."""
    dtype = inputs[0].dtype
    ours, exact = [x.detach().requires_grad_() for x in inputs], [x.double().requires_grad_() for x in inputs]
    found, expected = function(*ours), reference(*exact)
    rounding, slack = torch.finfo(dtype).eps / 2, 20 * torch.finfo(torch.promote_types(dtype, torch.float32)).eps
    assert found.dtype == dtype
    torch.testing.assert_close(found.double(), expected, rtol=rounding + slack, atol=slack)
    grad = noise(*found.shape, dtype=dtype, seed=9)
    gradients = torch.autograd.grad(found, ours, grad, create_graph=create_graph)
    for got, want in zip(gradients, torch.autograd.grad(expected, exact, grad.double()), strict=True):
        torch.testing.assert_close(got.double(), want, rtol=0, atol=(2 * rounding + slack) * max(want.abs().max(), 1))


def attention(queries, keys, values, added=0):
    keys, values = (x.repeat_interleave(queries.size(-3) // x.size(-3), -3) for x in (keys, values))
    terms = (queries @ keys.mT / math.sqrt(keys.size(-1)) + added).exp()
    return terms / terms.sum(-1, keepdim=True).clamp(min=1e-100) @ values


@pytest.mark.parametrize("dtype", [*HALVES, torch.float32, torch.float64])
@pytest.mark.parametrize(("queries", "keys"), [(1, 5), (1, 2500), (3, 300), (70, 150)])
@pytest.mark.parametrize("kind", ["plain", "causal", "padding", "bool", "added", "float32"])
def test_attention_with_shared_heads(dtype, queries, keys, kind):
    shown = noise(2, 6, 1 if kind == "padding" else queries, keys, dtype=torch.float32, seed=5) > 0
    shown[0, 1, 0], shown[1, :, -1, : keys * 3 // 4] = False, False  # queries that see no key, or only late ones
    if kind == "causal":
        shown = torch.ones(queries, keys, dtype=torch.bool).tril()
    added = torch.zeros(shown.shape).masked_fill(~shown, 0 if kind == "plain" else -math.inf)
    if kind in ("added", "float32"):
        added = (added + noise(keys, queries, dtype=dtype, seed=6).T).to(dtype if kind == "added" else torch.float32)
    mask = {"padding": shown, "bool": shown, "added": added, "float32": added}.get(kind)
    inputs = [
        noise(2, queries, 6, 33, dtype=dtype).transpose(1, 2),
        noise(2, 2, 33, keys, dtype=dtype, seed=1).mT,
        noise(2, keys, 2, 20, dtype=dtype, seed=2).transpose(1, 2),
    ]
    check(
        lambda *x: F.scaled_dot_product_attention(*x, mask, is_causal=kind == "causal", enable_gqa=True),
        lambda *x: attention(*x, added.double()),
        inputs,
    )


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float64])
@pytest.mark.parametrize("queries", [2, 9])
@pytest.mark.parametrize("batches", [[(2, 2), (2, 3)], [(1,), (2, 6)], [(1, 3), (1, 3)], [(2, 1), (2, 1)]], ids=str)
@pytest.mark.parametrize("way", ["fused", "differentiable", "composite"])
def test_keys_and_values_may_be_shared_differently(dtype, queries, batches, way):
    inputs = [noise(2, 6, queries, 8, dtype=dtype)]
    inputs += [noise(*batch, 11, 16, dtype=dtype, seed=seed + 1)[..., ::2] for seed, batch in enumerate(batches)]
    mask = torch.zeros(11, requires_grad=True) if way == "composite" else None
    check(
        lambda *x: F.scaled_dot_product_attention(*x, mask, enable_gqa=True), attention, inputs, way == "differentiable"
    )


@pytest.mark.parametrize("queries", [1, 3, 9])
def test_both_passes_find_the_same_huge_scores(queries):
    """One rounding's difference in a score would overflow its weight."""
    inputs = [noise(8, queries, 64, dtype=torch.float32) * 1e5, noise(1, 300, 64, dtype=torch.float32, seed=1) * 1e5]
    values = noise(1, 300, 1, dtype=torch.float32).requires_grad_()
    F.scaled_dot_product_attention(*inputs, values, enable_gqa=True).sum().backward()
    assert values.grad.sum() == 8 * queries


def test_attention_does_not_depend_on_the_thread_count():
    """More threads have the backward pass cut its keys into spans."""
    code = """
import rtensor as torch
torch.manual_seed(0)
for dtype in (torch.float16, torch.float32):
    for queries, is_causal in [(1, False), (3, False), (100, False), (700, True)]:
        inputs = [torch.randn(shape).to(dtype).requires_grad_() for shape in [(8, queries, 64), *[(1, 2100, 64)] * 2]]
        results = []
        for threads in (1, 5):
            torch.set_num_threads(threads)
            out = torch.nn.functional.scaled_dot_product_attention(*inputs, is_causal=is_causal, enable_gqa=True)
            results.append([out, *torch.autograd.grad(out, inputs, out.detach())])
        assert all(map(torch.equal, *results)), (dtype, queries, is_causal)
"""
    output_of(code)


@pytest.mark.parametrize(
    ("dtype", "queries", "keys", "options"),
    [
        ("bfloat16", (8, 16, 128), (2, 65536, 128), ""),
        ("bfloat16", (8, 32768, 64), (2, 16, 64), "is_causal=True"),
        ("bfloat16", (32, 1, 64), (4, 65536, 64), ""),
        ("bfloat16", (32, 3, 64), (4, 65536, 64), "is_causal=True"),
        ("float16", (32, 3, 64), (4, 65536, 64), "mask[0]"),
        ("float16", (1, 128, 8), (1, 65536, 8), "mask"),
        ("float32", (32, 1, 32), (4, 65536, 32), "mask[0]"),
    ],
)
@pytest.mark.parametrize("has_gradients", [False, True])
def test_attention_widens_and_repeats_no_operand(dtype, queries, keys, options, has_gradients):
    setup = f"""
shapes, mask = [{queries}, {keys}, {keys}], torch.ones(128, 65536, dtype=torch.bool)
inputs = [torch.full(shape, 30.0, dtype=torch.{dtype}, requires_grad={has_gradients}) for shape in shapes]
def run():
    out = torch.nn.functional.scaled_dot_product_attention(*inputs, {options and options + ","} enable_gqa=True)
    return [out, *(torch.autograd.grad(out, inputs, out.detach()) if out.requires_grad else [])]
"""
    assert extra_bytes(setup, "run()") < 16e6


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize("shape", [(3, 5), (150, 37), (70, 2, 2100)])
@pytest.mark.parametrize("create_graph", [False, True])
def test_row_norms_in_half_precision(dtype, shape, create_graph):
    def layer(x, *affine):
        return F.layer_norm(x, shape[-1:], *affine)

    def rms(x, *weight):
        return F.rms_norm(x, shape[-1:], *weight, eps=1e-5)

    inputs = [noise(*shape, dtype=dtype) + 3, *(noise(shape[-1], dtype=dtype, seed=seed) for seed in (1, 2))]
    for function, count in [(layer, 1), (layer, 3), (rms, 1), (rms, 2)]:
        check(function, function, inputs[:count], create_graph)


@pytest.mark.parametrize("norm", ["layer_norm", "rms_norm"])
def test_row_norms_widen_no_operand(norm):
    setup = f"""
x, weight = (torch.ones(shape, dtype=torch.bfloat16, requires_grad=True) for shape in [(4096, 4096), (4096,)])
def run():
    out = torch.nn.functional.{norm}(x, [4096], weight)
    return [out, *torch.autograd.grad(out, [x, weight], out.detach())]
"""
    assert extra_bytes(setup, "run()") < 16e6


@pytest.mark.parametrize("queries", [1, 2, 9])
def test_attention_has_the_same_strides_on_meta(queries):
    def strides(device):
        options = {"dtype": torch.float16, "device": device, "requires_grad": True}
        inputs = torch.ones(2, queries, 6, 8, **options).transpose(1, 2), torch.ones(2, 2, 7, 8, **options)
        out = F.scaled_dot_product_attention(*inputs, inputs[1], is_causal=True, enable_gqa=True)
        return [x.stride() for x in (out, *torch.autograd.grad(out.sum(), inputs))]

    assert strides("meta") == strides("cpu")

"""The CPU's fused kernels and Winograd convolution, at sizes with several blocks and ragged ends."""

import numpy as np
import pytest

import rtensor as torch
from gradients import check_gradients
from processes import peak_bytes
from rtensor.nn import functional as F


def noise(*shape, seed=0, dtype=torch.float64):
    return torch.tensor(np.random.default_rng(seed).normal(size=shape), dtype=torch.float32).to(dtype)


def with_gradients(function, inputs):
    inputs = [x.detach().requires_grad_() for x in inputs]
    result = function(*inputs)
    return result, *torch.autograd.grad(result, inputs, noise(*result.shape, seed=9, dtype=result.dtype))


def check(function, reference, inputs, dtype, tolerance):
    found, expected = with_gradients(function, [x.to(dtype) for x in inputs]), with_gradients(reference, inputs)
    for ours, theirs in zip(found, expected, strict=True):
        assert (ours.shape, ours.dtype) == (theirs.shape, dtype)
        assert (ours - theirs).abs().max() <= tolerance * theirs.abs().max().clamp(min=1)


PRECISIONS = pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 3e-6), (torch.float64, 1e-13)])


@PRECISIONS
@pytest.mark.parametrize(("queries", "keys", "depth", "width"), [(5, 3, 1, 7), (70, 150, 33, 20), (200, 90, 8, 100)])
@pytest.mark.parametrize("kind", ["plain", "causal", "padding", "bool", "added"])
def test_attention(dtype, tolerance, queries, keys, depth, width, kind):
    shown = noise(2, 1, 1 if kind == "padding" else queries, keys, seed=5) > 0
    shown[0, :, 0], shown[1, :, -1, :80] = False, False  # queries that see no key, or none of the first tile
    added = torch.zeros(queries, keys, dtype=torch.float64)
    if kind == "added":
        added = noise(keys, queries, seed=6).t()
    elif kind != "plain":
        added = added.masked_fill(~(torch.ones(queries, keys).tril().bool() if kind == "causal" else shown), -torch.inf)
    mask = {"padding": shown, "bool": shown, "added": added.to(dtype)}.get(kind)

    def reference(q, k, v):
        terms = (q @ k.mT / depth**0.5 + added).exp()
        return terms / terms.sum(-1, keepdim=True).clamp(min=1e-100) @ v

    inputs = [noise(2, queries, 3, depth).transpose(1, 2), noise(3, depth, keys, seed=1).mT, noise(2, 1, keys, width)]
    check(lambda *x: F.scaled_dot_product_attention(*x, mask, 0, kind == "causal"), reference, inputs, dtype, tolerance)


def test_attention_has_higher_derivatives():
    inputs = [noise(2, 5, 3, seed=seed) for seed in range(3)]
    attend = F.scaled_dot_product_attention
    check_gradients(lambda *x: [attend(*x, is_causal=True)], inputs, np.random.default_rng(0), order=2)


def test_attention_needs_memory_linear_in_the_length():
    code = """
import rtensor as torch
x = torch.ones(1, 12_000, 4, requires_grad=True)
torch.nn.functional.scaled_dot_product_attention(x, x, x, is_causal=True).sum().backward()
"""
    assert peak_bytes(code) < 12_000**2


@PRECISIONS
@pytest.mark.parametrize("shape", [(3, 5), (150, 37), (70, 2, 300)])
@pytest.mark.parametrize("parameters", [0, 1, 2])
def test_layer_and_rms_norm(dtype, tolerance, shape, parameters):
    def rms(x, weight=1, bias=0):
        return x / (x.square().mean(-1, keepdim=True) + 1e-5).sqrt() * weight + bias

    def layer(x, *affine):
        return rms(x - x.mean(-1, keepdim=True), *affine)

    inputs = [(noise(*shape) + 1000).float().double(), *(noise(shape[-1], seed=seed) for seed in range(parameters))]
    check(lambda x, *affine: F.layer_norm(x, shape[-1:], *affine), layer, inputs, dtype, 1000 * tolerance**1.2)
    check(lambda x, *weight: F.rms_norm(x, shape[-1:], *weight, eps=1e-5), rms, inputs[:2], dtype, tolerance)


@pytest.mark.parametrize(("factor", "eps"), [(2.0**700, 1e-5), (2.0**1020, 1e-5), (2.0**-700, 0)])
@pytest.mark.parametrize("norm", [F.layer_norm, F.rms_norm])
def test_norms_of_doubles_whose_squares_are_out_of_range(norm, factor, eps):
    x = noise(3, 37) + 2
    check(lambda x: norm(x * factor, [37], eps=eps), lambda x: norm(x, [37], eps=0), [x], torch.float64, 1e-13)


@pytest.mark.parametrize("value", [0.1, 1e9 / 7, 1e20 / 7, 1e308])
def test_layer_norm_of_a_constant_row_is_zero(value):
    for size in (100, 769, 5000):
        assert not F.layer_norm(torch.full((size,), value, dtype=torch.float64), [size]).any()


@pytest.mark.parametrize(
    ("batch", "inputs", "outputs", "height", "width", "padding"),
    [
        (1, 40, 21, 7, 7, 1),
        (1, 16, 16, 20, 70, 1),
        (9, 19, 50, 7, 9, 1),
        (2, 33, 200, 17, 18, 0),
        (3, 17, 16, 12, 13, (3, 2)),
    ],
)
def test_winograd_is_as_accurate_as_the_plain_sum(batch, inputs, outputs, height, width, padding):
    def convolve(*operands):
        return F.conv2d(*operands, padding=padding)

    operands = [noise(batch, inputs, height, width), noise(outputs, inputs, 3, 3, seed=1), noise(outputs, seed=2)]
    check(convolve, convolve, operands, torch.float32, 1e-6)


@pytest.mark.parametrize("extreme", [torch.inf, torch.nan, 3e38])
def test_winograd_keeps_extremes_to_their_own_windows(extreme):
    x, weight = torch.ones(1, 16, 24, 24), torch.full((16, 16, 3, 3), 0.25)
    x[0, 3, 7, 8:10] = extreme
    found, expected = (F.conv2d(x.to(dtype), weight.to(dtype)) for dtype in (torch.float32, torch.float64))
    torch.testing.assert_close(found, expected.float(), equal_nan=True)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.complex64])
@pytest.mark.parametrize(("m", "k", "n"), [(1, 200, 300), (7, 131, 70), (40, 1200, 9), (33, 64, 530)])
def test_products_of_any_layout_with_a_bias(dtype, m, k, n):
    """Small whole numbers make every sum exact, so that only the result is rounded."""

    def whole(*shape):
        parts = (noise(2, *shape, seed=len(shape) + shape[0]) * 2).round()
        return torch.complex(*parts) if dtype.is_complex else parts[0]

    bias = whole(n)
    for a in (whole(m, k), whole(k, m).t(), whole(m, k + 1)[:, 1:]):
        for b in (whole(k, n), whole(n, k).t(), whole(k, 2 * n)[:, ::2]):
            narrow = [torch.empty_strided(x.shape, x.stride(), dtype=dtype).copy_(x) for x in (bias, a, b)]
            assert torch.equal(torch.addmm(*narrow), (torch.einsum("mk,kn", a, b) + bias).to(dtype))


@pytest.mark.parametrize(("dtype", "scale"), [(torch.float32, 3e38), (torch.float32, 1e-30), (torch.float64, 1e300)])
@pytest.mark.parametrize("create_graph", [False, True])
@pytest.mark.parametrize(
    "normalise",
    [
        lambda x: F.layer_norm(x, (4,), eps=0),
        lambda x: F.rms_norm(x, (4,), eps=0),
        lambda x: F.group_norm(x[None], 1, eps=0)[0],
        lambda x: torch.native_batch_norm(x.T, None, None, None, None, True, 0.1, 0)[0].T,
    ],
)
def test_norms_do_not_depend_on_the_unit(dtype, scale, create_graph, normalise):
    def run(unit):
        x = (torch.tensor([[1, -1, -0.5, -1]], dtype=dtype) * unit).requires_grad_()
        y = normalise(x)
        return y, torch.autograd.grad(y[0, 2], x, create_graph=create_graph)[0] * unit

    torch.testing.assert_close(run(scale), run(1), rtol=1e-4, atol=1e-4)


def test_a_norm_that_overflows_still_normalises():
    x = torch.tensor([[3e38, -3e38, -3e38, -3e38], [3, 0, 4, 0]])
    torch.testing.assert_close(F.normalize(x), torch.tensor([[0.5, -0.5, -0.5, -0.5], [0.6, 0, 0.8, 0]]))
    torch.testing.assert_close(F.cosine_similarity(x, -x), -torch.ones(2))
    channels = torch.full((1, 3, 1), 1e20)
    torch.testing.assert_close(
        F.local_response_norm(channels, 2), F.local_response_norm(channels.double(), 2).float(), atol=0, rtol=1e-6
    )

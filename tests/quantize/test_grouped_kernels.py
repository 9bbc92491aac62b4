"""The kernels for quantized weights, against a decoder that follows docs/quantization.md."""

import struct

import numpy as np
import pytest

import rtensor as torch
from processes import output_of
from rtensor.nn import functional as F

LEVELS = np.array([-64, -52, -43, -35, -27, -20, -13, -7, 0, 7, 14, 21, 28, 37, 46, 57])
SHAPES = [(1, 1), (3, 5), (8, 32), (13, 45), (41, 96), (200, 420), (520, 800)]
EACH_BITS = pytest.mark.parametrize("bits", [4, 8])


def noise(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def decoded(stored):
    magic, version, bits, _, _, rows, cols = struct.unpack_from("<4s4B2I", stored)
    assert (magic, version) == (b"RTQW", 1)
    tiles = stored[16:].reshape(-(-rows // 8), -1)
    row_scales = (tiles[:, :16].copy().view("<u2").astype(np.uint32) << 16).view(np.float32)
    blocks = tiles[:, 16:].reshape(len(tiles), -(-cols // 32), 12 + 32 * bits)
    fields = np.unpackbits(blocks[..., :12], axis=-1, bitorder="little").reshape(*blocks.shape[:2], 8, 12)
    fields = fields @ (1 << np.arange(12))
    scales = (-1.0) ** (fields >> 11) * 2.0 ** ((fields >> 7 & 15) - 15) * (1 + (fields & 127) / 128)
    words = blocks[..., 12:].reshape(*blocks.shape[:2], bits, 8, 4).astype(int)
    levels = LEVELS[np.concatenate([words & 15, words >> 4], -1)] if bits == 4 else words[..., [0, 2, 1, 3]] - 128
    values = levels * scales[:, :, None, :, None] * row_scales[:, None, None, :, None]
    return values.transpose(0, 3, 1, 2, 4).reshape(8 * len(tiles), -1)[:rows, :cols]


def assert_is_product(result, x, values, bits, bias=0):
    """Each input is rounded by up to half a step of its group."""
    x, values = x.double(), values.double()
    tops = F.pad(x, (0, -x.shape[-1] % 32)).unflatten(-1, (-1, 32)).abs().amax(-1)
    slack = tops.repeat_interleave(32, -1)[..., : x.shape[-1]] * (0.5 / (2 ** (2 * bits - 1) - 1) + 1e-6)
    exact = x @ values.T + bias
    assert ((result - exact).abs() <= slack @ values.abs().T + exact.abs() * torch.finfo(result.dtype).eps).all()


@EACH_BITS
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_the_bytes_hold_the_values(shape, bits):
    weight = torch._to_grouped(noise(*shape), bits)
    expected = decoded(torch._grouped_bytes(weight).numpy()).astype(np.float32)
    assert np.array_equal(weight.to_dense().numpy(), expected)
    rows = torch.tensor([[shape[0] - 1, 0], [shape[0] // 2, 0]])
    assert np.array_equal(F.embedding(rows, weight).numpy(), expected[rows.numpy()])


@EACH_BITS
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_a_row_has_the_same_result_in_any_batch(shape, bits):
    weight, x, bias = torch._to_grouped(noise(*shape), bits), noise(150, shape[1], seed=1), noise(shape[0], seed=2)
    whole = F.linear(x, weight, bias)
    assert_is_product(whole, x, weight.to_dense(), bits, bias)
    for count in range(10):
        assert torch.equal(F.linear(x[:count], weight, bias), whole[:count])
    assert torch.equal(F.linear(x[7], weight, bias), whole[7])
    assert torch.equal(F.linear(x.T.contiguous().T.unflatten(0, (3, 50)), weight, bias), whole.view(3, 50, -1))


@EACH_BITS
def test_sums_of_the_greatest_codes_do_not_overflow(bits):
    for sign in (1, -1):
        values = torch.ones(8, 64).index_fill(1, torch.tensor([0, 32]), -1.0)
        weight, x = torch._to_grouped(values, bits), torch.full((9, 64), float(sign))
        for count in (1, 2, 9):
            assert_is_product(F.linear(x[:count], weight), x[:count], weight.to_dense(), bits)


@pytest.mark.parametrize(("bits", "steps"), [(4, 8), (8, 127)])
@pytest.mark.parametrize("scale", [1e-25, 1.0, 1e25])
def test_rounding_beats_even_steps_at_fewer_bits(bits, steps, scale):
    values = noise(64, 576) * noise(64, 1, seed=1).mul(3).exp() * scale
    groups = values.double().view(64, -1, 32)
    step = groups.gather(-1, groups.abs().argmax(-1, keepdim=True)) / -steps
    even = ((groups / step).round().clamp(-steps, steps - (bits == 4)) * step).view(64, -1)
    weight = torch._to_grouped(values, bits)
    errors = [((x.double() - values).norm(dim=1) / values.double().norm(dim=1)).mean() for x in (weight, even)]
    assert errors[0] < 0.95 * errors[1] and weight.nbytes * 8 / values.numel() < bits + 0.5


@EACH_BITS
def test_zeros_stay_and_small_groups_keep_their_digits(bits):
    values = noise(4, 96)
    values[0], values[1, ::2], values[2, :32], values[3, :32] = 0, 0, 0, values[3, :32] * 1e4
    rounded = torch._to_grouped(values, bits).to_dense()
    assert not rounded[values == 0].any()
    assert (rounded - values)[3, 32:].norm() < 2.0 ** (1 - bits) * values[3, 32:].norm()


@EACH_BITS
@pytest.mark.parametrize("count", [3, 20])
def test_an_input_that_is_not_finite_spoils_only_its_row(bits, count):
    weight, x = torch._to_grouped(noise(20, 70), bits), noise(count, 70)
    clean = F.linear(x, weight)
    x[0, 3], x[1, 69] = torch.nan, torch.inf
    result = F.linear(x, weight)
    assert not result[:2].isfinite().any() and torch.equal(result[2:], clean[2:])
    assert not F.linear(torch.zeros(count, 70), weight).any()


@EACH_BITS
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float64], ids=str)
def test_other_dtypes(dtype, bits):
    weight, x = torch._to_grouped(noise(70, 30).T.to(dtype), bits), noise(5, 70).to(dtype)
    result = F.linear(x, weight)
    assert result.dtype == weight.dtype == F.embedding(torch.tensor([1]), weight).dtype == dtype
    assert_is_product(result, x, weight.dequantize(), bits)


@EACH_BITS
def test_derivatives_are_those_of_the_rounded_weight(bits):
    weight = torch._to_grouped(noise(1100, 600), bits)
    x, bias, grad = noise(2, 3, 600).requires_grad_(), noise(1100).requires_grad_(), noise(2, 3, 1100).requires_grad_()

    def derivatives(weight):
        first = torch.autograd.grad(F.linear(x, weight, bias), (x, bias), grad, create_graph=True)
        tangent = torch.func.jvp(lambda x: F.linear(x, weight), (x.detach(),), (x.detach().flip(0),))[1]
        samples = torch.func.vmap(torch.func.grad(lambda x: F.linear(x, weight).sin().sum()))(x.detach() / 50)
        return *first, *torch.autograd.grad(first[0].square().sum() / 1e3, grad), tangent, samples

    torch.testing.assert_close(derivatives(weight), derivatives(weight.to_dense()), rtol=1e-4, atol=2e-3)


def test_float64_passes_gradcheck():
    weight, x = torch._to_grouped(noise(9, 35).double(), 4), noise(2, 35).double().requires_grad_()
    assert torch.autograd.gradcheck(lambda x: F.linear(x, weight), x, check_forward_ad=True)


def test_levels_and_thread_counts_agree():
    code = """
import rtensor as torch
torch.manual_seed(0)
values, x = torch.rand(301, 420) - 0.5, torch.rand(9, 420) - 0.5
for bits in (4, 8):
    weight = torch._to_grouped(values, bits)
    print(hash(tuple(torch._grouped_bytes(weight).tolist())) % 2**20, weight.to_dense().double().sum().item())
    print(*(y for n in (1, 2, 3, 9) for y in torch.nn.functional.linear(x[:n], weight).flatten().tolist()))
"""
    best = output_of(code, OMP_NUM_THREADS="1")
    assert output_of(code, OMP_NUM_THREADS="5") == best
    numbers = [np.array(text.split(), float) for text in (best, output_of(code, RTENSOR_SIMD="baseline"))]
    np.testing.assert_allclose(*numbers, rtol=0, atol=1e-5)


def test_weights_that_were_read_in_rounds_may_be_freed():
    weights, x = [torch._to_grouped(noise(8, 8).repeat(256, 256), 8) for _ in range(6)], noise(1, 2048)
    expected = F.linear(x, weights[0])
    while weights:
        assert all(torch.equal(F.linear(x, weight), expected) for weight in weights * 3)
        weights.pop()
        torch._C._release_caches()

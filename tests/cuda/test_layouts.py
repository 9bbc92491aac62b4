"""Sparse and quantized tensors on a GPU, against the CPU."""

import pytest

import rtensor as torch
from rtensor.testing import assert_close


@pytest.mark.parametrize("layout", [torch.sparse_coo, torch.sparse_csr], ids=str)
@pytest.mark.parametrize("dtype", [torch.int64, torch.float32, torch.complex128])
def test_sparse_operators(layout, dtype):
    def work(places, values, dense):
        x = torch.sparse_coo_tensor(places, values, (90, 70)).to_sparse(layout=layout)
        results = [x, x @ dense, x @ x.t(), x + x * x, x.sum(0)]
        assert {result.device for result in results} == {dense.device}
        return [result.to_dense().cpu() for result in results]

    torch.manual_seed(0)
    inputs = torch.randint(70, (2, 900)), torch.randint(9, (900,)).to(dtype), torch.randint(9, (70, 37)).to(dtype)
    assert_close(work(*[x.cuda() for x in inputs]), work(*inputs), rtol=0, atol=0)


def test_quantizing():
    x = torch.linspace(-20, 20, 999)
    found, expected = (torch.quantize_per_tensor(t, 0.1, 3, torch.qint8) for t in (x.cuda(), x))
    assert found.is_cuda and torch.equal(found.dequantize().cpu(), expected.dequantize())


def test_quantizing_per_channel():
    def work(x, scales, zero_points):
        faked = torch.fake_quantize_per_channel_affine(x.requires_grad_(), scales, zero_points.int(), 0, -128, 127)
        quantized = torch.quantize_per_channel(x.detach(), scales, zero_points, 0, torch.qint8)
        return [faked.detach(), *torch.autograd.grad(faked.sum(), x), quantized.dequantize()]

    operands = torch.linspace(-20, 20, 999).view(3, -1), torch.tensor([0.1, 0.01, 0.3]), torch.tensor([3, 0, -7])
    for found, expected in zip(work(*(x.cuda() for x in operands)), work(*operands), strict=True):
        assert found.is_cuda and torch.equal(found.cpu(), expected)

"""`equal` on tensors that are compared in blocks, or in words."""

import pytest

import rtensor as torch


@pytest.mark.parametrize("dtype", [torch.float32, torch.uint8, torch.int16], ids=str)
@pytest.mark.parametrize("shape", [(200_000,), (2, 301, 303), (8, 30_000)], ids=str)
def test_a_difference_anywhere_is_found(dtype, shape):
    x = torch.ones(shape, dtype=dtype)
    assert torch.equal(x, x.clone()) and torch.equal(x, x.double())
    for position in 0, 4095, 4096, 70_000, -1:
        y = x.clone()
        y.view(-1)[position] = 0
        assert not torch.equal(x, y) and not torch.equal(x.transpose(0, -1), y.transpose(0, -1))

"""Operands that are constant along rows, which the kernels read without spreading them."""

import pytest

import rtensor as torch


@pytest.mark.parametrize("shape", [(3, 31), (3, 32), (70, 2051), (9, 16_400), (5, 40, 700)], ids=str)
@pytest.mark.parametrize("name", ["mul", "div", "atan2", "lt", "addcmul", "lerp"])
def test_a_column_gives_the_bits_of_its_copies(name, shape):
    x, column = torch.randn(shape), torch.rand(*shape[:-1], 1)
    count = 2 if name in ("addcmul", "lerp") else 1
    expected = getattr(x, name)(*[column.expand(shape).contiguous()] * count)
    assert torch.equal(getattr(x, name)(*[column] * count), expected)
    assert torch.equal(getattr(x.mT.contiguous().mT, name)(*[column] * count), expected)
    assert torch.equal(getattr(x.clone(), f"{name}_")(*[column] * count), expected.float())

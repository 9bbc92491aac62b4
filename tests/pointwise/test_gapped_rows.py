"""Small calls on one tensor whose rows have gaps, which need no plan."""

import itertools

import numpy as np
import pytest

import rtensor as torch


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.int64], ids=str)
@pytest.mark.parametrize("shape", [(3, 8), (1, 5, 1, 8), (2, 3, 8), (2, 1, 3, 8)], ids=str)
def test_values_and_strides(shape, dtype):
    whole = torch.arange(np.prod(shape)).view(shape).to(dtype)
    for order in itertools.permutations(range(len(shape))):
        for x in (whole[..., 3:].permute(order), whole[..., 1:, 2:6].permute(order), whole[..., 1::2].permute(order)):
            assert np.array_equal((-x).numpy(), -x.numpy()) and np.array_equal((2 - x).numpy(), 2 - x.numpy())
            assert (-x).stride() == (-torch.empty_strided(x.shape, x.stride(), device="meta")).stride()

"""Joining small parts, which are copied as rows with no plan."""

import itertools

import numpy as np
import pytest

import rtensor as torch

CUTS = [
    lambda x: x[:2, :3, :4],
    lambda x: x[2:4, :3, :4].clone(),
    lambda x: x[::2][:2, :, 1:5][:, :3],
    lambda x: x[:2, :3, ::2][..., :4],
    lambda x: x[:3, :2, :4].clone().transpose(0, 1),
    lambda x: x[:1, :1, :4].expand(2, 3, 4),
    lambda x: x[:2, :3].clone()[..., 3:7],
]


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32, torch.complex128], ids=str)
@pytest.mark.parametrize(("ours", "reference", "dims"), [(torch.cat, np.concatenate, 3), (torch.stack, np.stack, 4)])
def test_parts_of_any_strides(ours, reference, dims, dtype):
    whole = torch.arange(4 * 5 * 8).view(4, 5, 8).to(dtype)
    for first, second, dim, height in itertools.product(CUTS, CUTS, range(dims), (0, 1, 2)):
        parts = [first(whole)[:height], second(whole)[:height], first(whole)[:height]]
        assert np.array_equal(ours(parts, dim).numpy(), reference([part.numpy() for part in parts], dim))

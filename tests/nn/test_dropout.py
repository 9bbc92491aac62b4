"""The masks of dropout, whose draws have a byte each unless that leaves them undecided."""

import pytest

import rtensor as torch
from rtensor.nn import functional as F


@pytest.mark.parametrize("p", [1e-4, 0.003, 0.1, 0.5, 0.999, 1.0])
def test_the_share_that_is_dropped_is_not_rounded_to_a_byte(p):
    torch.manual_seed(0)
    count = 2_000_003
    dropped = F.dropout(torch.ones(count), p) == 0
    for found, chance in [(dropped, p), (dropped[1:] & dropped[:-1], p * p)]:
        assert abs(found.sum().item() - len(found) * chance) <= 6 * (count * chance * (1 - chance)) ** 0.5

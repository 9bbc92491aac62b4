"""Runs of plain arithmetic are one loop, with the eager bits."""

import operator
import random

import pytest

import rtensor as torch

BINARY = [operator.add, operator.sub, operator.mul, operator.truediv]
IN_PLACE = [operator.iadd, operator.isub, operator.imul, operator.itruediv]


def program(seed, dtype):
    rng = random.Random(seed)
    rows, width = rng.choice([(1, 70_001), (3, 1030), (40, 131), (70, 64), (900, 5), (9, 515)])
    wide = torch.rand(rows, width + 3, dtype=dtype, generator=torch.Generator().manual_seed(seed)) + 0.5
    values, fixed = [wide[:, :width].clone(), wide[:, 3:] * 2], [wide[:, 1:-2], wide[0, 3:], wide[:, :1], 0.3, 2]
    for _ in range(rng.randrange(2, 40)):
        x, y = rng.choice(values[-3:]), rng.choice(rng.choice([values, fixed]))
        match rng.randrange(12):
            case 0:
                values.append(x ** rng.choice([2, 3]))
            case 1:
                values.append(x.sin())
            case 2:
                rng.choice(IN_PLACE)(x, y)
            case _:
                values.append(rng.choice(BINARY)(*rng.sample([x, y], 2)))
    return [values[-1], *rng.sample(values, rng.randrange(3))]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("seed", range(150))
def test_random_formulas(seed, dtype, queue_everything):
    found = torch.compile(program)(seed, dtype)
    torch.testing.assert_close(found, program(seed, dtype), rtol=0, atol=0, equal_nan=True)

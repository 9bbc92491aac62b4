"""Random programs with views, writes, aliases, random numbers, exceptions and threads, against their eager runs."""

import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

import rtensor as torch
from rtensor.testing import assert_close

pytestmark = pytest.mark.filterwarnings("ignore:the degrees of freedom")

SHAPES = [(130, 260), (4, 90, 100), (12_000, 3), (3, 17_000), (2, 5, 33, 101), (40_001,), (3, 70, 70, 3), (190, 190)]
DTYPES = [torch.float32, torch.float32, torch.float64, torch.bfloat16, torch.float16, torch.int64, torch.uint8]
UNARY = ["neg", "abs", "square", "sin", "sigmoid", "relu", "tanh", "floor", "clone", "contiguous"]
BINARY = ["add", "sub", "mul", "maximum", "gt"]


class Program:
    """Runs as it is drawn. Its choices depend on shapes and dtypes alone, so both runs make the same ones."""

    def __init__(self, seed, shape, worker):
        self.rng, self.worker, self.seen, self.arrays = random.Random(seed), worker, [], []
        torch.manual_seed(seed)
        self.pool = [(torch.rand(shape) * 4).to(self.rng.choice(DTYPES)) for _ in range(3)]

    def pick(self):
        return self.pool[-1] if self.rng.random() < 0.5 else self.rng.choice(self.pool)

    def view(self, x):
        rng, dim = self.rng, self.rng.randrange(x.dim() or 1)
        return rng.choice(
            [
                lambda: x.transpose(0, dim),
                lambda: x.narrow(dim, rng.randrange(2), x.size(dim) - 1),
                lambda: x.narrow(dim, x.size(dim) - 1, 1),
                lambda: x.reshape(-1),
                lambda: x.reshape(x.shape[::-1]),
                lambda: x[..., ::2],
                lambda: x.narrow(dim, 0, 1).expand_as(x),
                x.detach,
            ]
        )()

    def partner(self, x):
        """A number, or a tensor that broadcasts to `x`."""
        alike = [y for y in self.pool if y.shape == x.shape] or [x]
        other = self.rng.choice(alike)
        for dim in range(x.dim()):
            other = other.narrow(dim, x.size(dim) - 1, 1) if self.rng.random() < 0.15 else other
        return other if self.rng.random() < 0.8 else self.rng.choice([2, 0.5, -3])

    def reduction(self, x):
        dims = tuple(range(self.rng.randrange(x.dim()), x.dim())) if self.rng.random() < 0.8 else (0,)
        reduced = self.rng.choice([x.amax, x.sum, x.sum, x.mean, x.var])(dims, keepdim=True)
        return self.rng.choice([lambda: reduced, lambda: x - reduced * 2, lambda: (reduced * 2).sum()])()

    def step(self):
        rng, x = self.rng, self.pick()
        return rng.choice(
            [
                *[lambda: getattr(x, rng.choice(UNARY))()] * 5,
                *[lambda: getattr(x, rng.choice(BINARY))(self.partner(x))] * 7,
                *[lambda: getattr(x, rng.choice(["add_", "mul_", "copy_"]))(self.partner(x))] * 3,
                *[lambda: self.view(x), lambda: self.reduction(x)] * 2,
                lambda: self.view(x).mul_(2),
                lambda: 1 - x,
                lambda: x.to(rng.choice(DTYPES[:5])),
                lambda: torch.where(x > 1, x, self.partner(x)),
                lambda: x.softmax(rng.choice([-1, -1, 0])),
                lambda: torch.add(x, x, out=rng.choice([y for y in self.pool if y.shape == x.shape])),
                lambda: x + torch.rand(x.shape),
                lambda: x.fill_(3),
                lambda: x[torch.tensor([rng.choice([0, 10**6])])],
                lambda: self.seen.append(x[(0,) * x.dim()].clone()),
                lambda: self.seen.append(torch.tensor(x.flatten()[-1].item())),
                lambda: self.arrays.append(x.numpy()) if rng.random() < 0.3 else None,
                lambda: self.arrays.pop().fill(2),
                lambda: self.worker.submit(x.mul_, 2).result(),
                lambda: self.worker.submit(torch.compile(lambda: x * 2 + 1)).result(),
            ]
        )()

    def run(self, steps):
        for _ in range(steps):
            with suppress(RuntimeError, IndexError, TypeError, ValueError):
                if (result := self.step()) is not None:
                    self.pool.append(result)
            while len(self.pool) > 4:
                del self.pool[self.rng.choice([0, -2, -2])]
        raise KeyError


def outcome(seed, shape, wrap):
    with ThreadPoolExecutor(1) as worker:
        program = Program(seed, shape, worker)
        with pytest.raises(KeyError):
            wrap(program.run)(40)
    return program.pool + program.seen + [torch.rand(1)]


def check(seed, shape):
    found, expected = outcome(seed, shape, torch.compile), outcome(seed, shape, lambda run: run)
    assert_close(found, expected, rtol=0, atol=0, equal_nan=True, check_stride=True, msg=lambda why: f"{seed}: {why}")


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_large_programs(shape):
    for seed in range(40):
        check(seed, shape)


@pytest.mark.parametrize("shape", [(3, 4), (2, 3, 40), (5,), (300, 2)], ids=str)
def test_small_programs(shape, queue_everything):
    for seed in range(150):
        check(seed, shape)

"""Launches that are held back go as one, and give the bits that they give one by one."""

import random

import pytest

import rtensor as torch
from rtensor import nn
from rtensor.testing import assert_close


def parameters(count):
    generator = torch.Generator().manual_seed(0)
    made = [nn.Parameter(torch.randn(600 + 400 * (at % 5), generator=generator).cuda()) for at in range(count)]
    for parameter in made:
        parameter.grad = parameter.detach().cos()
    return made


@pytest.mark.parametrize("name", ["AdamW", "SGD", "RMSprop"])
def test_merged_steps_of_an_optimiser(name, emulator_if_any):
    together, apart = parameters(70), parameters(70)
    optimisers = [getattr(torch.optim, name)(group, 0.1) for group in (together, *([own] for own in apart))]
    for optimiser in optimisers * 2:
        optimiser.step()
    assert_close(together, apart, rtol=0, atol=0)
    if emulator_if_any:
        emulator_if_any.counts()
        optimisers[0].step()
        assert emulator_if_any.counts().launches <= 2


def test_merged_clipping(emulator_if_any):
    made = parameters(40)
    grads = torch.cat([parameter.grad for parameter in made]).cpu()
    if emulator_if_any:
        emulator_if_any.counts()
    norm = nn.utils.clip_grad_norm_(made, 1)
    assert not emulator_if_any or emulator_if_any.counts().launches <= 14
    assert_close([norm.cpu(), torch.cat([own.grad for own in made]).cpu()], [grads.norm(), grads / grads.norm()])


STEPS = [
    lambda a, b: a + b,
    lambda a, b: a.mul_(0.5).add_(b),
    lambda a, b: torch.cat([a[300:], b[:300]]),
    lambda a, b: a[:300].copy_(b[300:].clone()).repeat(2),
    lambda a, b: a - b.mean(),
    lambda a, b: a.index_copy_(0, torch.arange(3, device="cuda"), b[5:8].clone()),
    lambda a, b: (a.view(6, 100) @ b.view(100, 6)).flatten().repeat(17)[:600].sin(),
]


@pytest.mark.parametrize("seed", range(6))
def test_merged_programs_keep_their_order(seed):
    def run():
        rng, xs = random.Random(seed), [torch.arange(600.0, device="cuda").add_(at).cos() for at in range(5)]
        for _ in range(25):
            xs[rng.randrange(5)] = rng.choice(STEPS)(
                *(x if rng.random() < 0.8 else x.clone() for x in rng.sample(xs, 2))
            )
        return xs

    assert_close(torch.compile(run)(), run(), rtol=0, atol=0)


def test_launches_are_sent_before_memory_is_shown_to_another_library(emulator):
    @torch.compile
    def run(x):
        y = torch.cat([x, x])
        assert emulator.counts().launches == 0
        y.data_ptr()
        assert emulator.counts().launches == 1

    x = torch.ones(5, device="cuda")
    emulator.counts()
    run(x)

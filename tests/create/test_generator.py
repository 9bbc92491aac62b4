"""Generator states and seeded draws, against Python's own Mersenne Twister."""

import math
import pickle
import random
import struct

import pytest

import rtensor as torch
from rtensor.nn import functional as F

SEED = 2**40 + 11


def twister(skipped=0):
    words = [SEED % 2**32]
    for index in range(1, 624):
        words.append((1812433253 * (words[-1] ^ words[-1] >> 30) + index) % 2**32)
    source = random.Random()
    source.setstate((3, (*words, 624), None))
    source.getrandbits(32 * skipped)
    return source


def uniform(source):
    return (source.getrandbits(32) << 32 | source.getrandbits(32)) % 2**53 / 2**53


def as_tensor(state):
    return torch.tensor(list(state), dtype=torch.uint8)


def state_of(source, spare=None):
    *words, position = source.getstate()[1]
    return struct.pack("<QiiQ624Q8xd8xi12x", SEED, 625 - position, 1, position, *words, spare or 0, spare is not None)


def earlier_state_of(source, spare=None):
    *words, position = source.getstate()[1]
    return struct.pack("<QQd624I", SEED, position, math.nan if spare is None else spare, *words)


@pytest.mark.parametrize("pack", [state_of, earlier_state_of])
@pytest.mark.parametrize("skipped", [0, 1, 623, 624, 625, 2000])
@pytest.mark.parametrize("spare", [None, 0.0, -1.25])
def test_a_state_continues_its_stream(pack, skipped, spare):
    source = twister(skipped)
    generator = pickle.loads(pickle.dumps(torch.Generator().set_state(as_tensor(pack(source, spare)))))
    assert generator.initial_seed() == SEED
    assert not skipped or bytes(generator.get_state().tolist()) == state_of(source, spare)
    assert spare is None or torch.randn((), generator=generator) == spare
    assert torch.rand(400, generator=generator, dtype=torch.float64).tolist() == [uniform(source) for _ in range(400)]


@pytest.mark.parametrize(
    ("offset", "damage"),
    [
        (8, struct.pack("<i", 0)),
        (8, struct.pack("<i", 625)),
        (8, struct.pack("<i", -1)),
        (12, bytes(4)),
        (16, struct.pack("<Q", 700)),
        (24, bytes(8 * 624)),
        (5024, struct.pack("<d", math.nan)),
        (5056, b"\0"),
    ],
)
def test_a_damaged_state_changes_nothing(offset, damage):
    state, generator = bytearray(state_of(twister(5), 1.0)), torch.Generator().manual_seed(1)
    state[offset : offset + len(damage)] = damage
    with pytest.raises(RuntimeError, match="set_state: expected a state"):
        generator.set_state(as_tensor(state))
    assert generator.get_state().equal(torch.Generator().manual_seed(1).get_state())


def poisson(source, rate):
    count, product = 0, uniform(source) if rate else 0
    while product > math.exp(-rate):
        count, product = count + 1, product * uniform(source)
    return count


@pytest.mark.parametrize(
    ("draw", "one"),
    [
        (lambda x: x.geometric_(0.2), lambda source, x: math.ceil(math.log(uniform(source), 0.8))),
        (lambda x: x.bernoulli_(0.4), lambda source, x: float(uniform(source) < 0.4)),
        (lambda x: x.int().random_(), lambda source, x: source.getrandbits(32) % 2**31),
        (lambda x: torch.poisson(x.abs()), lambda source, x: poisson(source, abs(x))),
        (lambda x: F.rrelu(x, 0, 1, training=True), lambda source, x: x if x > 0 else x * uniform(source)),
    ],
)
def test_elements_take_their_draws_in_order(draw, one):
    source, inputs = twister(), [2.0, -1.0, 0.0, -9.5, 0.25, -3.0]
    torch.manual_seed(SEED)
    assert draw(torch.tensor(inputs)).tolist() == pytest.approx([one(source, x) for x in inputs])
    assert torch.rand((), dtype=torch.float64).item() == uniform(source)


@pytest.mark.parametrize("bounds", [(5,), (2, 5)])
def test_random_integers_take_a_memory_format(bounds):
    x = torch.empty(2, 3, 4, 5)
    assert torch.randint_like(x, *bounds, memory_format=torch.channels_last).stride() == (60, 1, 15, 3)
    assert torch.randint_like(x.mT, *bounds, memory_format=torch.preserve_format).stride() == x.mT.stride()

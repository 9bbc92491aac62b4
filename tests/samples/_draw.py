"""Draws an operator's arguments. Hypothesis chooses shapes and options; a seed then fills tensors of any dtype."""

import math
from dataclasses import dataclass

import numpy as np
from hypothesis import strategies as st

import rtensor as torch
from arrays import BOOL, COMPLEX, EXACT, FLOAT, NUMPY, rounded

SIZES = (3, 2, 1, 4, 5)
LONG_SIZE = 37  # a few vectors and a tail
SPECIAL_FLOATS = (0.0, -0.0, 1.0, -1.0, math.inf, -math.inf, math.nan)


@dataclass(frozen=True)
class Domain:
    """Where values lie. A `signed` domain also holds their negatives."""

    low: float
    high: float
    signed: bool = False

    def fill(self, rng, shape, dtype):
        if dtype in EXACT:
            least, most = (0, 1) if dtype in BOOL else (np.iinfo(NUMPY[dtype]).min, np.iinfo(NUMPY[dtype]).max)
            low = min(max(math.ceil(self.low), least), most)
            values = rng.integers(low, max(low, min(math.floor(self.high), most)), shape, endpoint=True)
        else:
            values = rng.uniform(self.low, self.high, shape)
        if self.signed and dtype.is_signed:
            values = np.where(rng.random(shape) < 0.5, values, -values)
        return values + 1j * rng.uniform(-1, 1, shape) if dtype in COMPLEX else values


ANY = Domain(-4, 4)
POSITIVE = Domain(0.25, 4)
NONZERO = Domain(0.5, 4, signed=True)
NEAR_ONE = Domain(0.8, 1.2, signed=True)
UNIT = Domain(-0.9, 0.9)
PROBABILITY = Domain(0.05, 0.95)


@dataclass(frozen=True)
class Input:
    """A tensor of the dtype under test. Any other tensor argument is drawn as a NumPy array."""

    shape: tuple[int, ...]
    domain: Domain

    @property
    def ndim(self):
        return len(self.shape)

    def fill(self, rng, dtype, special):
        """`special` mixes in zeros, infinities and NaN, or an integer dtype's limits where the domain is `ANY`."""
        values = rounded(self.domain.fill(rng, self.shape, dtype), dtype)
        if special and (dtype in FLOAT or (dtype in EXACT and dtype not in BOOL and self.domain == ANY)):
            choices = SPECIAL_FLOATS if dtype in FLOAT else (np.iinfo(values.dtype).min, np.iinfo(values.dtype).max)
            values = np.where(
                rng.random(self.shape) < 0.4, rng.choice(np.array(choices, values.dtype), self.shape), values
            )
        return values


class _Tested:
    def __repr__(self):
        return "TESTED"


TESTED = _Tested()
"""Stands for the dtype under test. As the keyword `dtype` it sets the result's, and is kept from the reference."""


class Draw:
    """What an input strategy receives. With `empty`, shapes have a dimension of size 0 wherever that is allowed."""

    def __init__(self, draw, empty):
        self._draw, self.empty = draw, empty
        self.seed = self.integer(0, 255)
        self.rng = np.random.default_rng(self.seed)

    def integer(self, low, high):
        return self._draw(st.integers(low, high))

    def choice(self, *options):
        return options[self.integer(0, len(options) - 1)]

    def flag(self):
        return self.choice(False, True)

    def options(self, **choices):
        """Keyword arguments: each is left out, or is one of its choices."""
        picks = {name: self.integer(0, len(values)) for name, values in choices.items()}
        return {name: choices[name][pick - 1] for name, pick in picks.items() if pick}

    def grown(self, size):
        """A size that the benchmarks may multiply, as they do those of `size` and `shape`."""
        return size

    def size(self):
        return self.choice(0, 0, 2) if self.empty else self.choice(*SIZES)

    def shape(self, least=0, most=3):
        ranks = [rank for rank in (2, 1, 3, 0, 4) if least <= rank <= most and (rank or not self.empty or not most)]
        sizes = [self.choice(*SIZES) for _ in range(self.choice(*ranks))]
        if sizes and (self.empty or (len(sizes) < 3 and self.integer(0, 3) == 3)):
            sizes[self.integer(0, len(sizes) - 1)] = 0 if self.empty else LONG_SIZE
        return tuple(sizes)

    def tensor(self, least=0, most=3, domain=ANY):
        """A tensor with `least` to `most` dimensions."""
        return Input(self.shape(least, most), domain)

    def sized(self, *sizes, domain=ANY):
        return Input(sizes, domain)

    def narrower(self, shape):
        """A shape that broadcasts to `shape`."""
        if not self.flag():
            return shape
        return tuple(self.choice(size, 1) for size in shape[self.integer(0, len(shape)) :])

    def under(self, x, domain=ANY):
        """A tensor that broadcasts to the shape of `x`."""
        return Input(self.narrower(x.shape), domain)

    def dim(self, x, extra=0):
        """A dimension of `x`, or of a tensor with `extra` more, counted from either end."""
        rank = max(x.ndim + extra, 1)
        return self.integer(0, rank - 1) - self.choice(0, rank)

    def dims(self, x, count=None):
        """Distinct dimensions of `x` in any order."""
        remaining = list(range(x.ndim))
        count = self.integer(1, x.ndim) if count is None else count
        return [remaining.pop(self.integer(0, len(remaining) - 1)) - self.choice(0, x.ndim) for _ in range(count)]

    def lanes(self, least=1, most=3, domain=ANY):
        """A tensor, and one of its dimensions that is never empty."""
        x = self.tensor(least, most, domain)
        dim = self.dim(x)
        return Input(resized(x.shape, dim, x.shape[dim] or 2), domain), dim

    def indices(self, count, *shape, negative=False):
        return self.rng.integers(-count if negative else 0, max(count, 1), shape)

    def distinct_indices(self, count):
        return self.rng.permutation(count)[: self.size()]

    def mask(self, shape):
        return np.asarray(self.rng.random(shape) < 0.5)

    def dtype(self):
        return self.choice(torch.float32, torch.float64)


def resized(shape, dim, size):
    sizes = list(shape)
    sizes[dim] = size
    return tuple(sizes)


def tensors(*domains, least=0, most=3, **choices):
    """A strategy for tensors that broadcast together, one from each domain, and for optional keywords."""

    def strategy(d):
        first = d.tensor(least, most, domains[0] if domains else ANY)
        shapes = [first.shape, *(d.narrower(first.shape) for _ in domains[1:])]
        if len(shapes) > 1 and not least and d.integer(0, 3) == 3:
            shapes.reverse()
        return *map(Input, shapes, domains or [ANY]), d.options(**choices)

    return strategy


def with_number(*numbers, domain=ANY, **choices):
    """A strategy for a tensor and one of `numbers`."""
    return lambda d: (d.tensor(domain=domain), d.choice(*numbers), d.options(**choices))


def with_dim(domain=ANY, least=1, **choices):
    return lambda d: (x := d.tensor(least, domain=domain), d.dim(x), d.options(**choices))


def with_dims(domain=ANY, **choices):
    return lambda d: (x := d.tensor(1, domain=domain), d.dims(x), d.options(**choices))


def masking(d):
    return (x := d.tensor()), d.mask(d.narrower(x.shape))

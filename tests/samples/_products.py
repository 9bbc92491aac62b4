"""Draws the factors of matrix products."""

from arrays import NUMERIC

from ._draw import Domain
from ._sample import Sample

# Sizes on both sides of the kernels' tiles.
SIZES = (3, 1, 2, 7, 19, 37)
SMALL = Domain(-1, 1)
# Each term of an inner sum adds a rounding.
SLACK = 8


def factors(*patterns, **choices):
    """A strategy for tensors with a size for each letter of their patterns."""

    def strategy(d):
        sizes = {letter: d.size() if d.empty or letter == "b" else d.grown(d.choice(*SIZES)) for letter in "bmnk"} | {
            "1": 1
        }
        operands = [d.sized(*map(sizes.get, pattern), domain=SMALL) for pattern in d.choice(*patterns).split(",")]
        return *operands, d.options(**choices)

    return strategy


def product(name, patterns, reference, **choices):
    return Sample(name, factors(*patterns.split(), **choices), reference, NUMERIC, slack=SLACK)

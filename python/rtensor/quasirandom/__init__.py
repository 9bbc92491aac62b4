"""Sequences of points that fill a cube more evenly than random ones."""

from __future__ import annotations

import functools
import operator
from pathlib import Path
from typing import Self

import rtensor
from rtensor import Tensor

__all__ = ["SobolEngine"]

_BITS = 30
# Joe and Kuo's table, under the terms in LICENSE beside it. scripts/pack_sobol_table.py describes a record.
_TABLE, _RECORD = Path(__file__).with_name("directions.bin"), 24


@functools.cache
def _directions(record: bytes) -> tuple[int, ...]:
    """One dimension's direction numbers, as fractions of `2**_BITS`."""
    packed, polynomial = divmod(int.from_bytes(record, "little"), 1 << 19)
    degree = polynomial.bit_length() - 1
    numbers = [(packed >> (k * (k + 1) // 2)) % (2 << k) for k in range(degree)] or [1] * _BITS
    while len(numbers) < _BITS:
        terms = (numbers[-back] << back for back in range(1, degree + 1) if polynomial >> (degree - back) & 1)
        numbers.append(functools.reduce(operator.xor, terms, numbers[-degree]))
    return tuple(number << (_BITS - 1 - k) for k, number in enumerate(numbers))


class SobolEngine:
    """The Sobol sequence in `[0, 1) ** dimension`, on Joe and Kuo's direction numbers. Its points are on the CPU.

    Args:
        dimension: From 1 to 21,201.
        scramble: Randomise the digits by a triangular matrix and a shift, which keeps the points as even.
        seed: For the scrambling. Without one, that uses the default generator.
    """

    MAXBIT = _BITS
    MAXDIM = 21201

    def __init__(self, dimension: int, scramble: bool = False, seed: int | None = None) -> None:
        if not 1 <= operator.index(dimension) <= self.MAXDIM:
            raise ValueError(f"SobolEngine: expected a dimension from 1 to {self.MAXDIM}, got {dimension}")
        self.dimension, self.scramble, self.seed = dimension, scramble, seed
        with _TABLE.open("rb") as table:
            self.sobolstate = rtensor.tensor([_directions(table.read(_RECORD)) for _ in range(dimension)], device="cpu")
        self.shift = self.sobolstate.new_zeros(dimension)
        self.num_generated = 0
        if scramble:
            self._scramble(None if seed is None else rtensor.Generator().manual_seed(seed))

    def _scramble(self, generator: rtensor.Generator | None) -> None:
        places = rtensor.arange(_BITS, device="cpu")
        shift = rtensor.randint(2, (self.dimension, _BITS), generator=generator, device="cpu")
        self.shift = (shift << places).sum(-1)
        matrices = rtensor.randint(2, (self.dimension, _BITS, _BITS), generator=generator, device="cpu").tril()
        matrices.diagonal(0, 1, 2).fill_(1)
        places = places.flip(0)  # a digit is changed only by those of more weight
        digits = (self.sobolstate.unsqueeze(-1) >> places) & 1
        self.sobolstate = (((digits @ matrices.mT) & 1) << places).sum(-1)

    def _position_after(self, operation: str, n: int) -> int:
        left = 2**_BITS - self.num_generated
        if not 0 <= operator.index(n) <= left:
            raise ValueError(f"SobolEngine.{operation}: expected from 0 to {left} points, got {n}")
        return self.num_generated + operator.index(n)

    def draw(self, n: int = 1, out: Tensor | None = None, dtype: rtensor.dtype | None = None) -> Tensor:
        """The next `n` points, one in each row."""
        end, dtype = self._position_after("draw", n), dtype or rtensor.get_default_dtype()
        if not dtype.is_floating_point:
            raise TypeError(f"SobolEngine.draw: expected a floating dtype, got {dtype}")
        positions = rtensor.arange(self.num_generated, end, device="cpu").unsqueeze(1)
        codes, points = positions ^ (positions >> 1), self.shift.repeat(n, 1)
        for bit in range(max(end - 1, 0).bit_length()):
            points ^= ((codes >> bit) & 1) * self.sobolstate[:, bit]
        result: Tensor = (points.double() / 2**_BITS).clamp_(max=1 - rtensor.finfo(dtype).eps / 2).to(dtype)
        if out is not None:
            result = out.resize_(result.shape).copy_(result)
        self.num_generated = end
        return result

    def draw_base2(self, m: int, out: Tensor | None = None, dtype: rtensor.dtype | None = None) -> Tensor:
        """The next `2**m` points, which must bring the number drawn to a power of 2, where they are most even."""
        if (total := self._position_after("draw_base2", 2**m)).bit_count() != 1:
            raise ValueError(f"SobolEngine.draw_base2: expected a power of 2 as the total of points, got {total}")
        return self.draw(2**m, out, dtype)

    def reset(self) -> Self:
        """Go back to the first point."""
        self.num_generated = 0
        return self

    def fast_forward(self, n: int) -> Self:
        """Skip `n` points."""
        self.num_generated = self._position_after("fast_forward", n)
        return self

    def __repr__(self) -> str:
        scramble, seed = ", scramble=True" * bool(self.scramble), "" if self.seed is None else f", seed={self.seed}"
        return f"{type(self).__name__}(dimension={self.dimension}{scramble}{seed})"

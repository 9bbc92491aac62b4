"""The types and domains of parameters, and their conversion to tensors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from numbers import Real
from typing import NamedTuple

import rtensor
from rtensor import Tensor

Shape = Sequence[int]
Value = Tensor | float


class Domain(NamedTuple):
    description: str
    holds: Callable[[Tensor], Tensor]


REAL = Domain("real numbers", lambda x: x == x)
POSITIVE = Domain("positive numbers", lambda x: x > 0)
NOT_NEGATIVE = Domain("numbers of at least 0", lambda x: x >= 0)
UNIT = Domain("numbers in [0, 1]", lambda x: (x >= 0) & (x <= 1))
BINARY = Domain("0 or 1", lambda x: (x == 0) | (x == 1))
COUNTS = Domain("whole numbers of at least 0", lambda x: (x >= 0) & (x % 1 == 0 if x.is_floating_point() else True))
SIMPLEX = Domain(
    "shares that add up to 1",
    lambda x: (x >= 0).all(-1) & ((x.sum(-1) - 1).abs() <= max(1e-6, 2 * rtensor.finfo(x.dtype).eps)),
)


def broadcast(*values: Value) -> Sequence[Tensor]:
    """Numbers take the dtype and device of the first tensor."""
    if not all(isinstance(value, Tensor | Real) for value in values):
        raise ValueError(f"expected tensors or numbers as the parameters of a distribution, got {values!r}")
    like = next((value for value in values if isinstance(value, Tensor)), rtensor.empty(0))
    dtype = like.dtype if like.is_floating_point() else rtensor.get_default_dtype()
    return rtensor.broadcast_tensors(*(x if isinstance(x, Tensor) else like.new_tensor(x, dtype=dtype) for x in values))


def sum_last(x: Tensor, count: int) -> Tensor:
    return x.sum(list(range(-count, 0))) if count else x


def one_of(who: object, probs: Value | None, logits: Value | None) -> tuple[str, Tensor]:
    given = {name: value for name, value in [("probs", probs), ("logits", logits)] if value is not None}
    if len(given) != 1:
        raise ValueError(f"{type(who).__name__}: expected either probs or logits, got {'both' if given else 'neither'}")
    name, value = given.popitem()
    return name, broadcast(value)[0]

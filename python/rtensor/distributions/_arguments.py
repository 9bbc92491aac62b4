"""The types of parameters, and the ways in which they are given."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rtensor import Tensor

Shape = Sequence[int]
Value = Tensor | float


def one_of(who: object, probs: Value | None, logits: Value | None) -> tuple[str, Value]:
    given = {name: value for name, value in [("probs", probs), ("logits", logits)] if value is not None}
    if len(given) != 1:
        raise ValueError(f"{type(who).__name__}: expected either probs or logits, got {'both' if given else 'neither'}")
    return given.popitem()


def of_base(name: str, doc: str) -> Any:
    """A property for a parameter that `base_dist` holds."""
    return property(
        lambda self: getattr(self.base_dist, name), lambda self, value: setattr(self.base_dist, name, value), doc=doc
    )

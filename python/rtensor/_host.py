"""The ways in which library code may look at values, so that it also runs on the meta device, which has none."""

from __future__ import annotations

from rtensor._C import Tensor


def is_violated(condition: Tensor) -> bool:
    """Whether an element is known to be false: the test of a check, which meta skips."""
    return not (condition.is_meta or condition.all())


def may_hold(condition: Tensor) -> bool:
    """False only if no element is known to be true. True must lead to the method that is always right."""
    return condition.is_meta or bool(condition.any())

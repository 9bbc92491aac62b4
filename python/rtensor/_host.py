"""The ways in which library code may look at values, so that it also runs on the meta device and under `vmap`."""

from __future__ import annotations

import rtensor
from rtensor._C import Tensor, _across_batch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable


def is_violated(condition: Tensor) -> bool:
    """Whether an element of any sample is known to be false: the test of a check, which meta skips."""
    return not (condition.is_meta or _across_batch(condition).all())


def is_any_violated(conditions: Iterable[Tensor]) -> bool:
    """`is_violated` of any of some 0-dim conditions, with one wait for each device."""
    by_device: dict[object, list[Tensor]] = {}
    for condition in conditions:
        by_device.setdefault(condition.device, []).append(condition)
    return any(is_violated(rtensor.stack(each)) for each in by_device.values())


def may_hold(condition: Tensor) -> bool:
    """False only if no element is known to be true. True must lead to the method that is always right."""
    return condition.is_meta or bool(_across_batch(condition).any())

"""A search along a line for a step that meets the strong Wolfe conditions (Nocedal and Wright, section 3.5)."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from rtensor import Tensor

_DECREASE = 1e-4
_CURVATURE = 0.9


class Point(NamedTuple):
    """What is known at a distance `t` along the line."""

    t: float
    loss: float
    slope: float
    grad: Tensor


def _cubic_minimum(a: Point, b: Point, lowest: float, highest: float) -> float:
    """Where, within bounds, the cubic with the losses and slopes of two points is least."""
    left, right = (a, b) if a.t <= b.t else (b, a)
    try:
        bend = left.slope + right.slope - 3 * (left.loss - right.loss) / (left.t - right.t)
        root = math.sqrt(bend * bend - left.slope * right.slope)
        t = right.t - (right.t - left.t) * (right.slope + root - bend) / (right.slope - left.slope + 2 * root)
    except (ValueError, ZeroDivisionError):  # it has no minimum
        t = math.nan
    return (lowest + highest) / 2 if math.isnan(t) else min(max(t, lowest), highest)


def strong_wolfe(probe: Callable[[float], Point], start: Point, t: float, budget: int, resolution: float) -> Point:
    """The best point found by probing at `t` and at most `budget` more times, telling apart steps of `resolution`."""

    def is_too_high(point: Point) -> bool:
        return not point.loss <= start.loss + _DECREASE * point.t * start.slope  # NaN is too high

    def is_flat(point: Point) -> bool:
        return abs(point.slope) <= -_CURVATURE * start.slope

    # Go further until two points enclose a minimum.
    last, point, spent = start, probe(t), 0
    while spent < budget:
        if is_too_high(point) or (spent > 1 and point.loss >= last.loss):
            break
        if is_flat(point):
            return point
        if point.slope >= 0:
            break
        t = _cubic_minimum(last, point, point.t + (point.t - last.t) / 100, point.t * 10)
        last, point, spent = point, probe(t), spent + 1
    else:
        last = start

    # Close in on it.
    best, other = (point, last) if point.loss < last.loss else (last, point)
    was_near_an_end = False
    for _ in range(spent, budget):
        left, right = sorted((best.t, other.t))
        if right - left < resolution:
            break
        t, margin = _cubic_minimum(best, other, left, right), (right - left) / 10
        is_near_an_end = min(t - left, right - t) < margin
        if is_near_an_end and (was_near_an_end or not left < t < right):  # the interval would hardly shrink
            t, is_near_an_end = right - margin if right - t < t - left else left + margin, False
        point, was_near_an_end = probe(t), is_near_an_end
        if is_too_high(point) or point.loss >= best.loss:
            best, other = (point, best) if point.loss < best.loss else (best, point)
        elif is_flat(point):
            return point
        else:
            best, other = point, best if point.slope * (other.t - best.t) >= 0 else other
    return best

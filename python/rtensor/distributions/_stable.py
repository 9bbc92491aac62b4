"""Pieces of formulas, arranged so that nothing cancels, overflows early or turns a gradient into NaN.

`where` sends a zero gradient into the branch that it drops, and zero times infinity is NaN. So each branch gets a
harmless argument wherever it will be dropped.
"""

from __future__ import annotations

import math

import rtensor
from rtensor import Tensor, _host, where

EULER = 0.5772156649015329
LOG_ROOT_TAU = math.log(math.tau) / 2
# Below this count or concentration, a textbook formula loses few digits in float64. From it on, Stirling's series
# needs few terms.
MODERATE = 1000


def rounded_like(result: Tensor, first: Tensor, second: Tensor | None = None) -> Tensor:
    """A result that was computed in float64, in the dtype that its operands would have given."""
    dtype = first.dtype if second is None else rtensor.result_type(first, second)
    return result.to(dtype if dtype.is_floating_point else rtensor.get_default_dtype())


def log_or_minus_inf(x: Tensor) -> Tensor:
    """The logarithm, with no gradient at 0."""
    is_zero = x == 0
    if not _host.may_hold(is_zero):
        return x.log()
    return where(is_zero, -math.inf, where(is_zero, 1, x).log())


def times(weight: Tensor, x: Tensor) -> Tensor:
    """The product, where `x` may be infinite. It then has no gradient, and a weight of 0 gives 0."""
    is_infinite = x.isinf()
    if not _host.may_hold(is_infinite):
        return weight * x
    return where(is_infinite & (weight != 0), (weight * x).detach(), weight * where(is_infinite, 0, x))


def log_ratio(a: Tensor, b: Tensor) -> Tensor:
    """`log(a / b)`."""
    is_rising = a > b
    gap, least = where(is_rising, a - b, b - a), where(is_rising, b, a)
    is_near = gap / 10_000 < least
    size = (where(is_near, gap, 0) / where(is_near, least, 1)).log1p()
    near = where(is_rising, size, -size)
    return where(is_near, near, log_or_minus_inf(a) - log_or_minus_inf(b))


def exp_excess(x: Tensor) -> Tensor:
    """`exp(x) - 1 - x`."""
    is_small = x.abs() < (1e-3 if x.dtype == rtensor.float64 else 0.05)
    t = where(is_small, x, 0)
    return where(is_small, t * t * (1 / 2 + t * (1 / 6 + t * (1 / 24 + t / 120))), x.expm1() - x)


def deviance(p: Tensor, q: Tensor, log_q_over_p: Tensor | None = None) -> Tensor:
    """`p * log(p / q) + q - p`, which is never negative. The logarithm may be known where `p` or `q` underflows."""
    log = log_ratio(q, p) if log_q_over_p is None else log_q_over_p
    is_near = log.abs() < 1
    far = where(log == -math.inf, math.inf, q - p - p * where(log.isfinite(), log, 0))
    return where(is_near, p * exp_excess(where(is_near, log, 0)), far)


def complement(shares: Tensor) -> Tensor:
    """`1 - shares`, for shares that add up to 1 along the last dimension."""
    is_most = shares > 0.75
    return where(is_most, where(is_most, 0, shares).sum(-1, keepdim=True), 1 - shares)


def lgamma_rest(x: Tensor) -> Tensor:
    """`lgamma(x) - x * log(x) + x`, in float64."""
    is_large = x >= MODERATE
    small = where(is_large, 1, x)
    plain = small.lgamma() - small * (small.log() - 1)
    if not _host.may_hold(is_large):
        return plain
    large = where(is_large, x, 1)
    return where(is_large, LOG_ROOT_TAU - large.log() / 2 + (1 / 12 - large.reciprocal().square() / 360) / large, plain)


def digamma_rest(x: Tensor) -> Tensor:
    """`digamma(x) - log(x)`, in float64."""
    is_large = x >= MODERATE
    small, t = where(is_large, 1, x), where(is_large, x, 1).reciprocal()
    return where(is_large, -t * (1 / 2 + t * (1 / 12 - t * t / 120)), small.digamma() - small.log())


def factorial_rest(count: Tensor) -> Tensor:
    """`log(count!) - count * log(count) + count`, in float64."""
    positive = where(count == 0, 1, count)
    return where(count == 0, 0, lgamma_rest(positive) + positive.log())


def log_beta(a: Tensor, b: Tensor) -> Tensor:
    """The logarithm of the beta function, in float64."""
    return lgamma_rest(a) + lgamma_rest(b) - lgamma_rest(a + b) - a * (b / a).log1p() - b * (a / b).log1p()


def log_multinomial(counts: Tensor, logs: Tensor) -> Tensor:
    """The log-probability of counts along the last dimension, from that of each outcome, in float64."""
    total = counts.sum(-1, keepdim=True)
    plain = (total.squeeze(-1) + 1).lgamma() - (counts + 1).lgamma().sum(-1) + times(counts, logs).sum(-1)
    if not _host.may_hold(total >= MODERATE):
        return plain
    is_large = (total >= MODERATE) & (counts >= 0).all(-1, keepdim=True)
    counts, total = where(is_large, counts, 1), where(is_large, total, 1)
    excess = where(counts == 0, math.inf, logs + log_ratio(total, where(counts == 0, 1, counts)))
    peak = factorial_rest(total.squeeze(-1)) - factorial_rest(counts).sum(-1)
    return where(is_large.squeeze(-1), peak - deviance(counts, total * logs.exp(), excess).sum(-1), plain)


def log1mexp(x: Tensor) -> Tensor:
    """`log(1 - exp(x))`."""
    is_near = x > -math.log(2)
    return where(is_near, log_or_minus_inf(-where(is_near, x, -1).expm1()), (-where(is_near, -1, x).exp()).log1p())


def log1p_square(x: Tensor) -> Tensor:
    """`log(1 + x * x)`."""
    is_large = x.abs() > 1
    large = where(is_large, x.abs(), 1)
    return where(is_large, large.reciprocal(), x).square().log1p() + 2 * large.log()


def kept_positive(x: Tensor) -> Tensor:
    """Undoes an underflow to 0 or an overflow to infinity."""
    limits = rtensor.finfo(x.dtype)
    # The least normal float16 is so large that a few of them would show in a sum.
    return x.clamp(limits.tiny * limits.eps if x.dtype == rtensor.float16 else limits.tiny, limits.max)


def kept_in_unit(x: Tensor) -> Tensor:
    """Undoes a rounding to 0 or 1."""
    return kept_positive(x).clamp(max=1 - rtensor.finfo(x.dtype).eps / 2)

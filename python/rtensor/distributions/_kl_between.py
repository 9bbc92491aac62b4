"""Divergences between families: the cross-entropy, from a few moments of `p`, less the entropy of `p`."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import rtensor
from rtensor import Tensor, where
from rtensor.distributions._arguments import Value
from rtensor.distributions._kl_within import _gammas
from rtensor.distributions._stable import (
    LOG_ROOT_TAU,
    log1mexp,
    log_beta,
    log_or_minus_inf,
    log_ratio,
    rounded_like,
    times,
)
from rtensor.distributions._trial import Trial
from rtensor.distributions.bernoulli import Bernoulli
from rtensor.distributions.beta import Beta
from rtensor.distributions.binomial import Binomial
from rtensor.distributions.continuous_bernoulli import ContinuousBernoulli, _log_height
from rtensor.distributions.distribution import Distribution
from rtensor.distributions.exponential import Exponential
from rtensor.distributions.gamma import Gamma
from rtensor.distributions.gumbel import Gumbel
from rtensor.distributions.kl import register_kl
from rtensor.distributions.laplace import Laplace
from rtensor.distributions.normal import Normal
from rtensor.distributions.pareto import Pareto
from rtensor.distributions.poisson import Poisson
from rtensor.distributions.uniform import Uniform

_Rule = Callable[[Any, Any], Tensor]


def _parameters(law: Any, family: Any) -> dict[str, Tensor]:
    if family is ContinuousBernoulli:
        return {"logits": law._finite_logits()}
    if issubclass(family, Trial):
        return {"probs" if law._has_probs else "logits": law._param}
    return {name: getattr(law, name) for name in (("low", "high") if family is Uniform else family.arg_constraints)}


def _register(first: Any, second: Any, rule: _Rule) -> None:
    """The rule gets copies in float64, since its terms cancel."""

    @register_kl(first, second)
    def widened(p: Distribution, q: Distribution) -> Tensor:
        ours, theirs = _parameters(p, first), _parameters(q, second)
        p = first(**{name: x.double() for name, x in ours.items()}, validate_args=False)
        q = second(**{name: x.double() for name, x in theirs.items()}, validate_args=False)
        result = rule(p, q).expand(rtensor.broadcast_shapes(p.batch_shape, q.batch_shape))
        return rounded_like(result, ours.popitem()[1], theirs.popitem()[1]).contiguous()


def _between(firsts: Sequence[type], second: type) -> Callable[[_Rule], _Rule]:
    def register(rule: _Rule) -> _Rule:
        for first in firsts:
            _register(first, second, rule)
        return rule

    return register


def _inside(p: Any, low: Value, high: Value, rule: Callable[[Any], Tensor]) -> Tensor:
    """Infinite for a `Uniform` that reaches outside these bounds. The rule then sees one that does not."""
    if not isinstance(p, Uniform):
        return rule(p)
    is_outside = (p.low < low) | (p.high > high)
    safe = Uniform(where(is_outside, 0.25, p.low), where(is_outside, 0.75, p.high), validate_args=False)
    return where(is_outside, math.inf, rule(safe))


def _mean_log(p: Beta | Pareto | Uniform) -> Tensor:
    if isinstance(p, Beta):
        return p.concentration1.digamma() - (p.concentration1 + p.concentration0).digamma()
    if isinstance(p, Pareto):
        return p.scale.log() + p.alpha.reciprocal()
    return p.high.log() - 1 + times(p.low / (p.high - p.low), log_ratio(p.high, p.low))


def _log_mean_decay(p: Exponential | Gamma | Normal | Uniform, scale: Tensor) -> Tensor:
    """The logarithm of the mean of `exp(-x / scale)`."""
    if isinstance(p, Normal):
        return (p.scale / scale).square() / 2 - p.loc / scale
    if isinstance(p, Uniform):
        width = (p.high - p.low) / scale
        return log1mexp(-width) - width.log() - p.low / scale
    return -(p.concentration if isinstance(p, Gamma) else 1) * (p.rate * scale).reciprocal().log1p()


@_between([Beta, ContinuousBernoulli, Exponential, Gamma, Gumbel, Laplace, Pareto, Uniform], Normal)
def _to_normal(p: Distribution, q: Normal) -> Tensor:
    is_heavy = p.stddev.isinf()
    spread, shift = (where(is_heavy, 0, x) / q.scale for x in (p.stddev, p.mean - q.loc))
    return where(
        is_heavy, math.inf, (spread.square() + shift.square()) / 2 + q.scale.log() + LOG_ROOT_TAU - p.entropy()
    )


@_between([Beta, ContinuousBernoulli, Pareto, Uniform], Exponential)
def _to_exponential(p: Distribution, q: Exponential) -> Tensor:
    return _inside(p, 0, math.inf, lambda p: times(q.rate, p.mean) - q.rate.log() - p.entropy())


@_between([Beta, Pareto, Uniform], Gamma)
def _to_gamma(p: Distribution, q: Gamma) -> Tensor:
    alpha = q.concentration
    constant = alpha.lgamma() - alpha * q.rate.log()
    return _inside(
        p, 0, math.inf, lambda p: constant + times(q.rate, p.mean) - (alpha - 1) * _mean_log(p) - p.entropy()
    )


@_between([Exponential], Gamma)
@_between([Gamma], Exponential)
def _exponential_as_gamma(p: Exponential | Gamma, q: Exponential | Gamma) -> Tensor:
    a, b = (each.concentration if isinstance(each, Gamma) else rtensor.ones_like(each.rate) for each in (p, q))
    return _gammas(a, p.rate, b, q.rate)


@_between([Exponential, Gamma, Normal, Uniform], Gumbel)
def _to_gumbel(p: Any, q: Gumbel) -> Tensor:
    decay = (_log_mean_decay(p, q.scale) + q.loc / q.scale).exp()
    result: Tensor = q.scale.log() + (p.mean - q.loc) / q.scale + decay - p.entropy()
    return result


@_between([Beta, ContinuousBernoulli], Uniform)
def _to_uniform(p: Distribution, q: Uniform) -> Tensor:
    return where((q.low > 0) | (q.high < 1), math.inf, q.entropy() - p.entropy())


@_between([Beta, Uniform], ContinuousBernoulli)
def _to_continuous_bernoulli(p: Distribution, q: ContinuousBernoulli) -> Tensor:
    return _inside(p, 0, 1, lambda p: -_log_height(q._slope) - q._slope * p.mean - p.entropy())


@_between([Uniform], Beta)
def _to_beta(p: Uniform, q: Beta) -> Tensor:
    def rule(p: Uniform) -> Tensor:
        a, b, mirrored = q.concentration1, q.concentration0, Uniform(1 - p.high, 1 - p.low, validate_args=False)
        return log_beta(a, b) - (a - 1) * _mean_log(p) - (b - 1) * _mean_log(mirrored) - p.entropy()

    return _inside(p, 0, 1, rule)


@_between([Uniform], Pareto)
def _to_pareto(p: Uniform, q: Pareto) -> Tensor:
    constant = log_ratio(q.scale, q.alpha)
    return _inside(
        p, q.scale, math.inf, lambda p: constant + (q.alpha + 1) * (_mean_log(p) - q.scale.log()) - p.entropy()
    )


@_between([Normal], Laplace)
def _to_laplace(p: Normal, q: Laplace) -> Tensor:
    shift = p.loc - q.loc
    steps = shift / p.scale / math.sqrt(2)
    distance = p.scale * math.sqrt(2 / math.pi) * (-steps.square()).exp() + shift * steps.erf()
    return distance / q.scale + (2 * q.scale).log() - p.entropy()


@_between([Bernoulli], Poisson)
def _to_poisson(p: Bernoulli, q: Poisson) -> Tensor:
    return q.rate - times(p.probs, log_or_minus_inf(q.rate)) - p.entropy()


def _infinite(p: Distribution, q: Distribution) -> Tensor:
    ours, theirs = rtensor.broadcast_tensors(p.mean, q.mean)
    return rtensor.full_like(ours, math.inf, dtype=rtensor.result_type(ours, theirs))


# Whatever the parameters, the first has values that the second cannot take.
_BOUNDED: list[type[Distribution]] = [Beta, ContinuousBernoulli, Uniform]
_UNCOVERED: list[tuple[list[type[Distribution]], list[type[Distribution]]]] = [
    ([Gumbel, Laplace, Normal], [*_BOUNDED, Exponential, Gamma, Pareto]),
    ([Exponential, Gamma], [*_BOUNDED, Pareto]),
    ([Pareto], _BOUNDED),
    ([Beta, ContinuousBernoulli], [Pareto]),
    ([Poisson], [Bernoulli, Binomial]),
]
for _families in _UNCOVERED:
    for _pair in itertools.product(*_families):
        register_kl(*_pair)(_infinite)

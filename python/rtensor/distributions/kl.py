"""The Kullback-Leibler divergence, for the pairs of distributions that have it in closed form."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from typing import Any, TypeVar

import rtensor
from rtensor import Tensor
from rtensor.distributions._base import Distribution, Independent, sum_last
from rtensor.distributions._continuous import Exponential, Laplace, LogNormal, Normal, Uniform
from rtensor.distributions._discrete import Bernoulli, Categorical, Poisson
from rtensor.distributions._gamma import Beta, Dirichlet, Gamma, log_beta
from rtensor.distributions._multivariate import MultivariateNormal

__all__ = ["kl_divergence", "register_kl"]

_Rule = TypeVar("_Rule", bound=Callable[[Any, Any], Tensor])
_RULES: dict[tuple[type, type], Callable[[Any, Any], Tensor]] = {}


def register_kl(type_p: type[Distribution], type_q: type[Distribution]) -> Callable[[_Rule], _Rule]:
    """A decorator for the function that gives `kl_divergence` for these classes and their subclasses."""

    def register(rule: _Rule) -> _Rule:
        _RULES[type_p, type_q] = rule
        return rule

    return register


def kl_divergence(p: Distribution, q: Distribution) -> Tensor:
    """The mean of `p.log_prob(x) - q.log_prob(x)` over samples of `p`, for each distribution of the batch."""
    for pair in itertools.product(type(p).__mro__, type(q).__mro__):
        if pair in _RULES:
            return _RULES[pair](p, q)
    raise NotImplementedError(
        f"kl_divergence: expected a pair with a rule, got {type(p).__name__} and {type(q).__name__}; see register_kl"
    )


@register_kl(Normal, Normal)
@register_kl(LogNormal, LogNormal)
def _normal(p: Normal, q: Normal) -> Tensor:
    ratio = p.scale / q.scale
    return (ratio.square() + ((p.loc - q.loc) / q.scale).square() - 1) / 2 - ratio.log()


@register_kl(Laplace, Laplace)
def _laplace(p: Laplace, q: Laplace) -> Tensor:
    ratio, distance = p.scale / q.scale, (p.loc - q.loc).abs()
    return ratio * (-distance / p.scale).exp() + distance / q.scale - ratio.log() - 1


@register_kl(Uniform, Uniform)
def _uniform(p: Uniform, q: Uniform) -> Tensor:
    return (q.entropy() - p.entropy()).masked_fill((p.low < q.low) | (p.high > q.high), math.inf)


@register_kl(Exponential, Exponential)
def _exponential(p: Exponential, q: Exponential) -> Tensor:
    ratio = q.rate / p.rate
    return ratio - ratio.log() - 1


@register_kl(Gamma, Gamma)
def _gamma(p: Gamma, q: Gamma) -> Tensor:
    a, b, ratio = p.concentration, q.concentration, q.rate / p.rate
    return (a - b) * a.digamma() + b.lgamma() - a.lgamma() + a * (ratio - 1) - b * ratio.log()


@register_kl(Dirichlet, Dirichlet)
def _dirichlet(p: Dirichlet, q: Dirichlet) -> Tensor:
    a, b = p.concentration, q.concentration
    return ((a - b) * p._mean_logarithm()).sum(-1) + log_beta(b) - log_beta(a)


@register_kl(Beta, Beta)
def _beta(p: Beta, q: Beta) -> Tensor:
    return _dirichlet(p._dirichlet, q._dirichlet)


def _outcome(p: Tensor, q: Tensor, log_ratio: Tensor) -> Tensor:
    """What an outcome of these probabilities adds. The masks come first, so that gradients stay finite."""
    return (p * log_ratio.masked_fill((p == 0) | (q == 0), 0)).masked_fill((q == 0) & (p != 0), math.inf)


@register_kl(Categorical, Categorical)
def _categorical(p: Categorical, q: Categorical) -> Tensor:
    return _outcome(p.probs, q.probs, p.logits - q.logits).sum(-1)


@register_kl(Bernoulli, Bernoulli)
def _bernoulli(p: Bernoulli, q: Bernoulli) -> Tensor:
    zero, one = p.probs.new_zeros(()), p.probs.new_ones(())
    zeros = _outcome(1 - p.probs, 1 - q.probs, q._cross_entropy(zero) - p._cross_entropy(zero))
    return zeros + _outcome(p.probs, q.probs, q._cross_entropy(one) - p._cross_entropy(one))


@register_kl(Poisson, Poisson)
def _poisson(p: Poisson, q: Poisson) -> Tensor:
    return p.rate.xlogy(p.rate) - p.rate.xlogy(q.rate) + q.rate - p.rate


@register_kl(MultivariateNormal, MultivariateNormal)
def _multivariate_normal(p: MultivariateNormal, q: MultivariateNormal) -> Tensor:
    if p.event_shape != q.event_shape:
        raise ValueError(f"kl_divergence: expected events of one size, got {p.event_shape[0]} and {q.event_shape[0]}")
    spread = rtensor.linalg.solve_triangular(q._factor, p._factor, upper=False).square().sum((-2, -1))
    distance = q._whitened(p.loc - q.loc).square().sum(-1)
    return (spread + distance - p.event_shape[0]) / 2 + q._log_volume() - p._log_volume()


@register_kl(Independent, Independent)
def _independent(p: Independent, q: Independent) -> Tensor:
    if (count := p.reinterpreted_batch_ndims) != q.reinterpreted_batch_ndims:
        raise NotImplementedError(
            f"kl_divergence: expected events of one rank, got {p.event_shape} and {q.event_shape}"
        )
    return sum_last(kl_divergence(p.base_dist, q.base_dist), count)

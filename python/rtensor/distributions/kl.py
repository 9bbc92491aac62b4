"""The Kullback-Leibler divergence, for the pairs of distributions that have it in closed form."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from typing import Any, TypeVar

import rtensor
from rtensor import Tensor, where
from rtensor.distributions._arguments import sum_last
from rtensor.distributions._stable import deviance, digamma_rest, exp_excess, lgamma_rest, log_ratio, rounded_like
from rtensor.distributions.bernoulli import Bernoulli
from rtensor.distributions.beta import Beta
from rtensor.distributions.categorical import Categorical
from rtensor.distributions.dirichlet import Dirichlet
from rtensor.distributions.distribution import Distribution
from rtensor.distributions.exponential import Exponential
from rtensor.distributions.gamma import Gamma
from rtensor.distributions.independent import Independent
from rtensor.distributions.laplace import Laplace
from rtensor.distributions.log_normal import LogNormal
from rtensor.distributions.multivariate_normal import MultivariateNormal
from rtensor.distributions.normal import Normal
from rtensor.distributions.poisson import Poisson
from rtensor.distributions.uniform import Uniform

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
    return (exp_excess(2 * log_ratio(p.scale, q.scale)) + ((p.loc - q.loc) / q.scale).square()) / 2


@register_kl(Laplace, Laplace)
def _laplace(p: Laplace, q: Laplace) -> Tensor:
    p_scale, q_scale, distance = p.scale.double(), q.scale.double(), (p.loc.double() - q.loc.double()).abs()
    ratio, steps = p_scale / q_scale, distance / p_scale
    shift = where(steps < 1, ratio * exp_excess(-steps.clamp(max=1)), distance / q_scale + ratio * (-steps).expm1())
    return rounded_like(exp_excess(log_ratio(p_scale, q_scale)) + shift, p.scale, q.scale)


@register_kl(Uniform, Uniform)
def _uniform(p: Uniform, q: Uniform) -> Tensor:
    return log_ratio(q._radius, p._radius).masked_fill((p.low < q.low) | (p.high > q.high), math.inf)


@register_kl(Exponential, Exponential)
def _exponential(p: Exponential, q: Exponential) -> Tensor:
    return exp_excess(log_ratio(q.rate, p.rate))


def _gamma_shapes(a: Tensor, b: Tensor) -> Tensor:
    """The divergence between gamma distributions of these concentrations and one mean."""
    return (a - b) * digamma_rest(a) + (lgamma_rest(b) - lgamma_rest(a))


def _gammas(a: Tensor, a_rate: Tensor, b: Tensor, b_rate: Tensor) -> Tensor:
    return _gamma_shapes(a, b) + deviance(b, a * (b_rate / a_rate), log_ratio(a, b) + log_ratio(b_rate, a_rate))


@register_kl(Gamma, Gamma)
def _gamma(p: Gamma, q: Gamma) -> Tensor:
    result = _gammas(p.concentration.double(), p.rate.double(), q.concentration.double(), q.rate.double())
    return rounded_like(result, p.mean, q.mean)


@register_kl(Dirichlet, Dirichlet)
def _dirichlet(p: Dirichlet, q: Dirichlet) -> Tensor:
    # Independent gamma deviates diverge by as much as their shares and their sum do together.
    a, b = p.concentration.double(), q.concentration.double()
    a_total, b_total = a.sum(-1, keepdim=True), b.sum(-1, keepdim=True)
    result = _gammas(a, a_total, b, b_total).sum(-1) - _gamma_shapes(a_total, b_total).squeeze(-1)
    return rounded_like(result, p.concentration, q.concentration)


@register_kl(Beta, Beta)
def _beta(p: Beta, q: Beta) -> Tensor:
    return _dirichlet(p._dirichlet, q._dirichlet)


def _outcomes(p: Tensor, log_p: Tensor, q: Tensor, log_q: Tensor) -> Tensor:
    """The terms `q - p` add up to 0, and keep each outcome's part from cancelling another's."""
    return deviance(p, q, log_q - log_p).sum(-1)


@register_kl(Categorical, Categorical)
def _categorical(p: Categorical, q: Categorical) -> Tensor:
    return _outcomes(p.probs, p.logits, q.probs, q.logits)


@register_kl(Bernoulli, Bernoulli)
def _bernoulli(p: Bernoulli, q: Bernoulli) -> Tensor:
    return rounded_like(_outcomes(*p._outcomes(), *q._outcomes()), p.probs, q.probs)


@register_kl(Poisson, Poisson)
def _poisson(p: Poisson, q: Poisson) -> Tensor:
    return rounded_like(deviance(p.rate.double(), q.rate.double()), p.rate, q.rate)


@register_kl(MultivariateNormal, MultivariateNormal)
def _multivariate_normal(p: MultivariateNormal, q: MultivariateNormal) -> Tensor:
    if p.event_shape != q.event_shape:
        raise ValueError(f"kl_divergence: expected events of one size, got {p.event_shape[0]} and {q.event_shape[0]}")
    shear = rtensor.linalg.solve_triangular(q._factor, p._factor, upper=False).tril(-1).square().sum((-2, -1))
    stretch = exp_excess(2 * log_ratio(p._factor.diagonal(0, -2, -1), q._factor.diagonal(0, -2, -1))).sum(-1)
    return (shear + stretch + q._whitened(p.loc - q.loc).square().sum(-1)) / 2


@register_kl(Independent, Independent)
def _independent(p: Independent, q: Independent) -> Tensor:
    if (count := p.reinterpreted_batch_ndims) != q.reinterpreted_batch_ndims:
        raise NotImplementedError(
            f"kl_divergence: expected events of one rank, got {p.event_shape} and {q.event_shape}"
        )
    return sum_last(kl_divergence(p.base_dist, q.base_dist), count)

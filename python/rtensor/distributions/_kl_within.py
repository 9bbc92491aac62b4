"""Divergences between two members of one family."""

from __future__ import annotations

import math

import rtensor
from rtensor import Tensor, _host, where
from rtensor.distributions._folded import Folded
from rtensor.distributions._stable import (
    EULER,
    deviance,
    digamma_rest,
    exp_excess,
    lgamma_rest,
    log_ratio,
    rounded_like,
    times,
)
from rtensor.distributions.bernoulli import Bernoulli
from rtensor.distributions.beta import Beta
from rtensor.distributions.binomial import Binomial
from rtensor.distributions.categorical import Categorical
from rtensor.distributions.cauchy import Cauchy
from rtensor.distributions.continuous_bernoulli import ContinuousBernoulli, _log_height, _mean
from rtensor.distributions.dirichlet import Dirichlet
from rtensor.distributions.distribution import Distribution
from rtensor.distributions.exp_family import ExponentialFamily
from rtensor.distributions.exponential import Exponential
from rtensor.distributions.gamma import Gamma
from rtensor.distributions.geometric import Geometric
from rtensor.distributions.gumbel import Gumbel
from rtensor.distributions.half_cauchy import HalfCauchy
from rtensor.distributions.half_normal import HalfNormal
from rtensor.distributions.independent import Independent
from rtensor.distributions.kl import _no_rule, kl_divergence, register_kl
from rtensor.distributions.laplace import Laplace
from rtensor.distributions.lowrank_multivariate_normal import LowRankMultivariateNormal
from rtensor.distributions.multivariate_normal import MultivariateNormal, _batch_mahalanobis
from rtensor.distributions.normal import Normal
from rtensor.distributions.one_hot_categorical import OneHotCategorical
from rtensor.distributions.pareto import Pareto
from rtensor.distributions.poisson import Poisson
from rtensor.distributions.transformed_distribution import TransformedDistribution
from rtensor.distributions.uniform import Uniform
from rtensor.distributions.utils import _sum_rightmost


@register_kl(Normal, Normal)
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


def _require_one_event(p: Distribution, q: Distribution) -> None:
    if p.event_shape != q.event_shape:
        raise ValueError(
            f"kl_divergence: expected events of one shape, got {list(p.event_shape)} and {list(q.event_shape)}"
        )


@register_kl(MultivariateNormal, MultivariateNormal)
@register_kl(LowRankMultivariateNormal, MultivariateNormal)
def _multivariate_normal(p: MultivariateNormal | LowRankMultivariateNormal, q: MultivariateNormal) -> Tensor:
    _require_one_event(p, q)
    ours = p._unbroadcasted_scale_tril if isinstance(p, MultivariateNormal) else p.scale_tril
    theirs = q._unbroadcasted_scale_tril
    shear = rtensor.linalg.solve_triangular(theirs, ours, upper=False).tril(-1).square().sum((-2, -1))
    stretch = exp_excess(2 * log_ratio(ours.diagonal(0, -2, -1), theirs.diagonal(0, -2, -1))).sum(-1)
    return (shear + stretch + _batch_mahalanobis(theirs, p.loc - q.loc)) / 2


@register_kl(MultivariateNormal, LowRankMultivariateNormal)
@register_kl(LowRankMultivariateNormal, LowRankMultivariateNormal)
def _low_rank(p: MultivariateNormal | LowRankMultivariateNormal, q: LowRankMultivariateNormal) -> Tensor:
    _require_one_event(p, q)
    correction, diagonal = q._correction(), q._unbroadcasted_cov_diag.double()
    factor = (
        p._unbroadcasted_scale_tril if isinstance(p, MultivariateNormal) else p._unbroadcasted_cov_factor
    ).double()
    trace = (factor.square().sum(-1) / diagonal).sum(-1) - (correction @ factor).square().sum((-2, -1))
    if isinstance(p, LowRankMultivariateNormal):
        trace = trace + (p._unbroadcasted_cov_diag * (1 / diagonal - correction.square().sum(-2))).sum(-1)
    result = (trace - p.event_shape[0] + q._mahalanobis(p.loc - q.loc)) / 2 + q._half_log_det() - p._half_log_det()
    return rounded_like(result, p.loc, q.loc)


@register_kl(OneHotCategorical, OneHotCategorical)
def _one_hot(p: OneHotCategorical, q: OneHotCategorical) -> Tensor:
    return _categorical(p._categorical, q._categorical)


@register_kl(Binomial, Binomial)
def _binomial(p: Binomial, q: Binomial) -> Tensor:
    if _host.is_violated(p.total_count >= q.total_count):
        raise NotImplementedError("kl_divergence: expected the first Binomial to have no fewer trials than the second")
    result = times(p.total_count.double(), _outcomes(*p._outcomes(), *q._outcomes()))
    return rounded_like(where(p.total_count > q.total_count, math.inf, result), p._param, q._param)


@register_kl(Geometric, Geometric)
def _geometric(p: Geometric, q: Geometric) -> Tensor:
    chances, logs = p._outcomes()
    return rounded_like(_outcomes(chances, logs, *q._outcomes()) / chances[..., 1], p._param, q._param)


@register_kl(ContinuousBernoulli, ContinuousBernoulli)
def _continuous_bernoulli(p: ContinuousBernoulli, q: ContinuousBernoulli) -> Tensor:
    # Mirrored so that `p` falls, since a mean near 1 has lost its digits.
    ours, theirs = (where(p._slope > 0, -each._slope, each._slope) for each in (p, q))
    return rounded_like(_mean(ours) * (ours - theirs) + _log_height(ours) - _log_height(theirs), p._param, q._param)


@register_kl(Cauchy, Cauchy)
def _cauchy(p: Cauchy, q: Cauchy) -> Tensor:
    a, b = p.scale.double(), q.scale.double()
    width = 2 * a.sqrt() * b.sqrt()
    result = (((a - b) / width).square() + ((p.loc.double() - q.loc.double()) / width).square()).log1p()
    return rounded_like(result, p.scale, q.scale)


@register_kl(Gumbel, Gumbel)
def _gumbel(p: Gumbel, q: Gumbel) -> Tensor:
    ratio, shift = p.scale.double() / q.scale.double(), (p.loc.double() - q.loc.double()) / q.scale.double()
    result = exp_excess((1 + ratio).lgamma() - shift) + ratio.lgamma() + EULER * (ratio - 1)
    return rounded_like(result, p.scale, q.scale)


@register_kl(Pareto, Pareto)
def _pareto(p: Pareto, q: Pareto) -> Tensor:
    result = q.alpha * log_ratio(p.scale, q.scale) + exp_excess(log_ratio(q.alpha, p.alpha))
    return where(p.scale < q.scale, math.inf, result)


@register_kl(HalfNormal, HalfNormal)
@register_kl(HalfCauchy, HalfCauchy)
def _folded(p: Folded, q: Folded) -> Tensor:
    return kl_divergence(p.base_dist, q.base_dist)


@register_kl(TransformedDistribution, TransformedDistribution)
def _transformed(p: TransformedDistribution, q: TransformedDistribution) -> Tensor:
    if p.transforms != q.transforms or p.event_shape != q.event_shape or not all(t.bijective for t in p.transforms):
        raise NotImplementedError(
            f"kl_divergence: expected the same bijections on events of one shape, got {p.transforms} and {q.transforms}"
        )
    return kl_divergence(p.base_dist, q.base_dist)


@register_kl(ExponentialFamily, ExponentialFamily)
def _exponential_family(p: ExponentialFamily, q: ExponentialFamily) -> Tensor:
    if type(p) is not type(q):
        raise _no_rule(p, q)
    _require_one_event(p, q)
    shape = rtensor.broadcast_shapes(p.batch_shape, q.batch_shape)
    theirs = q._natural_params
    return q._log_normalizer(*theirs) - (p if p.batch_shape == shape else p.expand(shape))._tangent(theirs)


@register_kl(Independent, Independent)
def _independent(p: Independent, q: Independent) -> Tensor:
    if (count := p.reinterpreted_batch_ndims) != q.reinterpreted_batch_ndims:
        raise NotImplementedError(
            f"kl_divergence: expected events of one rank, got {p.event_shape} and {q.event_shape}"
        )
    return _sum_rightmost(kl_divergence(p.base_dist, q.base_dist), count)

"""Distributions: their formulas and gradients against PyTorch's, and their samples against their own moments."""

import math

import pytest
from both import agree, noise

import rtensor


def covariance(x):
    return x.unsqueeze(-1) * x.unsqueeze(-2) + x.exp().diag_embed()


# From two unconstrained tensors of the shapes (2, 3) and (3,).
FAMILIES = {
    "normal": lambda D, a, b: D.Normal(a, b.exp()),
    "normal of a number": lambda D, a, b: D.Normal(a, 2),
    "log-normal": lambda D, a, b: D.LogNormal(a, b.sigmoid() / 2),
    "laplace": lambda D, a, b: D.Laplace(a, b.exp()),
    "uniform": lambda D, a, b: D.Uniform(-a.exp(), b.exp()),
    "exponential": lambda D, a, b: D.Exponential(a.exp()),
    "gamma": lambda D, a, b: D.Gamma(a.exp(), b.exp()),
    "beta": lambda D, a, b: D.Beta(a.exp(), b.exp()),
    "dirichlet": lambda D, a, b: D.Dirichlet(a.exp()),
    "poisson": lambda D, a, b: D.Poisson(a.exp()),
    "bernoulli": lambda D, a, b: D.Bernoulli(a.sigmoid()),
    "bernoulli of logits": lambda D, a, b: D.Bernoulli(logits=a * 2),
    "categorical": lambda D, a, b: D.Categorical(a.exp()),
    "categorical of logits": lambda D, a, b: D.Categorical(logits=b),
    "masked categorical": lambda D, a, b: D.Categorical(logits=a + a.new_tensor([0, -math.inf, 0])),
    "one-hot": lambda D, a, b: D.OneHotCategorical(logits=a),
    "covariance": lambda D, a, b: D.MultivariateNormal(a, covariance(b)),
    "precision": lambda D, a, b: D.MultivariateNormal(b, precision_matrix=covariance(a)),
    "factor": lambda D, a, b: D.MultivariateNormal(a, scale_tril=covariance(a).tril()),
    "independent": lambda D, a, b: D.Independent(D.Normal(a, b.exp()), 1),
}


def member(library, name, seed=0):
    leaves = [
        noise(library, *shape, seed=seed + len(shape), dtype="float64").requires_grad_() for shape in [(2, 3), (3,)]
    ]
    return FAMILIES[name](library.distributions, *leaves), leaves


def unless_missing(compute):
    try:
        return compute()
    except NotImplementedError:
        return None


@pytest.mark.parametrize("name", FAMILIES)
def test_formulas(name):
    rtensor.manual_seed(0)
    drawn = member(rtensor, name)[0].sample((4,)).numpy()

    def program(library):
        (p, leaves), (q, _), x = member(library, name), member(library, name, 5), library.tensor(drawn)
        results = {"log_prob": p.log_prob(x), "entropy": unless_missing(p.entropy)}
        total = sum(result.sum() for result in results.values() if result is not None)
        results["gradients"] = library.autograd.grad(total, leaves, materialize_grads=True)
        results["kl"] = library.distributions.kl_divergence(p, q)
        if name not in ("beta", "dirichlet"):
            results["mode"] = p.mode
        if name != "gamma" and (cdf := unless_missing(lambda: p.cdf(x))) is not None:
            results["cdf"] = cdf, p.icdf(cdf)
        wide = p.expand((4, *p.batch_shape))
        results["wide"] = wide.batch_shape, wide.event_shape, wide.log_prob(x), wide.sample((5, 1)).shape
        return results, p.mean, p.variance, p.stddev, str(p.sample().dtype)[-5:]

    agree(program, 1e-9)


@pytest.mark.parametrize("name", FAMILIES)
def test_samples_have_the_moments_and_the_entropy(name):
    rtensor.manual_seed(0)
    p, _ = member(rtensor, name)
    x = p.sample((20_000,))
    checks = [] if "categorical" in name else [(x, p.mean), ((x - p.mean).square(), p.variance)]
    checks += [] if name == "poisson" else [(-p.log_prob(x), p.entropy())]
    for values, expected in checks:
        assert ((values.mean(0) - expected).abs() <= 5 * values.std(0) / len(x) ** 0.5 + 1e-9).all()
    assert not x.requires_grad and (not p.has_rsample or p.rsample().requires_grad)


@pytest.mark.parametrize(
    "call",
    [
        lambda D, t: D.Normal(0.0, -1.0),
        lambda D, t: D.Normal(math.nan, 1.0),
        lambda D, t: D.Normal([0.0], 1.0),
        lambda D, t: D.Normal(t([0.0, 1.0]), 1.0).log_prob(t([1.0, 2.0, 3.0])),
        lambda D, t: D.Normal(0.0, 1.0).log_prob(1.0),
        lambda D, t: D.Uniform(1.0, 0.0),
        lambda D, t: D.Uniform(0.0, 1.0).log_prob(t(2.0)),
        lambda D, t: D.Bernoulli(),
        lambda D, t: D.Bernoulli(0.5).log_prob(t(0.5)),
        lambda D, t: D.Categorical(t([0.0, 0.0])),
        lambda D, t: D.Categorical(t([2.0, -1.0])),
        lambda D, t: D.Categorical(t([0.5, 0.5])).log_prob(t(2)),
        lambda D, t: D.MultivariateNormal(t([0.0, 0.0]), t([[1.0, 2.0], [2.0, 1.0]])),
    ],
)
def test_refusals(call):
    def program(library):
        with pytest.raises(ValueError):
            call(library.distributions, library.tensor)

    agree(program)

"""Distributions: their formulas and gradients against PyTorch's, and their samples against their own moments."""

import math
import pkgutil

import pytest
import torch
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
    "binomial": lambda D, a, b: D.Binomial(7, a.sigmoid()),
    "binomial of logits": lambda D, a, b: D.Binomial(2000, logits=a),
    "cauchy": lambda D, a, b: D.Cauchy(a, b.exp()),
    "chi2": lambda D, a, b: D.Chi2(a.exp() + 1),
    "continuous bernoulli": lambda D, a, b: D.ContinuousBernoulli(a.sigmoid()),
    "continuous bernoulli of logits": lambda D, a, b: D.ContinuousBernoulli(logits=a * 4),
    "fisher-snedecor": lambda D, a, b: D.FisherSnedecor(2 * a.exp(), 20 + b),
    "generalized pareto": lambda D, a, b: D.GeneralizedPareto(a, b.exp(), a.tanh() / 5),
    "geometric": lambda D, a, b: D.Geometric(a.sigmoid()),
    "geometric of logits": lambda D, a, b: D.Geometric(logits=a),
    "gumbel": lambda D, a, b: D.Gumbel(a, b.exp()),
    "half-cauchy": lambda D, a, b: D.HalfCauchy(a.exp()),
    "half-normal": lambda D, a, b: D.HalfNormal(a.exp()),
    "inverse gamma": lambda D, a, b: D.InverseGamma(9 + a, b.exp()),
    "kumaraswamy": lambda D, a, b: D.Kumaraswamy(a.exp() + 1, b.exp() + 1),
    "lkj": lambda D, a, b: D.LKJCholesky(4, a.exp() + 0.5),
    "logistic normal": lambda D, a, b: D.LogisticNormal(a, b.sigmoid()),
    "low rank": lambda D, a, b: D.LowRankMultivariateNormal(a, a.t().sin(), b.exp()),
    "mixture": lambda D, a, b: D.MixtureSameFamily(D.Categorical(logits=-a), D.Normal(a, b.exp())),
    "mixture of vectors": lambda D, a, b: D.MixtureSameFamily(D.Categorical(b[:2].exp()), D.Dirichlet(a.exp() + 1)),
    "multinomial": lambda D, a, b: D.Multinomial(6, logits=a),
    "negative binomial": lambda D, a, b: D.NegativeBinomial(3 * b.exp(), a.sigmoid()),
    "negative binomial of logits": lambda D, a, b: D.NegativeBinomial(1500 + b, logits=a),
    "straight through": lambda D, a, b: D.OneHotCategoricalStraightThrough(a.exp()),
    "pareto": lambda D, a, b: D.Pareto(b.exp(), 9 + a),
    "relaxed bernoulli": lambda D, a, b: D.RelaxedBernoulli(b.exp() + 1, a.sigmoid()),
    "logit relaxed": lambda D, a, b: D.relaxed_bernoulli.LogitRelaxedBernoulli(b[0].exp(), logits=a),
    "relaxed one-hot": lambda D, a, b: D.RelaxedOneHotCategorical(b[0].exp() + 1, a.exp()),
    "exp relaxed": lambda D, a, b: D.relaxed_categorical.ExpRelaxedCategorical(b[0].exp(), logits=a),
    "student": lambda D, a, b: D.StudentT(9 + a, a, b.exp()),
    "von mises": lambda D, a, b: D.VonMises(a, 3 * b.exp()),
    "weibull": lambda D, a, b: D.Weibull(a.exp(), b.exp() + 1),
    "wishart": lambda D, a, b: D.Wishart(7 + a[:, 0], covariance(b)),
    "wishart of a precision": lambda D, a, b: D.Wishart(7 + b[0], precision_matrix=covariance(a)),
    "squashed": lambda D, a, b: D.TransformedDistribution(
        D.Normal(a, 0.5), [D.TanhTransform(), D.AffineTransform(1, -2)]
    ),
    "widened": lambda D, a, b: D.TransformedDistribution(D.Laplace(b, 1), D.AffineTransform(a, b.exp(), event_dim=1)),
    "reshaped": lambda D, a, b: D.TransformedDistribution(D.Dirichlet(a.exp()), D.ReshapeTransform((2, 3), (6,))),
}


@pytest.fixture(autouse=True)
def doubles():
    """Some of PyTorch's constants take the default dtype."""
    for library in (rtensor, torch):
        library.set_default_dtype(library.float64)
    yield
    for library in (rtensor, torch):
        library.set_default_dtype(library.float32)


def member(library, name, seed=0):
    leaves = [
        noise(library, *shape, seed=seed + len(shape), dtype="float64").requires_grad_() for shape in [(2, 3), (3,)]
    ]
    return LAWS[name](library.distributions, *leaves), leaves


def unless_missing(compute, *arguments):
    try:
        return compute(*arguments)
    except NotImplementedError:
        return None


def reparametrises(p):
    """PyTorch leaves the flag off one class that does."""
    return p.has_rsample or type(p).__name__ == "LogitRelaxedBernoulli"


# PyTorch fits polynomials to the Bessel functions.
TOLERANCES = {"von mises": 1e-5}


@pytest.mark.parametrize("name", FAMILIES)
def test_formulas(name):
    rtensor.manual_seed(0)
    drawn = member(rtensor, name)[0].sample((4,)).numpy()

    def program(library):
        (p, leaves), x = member(library, name), library.tensor(drawn)
        results = {"log_prob": p.log_prob(x), "entropy": unless_missing(p.entropy)}
        # PyTorch's mode of Kumaraswamy is always NaN.
        moments = ["mean", "variance", "stddev"] + ["mode"] * (name != "kumaraswamy")
        results |= {moment: unless_missing(getattr, p, moment) for moment in moments}
        total = sum(result.sum() for key in ("log_prob", "entropy", "mean") if (result := results[key]) is not None)
        results["gradients"] = library.autograd.grad(total, leaves, materialize_grads=True)
        if (cdf := unless_missing(p.cdf, x)) is not None:
            results["cdf"] = cdf, unless_missing(p.icdf, cdf)
        wide = p.expand(library.Size((4, *p.batch_shape)))
        results["wide"] = wide.batch_shape, wide.event_shape, wide.log_prob(x), wide.sample((5, 1)).shape
        if p.has_enumerate_support:
            results["values"] = wide.enumerate_support(), p.enumerate_support(expand=False)
        results["parameters"] = {key: getattr(wide, key) for key in p.arg_constraints if name != "masked categorical"}
        results["support"] = type(p.support).__name__, p.support.event_dim, p.support.is_discrete, p.support.check(x)
        results["bases"] = [isinstance(p, getattr(library.distributions, base)) for base in BASES]
        return results, reparametrises(p), str(p.sample().dtype)[-5:], type(p).__module__.partition(".")[2]

    agree(program, TOLERANCES.get(name, 1e-9))


BASES = ["ExponentialFamily", "TransformedDistribution", "Categorical", "Gamma"]
# PyTorch's LKJ draws do not follow its density, and its Wishart redraws the matrices that are not singular.
OTHER_DRAWS = ("lkj", "wishart")
# The gradient of a draw is not unique: ours is that of the normalised gamma deviates.
OTHER_PATHS = ("beta", "dirichlet", "reshaped")


@pytest.mark.parametrize("name", [name for name in FAMILIES if not name.startswith(OTHER_DRAWS)])
def test_draws_and_their_gradients(name):
    def program(library):
        p, leaves = member(library, name)
        library.manual_seed(3)
        results = [p.sample((2,))]
        if reparametrises(p):
            results.append(x := p.rsample((5,)))
            if name not in OTHER_PATHS:
                results += library.autograd.grad(x.cos().sum(), leaves, materialize_grads=True)
        return results, library.rand(2)

    # PyTorch approximates the gradient of a gamma deviate.
    agree(program, 2e-3 if name in ("gamma", "chi2", "inverse gamma", "student", "fisher-snedecor") else 1e-9)


@pytest.mark.parametrize("name", FAMILIES)
def test_samples_have_the_moments_and_the_entropy(name):
    rtensor.manual_seed(0)
    p, _ = member(rtensor, name)
    x = p.sample((20_000,))
    checks = []
    if name != "von mises" and (mean := unless_missing(getattr, p, "mean")) is not None and mean.isfinite().all():
        checks += [(x, mean), ((x - mean).square(), p.variance)]
    if (entropy := unless_missing(p.entropy)) is not None:
        checks += [(-p.log_prob(x), entropy)]
    for values, expected in checks:
        assert ((values.mean(0) - expected).abs() <= 5 * values.std(0) / len(x) ** 0.5 + 1e-9).all()
    assert p.support.check(x).all()
    assert not x.requires_grad and (not p.has_rsample or p.rsample().requires_grad)


# For divergences: those above, and intervals that fit inside the other supports.
LAWS = FAMILIES | {
    "narrow uniform": lambda D, a, b: D.Uniform(a.sigmoid() / 2, 0.5 + b.sigmoid() / 2),
    "far uniform": lambda D, a, b: D.Uniform(9 + a, 15 + b),
    "heavy pareto": lambda D, a, b: D.Pareto(b.exp(), a.exp()),
}


# PyTorch sums part of a Wishart's divergence over the batch, and takes no two reshapes as equal.
OTHER_DIVERGENCES = ["wishart", "wishart of a precision", "reshaped"]


@pytest.mark.parametrize("name", OTHER_DIVERGENCES)
def test_divergences_against_samples(name):
    rtensor.manual_seed(0)
    p, q = member(rtensor, name)[0], member(rtensor, name, 5)[0]
    x = p.sample((20_000,))
    ratios = p.log_prob(x) - q.log_prob(x)
    assert (
        (ratios.mean(0) - rtensor.distributions.kl_divergence(p, q)).abs() < 5 * ratios.std(0) / len(x) ** 0.5
    ).all()


@pytest.mark.parametrize("first", [name for name in LAWS if name not in OTHER_DIVERGENCES])
def test_divergences(first):
    def program(library):
        (p, leaves), results = member(library, first), {}
        for second in LAWS:
            q, others = member(library, second, 5)
            if p.event_shape != q.event_shape or {first, second} == {"binomial", "binomial of logits"}:
                continue
            results[second] = kl = unless_missing(library.distributions.kl_divergence, p, q)
            # PyTorch gives NaN for the gradient at a masked class.
            if kl is not None and kl.isfinite().all() and "masked" not in first + second:
                gradients = library.autograd.grad(kl.sum(), leaves + others, retain_graph=True, materialize_grads=True)
                results[f"{second} gradient"] = library.cat([each.flatten() for each in gradients])
        return results

    agree(program, 1e-8)


def test_every_divergence_is_registered():
    ours, theirs = ({(p.__name__, q.__name__) for p, q in t.distributions.kl._KL_REGISTRY} for t in (rtensor, torch))
    assert theirs <= ours


def test_every_name_is_there():
    for module in pkgutil.iter_modules(torch.distributions.__path__):
        ours, theirs = (getattr(t.distributions, module.name) for t in (rtensor, torch))
        assert set(theirs.__all__) <= set(ours.__all__)
    assert set(torch.distributions.__all__) == set(rtensor.distributions.__all__)


@pytest.mark.parametrize("name", ["normal", "exponential", "gamma", "bernoulli", "continuous bernoulli", "wishart"])
def test_an_exponential_family_derives_its_entropy(name):
    p, leaves = member(rtensor, name)
    derived, direct = rtensor.distributions.ExponentialFamily.entropy(p), p.entropy()
    gradients = [
        rtensor.autograd.grad(x.sum(), leaves, retain_graph=True, materialize_grads=True) for x in (derived, direct)
    ]
    rtensor.testing.assert_close((derived, gradients[0]), (direct, gradients[1]))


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
        lambda D, t: D.Binomial(3, t(0.5)).log_prob(t(4.0)),
        lambda D, t: D.Chi2(-1.0),
        lambda D, t: D.Geometric(0.0),
        lambda D, t: D.HalfNormal(1.0).log_prob(t(-1.0)),
        lambda D, t: D.LKJCholesky(1),
        lambda D, t: D.LogNormal(0.0, -1.0),
        lambda D, t: D.LowRankMultivariateNormal(t([0.0]), t([[1.0], [1.0]]), t([1.0])),
        lambda D, t: D.MixtureSameFamily(D.Categorical(t([0.5, 0.5])), D.Normal(t([0.0, 1.0, 2.0]), 1.0)),
        lambda D, t: D.Multinomial(2, t([0.5, 0.5])).log_prob(t([2.0, 1.0])),
        lambda D, t: D.NegativeBinomial(2, 1.0),
        lambda D, t: D.Pareto(2.0, 1.0).log_prob(t(1.0)),
        lambda D, t: D.RelaxedBernoulli(t(1.0), 2.0),
        lambda D, t: D.TransformedDistribution(D.Normal(0.0, 1.0), D.StickBreakingTransform()),
        lambda D, t: D.Wishart(1.0, t([[1.0, 0.0], [0.0, 1.0]])),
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

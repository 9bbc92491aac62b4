"""Distributions in their tails and at extreme parameters: values and gradients against mpmath's textbook formulas."""

import math

import mpmath as mp
import pytest

import rtensor as torch
from rtensor import distributions as D
from rtensor.distributions import kl_divergence


def log_beta(*alphas):
    return sum(map(mp.loggamma, alphas)) - mp.loggamma(sum(alphas))


def mean_logs(alphas):
    return [mp.digamma(alpha) - mp.digamma(sum(alphas)) for alpha in alphas]


def dirichlet_entropy(*alphas):
    return log_beta(*alphas) - mp.fdot([alpha - 1 for alpha in alphas], mean_logs(alphas))


def dirichlet_kl(p, q):
    return log_beta(*q) - log_beta(*p) + mp.fdot([a - b for a, b in zip(p, q, strict=True)], mean_logs(p))


def shares(*weights):
    return [weight / sum(weights) for weight in weights]


def softmax(*logits):
    return shares(*map(mp.exp, logits))


def entropy(p):
    return -sum(share * mp.log(share) for share in p)


def kl(p, q):
    return sum(a * mp.log(a / b) for a, b in zip(p, q, strict=True))


def normal_quantile(p):
    start = -mp.sqrt(-2 * mp.log(p)) if p < 0.1 else 0
    return mp.findroot(lambda z: mp.log(mp.ncdf(z) / p), start)


def normal_kl(m, s, n, t):
    return mp.log(t / s) + (s**2 + (m - n) ** 2) / (2 * t**2) - 0.5


def vector(*scalars):
    return torch.stack(scalars)


def plane(s, t):
    return D.MultivariateNormal(vector(s, t).detach() * 0, scale_tril=vector(s, t).diag())


PAIRS = [(1e-8, 1e-8), (1e-8, 1), (0.5, 3), (999, 1001), (1e7, 1e7), (1e12, 3), (1, 1e15), (3e15, 1e15)]
LOGITS = [(0, -20), (0, -120), (0, 80), (1e4, 1e4 - 30), (0.5, 0)]
SCALES = [(1, 1.0001), (1e-25, 1e25), (1e10, 1e-5), (3e30, 2e30), (2, 3)]
# The name, ours, the textbook's, and the arguments.
FORMULAS = [
    (
        "normal log_prob",
        lambda m, s, x: D.Normal(m, s).log_prob(x),
        lambda m, s, x: -(((x - m) / s) ** 2) / 2 - mp.log(s * mp.sqrt(2 * mp.pi)),
        [(0, 1e-30, 3e-30), (1, 1e30, 2e30), (0, 1, 1e10)],
    ),
    ("normal cdf", lambda m, s, x: D.Normal(m, s).cdf(x), lambda m, s, x: mp.ncdf(x, m, s), [(0, 1, -9), (1, 2, 17)]),
    (
        "normal icdf",
        lambda s, p: D.Normal(0, s).icdf(p),
        lambda s, p: s * normal_quantile(p),
        [(1, 1e-30), (2, 1e-7), (1, 0.3), (1, 0.999999)],
    ),
    (
        "normal kl",
        lambda s, t: kl_divergence(D.Normal(0, s), D.Normal(0, t)),
        lambda s, t: normal_kl(0, s, 0, t),
        SCALES,
    ),
    ("plane kl", lambda s, t: kl_divergence(plane(s, t), plane(t, t)), lambda s, t: normal_kl(0, s, 0, t), SCALES),
    ("plane stddev", lambda s, t: plane(s, t).stddev[0], lambda s, t: s, SCALES),
    (
        "log-normal variance",
        lambda m, s: D.LogNormal(m, s).variance,
        lambda m, s: mp.expm1(s**2) * mp.exp(2 * m + s**2),
        [(-120, 11), (50, 1e-25), (0, 1)],
    ),
    (
        "log-normal stddev",
        lambda m, s: D.LogNormal(m, s).stddev,
        lambda m, s: mp.sqrt(mp.expm1(s**2) * mp.exp(2 * m + s**2)),
        [(60, 1), (-60, 1)],
    ),
    (
        "log-normal icdf",
        lambda p: D.LogNormal(p.new_zeros(()), 1).icdf(p),
        lambda p: mp.exp(normal_quantile(p)),
        [(1e-20,)],
    ),
    (
        "laplace cdf",
        lambda s, x: D.Laplace(0, s).cdf(x),
        lambda s, x: mp.exp(x / s) / 2 if x < 0 else 1 - mp.exp(-x / s) / 2,
        [(1, -60), (1, 0), (2, 50)],
    ),
    (
        "laplace icdf",
        lambda s, p: D.Laplace(0, s).icdf(p),
        lambda s, p: s * (mp.log(2 * p) if p < 0.5 else -mp.log(2 - 2 * p)),
        [(1, 1e-30), (1, 0.5), (3, 0.999999)],
    ),
    ("laplace entropy", lambda s: D.Laplace(0, s).entropy(), lambda s: 1 + mp.log(2 * s), [(3e38,), (1e-30,)]),
    ("laplace stddev", lambda s: D.Laplace(0, s).stddev, lambda s: mp.sqrt(2) * s, [(1e30,), (1e-30,)]),
    (
        "laplace kl",
        lambda m, s, t: kl_divergence(D.Laplace(m, s), D.Laplace(0, t)),
        lambda m, s, t: s / t * mp.exp(-m / s) + m / t - mp.log(s / t) - 1,
        [(1e-5, 1, 1), (1e20, 1e-25, 1e25), (3, 2, 1)],
    ),
    ("uniform mean", lambda a, b: D.Uniform(a, b).mean, lambda a, b: (a + b) / 2, [(2e38, 3e38)]),
    ("uniform entropy", lambda a, b: D.Uniform(a, b).entropy(), lambda a, b: mp.log(b - a), [(-3e38, 3e38)]),
    ("uniform stddev", lambda b: D.Uniform(0, b).stddev, lambda b: b / mp.sqrt(12), [(1e30,), (1e-30,)]),
    (
        "exponential cdf",
        lambda r, x: D.Exponential(r).cdf(x),
        lambda r, x: -mp.expm1(-r * x),
        [(1e-20, 1e-10), (2, 15)],
    ),
    ("exponential icdf", lambda r, p: D.Exponential(r).icdf(p), lambda r, p: -mp.log1p(-p) / r, [(2, 1e-30)]),
    ("exponential stddev", lambda r: D.Exponential(r).stddev, lambda r: 1 / r, [(1e30,), (1e-15,)]),
    (
        "exponential kl",
        lambda r, s: kl_divergence(D.Exponential(s), D.Exponential(r)),
        lambda r, s: r / s - mp.log(r / s) - 1,
        SCALES,
    ),
    (
        "gamma log_prob",
        lambda a, r, x: D.Gamma(a, r).log_prob(x),
        lambda a, r, x: a * mp.log(r) + (a - 1) * mp.log(x) - r * x - mp.loggamma(a),
        [
            (1e7, 1, 1.0003e7),
            (1e14, 2, 5.000001e13),
            (1, 2, 1e-30),
            (1e-20, 1e-20, 1e-15),
            (1e9, 1, 1),
            (3, 2, 1),
            (999, 1, 990),
            (1000, 1, 990),
        ],
    ),
    (
        "gamma entropy",
        lambda a, r: D.Gamma(a, r).entropy(),
        lambda a, r: a - mp.log(r) + mp.loggamma(a) + (1 - a) * mp.digamma(a),
        PAIRS,
    ),
    ("gamma stddev", lambda a, r: D.Gamma(a, r).stddev, lambda a, r: mp.sqrt(a) / r, [(4, 1e30)]),
    (
        "gamma kl",
        lambda a, r, b, s: kl_divergence(D.Gamma(a, r), D.Gamma(b, s)),
        lambda a, r, b, s: (
            (a - b) * mp.digamma(a) + mp.loggamma(b) - mp.loggamma(a) + a * (s / r - 1) - b * mp.log(s / r)
        ),
        [(1e7, 1, 1.0001e7, 1), (1e14, 1, 2e14, 2), (1e-8, 1e20, 3, 1e-20), (2, 3, 4, 5)],
    ),
    (
        "beta log_prob",
        lambda a, b, x: D.Beta(a, b).log_prob(x),
        lambda a, b, x: (a - 1) * mp.log(x) + (b - 1) * mp.log1p(-x) - log_beta(a, b),
        [(1e7, 1e7, 0.5001), (3e14, 1e14, 0.75), (2, 1e10, 3e-10), (1e-8, 1e-8, 1e-30), (1, 3, 1e-30), (2, 3, 0.9)],
    ),
    ("beta entropy", lambda a, b: D.Beta(a, b).entropy(), dirichlet_entropy, PAIRS),
    ("beta mean", lambda a, b: D.Beta(a, b).mean, lambda a, b: a / (a + b), [*PAIRS, (3e38, 3e38)]),
    ("beta variance", lambda a, b: D.Beta(a, b).variance, lambda a, b: a * b / (a + b) ** 2 / (a + b + 1), PAIRS),
    (
        "beta kl",
        lambda a, b, c, d: kl_divergence(D.Beta(a, b), D.Beta(c, d)),
        lambda a, b, c, d: dirichlet_kl([a, b], [c, d]),
        [(1e7, 1e7, 1.001e7, 1e7), (1e14, 1e14, 1, 1), (1e-8, 1, 2, 3), (1, 1e12, 2, 3e12)],
    ),
    (
        "dirichlet log_prob",
        lambda a, b, c: D.Dirichlet(vector(a, b, c)).log_prob(a.new_tensor([0.25, 0.25, 0.5])),
        lambda a, b, c: (a + b - 2) * mp.log(0.25) + (c - 1) * mp.log(0.5) - log_beta(a, b, c),
        [(1e7, 1.001e7, 2e7), (1e-9, 1, 1e9)],
    ),
    (
        "dirichlet entropy",
        lambda *alphas: D.Dirichlet(vector(*alphas)).entropy(),
        dirichlet_entropy,
        [(1e7, 1e7, 2e7), (1e-9, 1, 1e9)],
    ),
    *(
        (
            f"poisson log_prob of {count}",
            lambda r, count=count: D.Poisson(r).log_prob(r.new_tensor(float(count))),
            lambda r, count=count: count * mp.log(r) - r - mp.loggamma(count + 1),
            [(count * 1.001 + 1e-30,), (1e-10,), (1e20,)],
        )
        for count in (0, 3, 999, 1000, 2**23, 2**70)
    ),
    (
        "poisson kl",
        lambda r, s: kl_divergence(D.Poisson(r), D.Poisson(s)),
        lambda r, s: r * mp.log(r / s) + s - r,
        [(1e7, 1e7 + 100), (1e-25, 1e25), (1e10, 1e-10)],
    ),
    ("bernoulli one", lambda p: D.Bernoulli(p).log_prob(p.new_ones(())), mp.log, [(1e-30,), (1,), (0.9999999,)]),
    ("bernoulli zero", lambda p: D.Bernoulli(p).log_prob(p.new_zeros(())), lambda p: mp.log1p(-p), [(1e-30,), (0,)]),
    ("bernoulli logits", lambda p: D.Bernoulli(p).logits, lambda p: mp.log(p / (1 - p)), [(1e-30,), (0.9999999,)]),
    ("bernoulli entropy", lambda p: D.Bernoulli(p).entropy(), lambda p: entropy([p, 1 - p]), [(1e-30,), (0.3,)]),
    (
        "logit log_prob",
        lambda x: D.Bernoulli(logits=x).log_prob(x.new_ones(())),
        lambda x: mp.log(softmax(x, 0)[0]),
        [(40,), (-1e4,), (0,)],
    ),
    ("logit entropy", lambda x: D.Bernoulli(logits=x).entropy(), lambda x: entropy(softmax(x, 0)), [(50,), (-50,)]),
    ("logit variance", lambda x: D.Bernoulli(logits=x).variance, lambda x: mp.fprod(softmax(x, 0)), [(50,), (-50,)]),
    (
        "logit kl",
        lambda x, y: kl_divergence(D.Bernoulli(logits=x), D.Bernoulli(logits=y)),
        lambda x, y: kl(softmax(x, 0), softmax(y, 0)),
        [(0, 1e4), (50, 0), (30, 40), (-200, 200), (1, 1.001)],
    ),
    (
        "bernoulli kl",
        lambda p, q: kl_divergence(D.Bernoulli(p), D.Bernoulli(q)),
        lambda p, q: kl([p, 1 - p], [q, 1 - q]),
        [(0.5, 1e-30), (1e-20, 1e-10)],
    ),
    (
        "weights log_prob",
        lambda a, b: D.Categorical(vector(a, b)).log_prob(torch.tensor(0)),
        lambda a, b: mp.log(a / (a + b)),
        [(1e-20, 1), (1, 1e-20), (1e-30, 1e30), (3e38, 3e38)],
    ),
    (
        "weights entropy",
        lambda a, b: D.Categorical(vector(a, b)).entropy(),
        lambda a, b: entropy(shares(a, b)),
        [(1, 1e-20), (2, 3)],
    ),
    (
        "one-hot log_prob",
        lambda x, y: D.OneHotCategorical(logits=vector(x, y)).log_prob(x.new_tensor([1, 0])),
        lambda x, y: mp.log(softmax(x, y)[0]),
        LOGITS,
    ),
    (
        "one-hot variance",
        lambda x, y: D.OneHotCategorical(logits=vector(x, y)).variance[0],
        lambda x, y: mp.fprod(softmax(x, y)),
        LOGITS,
    ),
    (
        "categorical entropy",
        lambda x, y: D.Categorical(logits=vector(x, y)).entropy(),
        lambda x, y: entropy(softmax(x, y)),
        LOGITS,
    ),
    (
        "categorical kl",
        lambda x, y: kl_divergence(D.Categorical(logits=vector(x, x * 0)), D.Categorical(logits=vector(y, y * 0))),
        lambda x, y: kl(softmax(x, 0), softmax(y, 0)),
        [(0, 1e4), (50, 0), (30, 40), (-200, 200)],
    ),
    (
        "binomial log_prob",
        lambda x: D.Binomial(2**23, logits=x).log_prob(x.new_tensor(2.0**22)),
        lambda x: mp.log(mp.binomial(2**23, 2**22) * mp.fprod(softmax(x, 0)) ** 2**22),
        [(1e-3,), (-1e4,), (50,)],
    ),
    (
        "binomial none",
        lambda p: D.Binomial(5000, p).log_prob(p.new_zeros(())),
        lambda p: 5000 * mp.log1p(-p),
        [(1e-30,), (0.5,)],
    ),
    (
        "negative binomial log_prob",
        lambda r, p: D.NegativeBinomial(r, p).log_prob(r.new_tensor(3.0)),
        lambda r, p: mp.log(mp.rf(r, 3) / 6 * p**3) + r * mp.log1p(-p),
        [(1e12, 1e-12), (1e-20, 0.5), (2, 1e-30)],
    ),
    ("geometric entropy", lambda p: D.Geometric(p).entropy(), lambda p: entropy([p, 1 - p]) / p, [(1e-20,), (0.9999,)]),
    (
        "cauchy cdf",
        lambda x: D.Cauchy(0, x.new_ones(())).cdf(x),
        lambda x: mp.atan(x) / mp.pi + 0.5,
        [(-1e15,), (0,), (3,)],
    ),
    (
        "cauchy icdf",
        lambda p: D.Cauchy(0, p.new_ones(())).icdf(p),
        lambda p: -mp.cot(mp.pi * p),
        [(1e-15,), (0.5001,), (0.99999,)],
    ),
    (
        "cauchy log_prob",
        lambda s, x: D.Cauchy(0, s).log_prob(x),
        lambda s, x: mp.log(s / mp.pi / (s**2 + x**2)),
        [(1, 1e30), (2, 1)],
    ),
    ("half-normal cdf", lambda s, x: D.HalfNormal(s).cdf(x), lambda s, x: mp.erf(x / s / mp.sqrt(2)), [(1, 1e-20)]),
    (
        "student log_prob",
        lambda n, x: D.StudentT(n).log_prob(x),
        lambda n, x: -(n + 1) / 2 * mp.log1p(x**2 / n) - log_beta(n / 2, 0.5) - mp.log(n) / 2,
        [(1e12, 2), (1e-10, 1), (3, 1e30)],
    ),
    (
        "fisher-snedecor log_prob",
        lambda a, b, x: D.FisherSnedecor(2 * a, 2 * b).log_prob(x),
        lambda a, b, x: a * mp.log(a * x / b) - (a + b) * mp.log1p(a * x / b) - mp.log(x) - log_beta(a, b),
        [(1e9, 1e9, 1.0001), (1, 1e12, 2), (2, 3, 1e30)],
    ),
    ("gumbel cdf", lambda s, x: D.Gumbel(0, s).cdf(x), lambda s, x: mp.exp(-mp.exp(-x / s)), [(1, -4), (2, 30)]),
    ("pareto cdf", lambda a, x: D.Pareto(1, a).cdf(x), lambda a, x: 1 - x**-a, [(1e-20, 2), (3, 1.000001)]),
    (
        "generalized pareto tail",
        lambda c, x: D.GeneralizedPareto(0, 1, c).log_survival_function(x),
        lambda c, x: -mp.log1p(c * x) / c,
        [(1e-12, 3), (-1e-3, 2), (2, 1e30)],
    ),
    (
        "weibull variance",
        lambda s, k: D.Weibull(s, k).variance,
        lambda s, k: s**2 * (mp.gamma(1 + 2 / k) - mp.gamma(1 + 1 / k) ** 2),
        [(1, 1e8), (1, 1001), (1, 999), (1e-30, 0.04)],
    ),
    (
        "kumaraswamy cdf",
        lambda a, b, x: D.Kumaraswamy(a, b).cdf(x),
        lambda a, b, x: 1 - (1 - x**a) ** b,
        [(2, 3, 1e-12), (1e-10, 0.1, 0.5), (3, 1e12, 1e-4)],
    ),
    (
        "continuous bernoulli mean",
        lambda x: D.ContinuousBernoulli(logits=x).mean,
        lambda x: -1 / mp.expm1(-x) - 1 / x,
        [(1e-9,), (0.029,), (0.031,), (-1e6,), (40,)],
    ),
    (
        "continuous bernoulli log_prob",
        lambda t, x: D.ContinuousBernoulli(logits=t).log_prob(x),
        lambda t, x: t * x + mp.log(t / mp.expm1(t)),
        [(1e-9, 0.25), (1e6, 0.999999), (-1e6, 1e-7)],
    ),
    (
        "von mises log_prob",
        lambda k, x: D.VonMises(0, k).log_prob(x),
        lambda k, x: k * mp.cos(x) - mp.log(2 * mp.pi * mp.besseli(0, k)),
        [(1e6, 1e-3), (1e-10, 1), (3, 2)],
    ),
    ("softplus inverse", lambda y: D.SoftplusTransform().inv(y), lambda y: mp.log(mp.expm1(y)), [(1e-30,), (200,)]),
    (
        "tanh jacobian",
        lambda x: D.TanhTransform().log_abs_det_jacobian(x, x.tanh()),
        lambda x: -2 * mp.log(mp.cosh(x)),
        [(200,), (1,)],
    ),
]
CASES = [
    pytest.param(ours, exact, point, id=f"{name} at {point}")
    for name, ours, exact, points in FORMULAS
    for point in points
]


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 3e-5), (torch.float64, 1e-8)])
@pytest.mark.parametrize(("ours", "exact", "point"), CASES)
def test_values_and_gradients(ours, exact, point, dtype, tolerance):
    leaves = [torch.tensor(x, dtype=dtype, requires_grad=True) for x in point]
    result = ours(*leaves)
    gradients = torch.autograd.grad(result, leaves, materialize_grads=True)
    least = torch.finfo(dtype).tiny
    assert result.dtype == dtype
    with mp.workdps(150):
        at = [mp.mpf(leaf.item()) for leaf in leaves]
        value = exact(*at)
        assert result.item() == pytest.approx(float(value), rel=tolerance, abs=least)
        sizes = [abs(x) or 1 for x in at]
        slopes = [
            mp.diff(lambda x, i=i: exact(*at[:i], x, *at[i + 1 :]), at[i], h=sizes[i] * mp.mpf(10) ** -50)
            for i in range(len(at))
        ]
        # A slope that all but vanishes is judged beside the others.
        greatest = max(abs(value), *(abs(slope) * size for slope, size in zip(slopes, sizes, strict=True)))
        for gradient, slope, size in zip(gradients, slopes, sizes, strict=True):
            allowed = max(float(greatest / size) * tolerance / 100, least)
            assert gradient.item() == pytest.approx(float(slope), rel=10 * tolerance, abs=allowed)


t = torch.tensor


@pytest.mark.parametrize(
    ("compute", "at", "expected", "slope"),
    [
        (lambda p: D.Bernoulli(p).log_prob(t(1.0)), 0, -math.inf, 0),
        (lambda p: D.Bernoulli(p).entropy(), 1, 0, None),
        (lambda x: D.Bernoulli(logits=x).log_prob(t(1.0)), math.inf, 0, 0),
        (lambda x: D.Bernoulli(logits=x).entropy(), -math.inf, 0, 0),
        (lambda q: kl_divergence(D.Bernoulli(0.0), D.Bernoulli(q)), 0, 0, 1),
        (lambda q: kl_divergence(D.Bernoulli(logits=-200.0), D.Bernoulli(q)), 0, math.inf, None),
        (lambda p: D.Categorical(vector(t(2.0), p)).log_prob(t(0)), 0, 0, -0.5),
        (lambda p: D.Categorical(vector(t(2.0), p)).log_prob(t(1)), 0, -math.inf, 0),
        (lambda p: D.Categorical(vector(t(0.1), t(0.1), p)).entropy(), 0, math.log(2), None),
        (lambda x: kl_divergence(*[D.Categorical(logits=vector(x, t(-math.inf)))] * 2), 3, 0, 0),
        (lambda r: D.Poisson(r).log_prob(t(0.0)), 0, 0, -1),
        (lambda r: D.Poisson(r).log_prob(t([0, 5000]))[0], 0, 0, -1),
        (lambda r: D.Poisson(r).log_prob(t(2)), 0, -math.inf, None),
        (lambda r: kl_divergence(D.Poisson(0.0), D.Poisson(r)), 0, 0, 1),
        (lambda x: D.Gamma(1.0, 2.0).log_prob(x), 0, math.log(2), -2),
        (lambda r: D.Gamma(0.5, r).log_prob(t(0.0)), 2, math.inf, None),
        (lambda x: D.Gamma(2.0, 1.0).log_prob(x), math.inf, -math.inf, 0),
        (lambda x: D.Beta(3.0, 1.0).log_prob(x), 1, math.log(3), 2),
        (lambda a: D.Beta(a, 2.0).log_prob(t(0.0)), 2, -math.inf, None),
        (lambda s: D.Normal(0, s).cdf(t(math.inf)), 2, 1, 0),
        (lambda s: D.Laplace(0, s).cdf(t(-math.inf)), 2, 0, 0),
        (lambda r: D.Exponential(r).cdf(t(math.inf)), 2, 1, 0),
    ],
)
def test_edges_of_the_support(compute, at, expected, slope):
    """Where there is no slope, the gradient must still be finite, so that the element can be masked."""
    leaf = t(float(at), requires_grad=True)
    result = compute(leaf)
    result.backward()
    assert result.item() == pytest.approx(expected)
    assert leaf.grad.isfinite() if slope is None else leaf.grad.item() == pytest.approx(slope)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
@pytest.mark.parametrize(
    "make",
    [
        lambda t: D.Uniform(t(1), t(1) + 4 * torch.finfo(t(1).dtype).eps),
        lambda t: D.Uniform(t(-torch.finfo(t(1).dtype).max), t(torch.finfo(t(1).dtype).max)),
        lambda t: D.LogNormal(t(0), t(1000)),
        lambda t: D.Laplace(t(0), t(1)),
        lambda t: D.Exponential(t(1000)),
        lambda t: D.Gamma(t(1e-4), t(1)),
        lambda t: D.Beta(t(1e-4), t(1e-4)),
        lambda t: D.Dirichlet(t([1e-4] * 50)),
        lambda t: D.Categorical(t([0, 1, 0, 1e-3, 0])),
        lambda t: D.Poisson(t([0, 1e-4, 1e4])),
        lambda t: D.Binomial(100, t([0, 1e-4, 1])),
        lambda t: D.ContinuousBernoulli(t([0, 0.5, 1])),
        lambda t: D.FisherSnedecor(t(1e-3), t(1e-3)),
        lambda t: D.Geometric(t([1e-3, 1])),
        lambda t: D.Gumbel(t(0), t(1)),
        lambda t: D.InverseGamma(t(1e-3), t(1)),
        lambda t: D.Kumaraswamy(t(1e-3), t([1e-3, 1e3])),
        lambda t: D.LKJCholesky(4, t(1e-3)),
        lambda t: D.LogisticNormal(t([0, 0, 0]), t(50)),
        lambda t: D.NegativeBinomial(t([0, 1e-3, 5]), t([0.5, 0.5, 0])),
        lambda t: D.Pareto(t(1), t(1e-3)),
        lambda t: D.RelaxedBernoulli(t(1e-2), t([0, 0.5, 1])),
        lambda t: D.RelaxedOneHotCategorical(t(1e-2), t([0, 0.5, 0.5])),
        lambda t: D.StudentT(t(1e-3)),
        lambda t: D.VonMises(t(0), t([1e-4, 1e4])),
        lambda t: D.Weibull(t(1), t(1e-2)),
    ],
)
def test_samples_stay_inside_the_support(make, dtype):
    torch.manual_seed(0)
    law = make(lambda x: torch.tensor(x, dtype=dtype))
    assert law.log_prob(law.sample((1000,))).isfinite().all()


def test_tiny_concentrations_give_the_corners():
    torch.manual_seed(0)
    drawn = D.Dirichlet(t([1e-6, 3e-6])).sample((4000,))
    assert (drawn.amax(-1) > 0.99).float().mean() > 0.99 and abs(drawn[:, 0].mean() - 0.25) < 0.03

"""Random tensors."""

import numpy as np

from arrays import FEW_REAL, ORDERED, REAL, assert_close

from .._common import typed
from .._distributions import DRAWS, chance, numpy, random, shape, tensor
from .._draw import POSITIVE, Domain


def shuffled(actual, expected, tolerance, scale):
    assert_close(np.sort(actual), np.sort(expected), 0)
    assert actual.size < 20 or (actual != np.sort(actual)).any()


def multinomial(weights, count, replacement):
    return np.array([numpy().choice(len(row), count, replacement, row / row.sum()) for row in weights])


def dirichlet(concentrations):
    deviates = numpy().gamma(concentrations)
    return deviates / deviates.sum(-1, keepdims=True)


SAMPLES = [
    random("rand", typed(lambda d: [shape(d)]), lambda size: numpy().random(size)),
    random("randn", typed(lambda d: [shape(d)]), lambda size: numpy().normal(size=size)),
    random(
        "randint",
        typed(lambda d: (d.integer(1, 9), shape(d))),
        lambda n, size: numpy().integers(0, n, size),
        dtypes=REAL,
    ),
    random("randint", lambda d: (d.integer(-9, 0), 3, shape(d)), lambda *args: numpy().integers(*args)),
    random(
        "randperm",
        typed(lambda d: [0 if d.empty else d.grown(d.integer(1, 100))]),
        np.arange,
        dtypes=REAL,
        compare=shuffled,
    ),
    random("rand_like", lambda d: [tensor(d)], lambda x: numpy().random(x.shape)),
    random("randn_like", lambda d: [tensor(d)], lambda x: numpy().normal(size=x.shape)),
    random("normal", typed(lambda d: (d.choice(3.0, -1.0), 0.5, shape(d))), lambda *args: numpy().normal(*args)),
    random(
        "normal", lambda d: (x := tensor(d), d.sized(*x.shape, domain=POSITIVE)), lambda *args: numpy().normal(*args)
    ),
    random("bernoulli", lambda d: [tensor(d, d.choice(Domain(0, 0.3), Domain(0.6, 1)))], lambda p: chance(p, p)),
    random("multinomial", lambda d: (d.sized(2, d.grown(5), domain=POSITIVE), d.grown(DRAWS), True), multinomial),
    random(
        "multinomial",
        lambda d: (d.sized(1, n := d.grown(30), domain=POSITIVE), n, False),
        multinomial,
        compare=shuffled,
    ),
    random("uniform_", lambda d: (tensor(d), d.choice(-2, 1), 3), lambda x, *args: numpy().uniform(*args, x.shape)),
    random("normal_", lambda d: (tensor(d), d.choice(-2, 1), 3), lambda x, *args: numpy().normal(*args, x.shape)),
    random("bernoulli_", lambda d: (tensor(d), d.choice(0.2, 0.9)), chance, dtypes=ORDERED),
    random(
        "exponential_", lambda d: (tensor(d), d.choice(0.5, 3)), lambda x, rate: numpy().exponential(1 / rate, x.shape)
    ),
    random(
        "randint_like",
        lambda d: (tensor(d), 2, 9),
        lambda x, *ends: numpy().integers(*ends, x.shape, int).astype(x.dtype),
    ),
    random(
        "random_",
        lambda d: (tensor(d), 7),
        lambda x, n: numpy().integers(0, n, x.shape).astype(x.dtype),
        dtypes=FEW_REAL,
    ),
    random("log_normal_", lambda d: (tensor(d), 1, 0.5), lambda x, *args: numpy().lognormal(*args, x.shape)),
    random(
        "cauchy_", lambda d: (tensor(d), 1, 2), lambda x, mid, width: mid + width * numpy().standard_cauchy(x.shape)
    ),
    random(
        "geometric_",
        lambda d: (tensor(d), 0.3),
        lambda x, p: numpy().geometric(p, x.shape).astype(x.dtype),
        dtypes=REAL,
    ),
    random("_log_standard_gamma", lambda d: [tensor(d, Domain(0.5, 5))], lambda x: np.log(numpy().gamma(x))),
    random("poisson", lambda d: [tensor(d, d.choice(Domain(0, 30), POSITIVE))], lambda x: numpy().poisson(x) * 1.0),
    random("_standard_gamma", lambda d: [tensor(d, Domain(0.5, 5))], lambda x: numpy().gamma(x)),
    random(
        "_sample_dirichlet", lambda d: [d.sized(0 if d.empty else d.grown(DRAWS), 3, domain=Domain(0.5, 5))], dirichlet
    ),
    random(
        "binomial",
        lambda d: [d.sized(domain=d.choice(Domain(4, 4), Domain(64, 64))), tensor(d)],
        lambda n, p: numpy().binomial(n.astype(int), p) * 1.0,
    ),
]

"""Random operators against exact distributions, with more draws than their samples take."""

import numpy as np
import pytest
from scipy import stats

import rtensor as torch
from rtensor.nn import functional as F

DRAWS, LEAST_P = 50_000, 1e-4


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def assert_follows(draws, law):
    """Compares the counts in bins that are about equally likely."""
    edges = np.unique(law.ppf(np.linspace(0.02, 0.98, 25)))
    edges = edges[law.sf(edges) > 0]
    counts = np.bincount(np.searchsorted(edges, draws.double().flatten().numpy()), minlength=len(edges) + 1)
    assert stats.chisquare(counts, np.diff([0, *law.cdf(edges), 1]) * draws.numel()).pvalue > LEAST_P


@pytest.mark.parametrize("rate", [0.1, 3, 9.9, 10, 47.5, 1e4, 1e9])
def test_poisson(rate):
    assert_follows(torch.poisson(torch.full([DRAWS], rate, dtype=torch.float64)), stats.poisson(rate))


@pytest.mark.parametrize(
    ("fill", "law"),
    [
        (lambda x: x.log_normal_(0.5, 2), stats.lognorm(2, scale=np.exp(0.5))),
        (lambda x: x.cauchy_(-1, 3), stats.cauchy(-1, 3)),
        (lambda x: x.geometric_(0.05), stats.geom(0.05)),
        (lambda x: x.random_(-3, 8), stats.randint(-3, 8)),
        (lambda x: x.random_(), stats.randint(0, 2**24 + 1)),
        (lambda x: x.byte().random_(), stats.randint(0, 256)),
        (lambda x: torch.randint_like(x, 5), stats.randint(0, 5)),
        (lambda x: F.rrelu(x - 1, 0.25, 0.75, training=True), stats.uniform(-0.75, 0.5)),
    ],
)
def test_fills(fill, law):
    assert_follows(fill(torch.zeros(DRAWS)), law)


@pytest.mark.parametrize("concentration", [0.05, 0.9, 1, 4.5, 1e12])
def test_gamma(concentration):
    law = torch.distributions.Gamma(torch.tensor(concentration, dtype=torch.float64), 2)
    assert_follows(law.sample((DRAWS,)), stats.gamma(concentration, scale=0.5))


@pytest.mark.parametrize(("a", "b"), [(-2, 2), (-0.1, 0.3), (1.5, 3), (-31, -30), (3, np.inf), (2, 1e6)])
def test_truncated_normal(a, b):
    drawn = torch.nn.init.trunc_normal_(torch.empty(DRAWS), 0, 1, a, b)
    assert a <= drawn.min() and drawn.max() <= b
    assert_follows(drawn, stats.truncnorm(a, b))


def test_truncated_normal_ends_when_rounding_rejects_every_draw():
    assert torch.nn.init.trunc_normal_(torch.empty(2).half(), 1000.2, 0.01, 1000.22, 1000.24).tolist() == [1000] * 2


def test_integers_do_not_round_or_wrap_out_of_their_range():
    drawn = torch.randint(2049, 5000, (DRAWS,), dtype=torch.float16).float()
    assert drawn.min() >= 2049 and drawn.max() < 5000
    assert torch.empty(1000, dtype=torch.int8).geometric_(1e-3).min() >= 1


@pytest.mark.parametrize("weight", [1e-45, 3e38])
def test_multinomial_of_extreme_weights(weight):
    weights = torch.tensor([0, weight, weight]).expand(DRAWS, 3)
    assert_follows(torch.multinomial(weights, 1) - 1, stats.bernoulli(0.5))


def test_hard_gumbel_softmax_chooses_by_the_softmax():
    law = stats.binom(4, 0.3)
    chosen = F.gumbel_softmax(torch.tensor(law.logpmf(range(5))).expand(DRAWS, 5), tau=3, hard=True)
    assert chosen.unique().tolist() == [0, 1]
    assert_follows(chosen.argmax(1), law)


@pytest.mark.parametrize(("dropout", "rank"), [(F.dropout1d, 1), (F.dropout2d, 2), (F.dropout3d, 3)])
def test_whole_channels_drop(dropout, rank):
    channels = dropout(torch.ones(100, 50, *[2] * rank), 0.75).flatten(2)
    assert torch.equal(channels.amin(2), channels.amax(2)) and channels.unique().tolist() == [0, 4]
    assert_follows(channels[..., 0] / 4, stats.bernoulli(0.25))


def test_alpha_dropout_keeps_the_mean_and_the_variance():
    spread, mean = torch.std_mean(F.alpha_dropout(torch.randn(DRAWS), 0.3, training=True))
    assert abs(mean) < 0.02 and abs(spread - 1) < 0.02


@pytest.mark.parametrize(
    "fill",
    [
        lambda x: torch.poisson(x - 2),
        lambda x: torch.poisson(x * float("nan")),
        lambda x: x.log_normal_(0, -1),
        lambda x: x.log_normal_(0, 0),
        lambda x: torch.multinomial(torch.ones(4), 3, out=x),
        lambda x: x.cauchy_(0, 0),
        lambda x: x.geometric_(1),
        lambda x: x.random_(3, 3),
        lambda x: F.rrelu(x, 0.5, 0.25),
    ],
)
def test_bad_parameters_are_refused(fill):
    x = torch.ones(3)
    with pytest.raises(RuntimeError, match="expected"):
        fill(x)
    assert x.tolist() == [1, 1, 1]

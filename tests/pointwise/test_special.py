"""Special functions at extreme arguments, and the gradients that their samples cannot check."""

import math

import mpmath as mp
import pytest
from scipy import stats

import rtensor as torch
from rtensor import special


def doubles(*values):
    return torch.tensor(values, dtype=torch.float64)


def upper_gamma(a, x):
    return mp.gammainc(a, x, mp.inf, regularized=True)


SIZES = [(x,) for x in (1e-20, 0.01, 0.99, 1, 3, 19.9, 20, 700)]
SHARES = [
    (a, x)
    for a in (1e-9, 0.3, 0.6, 11, 13, 1e4, 1e6)
    for x in (a - 3 * a**0.5, a, a + 0.99, a + 1, a + 1 + 4 * a**0.5)
    if x > 0
]
CASES = {
    "i0": (lambda x: mp.besseli(0, x), [*SIZES, (713,)]),
    "i1e": (lambda x: mp.besseli(1, x) * mp.exp(-x), [*SIZES, (1e300,)]),
    "modified_bessel_k0": (lambda x: mp.besselk(0, x), SIZES),
    "scaled_modified_bessel_k1": (lambda x: mp.besselk(1, x) * mp.exp(x), [*SIZES, (1e300,)]),
    "airy_ai": (mp.airyai, [(x,) for x in (-30, -10.2, -9.9, -5, -0.2, 0, 1.39, 1.41, 10)]),
    "gammainc": (lambda a, x: 1 - upper_gamma(a, x), SHARES),
    "gammaincc": (upper_gamma, SHARES),
    "zeta": (mp.zeta, [(1.001, 0.01), (2, 1), (10, 30), (3, -2.3), (2, -0.5)]),
}


@pytest.mark.parametrize("name", CASES)
def test_values_on_both_sides_of_each_change_of_method(name):
    reference, points = CASES[name]
    found = getattr(special, name)(*doubles(*points).T).tolist()
    with mp.workdps(40):
        assert found == pytest.approx([float(reference(*map(mp.mpf, point))) for point in points], rel=3e-14, abs=0)


def test_limits():
    assert special.i1(doubles(math.inf, -math.inf, 0)).tolist() == [math.inf, -math.inf, 0]
    assert special.modified_bessel_k1(doubles(0, math.inf)).tolist() == [math.inf, 0]
    assert torch.igamma(doubles(0, 1, math.inf, 1), doubles(1, 0, 1, math.inf)).tolist() == [1, 0, 0, 1]
    assert special.zeta(2, doubles(-1e15 + 0.5)).item() == pytest.approx(math.pi**2)
    assert special.chebyshev_polynomial_t(doubles(9, -9), 501).tolist() == [math.inf, -math.inf]
    assert special.legendre_polynomial_p(doubles(0.5), 1e18).isnan()


@pytest.mark.parametrize("function", [torch.igamma, torch.igammac, special.zeta])
def test_only_the_second_argument_has_a_gradient(function):
    a, x = doubles(1.5, 2, 7), doubles(0.3, 4, 6).requires_grad_()
    assert torch.autograd.gradcheck(lambda x: function(a, x), [x])
    assert torch.autograd.gradgradcheck(lambda x: function(a, x), [x])
    with pytest.raises(NotImplementedError, match="input"):
        function(a.requires_grad_(), x).sum().backward()


@pytest.mark.parametrize("function", [special.i1, special.i1e])
def test_the_slope_at_zero(function):
    x = doubles(0).requires_grad_()
    assert torch.autograd.grad(function(x), x)[0].item() == 0.5


@pytest.mark.parametrize("concentration", [0.05, 1, 30, 2e6])
def test_a_gamma_deviate_moves_as_its_quantile_does(concentration):
    a, step = torch.full([20], concentration, dtype=torch.float64, requires_grad=True), concentration * 1e-5
    for draw in (torch._standard_gamma, lambda a: torch._log_standard_gamma(a).exp()):
        torch.manual_seed(0)
        x = draw(a)
        share = stats.gamma.cdf(x.tolist(), concentration)
        below, above = (stats.gamma.ppf(share, concentration + shift) for shift in (-step, step))
        assert torch.autograd.grad(x.sum(), a)[0].tolist() == pytest.approx((above - below) / (2 * step), rel=1e-5)


def test_float_power_in_place_needs_double_precision():
    assert doubles(3).float_power_(2).item() == 9
    with pytest.raises(RuntimeError, match="float64"):
        torch.ones(1).float_power_(2)

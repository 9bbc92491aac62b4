"""The incomplete gamma functions, and the zeta function. tests/pointwise/test_special.py checks their gradients."""

from functools import partial

from scipy import special

from arrays import FLOAT, assert_close

from .._draw import POSITIVE, Domain, tensors
from .._sample import Sample


def deviate_slope(a, x, step=1e-5):
    tail = special.gammaincc(a, x)
    return (special.gammainccinv(a + step, tail) - special.gammainccinv(a - step, tail)) / (2 * step)


values = partial(Sample, dtypes=FLOAT, order=0, slack=16)

SAMPLES = [
    values("igamma", tensors(POSITIVE, POSITIVE), special.gammainc),
    values("igammac", tensors(POSITIVE, POSITIVE), special.gammaincc),
    values("special_zeta", tensors(Domain(1.25, 4), POSITIVE), special.zeta),
    values(
        "_standard_gamma_grad",
        lambda d: (a := d.tensor(domain=Domain(0.5, 3)), d.sized(*a.shape, domain=Domain(0.5, 4))),
        deviate_slope,
        compare=lambda actual, expected, tolerance, scale: assert_close(actual, expected, max(tolerance, 1e-7), scale),
    ),
]

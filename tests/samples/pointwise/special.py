"""Special functions."""

import numpy as np
from scipy import special

from arrays import FEW_REAL, ORDERED, REAL

from .._draw import ANY, NONZERO, POSITIVE, PROBABILITY, Domain, tensors, with_number
from .._sample import Sample
from ._common import ONE, analytic


def logit(x, eps=None):
    return special.logit(x if eps is None else np.clip(x, eps, 1 - eps))


SAMPLES = [
    analytic("sinc", tensors(NONZERO), np.sinc),
    analytic("logit", tensors(PROBABILITY, eps=[0.25]), logit, ORDERED),
    analytic("erf", ONE, special.erf, ORDERED),
    analytic("erfc", ONE, special.erfc, ORDERED),
    Sample("lgamma", tensors(POSITIVE), special.gammaln, ORDERED, to_float=True),
    Sample("digamma", tensors(POSITIVE), special.digamma, ORDERED, to_float=True),
    Sample(
        "polygamma", lambda d: (d.integer(2, 3), d.tensor(domain=POSITIVE)), special.polygamma, ORDERED, to_float=True
    ),
    Sample("mvlgamma", with_number(1, 2, 3, domain=Domain(1.5, 4)), special.multigammaln, REAL, to_float=True),
    analytic("xlogy", tensors(ANY, POSITIVE), special.xlogy, ORDERED),
    analytic("special_entr", tensors(POSITIVE), special.entr, FEW_REAL),
    analytic("special_xlog1py", tensors(ANY, POSITIVE), special.xlog1py, FEW_REAL),
    Sample(
        "polygamma",
        with_number(0, 1, 3, domain=POSITIVE),
        lambda x, n: special.polygamma(n, x),
        FEW_REAL,
        to_float=True,
    ),
]

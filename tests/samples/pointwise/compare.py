"""Comparisons, and the operators that choose between values."""

import numpy as np

from arrays import ALL, COMPLEX, FEW_REAL, NUMERIC, ORDERED, REAL, WIDE_FLOAT

from .._draw import ANY, Domain, masking, tensors, with_number
from .._sample import Sample
from ._common import ONE, TWO, exact


def clamp(x, min=None, max=None):
    return np.clip(x, min, max)


def keep_where(x, condition, other):
    return np.where(condition, x, other)


def comparisons(name, reference, dtypes):
    return [exact(name, TWO, reference, dtypes), exact(name, with_number(1, 0.5), reference, dtypes)]


SAMPLES = [
    Sample("where", lambda d: [d.mask(d.shape(1))], np.nonzero),
    # Signs, rounding and bounds
    exact("fmax", TWO, np.fmax, FEW_REAL),
    exact("fmin", TWO, np.fmin, FEW_REAL),
    exact("maximum", TWO, np.maximum, ORDERED),
    exact("minimum", TWO, np.minimum, ORDERED),
    exact("clamp", lambda d: (d.tensor(), *d.choice((1, 2), (None, 2), (1, None), (3, 1))), clamp, REAL),
    exact("clamp", tensors(ANY, ANY, ANY), clamp, REAL),
    exact("where", lambda d: (x := d.tensor(), {"condition": d.mask(x.shape), "other": d.under(x)}), keep_where),
    exact("masked_fill", lambda d: (*masking(d), 1), lambda x, mask, value: np.where(mask, x.dtype.type(value), x)),
    exact("masked_fill", lambda d: (*masking(d), d.sized()), lambda x, mask, value: np.where(mask, value, x)),
    exact("nan_to_num", lambda d: (d.tensor(), 1.5, 9.0, -8.0), lambda x, *to: np.nan_to_num(x, True, *to), ORDERED),
    exact("clamp_min", with_number(1), np.maximum, REAL),
    exact("clamp_max", with_number(1), np.minimum, REAL),
    exact("where", lambda d: (d.mask(d.narrower((x := d.tensor()).shape)), x, d.under(x)), np.where),
    exact("where", lambda d: (d.mask((x := d.tensor()).shape), x, 2), np.where, NUMERIC),
    # Predicates and bits
    *comparisons("eq", np.equal, ALL),
    *comparisons("ne", np.not_equal, ALL),
    *comparisons("lt", np.less, ORDERED),
    *comparisons("le", np.less_equal, ORDERED),
    *comparisons("gt", np.greater, ORDERED),
    *comparisons("ge", np.greater_equal, ORDERED),
    exact("isnan", ONE, np.isnan),
    exact("isinf", ONE, np.isinf),
    exact("isposinf", ONE, np.isposinf, FEW_REAL),
    exact("isneginf", ONE, np.isneginf, FEW_REAL),
    exact("isreal", ONE, np.isreal),
    exact("isfinite", ONE, np.isfinite),
    exact("isclose", tensors(ANY, ANY, atol=[1.5], equal_nan=[True]), np.isclose, WIDE_FLOAT + COMPLEX),
    exact("allclose", tensors(ANY, ANY, atol=[8.0], equal_nan=[True]), np.allclose, WIDE_FLOAT + COMPLEX),
    exact("equal", tensors(Domain(0, 0), Domain(0, 0)), np.array_equal, ORDERED),
]

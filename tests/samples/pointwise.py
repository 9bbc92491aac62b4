"""Operators that compute each element from the same element of their broadcast inputs."""

from functools import partial

import numpy as np
from scipy import special

import rtensor as torch
from arrays import (
    ALL,
    COMPLEX,
    EXACT,
    FEW_INTEGER,
    FEW_REAL,
    FLOAT,
    INEXACT,
    INTEGER,
    NUMERIC,
    ORDERED,
    REAL,
    WIDE_FLOAT,
)

from ._draw import ANY, NONZERO, POSITIVE, PROBABILITY, UNIT, Domain, masking, tensors, with_number
from ._sample import Sample

ONE, TWO = tensors(ANY), tensors(ANY, ANY)
DIVISION = tensors(ANY, NONZERO)
SHIFT = tensors(ANY, Domain(0, 7))

exact = partial(Sample, special=True)
analytic = partial(Sample, special=True, to_float=True)


def rounding(function):
    """Integers are already round."""
    return lambda x, **options: function(x, **options) if x.dtype.kind == "f" else x


def divide(x, y, rounding_mode):
    return x // y if rounding_mode == "floor" else np.trunc(x / y).astype(x.dtype)


def clamp(x, min=None, max=None):
    return np.clip(x, min, max)


def logit(x, eps=None):
    return special.logit(x if eps is None else np.clip(x, eps, 1 - eps))


def lerp(start, end, weight):
    return start + weight * (end - start)


def keep_where(x, condition, other):
    return np.where(condition, x, other)


def comparisons(name, reference, dtypes):
    return [exact(name, TWO, reference, dtypes), exact(name, with_number(1, 0.5), reference, dtypes)]


SAMPLES = [
    # Arithmetic
    exact("add", TWO, np.add),
    Sample("add", tensors(ANY, ANY, alpha=[2, 3]), lambda x, y, alpha=1: x + alpha * y, NUMERIC),
    exact("add", with_number(2), np.add, NUMERIC),
    Sample("sub", tensors(ANY, ANY, alpha=[2, 3]), lambda x, y, alpha=1: x - alpha * y, NUMERIC),
    exact("sub", with_number(2), np.subtract, NUMERIC),
    exact("mul", TWO, np.multiply),
    analytic("mul", with_number(2.5), np.multiply),
    analytic("div", DIVISION, np.divide),
    analytic("div", with_number(3, 0.7), np.divide),
    Sample("div", lambda d: (*DIVISION(d)[:2], {"rounding_mode": d.choice("floor", "trunc")}), divide, REAL),
    analytic("true_divide", DIVISION, np.divide),
    Sample("floor_divide", DIVISION, np.floor_divide, REAL),
    Sample("remainder", DIVISION, np.remainder, REAL),
    exact("fmod", DIVISION, np.fmod, REAL),
    exact("pow", tensors(POSITIVE, Domain(0, 3)), np.power, NUMERIC, slack=4),
    exact("pow", with_number(0, 1, 2, 3, 5), np.power, NUMERIC, slack=4),
    Sample("pow", with_number(0.5, -0.5, -1, -2, 1.7, domain=POSITIVE), np.power, INEXACT),
    Sample("pow", lambda d: (d.choice(2, 0.7), d.tensor()), np.power, INEXACT),
    exact("neg", ONE, np.negative, NUMERIC),
    exact("positive", ONE, np.positive, NUMERIC),
    exact("abs", ONE, np.abs, NUMERIC),
    exact("square", ONE, np.square, NUMERIC),
    analytic("reciprocal", tensors(NONZERO), np.reciprocal),
    analytic("sqrt", tensors(POSITIVE), np.sqrt),
    analytic("rsqrt", tensors(POSITIVE), lambda x: 1 / np.sqrt(x)),
    Sample("addcmul", tensors(ANY, ANY, ANY, value=[2]), lambda x, a, b, value=1: x + value * a * b, NUMERIC),
    Sample("addcdiv", tensors(ANY, ANY, NONZERO, value=[-0.5]), lambda x, a, b, value=1: x + value * a / b, INEXACT),
    Sample("lerp", tensors(ANY, ANY, PROBABILITY), lerp, INEXACT),
    Sample("lerp", lambda d: (*TWO(d)[:2], d.choice(0.25, 0.75)), lerp, INEXACT),
    Sample("gcd", TWO, np.gcd, FEW_INTEGER),
    Sample("lcm", TWO, np.lcm, FEW_INTEGER),
    Sample("ldexp", TWO, lambda x, power: x * 2.0**power, INEXACT),
    Sample("float_power", tensors(POSITIVE, ANY), np.float_power, FEW_REAL, result=torch.float64),
    Sample("nextafter", TWO, np.nextafter, WIDE_FLOAT, order=0),
    # Signs, rounding and bounds
    exact("fmax", TWO, np.fmax, FEW_REAL),
    exact("fmin", TWO, np.fmin, FEW_REAL),
    exact("sign", ONE, lambda x: (x > 0).astype(x.dtype) - (x < 0), REAL),
    Sample("sgn", ONE, np.sign, NUMERIC),
    Sample("signbit", ONE, np.signbit, ORDERED),
    Sample("copysign", TWO, np.copysign, ORDERED, to_float=True),
    exact("floor", ONE, rounding(np.floor), REAL),
    exact("ceil", ONE, rounding(np.ceil), REAL),
    exact("trunc", ONE, rounding(np.trunc), REAL),
    exact("round", ONE, rounding(np.round), REAL),
    exact("round", lambda d: (d.tensor(), {"decimals": 1}), np.round, WIDE_FLOAT),
    exact("round", lambda d: (d.tensor(), {"decimals": -1}), np.round, WIDE_FLOAT),
    exact("frac", ONE, lambda x: x - np.trunc(x), FLOAT),
    Sample("frexp", ONE, np.frexp, FLOAT),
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
    Sample("heaviside", tensors(Domain(-1, 1), ANY), lambda x, y: np.heaviside(x, y).astype(x.dtype), REAL, order=0),
    exact("where", lambda d: (d.mask(d.narrower((x := d.tensor()).shape)), x, d.under(x)), np.where),
    exact("where", lambda d: (d.mask((x := d.tensor()).shape), x, 2), np.where, NUMERIC),
    # Elementary and special functions
    analytic("exp", ONE, np.exp),
    analytic("exp2", ONE, np.exp2),
    analytic("expm1", ONE, np.expm1),
    analytic("log", tensors(POSITIVE), np.log),
    analytic("log2", tensors(POSITIVE), np.log2),
    analytic("log10", tensors(POSITIVE), np.log10),
    analytic("log1p", tensors(Domain(-0.5, 4)), np.log1p),
    analytic("sin", ONE, np.sin),
    analytic("cos", ONE, np.cos),
    analytic("tan", tensors(Domain(-1.3, 1.3)), np.tan),
    analytic("asin", tensors(UNIT), np.arcsin),
    analytic("acos", tensors(UNIT), np.arccos),
    analytic("atan", tensors(NONZERO), np.arctan),
    analytic("sinh", ONE, np.sinh),
    analytic("cosh", ONE, np.cosh),
    analytic("tanh", ONE, np.tanh),
    analytic("asinh", tensors(NONZERO), np.arcsinh),
    analytic("acosh", tensors(Domain(1.1, 4)), np.arccosh),
    analytic("atanh", tensors(UNIT), np.arctanh),
    analytic("sinc", tensors(NONZERO), np.sinc),
    analytic("sigmoid", ONE, lambda x: 1 / (1 + np.exp(-x))),
    analytic("logit", tensors(PROBABILITY, eps=[0.25]), logit, ORDERED),
    analytic("erf", ONE, special.erf, ORDERED),
    analytic("erfc", ONE, special.erfc, ORDERED),
    Sample("lgamma", tensors(POSITIVE), special.gammaln, ORDERED, to_float=True),
    Sample("digamma", tensors(POSITIVE), special.digamma, ORDERED, to_float=True),
    Sample(
        "polygamma", lambda d: (d.integer(0, 3), d.tensor(domain=POSITIVE)), special.polygamma, ORDERED, to_float=True
    ),
    Sample("mvlgamma", with_number(1, 2, 3, domain=Domain(1.5, 4)), special.multigammaln, REAL, to_float=True),
    analytic("deg2rad", ONE, np.deg2rad, ORDERED),
    analytic("rad2deg", ONE, np.rad2deg, ORDERED),
    analytic("atan2", DIVISION, np.arctan2, ORDERED),
    exact("hypot", DIVISION, np.hypot, FLOAT),
    exact("logaddexp", TWO, np.logaddexp, FLOAT),
    analytic("xlogy", tensors(ANY, POSITIVE), special.xlogy, ORDERED),
    exact("logaddexp2", TWO, np.logaddexp2, FLOAT),
    analytic("erfinv", tensors(UNIT), special.erfinv, FEW_REAL),
    analytic("special_erfcx", tensors(Domain(-2, 30)), special.erfcx, FEW_REAL),
    analytic("special_ndtr", ONE, special.ndtr, FEW_REAL),
    analytic("special_log_ndtr", ONE, special.log_ndtr, FEW_REAL),
    analytic("special_ndtri", tensors(PROBABILITY), special.ndtri, FEW_REAL),
    analytic("special_entr", tensors(POSITIVE), special.entr, FEW_REAL),
    analytic("special_xlog1py", tensors(ANY, POSITIVE), special.xlog1py, FEW_REAL),
    # Complex numbers
    Sample("polar", tensors(POSITIVE, ANY), lambda size, angle: size * np.exp(1j * angle), WIDE_FLOAT),
    exact("conj_physical", ONE, lambda x: x.conj() if x.dtype.kind == "c" else x),
    Sample("angle", ONE, np.angle, to_float=True),
    Sample("complex", TWO, lambda real, imag: real + 1j * imag, WIDE_FLOAT),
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
    exact("logical_not", ONE, np.logical_not),
    exact("logical_and", TWO, np.logical_and),
    exact("logical_or", TWO, np.logical_or),
    exact("logical_xor", TWO, np.logical_xor),
    exact("bitwise_not", ONE, np.invert, EXACT),
    exact("bitwise_and", TWO, np.bitwise_and, EXACT),
    exact("bitwise_or", TWO, np.bitwise_or, EXACT),
    exact("bitwise_xor", TWO, np.bitwise_xor, EXACT),
    exact("bitwise_left_shift", SHIFT, np.left_shift, INTEGER),
    exact("bitwise_right_shift", SHIFT, np.right_shift, INTEGER),
]

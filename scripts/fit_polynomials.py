"""Writes `vmath/fits.rs`: for each vector function, the shortest polynomials that reach single and double precision."""

import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import mpmath as mp
import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

TARGET = Path(__file__).parents[1] / "crates/core/src/formula/vmath/fits.rs"
HEADER = """//! Minimax polynomials, written by `scripts/fit_polynomials.py`.
#![allow(clippy::approx_constant)]

use super::real::Polynomial;
"""
NODES = 56


@dataclass
class Fit:
    name: str
    about: str
    function: Callable[[Any], Any]
    interval: tuple[float, float]
    # How an error in the polynomial `p` at `t` changes the result, relatively.
    weight: Callable[[Any, Any], Any] = lambda t, p: 1 / p
    # The bits of accuracy in each precision, or 0 where it is not used.
    single: float = 27
    double: float = 56


double = partial(Fit, single=0)


def of_square(function: Callable[[Any], Any], centre: float = 0) -> Callable[[Any], Any]:
    return lambda t: function(mp.sqrt(t + centre))


def curvature(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return of_square(lambda x: (function(x) / x - 1) / x**2)


def by_square(t: Any, p: Any) -> Any:
    return t / (1 + t * p)


def absolute(t: Any, p: Any) -> Any:
    return np.ones_like(t)


def erfcx(t: Any) -> Any:
    x = 3 * (t + 0.5) / (0.5 - t)
    return ((1 + 2 * x) * mp.exp(x * x) * mp.erfc(x) - 1) / (t + 0.5)


def erfinv(t: Any) -> Any:
    x = mp.sqrt(-mp.expm1(-t - 3.125))
    return (mp.erfinv(x) / x - mp.sqrt(mp.pi) / 2) / (t + 3.125)


def erfinv_tail(t: Any) -> Any:
    w = (t + 0.4375) ** -4
    log_tail = -w - mp.log(1 + mp.sqrt(-mp.expm1(-w)))
    return mp.findroot(lambda x: mp.log(mp.erfc(x)) - log_tail, mp.sqrt(w)) / mp.sqrt(w)


def stirling(x: Any) -> Any:
    return (mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2) * x


def hankel(order: int, v: Any) -> Any:
    """P + iQ."""
    x = 1 / mp.sqrt(v)
    return mp.hankel1(order, x) * mp.sqrt(mp.pi * x / 2) * mp.expj((2 * order + 1) * mp.pi / 4 - x)


def airy_wave(v: Any) -> Any:
    """P + iQ."""
    phase = 1 / mp.sqrt(v)
    x = mp.cbrt(1.5 * phase) ** 2
    return mp.mpc(mp.airyai(-x), -mp.airybi(-x)) * mp.sqrt(mp.pi * mp.sqrt(x)) * mp.expj(mp.pi / 4 - phase)


def airy_decay(t: Any) -> Any:
    phase = (t + 0.625) ** -2
    x = mp.cbrt(1.5 * phase) ** 2
    return mp.airyai(x) * mp.root(x, 4) * mp.exp(phase)


def bessels(n: int) -> list[Fit]:
    """Those of order `n`, which is 0 or 1."""

    def near(function: Callable[[int, Any], Any], x: Any) -> Any:
        return (function(n, x) * (2 / x) ** n - 1) / x**2

    def far(function: Callable[[int, Any], Any], sign: int, x: Any) -> Any:
        return function(n, x) * mp.sqrt(x) * mp.exp(sign * x)

    def k_near(x: Any) -> Any:
        return (mp.besselk(n, x) + (-1) ** n * mp.log(x) * mp.besseli(n, x) - n / x) / x**n

    def y_near(x: Any) -> Any:
        return (mp.bessely(n, x) - 2 / mp.pi * (mp.log(x) * mp.besselj(n, x) - n / x)) / x**n

    i, j = (f"2 {kind}1(x) / x" if n else f"{kind}0(x)" for kind in "IJ")
    k = "(K1(x) - ln(x) I1(x) - 1 / x) / x" if n else "K0(x) + ln(x) I0(x)"
    y = "(Y1(x) - 2/π (ln(x) J1(x) - 1 / x)) / x" if n else "Y0(x) - 2/π ln(x) J0(x)"
    return [
        Fit(f"I{n}_NEAR", f"`({i} - 1) / x²` in `x²`", of_square(partial(near, mp.besseli)), (0, 64), by_square, 25),
        Fit(
            f"I{n}_FAR",
            f"`√x e^-x I{n}(x)` in `1 / x - 1/16`",
            lambda t: far(mp.besseli, -1, 1 / (t + 0.0625)),
            (-0.0625, 0.0625),
            single=25,
            double=54,
        ),
        double(f"K{n}_NEAR", f"`{k}` in `x²`", of_square(k_near), (0, 1), absolute),
        double(
            f"K{n}_FAR",
            f"`√x e^x K{n}(x)` in `1 / √x - 1/2`",
            lambda t: far(mp.besselk, 1, (t + 0.5) ** -2),
            (-0.5, 0.5),
            double=54,
        ),
        double(
            f"J{n}_NEAR",
            f"`({j} - 1) / x²` in `x² - 12.5`",
            of_square(partial(near, mp.besselj), 12.5),
            (-12.5, 12.5),
            lambda t, p: t + 12.5,
        ),
        double(f"Y{n}_NEAR", f"`{y}` in `x² - 12.5`", of_square(y_near, 12.5), (-12.5, 12.5), absolute),
        double(f"P{n}", f"Hankel's `P{n}(x)` in `1 / x²`", lambda v: hankel(n, v).real, (0, 0.04), double=54),
        double(
            f"Q{n}",
            f"Hankel's `x Q{n}(x)` in `1 / x²`",
            lambda v: hankel(n, v).imag / mp.sqrt(v),
            (0, 0.04),
            lambda v, p: v**0.5,
            double=54,
        ),
    ]


def exp2(r: Any) -> Any:
    return mp.powm1(2, r) / r


FITS = [
    Fit("EXP2", "`(2^r - 1) / r` in `r`", exp2, (-0.5, 0.5), by_square),
    Fit("SINH", "`(sinh(x) / x - 1) / x²` in `x²`", curvature(mp.sinh), (0, 1), by_square),
    Fit("ASIN", "`(asin(x) / x - 1) / x²` in `x²`", curvature(mp.asin), (0, 0.25), by_square, 28, 57),
    Fit("ATAN", "`(atan(x) / x - 1) / x²` in `x²`", curvature(mp.atan), (0, 0.3165), by_square),
    Fit("TAN", "`(tan(x) / x - 1) / x²` in `x²`", curvature(mp.tan), (0, 0.64), by_square),
    Fit("SINC", "`(sinc(x) - 1) / x²` in `x²`", of_square(lambda x: (mp.sincpi(x) - 1) / x**2), (0, 0.25), by_square),
    double("SHORT_EXP2", "`(2^r - 1) / r` in `r`, to 32 bits", exp2, (-0.5, 0.5), by_square, double=32),
    double(
        "SHORT_LOG2",
        "`log2((1 + s) / (1 - s)) / s` in `s²`, to 37 bits",
        of_square(lambda s: 2 * mp.atanh(s) / s / mp.ln2),
        (0, 0.0295),
        double=37,
    ),
    double(
        "LONG_LOG",
        "`(2 atanh(s) - 2s - 2s³/3) / s⁵` in `s²`",
        of_square(lambda s: 2 * (mp.atanh(s) - s - s**3 / 3) / s**5),
        (0, 0.0295),
        lambda t, p: t * t / 2,
        double=66,
    ),
    Fit(
        "ERFCX",
        "`((1 + 2x) erfcx(x) - 1) / u` in `u - 1/2`, `u = x / (x + 3)`",
        erfcx,
        (-0.5, 0.5),
        lambda t, p: t + 0.5,
    ),
    Fit(
        "ERFINV",
        "`(erfinv(x) / x - √π/2) / w` in `w - 3.125`, `w = -ln(1 - x²)`",
        erfinv,
        (-3.125, 3.125),
        lambda t, p: by_square(t + 3.125, p),
        25.5,
        54.5,
    ),
    double("ERFINV_TAIL", "`erfinv(x) / √w` in `w^-1/4 - 0.4375`", erfinv_tail, (-0.247, 0.197), double=55),
    Fit(
        "MILLS",
        "`(erfcx(x / √2) - 1) / x` in `x`, most closely where the normal density is large",
        lambda x: (mp.exp(x * x / 2) * mp.erfc(x / mp.sqrt(2)) - 1) / x,
        (0, 6),
        lambda x, p: x * np.exp(-x * x / 2) / 2,
        single=24,
        double=0,
    ),
    Fit("LGAMMA", "`lgamma(2 + t) / (t² + t)` in `t`", lambda t: mp.loggamma(2 + t) / (t * t + t), (-1, 1), single=26),
    Fit(
        "STIRLING",
        "`x` times the error of Stirling's formula, in `1 / x²`",
        lambda v: stirling(1 / mp.sqrt(v)),
        (0, 1 / 64),
        lambda v, p: v,
    ),
    double(
        "DIGAMMA",
        "`(ψ(x + 1/2) - ln(x)) x²` in `1 / x²`",
        lambda v: (mp.digamma(v**-0.5 + 0.5) + mp.log(v) / 2) / v,
        (0, 1 / 2.25),
        lambda v, p: v,
    ),
    double(
        "TRIGAMMA",
        "`(x ψ'(x + 1/2) - 1) x²` in `1 / x²`",
        lambda v: (mp.psi(1, v**-0.5 + 0.5) / mp.sqrt(v) - 1) / v,
        (0, 1 / 2.25),
        by_square,
        double=54,
    ),
    *bessels(0),
    *bessels(1),
    double("AIRY_NEAR", "`Ai(x)` in `x + 1.5`", lambda t: mp.airyai(t - 1.5), (-2.5, 2.5), absolute),
    double("AIRY_DECAY", "`x^1/4 e^ζ Ai(x)` in `1 / √ζ - 0.625`", airy_decay, (-0.625, 0.6), double=54),
    double("AIRY_P", "`P(ζ)` for `Ai(-x)` in `1 / ζ²`", lambda v: airy_wave(v).real, (0, 9 / 256), double=54),
    double(
        "AIRY_Q",
        "`ζ Q(ζ)` for `Ai(-x)` in `1 / ζ²`",
        lambda v: airy_wave(v).imag / mp.sqrt(v),
        (0, 9 / 256),
        lambda v, p: v**0.5,
        double=54,
    ),
]


def chebyshev_series(fit: Fit) -> list[Any]:
    low, high = map(mp.mpf, fit.interval)
    cosines = [mp.cospi(mp.mpf(k) / (2 * NODES)) for k in range(4 * NODES)]
    values = [fit.function((low + high + (high - low) * cosines[2 * k + 1]) / 2) for k in range(NODES)]
    sums = [mp.fdot(values, [cosines[n * (2 * k + 1) % (4 * NODES)] for k in range(NODES)]) for n in range(NODES)]
    return [total / NODES * (2 if n else 1) for n, total in enumerate(sums)]


def minimax(basis: Any, target: Any, weight: Any) -> Any:
    """Lawson's iteration: least squares, with more and more stress where the error is large."""
    stress = np.ones_like(target)
    for _ in range(12):
        scale = weight * np.sqrt(stress / stress.max())
        solution = np.linalg.lstsq(basis * scale[:, None], target * scale)[0]
        stress *= abs(basis @ solution - target) * weight + 1e-300
        stress /= stress.max()
    return solution


def in_powers(series: Any, interval: tuple[float, float]) -> Any:
    """Chebyshev's coefficients on the interval, as exact coefficients of powers."""
    low, high = map(mp.mpf, interval)
    unit = Polynomial(np.array([(low + high) / (low - high), 2 / (high - low)], object))
    previous, current, total = unit, unit * 0 + 1, unit * 0
    for coefficient in series:
        previous, current, total = current, unit * current * 2 - previous, total + current * mp.mpf(coefficient)
    return total.coef


def coefficients(fit: Fit, series: list[Any], bits: float, dtype: type) -> list[Any]:
    """Only what the first terms of the series leave out is fitted, so double precision is enough for the fit."""
    unit = np.cos(np.linspace(0, np.pi, 200))
    t, terms = np.interp(unit, (-1, 1), fit.interval), np.array(series, float)
    weight, basis = abs(fit.weight(t, Chebyshev(terms)(unit))), np.polynomial.chebyshev.chebvander(unit, NODES - 1)
    for count in range(2, NODES - 8):
        rest = basis[:, count:] @ terms[count:]
        if abs(rest * weight).max() < 2 ** (10 - bits):
            correction = minimax(basis[:, :count], rest, weight)
            if abs((rest - basis[:, :count] @ correction) * weight).max() < 2**-bits:
                break
    else:
        raise ValueError(f"{fit.name} does not converge")
    exact = in_powers([term + change for term, change in zip(series, correction, strict=False)], fit.interval)
    # The higher coefficients make up for the rounding of the lowest.
    for k in range(min(3, count - 1)):
        lost = float(exact[k] - float(dtype(exact[k]))) * t**k
        change = minimax(basis[:, : count - k - 1] * t[:, None] ** (k + 1), lost, weight)
        exact[k + 1 :] += in_powers(change, fit.interval) if lost.any() else 0
    return [dtype(coefficient) for coefficient in exact]


def declaration(fit: Fit) -> str:
    series, lines = chebyshev_series(fit), []
    for field, bits, dtype in (("single", fit.single, np.float32), ("double", fit.double, np.float64)):
        numbers = ", ".join(map(str, coefficients(fit, series, bits, dtype))) if bits else ""
        lines += textwrap.wrap(f"{field}: &[{numbers}],", 120, initial_indent=" " * 4, subsequent_indent=" " * 8)
    low, high = fit.interval
    head = f"/// {fit.about}, from {low:.4g} to {high:.4g}.\npub const {fit.name}: Polynomial = Polynomial {{"
    return "\n".join([head, *lines, "};\n"])


if __name__ == "__main__":
    with mp.workdps(45):
        TARGET.write_text("\n".join([HEADER, *map(declaration, FITS)]))

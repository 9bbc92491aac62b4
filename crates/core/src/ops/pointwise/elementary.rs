//! Roots, exponentials, logarithms, and the circular and hyperbolic functions.

use std::f64::consts::{LN_2, LN_10, LOG2_E, PI};

use super::complex::*;
use super::math::{complex_sqrt, divide};
use crate::dtype::Element;
use crate::formula::kernels;
use crate::formula::vmath::complex::{self, is_extreme, is_hard_exponent, over_i, times_i};
use crate::formula::vmath::{self, needs_exact_reduction};

pointwise! {
    SQRT sqrt(x): Float, 1 [isa:
        Float => x.sqrt(),
        DoubleComplex => complex::sqrt(isa, x); if is_extreme(isa, x) => complex_sqrt(x)
    ] "sqrt(x)" [|g, out| g.div_conj(&out.mul(2)?) => [g / (out + out)]];
    RSQRT rsqrt(x): Float, 2 [isa:
        Float => 1.0 / x.sqrt(),
        DoubleComplex => divide(T::ONE, complex::sqrt(isa, x)); if is_extreme(isa, x) => divide(T::ONE, complex_sqrt(x))
    ] "1 / sqrt(x)" [|g, out| g.mul_conj(&out.square()?.mul(&out.mul(-0.5)?)?) => [g * (out * out * (out * -0.5))]];
    HYPOT hypot(x, y): Common, 3 [isa: Float in blocks => vmath::hypot(isa, x, y)] "hypot(x, y)"
        [|g, x, out| g.mul(&x.div(&out)?) => [g * (x / out)], |g, y, out| g.mul(&y.div(&out)?) => [g * (y / out)]];

    EXP exp(x): Float, 3 [isa:
        Float => vmath::exp(isa, x),
        DoubleComplex => complex::exp(isa, x); if is_hard_exponent(isa, x) => complex_exp(x)
    ] "exp(x)" [|g, out| g.mul_conj(&out)];
    EXP2 exp2(x): Float, 3 [isa:
        Float in blocks => vmath::exp2(isa, x),
        DoubleComplex => complex::exp(isa, x * LN_2); if is_hard_exponent(isa, x) => complex_exp(x * LN_2)
    ] "exp2(x)" [|g, out| g.mul_conj(&out.mul(LN_2)?) => [g * (out * LN_2 as T)]];
    EXPM1 expm1(x): Float, 4 [isa:
        Float in blocks => vmath::expm1(isa, x),
        DoubleComplex => complex::expm1(isa, x); if is_hard_exponent(isa, x) => complex_expm1(x)
    ] "expm1(x)" [|g, x| g.mul_conj(&x.exp()?) => [isa: g * vmath::exp(isa, x)]];
    LOG log(x): Float, 4 [isa:
        Float => vmath::log(isa, x),
        DoubleComplex => complex::log(isa, x); if is_extreme(isa, x) => x.ln()
    ] "log(x)" [|g, x| g.div_conj(&x)];
    LOG2 log2(x): Float, 4 [isa:
        Float in blocks => vmath::log2(isa, x),
        DoubleComplex => complex::log(isa, x) / LN_2; if is_extreme(isa, x) => x.ln() / LN_2
    ] "log2(x)" [|g, x| g.div_conj(&x.mul(LN_2)?) => [g / (x * LN_2 as T)]];
    LOG10 log10(x): Float, 4 [isa:
        Float in blocks => vmath::log10(isa, x),
        DoubleComplex => complex::log(isa, x) / LN_10; if is_extreme(isa, x) => x.ln() / LN_10
    ] "log10(x)" [|g, x| g.div_conj(&x.mul(LN_10)?) => [g / (x * LN_10 as T)]];
    LOG1P log1p(x): Float, 4 [isa:
        Float in blocks => vmath::log1p(isa, x),
        DoubleComplex => complex::log1p(isa, x); if is_extreme(isa, x) => complex_log1p(x)
    ] "log1p(x)" [|g, x| g.div_conj(&x.add(1)?) => [g / (x + 1.0)]];
    LOGADDEXP logaddexp(x, y): Common, 8 [isa: Float in blocks => {
        let gap = if x == y { 0.0 } else { (x - y).abs() };
        (if x > y { x } else { y }) + vmath::log1p(isa, vmath::exp(isa, -gap))
    }, DoubleComplex => complex_logaddexp(x, y)] "logaddexp(x, y)" [
        |g, x, y| g.mul_conj(&x.sub(&y)?.sigmoid()?) => [isa: g * vmath::sigmoid(isa, x - y)],
        |g, x, y| g.mul_conj(&y.sub(&x)?.sigmoid()?) => [isa: g * vmath::sigmoid(isa, y - x)],
    ];
    LOGADDEXP2(x, y): Common, 8 [isa: Float in blocks => {
        let gap = if x == y { 0.0 } else { (x - y).abs() };
        (if x > y { x } else { y }) + vmath::log1p(isa, vmath::exp2(isa, -gap)) * LOG2_E as T
    }, DoubleComplex => complex_logaddexp(x * LN_2, y * LN_2) / LN_2]
    "logaddexp(cast<Widest<T>>(x) * LN_2, cast<Widest<T>>(y) * LN_2) / LN_2" [
        |g, x, y| g.mul_conj(&x.sub(&y)?.mul(LN_2)?.sigmoid()?) => [isa: g / (1.0 + vmath::exp2(isa, y - x))],
        |g, x, y| g.mul_conj(&y.sub(&x)?.mul(LN_2)?.sigmoid()?) => [isa: g / (1.0 + vmath::exp2(isa, x - y))],
    ];

    SIN sin(x): Float, 4 [isa:
        Float => vmath::sin(isa, x); if needs_exact_reduction(x) => x.sin(),
        DoubleComplex => over_i(complex::sinh(isa, times_i(x)));
            if is_hard_exponent(isa, times_i(x)) => over_i(complex_sinh(times_i(x)))
    ] "sin(x)"
        [|g, x| g.mul_conj(&x.cos()?) => [isa: g * vmath::cos(isa, x); if needs_exact_reduction(x) => g * x.cos()]];
    COS cos(x): Float, 4 [isa:
        Float => vmath::cos(isa, x); if needs_exact_reduction(x) => x.cos(),
        DoubleComplex => complex::cosh(isa, times_i(x)); if is_hard_exponent(isa, times_i(x)) => complex_cosh(times_i(x))
    ] "cos(x)" [
        |g, x| g.mul_conj(&x.sin()?.neg()?) => [isa: g * -vmath::sin(isa, x); if needs_exact_reduction(x) => g * -x.sin()]
    ];
    TAN tan(x): Float, 6 [isa:
        Float => vmath::tan(isa, x); if !isa.fma | needs_exact_reduction(x) => x.tan(),
        DoubleComplex => over_i(complex::tanh(isa, times_i(x)));
            if is_hard_exponent(isa, times_i(x)) => over_i(complex_tanh(times_i(x)))
    ] "tan(x)" [|g, out| g.mul_conj(&out.square()?.add(1)?) => [g * (out * out + 1.0)]];
    ASIN asin(x): Float, 4 [isa:
        Float in blocks => vmath::asin(isa, x),
        DoubleComplex => complex::asin(isa, x); if is_extreme(isa, x) => complex_asin(x)
    ] "asin(x)" [|g, x| g.mul_conj(&x.square()?.complement()?.rsqrt()?) => [g / ((1.0 - x) * (1.0 + x)).sqrt()]];
    ACOS acos(x): Float, 4 [isa:
        Float in blocks => vmath::acos(isa, x),
        DoubleComplex => complex::acos(isa, x); if is_extreme(isa, x) => complex_acos(x)
    ] "acos(x)"
        [|g, x| g.neg()?.mul_conj(&x.square()?.complement()?.rsqrt()?) => [-g / ((1.0 - x) * (1.0 + x)).sqrt()]];
    ATAN atan(x): Float, 4 [isa:
        Float in blocks => vmath::atan(isa, x),
        DoubleComplex => over_i(complex::atanh(isa, times_i(x))); if is_extreme(isa, x) => over_i(complex_atanh(times_i(x)))
    ] "atan(x)" [|g, x| g.div_conj(&x.square()?.add(1)?) => [g / (x * x + 1.0)]];
    ATAN2 atan2(x, y): Float, 6 [isa: Float => vmath::atan2(isa, x, y); if vmath::is_hard_angle(x, y) => x.atan2(y)]
    "atan2(x, y)" [
        |g, x, y| g.mul(&y.div_or_zero(&x.square()?.add(&y.square()?)?)?) => [g * over_squares(y, x)],
        |g, x, y| g.neg()?.mul(&x.div_or_zero(&x.square()?.add(&y.square()?)?)?) => [-g * over_squares(x, y)],
    ];
    DEG2RAD deg2rad(x): Float, 1 [Float => x * (PI / 180.0).cast::<T>()] "x * T(PI / 180)" [|g| g.deg2rad()];
    RAD2DEG rad2deg(x): Float, 1 [Float => x * (180.0 / PI).cast::<T>()] "x * T(180 / PI)" [|g| g.rad2deg()];

    SINH sinh(x): Float, 4 [isa:
        Float in blocks => vmath::sinh_cosh(isa, x).0,
        DoubleComplex => complex::sinh(isa, x); if is_hard_exponent(isa, x) => complex_sinh(x)
    ] "sinh(x)" [|g, x| g.mul_conj(&x.cosh()?) => [isa: g * vmath::sinh_cosh(isa, x).1]];
    COSH cosh(x): Float, 4 [isa:
        Float in blocks => vmath::sinh_cosh(isa, x).1,
        DoubleComplex => complex::cosh(isa, x); if is_hard_exponent(isa, x) => complex_cosh(x)
    ] "cosh(x)" [|g, x| g.mul_conj(&x.sinh()?) => [isa: g * vmath::sinh_cosh(isa, x).0]];
    TANH tanh(x): Float, 4 [isa:
        Float => vmath::tanh(isa, x),
        DoubleComplex => complex::tanh(isa, x); if is_hard_exponent(isa, x) => complex_tanh(x)
    ] "tanh(x)" [|g, out| g.tanh_backward(&out.conj()?)];
    ASINH asinh(x): Float, 8 [isa:
        Float in blocks => vmath::asinh(isa, x),
        DoubleComplex => over_i(complex::asin(isa, times_i(x))); if is_extreme(isa, x) => over_i(complex_asin(times_i(x)))
    ] "asinh(x)" [|g, x| g.mul_conj(&x.square()?.add(1)?.rsqrt()?) => [g / (x * x + 1.0).sqrt()]];
    ACOSH acosh(x): Float, 8 [isa:
        Float in blocks => vmath::acosh(isa, x),
        DoubleComplex => complex::acosh(isa, x); if is_extreme(isa, x) => complex_acosh(x)
    ] "acosh(x)"
        [|g, x| g.mul_conj(&x.add(1)?.rsqrt()?.mul(&x.sub(1)?.rsqrt()?)?) => [g / ((x + 1.0).sqrt() * (x - 1.0).sqrt())]];
    ATANH atanh(x): Float, 8 [isa:
        Float in blocks => vmath::atanh(isa, x),
        DoubleComplex => complex::atanh(isa, x); if is_extreme(isa, x) => complex_atanh(x)
    ] "atanh(x)" [|g, x| g.div_conj(&x.square()?.complement()?) => [g / ((1.0 - x) * (1.0 + x))]];
}

/// `x / (x² + y²)`, or 0 where that sum is.
#[inline(always)]
fn over_squares<T: vmath::Real>(x: T, y: T) -> T {
    let sum = x * x + y * y;
    if sum.is_zero() { sum } else { x / sum }
}

//! Roots, exponentials, logarithms, and the circular and hyperbolic functions.

use std::f64::consts::{LN_2, LN_10, PI};

use super::complex::*;
use super::math::*;
use crate::dtype::{C128, Element};
use crate::formula::{kernels, vmath};

pointwise! {
    SQRT sqrt(x): Float, 1 [Float => x.sqrt(), Complex => wide(x, complex_sqrt)] "sqrt(x)"
        [|g, out| g.div_conj(&out.mul(2)?)];
    RSQRT rsqrt(x): Float, 2 [Float => 1.0 / x.sqrt(), Complex => divide(T::ONE, wide(x, complex_sqrt))] "1 / sqrt(x)"
        [|g, out| g.mul_conj(&out.square()?.mul(&out.mul(-0.5)?)?)];
    HYPOT hypot(x, y): Common, 16 [Float => x.hypot(y)] "hypot(x, y)"
        [|g, x, out| g.mul(&x.div(&out)?), |g, y, out| g.mul(&y.div(&out)?)];

    EXP exp(x): Float, 3 [isa: Float => vmath::exp(isa, x), Complex => wide(x, complex_exp)] "exp(x)"
        [|g, out| g.mul_conj(&out)];
    EXP2 exp2(x): Float, 16 [Float => x.exp2(), Complex => wide(x, |z: C128| complex_exp(z * LN_2))] "exp2(x)"
        [|g, out| g.mul_conj(&out.mul(LN_2)?)];
    EXPM1 expm1(x): Float, 4 [isa: Float => vmath::expm1(isa, x), Complex => wide(x, complex_expm1)] "expm1(x)"
        [|g, x| g.mul_conj(&x.exp()?)];
    LOG log(x): Float, 4 [isa: Float => vmath::log(isa, x), Complex => wide(x, C128::ln)] "log(x)"
        [|g, x| g.div_conj(&x)];
    LOG2 log2(x): Float, 4 [isa: Float => vmath::log2(isa, x), Complex => wide(x, |z: C128| z.ln() / LN_2)] "log2(x)"
        [|g, x| g.div_conj(&x.mul(LN_2)?)];
    LOG10 log10(x): Float, 4 [isa: Float => vmath::log10(isa, x), Complex => wide(x, |z: C128| z.ln() / LN_10)]
        "log10(x)"
        [|g, x| g.div_conj(&x.mul(LN_10)?)];
    LOG1P log1p(x): Float, 4 [isa: Float => vmath::log1p(isa, x), Complex => wide(x, complex_log1p)] "log1p(x)"
        [|g, x| g.div_conj(&x.add(1)?)];
    LOGADDEXP logaddexp(x, y): Common, 8 [isa: Float => {
        let gap = if x == y { 0.0 } else { (x - y).abs() };
        (if x > y { x } else { y }) + vmath::log1p(isa, vmath::exp(isa, -gap))
    }, Complex => {
        let (top, other) = if x.re > y.re { (x, y) } else { (y, x) };
        if other.re.is_infinite() { top } else { top + wide(other - top, |gap: C128| complex_log1p(gap.exp())) }
    }] "logaddexp(x, y)" [|g, x, y| g.mul_conj(&x.sub(&y)?.sigmoid()?), |g, x, y| g.mul_conj(&y.sub(&x)?.sigmoid()?)];

    SIN sin(x): Float, 4
        [isa: Float => vmath::sin(isa, x); if vmath::needs_exact_reduction(x) => x.sin(),
            Complex => wide(x, |z| rotated(z, complex_sinh))]
        "sin(x)"
        [|g, x| g.mul_conj(&x.cos()?)];
    COS cos(x): Float, 4
        [isa: Float => vmath::cos(isa, x); if vmath::needs_exact_reduction(x) => x.cos(),
            Complex => wide(x, |z: C128| complex_cosh(C128::new(-z.im, z.re)))]
        "cos(x)"
        [|g, x| g.mul_conj(&x.sin()?.neg()?)];
    TAN tan(x): Float, 16 [Float => x.tan(), Complex => wide(x, |z| rotated(z, complex_tanh))] "tan(x)"
        [|g, out| g.mul_conj(&out.square()?.add(1)?)];
    ASIN asin(x): Float, 16 [Float => x.asin(), Complex => wide(x, complex_asin)] "asin(x)"
        [|g, x| g.mul_conj(&x.square()?.complement()?.rsqrt()?)];
    ACOS acos(x): Float, 16 [Float => x.acos(), Complex => wide(x, complex_acos)] "acos(x)"
        [|g, x| g.neg()?.mul_conj(&x.square()?.complement()?.rsqrt()?)];
    ATAN atan(x): Float, 16 [Float => x.atan(), Complex => wide(x, |z| rotated(z, complex_atanh))] "atan(x)"
        [|g, x| g.div_conj(&x.square()?.add(1)?)];
    ATAN2 atan2(x, y): Float, 32 [Float => x.atan2(y)] "atan2(x, y)" [
        |g, x, y| g.mul(&y.div_or_zero(&x.square()?.add(&y.square()?)?)?),
        |g, x, y| g.neg()?.mul(&x.div_or_zero(&x.square()?.add(&y.square()?)?)?),
    ];
    DEG2RAD deg2rad(x): Float, 1 [Float => x * (PI / 180.0).cast::<T>()] "x * T(PI / 180)" [|g| g.deg2rad()];
    RAD2DEG rad2deg(x): Float, 1 [Float => x * (180.0 / PI).cast::<T>()] "x * T(180 / PI)" [|g| g.rad2deg()];

    SINH sinh(x): Float, 16 [Float => x.sinh(), Complex => wide(x, complex_sinh)] "sinh(x)"
        [|g, x| g.mul_conj(&x.cosh()?)];
    COSH cosh(x): Float, 16 [Float => x.cosh(), Complex => wide(x, complex_cosh)] "cosh(x)"
        [|g, x| g.mul_conj(&x.sinh()?)];
    TANH tanh(x): Float, 4 [isa: Float => vmath::tanh(isa, x), Complex => wide(x, complex_tanh)] "tanh(x)"
        [|g, out| g.tanh_backward(&out.conj()?)];
    ASINH asinh(x): Float, 16 [Float => wide(x, libm::asinh), Complex => wide(x, |z| rotated(z, complex_asin))]
        "asinh(x)"
        [|g, x| g.mul_conj(&x.square()?.add(1)?.rsqrt()?)];
    ACOSH acosh(x): Float, 16 [Float => wide(x, libm::acosh), Complex => wide(x, complex_acosh)] "acosh(x)"
        [|g, x| g.mul_conj(&x.add(1)?.rsqrt()?.mul(&x.sub(1)?.rsqrt()?)?)];
    ATANH atanh(x): Float, 16 [Float => wide(x, libm::atanh), Complex => wide(x, complex_atanh)] "atanh(x)"
        [|g, x| g.div_conj(&x.square()?.complement()?)];
}

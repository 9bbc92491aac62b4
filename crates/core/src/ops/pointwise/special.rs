//! Special functions.

use std::f64::consts::{FRAC_2_SQRT_PI, PI};

use super::gamma::polygammas;
use super::math::{MAX_POLYGAMMA, divide};
use crate::error::Result;
use crate::formula::kernels;
use crate::formula::vmath::complex::{self, is_hard_exponent, over_i, times_i};
use crate::formula::vmath::{self, Real};
use crate::record::Out;
use crate::tensor::Tensor;

const FEW_DIMENSIONS: i64 = 8;

pointwise! {
    ERF erf(x): Float, 5 [isa: Float in blocks => vmath::erf(isa, x)] "erf(x)" [
        |g, x| g.mul(&x.square()?.neg()?.exp()?.mul(FRAC_2_SQRT_PI)?)
            => [isa: g * (vmath::exp(isa, -x * x) * FRAC_2_SQRT_PI as T)]
    ];
    ERFC erfc(x): Float, 8 [isa: Float in blocks => vmath::erfc(isa, x)] "erfc(x)" [
        |g, x| g.mul(&x.square()?.neg()?.exp()?.mul(-FRAC_2_SQRT_PI)?)
            => [isa: g * (vmath::exp(isa, -x * x) * -FRAC_2_SQRT_PI as T)]
    ];
    LGAMMA lgamma(x): Float, 16 [isa: Float in blocks => vmath::lgamma(isa, x)] "lgamma(double(x))"
        [|g, x| g.mul(&polygamma(0, &x, Out::New)?)];
    DIGAMMA(x): Float, 24 [isa: Double => vmath::digamma(isa, x)] "polygamma(0, x)"
        [|g, x| g.mul(&polygamma(1, &x, Out::New)?)];
    TRIGAMMA(x): Float, 24 [isa: Double => vmath::trigamma(isa, x)] "polygamma(1, x)"
        [|g, x| g.mul(&polygamma(2, &x, Out::New)?)];
    // `y` is a number, from 2 up.
    POLYGAMMA(x, y): Float, 128 [Double in lanes => polygammas(y[0], x)] "polygamma(int(y), x)"
        [|g, x, y| g.mul(&POLYGAMMA.apply(&[(&x).into(), (y.item()?.real() + 1.0).into()], Out::New)?)];
    /// `sin(pi x) / (pi x)`.
    SINC sinc(x): Float, 4 [isa:
        Float in blocks => vmath::sinc(isa, x),
        DoubleComplex => divide(over_i(complex::sinh(isa, times_i(x * PI))), x * PI);
            if is_hard_exponent(isa, times_i(x * PI)) | (x.re.abs() + x.im.abs() == 0.0)
            => if x == T::ZERO { T::ONE } else { divide((x * PI).sin(), x * PI) }
    ] "sinc(cast<Widest<T>>(x))" [|g, x| {
        // Near zero the closed form cancels, and the series does not.
        let near = x.abs()?.lt(0.02)?;
        let (far, small) = (near.where_(1, &x)?, near.where_(&x, 0)?.mul(PI)?);
        let square = small.square()?;
        let series = square.div(45360)?.sub(1.0 / 840.0)?.mul(&square)?.add(1.0 / 30.0)?.mul(&square)?.sub(1.0 / 3.0)?;
        let closed = far.mul(PI)?.cos()?.sub(&far.sinc()?)?.div(&far)?;
        g.mul_conj(&near.where_(&series.mul(&small)?.mul(PI)?, &closed)?)
    } => [isa: {
        let (small, closed) = (x * PI as T, (vmath::cos_pi(isa, x) - vmath::sinc(isa, x)) / x);
        let square = small * small;
        let series = ((square * (1.0 / 45360.0) - 1.0 / 840.0) * square + 1.0 / 30.0) * square - 1.0 / 3.0;
        g * if x.abs() < 0.02 { series * small * PI as T } else { closed }
    }]];
    /// `self * log(y)`, which is 0 where `self` is 0 unless `y` is NaN.
    XLOGY xlogy(x, y): Float, 4 [isa: Float in blocks => times_log(x, y, vmath::log(isa, y))]
    "x == 0 && !is_nan(y) ? 0 : x * log(y)" [
        |g, x, y| x.eq(0)?.logical_and(&y.le(0)?)?.where_(0, &g.xlogy(&y)?)
            => [isa: if (x == 0.0) & (y <= 0.0) { 0.0 } else { times_log(g, y, vmath::log(isa, y)) }],
        |g, x, y| g.mul(&x)?.div(&y) => [g * x / y],
    ];
    /// `self * log1p(y)`, which is 0 where `self` is 0 unless `y` is NaN.
    XLOG1PY xlog1py(x, y): Float, 4 [isa: Float in blocks => times_log(x, y, vmath::log1p(isa, y))]
    "x == 0 && !is_nan(y) ? 0 : x * log1p(y)" [
        |g, x, y| x.eq(0)?.logical_and(&y.le(-1)?)?.where_(0, &g.xlog1py(&y)?)
            => [isa: if (x == 0.0) & (y <= -1.0) { 0.0 } else { times_log(g, y, vmath::log1p(isa, y)) }],
        |g, x, y| g.mul(&x)?.div(&y.add(1)?) => [g * x / (y + 1.0)],
    ];
    ENTR(x): Float, 4 [isa: Float in blocks => {
        let entropy = -x * vmath::log(isa, x);
        if x < 0.0 { T::NEG_INFINITY } else if x == 0.0 { 0.0 } else { entropy }
    }] "x < 0 ? T(-infinity()) : x == 0 ? 0 : -x * log(x)"
        [|g, x| g.mul(&x.log()?.add(1)?.neg()?) => [isa: g * -(vmath::log(isa, x) + 1.0)]];
    // A negative `y` means no clamping.
    LOGIT(x, y): Float, 6 [isa: Float in blocks => {
        let p = if y < 0.0 { x } else if x < y { y } else if x > 1.0 - y { 1.0 - y } else { x };
        vmath::logit(isa, p)
    }] "logit(x, y)" [|g, x, y| {
        let (margin, outside) = if y.item()?.real() < 0.0 { (0.0, f64::NAN) } else { (y.item()?.real(), 0.0) };
        x.lt(margin)?.logical_or(&x.gt(1.0 - margin)?)?.where_(outside, &g.div(&x.mul(&x.complement()?)?)?)
    } => [{
        let (margin, outside) = if y < 0.0 { (0.0, T::NAN) } else { (y, 0.0) };
        if (x < margin) | (x > 1.0 - margin) { outside } else { g / (x * (1.0 - x)) }
    }]];
}

/// `factor * logarithm`, where that is the logarithm at `y`.
#[inline(always)]
fn times_log<T: Real>(factor: T, y: T, logarithm: T) -> T {
    if factor.is_zero() & !y.is_nan() { T::zero() } else { factor * logarithm }
}

pub(crate) fn polygamma(order: i64, x: &Tensor, out: Out) -> Result<Tensor> {
    ensure!((0..=MAX_POLYGAMMA).contains(&order), Runtime, "expected an order from 0 to {MAX_POLYGAMMA}, got {order}");
    match order {
        0 => DIGAMMA.apply(&[x.into()], out),
        1 => TRIGAMMA.apply(&[x.into()], out),
        _ => POLYGAMMA.apply(&[x.into(), order.into()], out),
    }
}

impl Tensor {
    /// The logarithm of the multivariate gamma function in `p` dimensions.
    pub fn mvlgamma(&self, p: i64) -> Result<Tensor> {
        ensure!(p >= 1, Runtime, "expected p to be at least 1, got {p}");
        let dtype = self.dtype();
        ensure!(dtype.is_float() || dtype.is_integer(), Runtime, "expected real numbers, got {dtype}");
        // Half precision would not hold the arguments' halves. A few terms are added as they come, to need no table.
        let (x, constant) = (self.to_dtype(dtype.or_float().computed())?, p as f64 * (p - 1) as f64 / 4.0 * PI.ln());
        let total = if p <= FEW_DIMENSIONS {
            (1..p).try_fold(x.lgamma()?, |total, j| total.add(&x.sub(j as f64 / 2.0)?.lgamma()?))?
        } else {
            let wide = x.to_dtype(crate::DType::F64)?.unsqueeze(-1)?;
            wide.add_product(&Tensor::positions(p as usize, self)?, -0.5)?.lgamma()?.sum(&[-1], false, None)?
        };
        total.add(constant)?.to_dtype(dtype.or_float())
    }
}

//! Special functions.

use std::f64::consts::{FRAC_2_SQRT_PI, PI};

use super::math::{self, MAX_POLYGAMMA, divide, wide};
use crate::dtype::C128;
use crate::error::Result;
use crate::formula::{kernels, vmath};
use crate::record::Out;
use crate::tensor::Tensor;

pointwise! {
    ERF erf(x): Float, 5 [isa: Float => vmath::erf(isa, x)] "erf(x)"
        [|g, x| g.mul(&x.square()?.neg()?.exp()?.mul(FRAC_2_SQRT_PI)?)];
    ERFC erfc(x): Float, 32 [Float => wide(x, libm::erfc)] "erfc(x)"
        [|g, x| g.mul(&x.square()?.neg()?.exp()?.mul(-FRAC_2_SQRT_PI)?)];
    LGAMMA lgamma(x): Float, 32 [Float => wide(x, libm::lgamma)] "lgamma(double(x))"
        [|g, x| g.mul(&polygamma(0, &x, Out::New)?)];
    POLYGAMMA(x, y): Float, 64 [Float => wide(x, |x| math::polygamma(y as i32, x))] "polygamma(int(y), x)"
        [|g, x, y| g.mul(&POLYGAMMA.apply(&[(&x).into(), (y.item()?.real() + 1.0).into()], Out::New)?)];
    /// `sin(pi x) / (pi x)`.
    SINC sinc(x): Float, 32 [
        Float => wide(x, math::sinc),
        Complex => wide(x, |z: C128| if z == C128::ZERO { C128::ONE } else { divide((z * PI).sin(), z * PI) })
    ] "sinc(cast<Widest<T>>(x))" [|g, x| {
        // Near zero the closed form cancels, and the series does not.
        let near = x.abs()?.lt(0.02)?;
        let (far, small) = (near.where_(1, &x)?, near.where_(&x, 0)?.mul(PI)?);
        let square = small.square()?;
        let series = square.div(45360)?.sub(1.0 / 840.0)?.mul(&square)?.add(1.0 / 30.0)?.mul(&square)?.sub(1.0 / 3.0)?;
        let closed = far.mul(PI)?.cos()?.sub(&far.sinc()?)?.div(&far)?;
        g.mul_conj(&near.where_(&series.mul(&small)?.mul(PI)?, &closed)?)
    }];
    /// `self * log(y)`, which is 0 where `self` is 0 unless `y` is NaN.
    XLOGY xlogy(x, y): Float, 4 [isa: Float => {
        let product = x * vmath::log(isa, y);
        if (x == 0.0) & !y.is_nan() { 0.0 } else { product }
    }] "x == 0 && !is_nan(y) ? 0 : x * log(y)"
        [|g, x, y| x.eq(0)?.logical_and(&y.le(0)?)?.where_(0, &g.xlogy(&y)?), |g, x, y| g.mul(&x)?.div(&y)];
    /// `self * log1p(y)`, which is 0 where `self` is 0 unless `y` is NaN.
    XLOG1PY xlog1py(x, y): Float, 4 [isa: Float => {
        let product = x * vmath::log1p(isa, y);
        if (x == 0.0) & !y.is_nan() { 0.0 } else { product }
    }] "x == 0 && !is_nan(y) ? 0 : x * log1p(y)"
        [|g, x, y| x.eq(0)?.logical_and(&y.le(-1)?)?.where_(0, &g.xlog1py(&y)?),
            |g, x, y| g.mul(&x)?.div(&y.add(1)?)];
    ENTR(x): Float, 4 [isa: Float => {
        let entropy = -x * vmath::log(isa, x);
        if x < 0.0 { T::NEG_INFINITY } else if x == 0.0 { 0.0 } else { entropy }
    }] "x < 0 ? T(-infinity()) : x == 0 ? 0 : -x * log(x)" [|g, x| g.mul(&x.log()?.add(1)?.neg()?)];
    // A negative `y` means no clamping. Near one half, the ratio is taken as its distance from 1.
    LOGIT(x, y): Float, 8 [isa: Float => {
        let p = if y < 0.0 { x } else if x < y { y } else if x > 1.0 - y { 1.0 - y } else { x };
        let (far, near) = (vmath::log(isa, p / (1.0 - p)), vmath::log1p(isa, (p + p - 1.0) / (1.0 - p)));
        if p < 0.25 { far } else { near }
    }] "logit(x, y)" [|g, x, y| {
        let (margin, outside) = if y.item()?.real() < 0.0 { (0.0, f64::NAN) } else { (y.item()?.real(), 0.0) };
        x.lt(margin)?.logical_or(&x.gt(1.0 - margin)?)?.where_(outside, &g.div(&x.mul(&x.complement()?)?)?)
    }];
}

pub(crate) fn polygamma(order: i64, x: &Tensor, out: Out) -> Result<Tensor> {
    ensure!((0..=MAX_POLYGAMMA).contains(&order), Runtime, "expected an order from 0 to {MAX_POLYGAMMA}, got {order}");
    POLYGAMMA.apply(&[x.into(), order.into()], out)
}

impl Tensor {
    /// The logarithm of the multivariate gamma function in `p` dimensions.
    pub fn mvlgamma(&self, p: i64) -> Result<Tensor> {
        ensure!(p >= 1, Runtime, "expected p to be at least 1, got {p}");
        let dtype = self.dtype();
        ensure!(dtype.is_float() || dtype.is_integer(), Runtime, "expected real numbers, got {dtype}");
        let wide = self.to_dtype(crate::DType::F64)?;
        let terms = wide.unsqueeze(-1)?.add_product(&Tensor::positions(p as usize, self)?, -0.5)?.lgamma()?;
        terms.sum(&[-1], false, None)?.add(p as f64 * (p - 1) as f64 / 4.0 * PI.ln())?.to_dtype(dtype.or_float())
    }
}

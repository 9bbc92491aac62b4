//! The error function's inverse and its scaled tail, and the normal distribution's functions that follow from them.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, SQRT_2};

use super::activation::PEAK;
use super::math::wide;
use crate::formula::kernels;
use crate::formula::vmath::{self, erfinv_tail, is_erfinv_tail};

pointwise! {
    ERFINV(x): Float, 8 [isa: Float => vmath::erfinv(isa, x);
        if is_erfinv_tail(x) => wide(x, |x: f64| erfinv_tail((1.0 - x) * (1.0 + x)).copysign(x))
    ] "inverse_erf(x)" [
        |g, out| g.mul(&out.square()?.exp()?.div(FRAC_2_SQRT_PI)?)
            => [isa: g * (vmath::exp(isa, out * out) * (1.0 / FRAC_2_SQRT_PI) as T)]
    ];
    /// `exp(self²) * erfc(self)`.
    ERFCX erfcx(x): Float, 8 [isa: Float in blocks => vmath::erfcx(isa, x)] "scaled_erfc(x)"
        [|g, x, out| g.mul(&x.mul(&out)?.mul(2)?.sub(FRAC_2_SQRT_PI)?) => [g * (x * out * 2.0 - FRAC_2_SQRT_PI as T)]];
    NDTR(x): Float, 8 [isa: Float in blocks => vmath::ndtr(isa, x)] "erfc(x * -SQRT_HALF) / 2"
        [|g, x| g.mul(&x.normal_density()?) => [isa: g * (vmath::exp(isa, x * x * -0.5) * PEAK as T)]];
    LOG_NDTR(x): Float, 16 [isa: Float in blocks => vmath::log_ndtr(isa, x)] "log_ndtr(x)" [
        |g, x| g.mul(2.0 * PEAK)?.div(&x.mul(-FRAC_1_SQRT_2)?.erfcx()?)
            => [isa: g * (2.0 * PEAK) as T / vmath::erfcx(isa, x * -FRAC_1_SQRT_2 as T)]
    ];
    NDTRI(x): Float, 8 [isa: Float => vmath::ndtri(isa, x); if is_erfinv_tail(x + x - 1.0)
        => wide(x, |p: f64| (erfinv_tail(4.0 * p * (1.0 - p)) * SQRT_2).copysign(p - 0.5))
    ] "ndtri(x)" [|g, out| g.div(&out.normal_density()?) => [isa: g / (vmath::exp(isa, out * out * -0.5) * PEAK as T)]];
}

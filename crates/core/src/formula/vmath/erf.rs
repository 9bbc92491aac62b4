//! The error function.

use super::exp::{exp_of_moderate, half_decay};
use super::real::{Polynomial, Real, at_most, by_width, flip_sign, is_single, madd};
use super::{Isa, exp, fits};

/// `erf(x) / x - 1` in powers of `x²`, for `|x| <= 1`.
const ERF_EXCESS: Polynomial = Polynomial {
    single: &[0.12837917, -0.37612626, 0.11283579, -0.026853347, 0.005187162, -0.0007997853, 7.806903e-5],
    double: &[
        0.12837916709551256,
        -0.37612638903183343,
        0.11283791670936892,
        -0.026866170641938008,
        0.005223977596453272,
        -0.0008548325465815576,
        0.00012055279745896921,
        -1.4924447708596333e-5,
        1.6443885153334265e-6,
        -1.618161683508221e-7,
        1.3604948603913001e-8,
        -7.583128342866434e-10,
    ],
};

/// `ln(erfc(1 + t))` for `t` from 0 to 3 (single) or 5 (double), by when `erf` has rounded to 1.
const LOG_ERFC: Polynomial = Polynomial {
    single: &[-1.8496056, -2.638963, -0.8431687, -0.041279294, 0.0094845295, -0.0015061275, 9.6969874e-5],
    double: &[
        -1.8496055099332482,
        -2.638967514234783,
        -0.8431072563591641,
        -0.04156109802898941,
        0.010033825212972336,
        -0.001977901396710926,
        0.00023731707458962359,
        2.6294760009136228e-5,
        -2.719623446598632e-5,
        9.667896071790643e-6,
        -2.1286860799430925e-6,
        2.025688691297347e-7,
        5.914613136824258e-8,
        -3.380593031462352e-8,
        8.625075881197712e-9,
        -1.3371926254773784e-9,
        1.211572277683703e-10,
        -4.948341844474258e-12,
    ],
};

/// The error function, within 1.5 ULP.
#[inline(always)]
pub fn erf<T: Real>(isa: Isa, x: T) -> T {
    let magnitude = at_most(x.abs(), by_width(4.0, 6.0));
    let inner = madd(isa, magnitude, ERF_EXCESS.at(isa, magnitude * magnitude), magnitude);
    let outer = T::one() - exp_of_moderate(isa, LOG_ERFC.at(isa, magnitude - T::one()));
    flip_sign(if magnitude < T::one() { inner } else { outer }, x.encode())
}

/// `ln(2 * cdf(-a)) / a` for `a` from 0 to 6, fitted most closely where the tail is large.
const LOG_TAIL: Polynomial = Polynomial {
    single: &[
        -0.79788923,
        -0.31826302,
        -0.036494847,
        0.0050416472,
        -0.00019405462,
        -9.621497e-5,
        2.353882e-5,
        -2.3771192e-6,
        9.440565e-8,
    ],
    double: &[],
};

/// The standard normal distribution function, within two roundings of 1.
#[inline(always)]
pub fn normal_cdf<T: Real>(isa: Isa, x: T) -> T {
    if !is_single::<T>() {
        let half = T::nearest(0.5);
        return erf(isa, x * T::nearest(std::f64::consts::FRAC_1_SQRT_2)) * half + half;
    }
    let distance = at_most(x.abs(), T::nearest(6.0));
    let tail = half_decay(isa, LOG_TAIL.at(isa, distance) * distance, x.abs() > distance);
    if x < T::zero() { tail } else { T::one() - tail }
}

/// The derivative of `x * normal_cdf(x)`, within three roundings of 1.
#[inline(always)]
pub fn gelu_slope<T: Real>(isa: Isa, x: T) -> T {
    let twice_peak = T::nearest(std::f64::consts::FRAC_1_SQRT_2 * std::f64::consts::FRAC_2_SQRT_PI);
    let half = T::nearest(0.5);
    if !is_single::<T>() {
        return normal_cdf(isa, x) + x * (twice_peak * half) * exp(isa, -half * x * x);
    }
    // The tail is the density times Mills's ratio, so one exponential serves both terms.
    let distance = at_most(x.abs(), T::nearest(13.0));
    let near = at_most(distance, T::nearest(6.0));
    let ratio = madd(isa, near, fits::MILLS.at(isa, near), T::one());
    let left =
        half_decay(isa, -half * distance * distance, x.abs() > distance) * madd(isa, -twice_peak, x.abs(), ratio);
    if x < T::zero() { left } else { T::one() - left }
}

//! Sine and cosine.

use std::f64::consts::{FRAC_2_PI, FRAC_PI_2};

use super::Isa;
use super::real::{Polynomial, Real, by_width, flip_sign, is_single, madd, round_product};

/// `(sin(r) / r - 1) / r²` in powers of `r²`, for `|r| <= π/4` (0.8 in single, where the quadrant is less exact).
const SIN_CURVATURE: Polynomial = Polynomial {
    single: &[-0.16666654, 0.008332095, -0.0001950554],
    double: &[
        -0.1666666666666663,
        0.008333333333321872,
        -0.00019841269829399993,
        2.7557313557066885e-6,
        -2.5050737802638193e-8,
        1.589565519789137e-10,
    ],
};

/// `(cos(r) - 1) / r²` in powers of `r²`, on the same interval.
const COS_CURVATURE: Polynomial = Polynomial {
    single: &[-0.5, 0.04166664, -0.001388713, 2.441208e-5],
    double: &[
        -0.5,
        0.041666666666666595,
        -0.0013888888888873338,
        2.4801587288997512e-5,
        -2.755731421531991e-7,
        2.0875705119576905e-9,
        -1.1358733104318875e-11,
    ],
};

/// π/2 as a sum of full-width pieces.
const HALF_PI_SINGLE: [f64; 3] = [FRAC_PI_2, -4.371139e-8, -1.7151245e-15];
const HALF_PI_DOUBLE: [f64; 3] = [FRAC_PI_2, 6.123233995736766e-17, -1.4973849048591698e-33];

/// π/2 as a sum in which all but the last piece have 29 bits, so that a product with a 24-bit integer is exact.
const HALF_PI_SHORT: [f64; 4] =
    [1.570796325802803, 9.920935808982456e-10, -1.2177051780877821e-18, 2.9038559739793605e-28];

/// Whether `x` is too large for [`sin`] and [`cos`]: beyond 2^17 for `f32`, or 2^24 for `f64`. False for NaN.
#[inline(always)]
pub fn needs_exact_reduction<T: Real>(x: T) -> bool {
    x.abs() > by_width(131_072.0, 16_777_216.0)
}

/// `x - n π/2`, to full relative accuracy however much of it cancels.
#[inline(always)]
fn minus_quarter_turns<T: Real>(isa: Isa, x: T, n: T) -> T {
    if isa.fma {
        let first = n.mul_add(-by_width::<T>(HALF_PI_SINGLE[0], HALF_PI_DOUBLE[0]), x);
        let second = n.mul_add(-by_width::<T>(HALF_PI_SINGLE[1], HALF_PI_DOUBLE[1]), first);
        return n.mul_add(-by_width::<T>(HALF_PI_SINGLE[2], HALF_PI_DOUBLE[2]), second);
    }
    let n = n.as_f64();
    let first = x.as_f64() - n * HALF_PI_SHORT[0];
    if is_single::<T>() {
        return T::nearest(first - n * (HALF_PI_SHORT[1] + HALF_PI_SHORT[2]));
    }
    let second = first - n * HALF_PI_SHORT[1];
    let rounded_off = (first - second) - n * HALF_PI_SHORT[1];
    T::nearest(second + (rounded_off - n * HALF_PI_SHORT[2]) - n * HALF_PI_SHORT[3])
}

/// `sin(x + quarter_turns * π/2)`.
#[inline(always)]
fn shifted_sin<T: Real>(isa: Isa, x: T, quarter_turns: f64) -> T {
    let (n, quadrant) = round_product(isa, x, FRAC_2_PI, quarter_turns);
    let r = minus_quarter_turns(isa, x, n);
    let square = r * r;
    let sine = madd(isa, r * square, SIN_CURVATURE.at(isa, square), r);
    let cosine = madd(isa, square, COS_CURVATURE.at(isa, square), T::one());
    let sign_position = 8 * size_of::<T>() - 1;
    let is_odd = T::decode(quadrant << sign_position).is_sign_negative();
    flip_sign(if is_odd { cosine } else { sine }, quadrant << (sign_position - 1))
}

/// The sine, within 2 ULP. Meaningless where [`needs_exact_reduction`] holds.
#[inline(always)]
pub fn sin<T: Real>(isa: Isa, x: T) -> T {
    // The polynomial would lose the sign of -0.
    flip_sign(shifted_sin(isa, x.abs(), 0.0), x.encode())
}

/// The cosine, within 2 ULP. Meaningless where [`needs_exact_reduction`] holds.
#[inline(always)]
pub fn cos<T: Real>(isa: Isa, x: T) -> T {
    shifted_sin(isa, x, 1.0)
}

//! The circular functions.

use std::f64::consts::{FRAC_2_PI, FRAC_PI_2, PI};

use super::real::{Polynomial, Real, by_width, flip_sign, integer_scale, is_single, madd, round_product};
use super::{Isa, fits};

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

/// Whether the lowest bit is set.
#[inline(always)]
fn is_odd<T: Real>(quadrant: T::Encoding) -> bool {
    T::decode(quadrant << (8 * size_of::<T>() - 1)).is_sign_negative()
}

/// The sine and cosine of `x + quarter_turns * π/2`.
#[inline(always)]
fn shifted_sin_cos<T: Real>(isa: Isa, x: T, quarter_turns: f64) -> (T, T) {
    let (n, quadrant) = round_product(isa, x, FRAC_2_PI, quarter_turns);
    let r = minus_quarter_turns(isa, x, n);
    let square = r * r;
    let sine = madd(isa, r * square, SIN_CURVATURE.at(isa, square), r);
    let cosine = madd(isa, square, COS_CURVATURE.at(isa, square), T::one());
    let (sine, cosine) = if is_odd::<T>(quadrant) { (cosine, -sine) } else { (sine, cosine) };
    let half_turns = quadrant << (8 * size_of::<T>() - 2);
    (flip_sign(sine, half_turns), flip_sign(cosine, half_turns))
}

/// [`sin`] and [`cos`] for the price of one.
#[inline(always)]
pub fn sin_cos<T: Real>(isa: Isa, x: T) -> (T, T) {
    // The polynomial would lose the sign of -0.
    let (sine, cosine) = shifted_sin_cos(isa, x.abs(), 0.0);
    (flip_sign(sine, x.encode()), cosine)
}

/// The sine, within 2 ULP. Meaningless where [`needs_exact_reduction`] holds.
#[inline(always)]
pub fn sin<T: Real>(isa: Isa, x: T) -> T {
    sin_cos(isa, x).0
}

/// The cosine, within 2 ULP. Meaningless where [`needs_exact_reduction`] holds.
#[inline(always)]
pub fn cos<T: Real>(isa: Isa, x: T) -> T {
    shifted_sin_cos(isa, x, 1.0).0
}

/// The tangent, within 1.5 ULP. It is slow without FMA, and meaningless where [`needs_exact_reduction`] holds.
#[inline(always)]
pub fn tan<T: Real>(isa: Isa, x: T) -> T {
    let (n, quadrant) = round_product(isa, x.abs(), FRAC_2_PI, 0.0);
    let pieces = if is_single::<T>() { HALF_PI_SINGLE } else { HALF_PI_DOUBLE };
    // The function magnifies a rounding of the reduced argument, so that is carried as `r + low`.
    let (first, second) = (n.mul_add(T::nearest(-pieces[0]), x.abs()), n * T::nearest(pieces[1]));
    let rough = first - second;
    let rest = n.mul_add(T::nearest(-pieces[2]), (first - rough - second) - n.mul_add(T::nearest(pieces[1]), -second));
    let r = rough + rest;
    let (low, square) = (rough - r + rest, r * r);

    let excess = (r * square).mul_add(fits::TAN.at(isa, square), low.mul_add(square, low));
    let tangent = r + excess;
    let inverse = -T::one() / tangent;
    let miss = inverse.mul_add(r - tangent + excess, inverse.mul_add(tangent, T::one()));
    flip_sign(if is_odd::<T>(quadrant) { inverse.mul_add(miss, inverse) } else { tangent }, x.encode())
}

/// `x` less the nearest even integer, which is exact.
#[inline(always)]
fn less_whole_turns<T: Real>(x: T) -> T {
    let half = x * T::nearest(0.5);
    // From this size on, every float is an integer.
    let shift = if half.abs() < integer_scale() { flip_sign(integer_scale(), x.encode()) } else { T::zero() };
    let turns = half + shift - shift;
    x - (turns + turns)
}

/// The `r` from -1/2 to 1/2 at which `sin(πr)` is `sin(πx)`, and `sinc(r)`.
#[inline(always)]
fn folded_sinc<T: Real>(isa: Isa, x: T) -> (T, T) {
    let rest = less_whole_turns(x);
    let r = if rest.abs() > T::nearest(0.5) { flip_sign(T::one(), rest.encode()) - rest } else { rest };
    (r, madd(isa, r * r, fits::SINC.at(isa, r * r), T::one()))
}

/// `sin(πx) / π`, which is 0 at every integer.
#[inline(always)]
pub(super) fn sin_pi_over_pi<T: Real>(isa: Isa, x: T) -> T {
    let (r, ratio) = folded_sinc(isa, x);
    r * ratio
}

/// `cos(πx)`, with a small absolute error.
#[inline(always)]
pub fn cos_pi<T: Real>(isa: Isa, x: T) -> T {
    let r = T::nearest(0.5) - less_whole_turns(x).abs();
    r * T::nearest(PI) * madd(isa, r * r, fits::SINC.at(isa, r * r), T::one())
}

/// `sin(πx) / (πx)`, within 4 ULP.
#[inline(always)]
pub fn sinc<T: Real>(isa: Isa, x: T) -> T {
    let (r, ratio) = folded_sinc(isa, x);
    let value = r / x * ratio;
    if x == T::zero() { T::one() } else { value }
}

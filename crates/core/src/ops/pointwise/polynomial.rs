//! The classical orthogonal polynomials.

use crate::error::Result;
use crate::formula::blocks::{LANES, Lanes, filled};
use crate::formula::kernels;
use crate::formula::simd::vectorised;
use crate::record::Out;
use crate::tensor::Operand;

/// In the order that `polynomial.cuh` also has.
#[derive(Clone, Copy)]
pub(crate) enum Polynomial {
    T,
    U,
    V,
    W,
    ShiftedT,
    ShiftedU,
    ShiftedV,
    ShiftedW,
    H,
    He,
    Laguerre,
    Legendre,
}

/// The time grows with the degree, so a greater one gives NaN.
const MAX_DEGREE: f64 = 1e8;
const LARGE: f64 = 1.157_920_892_373_162e77; // 2^256

/// An element of a higher degree is worked on alone, rather than hold up its block.
const MOST_IN_STEP: f64 = 256.0;
/// The elements whose state fits the registers.
const HELD: usize = 16;

const CHEBYSHEV: [f64; 4] = [2.0, -0.0, 1.0, 1.0];

/// The coefficients in `divisor * p[k + 1] = (slope * x + offset) * p[k] - weight * p[k - 1]`, from `slope` to `divisor`.
#[inline(always)]
fn recurrence(kind: u8, k: f64) -> [f64; 4] {
    use Polynomial::{H, He, Laguerre};
    match kind {
        _ if kind < H as u8 && k == 0.0 => {
            static FIRST: [(f64, f64); 4] = [(1.0, -0.0), (2.0, -0.0), (2.0, -1.0), (2.0, 1.0)];
            let (slope, offset) = FIRST[kind as usize % 4];
            [slope, offset, 0.0, 1.0]
        }
        _ if kind < H as u8 => CHEBYSHEV,
        _ if kind == H as u8 => [2.0, -0.0, 2.0 * k, 1.0],
        _ if kind == He as u8 => [1.0, -0.0, k, 1.0],
        _ if kind == Laguerre as u8 => [-1.0, 2.0 * k + 1.0, k, k + 1.0],
        _ => [2.0 * k + 1.0, -0.0, k, k + 1.0],
    }
}

/// Runs the recurrence for one element, with care for overflow.
fn evaluate(kind: u8, x: f64, degree: f64) -> f64 {
    if degree > MAX_DEGREE || degree.is_nan() {
        return f64::NAN;
    }
    let (mut previous, mut value, mut scale) = (0.0f64, 1.0f64, 1.0);
    for k in (0..degree as u32).map(f64::from) {
        let [slope, offset, weight, divisor] = recurrence(kind, k);
        let factor = slope * x + offset;
        // Overflow must not end as a difference of infinities.
        let behind = if previous.abs() == f64::INFINITY { 0.0 } else { weight * previous };
        (previous, value) = (value, (factor * value - behind) / divisor);
        if value.abs() > LARGE {
            (previous, value, scale) = (previous / LARGE, value / LARGE, scale * LARGE);
        }
    }
    if value == 0.0 { value } else { value * scale }
}

/// Takes step `k` for some points, and keeps the values of those whose degree it reaches.
#[inline(always)]
fn advance(
    [slope, offset, weight, divisor]: [f64; 4],
    k: f64,
    points: &[f64; HELD],
    degrees: &[f64; HELD],
    [previous, values, results]: &mut [[f64; HELD]; 3],
) {
    for i in 0..HELD {
        let next = ((slope * points[i] + offset) * values[i] - weight * previous[i]) / divisor;
        (previous[i], values[i]) = (values[i], next);
        results[i] += if degrees[i] == k + 1.0 { next } else { 0.0 };
    }
}

/// Runs the recurrence for a block in step, and redoes the elements that it does not leave finite.
fn evaluate_all(kind: u8, x: &Lanes, degrees: &Lanes) -> Lanes {
    let is_shifted = (Polynomial::ShiftedT as u8..Polynomial::H as u8).contains(&kind);
    let (scale, shift) = if is_shifted { (2.0, 1.0) } else { (1.0, 0.0) };
    vectorised(
        #[inline(always)]
        |_| {
            let (mut points, mut steps, mut results, mut most) = (filled(0f64), filled(0f64), filled(0f64), 0);
            for i in 0..LANES {
                let (degree, is_low) = (degrees[i].trunc(), degrees[i] <= MOST_IN_STEP);
                points[i] = scale * x[i] - shift;
                steps[i] = if is_low & (degree > 0.0) { degree } else { 0.0 };
                results[i] = if is_low { f64::from(degree == 0.0) } else { f64::NAN };
                // The encodings of positive floats are in their order, and integers' maxima vectorise.
                most = most.max((steps[i].to_bits() >> 32) as i32);
            }
            let (most, is_chebyshev) = (f64::from_bits((most as u64) << 32), kind < Polynomial::H as u8);
            for part in 0..LANES / HELD {
                let [points, steps] = [&points, &steps].map(|lanes| &lanes.as_chunks().0[part]);
                let (mut state, mut k) = ([[0.0; HELD], [1.0; HELD], results.as_chunks().0[part]], 0.0);
                while k < if is_chebyshev { most.min(1.0) } else { most } {
                    match recurrence(kind, k) {
                        [slope, offset, weight, 1.0] => {
                            advance([slope, offset, weight, 1.0], k, points, steps, &mut state)
                        }
                        coefficients => advance(coefficients, k, points, steps, &mut state),
                    }
                    k += 1.0;
                }
                // As constants, the coefficients of Chebyshev's later steps cost nothing.
                while k < most {
                    advance(CHEBYSHEV, k, points, steps, &mut state);
                    k += 1.0;
                }
                results.as_chunks_mut().0[part] = state[2];
            }
            let mut failures = 0u64;
            for result in &*results {
                failures |= u64::from(!result.is_finite());
            }
            if failures != 0 {
                for i in 0..LANES {
                    if !results[i].is_finite() {
                        results[i] = evaluate(kind, points[i], degrees[i].trunc());
                    }
                }
            }
            *results
        },
    )
}

pointwise! {
    // `z` is a number.
    POLYNOMIAL(x, y, z): Float, 24 [Double in lanes => evaluate_all(z[0] as u8, x, y)]
        "orthogonal_polynomial(int(z), x, y)" [];
}

impl Polynomial {
    pub(crate) fn at(self, x: Operand, degree: Operand, out: Out) -> Result<crate::Tensor> {
        POLYNOMIAL.apply_detached(&[x, degree, (self as i64).into()], out)
    }
}

//! The classical orthogonal polynomials.

use std::hint::select_unpredictable;

use crate::error::Result;
use crate::formula::blocks::{LANES, Lanes};
use crate::formula::kernels;
use crate::formula::simd::{Isa, vectorised};
use crate::formula::vmath::madd;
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

/// Runs the recurrence for some elements in step. Those of too high a degree give NaN.
#[inline(always)]
fn in_step(
    isa: Isa,
    [points, mut degrees, mut previous]: [[f64; HELD]; 3],
    coefficients: impl Fn(f64) -> [f64; 4],
) -> [f64; HELD] {
    let (mut values, mut k) = ([0.0; HELD], 0.0);
    for i in 0..HELD {
        let is_low = degrees[i] <= MOST_IN_STEP;
        values[i] = select_unpredictable(is_low, select_unpredictable(degrees[i] > -1.0, 1.0, 0.0), f64::NAN);
        degrees[i] = select_unpredictable(is_low, degrees[i], 0.0);
    }
    loop {
        let ([slope, offset, weight, divisor], mut unfinished) = (coefficients(k), 0u64);
        k += 1.0;
        for i in 0..HELD {
            let next = madd(isa, slope * points[i] + offset, values[i], -(weight * previous[i])) / divisor;
            (previous[i], values[i]) = (values[i], select_unpredictable(k <= degrees[i], next, values[i]));
            // The sign tells whether another step follows, and costs less to gather than a comparison.
            unfinished |= !(degrees[i] - (k + 1.0)).to_bits();
        }
        if unfinished >> 63 == 0 {
            return values;
        }
    }
}

/// Runs the recurrence for a block, and redoes the elements that it does not leave finite.
fn evaluate_all(kind: u8, x: &Lanes, degrees: &Lanes) -> Lanes {
    use Polynomial::{H, Laguerre, ShiftedT};
    let (scale, shift) = if (ShiftedT as u8..H as u8).contains(&kind) { (2.0, 1.0) } else { (1.0, 0.0) };
    // A polynomial of degree -1, with which Chebyshev's first step is like the others.
    let (slope, offset) = [(1.0, 0.0), (0.0, 0.0), (0.0, 1.0), (0.0, -1.0)][kind as usize % 4];
    let mut results = [0.0; LANES];
    let failures = vectorised(
        #[inline(always)]
        |isa| {
            let mut failures = 0u64;
            for part in 0..LANES / HELD {
                let (mut points, mut before) = (x.as_chunks::<HELD>().0[part], [0.0; HELD]);
                for i in 0..HELD {
                    points[i] = scale * points[i] - shift;
                    before[i] = slope * points[i] + offset;
                }
                let state = [points, degrees.as_chunks().0[part], before];
                // As constants, a divisor of 1 and Chebyshev's coefficients cost nothing.
                let values = match kind {
                    _ if kind < H as u8 => in_step(
                        isa,
                        state,
                        #[inline(always)]
                        |_| CHEBYSHEV,
                    ),
                    _ if kind < Laguerre as u8 => in_step(
                        isa,
                        state,
                        #[inline(always)]
                        |k| {
                            let [slope, _, weight, _] = recurrence(kind, k);
                            [slope, -0.0, weight, 1.0]
                        },
                    ),
                    _ => in_step(
                        isa,
                        state,
                        #[inline(always)]
                        |k| recurrence(kind, k),
                    ),
                };
                for value in values {
                    failures |= u64::from(!value.is_finite());
                }
                results.as_chunks_mut().0[part] = values;
            }
            failures
        },
    );
    for i in 0..if failures == 0 { 0 } else { LANES } {
        if !results[i].is_finite() {
            results[i] = evaluate(kind, scale * x[i] - shift, degrees[i].trunc());
        }
    }
    results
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

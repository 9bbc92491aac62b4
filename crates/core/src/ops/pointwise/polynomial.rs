//! The classical orthogonal polynomials.

use super::math::{double, wide};
use crate::error::Result;
use crate::formula::kernels;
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

/// Runs the recurrence `divisor * p[k + 1] = factor * p[k] - weight * p[k - 1]`.
fn evaluate(kind: u8, x: f64, degree: f64) -> f64 {
    use Polynomial::{H, He, Laguerre, ShiftedT};
    let degree = degree.trunc();
    if degree <= 0.0 {
        return f64::from(degree == 0.0);
    } else if degree > MAX_DEGREE || degree.is_nan() {
        return f64::NAN;
    }
    let x = if (ShiftedT as u8..H as u8).contains(&kind) { 2.0 * x - 1.0 } else { x };
    let (mut previous, mut value, mut scale) = (0.0f64, 1.0f64, 1.0);
    for k in (0..degree as u32).map(f64::from) {
        let (factor, weight, divisor) = match kind {
            _ if kind < H as u8 && k == 0.0 => {
                ([x, 2.0 * x, 2.0 * x - 1.0, 2.0 * x + 1.0][kind as usize % 4], 0.0, 1.0)
            }
            _ if kind < H as u8 => (2.0 * x, 1.0, 1.0),
            _ if kind == H as u8 => (2.0 * x, 2.0 * k, 1.0),
            _ if kind == He as u8 => (x, k, 1.0),
            _ if kind == Laguerre as u8 => (2.0 * k + 1.0 - x, k, k + 1.0),
            _ => ((2.0 * k + 1.0) * x, k, k + 1.0),
        };
        // Overflow must not end as a difference of infinities.
        let behind = if previous.abs() == f64::INFINITY { 0.0 } else { weight * previous };
        (previous, value) = (value, (factor * value - behind) / divisor);
        if value.abs() > LARGE {
            (previous, value, scale) = (previous / LARGE, value / LARGE, scale * LARGE);
        }
    }
    if value == 0.0 { value } else { value * scale }
}

pointwise! {
    POLYNOMIAL(x, y, z): Float, 64 [Float => wide(x, |x| evaluate(z as u8, x, double(y)))]
        "orthogonal_polynomial(int(z), x, y)" [];
}

impl Polynomial {
    pub(crate) fn at(self, x: Operand, degree: Operand, out: Out) -> Result<crate::Tensor> {
        POLYNOMIAL.apply_detached(&[x, degree, (self as i64).into()], out)
    }
}

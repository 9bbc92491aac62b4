//! The greatest or least of a run of floats, found among their bits: integer extremes vectorise, and show any NaN.

use crate::dtype::{greater, lesser};

pub trait Extreme: Copy + PartialOrd {
    /// `values` is not empty. NaN wins.
    #[inline(always)]
    fn extreme(values: &[Self], largest: bool) -> Self {
        match largest {
            true => values.iter().fold(values[0], |best, &next| greater(best, next)),
            false => values.iter().fold(values[0], |best, &next| lesser(best, next)),
        }
    }
}

impl Extreme for i32 {}
impl Extreme for i64 {}
impl Extreme for u64 {}

impl Extreme for f32 {
    #[inline(always)]
    fn extreme(values: &[Self], largest: bool) -> Self {
        // The greatest value unless all are negative; the one nearest zero; the least if any is negative.
        let (mut top, mut near, mut bottom) = (i32::MIN, i32::MAX, 0);
        for value in values {
            let bits = value.to_bits();
            (top, near, bottom) = (top.max(bits as i32), near.min(bits as i32), bits.max(bottom));
        }
        if top > Self::INFINITY.to_bits() as i32 || bottom > Self::NEG_INFINITY.to_bits() {
            return Self::NAN;
        }
        let (outer, exists) = if largest { (top, top >= 0) } else { (bottom as i32, near < 0) };
        Self::from_bits((if exists { outer } else { near }) as u32)
    }
}

/// AVX2 has no extreme of 64 bits, so this keeps only one.
impl Extreme for f64 {
    #[inline(always)]
    fn extreme(values: &[Self], largest: bool) -> Self {
        // Taking this from a rank wraps the negative NaNs round to the top, beside the others.
        const NEGATIVE_NANS: i64 = (1 << 52) - 1;
        let (flip, rank) =
            (if largest { 0 } else { i64::MIN }, |bits: i64| if bits < 0 { bits ^ i64::MAX } else { bits });
        let ranks = values.iter().map(|value| rank(value.to_bits() as i64 ^ flip).wrapping_sub(NEGATIVE_NANS));
        let best = Self::from_bits((rank(ranks.fold(i64::MIN, i64::max).wrapping_add(NEGATIVE_NANS)) ^ flip) as u64);
        if best.is_nan() { Self::NAN } else { best }
    }
}

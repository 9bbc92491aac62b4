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

macro_rules! floats {
    ($($float:ty: $signed:ty, $unsigned:ty;)+) => {$(
        impl Extreme for $float {
            #[inline(always)]
            fn extreme(values: &[Self], largest: bool) -> Self {
                // The greatest value unless all are negative; the one nearest zero; the least if any is negative.
                let (mut top, mut near, mut bottom) = (<$signed>::MIN, <$signed>::MAX, 0);
                for value in values {
                    let bits = value.to_bits();
                    (top, near, bottom) = (top.max(bits as $signed), near.min(bits as $signed), bits.max(bottom));
                }
                if top > Self::INFINITY.to_bits() as $signed || bottom > Self::NEG_INFINITY.to_bits() {
                    return Self::NAN;
                }
                let (outer, exists) = if largest { (top, top >= 0) } else { (bottom as $signed, near < 0) };
                Self::from_bits((if exists { outer } else { near }) as $unsigned)
            }
        }
    )+};
}
floats!(f32: i32, u32; f64: i64, u64;);

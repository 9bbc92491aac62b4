//! Conversions of `bfloat16` that vectorise.

use crate::dtype::bf16;

#[inline(always)]
pub fn widen_bf16(x: bf16) -> f32 {
    f32::from_bits(u32::from(x.to_bits()) << 16)
}

/// Rounds to nearest, ties to even, without a branch.
#[inline(always)]
pub fn round_to_bf16(x: f32) -> bf16 {
    let bits = x.to_bits();
    let rounded = bits.wrapping_add(0x7fff + (bits >> 16 & 1));
    bf16::from_bits(((if x.is_nan() { bits | 1 << 22 } else { rounded }) >> 16) as u16)
}

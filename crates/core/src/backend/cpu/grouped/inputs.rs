//! The input of a product as integers of twice the weight's bits, so that its rounding loses far less than the weight's.

use std::ops::Range;

use super::{GROUP, ROUNDER};
use crate::backend::Packing;
use crate::backend::cpu::gemm::Matrix;
use crate::formula::simd::vectorised;

/// A row's values for one group of columns.
#[repr(C)]
pub struct Group {
    /// For a weight of 4 bits, the first half has a byte for each value.
    values: [i16; GROUP],
    /// What makes up for [`Packing::zero`] in a sum of products with bytes.
    pub offset: i32,
    /// Not finite if a value is not.
    pub scale: f32,
}

impl Group {
    /// Two or four neighbours.
    #[inline(always)]
    pub fn word(&self, at: usize) -> i32 {
        i32::from(self.values[2 * at] as u16) | i32::from(self.values[2 * at + 1]) << 16
    }

    #[inline(always)]
    fn of<const BITS: usize>(reals: &[f32; GROUP]) -> Group {
        let (mut top, mut values, mut bytes, mut total) = (0, [0; GROUP], [0; GROUP], 0i32);
        for real in reals {
            top = top.max(real.abs().to_bits());
        }
        let (top, steps) = (f32::from_bits(top), if BITS == 4 { i8::MAX.into() } else { f32::from(i16::MAX) });
        let divisor = if top == 0.0 { 1.0 } else { top };
        for at in 0..GROUP {
            values[at] = (reals[at] / divisor * steps + ROUNDER).to_bits() as i16;
            (bytes[at], total) = (values[at] as u8, total + i32::from(values[at]));
        }
        for at in 0..if BITS == 4 { GROUP / 2 } else { 0 } {
            values[at] = i16::from_le_bytes([bytes[2 * at], bytes[2 * at + 1]]);
        }
        Group { values, offset: -Packing::zero(BITS) * total, scale: top * steps.recip() }
    }
}

/// # Safety
/// Both have these rows, which are contiguous: `cols` values, and room for their groups.
pub unsafe fn round<const BITS: usize>(groups: *mut Group, input: Matrix<f32>, rows: Range<usize>, cols: usize) {
    vectorised(
        #[inline(always)]
        |_| {
            let (count, mut padded) = (cols.div_ceil(GROUP), [0.0; GROUP]);
            for row in rows {
                // SAFETY: the caller's promise.
                let (whole, rest) = unsafe { std::slice::from_raw_parts(input.at(row, 0), cols) }.as_chunks::<GROUP>();
                if !rest.is_empty() {
                    padded[..rest.len()].copy_from_slice(rest);
                }
                for at in 0..count {
                    // SAFETY: as above.
                    unsafe { groups.add(row * count + at).write(Group::of::<BITS>(whole.get(at).unwrap_or(&padded))) }
                }
            }
        },
    )
}

//! Rounds a matrix to codes. Each group tries several scales, and keeps the one with the least error.

// Vectors run across the rows of a tile, in loops whose constant trip counts let the compiler see that.
#![expect(clippy::needless_range_loop)]

use super::{GROUP, LANES, ROUNDER, SCALE_BIAS, SCALE_MASK, Weight, place};
use crate::backend::Packing;
use crate::backend::cpu::grid::Grid;
use crate::dtype::DType;
use crate::formula::simd::vectorised;
use crate::parallel;
use crate::strided::Snapshot;

/// A value for each row of a tile.
type Column = [f32; LANES];

/// The least step of a stored scale.
const STEP: i32 = 1 << 16;

/// # Safety
/// The operands are those of [`Grouped::Pack`](crate::backend::Grouped::Pack).
pub unsafe fn pack(weight: Weight, values: &Snapshot) {
    let (Packing { rows, cols, .. }, size) = (weight.packing, values.dtype().size() as isize);
    let source = Grid {
        ptr: values.ptr(),
        step: values.strides[1] * size,
        pitch: values.strides[0] * size,
        dtype: values.dtype(),
    };
    parallel::for_ranges(weight.packing.tiles(), 16 * values.numel(), &|tiles| {
        let mut columns =
            crate::backend::cpu::scratch::list_of((0..cols.next_multiple_of(GROUP)).map(|_| [0.0; LANES]));
        for tile in tiles {
            let height = LANES.min(rows - tile * LANES);
            columns.fill([0.0; LANES]);
            // SAFETY: the caller's promise; the columns have room for a tile, and each task has its own tiles.
            unsafe {
                let to = Grid::packed(columns.as_mut_ptr().cast(), DType::F32, LANES);
                to.copy_from(source.at(0, tile * LANES).transposed(), height, cols);
                pack_tile(weight, tile, &columns);
            }
        }
    });
}

unsafe fn pack_tile(weight: Weight, tile: usize, columns: &[Column]) {
    let bits = weight.packing.bits;
    // Rounded down to `bfloat16`, so that the greatest of a row's scales is just 1 or above.
    let row_scales = extremes(columns)
        .map(|extreme| f32::from_bits((extreme.abs() / Packing::zero(bits) as f32).to_bits() & 0xffff_0000));
    let stored = row_scales.map(|scale| ((scale.to_bits() >> 16) as u16).to_le_bytes());
    // SAFETY: as for `pack`.
    unsafe { weight.tile(tile).cast::<[[u8; 2]; LANES]>().write(stored) };
    for (group, columns) in columns.as_chunks::<GROUP>().0.iter().enumerate() {
        let (scales, codes) = vectorised(
            #[inline(always)]
            |_| {
                let mut relative = [[0.0; LANES]; GROUP];
                for at in 0..GROUP {
                    for lane in 0..LANES {
                        relative[at][lane] =
                            if row_scales[lane] > 0.0 { columns[at][lane] / row_scales[lane] } else { 0.0 };
                    }
                }
                if bits == 4 { fit::<4>(&relative) } else { fit::<8>(&relative) }
            },
        );
        // SAFETY: as for `pack`.
        let block = unsafe { std::slice::from_raw_parts_mut(weight.block(tile, group), Packing::block_bytes(bits)) };
        block.fill(0);
        let twelve = |scale: &f32| u128::from(scale.to_bits() >> 16 & 0x7ff | scale.to_bits() >> 31 << 11);
        let all = scales.iter().rev().fold(0, |all, scale| all << 12 | twelve(scale));
        block[..Packing::GROUP_SCALE_BYTES].copy_from_slice(&all.to_le_bytes()[..Packing::GROUP_SCALE_BYTES]);
        for column in 0..GROUP {
            let (offset, shift) = place(bits, 0, column);
            for lane in 0..LANES {
                block[offset + 4 * lane] |= (codes[column][lane] as u8) << shift;
            }
        }
    }
}

/// Each row's value of the greatest magnitude.
#[inline(always)]
fn extremes(columns: &[Column]) -> Column {
    let mut extremes = [0f32; LANES];
    for column in columns {
        for lane in 0..LANES {
            extremes[lane] = if column[lane].abs() > extremes[lane].abs() { column[lane] } else { extremes[lane] };
        }
    }
    extremes
}

/// The nearest level to `x`, and its code.
#[inline(always)]
fn nearest<const BITS: usize>(x: f32) -> (f32, u32) {
    let zero = Packing::zero(BITS) as f32;
    if BITS == 8 {
        let raised = if x > -zero { x } else { -zero };
        let level = (if raised < zero - 1.0 { raised } else { zero - 1.0 }) + ROUNDER;
        return (level - ROUNDER, level.to_bits().wrapping_add(zero as u32));
    }
    let (mut level, mut code) = (-zero, 0);
    for at in 1..Packing::LEVELS.len() {
        let (below, own) = (f32::from(Packing::LEVELS[at - 1]) - zero, f32::from(Packing::LEVELS[at]) - zero);
        let is_past = x > (below + own) / 2.0;
        (level, code) = (if is_past { own } else { level }, code + u32::from(is_past));
    }
    (level, code)
}

/// The scale and the codes of each row's group. Its extreme goes near the first level, which is the farthest from zero.
#[inline(always)]
fn fit<const BITS: usize>(values: &[Column; GROUP]) -> (Column, [[u32; LANES]; GROUP]) {
    let (extremes, mut energy) = (extremes(values), [0.0; LANES]);
    for column in values {
        for lane in 0..LANES {
            energy[lane] += column[lane] * column[lane] / GROUP as f32;
        }
    }
    // Large weights tend to meet large inputs, so their errors count for more.
    let mut importances = *values;
    for column in &mut importances {
        for lane in 0..LANES {
            let square = column[lane] * column[lane] + energy[lane];
            column[lane] = if BITS == 4 { square } else { square.sqrt() };
        }
    }
    let (mut best, mut least) = ([1.0; LANES], [f32::INFINITY; LANES]);
    let (first, step, count) = if BITS == 4 { (-4, 2, 5) } else { (0, 1, 32) };
    for shift in (0..count).map(|at| (first + at * step) * STEP + STEP / 2) {
        let (mut scales, mut inverses, mut errors) = ([0.0; LANES], [0.0; LANES], [0.0; LANES]);
        for lane in 0..LANES {
            let wanted = ((extremes[lane].abs() / Packing::zero(BITS) as f32).to_bits() as i32).wrapping_add(shift);
            let size = wanted.clamp(SCALE_BIAS as i32, i32::MAX & (SCALE_BIAS | SCALE_MASK) as i32) & -STEP;
            scales[lane] = f32::from_bits(size as u32).copysign(-extremes[lane]);
            inverses[lane] = scales[lane].recip();
        }
        for (column, importances) in values.iter().zip(&importances) {
            for lane in 0..LANES {
                let gap = nearest::<BITS>(column[lane] * inverses[lane]).0 * scales[lane] - column[lane];
                errors[lane] += gap * gap * importances[lane];
            }
        }
        for lane in 0..LANES {
            (best[lane], least[lane]) =
                if errors[lane] < least[lane] { (scales[lane], errors[lane]) } else { (best[lane], least[lane]) };
        }
    }
    let mut codes = [[0; LANES]; GROUP];
    for at in 0..GROUP {
        for lane in 0..LANES {
            codes[at][lane] = nearest::<BITS>(values[at][lane] / best[lane]).1;
        }
    }
    (best, codes)
}

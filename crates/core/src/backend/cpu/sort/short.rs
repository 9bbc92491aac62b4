//! Orders short lanes side by side: an element's rank is the number of those that come before it.

use std::hint::black_box;

use super::keys::{Key, Keyed};
use crate::backend::SortOp;
use crate::backend::cpu::lanes::Panel;
use crate::dtype::Element;
use crate::formula::kernel::tuned_for;

/// The longest lanes, and how many are ordered at once.
pub const LONGEST: usize = 48;
const WIDTH: usize = 16;

/// Chooses as many elements as there are rows of `positions`, from the rank `first` on or else the median.
pub fn choose<T: Keyed>(mut positions: Panel<i64>, mut values: Panel<T>, input: Panel<T>, op: SortOp, first: usize) {
    let (len, zero) = (input.len.min(LONGEST), T::Key::default());
    let flip = if matches!(op, SortOp::Leading { descending: true }) { !zero } else { zero };
    tuned_for::<T, _>(
        #[inline(always)]
        move |_| {
            let (mut keys, mut order) = ([[zero; WIDTH]; LONGEST], [[0u8; WIDTH]; 64]);
            for start in (0..input.width).step_by(WIDTH) {
                let (width, mut nans) = (WIDTH.min(input.width - start), [0u32; WIDTH]);
                for (at, keys) in keys[..len].iter_mut().enumerate() {
                    let row = &input.row(at)[start..];
                    let block = row.first_chunk::<WIDTH>().copied().unwrap_or_else(|| padded(row));
                    for lane in 0..WIDTH {
                        keys[lane] = block[lane].key() ^ flip;
                        nans[lane] += u32::from(block[lane].is_nan());
                    }
                }
                for at in 0..len {
                    let (own, mut ranks) = (keys[at], [zero; WIDTH]);
                    // Earlier elements win ties. The barriers keep the vectors running along the rows.
                    for other in &keys[..at] {
                        black_box(());
                        for lane in 0..WIDTH {
                            ranks[lane] = ranks[lane] - T::Key::one_if(other[lane] > own[lane]);
                        }
                    }
                    for other in &keys[at + 1..len] {
                        black_box(());
                        for lane in 0..WIDTH {
                            ranks[lane] = ranks[lane] + T::Key::one_if(own[lane] > other[lane]);
                        }
                    }
                    let ranks = black_box(ranks);
                    for lane in 0..WIDTH {
                        order[usize::from(ranks[lane].cast::<u8>().wrapping_add(at as u8)) % 64][lane] = at as u8;
                    }
                }
                if let SortOp::Median { skip_nan } = op {
                    for lane in 0..WIDTH {
                        order[first][lane] = order[super::middle(len, nans[lane] as usize, skip_nan)][lane];
                    }
                }
                for at in 0..positions.len {
                    let chosen = order[first + at];
                    for (position, &own) in positions.row_mut(at)[start..][..width].iter_mut().zip(&chosen) {
                        *position = own.into();
                    }
                    if values.len > 0 {
                        for (lane, value) in values.row_mut(at)[start..][..width].iter_mut().enumerate() {
                            *value = input.row(chosen[lane].into())[start + lane];
                        }
                    }
                }
            }
        },
    )
}

#[inline(never)]
fn padded<T: Copy>(row: &[T]) -> [T; WIDTH] {
    let mut block = [row[0]; WIDTH];
    block[..row.len()].copy_from_slice(row);
    block
}

//! Products so small that plain loops finish before a kernel is set up.

use std::array;

use super::{GemmElement, Product, Shape, blocks};
use crate::parallel;

pub const MAX_PRODUCTS: usize = 64;
const SIDE: usize = 4;
/// How much slower these loops are than the kernels.
const SLOWDOWN: usize = 4;

pub unsafe fn multiply<T: GemmElement>(product: Product<T>) {
    parallel::for_ranges(product.batches, product.work().saturating_mul(SLOWDOWN), &|batches| {
        let Product { shape: Shape { m, n, k }, update, given, .. } = product;
        for [c, a, b] in batches.map(given) {
            for (row, rows) in blocks(m, SIDE) {
                for (col, cols) in blocks(n, SIDE) {
                    let (c, a, b) = (c.starting_at(row, col), a.starting_at(row, 0), b.starting_at(0, col));
                    let mut sums = [[T::ZERO; SIDE]; SIDE];
                    // SAFETY: the indices are within the shape, since spare rows and columns repeat the last one.
                    unsafe {
                        for step in 0..k {
                            let b_row: [T; SIDE] = array::from_fn(|col| *b.at(step, col.min(cols - 1)));
                            for (row, sums) in sums.iter_mut().enumerate() {
                                let factor = *a.at(row.min(rows - 1), step);
                                *sums = array::from_fn(|col| factor.times_plus(b_row[col], sums[col]));
                            }
                        }
                        for (row, sums) in sums[..rows].iter().enumerate() {
                            for col in (0..SIDE).filter(|&col| col < cols) {
                                update.apply(c.at(row, col), sums[col]);
                            }
                        }
                    }
                }
            }
        }
    });
}

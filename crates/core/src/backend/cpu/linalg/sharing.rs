//! How one matrix is shared among the threads.

use std::ops::Range;

use super::matrix::Field;
use crate::parallel::{self, PARALLEL_WORK};

/// The fewest columns that keep a thread's products efficient.
const NARROWEST: usize = 32;

/// The work of a matrix product, in the pool's units.
pub fn product_work<T: Field>(rows: usize, cols: usize, depth: usize) -> usize {
    (rows * cols).saturating_mul(depth).saturating_mul(size_of::<T>() * T::PARTS) / 16
}

/// As [`parallel::run`], but a single task keeps the threads for its own parts.
#[inline]
pub fn share(tasks: usize, work: usize, task: &(dyn Fn(usize) + Sync)) {
    if tasks == 1 { task(0) } else { parallel::run(tasks, work, task) }
}

/// Into how many pieces to cut work on `cols` columns.
pub fn piece_count(cols: usize, work: usize) -> usize {
    if work < PARALLEL_WORK { 1 } else { (cols / NARROWEST).clamp(1, parallel::num_threads()) }
}

/// Gives each thread one range of `cols` columns.
pub fn share_columns(cols: usize, work: usize, task: &(dyn Fn(Range<usize>) + Sync)) {
    let pieces = piece_count(cols, work);
    share(pieces, work, &|piece| task(even_part(cols, pieces, piece)));
}

/// One of `pieces` parts of `0..len`, which are cut at multiples of 8.
#[inline]
pub fn even_part(len: usize, pieces: usize, piece: usize) -> Range<usize> {
    if pieces == 1 {
        return 0..len;
    }
    let cut = |piece: usize| (len * piece / pieces).next_multiple_of(8).min(len);
    cut(piece)..cut(piece + 1)
}

/// As [`even_part`], for the columns of a lower triangle: the parts have equal areas.
pub fn triangle_part(len: usize, pieces: usize, piece: usize) -> Range<usize> {
    if pieces == 1 {
        return 0..len;
    }
    let rest = |piece: usize| (len as f64 * (1.0 - piece as f64 / pieces as f64).sqrt()) as usize;
    let cut = |piece: usize| (len - rest(piece)).next_multiple_of(8).min(len);
    cut(piece)..cut(piece + 1)
}

/// Where a recursion cuts `size`, which is above 8.
pub fn half(size: usize) -> usize {
    (size / 2).next_multiple_of(8)
}

//! Reads the entries for some pairs of points, from a batch of matrices or from the condensed form of a symmetric one.

use crate::backend::cpu::elements;
use crate::backend::cpu::gemm::{GemmElement, Matrix, copy_block};
use crate::dtype::Element;
use crate::strided::Snapshot;

/// How many pairs of `count` points start before the point `first`.
#[inline(always)]
pub fn pairs_before(first: usize, count: usize) -> usize {
    first.saturating_mul(2 * count - first - 1) / 2
}

/// A block of one matrix of pairs.
#[derive(Clone, Copy)]
pub struct Pairs {
    pub matrix: usize,
    pub top: usize,
    pub height: usize,
    pub left: usize,
    pub width: usize,
    /// The columns of the whole matrix.
    pub points: usize,
}

impl Pairs {
    /// Copies the block into `to`, which has `pitch` elements for each column.
    pub fn read<T: Element + GemmElement>(self, to: &mut [T], pitch: usize, entries: &Snapshot) {
        let Pairs { matrix, top, height, left, width, points } = self;
        assert!(height <= pitch && width * pitch <= to.len());
        if let (&[batch, rows, columns], &[apart, col_stride, row_stride]) = (entries.sizes(), entries.strides()) {
            assert!(matrix < batch && top + height <= rows && left + width <= columns && entries.dtype() == T::DTYPE);
            let first = entries.ptr().cast::<T>().wrapping_offset(matrix as isize * apart);
            let (from, to) = (Matrix { ptr: first, row_stride, col_stride }, Matrix::row_major(to.as_mut_ptr(), pitch));
            // SAFETY: the block is within both, and the vector is one that the processor has.
            return unsafe { with_vector!(T, copy_block(from.starting_at(left, top), to, width, height)) };
        }
        let entries = elements::<T>(entries);
        // Each point lists the later ones: the rows those above the diagonal, and the columns those below.
        for row in top..(top + height).min(left + width - 1) {
            let (first, listed) = (left.max(row + 1), &entries[pairs_before(row, points)..]);
            for column in first..left + width {
                to[(column - left) * pitch + row - top] = listed[column - row - 1];
            }
        }
        for column in left..(left + width).min(top + height) {
            let (to, first) = (&mut to[(column - left) * pitch..][..height], top.max(column + 1));
            let listed = &entries[pairs_before(column, points) + first - column - 1..];
            to[first - top..].copy_from_slice(&listed[..top + height - first]);
            if column >= top {
                to[column - top] = <T as GemmElement>::ZERO;
            }
        }
    }
}

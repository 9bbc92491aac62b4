//! Copying strided blocks into the layouts that the kernels read fastest.

use std::mem::MaybeUninit;

use super::vector::{Vector, prefetch};
use super::{GemmElement, Matrix, blocks};

/// The rows of a row-major source that are read side by side.
const BAND_ROWS: usize = 8;

/// Copies `rows` by `cols` elements, and fetches as many rows below if they are contiguous.
///
/// # Safety
/// Both blocks are valid and apart, `to` has contiguous rows, and the processor has `V`'s instruction set.
pub unsafe fn copy<V: Vector>(from: Matrix<V::Element>, to: Matrix<V::Element>, rows: usize, cols: usize) {
    // SAFETY: the caller's promise; every index is within the block.
    unsafe {
        V::compiled(
            #[inline(always)]
            move || {
                let to = Matrix { col_stride: 1, ..to };
                let (mut done_rows, mut done_cols) = (0, 0);
                if from.col_stride == 1 {
                    let from = Matrix { col_stride: 1, ..from };
                    (done_rows, done_cols) = (rows, cols - cols % V::LANES);
                    for col in (0..done_cols).step_by(V::LANES) {
                        for row in 0..rows {
                            V::load(from.at(row, col)).store(to.at(row, col));
                            prefetch(from.at(row + rows, col));
                        }
                    }
                } else if from.col_stride == 2 {
                    (done_rows, done_cols) = (rows, cols - cols % V::LANES);
                    for col in (0..done_cols).step_by(V::LANES) {
                        for row in 0..rows {
                            V::load_alternate(from.at(row, col), V::LANES).store(to.at(row, col));
                        }
                    }
                } else if from.row_stride == 1 {
                    let from = Matrix { row_stride: 1, ..from };
                    (done_rows, done_cols) = (rows - rows % V::SQUARE, cols - cols % V::SQUARE);
                    for col in (0..done_cols).step_by(V::SQUARE) {
                        for row in (0..done_rows).step_by(V::SQUARE) {
                            // A column is too short a stream for the processor to fetch ahead by itself.
                            if row % V::LINE == 0 {
                                (0..V::SQUARE).for_each(|next| prefetch(from.at(row, col + V::SQUARE + next)));
                            }
                            V::transpose(from.starting_at(row, col), to.starting_at(row, col));
                        }
                    }
                } else if from.row_stride.unsigned_abs() < from.col_stride.unsigned_abs() {
                    for col in 0..cols {
                        (0..rows).for_each(|row| to.at(row, col).write(*from.at(row, col)));
                    }
                    return;
                }
                for row in if done_cols == cols { done_rows } else { 0 }..rows {
                    for col in if row < done_rows { done_cols } else { 0 }..cols {
                        to.at(row, col).write(*from.at(row, col));
                    }
                }
            },
        )
    }
}

/// A block of `b`, as row-major panels that are each one tile wide.
#[derive(Clone, Copy)]
pub struct Panels<T> {
    pub first: Matrix<T>,
    pub stride: usize,
}

impl<T: Copy> Panels<T> {
    fn at<V: Vector<Element = T>>(to: *mut T, rows: usize, cols: usize) -> Self {
        let first = Matrix::row_major(to, V::TILE_COLS.min(cols.next_multiple_of(V::LANES)));
        Panels { first, stride: panels_len::<V>(rows, 1) }
    }

    #[inline(always)]
    pub fn panel(self, index: usize) -> Matrix<T> {
        Matrix { ptr: self.first.ptr.wrapping_add(index * self.stride), col_stride: 1, ..self.first }
    }
}

/// The elements that [`panels`] needs. A spare row keeps the panels out of each other's cache sets.
pub fn panels_len<V: Vector>(rows: usize, cols: usize) -> usize {
    (rows + 1) * cols.next_multiple_of(V::TILE_COLS)
}

/// # Safety
/// As for [`copy`], with room for [`panels_len`] elements at `to`.
pub unsafe fn panels<V: Vector>(
    from: Matrix<V::Element>,
    to: *mut V::Element,
    rows: usize,
    cols: usize,
) -> Panels<V::Element> {
    let panels = Panels::at::<V>(to, rows, cols);
    let has_dense_columns = from.row_stride == 1 || (2..from.col_stride).contains(&from.row_stride);
    let band = if has_dense_columns { rows } else { BAND_ROWS };
    for (row, rows) in blocks(rows, band) {
        for (index, (col, cols)) in blocks(cols, V::TILE_COLS).enumerate() {
            // SAFETY: the caller's promise.
            unsafe { copy::<V>(from.starting_at(row, col), panels.panel(index).starting_at(row, 0), rows, cols) }
        }
    }
    panels
}

/// [`panels`] of the real matrix that has a 2 x 2 block for each element of a complex one. `from` has the strides of
/// the complex matrix, so its even rows and columns lead to the elements.
///
/// # Safety
/// As for [`panels`], with even sizes.
pub unsafe fn complex_panels<V: Vector>(
    from: Matrix<V::Element>,
    to: *mut V::Element,
    rows: usize,
    cols: usize,
) -> Panels<V::Element> {
    let panels = Panels::at::<V>(to, rows, cols);
    for (top, height) in blocks(rows, 2 * BAND_ROWS) {
        // SAFETY: the caller's promise; every index is within the block.
        unsafe {
            V::compiled(
                #[inline(always)]
                move || {
                    for (index, (left, width)) in blocks(cols, V::TILE_COLS).enumerate() {
                        for row in (top..top + height).step_by(2) {
                            let (from, to) = (from.starting_at(row, left), panels.panel(index).starting_at(row, 0));
                            if width == V::TILE_COLS && from.col_stride == 1 {
                                prefetch(from.at(2 * BAND_ROWS, 0));
                                spread_row(Matrix { col_stride: 1, ..from }, to, V::TILE_COLS)
                            } else {
                                spread_row(from, to, width)
                            }
                        }
                    }
                },
            )
        }
    }
    panels
}

/// Writes the blocks of one row of complex numbers.
#[inline(always)]
unsafe fn spread_row<T: GemmElement>(from: Matrix<T>, to: Matrix<T>, cols: usize) {
    // SAFETY: the caller's promise; the two rows are apart from each other and from the source.
    unsafe {
        let [upper, lower] = [0, 1].map(|row| std::slice::from_raw_parts_mut(to.at(row, 0).cast(), cols / 2));
        spread_into(from, upper, lower)
    }
}

#[inline(always)]
unsafe fn spread_into<T: GemmElement>(
    from: Matrix<T>,
    upper: &mut [MaybeUninit<[T; 2]>],
    lower: &mut [MaybeUninit<[T; 2]>],
) {
    for (at, (upper, lower)) in upper.iter_mut().zip(lower).enumerate() {
        // SAFETY: the caller's promise.
        let [re, im] = unsafe { from.at(0, 2 * at).cast::<[T; 2]>().read() };
        upper.write([re, im]);
        lower.write([im.times(T::ZERO.minus(T::ONE)), re]);
    }
}

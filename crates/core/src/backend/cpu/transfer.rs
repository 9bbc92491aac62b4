//! Copies of a rectangle that transpose in vectors while they convert.

use std::mem::MaybeUninit;

use super::gemm::{Matrix, Vector, blocks};
use super::grid::Grid;
use crate::dtype::DType;

/// The side of the squares that are transposed.
pub const LANES: usize = 8;

/// As [`blocks`], but the last starts early enough to have a multiple of `unit`, if `len` allows.
pub fn overlapping_blocks(len: usize, step: usize, unit: usize) -> impl Iterator<Item = (usize, usize)> {
    blocks(len, step).map(move |(start, count)| {
        let count = count.next_multiple_of(unit).min(len);
        (start.min(len - count), count)
    })
}

/// [`Grid::copy_from`], which here also transposes in vectors while it converts.
///
/// # Safety
/// As for that.
pub unsafe fn transfer(to: Grid, from: Grid, width: usize, height: usize) {
    let runs_down = height > 1 && (width == 1 || to.pitch < to.step);
    let (to, from, width, height) =
        if runs_down { (to.transposed(), from.transposed(), height, width) } else { (to, from, width, height) };
    let is_word = |dtype: &DType| matches!(dtype.size(), 4 | 8) && !dtype.is_complex();
    let turns = width.min(height) >= LANES && (1..from.step).contains(&from.pitch);
    let is_even = |grid: Grid| grid.pitch == grid.step * width as isize;
    // SAFETY: the caller's promise.
    unsafe {
        match turns.then(|| [to.dtype, from.dtype].into_iter().filter(is_word).min_by_key(|dtype| dtype.size())) {
            _ if is_even(to) && is_even(from) => to.copy_from(from, width * height, 1),
            Some(Some(dtype)) => {
                let is_direct = |grid: Grid| grid.dtype == dtype && grid.has_contiguous_rows(LANES);
                match [is_direct(to), is_direct(from.transposed())] {
                    [true, true] => transpose(to, from, width, height),
                    direct => transpose_by_tiles(to, from, [width, height], dtype, direct),
                }
            }
            _ => to.copy_from(from, width, height),
        }
    }
}

/// Brings each side that is not `direct` through a tile of `dtype`.
///
/// # Safety
/// As for [`transfer`], and both sizes are at least [`LANES`].
#[inline(never)]
unsafe fn transpose_by_tiles(to: Grid, from: Grid, [width, height]: [usize; 2], dtype: DType, direct: [bool; 2]) {
    const TILE: usize = 2048;
    let mut tiles = MaybeUninit::<[[u64; TILE]; 2]>::uninit();
    let tiles = [0, 1].map(|at| tiles.as_mut_ptr().cast::<[u64; TILE]>().wrapping_add(at).cast::<u8>());
    let across = width.min(TILE / height.min(32) / LANES * LANES);
    for (column, columns) in overlapping_blocks(width, across, LANES) {
        for (row, rows) in overlapping_blocks(height, TILE / across / LANES * LANES, LANES) {
            let (source, target) = (from.at(column, row), to.at(column, row));
            let read = if direct[1] { source } else { Grid::packed(tiles[0], dtype, rows).transposed() };
            let written = if direct[0] { target } else { Grid::packed(tiles[1], dtype, columns) };
            // SAFETY: this part lies within the caller's rectangle, and fits a tile.
            unsafe {
                if !direct[1] {
                    read.transposed().copy_from(source.transposed(), rows, columns);
                }
                transpose(written, read, columns, rows);
                if !direct[0] {
                    target.copy_from(written, columns, rows);
                }
            }
        }
    }
}

/// # Safety
/// As for [`transpose_by_tiles`], from contiguous columns to contiguous rows of one dtype of 4 or 8 bytes.
unsafe fn transpose(to: Grid, from: Grid, width: usize, height: usize) {
    unsafe fn by_squares<V: Vector>(to: Grid, from: Grid, width: usize, height: usize) {
        let size = size_of::<V::Element>() as isize;
        let (row_stride, col_stride) = (to.pitch / size, from.step / size);
        // SAFETY: the caller's promise. The last squares overlap those before them, and so stay within the rectangle.
        unsafe {
            V::compiled(
                #[inline(always)]
                move || {
                    let to = Matrix { ptr: to.ptr.cast(), row_stride, col_stride: 1 };
                    let from = Matrix { ptr: from.ptr.cast(), row_stride: 1, col_stride };
                    // The side with the larger stride is followed along its cache lines, which compete for few sets.
                    let goes_down = col_stride > row_stride;
                    let (strips, len) = if goes_down { (width, height) } else { (height, width) };
                    for strip in (0..strips.div_ceil(V::SQUARE)).map(|at| (at * V::SQUARE).min(strips - V::SQUARE)) {
                        for along in (0..len.div_ceil(V::SQUARE)).map(|at| (at * V::SQUARE).min(len - V::SQUARE)) {
                            let (row, column) = if goes_down { (along, strip) } else { (strip, along) };
                            V::transpose(from.starting_at(row, column), to.starting_at(row, column));
                        }
                    }
                },
            )
        }
    }
    // SAFETY: the caller's promise. The elements are only moved.
    unsafe {
        match to.dtype.size() {
            4 => with_vector!(f32, by_squares(to, from, width, height)),
            _ => with_vector!(f64, by_squares(to, from, width, height)),
        }
    }
}

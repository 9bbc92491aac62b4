//! Moves rectangles of elements between layouts and dtypes. Every driver stages its operands through this.

use std::mem::MaybeUninit;

use super::cast;
use super::movement::move_elements;
use crate::dtype::DType;
use crate::formula::kernel::MAX_INPUTS;
use crate::formula::reduce::Rows;
use crate::strided::Snapshot;

/// Elements converted at a time when a side has to be packed first.
const CONVERTED: usize = 256;
/// Contiguous rows of this length are converted where they lie.
const LONG_ROW: usize = 32;

/// Rows of elements in memory. Distances are in bytes.
#[derive(Clone, Copy)]
pub struct Grid {
    pub ptr: *mut u8,
    pub step: isize,
    pub pitch: isize,
    pub dtype: DType,
}

// SAFETY: a grid is only an address; the drivers give each thread its own part of an output.
unsafe impl Sync for Grid {}

/// Binds `$E` to a plain type of `$size` bytes, for loops that only move data.
macro_rules! with_size {
    ($size:expr, $E:ident => $body:expr) => {
        with_size!($size, $E, $body, 1 u8, 2 u16, 4 u32, 8 u64, _ [u64; 2])
    };
    ($size:expr, $E:ident, $body:expr, $($bytes:tt $type:ty),+) => {
        match $size {
            $($bytes => {
                type $E = $type;
                $body
            })+
        }
    };
}
pub(super) use with_size;

impl Grid {
    /// Rows of `width` elements with no gaps.
    #[inline]
    pub fn packed(ptr: *mut u8, dtype: DType, width: usize) -> Grid {
        Grid { ptr, step: dtype.size() as isize, pitch: (width * dtype.size()) as isize, dtype }
    }

    /// Its rows are contiguous.
    #[inline]
    pub fn rows(self) -> Rows {
        Rows { first: self.ptr, pitch: self.pitch }
    }

    /// A dense tensor's memory as one row.
    pub fn flat(tensor: &Snapshot) -> Grid {
        Grid::packed(tensor.ptr(), tensor.dtype(), 0)
    }

    #[inline]
    pub fn shifted(self, bytes: isize) -> Grid {
        Grid { ptr: self.ptr.wrapping_offset(bytes), ..self }
    }

    #[inline]
    pub fn at(self, column: usize, row: usize) -> Grid {
        self.shifted(column as isize * self.step + row as isize * self.pitch)
    }

    #[inline]
    pub fn transposed(self) -> Grid {
        Grid { step: self.pitch, pitch: self.step, ..self }
    }

    #[inline]
    pub fn has_contiguous_rows(self, width: usize) -> bool {
        width <= 1 || self.step == self.dtype.size() as isize
    }

    #[inline]
    pub fn is_packed(self, width: usize, height: usize) -> bool {
        self.has_contiguous_rows(width) && (height == 1 || self.pitch == (width * self.dtype.size()) as isize)
    }

    /// Copies a rectangle from `source`, converting its dtype.
    ///
    /// # Safety
    /// Both grids hold `height` rows of `width` elements, and do not overlap.
    pub unsafe fn copy_from(self, source: Grid, width: usize, height: usize) {
        if self.dtype == source.dtype {
            // SAFETY: the caller's promise.
            return with_size!(self.dtype.size(), E => unsafe { move_elements::<E>(self, source, width, height) });
        }
        let convert = cast::kernel(source.dtype, self.dtype).run;
        if self.is_packed(width, height) && source.is_packed(width, height) {
            // SAFETY: the caller's promise.
            return unsafe { convert(self.ptr, [source.ptr.cast_const(); MAX_INPUTS], width * height) };
        }
        if width >= LONG_ROW && self.has_contiguous_rows(width) && source.has_contiguous_rows(width) {
            for row in 0..height {
                // SAFETY: the caller's promise.
                unsafe { convert(self.at(0, row).ptr, [source.at(0, row).ptr.cast_const(); MAX_INPUTS], width) };
            }
            return;
        }
        let mut blocks = MaybeUninit::<[[u128; CONVERTED]; 2]>::uninit();
        let blocks = [0, 1].map(|i| blocks.as_mut_ptr().cast::<[u128; CONVERTED]>().wrapping_add(i).cast::<u8>());
        if source.step == 0 && width >= LONG_ROW {
            for row in (0..height).step_by(CONVERTED) {
                let (column, height) = (Grid::packed(blocks[0], self.dtype, 1), CONVERTED.min(height - row));
                // SAFETY: the source has one element for each of these rows, and they fit a block.
                unsafe {
                    column.copy_from(source.at(0, row), 1, height);
                    self.at(0, row).copy_from(Grid { step: 0, ..column }, width, height);
                }
            }
            return;
        }
        let rows = (CONVERTED / width.max(1)).max(1);
        for column in (0..width).step_by(CONVERTED) {
            for row in (0..height).step_by(rows) {
                let (width, height) = (CONVERTED.min(width - column), rows.min(height - row));
                let (from, to) = (source.at(column, row), self.at(column, row));
                let packed = |grid: Grid, block| match grid.is_packed(width, height) {
                    true => grid,
                    false => Grid::packed(block, grid.dtype, width),
                };
                let (packed_from, packed_to) = (packed(from, blocks[0]), packed(to, blocks[1]));
                // SAFETY: this part lies within the caller's rectangle, and fits a block.
                unsafe {
                    if packed_from.ptr != from.ptr {
                        packed_from.copy_from(from, width, height);
                    }
                    packed_to.copy_from(packed_from, width, height);
                    if packed_to.ptr != to.ptr {
                        to.copy_from(packed_to, width, height);
                    }
                }
            }
        }
    }
}

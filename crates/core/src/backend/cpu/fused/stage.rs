//! Tiles of an operand in the dtype that a kernel computes in.

use std::marker::PhantomData;

use crate::backend::cpu::gemm::Matrix;
use crate::backend::cpu::grid::Grid;
use crate::backend::cpu::scratch::Scratch;
use crate::backend::cpu::transfer::transfer;
use crate::dtype::Element;

/// Room for a tile, which is taken only once an operand cannot be used where it lies. A tile is valid until the next.
///
/// Every unsafe method needs a grid of `rows` by `cols` valid elements, and no more of them than the capacity.
pub struct Stage<T> {
    capacity: usize,
    scratch: Option<Scratch>,
    element: PhantomData<T>,
}

impl<T: Element> Stage<T> {
    pub fn new(capacity: usize) -> Self {
        Stage { capacity, scratch: None, element: PhantomData }
    }

    /// Uninitialised rows with no gaps.
    pub fn room(&mut self, cols: usize) -> Matrix<T> {
        let scratch = self.scratch.get_or_insert_with(|| Scratch::new(self.capacity.saturating_mul(size_of::<T>())));
        Matrix::row_major(scratch.ptr(), cols)
    }

    /// Contiguous rows that stand for those of `grid`: its own if it has such, and otherwise uninitialised ones.
    #[inline]
    pub fn rows_for(&mut self, grid: Grid, cols: usize) -> Matrix<T> {
        match grid.dtype == T::DTYPE && grid.has_contiguous_rows(cols) {
            true => Matrix { ptr: grid.ptr.cast(), row_stride: grid.pitch / size_of::<T>() as isize, col_stride: 1 },
            false => self.room(cols),
        }
    }

    /// The values of `grid`, in contiguous rows.
    #[inline]
    pub unsafe fn read_rows(&mut self, grid: Grid, rows: usize, cols: usize) -> Matrix<T> {
        let tile = self.rows_for(grid, cols);
        if tile.ptr.cast() != grid.ptr {
            // SAFETY: the caller's promise.
            unsafe { transfer(Grid::packed(tile.ptr.cast(), T::DTYPE, cols), grid, cols, rows) }
        }
        tile
    }

    /// The values of `grid`, in contiguous columns if that is how it has them.
    #[inline]
    pub unsafe fn read(&mut self, grid: Grid, rows: usize, cols: usize) -> Matrix<T> {
        // SAFETY: the caller's promise.
        unsafe {
            match !grid.has_contiguous_rows(cols) && grid.transposed().has_contiguous_rows(2) {
                true => self.read_rows(grid.transposed(), cols, rows).transposed(),
                false => self.read_rows(grid, rows, cols),
            }
        }
    }
}

/// Rounds a tile that [`Stage::rows_for`] gave into its grid, unless it is there already.
///
/// # Safety
/// Both have this size, the tile is initialised, and the grid is the caller's to write.
#[inline]
pub unsafe fn write_back<T: Element>(tile: Matrix<T>, grid: Grid, rows: usize, cols: usize) {
    if tile.ptr.cast() != grid.ptr {
        // SAFETY: the caller's promise.
        unsafe { transfer(grid, Grid::packed(tile.ptr.cast(), T::DTYPE, cols), cols, rows) }
    }
}

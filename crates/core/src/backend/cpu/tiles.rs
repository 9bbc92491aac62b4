//! Reads a vector of any stride and dtype a tile at a time, and shares out a result among tasks.

use std::mem::MaybeUninit;
use std::ops::Range;

use super::grid::Grid;
use crate::dtype::Element;
use crate::strided::Snapshot;

pub const TILE: usize = 1024;

/// Room for a tile, and the element before it.
pub struct Stage<T>(MaybeUninit<[T; TILE + 1]>);

impl<T> Stage<T> {
    pub fn new() -> Stage<T> {
        Stage(MaybeUninit::uninit())
    }
}

pub fn tiles(range: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    range.clone().step_by(TILE).map(move |start| start..range.end.min(start + TILE))
}

/// `write(read(i))` for each index, with several reads ahead of their writes. A processor that does not let a load pass
/// a store to an unknown address then waits once for each group.
#[inline(always)]
pub fn in_groups<T: Copy>(len: usize, read: impl Fn(usize) -> T, mut write: impl FnMut(T)) {
    for group in 0..len / 4 {
        let [d, c, b, a] = [read(4 * group + 3), read(4 * group + 2), read(4 * group + 1), read(4 * group)];
        write(a);
        write(b);
        write(c);
        write(d);
    }
    (len / 4 * 4..len).for_each(|i| write(read(i)));
}

#[derive(Clone, Copy)]
pub struct Vector<'a> {
    grid: Grid,
    operand: &'a Snapshot,
}

impl<'a> Vector<'a> {
    pub fn new(operand: &'a Snapshot) -> Vector<'a> {
        Vector::column(operand, 0)
    }

    /// A column of a matrix. A vector is its own first.
    pub fn column(operand: &'a Snapshot, column: usize) -> Vector<'a> {
        assert!(matches!(operand.ndim(), 1 | 2) && column < operand.sizes().get(1).map_or(1, |&columns| columns));
        let bytes =
            |dim: usize| operand.strides().get(dim).map_or(0, |at| at.wrapping_mul(operand.dtype().size() as isize));
        Vector { grid: Grid { step: bytes(0), pitch: bytes(1), ..Grid::flat(operand) }.at(0, column), operand }
    }

    pub fn len(self) -> usize {
        self.operand.sizes[0]
    }

    /// These elements, which are not none: where they lie, or converted on the stage.
    pub fn read<'b, T: Element>(self, range: Range<usize>, stage: &'b mut Stage<T>) -> &'b [T]
    where
        'a: 'b,
    {
        assert!(range.start < range.end && range.end <= self.len() && range.len() <= TILE + 1);
        let mut grid = self.grid.at(range.start, 0);
        // SAFETY: the range lies within the vector, and fits the stage.
        unsafe {
            if grid.dtype != T::DTYPE || !grid.has_contiguous_rows(range.len()) {
                let source = std::mem::replace(&mut grid, Grid::packed(stage.0.as_mut_ptr().cast(), T::DTYPE, 0));
                grid.copy_from(source, range.len(), 1);
            }
            std::slice::from_raw_parts(grid.ptr.cast(), range.len())
        }
    }
}

/// A fresh, contiguous result, which tasks divide among them.
#[derive(Clone, Copy)]
pub struct Output {
    grid: Grid,
    len: usize,
}

impl Output {
    pub fn new(result: &Snapshot) -> Output {
        assert!(result.is_contiguous());
        Output { grid: Grid::flat(result), len: result.numel() }
    }

    /// # Safety
    /// The result is alive, and nothing else uses these elements meanwhile.
    pub unsafe fn part<'a, T: Element>(self, range: Range<usize>) -> &'a mut [T] {
        assert!(self.grid.dtype == T::DTYPE && range.start <= range.end && range.end <= self.len);
        if range.is_empty() {
            return &mut [];
        }
        // SAFETY: the range lies within the result, and the caller has it alone.
        unsafe { std::slice::from_raw_parts_mut(self.grid.at(range.start, 0).ptr.cast(), range.len()) }
    }
}

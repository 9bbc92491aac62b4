//! A tile has a row for each key and a column for each query. The softmax then runs down the columns, a vector of
//! queries at once.

use std::ops::Range;
use std::slice;

use super::{Float, Heads, masked, read_mask};
use crate::backend::cpu::fused::stage::{Stage, write_back};
use crate::backend::cpu::gemm::{Matrix, Shape, Vector, copy_block, multiply_in_place};
use crate::backend::cpu::grid::Grid;
use crate::backend::cpu::scratch::Scratch;
use crate::formula::simd::vectorised;

pub const QUERIES: usize = 64;
pub const KEYS: usize = 72;
/// Tiles are a multiple of this wide.
const LANES: usize = 16;

/// Rows of a value for each query of a block, and zeros up to `width`.
#[derive(Clone, Copy)]
pub struct Tile<T> {
    ptr: *mut T,
    pub width: usize,
}

impl<T: Float> Tile<T> {
    pub fn matrix(self) -> Matrix<T> {
        Matrix::row_major(self.ptr, self.width)
    }

    /// # Safety
    /// It has this many rows, and no other slice of it is in use.
    #[inline(always)]
    pub unsafe fn elements<'a>(self, rows: usize) -> &'a mut [T] {
        // SAFETY: the caller's promise.
        unsafe { slice::from_raw_parts_mut(self.ptr, rows * self.width) }
    }

    /// Calls `visit` with each element and its query's entry in `state`.
    #[inline(always)]
    pub unsafe fn down_columns(self, rows: usize, state: &mut [T; QUERIES], visit: impl Fn(&mut T, &mut T)) {
        for (chunk, kept) in state.as_chunks_mut::<LANES>().0[..self.width / LANES].iter_mut().enumerate() {
            let mut state = *kept;
            for row in 0..rows {
                // SAFETY: the caller's promise, which is that of `elements`.
                let elements = unsafe { &mut *self.ptr.add(row * self.width + chunk * LANES).cast::<[T; LANES]>() };
                for lane in 0..LANES {
                    visit(&mut elements[lane], &mut state[lane]);
                }
            }
            *kept = state;
        }
    }

    /// Takes the first `count` rows of `source`, each `len` long, as its columns.
    pub unsafe fn load<V: Vector<Element = T>>(self, source: Matrix<T>, count: usize, len: usize) {
        // SAFETY: the caller's promise.
        unsafe {
            if count < self.width {
                self.ptr.write_bytes(0, len * self.width);
            }
            copy_block::<V>(source.transposed(), self.matrix(), len, count)
        }
    }

    /// The reverse of `load`, into rows of any dtype.
    pub unsafe fn store<V: Vector<Element = T>>(self, stage: &mut Stage<T>, target: Grid, count: usize, len: usize) {
        let rows = stage.rows_for(target, len);
        // SAFETY: the caller's promise.
        unsafe {
            copy_block::<V>(self.matrix().transposed(), rows, count, len);
            write_back(rows, target, count, len)
        }
    }
}

pub fn tiles<T, const N: usize>(scratch: &mut Scratch, rows: usize, queries: usize) -> [Tile<T>; N] {
    let (start, width) = (scratch.ptr::<T>(), queries.next_multiple_of(LANES));
    std::array::from_fn(|index| Tile { ptr: start.wrapping_add(index * rows * width), width })
}

/// A block of one head's queries, ready to be scored.
pub struct Queries<T> {
    pub range: Range<usize>,
    pub loaded: Tile<T>,
    /// The head's mask, from the first of these queries on.
    pub mask: Option<Grid>,
}

impl<T: Float> Queries<T> {
    /// Fills `scores` for the `count` keys from `first` on, which `keys` holds. `terms` and `stage` are overwritten.
    ///
    /// # Safety
    /// The head has these keys and queries, and the tiles and the stage have room for them.
    pub unsafe fn score<V: Vector<Element = T>>(
        &self,
        heads: &Heads,
        [scores, terms]: [Tile<T>; 2],
        stage: &mut Stage<T>,
        keys: Matrix<T>,
        (first, count): (usize, usize),
    ) {
        let (shape, len) = (Shape { m: count, n: scores.width, k: heads.depth }, self.range.len());
        // SAFETY: the caller's promise.
        unsafe {
            multiply_in_place::<V>(
                shape,
                T::nearest(heads.scale),
                false,
                [scores.matrix(), keys, self.loaded.matrix()],
            );
            let rows = || scores.elements(count).chunks_exact_mut(scores.width).enumerate();
            match self.mask.map(|mask| mask.at(first, 0)) {
                Some(mask) if mask.pitch == 0 => {
                    let terms = read_mask(stage, mask, 1, count);
                    for (key, row) in rows().filter(|(key, _)| !(*terms.at(0, *key)).is_zero()) {
                        let term = *terms.at(0, key);
                        row[..len].iter_mut().for_each(|score| *score = masked(*score, term));
                    }
                }
                Some(mask) => {
                    terms.load::<V>(read_mask(stage, mask, len, count), len, count);
                    vectorised(
                        #[inline(always)]
                        |_| {
                            for (score, &term) in scores.elements(count).iter_mut().zip(&*terms.elements(count)) {
                                *score = masked(*score, term);
                            }
                        },
                    );
                }
                None => {}
            }
            if heads.is_causal {
                for (key, row) in rows() {
                    row[..(first + key).saturating_sub(self.range.start)].fill(T::neg_infinity());
                }
            }
        }
    }
}

//! QR of a very tall matrix in chunks of rows, each of which stays in one thread's cache. Their triangles are stacked,
//! and factored in turn.

use super::super::scratch::Memory;
use super::householder::{Apply, apply_reflectors, qr};
use super::matrix::{Field, Matrix, Vector};
use super::sharing::{even_part, product_work, share};
use crate::parallel;

/// A chunk has about this many bytes, unless that leaves it less than `LEAST_ASPECT` times as tall as wide.
const CHUNK_BYTES: usize = 256 << 10;
const LEAST_ASPECT: usize = 8;

/// How many chunks suit `a`. Each has at least as many rows as `a` has columns.
pub fn chunk_count<T: Field>(a: Matrix<T>) -> usize {
    let least_rows = (CHUNK_BYTES / size_of::<T>() / a.cols).max(LEAST_ASPECT * a.cols);
    match a.rows / least_rows {
        count if count < parallel::num_threads() => 1,
        count => count - count % parallel::num_threads(),
    }
}

/// A matrix whose chunks have been factored.
pub struct Chunks<'a, T> {
    a: Matrix<'a, T>,
    /// A column for each chunk.
    taus: Matrix<'a, T>,
    /// The leading rows of each chunk's R.
    pub stack: Matrix<'a, T>,
}

impl<'a, T: Field> Chunks<'a, T> {
    /// Takes `steps` reflectors in each of `count` chunks.
    pub fn factor(a: Matrix<'a, T>, steps: usize, count: usize, memory: &'a mut Memory) -> Self {
        let height = count * steps;
        let (for_stack, for_taus) = memory.zeroed(height * (a.cols + 1)).split_at_mut(height * a.cols);
        let chunks = Chunks {
            a,
            taus: Matrix::over(for_taus, steps, count, steps),
            stack: Matrix::over(for_stack, height, a.cols, height),
        };
        chunks.for_each(a, chunks.stack, &|chunk, taus, _, top| {
            qr(chunk, taus);
            top.copy_from(chunk.rows_in(0..steps));
            top.clear_lower();
        });
        chunks
    }

    /// Visits each chunk with its factors, and with its rows of a `tall` matrix and of a `stacked` one.
    #[expect(clippy::type_complexity, reason = "the comment names them")]
    fn for_each(
        &self,
        tall: Matrix<T>,
        stacked: Matrix<T>,
        visit: &(dyn Fn(Matrix<T>, Vector<T>, Matrix<T>, Matrix<T>) + Sync),
    ) {
        let (steps, count) = (self.taus.rows, self.taus.cols);
        share(count, product_work::<T>(tall.rows, tall.cols, 2 * steps + 16), &|index| {
            let (rows, top) = (even_part(tall.rows, count, index), index * steps..(index + 1) * steps);
            visit(self.a.rows_in(rows.clone()), self.taus.col(index), tall.rows_in(rows), stacked.rows_in(top))
        });
    }

    /// Sets `u` to the chunks' Q times `stacked`. Any more columns, which only a single chunk may have, complete Q.
    pub fn expand(&self, stacked: Matrix<T>, u: Matrix<T>) {
        self.for_each(u, stacked, &|chunk, taus, u, top| {
            u.set_identity();
            u.block(0..top.rows, 0..top.cols).copy_from(top);
            apply_reflectors(chunk, taus, u, Apply::Product);
        });
    }
}

/// Makes the first `steps` columns upper triangular by a unitary transformation, which is not kept.
pub fn triangularise<T: Field>(a: Matrix<T>, steps: usize) {
    let (count, mut memory) = (chunk_count(a), Memory::default());
    if count == 1 {
        qr(a, Vector::over(memory.zeroed(steps)));
        return a.columns(0..steps).clear_lower();
    }
    let chunks = Chunks::factor(a, steps, count, &mut memory);
    triangularise(chunks.stack, steps);
    chunks.for_each(a, chunks.stack, &|chunk, _, _, top| {
        chunk.columns(0..steps).clear_lower();
        chunk.rows_in(0..steps).copy_from(top);
    });
}

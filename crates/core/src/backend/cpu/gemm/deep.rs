//! Products with a very long `k`. Chunks of it are multiplied apart and added in a wide type, which stops rounding
//! errors from growing with `k` and lets threads share a small result.

use std::ops::Range;

use super::{GemmElement, Matrix, Product, Shape, Update, blocks};
use crate::backend::cpu::scratch::Scratch;
use crate::parallel;

pub const MAX_DIRECT_DEPTH: usize = 8192;
const CHUNK_DEPTH: usize = 4096;
/// The side of the block of `c` that is totalled at once.
const BLOCK_SIDE: usize = 512;
/// The most partial sums that are held at once.
const MAX_PARTIALS: usize = BLOCK_SIDE * BLOCK_SIDE;

/// `direct` multiplies the chunks.
pub unsafe fn multiply<T: GemmElement>(product: Product<T>, direct: unsafe fn(Product<T>)) {
    let Shape { m, n, k } = product.shape;
    let (row_blocks, col_blocks) = (m.div_ceil(BLOCK_SIDE), n.div_ceil(BLOCK_SIDE));
    let multiply_blocks = |tasks: Range<usize>| {
        for task in tasks {
            let [c, a, b] = product.operands(task / (row_blocks * col_blocks));
            let (row, col) = (task / col_blocks % row_blocks * BLOCK_SIDE, task % col_blocks * BLOCK_SIDE);
            let shape = Shape { m: BLOCK_SIDE.min(m - row), n: BLOCK_SIDE.min(n - col), k };
            let operands = [c.starting_at(row, col), a.starting_at(row, 0), b.starting_at(0, col)];
            // SAFETY: the caller's promise; the blocks are within `c` and apart.
            unsafe { multiply_block(shape, product.update, operands, direct) }
        }
    };
    // Only the outermost region gets threads, so a few blocks leave them to the chunks.
    let tasks = product.batches * row_blocks * col_blocks;
    if tasks < 4 * parallel::num_threads() {
        multiply_blocks(0..tasks)
    } else {
        parallel::for_ranges(tasks, product.work(), &multiply_blocks)
    }
}

unsafe fn multiply_block<T: GemmElement>(
    shape: Shape,
    update: Update<T>,
    [c, a, b]: [Matrix<T>; 3],
    direct: unsafe fn(Product<T>),
) {
    let Shape { m, n, k } = shape;
    let (whole_chunks, rest) = (k / CHUNK_DEPTH, k % CHUNK_DEPTH);
    let group = (MAX_PARTIALS / (m * n)).min(whole_chunks);
    let mut scratch = Scratch::new(group * m * n * size_of::<T>());
    let partials = Matrix::row_major(scratch.ptr::<T>(), n);
    let mut totals = vec![T::Wide::ZERO; m * n];

    let whole = blocks(whole_chunks, group).map(|(first, chunks)| (first, chunks, CHUNK_DEPTH));
    for (first, chunks, k) in whole.chain((rest > 0).then_some((whole_chunks, 1, rest))) {
        let operands = |chunk: usize| {
            let step = (first + chunk) * CHUNK_DEPTH;
            [partials.starting_at(chunk * m, 0), a.starting_at(0, step), b.starting_at(step, 0)]
        };
        let overwrite = Update { alpha: GemmElement::ONE, accumulate: false };
        // SAFETY: the chunks are within the operands, and their products initialise that much of the scratch.
        let sums = unsafe {
            direct(Product::new(Shape { m, n, k }, chunks, overwrite, &operands));
            std::slice::from_raw_parts(partials.ptr, chunks * m * n)
        };
        for chunk in sums.chunks_exact(m * n) {
            totals.iter_mut().zip(chunk).for_each(|(total, sum)| *total = total.plus(sum.widen()));
        }
    }
    for (row, totals) in totals.chunks_exact(n).enumerate() {
        for (col, &total) in totals.iter().enumerate() {
            // SAFETY: the element is within the block.
            unsafe { update.apply(c.at(row, col), GemmElement::narrow(total)) }
        }
    }
}

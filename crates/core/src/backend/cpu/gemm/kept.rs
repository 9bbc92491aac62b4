//! Products by a `float32` weight that `compile` keeps packed. A block of `a` stays in the second-level cache while the
//! panels stream past, in the order in which they lie.

use std::sync::Arc;

use super::blocked::{depth_of, share};
use super::prepacked::Block;
use super::tile::{self, Strip, TILE_ROWS};
use super::vector::FloatVector;
use super::{Matrix, Panels, Product, Shape, Update, blocks, deep, pack, tiny};
use crate::backend::cpu::chain::Epilogue;
use crate::backend::cpu::packed::{self, Packed, Packer};
use crate::parallel::{self, PARALLEL_WORK};
use crate::strided::Snapshot;

/// Of the block of `a`, and of the panels that pass over it at a time.
const A_BYTES: usize = 192 << 10;
const B_BYTES: usize = 24 << 10;
const MOST_ROWS: usize = 32 * TILE_ROWS;
/// Every thread may as well read all of a weight this small.
const SHARED_BYTES: usize = 128 << 10;
/// With more rows a task is long enough that its first panels need not be fetched ahead.
const FEW_ROWS: usize = 64;
const TASKS_PER_THREAD: usize = 4;

/// Where the panels are: for each run of `depth` rows of the weight, all of its panels.
struct Layout {
    shape: Shape,
    depth: usize,
    width: usize,
}

impl Layout {
    fn offset(&self, step: usize, col: usize) -> usize {
        step * self.shape.n.next_multiple_of(self.width) + col * self.depth.min(self.shape.k - step)
    }

    /// # Safety
    /// `b` is the matrix of `weight`, and the processor has `V`'s instruction set.
    unsafe fn kept<V: FloatVector>(&self, weight: &Snapshot, b: Matrix<f32>) -> Option<Arc<Packed>> {
        let Shape { n, k, .. } = self.shape;
        let fill = |memory: *mut u8| {
            let memory = Matrix::row_major(memory.cast::<f32>(), 0);
            parallel::for_ranges(n.div_ceil(self.width), 2 * n * k, &|panels| {
                for col in panels.map(|panel| panel * self.width) {
                    for (step, rows) in blocks(k, self.depth) {
                        let to = Matrix::row_major(memory.at(0, self.offset(step, col)), self.width);
                        // SAFETY: the block is within `b`, and the memory has a panel for it.
                        unsafe { pack::copy::<V>(b.starting_at(step, col), to, rows, self.width.min(n - col)) }
                    }
                }
            });
            true
        };
        let bytes = k * n.next_multiple_of(self.width) * size_of::<f32>();
        packed::kept(weight, Packer::Product, &[self.depth], bytes, &fill)
    }
}

/// Sets `c = a @ b + bias` to the bits that `blocked` gives, unless the product is of another kind or `b` is not kept.
///
/// # Safety
/// As for [`gemm`](super::gemm). `b` is the matrix of `weight`, the bias has the shape of `c`, the epilogue is that of
/// `c`, and the processor has `V`'s instruction set.
pub unsafe fn try_multiply<V: FloatVector>(
    shape @ Shape { m, n, k }: Shape,
    operands @ [c, a, b]: [Matrix<f32>; 3],
    weight: &Snapshot,
    bias: Option<Matrix<f32>>,
    epilogue: Option<&Epilogue>,
) -> bool {
    let suits = m.min(n) > TILE_ROWS
        && (1..=deep::MAX_DIRECT_DEPTH).contains(&k)
        && !tiny::suits(shape)
        && [c.row_stride, c.col_stride, a.col_stride] == [n as isize, 1, 1]
        && bias.is_none_or(|bias| [bias.row_stride, bias.col_stride] == [0, 1]);
    if !suits {
        return false;
    }
    let given = |_| operands;
    let product = Product::new(shape, 1, Update { alpha: 1.0, accumulate: false }, &given);
    let layout = Layout { shape, depth: depth_of::<V>(product), width: V::TILE_COLS };
    // SAFETY: the caller's promise.
    let Some(packed) = (unsafe { layout.kept::<V>(weight, b) }) else { return false };

    let tail = epilogue.filter(|_| n.is_multiple_of(V::LANES)).and_then(|epilogue| epilogue.take_tail(n));
    let finisher = epilogue.filter(|_| tail.is_none()).and_then(|epilogue| epilogue.take(n));
    let cuts_rows = m >= n || m > FEW_ROWS && n * k * size_of::<f32>() <= SHARED_BYTES;
    let (len, unit) = if cuts_rows { (m, TILE_ROWS) } else { (n, V::TILE_COLS.max(V::LINE)) };
    let threads = parallel::num_threads().min(product.work() / PARALLEL_WORK).max(1);
    let tasks = (threads * if m > FEW_ROWS { TASKS_PER_THREAD } else { 1 }).min(len.div_ceil(unit));
    let most_rows = (A_BYTES / size_of::<f32>() / layout.depth).min(MOST_ROWS);
    let most_cols = (B_BYTES / size_of::<f32>() / layout.depth / V::TILE_COLS).max(1) * V::TILE_COLS;
    parallel::run(tasks, product.work(), &|task| {
        // SAFETY: it gets the finished rows of this task's rectangle.
        let mut finish = finisher.as_ref().map(|finisher| unsafe { finisher.worker() });
        let own = share(len, unit, tasks, task);
        let ((top, height), (left, width)) = if cuts_rows { (own, (0, n)) } else { ((0, m), own) };
        let panels = |step, col| packed.ptr().cast::<f32>().wrapping_add(layout.offset(step, left + col)).cast_const();
        for (row, rows) in blocks(height, height.div_ceil(height.div_ceil(most_rows)).next_multiple_of(TILE_ROWS)) {
            let row = top + row;
            for (step, depth) in blocks(k, layout.depth) {
                let is_last = step + depth == k;
                for (col, cols) in blocks(width, most_cols) {
                    let next =
                        if col + cols < width { panels(step, col + cols) } else { panels((step + depth) % k, 0) };
                    let block = Block {
                        shape: Shape { m: rows, n: cols, k: depth },
                        c: c.starting_at(row, left + col),
                        a: a.starting_at(row, step),
                        b: panels(step, col),
                        next,
                        bias: bias.filter(|_| is_last).map(|bias| bias.at(0, left + col).cast_const()),
                        accumulate: step > 0,
                        tail: tail.filter(|_| is_last).unwrap_or_default(),
                        corner: [row, left + col],
                    };
                    // SAFETY: the caller's promise; the rectangles are within `c` and apart.
                    unsafe { multiply_ragged::<V>(block) }
                }
            }
            finish.iter_mut().for_each(|finish| finish(c.at(row, left).cast(), width, rows));
        }
    });
    true
}

/// Multiplies a block whose last vector may be partial. If it is, there is no tail.
///
/// # Safety
/// As for [`Block::multiply`].
unsafe fn multiply_ragged<V: FloatVector>(block: Block) {
    let Shape { m, n, k } = block.shape;
    let whole = n - n % V::LANES;
    if whole > 0 {
        // SAFETY: the caller's promise.
        unsafe { Block { shape: Shape { m, n: whole, k }, ..block }.multiply::<V>() }
    }
    let first = block.b.wrapping_add((whole - whole % V::TILE_COLS) * k + whole % V::TILE_COLS).cast_mut();
    for (row, m) in blocks(if whole < n { m } else { 0 }, TILE_ROWS) {
        let strip = Strip {
            shape: Shape { m, n: n - whole, k },
            update: Update { alpha: 1.0, accumulate: block.accumulate },
            c: block.c.starting_at(row, whole),
            a: block.a.starting_at(row, 0),
            b: Panels { first: Matrix::row_major(first, V::TILE_COLS), stride: 0 },
            bias: block.bias.map(|bias| Matrix::row_major(bias.wrapping_add(whole).cast_mut(), 0)),
        };
        // SAFETY: the caller's promise; these are the block's last columns.
        unsafe { tile::multiply::<V>(&strip) }
    }
}

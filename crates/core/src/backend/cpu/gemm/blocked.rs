//! The general path. Each task owns a rectangle of `c` and packs for itself, so no thread waits for another.

use super::pack::{self, Panels};
use super::tile::{self, STREAMED_DEPTH, Strip, TILE_ROWS};
use super::vector::Vector;
use super::{Matrix, Product, Shape, Update, blocks};
use crate::backend::cpu::scratch::Scratch;
use crate::parallel::{self, PARALLEL_WORK};

/// The run of `k` that is summed in a register before it is added to `c`.
const BLOCK_DEPTH: usize = 512;
/// An operand whose block spans no more than this is as fast in place as packed.
const L1_BYTES: usize = 32 << 10;
/// The rows of a strided `a` that are packed at once: whole tiles, and whole cache lines of a column.
const PACKED_ROWS: usize = 48;
/// Rows that lie a multiple of this apart compete for the same L1 cache sets.
const ALIASING_BYTES: usize = 2048;
/// The width of `c` from which copying such rows of `a` pays.
const WIDE_BYTES: usize = 1024;
/// The elements that an epilogue is given at a time.
const FINISHED: usize = 2048;
const TASKS_PER_THREAD: usize = 4;

/// Whether a product of this depth, whose result's shorter side is this long, has the same bits whatever its strides.
pub fn sums_alike_transposed(side: usize, depth: usize) -> bool {
    fn tile_cols<V: Vector>() -> usize {
        V::TILE_COLS
    }
    side > 2 * TILE_ROWS
        && (depth <= BLOCK_DEPTH || side > with_vector!(f32, tile_cols()) && depth <= super::deep::MAX_DIRECT_DEPTH)
}

/// Roughly the cycles that a product takes as it is oriented.
fn cost<V: Vector>(product: &Product<V::Element>) -> f32 {
    let Shape { m, n, k } = product.shape;
    let [c, a, b] = product.operands(0);
    let vectors = n.div_ceil(V::LANES) as f32;
    let (m, n, k) = (m as f32, n as f32, k as f32);
    let strided = |matrix: Matrix<V::Element>, cycles: f32| if matrix.col_stride == 1 { 0.0 } else { cycles };
    0.5 * m * vectors * k + strided(c, 1.5 * m * n) + strided(a, 0.5 * m * k) + strided(b, 0.5 * k * n)
}

/// The product or its transpose, whichever is quicker.
fn oriented<V: Vector>(product: Product<V::Element>) -> Product<V::Element> {
    let transposed = product.transposed();
    let is_better = cost::<V>(&transposed) < cost::<V>(&product) && transposed.bias(0).is_none_or(tile::takes_bias);
    if is_better && !product.has_complex_b { transposed } else { product }
}

/// The terms of each sum that are added up apart. That alone decides the bits.
pub fn depth_of<V: Vector>(product: Product<V::Element>) -> usize {
    Blocking::new::<V>(&oriented::<V>(product)).depth
}

pub unsafe fn multiply<V: Vector>(product: Product<V::Element>) {
    let product = oriented::<V>(product);
    let (Shape { m, n, k }, blocking) = (product.shape, Blocking::new::<V>(&product));
    let (row_parts, col_parts) = blocking.grid::<V>(&product);
    let col_parts = col_parts.min(n.div_ceil(V::LINE));
    let is_dense = |[c, ..]: [Matrix<V::Element>; 3]| [c.row_stride, c.col_stride] == [n as isize, 1];
    let finisher = product.epilogue.filter(|_| is_dense(product.operands(0))).and_then(|chain| chain.take(n));
    let finisher = finisher.as_ref();
    parallel::for_ranges(product.batches * col_parts * row_parts, product.work(), &move |tasks| {
        // SAFETY: it gets the finished rows of this thread's rectangles.
        let mut finish = finisher.map(|finisher| unsafe { finisher.worker() });
        for task in tasks {
            let batch = task / (col_parts * row_parts);
            let [c, a, b] = product.operands(batch);
            let (row, m) = share(m, TILE_ROWS, row_parts, task % row_parts);
            let (col, cols) = share(n, V::LINE, col_parts, task / row_parts % col_parts);
            let operands = [c.starting_at(row, col), a.starting_at(row, 0), b.starting_at(0, col)];
            let bias = product.bias(batch).map(|bias| bias.starting_at(row, col));
            let finish = finish.as_mut().map(|finish| finish as _);
            // SAFETY: the caller's promise; the rectangles are within `c` and apart.
            unsafe { blocking.multiply::<V>(Shape { m, n: cols, k }, product.update, operands, bias, finish) }
        }
    });
}

/// The start and length of one of `parts` nearly equal parts of `0..len`, cut at multiples of `unit`.
pub fn share(len: usize, unit: usize, parts: usize, part: usize) -> (usize, usize) {
    let cut = |part: usize| (len.div_ceil(unit) * part / parts * unit).min(len);
    (cut(part), cut(part + 1) - cut(part))
}

#[derive(Clone, Copy)]
struct Blocking {
    depth: usize,
    packs_a: bool,
    packs_b: bool,
    has_complex_b: bool,
}

impl Blocking {
    fn new<V: Vector>(product: &Product<V::Element>) -> Blocking {
        let Shape { m, n, k } = product.shape;
        let [c, a, b] = product.operands(0);
        // A single panel is bound by reading `a`, which goes faster in long runs.
        let max_depth = if n <= V::TILE_COLS { 2 * BLOCK_DEPTH } else { BLOCK_DEPTH };
        let depth = k.div_ceil(k.div_ceil(max_depth)).next_multiple_of(V::LANES).min(k);
        let is_compact = |stride: isize| stride.unsigned_abs() <= L1_BYTES / size_of::<V::Element>() / depth;
        let b_is_compact =
            b.col_stride == 1 && (n <= V::TILE_COLS && b.row_stride == n as isize || is_compact(b.row_stride));
        // With a single strip nothing is used twice, so packing cannot pay.
        let streams_b = m <= TILE_ROWS && b.col_stride == 1 && c.col_stride == 1 && !b_is_compact;
        // Nor with a few strips, if `b` is in the second-level cache.
        let is_brief = m <= 3 * TILE_ROWS
            && b.col_stride == 1
            && b.row_stride.unsigned_abs().saturating_mul(k * size_of::<V::Element>()) <= V::BLOCK_BYTES;
        Blocking {
            depth: if streams_b { STREAMED_DEPTH } else { depth },
            packs_a: !streams_b && !is_compact(a.col_stride),
            packs_b: product.has_complex_b || !streams_b && !b_is_compact && !is_brief,
            has_complex_b: product.has_complex_b,
        }
    }

    /// Into how many parts the rows and the columns of each `c` are cut.
    fn grid<V: Vector>(&self, product: &Product<V::Element>) -> (usize, usize) {
        let Shape { m, n, .. } = product.shape;
        let (strips, panels) = (m.div_ceil(TILE_ROWS), n.div_ceil(V::TILE_COLS));
        let cached_panels = V::BLOCK_BYTES / (self.depth * V::TILE_COLS * size_of::<V::Element>());
        let (mut row_parts, mut col_parts) = (1, panels.div_ceil(cached_panels));
        // Cuts fall on cache lines, which may be wider than a panel, and no part may be empty.
        let most_col_parts = panels.min(n.div_ceil(V::LINE));
        let threads = parallel::num_threads().min(2 * (product.work() / PARALLEL_WORK)).max(1);
        // Narrow parts of a large product pack nothing twice, and let a quicker core take more of it.
        if threads > 1
            && self.packs_b
            && !self.packs_a
            && m <= 2048
            && product.work() >= 32 * PARALLEL_WORK
            && panels >= 2 * threads
        {
            let tasks = most_col_parts.min(TASKS_PER_THREAD * threads).min(panels.div_ceil(2).max(6));
            return (1, col_parts.max(tasks.div_ceil(product.batches)));
        }
        // Cutting the rows packs `b` once more. Cutting the columns has the cores fetch each other's lines of `c`.
        loop {
            let tasks = product.batches * row_parts * col_parts;
            let (can_cut_rows, can_cut_cols) = (row_parts < strips, col_parts < most_col_parts);
            if tasks % threads == 0 || tasks >= TASKS_PER_THREAD * threads || !(can_cut_rows || can_cut_cols) {
                return (row_parts, col_parts);
            }
            let packed_bytes = self.depth * (n / col_parts) * size_of::<V::Element>();
            let prefers_rows = !self.packs_b || packed_bytes <= 4 * L1_BYTES || m / row_parts >= n / col_parts;
            *if can_cut_rows && (prefers_rows || !can_cut_cols) { &mut row_parts } else { &mut col_parts } += 1;
        }
    }

    unsafe fn multiply<V: Vector>(
        &self,
        shape: Shape,
        update: Update<V::Element>,
        [c, a, b]: [Matrix<V::Element>; 3],
        bias: Option<Matrix<V::Element>>,
        mut finish: Option<&mut dyn FnMut(*const u8, usize, usize)>,
    ) {
        let scratch = |len: usize| Scratch::new(len * size_of::<V::Element>());
        // The spare vector keeps the packed rows out of each other's cache sets.
        let a_stride = self.depth + V::LANES;
        let mut b_scratch = self.packs_b.then(|| scratch(pack::panels_len::<V>(self.depth, shape.n)));
        let unaliases_a = self.packs_b
            && shape.n * size_of::<V::Element>() >= WIDE_BYTES
            && a.row_stride.unsigned_abs().is_multiple_of(ALIASING_BYTES / size_of::<V::Element>());
        let a_rows = if self.packs_a { PACKED_ROWS } else { TILE_ROWS };
        let mut a_scratch = (self.packs_a || unaliases_a).then(|| scratch(a_rows * a_stride));
        let pack_b = if self.has_complex_b { pack::complex_panels::<V> } else { pack::panels::<V> };
        for (step, k) in blocks(shape.k, self.depth) {
            let update = Update { accumulate: update.accumulate || step > 0, ..update };
            let b = match &mut b_scratch {
                // SAFETY: the block is within `b`, and the scratch was sized for it.
                Some(scratch) => unsafe { pack_b(b.starting_at(step, 0), scratch.ptr(), k, shape.n) },
                None => Panels { first: b.starting_at(step, 0), stride: V::TILE_COLS },
            };
            let (whole, mut finished) = (c, 0);
            for (row, rows) in blocks(shape.m, a_rows) {
                let (c, mut a) = (c.starting_at(row, 0), a.starting_at(row, step));
                let bias = bias.filter(|_| step + k == shape.k).map(|bias| bias.starting_at(row, 0));
                if let Some(scratch) = &mut a_scratch {
                    let packed = Matrix::row_major(scratch.ptr(), a_stride);
                    // SAFETY: the block is within `a`, and the scratch was sized for it.
                    unsafe { pack::copy::<V>(a, packed, rows, k) };
                    a = packed;
                }
                for (row, m) in blocks(rows, TILE_ROWS) {
                    let (c, a) = (c.starting_at(row, 0), a.starting_at(row, 0));
                    let (shape, bias) = (Shape { m, n: shape.n, k }, bias.map(|bias| bias.starting_at(row, 0)));
                    // SAFETY: the strip is within the operands.
                    unsafe { tile::multiply::<V>(&Strip { shape, update, c, a, b, bias }) }
                }
                if let Some(finish) = finish.as_mut().filter(|_| step + k == shape.k)
                    && ((row + rows - finished) * shape.n >= FINISHED || row + rows == shape.m)
                {
                    finish(whole.at(finished, 0).cast(), shape.n, row + rows - finished);
                    finished = row + rows;
                }
            }
        }
    }
}

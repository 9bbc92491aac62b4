//! A matrix times a few vectors, as dot products. The lanes run along `k`, since the result is too narrow for them.

// Constant trip counts over indices are what lets the compiler keep the arrays in registers.
#![expect(clippy::needless_range_loop)]

use std::ops::Range;

use super::vector::{Vector, lane_total, prefetch};
use super::{GemmElement, Matrix, Product, Shape, Update, blocks, pack};
use crate::backend::cpu::scratch::Scratch;
use crate::parallel;

const MAX_COLS: usize = GROUP_ROWS;
/// Shorter sums do not repay adding up the lanes.
const MIN_DEPTH_PER_COL: usize = 16;
const GROUP_ROWS: usize = 4;
/// Independent sums for each row, which hide the latency of an addition.
const CHAINS: usize = 2;
const LINES_AHEAD: usize = 24;

pub fn suits<T: Copy>(product: &Product<T>) -> bool {
    let Shape { m, n, k } = product.shape;
    let has_dense_rows = |a: Matrix<T>| a.col_stride == 1 || (2..a.row_stride).contains(&a.col_stride);
    n <= MAX_COLS.min(m) && k >= MIN_DEPTH_PER_COL * n && (m <= MAX_COLS || has_dense_rows(product.operands(0)[1]))
}

pub unsafe fn multiply<V: Vector>(product: Product<V::Element>) {
    let Shape { m, n, k } = product.shape;
    let groups = m.div_ceil(GROUP_ROWS);
    parallel::for_ranges(product.batches * groups, product.work(), &|tasks| {
        let (mut a_scratch, mut b_scratch) = (None, None);
        for batch in tasks.start / groups..tasks.end.div_ceil(groups) {
            let [c, a, b] = product.operands(batch);
            let row_of = |task: usize| (task.saturating_sub(batch * groups) * GROUP_ROWS).min(m);
            // SAFETY: the caller's promise; each task has its own rows of `c`.
            unsafe {
                let b = with_contiguous_rows::<V>(b.transposed(), n, k, &mut b_scratch).transposed();
                let (first, len) = (row_of(tasks.start), row_of(tasks.end) - row_of(tasks.start));
                for (row, rows) in blocks(len, if a.col_stride == 1 { len } else { GROUP_ROWS }) {
                    let a = with_contiguous_rows::<V>(a.starting_at(first + row, 0), rows, k, &mut a_scratch);
                    multiply_rows::<V>(0..rows, product.shape, product.update, [c.starting_at(first + row, 0), a, b])
                }
            }
        }
    });
}

/// Fills some rows of `c`, from contiguous rows of `a` and contiguous columns of `b`.
#[inline(always)]
unsafe fn multiply_rows<V: Vector>(
    Range { start, end }: Range<usize>,
    Shape { n, k, .. }: Shape,
    update: Update<V::Element>,
    [c, a, b]: [Matrix<V::Element>; 3],
) {
    // A group's rows lie far apart, so that each is followed in memory by one of the next group's.
    let gap = (end - start) / GROUP_ROWS;
    for row in (start..start + gap).chain(start + gap * GROUP_ROWS..end) {
        let dots = if row < start + gap { dots::<V, GROUP_ROWS> } else { dots::<V, 1> };
        let spread = |x: Matrix<_>| Matrix { row_stride: x.row_stride.wrapping_mul(gap as isize), ..x };
        for col in 0..n {
            // SAFETY: the caller's promise.
            unsafe { dots(spread(c.starting_at(row, col)), spread(a.starting_at(row, 0)), b.at(0, col), k, update) }
        }
    }
}

/// `matrix`, or if it is strided a copy of it, for which it must have no more than a group of rows.
unsafe fn with_contiguous_rows<V: Vector>(
    matrix: Matrix<V::Element>,
    rows: usize,
    cols: usize,
    scratch: &mut Option<Scratch>,
) -> Matrix<V::Element> {
    if matrix.col_stride == 1 {
        return matrix;
    }
    let scratch = scratch.get_or_insert_with(|| Scratch::new(GROUP_ROWS * cols * size_of::<V::Element>()));
    let copy = Matrix::row_major(scratch.ptr(), cols);
    // SAFETY: the caller's promise, and the scratch was sized for the copy.
    unsafe { pack::copy::<V>(matrix, copy, rows, cols) };
    copy
}

/// Multiplies `ROWS` contiguous rows of `a` by the contiguous vector `b`, into a column of `c`.
unsafe fn dots<V: Vector, const ROWS: usize>(
    c: Matrix<V::Element>,
    a: Matrix<V::Element>,
    b: *const V::Element,
    depth: usize,
    update: Update<V::Element>,
) {
    // SAFETY: the caller's promise; lanes past `depth` are masked.
    unsafe {
        V::compiled(
            #[inline(always)]
            move || {
                let a = Matrix { col_stride: 1, ..a };
                let mut sums = [[V::splat(GemmElement::ZERO); CHAINS]; ROWS];
                let rounds = depth / (CHAINS * V::LANES);
                for round in 0..rounds {
                    // Two streams alone do not keep the memory busy.
                    if ROWS == 1 {
                        let ahead = round * CHAINS * V::LANES + LINES_AHEAD * V::LINE;
                        prefetch(a.at(0, ahead));
                        prefetch(b.wrapping_add(ahead));
                    }
                    for chain in 0..CHAINS {
                        let step = (round * CHAINS + chain) * V::LANES;
                        let factor = V::load(b.add(step));
                        for row in 0..ROWS {
                            sums[row][chain] = V::load(a.at(row, step)).times_plus(factor, sums[row][chain]);
                        }
                    }
                }
                let done = rounds * CHAINS * V::LANES;
                for (step, lanes) in blocks(depth - done, V::LANES) {
                    let factor = V::load_first(b.add(done + step), lanes);
                    for row in 0..ROWS {
                        sums[row][0] = V::load_first(a.at(row, done + step), lanes).times_plus(factor, sums[row][0]);
                    }
                }
                for row in 0..ROWS {
                    let [even, odd] = sums[row];
                    update.apply(c.at(row, 0), lane_total(even.plus(odd)));
                }
            },
        )
    }
}

/// Sets `c = alpha * a @ b` by short dot products, eight at a time. An element's bits depend on its row and column alone.
///
/// # Safety
/// The rows of `a`, and the columns of `b` and `c`, are contiguous. The processor has `V`'s instruction set.
pub unsafe fn multiply_short<V: Vector>(
    Shape { m, n, k }: Shape,
    alpha: V::Element,
    [c, a, b]: [Matrix<V::Element>; 3],
) {
    const ROWS: usize = 8;
    // SAFETY: the caller's promise. Spare rows repeat the last, and lanes past `k` are masked.
    unsafe {
        V::compiled(
            #[inline(always)]
            move || {
                let whole = k - k % V::LANES;
                for (first, count) in blocks(m, ROWS) {
                    let mut rows = [a.ptr; ROWS];
                    for row in 0..ROWS {
                        rows[row] = a.at(first + row.min(count - 1), 0);
                    }
                    for col in 0..n {
                        let (mut sums, column) = ([V::splat(GemmElement::ZERO); ROWS], b.at(0, col));
                        for step in (0..whole / V::LANES).map(|vector| vector * V::LANES) {
                            let factor = V::load(column.add(step));
                            for row in 0..ROWS {
                                sums[row] = V::load(rows[row].add(step)).times_plus(factor, sums[row]);
                            }
                        }
                        if whole < k {
                            let factor = V::load_first(column.add(whole), k - whole);
                            for row in 0..ROWS {
                                sums[row] =
                                    V::load_first(rows[row].add(whole), k - whole).times_plus(factor, sums[row]);
                            }
                        }
                        let mut totals = V::totals(sums);
                        for row in 0..ROWS {
                            totals[row] = totals[row].times(alpha);
                        }
                        match count {
                            ROWS => c.at(first, col).cast::<[V::Element; ROWS]>().write(totals),
                            _ => c.at(first, col).copy_from_nonoverlapping(totals.as_ptr(), count),
                        }
                    }
                }
            },
        )
    }
}

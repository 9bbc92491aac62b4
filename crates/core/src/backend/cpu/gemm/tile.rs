//! The micro-kernel, which keeps a tile of `c` in registers while it runs along `k`.

// Constant trip counts over indices are what lets the compiler keep the arrays in registers.
#![expect(clippy::needless_range_loop)]

use super::pack::Panels;
use super::vector::{Vector, prefetch};
use super::{GemmElement, Matrix, Shape, Update};

pub const TILE_ROWS: usize = 6;
/// How many tiles ahead a short strip, which is bound by memory, fetches a `b` that it reads in place.
const TILES_AHEAD: usize = 4;
const SHORT_ROW_BYTES: usize = 2048;
/// The rows of `b` that are read side by side when it is streamed.
pub const STREAMED_DEPTH: usize = 8;

/// A product of at most [`TILE_ROWS`] rows. Its rows of `a` stay in the L1 cache while the panels stream past.
#[derive(Clone, Copy)]
pub struct Strip<T> {
    pub shape: Shape,
    pub update: Update<T>,
    pub c: Matrix<T>,
    pub a: Matrix<T>,
    pub b: Panels<T>,
    /// Added to the sums.
    pub bias: Option<Matrix<T>>,
}

pub fn takes_bias<T>(bias: Matrix<T>) -> bool {
    matches!(bias.col_stride, 0 | 1)
}

/// # Safety
/// The strip's operands are valid and not empty, and the processor has `V`'s instruction set.
pub unsafe fn multiply<V: Vector>(strip: &Strip<V::Element>) {
    // SAFETY: the caller's promise.
    unsafe {
        match strip.shape.m {
            1 => across::<V, 1>(strip),
            2 => across::<V, 2>(strip),
            3 | 4 => across::<V, 4>(strip),
            _ => across::<V, TILE_ROWS>(strip),
        }
    }
}

unsafe fn across<V: Vector, const ROWS: usize>(strip: &Strip<V::Element>) {
    let last = (strip.shape.n - 1) / V::TILE_COLS;
    let cols = strip.shape.n - last * V::TILE_COLS;
    // SAFETY: the caller's promise; each tile is as wide as its panel.
    unsafe {
        if last > 0 {
            if const { V::TILE_VECTORS == 4 } {
                tiles::<V, ROWS, 4, false>(strip, last, V::TILE_COLS)
            } else {
                tiles::<V, ROWS, 2, false>(strip, last, V::TILE_COLS)
            }
        }
        match cols.div_ceil(V::LANES) {
            1 => tiles::<V, ROWS, 1, true>(strip, last, cols),
            3 if const { V::TILE_VECTORS == 4 } => tiles::<V, ROWS, 3, true>(strip, last, cols),
            4 if const { V::TILE_VECTORS == 4 } => tiles::<V, ROWS, 4, true>(strip, last, cols),
            _ => tiles::<V, ROWS, 2, true>(strip, last, cols),
        }
    }
}

/// Computes either the `LAST` tile of a strip or all those before it.
#[inline(always)]
unsafe fn tiles<V: Vector, const ROWS: usize, const VECTORS: usize, const LAST: bool>(
    strip: &Strip<V::Element>,
    last: usize,
    cols: usize,
) {
    // SAFETY: the caller's promise.
    unsafe {
        V::compiled(
            #[inline(always)]
            move || {
                let strip = &{ *strip };
                if LAST {
                    return tile::<V, ROWS, VECTORS, LAST>(strip, last, cols);
                }
                for panel in 0..last {
                    tile::<V, ROWS, VECTORS, LAST>(strip, panel, V::TILE_COLS);
                }
            },
        )
    }
}

/// Computes the `cols` columns of one panel. The `LAST` tile of a strip may end in a partial vector, and fetches the
/// next strip's rows of `a`.
#[inline(always)]
unsafe fn tile<V: Vector, const ROWS: usize, const VECTORS: usize, const LAST: bool>(
    strip: &Strip<V::Element>,
    panel: usize,
    cols: usize,
) {
    // SAFETY: the caller's promise. Rows past the strip repeat its last one, and lanes past `cols` are masked.
    unsafe {
        let Strip { shape: Shape { m: rows, k: depth, .. }, update, a, .. } = *strip;
        let (b, c) = (strip.b.panel(panel), strip.c.starting_at(0, panel * V::TILE_COLS));
        let last_lanes = cols - (VECTORS - 1) * V::LANES;
        let is_partial = |vector| LAST && vector == VECTORS - 1;
        let zero = V::splat(GemmElement::ZERO);

        let mut a_rows = [a; ROWS];
        for row in 0..ROWS {
            a_rows[row] = a.starting_at(row.min(rows - 1), 0);
            for col in (0..VECTORS * V::LANES).step_by(V::LINE) {
                prefetch(c.at(row, 0).wrapping_add(col));
            }
            prefetch(c.at(row, 0).wrapping_add(cols - 1));
        }
        // Short rows end too soon to be followed, so the rows that come after them are fetched.
        let is_short =
            depth <= STREAMED_DEPTH && b.row_stride.unsigned_abs() <= SHORT_ROW_BYTES / size_of::<V::Element>();
        let ahead = if is_short { b.row_stride * depth as isize } else { (TILES_AHEAD * V::TILE_COLS) as isize };
        let mut sums = [[zero; VECTORS]; ROWS];
        macro_rules! add_step {
            ($step:expr, $is_masked:expr) => {{
                let (mut b_row, step) = ([zero; VECTORS], $step);
                for vector in 0..VECTORS {
                    let from = b.at(step, vector * V::LANES);
                    if ROWS <= 2 && vector * V::LANES % V::LINE == 0 {
                        prefetch(from.wrapping_offset(ahead));
                    }
                    let is_masked = $is_masked && is_partial(vector);
                    b_row[vector] = if is_masked { V::load_first(from, last_lanes) } else { V::load(from) };
                }
                for row in 0..ROWS {
                    let factor = V::splat(*a_rows[row].at(0, step));
                    for vector in 0..VECTORS {
                        sums[row][vector] = factor.times_plus(b_row[vector], sums[row][vector]);
                    }
                }
            }};
        }
        if LAST {
            for (first, steps) in super::blocks(depth, V::LINE) {
                for row in 0..ROWS {
                    prefetch(a.at(ROWS + row, first));
                }
                // A masked load takes a slot from the products.
                if last_lanes == V::LANES {
                    for step in first..first + steps {
                        add_step!(step, false);
                    }
                } else {
                    for step in first..first + steps {
                        add_step!(step, true);
                    }
                }
            }
        } else {
            for step in 0..depth {
                add_step!(step, false);
            }
        }

        if let Some(bias) = strip.bias {
            for row in 0..ROWS {
                for vector in 0..VECTORS {
                    let from = bias.at(row.min(rows - 1), panel * V::TILE_COLS + vector * V::LANES);
                    let lanes = if is_partial(vector) { last_lanes } else { V::LANES };
                    let term = if bias.col_stride == 0 { V::splat(*from) } else { V::load_first(from, lanes) };
                    sums[row][vector] = sums[row][vector].plus(term);
                }
            }
        }
        if c.col_stride != 1 || rows != ROWS || (LAST && last_lanes != V::LANES) {
            let spilled = sums;
            return store_ragged::<V>(spilled.as_ptr().cast(), VECTORS * V::LANES, c, rows, cols, update);
        }
        for row in 0..ROWS {
            for vector in 0..VECTORS {
                let to = c.at(row, 0).add(vector * V::LANES);
                let scaled = sums[row][vector].times(V::splat(update.alpha));
                if update.accumulate { scaled.plus(V::load(to)) } else { scaled }.store(to);
            }
        }
    }
}

/// Stores a tile that is partial or strided, with the same roundings as a whole one.
#[inline(never)]
unsafe fn store_ragged<V: Vector>(
    sums: *const V::Element,
    sums_stride: usize,
    c: Matrix<V::Element>,
    rows: usize,
    cols: usize,
    update: Update<V::Element>,
) {
    // SAFETY: the caller's promise; `sums` holds whole vectors, and only `cols` columns of `c` are touched.
    unsafe {
        V::compiled(
            #[inline(always)]
            move || {
                if c.col_stride != 1 {
                    // Column by column, since those of a transposed result often share one cache set.
                    for col in 0..cols {
                        prefetch(c.at(2 * rows, col));
                        (0..rows).for_each(|row| update.apply(c.at(row, col), *sums.add(row * sums_stride + col)));
                    }
                    return;
                }
                for row in 0..rows {
                    let sums = sums.add(row * sums_stride);
                    for (col, lanes) in super::blocks(cols, V::LANES) {
                        let to = c.at(row, col);
                        let scaled = V::load(sums.add(col)).times(V::splat(update.alpha));
                        let value = if update.accumulate { scaled.plus(V::load_first(to, lanes)) } else { scaled };
                        if lanes == V::LANES { value.store(to) } else { value.store_first(to, lanes) }
                    }
                }
            },
        )
    }
}

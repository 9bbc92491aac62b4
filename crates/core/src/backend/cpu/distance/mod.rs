//! Distances between all pairs of points, from differences that stay in registers.

mod dots;
mod entries;
mod gradient;
mod order;
mod weighted;

use std::slice;

use self::entries::pairs_before;
use self::order::{HEIGHT, Order, scaled_distance};
use super::elements;
use super::gemm::{GemmElement, Matrix, copy_block};
use super::scratch::Memory;
use crate::backend::{Call, Distance};
use crate::dtype::{DType, Element};
use crate::error::Result;
use crate::formula::simd::{Isa, vectorised};
use crate::formula::vmath::Real;
use crate::parallel;
use crate::strided::Snapshot;

/// A task has at most this many rows, and panels with about this many coordinates.
const TASK_ROWS: usize = 192;
const TASK_COORDINATES: usize = 1 << 14;
/// The most columns of a task that takes dot products, and the side of one that may cross the diagonal.
const PRODUCT_COLUMNS: usize = 256;
const CONDENSED_SIDE: usize = 64;

/// Out of line, or the compiler merges it with the copy of a whole tile row, which then is a call too.
#[inline(never)]
fn copy_start<T: Copy>(out: &mut [T], values: &[T]) {
    out.copy_from_slice(&values[..out.len()]);
}

/// Some rows against some columns of one matrix of distances.
#[derive(Clone, Copy)]
struct Task<'a, T, const W: usize> {
    p: f64,
    features: usize,
    rows: &'a [T],
    columns: &'a [T],
    /// The columns again, unless there are too few points for tiles.
    panels: &'a [[T; W]],
    out: *mut T,
    width: usize,
    pitch: usize,
}

impl<T: Real, const W: usize> Task<'_, T, W> {
    #[inline(always)]
    fn point<'a>(&self, points: &'a [T], index: usize) -> &'a [T] {
        &points[index * self.features..][..self.features]
    }

    /// Turns the totals of one row into distances.
    #[inline(always)]
    fn finish(&self, isa: Isa, order: Order, row: usize, totals: &mut [T]) {
        // No root is negative, so -1 marks an entry to redo.
        let mut doubtful = 0u32;
        for total in totals.iter_mut() {
            let (is_doubtful, root) = (order.is_doubtful(*total), order.root(isa, *total));
            doubtful += u32::from(is_doubtful);
            *total = if is_doubtful { -T::one() } else { root };
        }
        let marked = totals.iter_mut().enumerate().filter(|(_, total)| **total < T::zero());
        for (column, total) in marked.take(doubtful as usize) {
            *total = scaled_distance(self.p, self.point(self.rows, row), self.point(self.columns, column));
        }
    }

    #[inline(always)]
    fn counts(&self) -> (usize, usize) {
        (self.rows.len() / self.features, self.width)
    }

    /// # Safety
    /// `row` is one of the task's, and no other reference to it is alive.
    #[inline(always)]
    unsafe fn out_row<'a>(&self, row: usize) -> &'a mut [T] {
        // SAFETY: these entries lie within the output, and belong to this task alone.
        unsafe { slice::from_raw_parts_mut(self.out.add(row * self.pitch), self.width) }
    }

    /// Stores the totals of the rows from `top` on against every panel.
    #[inline(always)]
    fn store_tiles(&self, isa: Isa, order: Order, top: usize, rows: [&[T]; HEIGHT], panels: &[[T; W]]) {
        let (n, _) = self.counts();
        for (i, panel) in panels.chunks(self.features).enumerate() {
            let tile = order.tile(isa, rows, panel);
            for (row, totals) in tile.iter().enumerate().take(n - top) {
                let row = top + row;
                // SAFETY: one row is held at a time.
                let rest = &mut unsafe { self.out_row(row) }[i * W..];
                match rest.first_chunk_mut() {
                    Some(whole) => *whole = *totals,
                    None => copy_start(rest, totals),
                }
            }
        }
    }

    #[inline(always)]
    fn compute(&self, isa: Isa, order: Order, first: usize) {
        let (n, _) = self.counts();
        for top in (first..n).step_by(HEIGHT) {
            let rows = std::array::from_fn(|i| self.point(self.rows, (top + i).min(n - 1)));
            self.store_tiles(isa, order, top, rows, self.panels);
            for (row, x) in (top..n).zip(rows) {
                // SAFETY: one row is held at a time.
                let out = unsafe { self.out_row(row) };
                if self.panels.is_empty() {
                    for (total, y) in out.iter_mut().zip(self.columns.chunks(self.features)) {
                        *total = order.total(isa, x, y);
                    }
                }
                self.finish(isa, order, row, out);
            }
        }
    }

    /// Computes the rows from `first` on by subtracting.
    fn run(&self, first: usize) {
        macro_rules! compute {
            ($order:expr) => {
                vectorised(
                    #[inline(always)]
                    |isa| self.compute(isa, $order, first),
                )
            };
        }
        match Order::new(self.p) {
            Order::Zero => compute!(Order::Zero),
            Order::One => compute!(Order::One),
            Order::Two => compute!(Order::Two),
            Order::Infinite => compute!(Order::Infinite),
            Order::Halves(halves) => compute!(Order::Halves(halves)),
            Order::Other(p) => compute!(Order::Other(p)),
        }
    }
}

pub fn distances(p: f64, may_multiply: bool, out: &Snapshot, rows: &Snapshot, columns: &Snapshot) -> Result<()> {
    match out.dtype() {
        DType::F32 => all_pairs::<f32, 16>(p, may_multiply, out, rows, columns),
        _ => all_pairs::<f64, 8>(p, may_multiply, out, rows, columns),
    }
    Ok(())
}

pub fn run(op: &Distance, call: &Call) -> Result<()> {
    let (out, rows) = (call.writes[0], call.read(0));
    let columns = call.optional(1).unwrap_or(rows);
    let (&[batch, n, features], &[_, m, _]) = (rows.sizes(), columns.sizes()) else {
        bail!(Runtime, "expected batches")
    };
    let is_condensed = |x: &Snapshot| [batch, m] == [1, n] && x.sizes() == [pairs_before(n, n)] && x.is_contiguous();
    let operands = || call.reads.iter().filter_map(|source| source.tensor());
    let fits = columns.sizes() == [batch, m, features]
        && [rows, columns].iter().all(|points| points.is_contiguous() && points.numel() > 0)
        && operands().all(|operand| operand.dtype() == out.dtype())
        && match op {
            Distance::Condensed { .. } => is_condensed(out),
            Distance::Gradient { .. } => {
                let given = || operands().skip(2);
                out.sizes() == rows.sizes()
                    && (given().all(is_condensed) || given().all(|x| x.sizes() == [batch, n, m]))
            }
        };
    ensure!(fits, Runtime, "expected operands that agree; did a tensor's data change during the call?");
    match (op, out.dtype()) {
        (&Distance::Condensed { p }, _) => return distances(p, false, out, rows, rows),
        (Distance::Gradient { may_multiply: true, .. }, DType::F32) if weighted::try_of_rows::<f32>(call) => {}
        (Distance::Gradient { may_multiply: true, .. }, DType::F64) if weighted::try_of_rows::<f64>(call) => {}
        (&Distance::Gradient { p, .. }, DType::F32) => gradient::of_rows::<f32, 16>(p, call),
        (&Distance::Gradient { p, .. }, _) => gradient::of_rows::<f64, 8>(p, call),
    }
    Ok(())
}

/// `out` is a batch of matrices, or a vector of the entries above the diagonal.
fn all_pairs<T: Real + Element + GemmElement, const W: usize>(
    p: f64,
    may_multiply: bool,
    out: &Snapshot,
    x: &Snapshot,
    y: &Snapshot,
) {
    let (&[batch, n, features], m) = (x.sizes(), y.sizes()[1]) else { unreachable!("a batch of matrices") };
    assert!(out.dtype() == T::DTYPE && out.is_contiguous());
    let (is_tiled, is_condensed) = (n >= HEIGHT && m >= W / 2, out.ndim() == 1);
    let multiplies = may_multiply && p == 2.0 && is_tiled && dots::FEATURES.contains(&features);
    let (height, width) = match () {
        _ if is_condensed => (CONDENSED_SIDE, CONDENSED_SIDE.min(4 * TASK_COORDINATES / features)),
        _ if multiplies => (TASK_ROWS, PRODUCT_COLUMNS),
        _ => (TASK_ROWS, TASK_COORDINATES / features),
    };
    let even = |len: usize, most: usize| len.div_ceil(len.div_ceil(most.max(1)));
    let (height, width) = (even(n, height).next_multiple_of(HEIGHT), even(m, width).next_multiple_of(W));
    let (down, across) = (n.div_ceil(height), m.div_ceil(width));
    let (x, y) = (elements::<T>(x), elements::<T>(y));
    parallel::for_ranges(batch * across * down, out.numel().saturating_mul(features / 4 + 2), &|tasks| {
        let (mut panels, mut block, mut packed) = (Memory::default(), Memory::default(), None);
        block.zeroed::<T>(if is_condensed { height * width } else { 0 });
        for task in tasks {
            // The last columns go first, since above a diagonal they have the most rows.
            let (matrix, left) = (task / down / across, (across - 1 - task / down % across) * width);
            let (top, width) = (task % down * height, width.min(m - left));
            let end = (top + height).min(if is_condensed { left + width - 1 } else { n });
            if end <= top {
                continue;
            }
            let rows = &x[(matrix * n + top) * features..(matrix * n + end) * features];
            let columns = &y[(matrix * m + left) * features..][..width * features];
            let (first, pitch) = match is_condensed {
                true => (block.contents::<T>().as_mut_ptr(), width),
                false => (out.ptr().cast::<T>().wrapping_add((matrix * n + top) * m + left), m),
            };
            let work = Task::<T, W> { p, features, rows, columns, panels: &[], out: first, width, pitch };
            let done = if multiplies { work.compute_by_dots() } else { 0 };
            if done < end - top {
                if is_tiled && packed.replace(task / down) != Some(task / down) {
                    pack::<T, W>(panels.zeroed(width.next_multiple_of(W) * features), columns, features);
                }
                Task { panels: panels.contents::<T>().as_chunks().0, ..work }.run(done);
            }
            for row in if is_condensed { top..end } else { 0..0 } {
                let column = left.max(row + 1);
                // SAFETY: these pairs are in the block and in the result, and are this task's.
                unsafe {
                    let to = out.ptr().cast::<T>().add(pairs_before(row, n) + column - row - 1);
                    to.copy_from_nonoverlapping(first.add((row - top) * pitch + column - left), left + width - column);
                }
            }
        }
    });
}

/// Stores each `W` points feature by feature.
fn pack<T: GemmElement, const W: usize>(panels: &mut [T], points: &[T], features: usize) {
    for (panel, points) in panels.chunks_exact_mut(W * features).zip(points.chunks(W * features)) {
        let from = Matrix::row_major(points.as_ptr().cast_mut(), features).transposed();
        let (to, count) = (Matrix::row_major(panel.as_mut_ptr(), W), points.len() / features);
        // SAFETY: the panel has room for these points, and the vector is one that the processor has.
        unsafe { with_vector!(T, copy_block(from, to, features, count)) }
    }
}

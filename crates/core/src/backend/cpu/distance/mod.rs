//! Distances between all pairs of points, from differences that stay in registers.

mod dots;

use std::slice;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::scratch::Scratch;
use crate::dtype::{DType, Element};
use crate::error::Result;
use crate::formula::reduce::fold_lanes;
use crate::formula::simd::{Isa, vectorised};
use crate::formula::vmath::{self, Real, madd};
use crate::parallel;
use crate::strided::Snapshot;

/// The rows of a tile. Its columns are a panel: as many points as fill two cache lines, stored feature by feature.
const HEIGHT: usize = 4;
/// Features are added in the points' own precision this many at a time, and those sums in double precision.
const RUN: usize = 128;
/// A task has at most this many rows, and panels with about this many coordinates.
const TASK_ROWS: usize = 256;
const TASK_COORDINATES: usize = 1 << 14;

/// Each function of it is inlined for a known variant, so that every order gets its own loops.
#[derive(Clone, Copy, PartialEq)]
enum Order {
    Zero,
    One,
    Two,
    Infinite,
    Other(f64),
    /// Not a norm: the total is the dot product.
    Dot,
}

impl Order {
    #[inline(always)]
    fn add<T: Real>(self, isa: Isa, total: T, x: T, y: T) -> T {
        let (difference, size) = (x - y, (x - y).abs());
        match self {
            Order::Dot => madd(isa, x, y, total),
            Order::Zero => total + if size > T::zero() { T::one() } else { size },
            Order::Two => madd(isa, difference, difference, total),
            Order::One | Order::Infinite => self.merge(total, size),
            Order::Other(p) => total + T::nearest(vmath::exp(isa, p * vmath::log(isa, size.as_f64()))),
        }
    }

    #[inline(always)]
    fn merge<T: Real>(self, a: T, b: T) -> T {
        // Magnitudes are ordered as their bits are, with NaN the greatest.
        if matches!(self, Order::Infinite) { T::decode(a.encode().max(b.encode())) } else { a + b }
    }

    #[inline(always)]
    fn root<T: Real>(self, isa: Isa, total: T) -> T {
        match self {
            Order::Two => total.sqrt(),
            Order::Other(p) => T::nearest(vmath::exp(isa, vmath::log(isa, total.as_f64()) / p)),
            _ => total,
        }
    }

    /// Whether powers in this total may have overflowed or underflowed.
    #[inline(always)]
    fn is_doubtful<T: Real>(self, total: T) -> bool {
        let least = T::min_positive_value() / (T::epsilon() * T::epsilon());
        matches!(self, Order::Two | Order::Other(_)) & ((total < least) | (total == T::infinity()))
    }

    /// The total for one pair of points.
    #[inline(always)]
    fn total<T: Real>(self, isa: Isa, x: &[T], y: &[T]) -> T {
        const LANES: usize = 16;
        let ((x_vectors, x_tail), (y_vectors, y_tail)) = (x.as_chunks::<LANES>(), y.as_chunks::<LANES>());
        let mut total = x_tail.iter().zip(y_tail).fold(T::zero(), |sum, (&x, &y)| self.add(isa, sum, x, y)).as_f64();
        for (x_run, y_run) in x_vectors.chunks(RUN).zip(y_vectors.chunks(RUN)) {
            let mut sums = [T::zero(); LANES];
            for (x, y) in x_run.iter().zip(y_run) {
                for lane in 0..LANES {
                    sums[lane] = self.add(isa, sums[lane], x[lane], y[lane]);
                }
            }
            total = self.merge(total, fold_lanes(&sums, 0.0, T::as_f64, |a, b| self.merge(a, b)));
        }
        T::nearest(total)
    }

    /// The totals for `HEIGHT` points against a panel, over some of the features.
    #[inline(always)]
    fn run<T: Real, const W: usize>(self, isa: Isa, rows: [&[T]; HEIGHT], panel: &[[T; W]]) -> [[T; W]; HEIGHT] {
        let [mut a, mut b, mut c, mut d] = [[T::zero(); W]; HEIGHT];
        let coordinates = rows[0].iter().zip(rows[1]).zip(rows[2]).zip(rows[3]);
        for (y, (((&xa, &xb), &xc), &xd)) in panel.iter().zip(coordinates) {
            self.add_row(isa, &mut a, xa, y);
            self.add_row(isa, &mut b, xb, y);
            self.add_row(isa, &mut c, xc, y);
            self.add_row(isa, &mut d, xd, y);
        }
        [a, b, c, d]
    }

    #[inline(always)]
    fn add_row<T: Real, const W: usize>(self, isa: Isa, totals: &mut [T; W], x: T, y: &[T; W]) {
        for lane in 0..W {
            totals[lane] = self.add(isa, totals[lane], x, y[lane]);
        }
    }

    #[inline(always)]
    fn tile<T: Real, const W: usize>(self, isa: Isa, rows: [&[T]; HEIGHT], panel: &[[T; W]]) -> [[T; W]; HEIGHT] {
        if panel.len() <= RUN {
            return self.run(isa, rows, panel);
        }
        let (mut totals, mut sums) = ([[0.0; W]; HEIGHT], [[T::zero(); W]; HEIGHT]);
        for (i, part) in panel.chunks(RUN).enumerate() {
            sums = self.run(isa, rows.map(|row| &row[i * RUN..]), part);
            for (total, sum) in totals.as_flattened_mut().iter_mut().zip(sums.as_flattened_mut()) {
                *total = self.merge(*total, sum.as_f64());
                *sum = T::nearest(*total);
            }
        }
        sums
    }
}

/// One distance, with the differences divided by the greatest before they are raised to `p`.
#[inline(never)]
fn scaled_distance<T: Real>(p: f64, x: &[T], y: &[T]) -> T {
    let greatest = Order::Infinite.total(Isa::BASELINE, x, y);
    if greatest == T::zero() || !greatest.is_finite() {
        return greatest;
    }
    let powers = x.iter().zip(y).map(|(&x, &y)| ((x - y).abs().as_f64() / greatest.as_f64()).powf(p));
    T::nearest(powers.sum::<f64>().powf(p.recip()) * greatest.as_f64())
}

/// Out of line, or the compiler merges it with the copy of a whole tile row, which then is a call too.
#[inline(never)]
fn copy_start<T: Copy>(out: &mut [T], values: &[T]) {
    out.copy_from_slice(&values[..out.len()]);
}

/// Some rows against some columns of one matrix of distances.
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
            for (row, totals) in (top..n).zip(&order.tile(isa, rows, panel)) {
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

    fn run(&self, may_multiply: bool) {
        let mut first = 0;
        if may_multiply && self.p == 2.0 && !self.panels.is_empty() && dots::FEATURES.contains(&self.features) {
            first = vectorised(
                #[inline(always)]
                |isa| self.compute_by_dots(isa),
            );
        }
        macro_rules! compute {
            ($order:expr) => {
                vectorised(
                    #[inline(always)]
                    |isa| self.compute(isa, $order, first),
                )
            };
        }
        match self.p {
            0.0 => compute!(Order::Zero),
            1.0 => compute!(Order::One),
            2.0 => compute!(Order::Two),
            f64::INFINITY => compute!(Order::Infinite),
            p => compute!(Order::Other(p)),
        }
    }
}

pub fn distances(p: f64, may_multiply: bool, out: &Snapshot, rows: &Snapshot, columns: &Snapshot) -> Result<()> {
    match out.dtype() {
        DType::F32 => all_pairs::<f32, 32>(p, may_multiply, out, rows, columns),
        _ => all_pairs::<f64, 16>(p, may_multiply, out, rows, columns),
    }
}

fn all_pairs<T: Real + Element, const W: usize>(
    p: f64,
    may_multiply: bool,
    out: &Snapshot,
    x: &Snapshot,
    y: &Snapshot,
) -> Result<()> {
    let (&[batch, n, m], features) = (out.sizes(), x.sizes()[2]) else { unreachable!("a batch of matrices") };
    assert!([out, x, y].iter().all(|operand| operand.dtype() == T::DTYPE && operand.is_contiguous()));
    assert!(x.sizes() == [batch, n, features] && y.sizes() == [batch, m, features]);
    let is_tiled = n >= HEIGHT && m >= W / 4;
    let width = (TASK_COORDINATES / features).clamp(1, m).next_multiple_of(W);
    let (down, across) = (n.div_ceil(TASK_ROWS), m.div_ceil(width));
    let room = if is_tiled { width / W * features } else { 0 };
    let (work, exhausted) = (out.numel().saturating_mul(features / 4 + 2), AtomicBool::new(false));
    parallel::for_ranges(batch * across * down, work, &|tasks| {
        let Some(mut scratch) = Scratch::try_new(room * size_of::<[T; W]>()) else {
            return exhausted.store(true, Relaxed);
        };
        for task in tasks.clone() {
            let (matrix, left, top) = (task / down / across, task / down % across * width, task % down * TASK_ROWS);
            let (height, width) = (TASK_ROWS.min(n - top), width.min(m - left));
            // SAFETY: the operands are contiguous and of the shapes asserted, and the scratch has room for the panels.
            let (rows, columns, panels) = unsafe {
                let points = |all: &Snapshot, first: usize, count: usize| {
                    slice::from_raw_parts(all.ptr().cast::<T>().add(first * features), count * features)
                };
                let panels = slice::from_raw_parts_mut(scratch.ptr(), room.min(width.div_ceil(W) * features));
                (points(x, matrix * n + top, height), points(y, matrix * m + left, width), panels)
            };
            if top == 0 || task == tasks.start {
                pack::<T, W>(panels, columns, features);
            }
            let out = out.ptr().cast::<T>().wrapping_add((matrix * n + top) * m + left);
            Task { p, features, rows, columns, panels, out, width, pitch: m }.run(may_multiply);
        }
    });
    ensure!(!exhausted.into_inner(), OutOfMemory, "not enough memory to rearrange points of {features} features");
    Ok(())
}

/// The last point is repeated to fill the last panel.
fn pack<T: Copy, const W: usize>(panels: &mut [[T; W]], points: &[T], features: usize) {
    for (panel, points) in panels.chunks_mut(features).zip(points.chunks(W * features)) {
        for (feature, lanes) in panel.iter_mut().enumerate() {
            for (lane, value) in lanes.iter_mut().enumerate() {
                *value = points[(lane * features).min(points.len() - features) + feature];
            }
        }
    }
}

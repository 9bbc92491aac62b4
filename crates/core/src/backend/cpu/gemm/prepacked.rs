//! The micro-kernel for a `float32` weight that is already in panels. It fetches the panels that come next while it
//! multiplies, since a large weight comes from memory. Each sum has the bits that `tile` gives it.

// Constant trip counts over indices are what lets the compiler keep the arrays in registers.
#![expect(clippy::needless_range_loop)]

use std::ops::Range;

use super::tile::TILE_ROWS;
use super::vector::{FloatVector, prefetch};
use super::{Matrix, Shape};
use crate::backend::cpu::chain::Tail;

const FEWER_ROWS: usize = 4;
const UNROLLED: usize = 4;

/// `c = tail(a @ b + bias + c)`, where the rows of `c` and `a` are contiguous, and those of `c` are whole vectors.
#[derive(Clone, Copy)]
pub struct Block {
    pub shape: Shape,
    pub c: Matrix<f32>,
    pub a: Matrix<f32>,
    /// Panels of a tile's width, one after another, and those of the next block.
    pub b: *const f32,
    pub next: *const f32,
    /// A term for each column.
    pub bias: Option<*const f32>,
    pub accumulate: bool,
    pub tail: Tail,
    /// The row and the column of the tail at which `c` starts.
    pub corner: [usize; 2],
}

impl Block {
    pub fn new(shape: Shape, [c, a]: [Matrix<f32>; 2], [b, next]: [*const f32; 2]) -> Block {
        Block { shape, c, a, b, next, bias: None, accumulate: false, tail: Tail::default(), corner: [0; 2] }
    }

    /// # Safety
    /// The operands are valid and not empty, and the processor has `V`'s instruction set.
    pub unsafe fn multiply<V: FloatVector>(&self) {
        let (m, mut row) = (self.shape.m, 0);
        // Each strip fetches its share of the next block.
        let step = 128usize.div_ceil(m.div_ceil(TILE_ROWS));
        let share = step * (self.shape.k / UNROLLED) * V::TILE_COLS.div_ceil(8);
        let mut ahead = self.next.cast::<u8>();
        while row < m {
            // Fewer than four rows have too few sums to hide the latency of an addition.
            let is_short = matches!(m - row, 1..=FEWER_ROWS | 7 | 8);
            let rows = row..m.min(row + if is_short { FEWER_ROWS } else { TILE_ROWS });
            row = rows.end;
            // SAFETY: the caller's promise.
            unsafe {
                match is_short {
                    true => self.strip::<V, FEWER_ROWS>(rows, (ahead, step)),
                    false => self.strip::<V, TILE_ROWS>(rows, (ahead, step)),
                }
            }
            ahead = ahead.wrapping_add(share);
        }
    }

    #[inline(always)]
    unsafe fn strip<V: FloatVector, const ROWS: usize>(&self, rows: Range<usize>, ahead: (*const u8, usize)) {
        let (whole, rest) = (self.shape.n / V::TILE_COLS, self.shape.n % V::TILE_COLS / V::LANES);
        // SAFETY: the caller's promise; each tile is as wide as its panel.
        unsafe {
            match whole {
                0 => {}
                _ if const { V::TILE_VECTORS == 4 } => self.tiles::<V, ROWS, 4>(&rows, 0..whole, ahead),
                _ => self.tiles::<V, ROWS, 2>(&rows, 0..whole, ahead),
            }
            match rest {
                1 => self.tiles::<V, ROWS, 1>(&rows, whole..whole + 1, ahead),
                2 if const { V::TILE_VECTORS == 4 } => self.tiles::<V, ROWS, 2>(&rows, whole..whole + 1, ahead),
                3 if const { V::TILE_VECTORS == 4 } => self.tiles::<V, ROWS, 3>(&rows, whole..whole + 1, ahead),
                _ => {}
            }
        }
    }

    #[inline(always)]
    unsafe fn tiles<V: FloatVector, const ROWS: usize, const VECTORS: usize>(
        &self,
        rows: &Range<usize>,
        panels: Range<usize>,
        ahead: (*const u8, usize),
    ) {
        // SAFETY: the caller's promise. Spare rows repeat the last, and store what it stores.
        unsafe {
            V::compiled(
                #[inline(always)]
                move || {
                    let mut own = [0; ROWS];
                    for row in 0..ROWS {
                        own[row] = (rows.start + row).min(rows.end - 1);
                    }
                    for panel in panels {
                        let column = panel * V::TILE_COLS;
                        for row in 0..ROWS {
                            for line in (0..VECTORS * V::LANES).step_by(V::LINE) {
                                prefetch(self.c.at(own[row] + ROWS, 0).wrapping_add(column + line));
                                self.tail.prefetch(self.corner[0] + own[row], self.corner[1] + column + line);
                            }
                        }
                        let sums = self.sums::<V, ROWS, VECTORS>(&own, column * self.shape.k, ahead);
                        self.store(sums, own, column);
                    }
                },
            )
        }
    }

    /// Of these rows, by the panel that starts at element `first`.
    #[inline(always)]
    unsafe fn sums<V: FloatVector, const ROWS: usize, const VECTORS: usize>(
        &self,
        rows: &[usize; ROWS],
        first: usize,
        (ahead, ahead_step): (*const u8, usize),
    ) -> [[V; VECTORS]; ROWS] {
        // SAFETY: the caller's promise.
        unsafe {
            let (depth, zero, mut starts) = (self.shape.k, V::splat(0.0), [self.a.ptr; ROWS]);
            for row in 0..ROWS {
                starts[row] = self.a.at(rows[row], 0);
            }
            let (mut b, mut ahead) = (self.b.add(first), ahead.wrapping_add(first * size_of::<f32>()));
            let mut sums = [[zero; VECTORS]; ROWS];
            macro_rules! add_step {
                ($step:expr) => {{
                    let mut weights = [zero; VECTORS];
                    for vector in 0..VECTORS {
                        weights[vector] = V::load(b.add(vector * V::LANES));
                    }
                    b = b.add(V::TILE_COLS);
                    for row in 0..ROWS {
                        let factor = V::splat(*starts[row].add($step));
                        for vector in 0..VECTORS {
                            sums[row][vector] = factor.times_plus(weights[vector], sums[row][vector]);
                        }
                    }
                }};
            }
            for round in 0..depth / UNROLLED {
                for _ in 0..V::TILE_COLS.div_ceil(8) {
                    prefetch(ahead);
                    ahead = ahead.wrapping_add(ahead_step);
                }
                for step in 0..UNROLLED {
                    add_step!(round * UNROLLED + step);
                }
            }
            for step in depth / UNROLLED * UNROLLED..depth {
                add_step!(step);
            }
            sums
        }
    }

    #[inline(always)]
    unsafe fn store<V: FloatVector, const ROWS: usize, const VECTORS: usize>(
        &self,
        mut sums: [[V; VECTORS]; ROWS],
        rows: [usize; ROWS],
        column: usize,
    ) {
        let (mut starts, mut tail_rows) = ([self.c.ptr; ROWS], rows);
        for row in 0..ROWS {
            starts[row] = self.c.at(rows[row], 0).wrapping_add(column);
            tail_rows[row] += self.corner[0];
        }
        // SAFETY: the caller's promise.
        unsafe {
            if let Some(bias) = self.bias {
                for row in 0..ROWS {
                    for vector in 0..VECTORS {
                        sums[row][vector] = sums[row][vector].plus(V::load(bias.add(column + vector * V::LANES)));
                    }
                }
            }
            if self.accumulate {
                for row in 0..ROWS {
                    for vector in 0..VECTORS {
                        sums[row][vector] = sums[row][vector].plus(V::load(starts[row].add(vector * V::LANES)));
                    }
                }
            }
            self.tail.apply(&mut sums, tail_rows, self.corner[1] + column);
            for row in 0..ROWS {
                for vector in 0..VECTORS {
                    sums[row][vector].store(starts[row].add(vector * V::LANES));
                }
            }
        }
    }
}

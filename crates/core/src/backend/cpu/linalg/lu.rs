//! LU with partial pivoting, by halves, and the solutions and inverses that follow from it.

use super::Workspace;
use super::matrix::{Field, Matrix, Vector};
use super::sharing::{half, product_work, share_columns};
use super::triangular::{invert_lower, solve};
use crate::backend::Triangle;
use crate::formula::simd::vectorised;

/// A matrix is not halved again if it has at most this many columns, or this many bytes.
const NARROW: usize = 8;
const SMALL_BYTES: usize = 8 << 10;
/// The most unknowns, and right-hand sides, of a system that is solved in registers.
const TINY: usize = 4;

/// Swaps row `i` with the 1-based row `pivots[i] - offset`, for each `i` in turn.
pub fn swap_rows<T: Field>(b: Matrix<T>, pivots: Vector<i32>, offset: usize) {
    take_swaps(b, pivots, offset, 0..pivots.len)
}

fn take_swaps<T: Field>(
    b: Matrix<T>,
    pivots: Vector<i32>,
    offset: usize,
    rows: impl Iterator<Item = usize> + Clone + Sync,
) {
    /// More columns than this could compete for one cache set.
    const GROUP: usize = 4;
    share_columns(b.cols, 8 * pivots.len * b.cols, &|cols| {
        let whole = cols.end - cols.len() % GROUP;
        for first in (cols.start..whole).step_by(GROUP) {
            swap_in(b.columns(first..first + GROUP), pivots, offset, rows.clone());
        }
        if whole < cols.end {
            swap_in(b.columns(whole..cols.end), pivots, offset, rows.clone());
        }
    });
}

#[inline(always)]
fn swap_in<T: Field>(b: Matrix<T>, pivots: Vector<i32>, offset: usize, rows: impl Iterator<Item = usize>) {
    let b = b.as_stored();
    for row in rows {
        b.swap_rows(row, pivots.get(row) as usize - 1 - offset);
    }
}

/// Gives the 1-based position of the first zero pivot, or 0.
pub fn lu<T: Field>(a: Matrix<T>, pivots: Vector<i32>) -> usize {
    let steps = pivots.len;
    if a.cols <= NARROW || steps <= 1 || a.rows * a.cols * size_of::<T>() <= SMALL_BYTES {
        // Constant sizes unroll the loops.
        return match (a.rows, a.cols) {
            (2, 2) => eliminate(a.block(0..2, 0..2), pivots.part(0..2)),
            (3, 3) => eliminate(a.block(0..3, 0..3), pivots.part(0..3)),
            (4, 4) => eliminate(a.block(0..4, 0..4), pivots.part(0..4)),
            _ => eliminate(a, pivots),
        };
    }
    let split = if steps <= NARROW { steps } else { half(steps) };
    let (left, right) = (a.columns(0..split), a.from(0, split));
    let first_zero = lu(left, pivots.part(0..split));
    share_columns(right.cols, product_work::<T>(a.rows, right.cols, split), &|cols| {
        let right = right.columns(cols);
        swap_rows(right, pivots.part(0..split), 0);
        solve(left.rows_in(0..split), Triangle::UNIT_LOWER, right.rows_in(0..split));
        right.from(split, 0).add_product(-1.0, left.from(split, 0), right.rows_in(0..split));
    });
    let later = pivots.from(split);
    let later_zero = lu(a.from(split, split), later);
    later.update([], |pivot, []| pivot + split as i32);
    swap_rows(left.from(split, 0), later, split);
    if first_zero == 0 && later_zero > 0 { split + later_zero } else { first_zero }
}

/// [`lu`], one column at a time.
#[inline(always)]
fn eliminate<T: Field>(a: Matrix<T>, pivots: Vector<i32>) -> usize {
    let mut first_zero = 0;
    for k in 0..pivots.len {
        let column = a.col(k).from(k);
        let (best, largest) = if column.get(0).size().is_nan() { (0, f64::NAN) } else { column.largest() };
        pivots.set(k, (k + best) as i32 + 1);
        if largest == 0.0 {
            first_zero = if first_zero == 0 { k + 1 } else { first_zero };
            continue;
        } else if best > 0 {
            a.swap_rows(k, k + best);
        }
        column.from(1).divide(column.get(0));
        a.from(k + 1, k + 1).subtract_outer(column.from(1), a.from(k, k + 1));
    }
    first_zero
}

/// The factors of a copy of `a`, the pivots, and the position of the first zero among them.
fn factored<'a, T: Field>(a: Matrix<T>, space: &'a mut Workspace) -> (Matrix<'a, T>, Vector<'a, i32>, usize) {
    let (factors, pivots) = (a.copy_in(&mut space.square), Vector::over(space.vectors.zeroed(a.rows)));
    (factors, pivots, lu(factors, pivots))
}

/// Overwrites `b` with the solution for the matrix that has these factors, or for its adjoint.
pub fn solve_factored<T: Field>(factors: Matrix<T>, pivots: Vector<i32>, b: Matrix<T>, adjoint: bool) {
    if adjoint {
        solve(factors.adjoint(), Triangle::LOWER, b);
        solve(factors.adjoint(), Triangle { upper: true, unit: true }, b);
        take_swaps(b, pivots, 0, (0..pivots.len).rev());
    } else {
        swap_rows(b, pivots, 0);
        solve(factors, Triangle::UNIT_LOWER, b);
        solve(factors, Triangle::UPPER, b);
    }
}

/// Solves `a x = b`. Gives the position of the first zero pivot, or 0.
#[inline(always)]
pub fn solve_general<T: Field>(x: Matrix<T>, a: Matrix<T>, b: Matrix<T>, space: &mut Workspace) -> usize {
    match (a.rows, b.cols) {
        (2, ..=TINY) => solve_tiny::<T, 2>(x, a, b),
        (3, ..=TINY) => solve_tiny::<T, 3>(x, a, b),
        (4, ..=TINY) => solve_tiny::<T, 4>(x, a, b),
        _ => {
            let (factors, pivots, first_zero) = factored(a, space);
            x.copy_from(b);
            solve_factored(factors, pivots, x, false);
            first_zero
        }
    }
}

/// Sets `x` to the inverse of `a`. Gives the position of the first zero pivot, or 0.
pub fn invert<T: Field>(x: Matrix<T>, a: Matrix<T>, space: &mut Workspace) -> usize {
    let (factors, pivots, first_zero) = factored(a, space);
    invert_lower(factors, true, x, &|_, _| {});
    solve(factors, Triangle::UPPER, x);
    (0..pivots.len).rev().for_each(|col| x.swap_columns(col, pivots.get(col) as usize - 1));
    first_zero
}

/// Gaussian elimination on rows that stay in registers.
#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "iterator adapters keep these loops from unrolling")]
pub fn solve_tiny<T: Field, const N: usize>(x: Matrix<T>, a: Matrix<T>, b: Matrix<T>) -> usize {
    let (x, a, b) = (x.block(0..N, 0..b.cols), a.block(0..N, 0..N), b.block(0..N, 0..b.cols));
    vectorised(
        #[inline(always)]
        |_| {
            let (mut left, mut right) = ([[T::zero(); TINY]; N], [[T::zero(); TINY]; N]);
            for row in 0..N {
                for col in 0..TINY {
                    left[row][col] = if col < N { a.get(row, col) } else { T::zero() };
                    right[row][col] = if col < b.cols { b.get(row, col) } else { T::zero() };
                }
            }
            // Spelled out, since as a loop the steps would index the rows in memory.
            let zero_pivots = [
                clear_column(&mut left, &mut right, 0),
                clear_column(&mut left, &mut right, 1),
                clear_column(&mut left, &mut right, 2),
                clear_column(&mut left, &mut right, 3),
            ];
            for k in (0..N).rev() {
                for col in 0..TINY {
                    right[k][col] = right[k][col].over(left[k][k]);
                }
                for row in 0..k {
                    for col in 0..TINY {
                        right[row][col] = right[row][col] - left[row][k] * right[k][col];
                    }
                }
            }
            for row in 0..N {
                for col in 0..TINY {
                    if col < x.cols {
                        x.set(row, col, right[row][col]);
                    }
                }
            }
            zero_pivots.iter().position(|&is_zero| is_zero).map_or(0, |k| k + 1)
        },
    )
}

/// One step of the elimination, if there is a column `k`. Gives whether its pivot is zero.
#[inline(always)]
fn clear_column<T: Field, const N: usize>(left: &mut [[T; TINY]; N], right: &mut [[T; TINY]; N], k: usize) -> bool {
    for row in k + 1..N {
        if left[row][k].size() > left[k][k].size() {
            (left[k], left[row], right[k], right[row]) = (left[row], left[k], right[row], right[k]);
        }
    }
    for row in k + 1..N {
        let factor = left[row][k].over(left[k][k]);
        for col in 0..TINY {
            left[row][col] = left[row][col] - factor * left[k][col];
            right[row][col] = right[row][col] - factor * right[k][col];
        }
    }
    k < N && left[k][k] == T::zero()
}

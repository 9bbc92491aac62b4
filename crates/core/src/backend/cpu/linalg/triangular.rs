//! Triangular systems, and the factorisations that lead to them. Each halves its matrix until the parts are small, so
//! that nearly all the work is matrix products.

use super::Workspace;
use super::matrix::{Field, Matrix, Vector};
use crate::backend::Triangle;
use crate::formula::simd::vectorised;
use crate::parallel;

/// The largest block that is not halved again.
const SMALL: usize = 16;
/// The most unknowns, and right-hand sides, of a system that is solved in registers.
const TINY: usize = 4;
/// Right-hand sides that go through a substitution side by side, in the lanes of vectors.
const ABREAST: usize = 16;

fn half(size: usize) -> usize {
    (size / 2).next_multiple_of(SMALL / 2)
}

/// Overwrites `b` with the solution of `a x = b`, reading only one triangle of `a`.
pub fn solve<T: Field>(a: Matrix<T>, triangle: Triangle, b: Matrix<T>) {
    let threads = parallel::num_threads();
    if b.cols < 4 * ABREAST * threads {
        return solve_halves(a, triangle, b);
    }
    let step = b.cols.div_ceil(threads).next_multiple_of(ABREAST);
    parallel::run(b.cols.div_ceil(step), a.rows * a.rows / 8 * b.cols, &|piece| {
        solve_halves(a, triangle, b.columns(piece * step..b.cols.min((piece + 1) * step)))
    });
}

fn solve_halves<T: Field>(a: Matrix<T>, triangle: Triangle, b: Matrix<T>) {
    let n = a.rows;
    if n <= SMALL {
        return if b.cols < ABREAST / 2 { substitute(a, triangle, b) } else { substitute_abreast(a, triangle, b) };
    }
    let (first, second) = if triangle.upper { (half(n)..n, 0..half(n)) } else { (0..half(n), half(n)..n) };
    let (solved, rest) = (b.block(first.clone(), 0..b.cols), b.block(second.clone(), 0..b.cols));
    solve_halves(a.block(first.clone(), first.clone()), triangle, solved);
    rest.add_product(-1.0, a.block(second.clone(), first), solved);
    solve_halves(a.block(second.clone(), second), triangle, rest);
}

/// The row that step `step` of a substitution solves, and the rows solved before it.
#[inline(always)]
fn order(n: usize, triangle: Triangle, step: usize) -> (usize, std::ops::Range<usize>) {
    if triangle.upper { (n - 1 - step, n - step..n) } else { (step, 0..step) }
}

fn substitute<T: Field>(a: Matrix<T>, triangle: Triangle, b: Matrix<T>) {
    for step in 0..a.rows {
        let (row, known) = order(a.rows, triangle, step);
        for col in 0..b.cols {
            let rest = known.clone().fold(b.get(row, col), |rest, k| rest - a.get(row, k) * b.get(k, col));
            b.set(row, col, if triangle.unit { rest } else { rest.over(a.get(row, row)) });
        }
    }
}

fn substitute_abreast<T: Field>(a: Matrix<T>, triangle: Triangle, b: Matrix<T>) {
    let mut rows = [[T::zero(); ABREAST]; SMALL];
    vectorised(
        #[inline(always)]
        |_| {
            for start in (0..b.cols).step_by(ABREAST) {
                let b = b.columns(start..b.cols.min(start + ABREAST));
                for col in 0..b.cols {
                    for (row, values) in rows.iter_mut().enumerate().take(b.rows) {
                        values[col] = b.get(row, col);
                    }
                }
                for step in 0..a.rows {
                    let (row, known) = order(a.rows, triangle, step);
                    let mut rest = rows[row];
                    for k in known {
                        let factor = a.get(row, k);
                        for lane in 0..ABREAST {
                            rest[lane] = rest[lane] - factor * rows[k][lane];
                        }
                    }
                    if !triangle.unit {
                        let pivot = a.get(row, row);
                        for value in &mut rest {
                            *value = value.over(pivot);
                        }
                    }
                    rows[row] = rest;
                }
                b.fill(|row, col| rows[row][col]);
            }
        },
    )
}

/// Swaps row `i` with the 1-based row `pivots[i] - offset`, for each `i` in turn.
#[inline(always)]
pub fn swap_rows<T: Field>(b: Matrix<T>, pivots: Vector<i32>, offset: usize) {
    for col in 0..b.cols {
        for row in 0..pivots.len {
            b.columns(col..col + 1).swap_rows(row, pivots.get(row) as usize - 1 - offset);
        }
    }
}

/// LU with partial pivoting. Gives the 1-based position of the first zero pivot, or 0.
pub fn lu<T: Field>(a: Matrix<T>, pivots: Vector<i32>) -> usize {
    let steps = pivots.len;
    if a.cols <= SMALL / 2 || steps <= 1 {
        return vectorised(
            #[inline(always)]
            |_| eliminate(a, pivots),
        );
    }
    let split = if steps <= SMALL / 2 { steps } else { half(steps) };
    let (left, right) = (a.columns(0..split), a.columns(split..a.cols));
    let first_zero = lu(left, pivots.part(0..split));
    swap_rows(right, pivots.part(0..split), 0);
    let top = right.block(0..split, 0..right.cols);
    solve(left.block(0..split, 0..split), Triangle::UNIT_LOWER, top);
    a.from(split, split).add_product(-1.0, left.from(split, 0), top);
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
        let column = a.col(k);
        let (mut best, mut largest) = (k, column.get(k).size());
        for row in k + 1..a.rows {
            let size = column.get(row).size();
            (best, largest) = if size > largest { (row, size) } else { (best, largest) };
        }
        pivots.set(k, best as i32 + 1);
        if largest == 0.0 {
            first_zero = if first_zero == 0 { k + 1 } else { first_zero };
            continue;
        }
        a.swap_rows(k, best);
        let (pivot, below) = (column.get(k), column.from(k + 1));
        below.update([], |x, []| x.over(pivot));
        for col in k + 1..a.cols {
            a.col(col).from(k + 1).subtract(a.get(k, col), below);
        }
    }
    first_zero
}

/// Solves `a x = b`. Gives the position of the first zero pivot, or 0.
#[inline(always)]
pub fn solve_general<T: Field>(x: Matrix<T>, a: Matrix<T>, b: Matrix<T>, space: &mut Workspace) -> usize {
    match (a.rows, b.cols) {
        (2, ..=TINY) => solve_tiny::<T, 2>(x, a, b),
        (3, ..=TINY) => solve_tiny::<T, 3>(x, a, b),
        (4, ..=TINY) => solve_tiny::<T, 4>(x, a, b),
        (n, _) => {
            let (factors, pivots) =
                (Matrix::zeros(&mut space.square, n, n), Matrix::over(space.vectors.zeroed(n), n, 1, n).col(0));
            factors.copy_from(a);
            x.copy_from(b);
            let first_zero = lu(factors, pivots);
            swap_rows(x, pivots, 0);
            solve(factors, Triangle::UNIT_LOWER, x);
            solve(factors, Triangle::UPPER, x);
            first_zero
        }
    }
}

/// Gaussian elimination on rows that stay in registers.
#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "iterator adapters keep these loops from unrolling")]
fn solve_tiny<T: Field, const N: usize>(x: Matrix<T>, a: Matrix<T>, b: Matrix<T>) -> usize {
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

/// Overwrites the lower triangle with its Cholesky factor, and the rest with scraps. Gives the order of the first
/// leading minor that is not positive definite, or 0.
pub fn cholesky<T: Field>(a: Matrix<T>) -> usize {
    let n = a.rows;
    if n > SMALL {
        let (head, below) = (a.block(0..half(n), 0..half(n)), a.block(half(n)..n, 0..half(n)));
        let failed = cholesky(head);
        if failed > 0 {
            return failed;
        }
        solve(head.conjugated(), Triangle { upper: false, unit: false }, below.transposed());
        a.from(half(n), half(n)).add_product(-1.0, below, below.adjoint());
        return Some(cholesky(a.from(half(n), half(n))))
            .filter(|&failed| failed > 0)
            .map_or(0, |failed| half(n) + failed);
    }
    for k in 0..n {
        let square = a.get(k, k).re();
        if square <= 0.0 || square.is_nan() {
            return k + 1;
        }
        let root = T::of(square.sqrt());
        a.set(k, k, root);
        a.col(k).from(k + 1).update([], |x, []| x.over(root));
        for col in k + 1..n {
            a.col(col).from(col).subtract(a.get(col, k).conj(), a.col(k).from(col));
        }
    }
    0
}

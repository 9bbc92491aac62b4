//! `L D L^T` of symmetric or Hermitian matrices by Bunch and Kaufman's pivoting, stored as LAPACK stores it: D has
//! blocks of one or two rows, a block of two has a negative pivot twice, and a swap leaves earlier columns alone.

use super::householder::streaming_work;
use super::matrix::{Field, Matrix, Vector};
use crate::C128;

/// `(1 + sqrt(17)) / 8`, which minimises the bound on the growth of the elements.
const THRESHOLD: f64 = 0.640_388_203_202_207_6;

/// The element across the diagonal from `x`.
#[inline(always)]
fn mirror<T: Field>(x: T, hermitian: bool) -> T {
    if hermitian { x.conj() } else { x }
}

/// The first of the largest elements, and its size.
fn largest<T: Field>(elements: impl Iterator<Item = T>) -> (usize, f64) {
    elements.map(T::size).enumerate().fold((0, 0.0), |best, next| if next.1 > best.1 { next } else { best })
}

/// The size of the block at `step` and the row that becomes its last, or `None` if the column cannot be eliminated.
fn choose_pivot<T: Field>(a: Matrix<T>, step: usize) -> Option<(usize, usize)> {
    let own = a.get(step, step).size();
    let (below, in_column) = largest((step + 1..a.rows).map(|row| a.get(row, step)));
    if own.is_nan() || own.max(in_column) == 0.0 {
        return None;
    } else if own >= THRESHOLD * in_column {
        return Some((1, step));
    }
    let rival = step + 1 + below;
    let beside = (step..rival).map(|col| a.get(rival, col)).chain((rival + 1..a.rows).map(|row| a.get(row, rival)));
    let in_row = largest(beside).1;
    if own >= THRESHOLD * in_column * (in_column / in_row) {
        return Some((1, step));
    }
    Some((if a.get(rival, rival).size() >= THRESHOLD * in_row { 1 } else { 2 }, rival))
}

/// Swaps two rows and the same two columns of the matrix whose lower triangle this is, where `first < second`.
fn swap_symmetrically<T: Field>(a: Matrix<T>, first: usize, second: usize, hermitian: bool) {
    a.columns(0..first).swap_rows(first, second);
    a.from(second + 1, 0).transposed().swap_rows(first, second);
    for between in first + 1..second {
        let held = a.get(between, first);
        a.set(between, first, mirror(a.get(second, between), hermitian));
        a.set(second, between, mirror(held, hermitian));
    }
    a.set(second, first, mirror(a.get(second, first), hermitian));
    let held = a.get(first, first);
    a.set(first, first, a.get(second, second));
    a.set(second, second, held);
}

/// Solves with the block of two rows in the corner of `a`. Dividing by its largest elements first avoids overflow.
fn solve_pair<T: Field>(a: Matrix<T>, [x, y]: [T; 2], hermitian: bool) -> [T; 2] {
    let (below, above) = (a.get(1, 0), mirror(a.get(1, 0), hermitian));
    let (first, second, x, y) = (a.get(0, 0).over(above), a.get(1, 1).over(below), x.over(above), y.over(below));
    let determinant = first * second - T::one();
    [(second * x - y).over(determinant), (first * y - x).over(determinant)]
}

/// Turns the columns under the block in the corner into those of L, and updates the rest. `spare` has two columns.
fn eliminate<T: Field>(a: Matrix<T>, width: usize, spare: Matrix<T>, hermitian: bool) {
    let (rest, panel) = (a.from(width, width), a.block(width..a.rows, 0..width));
    for row in 0..rest.rows {
        let across = |col: usize| mirror(panel.get(row, col), hermitian);
        let solved = match width {
            1 => [across(0).over(a.get(0, 0)), T::zero()],
            _ => solve_pair(a, [across(0), across(1)], hermitian),
        };
        (0..width).for_each(|col| spare.set(row, col, solved[col]));
    }
    rest.for_columns(
        streaming_work(rest) / 2,
        #[inline(always)]
        |col| {
            for at in 0..width {
                rest.col(col).from(col).subtract(spare.get(col, at), panel.col(at).from(col));
            }
        },
    );
    panel.fill(|row, col| mirror(spare.get(row, col), hermitian));
}

/// Factors the lower triangle in place, and gives the position of the first zero in D, or 0.
pub fn ldl<T: Field>(a: Matrix<T>, pivots: Vector<i32>, spare: Matrix<T>, hermitian: bool) -> usize {
    let (mut step, mut status) = (0, 0);
    while step < a.rows {
        if hermitian {
            (step..a.rows).for_each(|at| a.set(at, at, T::of(a.get(at, at).cast::<C128>().re)));
        }
        let pivot = choose_pivot(a, step);
        let (width, row) = pivot.unwrap_or((1, step));
        if row >= step + width {
            swap_symmetrically(a.from(step, step), width - 1, row - step, hermitian);
        }
        if pivot.is_some() {
            eliminate(a.from(step, step), width, spare, hermitian);
        } else if status == 0 {
            status = step + 1;
        }
        (step..step + width).for_each(|at| pivots.set(at, if width == 1 { 1 } else { -1 } * (row as i32 + 1)));
        step += width;
    }
    (0..a.cols).for_each(|col| a.col(col).part(0..col).update([], |_, []| T::zero()));
    status
}

/// Overwrites `b` with the solution, from the results of [`ldl`]. Any pivots keep within the matrix.
pub fn solve<T: Field>(factors: Matrix<T>, pivots: Vector<i32>, b: Matrix<T>, hermitian: bool) {
    let (size, mut step, mut blocks) = (b.rows, 0, Vec::new());
    while step < size {
        let pivot = pivots.get(step);
        let end = size.min(step + if pivot < 0 { 2 } else { 1 });
        blocks.push((step, end, (pivot.unsigned_abs() as usize).clamp(1, size) - 1));
        step = end;
    }
    for &(start, end, swapped) in &blocks {
        b.swap_rows(end - 1, swapped);
        let (own, diagonal) = (b.block(start..end, 0..b.cols), factors.from(start, start));
        b.from(end, 0).add_product(-1.0, factors.block(end..size, start..end), own);
        for col in 0..b.cols {
            let solved = match own.rows {
                1 => [own.get(0, col).over(diagonal.get(0, 0)), T::zero()],
                _ => solve_pair(diagonal, [own.get(0, col), own.get(1, col)], hermitian),
            };
            (0..own.rows).for_each(|row| own.set(row, col, solved[row]));
        }
    }
    for &(start, end, swapped) in blocks.iter().rev() {
        let across = factors.block(end..size, start..end).transposed();
        let across = if hermitian { across.conjugated() } else { across };
        if end < size {
            b.block(start..end, 0..b.cols).add_product(-1.0, across, b.from(end, 0));
        }
        b.swap_rows(end - 1, swapped);
    }
}

//! `L D L^T` of symmetric or Hermitian matrices by Bunch and Kaufman's pivoting, stored as LAPACK stores it: D has
//! blocks of one or two rows, a block of two has a negative pivot twice, and a swap leaves earlier columns alone.

use super::super::scratch::{Memory, push};
use super::matrix::{Field, Matrix, Vector};
use super::triangular;
use crate::backend::Triangle;

/// The columns that are eliminated before the rest is updated, and that are solved with at once.
const PANEL: usize = 48;

/// `(1 + sqrt(17)) / 8`, which minimises the bound on the growth of the elements.
const THRESHOLD: f64 = 0.640_388_203_202_207_6;

/// The element across the diagonal from `x`.
#[inline(always)]
fn mirror<T: Field>(x: T, hermitian: bool) -> T {
    if hermitian { x.conj() } else { x }
}

#[inline(always)]
fn across<T: Field>(a: Matrix<T>, hermitian: bool) -> Matrix<T> {
    if hermitian { a.adjoint() } else { a.transposed() }
}

/// The size of the next block and the row that becomes its last, or `None` if the first column, `own`, cannot be
/// eliminated. `fetch` finds another column. The block's columns are left in `own` and `other`.
fn choose_pivot<T: Field>(
    own: Vector<T>,
    other: Vector<T>,
    fetch: impl Fn(usize, Vector<T>),
) -> Option<(usize, usize)> {
    let (size, (below, in_column)) = (own.get(0).size(), own.from(1).largest());
    if size.is_nan() || size.max(in_column) == 0.0 {
        return None;
    } else if size >= THRESHOLD * in_column {
        return Some((1, 0));
    }
    let rival = 1 + below;
    fetch(rival, other);
    let in_row = other.part(0..rival).largest().1.max(other.from(rival + 1).largest().1);
    if size >= THRESHOLD * in_column * (in_column / in_row) {
        Some((1, 0))
    } else if other.get(rival).size() >= THRESHOLD * in_row {
        own.copy_from(other);
        Some((1, rival))
    } else {
        Some((2, rival))
    }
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

/// Divides the rows of `x` from the right by the block of D in the corner of `d`, or by its transpose. Dividing by the
/// block's largest elements first avoids overflow.
fn divide_by_block<T: Field>(x: Matrix<T>, d: Matrix<T>, transposed: bool, hermitian: bool) {
    if x.cols == 1 {
        return x.col(0).divide(d.get(0, 0));
    }
    let (below, above) = (d.get(1, 0), mirror(d.get(1, 0), hermitian));
    let (below, above) = if transposed { (above, below) } else { (below, above) };
    let (first, second, [p, q]) = (d.get(0, 0).over(below), d.get(1, 1).over(above), [x.col(0), x.col(1)]);
    p.divide(below);
    q.divide(above);
    for row in 0..x.rows {
        let (one, other) = (p.get(row), q.get(row));
        p.set(row, second * one - other);
        q.set(row, first * other - one);
    }
    [p, q].into_iter().for_each(|column| column.divide(first * second - T::one()));
}

/// Factors the lower triangle in place, and gives the position of the first zero in D, or 0.
///
/// The rest of the matrix lags by the latest columns of L times those of L D, which follow every swap.
pub fn ldl<T: Field>(a: Matrix<T>, pivots: Vector<i32>, memory: &mut Memory, hermitian: bool) -> usize {
    let (n, room) = (a.rows, a.rows.min(PANEL) + 2);
    let both = Matrix::zeros(memory, n, 2 * room);
    let (mut step, mut count, mut status) = (0, 0, 0);
    while step < n {
        let (rest, lower, scaled) = (a.from(step, step), both.block(step..n, 0..room), both.from(step, room));
        if count >= PANEL {
            rest.add_lower_product(-1.0, lower.columns(0..count), across(scaled.columns(0..count), hermitian));
            count = 0;
        }
        let fetch = |col: usize, out: Vector<T>| {
            (0..col).for_each(|row| out.set(row, mirror(rest.get(col, row), hermitian)));
            out.from(col).copy_from(rest.col(col).from(col));
            out.add_image(-1.0, lower.columns(0..count), across(scaled.block(col..col + 1, 0..count), hermitian));
            if hermitian {
                out.set(col, T::of(out.get(col).re()));
            }
        };
        fetch(0, scaled.col(count));
        let pivot = choose_pivot(scaled.col(count), scaled.col(count + 1), fetch);
        let (width, row) = pivot.unwrap_or((1, 0));
        if row >= width {
            swap_symmetrically(rest, width - 1, row, hermitian);
            lower.columns(0..count).swap_rows(width - 1, row);
            scaled.columns(0..count + width).swap_rows(width - 1, row);
        }
        (0..width).for_each(|col| rest.col(col).copy_from(scaled.col(count + col)));
        if pivot.is_some() {
            divide_by_block(rest.block(width..rest.rows, 0..width), rest, false, hermitian);
            (0..width).for_each(|col| lower.col(count + col).copy_from(rest.col(col)));
            count += width;
        } else if status == 0 {
            status = step + 1;
        }
        (step..step + width).for_each(|at| pivots.set(at, if width == 1 { 1 } else { -1 } * (step + row + 1) as i32));
        step += width;
    }
    a.clear_upper();
    status
}

/// The rows of a block of D, and the row that its last was swapped with.
#[derive(Clone, Copy)]
struct Block {
    start: usize,
    end: usize,
    swapped: usize,
}

/// Overwrites `b` with the solution, from the results of [`ldl`]. Any pivots keep within the matrix.
pub fn solve<T: Field>(factors: Matrix<T>, pivots: Vector<i32>, b: Matrix<T>, hermitian: bool) {
    let (size, mut start, mut blocks) = (b.rows, 0, Vec::new());
    while start < size {
        let pivot = pivots.get(start);
        let end = size.min(start + if pivot < 0 { 2 } else { 1 });
        push(&mut blocks, Block { start, end, swapped: (pivot.unsigned_abs() as usize).clamp(1, size) - 1 });
        start = end;
    }
    // Within a panel the swaps are carried to the earlier columns, which one that reaches upwards would spoil.
    let panels = || blocks.chunk_by(|one, next| one.start / PANEL == next.start / PANEL && next.swapped >= next.start);
    let (mut for_panel, mut for_rows) = Default::default();
    for panel in panels() {
        let (start, end) = (panel[0].start, panel[panel.len() - 1].end);
        let (lower, own) = (columns_of_l(factors, panel, &mut for_panel), b.rows_in(start..end));
        panel.iter().for_each(|block| b.swap_rows(block.end - 1, block.swapped));
        triangular::solve(lower.rows_in(0..own.rows), Triangle::UNIT_LOWER, own);
        b.from(end, 0).add_product(-1.0, lower.from(own.rows, 0), own);
        let rows = own.transposed().copy_in(&mut for_rows);
        for block in panel {
            let cols = block.start - start..block.end - start;
            divide_by_block(rows.columns(cols), factors.from(block.start, block.start), true, hermitian);
        }
        own.copy_from(rows.transposed());
    }
    for panel in panels().rev() {
        let (start, end) = (panel[0].start, panel[panel.len() - 1].end);
        let (upper, own) = (across(columns_of_l(factors, panel, &mut for_panel), hermitian), b.rows_in(start..end));
        own.add_product(-1.0, upper.from(0, own.rows), b.from(end, 0));
        triangular::solve(upper.columns(0..own.rows), Triangle { upper: true, unit: true }, own);
        panel.iter().rev().for_each(|block| b.swap_rows(block.end - 1, block.swapped));
    }
}

/// The columns of a panel from its diagonal down, as they would be had all its swaps come first.
fn columns_of_l<'a, T: Field>(factors: Matrix<T>, panel: &[Block], memory: &'a mut Memory) -> Matrix<'a, T> {
    let first = panel[0].start;
    let lower = factors.block(first..factors.rows, first..panel[panel.len() - 1].end).copy_in(memory);
    for &Block { start, end, swapped } in panel {
        if end - start == 2 {
            lower.set(start + 1 - first, start - first, T::zero());
        }
        if start > first && swapped != end - 1 {
            lower.columns(0..start - first).swap_rows(end - 1 - first, swapped - first);
        }
    }
    lower
}

//! The singular value decomposition: reflectors make the matrix bidiagonal, and divide and conquer diagonal.

use super::super::scratch::Memory;
use super::Workspace;
use super::condensed::bidiagonal;
use super::divide::{Form, diagonalise, gather_columns};
use super::householder::{Apply, apply_reflectors};
use super::matrix::{Field, Matrix, Vector};
use super::tall::{Chunks, chunk_count};

/// Overwrites `a`, which is at least as tall as wide. `u` and `v` may have no columns. Gives whether it succeeded.
pub fn svd<T: Field>(a: Matrix<T>, u: Matrix<T>, values: Vector<f64>, v: Matrix<T>, space: &mut Workspace) -> bool {
    let Some(scale) = a.normalise() else { return false };
    let converged = of_moderate(a, u, values, v, space);
    values.update([], |value, []| value * scale);
    converged
}

fn of_moderate<T: Field>(a: Matrix<T>, u: Matrix<T>, values: Vector<f64>, v: Matrix<T>, space: &mut Workspace) -> bool {
    let n = a.cols;
    if 2 * a.rows < 3 * n || a.rows * n <= 64 {
        return of_nearly_square(a, u, values, v, space);
    }
    // QR runs on matrix products, so it pays to leave the slower steps only a square.
    let (mut for_chunks, mut for_stacked) = (Memory::default(), Memory::default());
    let chunks = Chunks::factor(a, n, if u.cols > n { 1 } else { chunk_count(a) }, &mut for_chunks);
    let stacked = Matrix::zeros(&mut for_stacked, chunks.stack.rows, n.min(u.cols));
    let converged = of_moderate(chunks.stack, stacked, values, v, space);
    if u.cols > 0 {
        chunks.expand(stacked, u);
    }
    converged
}

fn of_nearly_square<T: Field>(
    a: Matrix<T>,
    u: Matrix<T>,
    values: Vector<f64>,
    v: Matrix<T>,
    space: &mut Workspace,
) -> bool {
    let n = a.cols;
    let spare = Matrix::zeros(&mut space.square, n, n + 2);
    let (right, taus) = (spare.columns(0..n), [spare.col(n), spare.col(n + 1).part(0..n - 1)]);
    bidiagonal(a, right, taus, &mut space.padded);
    let (diagonal, above) = space.bands.zeroed(n);
    (0..n).for_each(|k| diagonal[k] = a.get(k, k).re());
    (1..n).for_each(|k| above[k - 1] = right.get(k, k - 1).re());
    let bases = [&mut space.padded, &mut space.outer].map(|memory| Matrix::zeros(memory, v.cols, n));
    if !diagonalise(Form::Bidiagonal, diagonal, above, bases) {
        return false;
    }
    space.order.clear();
    space.order.extend(0..n);
    space.order.sort_unstable_by(|&i, &j| diagonal[j].total_cmp(&diagonal[i]));
    (0..n).for_each(|i| values.set(i, diagonal[space.order[i]]));
    if v.cols > 0 {
        if u.rows > n {
            u.set_identity();
        }
        gather_columns(u.block(0..n, 0..n), bases[0], &space.order);
        gather_columns(v, bases[1], &space.order);
        apply_reflectors(a, taus[0], u, Apply::Product);
        apply_reflectors(right.from(1, 0), taus[1], v.from(1, 0), Apply::Product);
    }
    true
}

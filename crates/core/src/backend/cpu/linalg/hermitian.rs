//! Eigenvalues of a Hermitian matrix: reflectors make it tridiagonal, and divide and conquer diagonal.

use super::Workspace;
use super::condensed::tridiagonal;
use super::deferred::ALIGN;
use super::divide::{Form, diagonalise, gather_columns};
use super::householder::{Apply, apply_reflectors};
use super::matrix::{Field, Matrix, Vector};

/// Overwrites `a`, of which it reads the lower triangle. `vectors` may have no columns. Gives whether it succeeded.
pub fn eigh<T: Field>(a: Matrix<T>, values: Vector<f64>, vectors: Matrix<T>, space: &mut Workspace) -> bool {
    let n = a.rows;
    for start in (0..n).step_by(ALIGN) {
        let block = start..n.min(start + ALIGN);
        block.clone().for_each(|col| a.col(col).part(0..start).clear());
        a.block(block.clone(), block).make_hermitian();
    }
    let Some(scale) = a.normalise() else { return false };
    let taus = Vector::over(space.vectors.zeroed(n - 1));
    tridiagonal(a, taus, &mut space.padded);
    let (diagonal, beside) = space.bands.zeroed(n);
    (0..n).for_each(|k| diagonal[k] = a.get(k, k).re());
    (1..n).for_each(|k| beside[k - 1] = a.get(k, k - 1).re());
    let basis = Matrix::zeros(&mut space.padded, vectors.cols, n);
    if !diagonalise(Form::Tridiagonal, diagonal, beside, [basis.rows_in(0..0), basis]) {
        return false;
    }
    space.order.clear();
    space.order.extend(0..n);
    space.order.sort_unstable_by(|&i, &j| diagonal[i].total_cmp(&diagonal[j]));
    (0..n).for_each(|i| values.set(i, diagonal[space.order[i]] * scale));
    if vectors.cols > 0 {
        gather_columns(vectors, basis, &space.order);
        apply_reflectors(a.from(1, 0), taus, vectors.from(1, 0), Apply::Product);
    }
    true
}

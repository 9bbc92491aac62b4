//! The Cholesky factorisation, by halves, and the inverse that follows from it.

use super::matrix::{Field, Matrix};
use super::sharing::half;
use super::triangular::{invert_lower, solve};
use crate::backend::Triangle;

/// The largest block that is not halved again.
const SMALL: usize = 48;

/// Overwrites the lower triangle with its Cholesky factor, and the rest with scraps. Gives the order of the first
/// leading minor that is not positive definite, or 0.
pub fn cholesky<T: Field>(a: Matrix<T>) -> usize {
    let n = a.rows;
    if n > SMALL {
        let cut = half(n);
        let (head, below, rest) = (a.block(0..cut, 0..cut), a.block(cut..n, 0..cut), a.from(cut, cut));
        let failed = cholesky(head);
        if failed > 0 {
            return failed;
        }
        solve(head.conjugated(), Triangle::LOWER, below.transposed());
        rest.add_lower_product(-1.0, below, below.adjoint());
        return Some(cholesky(rest)).filter(|&failed| failed > 0).map_or(0, |failed| cut + failed);
    }
    for k in 0..n {
        let column = a.col(k).from(k);
        column.add_image(-1.0, a.block(k..n, 0..k), a.block(k..k + 1, 0..k).adjoint());
        let square = column.get(0).re();
        if square <= 0.0 || square.is_nan() {
            return k + 1;
        }
        let root = T::of(square.sqrt());
        column.set(0, root);
        column.from(1).divide(root);
    }
    0
}

/// Sets `x` to the inverse of the matrix whose factor is the lower triangle of `factor`.
pub fn invert<T: Field>(x: Matrix<T>, factor: Matrix<T>) {
    let n = x.rows;
    invert_lower(factor, false, x, &|first, count| {
        let (end, own) = (first + count, x.block(first..n, first..first + count));
        solve(factor.from(first, first).adjoint(), Triangle::UPPER, own);
        own.rows_in(0..count).make_hermitian();
        x.block(first..end, end..n).copy_from(own.from(count, 0).adjoint());
    });
}

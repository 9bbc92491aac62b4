//! Eigenvalues and eigenvectors of a general matrix, from its Schur form.

use super::super::scratch::{Memory, list_of};
use super::Workspace;
use super::balance::balance;
use super::condensed::hessenberg;
use super::matrix::{Field, Matrix, Vector};
use super::schur::{block_values, triangularise};
use super::sharing::{product_work, share};
use crate::dtype::C128;

/// The eigenvectors that are found together, and the rows of them that are found before the others are updated.
const BLOCK: usize = 32;

/// `vectors` may have no columns. Gives whether it succeeded.
pub fn eig<T: Field>(a: Matrix<T>, values: Vector<C128>, vectors: Matrix<C128>, space: &mut Workspace) -> bool {
    let n = a.rows;
    let (h, z) = (a.copy_in(&mut space.outer), Matrix::zeros(&mut space.square, vectors.cols, n));
    let Some(scale) = h.normalise() else { return false };
    space.order.clear();
    space.order.extend(0..n);
    let (scales, _) = space.bands.zeroed(n);
    balance(h, &mut space.order, scales);
    // Balancing may have shrunk every entry.
    let Some(rescale) = h.normalise() else { return false };
    hessenberg(h, z, Vector::over(space.vectors.zeroed(n - 1)), &mut space.padded);
    if !triangularise(h, z) {
        return false;
    }
    let starts_block = |k: usize| k + 1 < n && h.get(k + 1, k) != T::zero();
    (0..n).for_each(|k| values.set(k, h.get(k, k).cast()));
    for k in (0..n).filter(|&k| starts_block(k)) {
        let mut pair = block_values(h, k);
        pair.sort_by(|a, b| b.im.total_cmp(&a.im));
        (0..2).for_each(|i| values.set(k + i, pair[i]));
    }
    if vectors.cols > 0 {
        let complex = Matrix::<C128>::zeros(&mut space.padded, n, 2 * n);
        let (t, basis) = (complex.columns(0..n), complex.from(0, n));
        t.fill(|row, col| h.get(row, col).cast());
        basis.fill(|row, col| z.get(row, col).cast());
        (0..n).filter(|&k| starts_block(k)).for_each(|k| split_block(t, basis, k, values.get(k)));
        // The second of a conjugate pair follows from the first.
        let wanted = list_of((0..n).filter(|&k| T::IS_COMPLEX || values.get(k).im >= 0.0));
        let (origins, scales) = (&space.order, &*scales);
        share(wanted.len().div_ceil(BLOCK), product_work::<C128>(n, n, wanted.len()), &|piece| {
            let (wanted, mut memory) =
                (&wanted[piece * BLOCK..wanted.len().min((piece + 1) * BLOCK)], Memory::default());
            let spare = Matrix::zeros(&mut memory, n, 2 * wanted.len());
            let solutions = spare.block(0..wanted[wanted.len() - 1] + 1, 0..wanted.len());
            back_substitute(t, values, wanted, solutions);
            let mixed = spare.from(0, wanted.len());
            mixed.set_product(basis.columns(0..solutions.rows), solutions);
            for (i, &col) in wanted.iter().enumerate() {
                let (vector, imaginary) = (vectors.col(col), values.get(col).im);
                (0..n).for_each(|row| vector.set(origins[row], mixed.get(row, i) * scales[row]));
                make_unit(vector, !T::IS_COMPLEX && imaginary == 0.0);
                if !T::IS_COMPLEX && imaginary > 0.0 {
                    vectors.col(col + 1).update([vector], |_, [twin]| twin.conj());
                }
            }
        });
    }
    values.update([], |value, []| value * rescale * scale + C128::ZERO);
    true
}

/// Rotates the eigenvector of `value` in the 2 by 2 block at `k` onto the first axis, which makes the block triangular.
fn split_block(t: Matrix<C128>, basis: Matrix<C128>, k: usize, value: C128) {
    let candidates = [[value - t.get(k + 1, k + 1), t.get(k + 1, k)], [t.get(k, k + 1), value - t.get(k, k)]];
    let lengths = candidates.map(|[x, y]| x.norm().hypot(y.norm()));
    let better = usize::from(lengths[1] > lengths[0]);
    let [x, y] = candidates[better].map(|part| part / lengths[better]);
    let rotate = |matrix: Matrix<C128>, x: C128, y: C128| {
        for row in 0..matrix.rows {
            let (first, second) = (matrix.get(row, k), matrix.get(row, k + 1));
            matrix.set(row, k, first * x + second * y);
            matrix.set(row, k + 1, second * x.conj() - first * y.conj());
        }
    };
    rotate(t, x, y);
    rotate(t.transposed(), x.conj(), y.conj());
    rotate(basis, x, y);
}

/// Fills the zeros in `solutions` with the `wanted` eigenvectors of the triangle of `t` above `values`. A repeated
/// eigenvalue is moved by a rounding error.
fn back_substitute(t: Matrix<C128>, values: Vector<C128>, wanted: &[usize], solutions: Matrix<C128>) {
    for start in (0..solutions.rows).step_by(BLOCK).rev() {
        let end = solutions.rows.min(start + BLOCK);
        for (i, &col) in wanted.iter().enumerate() {
            let (x, value) = (solutions.col(i), values.get(col));
            let least_gap = (f64::EPSILON * value.size()).max(1e-120);
            for k in (start..end.min(col + 1)).rev() {
                let gap = values.get(k) - value;
                let gap = if gap.size() < least_gap { least_gap.into() } else { gap };
                x.set(k, if k == col { C128::ONE } else { x.get(k).over(gap) });
                let size = x.get(k).size();
                if size > 1e20 {
                    x.divide(size.into());
                }
                x.part(start..k).subtract(x.get(k), t.col(k).part(start..k));
            }
        }
        solutions.rows_in(0..start).add_product(-1.0, t.block(0..start, start..end), solutions.rows_in(start..end));
    }
}

/// Scales to length 1, with the largest element real.
fn make_unit(vector: Vector<C128>, is_real: bool) {
    let squares = (0..vector.len).map(|i| vector.get(i).norm_sqr()).enumerate();
    let (place, _) = squares.fold((0, 0.0), |best, next| if next.1 >= best.1 { next } else { best });
    vector.divide(vector.get(place));
    vector.set(place, C128::ONE);
    if is_real {
        vector.update([], |x, []| x.re.into());
    }
    vector.divide(vector.dot(vector).re.sqrt().into());
}

//! Eigenvalues and eigenvectors of a general matrix, from its Schur form.

use super::Workspace;
use super::householder::spare_columns;
use super::matrix::{Field, Matrix, Vector};
use super::schur::{balance, block_offsets, hessenberg, triangularise};
use crate::dtype::C128;

/// `vectors` may have no columns. Gives whether it succeeded.
pub fn eig<T: Field>(a: Matrix<T>, values: Vector<C128>, vectors: Matrix<C128>, space: &mut Workspace) -> bool {
    let n = a.rows;
    let (h, z) = (Matrix::zeros(&mut space.outer, n, n), Matrix::zeros(&mut space.square, vectors.cols, n));
    h.copy_from(a);
    let Some(scale) = h.normalise() else { return false };
    space.order.clear();
    space.order.extend(0..n);
    let (scales, _) = space.bands.zeroed(n);
    balance(h, &mut space.order, scales);
    // Balancing may have shrunk every entry.
    let Some(rescale) = h.normalise() else { return false };
    hessenberg(h, z, Matrix::zeros(&mut space.vectors, n, 1 + spare_columns(n)));
    if !triangularise(h, z) {
        return false;
    }
    let starts_block = |k: usize| k + 1 < n && h.get(k + 1, k) != T::zero();
    (0..n).for_each(|k| values.set(k, h.get(k, k).cast()));
    for k in (0..n).filter(|&k| starts_block(k)) {
        let (mut pair, corner) = (block_offsets(h, k), values.get(k + 1));
        pair.sort_by(|a, b| b.im.total_cmp(&a.im));
        (0..2).for_each(|i| values.set(k + i, corner + pair[i]));
    }
    if vectors.cols > 0 {
        let complex = Matrix::<C128>::zeros(&mut space.complex, n, 4 * n);
        let [t, basis, solutions, mixed] = std::array::from_fn(|i| complex.columns(i * n..(i + 1) * n));
        t.fill(|row, col| h.get(row, col).cast());
        basis.fill(|row, col| z.get(row, col).cast());
        (0..n).filter(|&k| starts_block(k)).for_each(|k| split_block(t, basis, k, values.get(k)));
        back_substitute(t, values, solutions);
        mixed.add_product(1.0, basis, solutions);
        for col in 0..n {
            let (vector, imaginary) = (vectors.col(col), values.get(col).im);
            (0..n).for_each(|row| vector.set(space.order[row], mixed.get(row, col) * scales[row]));
            make_unit(vector, !T::IS_COMPLEX && imaginary == 0.0);
            if !T::IS_COMPLEX && imaginary < 0.0 {
                vector.update([vectors.col(col - 1)], |_, [twin]| twin.conj());
            }
        }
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

/// The eigenvectors of the triangle of `t` above `values`. A repeated eigenvalue is moved by a rounding error.
fn back_substitute(t: Matrix<C128>, values: Vector<C128>, solutions: Matrix<C128>) {
    solutions.for_columns(
        t.rows.pow(3) / 2,
        #[inline(always)]
        |col| {
            let (x, value) = (solutions.col(col).part(0..col + 1), values.get(col));
            let least_gap = (f64::EPSILON * value.size()).max(1e-120);
            x.set(col, C128::ONE);
            for k in (0..=col).rev() {
                if k < col {
                    let gap = values.get(k) - value;
                    x.set(k, x.get(k).over(if gap.size() < least_gap { least_gap.into() } else { gap }));
                }
                let size = x.get(k).size();
                if size > 1e20 {
                    x.update([], |x, []| x / size);
                }
                x.part(0..k).subtract(x.get(k), t.col(k).part(0..k));
            }
        },
    );
}

/// Scales to length 1, with the largest element real.
fn make_unit(vector: Vector<C128>, is_real: bool) {
    let largest =
        (0..vector.len).map(|i| vector.get(i)).max_by(|a, b| a.norm().total_cmp(&b.norm())).unwrap_or(C128::ONE);
    vector.update([], |x, []| {
        if x == largest {
            C128::ONE
        } else if is_real {
            x.over(largest).re.into()
        } else {
            x.over(largest)
        }
    });
    let length = vector.dot(vector).re.sqrt();
    vector.update([], |x, []| x / length);
}

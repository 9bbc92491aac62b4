//! The singular value decomposition: reflectors make the matrix bidiagonal, and Golub and Kahan's steps diagonal.

use super::householder::{Apply, apply_reflectors, make_reflector, qr, reflect_columns, reflect_rows, spare_columns};
use super::matrix::{Field, Matrix, Vector};
use super::rotations::{Givens, Rotations};
use super::{Patience, Workspace};

/// Overwrites `a`, which is at least as tall as wide. `u` and `v` may have no columns. Gives whether it succeeded.
pub fn svd<T: Field>(a: Matrix<T>, u: Matrix<T>, values: Vector<f64>, v: Matrix<T>, space: &mut Workspace) -> bool {
    let Some(scale) = a.normalise() else { return false };
    let n = a.cols;
    u.set_identity();
    let converged = if 2 * a.rows < 3 * n {
        of_nearly_square(a, u, values, v, space)
    } else {
        // QR runs on matrix products, so it pays to leave the slower steps only a square.
        let mut memory = std::mem::take(&mut space.outer);
        let spare = Matrix::zeros(&mut memory, n, n + 1);
        let (r, taus) = (spare.columns(0..n), spare.col(n));
        qr(a, taus);
        r.fill(|row, col| if row <= col { a.get(row, col) } else { T::zero() });
        let converged = of_nearly_square(r, u.block(0..n, 0..n.min(u.cols)), values, v, space);
        apply_reflectors(a, taus, u, Apply::Product);
        space.outer = memory;
        converged
    };
    values.update([], |value, []| value * scale);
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
    let (spare, right) =
        (Matrix::zeros(&mut space.vectors, a.rows, 2 + spare_columns(n)), Matrix::zeros(&mut space.square, n, n));
    let (left_taus, right_taus) = (spare.col(0).part(0..n), spare.col(1).part(0..n - 1));
    let (diagonal, above) = space.bands.zeroed(n);
    for k in 0..n {
        let column = a.col(k).from(k);
        left_taus.set(k, make_reflector(column));
        diagonal[k] = column.get(0).re();
        if k + 1 < n {
            reflect_columns(a.from(k, k + 1), column, left_taus.get(k).conj());
            let row = right.col(k).from(k + 1);
            (0..row.len).for_each(|i| row.set(i, a.get(k, k + 1 + i).conj()));
            right_taus.set(k, make_reflector(row));
            above[k] = row.get(0).re();
            reflect_rows(a.from(k + 1, k + 1), row, right_taus.get(k), spare.from(k + 1, 2));
        }
    }
    space.left.reset(v.cols);
    space.right.reset(v.cols);
    if !diagonalise(diagonal, above, &mut space.left, &mut space.right) {
        return false;
    }
    space.order.clear();
    space.order.extend(0..n);
    space.order.sort_unstable_by(|&i, &j| diagonal[j].abs().total_cmp(&diagonal[i].abs()));
    (0..n).for_each(|i| values.set(i, diagonal[space.order[i]].abs()));
    if v.cols > 0 {
        space.left.write(u.block(0..n, 0..n), &space.order, |_| 1.0);
        space.right.write(v, &space.order, |i| 1f64.copysign(diagonal[i]));
        apply_reflectors(a, left_taus, u, Apply::Product);
        apply_reflectors(right.from(1, 0), right_taus, v.from(1, 0), Apply::Product);
    }
    true
}

fn diagonalise(d: &mut [f64], e: &mut [f64], left: &mut Rotations, right: &mut Rotations) -> bool {
    let mut patience = Patience::for_bands(d, e);
    let mut last = d.len() - 1;
    while last > 0 {
        let first = patience.split(d, e, last);
        if first == last {
            last -= 1;
            patience.renew();
            continue;
        }
        let vanishes = |i: &usize| {
            patience.is_negligible(d[*i].abs(), e[*i].abs() + if *i > first { e[*i - 1].abs() } else { 0.0 })
        };
        match (first..=last).rev().find(vanishes) {
            // A zero on the diagonal lets rotations clear its column, or its row, and so split the matrix.
            Some(zero) if zero == last => {
                let mut bulge = std::mem::take(&mut e[last - 1]);
                d[last] = 0.0;
                for k in (first..last).rev() {
                    let rotation;
                    (rotation, d[k]) = Givens::new(d[k], bulge);
                    if k > first {
                        (e[k - 1], bulge) = rotation.apply(e[k - 1], 0.0);
                    }
                    right.rotate(k, last, rotation);
                }
            }
            Some(zero) => {
                let mut bulge = std::mem::take(&mut e[zero]);
                d[zero] = 0.0;
                for k in zero + 1..=last {
                    let rotation;
                    (rotation, d[k]) = Givens::new(d[k], bulge);
                    (e[k], bulge) = rotation.apply(e[k], 0.0);
                    left.rotate(k, zero, rotation);
                }
            }
            None if patience.spend() => sweep(d, e, first, last, left, right),
            None => return false,
        }
    }
    true
}

/// One implicit QR step on `B^T B`, shifted by an eigenvalue of its last 2 by 2 block.
fn sweep(d: &mut [f64], e: &mut [f64], first: usize, last: usize, left: &mut Rotations, right: &mut Rotations) {
    let entries = [d[last], d[last - 1], e[last - 1], d[first], e[first]];
    let scale = entries.iter().fold(0.0, |scale, x| x.abs().max(scale));
    let [corner, before, coupling, head, next] = entries.map(|x| x / scale);
    let (gap, product) =
        (((before + corner) * (before - corner) + coupling * coupling) / 2.0, (corner * coupling).powi(2));
    let correction = if product == 0.0 { 0.0 } else { product / (gap + (gap * gap + product).sqrt().copysign(gap)) };
    let (mut x, mut bulge) = ((head + corner) * (head - corner) + correction, head * next);
    for k in first..last {
        let (rotation, length) = Givens::new(x, bulge);
        if k > first {
            e[k - 1] = length;
        }
        (x, e[k]) = rotation.apply(d[k], e[k]);
        (bulge, d[k + 1]) = rotation.apply(0.0, d[k + 1]);
        right.rotate(k, k + 1, rotation);

        let rotation;
        (rotation, d[k]) = Givens::new(x, bulge);
        (x, d[k + 1]) = rotation.apply(e[k], d[k + 1]);
        (bulge, e[k + 1]) = rotation.apply(0.0, e[k + 1]);
        left.rotate(k, k + 1, rotation);
    }
    e[last - 1] = x;
}

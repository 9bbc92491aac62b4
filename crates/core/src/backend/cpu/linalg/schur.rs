//! Brings a general matrix to block triangular form: balancing, Hessenberg reduction, and Francis's double-shift steps,
//! which keep a real matrix real.

use super::Patience;
use super::householder::{Apply, apply_reflectors, make_reflector, reflect_columns, reflect_rows};
use super::matrix::{Field, Matrix};
use crate::dtype::{C128, Element, complex_sqrt};
use crate::formula::simd::vectorised;

/// Reorders rows and columns alike to isolate the eigenvalues that zeros reveal, and scales the rest by powers of two
/// so that each row is about as large as its column. Records where each row came from, and its scale.
pub fn balance<T: Field>(a: Matrix<T>, origins: &mut [usize], scales: &mut [f64]) {
    let mut active = 0..a.rows;
    loop {
        let is_isolated = |a: Matrix<T>, i: usize| active.clone().all(|j| j == i || a.get(i, j) == T::zero());
        let (from, to) = if let Some(row) = active.clone().rev().find(|&i| is_isolated(a, i)) {
            active.end -= 1;
            (row, active.end)
        } else if let Some(col) = active.clone().find(|&i| is_isolated(a.transposed(), i)) {
            active.start += 1;
            (col, active.start - 1)
        } else {
            break;
        };
        a.swap_rows(from, to);
        a.transposed().swap_rows(from, to);
        origins.swap(from, to);
    }
    scales.fill(1.0);
    let mut improved = true;
    while std::mem::take(&mut improved) {
        for i in active.clone() {
            let [row, col] = [a, a.transposed()].map(|a| active.clone().map(|j| a.get(i, j).size()).sum::<f64>());
            let factor =
                if row > 0.0 && col > 0.0 { libm::scalbn(1.0, (libm::ilogb(row) - libm::ilogb(col)) / 2) } else { 1.0 };
            if col * factor + row / factor < 0.95 * (col + row) && (1e-100..1e100).contains(&(scales[i] * factor)) {
                (scales[i], improved) = (scales[i] * factor, true);
                for j in (0..a.rows).filter(|&j| j != i) {
                    a.set(i, j, a.get(i, j) * T::of(1.0 / factor));
                    a.set(j, i, a.get(j, i) * T::of(factor));
                }
            }
        }
    }
}

/// Zeros everything below the subdiagonal. `z`, which may have no rows, receives the transformation.
pub fn hessenberg<T: Field>(a: Matrix<T>, z: Matrix<T>, spare: Matrix<T>) {
    let n = a.rows;
    let taus = spare.col(0).part(0..n - 1);
    for k in 0..n - 1 {
        let v = a.col(k).from(k + 1);
        taus.set(k, make_reflector(v));
        reflect_columns(a.from(k + 1, k + 1), v, taus.get(k).conj());
        reflect_rows(a.from(0, k + 1), v, taus.get(k), spare.from(0, 1));
    }
    if z.rows > 0 {
        z.set_identity();
        apply_reflectors(a.from(1, 0), taus, z.from(1, 1), Apply::ToIdentity);
    }
    (0..n - 1).for_each(|col| a.col(col).from(col + 2).update([], |_, []| T::zero()));
}

/// The eigenvalues of the 2 by 2 block at `k`, less its last entry; the nearer comes second. Those of a real block
/// have imaginary parts that are zero, or exactly opposite.
pub fn block_offsets<T: Field>(h: Matrix<T>, k: usize) -> [C128; 2] {
    let at = |row: usize, col: usize| h.get(k + row, k + col).cast::<C128>();
    let half_gap = (at(0, 0) - at(1, 1)) / 2.0;
    let sizes = [at(0, 1).l1_norm(), at(1, 0).l1_norm()];
    let coupling = sizes[0].sqrt() * sizes[1].sqrt();
    if coupling == 0.0 {
        return [half_gap * 2.0, C128::ZERO];
    }
    let scale = half_gap.l1_norm() + coupling;
    let product = at(0, 1) / sizes[0] * (at(1, 0) / sizes[1]) * (coupling / scale).powi(2);
    let half_gap = half_gap / scale;
    let root = complex_sqrt(half_gap * half_gap + product);
    let far = if (half_gap.conj() * root).re < 0.0 { half_gap - root } else { half_gap + root };
    let is_conjugate_pair = half_gap.im == 0.0 && product.im == 0.0 && root.im != 0.0;
    [far * scale, if is_conjugate_pair { far.conj() } else { (-product).over(far) } * scale]
}

/// Leaves blocks of size 1 and 2 on the diagonal of the Hessenberg matrix `h`. Without rows in `z`, nothing else is
/// kept up to date. Gives whether it converged.
pub fn triangularise<T: Field>(h: Matrix<T>, z: Matrix<T>) -> bool {
    let norm = (0..h.cols).flat_map(|col| (0..h.rows).map(move |row| h.get(row, col).size())).fold(0.0, f64::max);
    let (mut patience, mut end) = (Patience::new(norm), h.rows);
    while end > 0 {
        let splits = |&k: &usize| {
            let (below, own, before) = (h.get(k, k - 1).size(), h.get(k, k), h.get(k - 1, k - 1));
            // Ahues and Tisseur's second test keeps the small eigenvalues of a graded matrix.
            patience.is_negligible(below, own.size() + before.size())
                && patience.is_negligible(below * h.get(k - 1, k).size().min(1e100), own.size() * (own - before).size())
                || patience.is_negligible(below, 0.0)
        };
        let first = (1..end).rev().find(splits).unwrap_or(0);
        if first > 0 {
            h.set(first, first - 1, T::zero());
        }
        if end - first <= 2 {
            end = first;
            patience.renew();
            continue;
        } else if !patience.spend() {
            return false;
        }
        let last = end - 1;
        let mut shift = h.get(last, last).cast::<C128>();
        shift += match patience.is_stuck() {
            true => C128::new(0.75, 0.66) * (h.get(last, last - 1).size() + h.get(last - 1, last - 2).size()),
            false => block_offsets(h, last - 1)[1],
        };
        vectorised(
            #[inline(always)]
            |_| sweep(h, z, first, end, shift),
        );
    }
    true
}

/// Two QR steps: with `shift` twice, or for a real matrix with it and its conjugate.
#[inline(always)]
fn sweep<T: Field>(h: Matrix<T>, z: Matrix<T>, first: usize, end: usize, shift: C128) {
    let (top, right) = if z.rows > 0 { (0, h.cols) } else { (first, end) };
    let (centre, apart) = (shift.cast::<T>(), T::of(if T::IS_COMPLEX { 0.0 } else { shift.im }));
    let at = |row: usize, col: usize| h.get(first + row, first + col);
    let scale = T::of((at(0, 0) - centre).size() + apart.size() + at(1, 0).size());
    let (head, below) = (at(0, 0) - centre, at(1, 0).over(scale));
    let mut memory = [
        head * head.over(scale) + apart * apart.over(scale) + at(0, 1) * below,
        below * (head + (at(1, 1) - centre)),
        below * at(2, 1),
    ];
    let bulge = Matrix::over(&mut memory, 3, 1, 3).col(0);
    for k in first..end - 1 {
        let is_last = k + 2 == end;
        if k > first {
            (0..3).for_each(|i| bulge.set(i, if k + i < end { h.get(k + i, k - 1) } else { T::zero() }));
        }
        let tau = make_reflector(bulge);
        if k > first {
            (k..end.min(k + 3)).for_each(|row| h.set(row, k - 1, if row == k { bulge.get(0) } else { T::zero() }));
        }
        let (v, rows) = ([T::one(), bulge.get(1), bulge.get(2)], top..end.min(k + 4));
        let (across, down) = (h.block(k..end, k..right), h.block(rows, k..end));
        if is_last {
            reflect([v[0], v[1]], tau, across, [down, z.from(0, k)]);
        } else {
            reflect(v, tau, across, [down, z.from(0, k)]);
        }
    }
}

/// Applies a short reflector's adjoint to the first rows of `across`, and itself to the first columns of `down`.
#[inline(always)]
fn reflect<T: Field, const N: usize>(v: [T; N], tau: T, across: Matrix<T>, down: [Matrix<T>; 2]) {
    for col in 0..across.cols {
        let part = across.col(col).part(0..N);
        let mut x = part.load::<N>();
        let factor = tau.conj() * (1..N).fold(x[0], |sum, i| sum + v[i].conj() * x[i]);
        (0..N).for_each(|i| x[i] = x[i] - factor * v[i]);
        part.store(x);
    }
    for matrix in down {
        let columns: [_; N] = std::array::from_fn(|col| matrix.col(col));
        for row in 0..matrix.rows {
            let factor = tau * (1..N).fold(columns[0].get(row), |sum, i| sum + columns[i].get(row) * v[i]);
            (0..N).for_each(|i| columns[i].set(row, columns[i].get(row) - factor * v[i].conj()));
        }
    }
}

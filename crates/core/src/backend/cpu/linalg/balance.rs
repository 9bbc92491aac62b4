//! Balancing, which makes the eigenvalues of a badly scaled matrix less sensitive.

use super::matrix::{Field, Matrix};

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

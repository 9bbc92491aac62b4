//! Brings a Hessenberg matrix to block triangular form by QR steps with pairs of shifts, which keep a real matrix real.
//! A large one takes many pairs at once, which come from aggressive early deflation (Braman, Byers and Mathias).

use super::Patience;
use super::bulge::{Shifts, sweep};
use super::deflation::deflate_early;
use super::matrix::{Field, Matrix};
use crate::dtype::{C128, complex_sqrt};

/// The smallest block that takes many shifts.
const MULTISHIFT: usize = 100;

/// The eigenvalues of the 2 by 2 block at `k`, less its last entry; the nearer comes second. Those of a real block
/// have imaginary parts that are zero, or exactly opposite.
fn block_offsets<T: Field>(h: Matrix<T>, k: usize) -> [C128; 2] {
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

/// The eigenvalues of the 2 by 2 block at `k`; the nearer to its last entry comes second.
pub fn block_values<T: Field>(h: Matrix<T>, k: usize) -> [C128; 2] {
    block_offsets(h, k).map(|offset| offset + h.get(k + 1, k + 1).cast::<C128>())
}

/// Leaves blocks of size 1 and 2 on the diagonal of the Hessenberg matrix `h`. Without rows in `z`, nothing else is
/// kept up to date. Gives whether it converged.
pub fn triangularise<T: Field>(h: Matrix<T>, z: Matrix<T>) -> bool {
    let (mut patience, mut end) = (Patience::new(h.largest_part()), h.rows);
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
        let (size, last) = (end - first, end - 1);
        let window = 8 + size / 18;
        if size >= MULTISHIFT
            && !patience.is_stuck()
            && let Some((deflated, shifts)) = deflate_early(h, z, first..end, window)
        {
            // After a good harvest, another window is likely to give more than a sweep would.
            if 100 * deflated < 35 * window {
                sweep(h, z, first..end - deflated, &shifts[..shifts.len().min(window * 33 / 100)]);
            }
            continue;
        }
        let shifts: Shifts = if patience.is_stuck() {
            let reach = h.get(last, last - 1).size() + h.get(last - 1, last - 2).size();
            let shift = h.get(last, last).cast::<C128>() + C128::new(0.75, 0.66) * reach;
            [shift, if T::IS_COMPLEX { shift } else { shift.conj() }]
        } else {
            let [far, near] = block_values(h, last - 1);
            [if T::IS_COMPLEX { far } else { near.conj() }, near]
        };
        sweep(h, z, first..end, &[shifts]);
    }
    true
}

//! Eigenvalues of a Hermitian matrix: reflectors make it tridiagonal, and implicit QR steps diagonal.

use super::householder::{Apply, apply_reflectors, make_reflector, streaming_work};
use super::matrix::{Field, Matrix, Vector};
use super::rotations::{Givens, Rotations};
use super::{Patience, Workspace};

/// Overwrites `a`, of which it reads the lower triangle. `vectors` may have no columns. Gives whether it succeeded.
pub fn eigh<T: Field>(a: Matrix<T>, values: Vector<f64>, vectors: Matrix<T>, space: &mut Workspace) -> bool {
    let n = a.rows;
    for col in 0..n {
        a.set(col, col, T::of(a.get(col, col).re()));
        (0..col).for_each(|row| a.set(row, col, a.get(col, row).conj()));
    }
    let Some(scale) = a.normalise() else { return false };
    let spare = Matrix::zeros(&mut space.vectors, n, 5);
    let (diagonal, beside) = space.bands.zeroed(n);
    tridiagonalise(a, diagonal, beside, spare);
    space.left.reset(vectors.cols);
    if !diagonalise(diagonal, beside, &mut space.left) {
        return false;
    }
    space.order.clear();
    space.order.extend(0..n);
    space.order.sort_unstable_by(|&i, &j| diagonal[i].total_cmp(&diagonal[j]));
    (0..n).for_each(|i| values.set(i, diagonal[space.order[i]] * scale));
    if vectors.cols > 0 {
        space.left.write(vectors, &space.order, |_| 1.0);
        apply_reflectors(a.from(1, 0), spare.col(0).part(0..n - 1), vectors.from(1, 0), Apply::Product);
    }
    true
}

/// Leaves the reflectors below the subdiagonal, and their factors in the first column of `spare`.
///
/// Each step's update `a -= v w^H + w v^H` is put off until the next step's product reads the column, so that the
/// matrix is traversed once for each. Keeping both triangles makes the columns independent.
fn tridiagonalise<T: Field>(a: Matrix<T>, diagonal: &mut [f64], beside: &mut [f64], spare: Matrix<T>) {
    let [taus, mut v, mut w, mut next_v, mut next_w] = std::array::from_fn(|col| spare.col(col));
    for k in 0..a.rows {
        catch_up(a, k, k, v, w);
        diagonal[k] = a.get(k, k).re();
        let below = a.col(k).from(k + 1);
        if below.len == 0 {
            break;
        }
        let tau = make_reflector(below);
        taus.set(k, tau);
        beside[k] = below.get(0).re();
        let (reflector, image, rest) = (next_v.from(k + 1), next_w.from(k + 1), a.from(k + 1, k + 1));
        reflector.update([below], |_, [x]| x);
        reflector.set(0, T::one());
        rest.for_columns(
            streaming_work(rest),
            #[inline(always)]
            |col| {
                catch_up(a, k + 1, k + 1 + col, v, w);
                image.set(col, tau * rest.col(col).dot(reflector));
            },
        );
        image.subtract(T::of(0.5) * tau * image.dot(reflector), reflector);
        (v, w, next_v, next_w) = (next_v, next_w, v, w);
    }
}

#[inline(always)]
fn catch_up<T: Field>(a: Matrix<T>, first_row: usize, col: usize, v: Vector<T>, w: Vector<T>) {
    let (own_v, own_w) = (v.get(col).conj(), w.get(col).conj());
    a.col(col).from(first_row).update([v.from(first_row), w.from(first_row)], |x, [v, w]| x - (v * own_w + w * own_v));
}

fn diagonalise(d: &mut [f64], e: &mut [f64], vectors: &mut Rotations) -> bool {
    let mut patience = Patience::for_bands(d, e);
    let mut last = d.len() - 1;
    while last > 0 {
        let first = patience.split(d, e, last);
        if first == last {
            last -= 1;
            patience.renew();
            continue;
        } else if !patience.spend() {
            return false;
        }
        // Wilkinson's shift: the eigenvalue of the last 2 by 2 block that is nearer to its last entry.
        let (gap, coupling) = ((d[last - 1] - d[last]) / 2.0, e[last - 1]);
        let shift = d[last] - coupling * (coupling / (gap + Givens::new(gap, coupling).1.copysign(gap)));
        let (mut x, mut bulge) = (d[first] - shift, e[first]);
        for k in first..last {
            let (rotation, length) = Givens::new(x, bulge);
            if k > first {
                e[k - 1] = length;
            }
            let (Givens { cos, sin }, difference) = (rotation, d[k + 1] - d[k]);
            let mixed = sin * difference + 2.0 * cos * e[k];
            (d[k], d[k + 1], e[k]) = (d[k] + sin * mixed, d[k + 1] - sin * mixed, cos * mixed - e[k]);
            x = e[k];
            if k + 1 < last {
                (bulge, e[k + 1]) = (sin * e[k + 1], cos * e[k + 1]);
            }
            vectors.rotate(k, k + 1, rotation);
        }
    }
    true
}

//! Reductions by reflectors to tridiagonal, bidiagonal and Hessenberg form, of finite matrices of a moderate scale.

use super::super::scratch::Memory;
use super::deferred::Deferred;
use super::householder::{Apply, apply_reflectors, make_reflector, reflect_columns, reflect_rows};
use super::matrix::{Field, Matrix, Vector};

/// Up to this many columns, each reflector is simply applied: to both sides of a square, or to one side.
const SMALL_SQUARE: usize = 18;
const SMALL: usize = 40;

/// Writes a reflector that starts at `start` in full, with its zeros and its 1.
fn spell_out<T: Field>(out: Vector<T>, start: usize, packed: Vector<T>) {
    out.part(0..start).clear();
    out.part(start..start + packed.len).copy_from(packed);
    out.set(start, T::one());
}

fn small_hessenberg<T: Field>(a: Matrix<T>, taus: Vector<T>, is_hermitian: bool, memory: &mut Memory) {
    let spare = Matrix::zeros(memory, a.rows, 2);
    for k in 0..taus.len {
        let v = a.col(k).from(k + 1);
        taus.set(k, make_reflector(v));
        reflect_columns(a.from(k + 1, k + 1), v, taus.get(k).conj());
        reflect_rows(a.from(if is_hermitian { k + 1 } else { 0 }, k + 1), v, taus.get(k), spare);
    }
}

/// Reads the lower triangle and whole blocks of `ALIGN` on the diagonal. Leaves the reflectors below the subdiagonal.
pub fn tridiagonal<T: Field>(a: Matrix<T>, taus: Vector<T>, memory: &mut Memory) {
    let n = a.rows;
    if n <= SMALL_SQUARE {
        a.make_hermitian();
        return small_hessenberg(a, taus, true, memory);
    }
    let (mut rest, [v, w, other_half, _]) = Deferred::new(a, true, memory);
    for k in 0..n - 1 {
        rest.read_column(k, k, a.col(k).from(k));
        let tau = make_reflector(a.col(k).from(k + 1));
        taus.set(k, tau);
        if tau == T::zero() {
            continue;
        }
        spell_out(v, k + 1, a.col(k).from(k + 1));
        rest.shrink(k + 1, k + 1);
        rest.multiply(v, w, other_half);
        w.part(0..k + 1).clear();
        let (own_v, own_w) = (v.from(k + 1), w.from(k + 1));
        own_w.update([other_half.from(k + 1)], |x, [y]| tau * (x + y));
        own_w.subtract(T::of(0.5) * tau * own_w.dot(own_v), own_v);
        rest.subtract_outer(v, w);
        rest.subtract_outer(w, v);
    }
    rest.read_column(n - 1, n - 1, a.col(n - 1).from(n - 1));
}

/// Zeros everything below the subdiagonal. `z`, which may have no rows, receives the transformation.
pub fn hessenberg<T: Field>(a: Matrix<T>, z: Matrix<T>, taus: Vector<T>, memory: &mut Memory) {
    let n = a.rows;
    if n <= SMALL_SQUARE {
        small_hessenberg(a, taus, false, memory);
    } else {
        let (mut rest, [v, image, adjoint_image, _]) = Deferred::new(a, false, memory);
        for k in 0..n - 1 {
            rest.read_column(k, 0, a.col(k));
            let tau = make_reflector(a.col(k).from(k + 1));
            taus.set(k, tau);
            if tau == T::zero() {
                continue;
            }
            spell_out(v, k + 1, a.col(k).from(k + 1));
            rest.shrink(0, k + 1);
            rest.multiply(v, image, adjoint_image);
            image.scale(tau);
            image.subtract(tau.conj() * v.dot(image), v);
            adjoint_image.part(0..k + 1).clear();
            adjoint_image.scale(tau);
            rest.subtract_outer(image, v);
            rest.subtract_outer(v, adjoint_image);
        }
        rest.read_column(n - 1, 0, a.col(n - 1));
    }
    if z.rows > 0 {
        z.set_identity();
        apply_reflectors(a.from(1, 0), taus, z.from(1, 1), Apply::ToIdentity);
    }
    a.from(1, 0).clear_lower();
}

/// Leaves the left reflectors below the diagonal of `a`, and the right ones below the subdiagonal of `right`. Those two
/// diagonals are the result's.
pub fn bidiagonal<T: Field>(
    a: Matrix<T>,
    right: Matrix<T>,
    [left_taus, right_taus]: [Vector<T>; 2],
    memory: &mut Memory,
) {
    let n = a.cols;
    if n <= SMALL {
        let spare = Matrix::zeros(memory, a.rows, 2);
        for k in 0..n {
            let (column, row) = (a.col(k).from(k), right.col(k).from(k + 1));
            left_taus.set(k, make_reflector(column));
            if k + 1 < n {
                reflect_columns(a.from(k, k + 1), column, left_taus.get(k).conj());
                (0..row.len).for_each(|i| row.set(i, a.get(k, k + 1 + i).conj()));
                right_taus.set(k, make_reflector(row));
                reflect_rows(a.from(k + 1, k + 1), row, right_taus.get(k), spare);
            }
        }
        return;
    }
    let (mut rest, [v, change, u, image]) = Deferred::new(a, false, memory);
    for k in 0..n {
        let (column, row) = (a.col(k).from(k), right.col(k).from(k + 1));
        rest.read_column(k, k, column);
        left_taus.set(k, make_reflector(column));
        if k + 1 == n {
            break;
        }
        spell_out(v, k, column);
        rest.shrink(k, k + 1);
        rest.reflect_and_multiply(k, v, left_taus.get(k), [change, u, image]);
        row.copy_from(u.part(k + 1..n));
        let (head, tau) = (row.get(0), make_reflector(row));
        right_taus.set(k, tau);
        spell_out(u, k + 1, row);
        // The reflector's tail is a multiple of the row's, whose image is known unless it may have underflowed.
        let (below, stored) = (image.from(k + 1), rest.stored.from(k + 1, k + 1));
        if tau == T::zero() {
            below.clear();
        } else if row.get(0).size() > 1e-100 {
            let factor = T::one().over(head - row.get(0));
            below.update([stored.col(0)], |x, [first]| first + x * factor);
        } else {
            below.clear();
            below.add_image(1.0, stored.columns(0..row.len), u.part(k + 1..n).column());
        }
        rest.correct(image, u, false);
        below.subtract(change.from(k + 1).dot(u.from(k + 1)), v.from(k + 1));
        below.scale(tau);
        image.part(0..k + 1).clear();
        rest.subtract_outer(v, change);
        rest.subtract_outer(image, u);
    }
}

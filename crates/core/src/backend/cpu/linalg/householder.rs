//! Householder reflectors `1 - tau v v^H`, stored as LAPACK stores them: the first element of `v` is an implied 1.

use super::super::scratch::Memory;
use super::matrix::{Field, Matrix, Vector};
use crate::formula::simd::vectorised;
use crate::parallel;

/// Reflectors that act together through matrix products, and the fewest worth that.
const BLOCK: usize = 32;
const FEW: usize = 8;

/// Finds the reflector whose adjoint takes `x` to a real multiple of the first axis. That multiple replaces the first
/// element, and the rest of `v` the others. Gives `tau`.
#[inline(always)]
pub fn make_reflector<T: Field>(x: Vector<T>) -> T {
    let safe = if size_of::<T::Part>() == size_of::<f32>() { 1e-24..1e36 } else { 1e-270..1e300 };
    let tail = x.from(1);
    let (mut tail_squared, mut scale) = (tail.dot(tail).re(), 1.0);
    if !safe.contains(&(tail_squared + (x.get(0).conj() * x.get(0)).re())) {
        scale = rescale(x);
        tail_squared = tail.dot(tail).re();
    }
    let first = x.get(0);
    if tail_squared == 0.0 && first == T::of(first.re()) {
        x.set(0, first * T::of(scale));
        return T::zero();
    }
    let length = -(tail_squared + (first.conj() * first).re()).sqrt().copysign(first.re());
    let factor = T::one().over(first - T::of(length));
    tail.update([], |x, []| x * factor);
    x.set(0, T::of(length * scale));
    (T::of(length) - first).over(T::of(length))
}

/// Divides by the power of two nearest below the largest element, and gives it.
#[cold]
fn rescale<T: Field>(x: Vector<T>) -> f64 {
    let largest =
        (0..x.len).map(|i| x.get(i).cast::<crate::C128>()).fold(0.0, |top, z| z.re.abs().max(z.im.abs()).max(top));
    let scale = if largest > 0.0 && largest.is_finite() { libm::scalbn(1.0, libm::ilogb(largest)) } else { 1.0 };
    x.update([], |x, []| x.over(T::of(scale)));
    scale
}

/// The work of reading and updating each element.
pub fn streaming_work<T>(matrix: Matrix<T>) -> usize {
    3 * matrix.rows * matrix.cols
}

/// Multiplies `c` by a reflector from the left.
pub fn reflect_columns<T: Field>(c: Matrix<T>, v: Vector<T>, tau: T) {
    if tau == T::zero() {
        return;
    }
    c.for_columns(
        streaming_work(c),
        #[inline(always)]
        |col| {
            let (column, tail) = (c.col(col), v.from(1));
            let factor = tau * (column.get(0) + tail.dot(column.from(1)));
            column.set(0, column.get(0) - factor);
            column.from(1).subtract(factor, tail);
        },
    );
}

/// Multiplies `c` by a reflector from the right. `spare` is as tall, with a column for each thread that may help.
///
/// Threads take columns, as they do from the left, so that each keeps its part of the matrix in its own cache.
pub fn reflect_rows<T: Field>(c: Matrix<T>, v: Vector<T>, tau: T, spare: Matrix<T>) {
    if tau == T::zero() {
        return;
    }
    let work = streaming_work(c);
    let pieces = (work / parallel::PARALLEL_WORK * 2).clamp(1, spare.cols);
    let weight = |col: usize| if col == 0 { T::one() } else { v.get(col) };
    parallel::run(pieces, work, &|piece| {
        let image = spare.col(piece);
        vectorised(
            #[inline(always)]
            |_| {
                image.update([], |_, []| T::zero());
                let (mut col, end) = (piece * c.cols / pieces, (piece + 1) * c.cols / pieces);
                while col + 4 <= end {
                    let weights = [weight(col), weight(col + 1), weight(col + 2), weight(col + 3)];
                    image.update([c.col(col), c.col(col + 1), c.col(col + 2), c.col(col + 3)], |sum, x| {
                        sum + ((x[0] * weights[0] + x[1] * weights[1]) + (x[2] * weights[2] + x[3] * weights[3]))
                    });
                    col += 4;
                }
                for col in col..end {
                    image.subtract(-weight(col), c.col(col));
                }
            },
        )
    });
    let image = spare.col(0);
    (1..pieces).for_each(|piece| image.update([spare.col(piece)], |sum, [part]| sum + part));
    c.for_columns(
        work,
        #[inline(always)]
        |col| c.col(col).subtract(tau * weight(col).conj(), image),
    );
}

/// How many columns of `spare` [`reflect_rows`] can use for a matrix with this many.
pub fn spare_columns(cols: usize) -> usize {
    parallel::num_threads().min(cols.div_ceil(32))
}

/// How to apply a sequence of reflectors.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Apply {
    Product,
    Adjoint,
    /// The product, to leading columns of the identity, whose zeros are skipped.
    ToIdentity,
}

/// Multiplies `c` from the left by the reflectors in the columns of `v`, which start on its diagonal.
pub fn apply_reflectors<T: Field>(v: Matrix<T>, taus: Vector<T>, c: Matrix<T>, how: Apply) {
    let width = if taus.len < FEW || c.cols < FEW || c.rows <= BLOCK { 1 } else { BLOCK };
    let (blocks, mut memory) = (taus.len.div_ceil(width), Default::default());
    for block in 0..blocks {
        let start = width * if how == Apply::Adjoint { block } else { blocks - 1 - block };
        let c = c.from(start, if how == Apply::ToIdentity { start } else { 0 });
        if width == 1 {
            let tau = if how == Apply::Adjoint { taus.get(start).conj() } else { taus.get(start) };
            reflect_columns(c, v.col(start).from(start), tau);
        } else {
            let cols = start..taus.len.min(start + width);
            apply_block(v.block(start..v.rows, cols.clone()), taus.part(cols), c, how == Apply::Adjoint, &mut memory);
        }
    }
}

/// Writes the product of the reflectors as `1 - v t v^H`, with `t` upper triangular.
fn apply_block<T: Field>(packed: Matrix<T>, taus: Vector<T>, c: Matrix<T>, adjoint: bool, memory: &mut [Memory; 3]) {
    let ([for_v, for_small, for_images], k) = (memory, taus.len);
    let v = Matrix::zeros(for_v, packed.rows, k);
    for col in 0..k {
        v.set(col, col, T::one());
        v.col(col).from(col + 1).update([packed.col(col).from(col + 1)], |_, [x]| x);
    }
    let small = Matrix::zeros(for_small, k, 2 * k);
    let (gram, t) = (small.columns(0..k), small.columns(k..2 * k));
    gram.add_product(1.0, v.adjoint(), v);
    for col in 0..k {
        t.set(col, col, taus.get(col));
        for earlier in 0..col {
            let factor = taus.get(col) * gram.get(earlier, col);
            t.col(col).part(0..earlier + 1).subtract(factor, t.col(earlier).part(0..earlier + 1));
        }
    }
    let images = Matrix::zeros(for_images, k, 2 * c.cols);
    let (projected, weighted) = (images.columns(0..c.cols), images.columns(c.cols..2 * c.cols));
    projected.add_product(1.0, v.adjoint(), c);
    weighted.add_product(1.0, if adjoint { t.adjoint() } else { t }, projected);
    c.add_product(-1.0, v, weighted);
}

/// Leaves R in the upper triangle, and the reflectors of Q below it.
pub fn qr<T: Field>(a: Matrix<T>, taus: Vector<T>) {
    let width = match taus.len {
        count if count <= FEW || a.rows <= BLOCK => 1,
        count if count <= BLOCK => FEW,
        _ => BLOCK,
    };
    for start in (0..taus.len).step_by(width) {
        let end = taus.len.min(start + width);
        let (panel, taus) = (a.block(start..a.rows, start..end), taus.part(start..end));
        match width {
            1 => taus.set(0, make_reflector(panel.col(0))),
            _ => qr(panel, taus),
        }
        apply_reflectors(panel, taus, a.from(start, end), Apply::Adjoint);
    }
}

//! Householder reflectors `1 - tau v v^H`, stored as LAPACK stores them: the first element of `v` is an implied 1.

use super::super::scratch::Memory;
use super::matrix::{Field, Matrix, Vector};
use super::sharing::{even_part, piece_count, product_work, share, share_columns};
use crate::parallel::PARALLEL_WORK;

/// Reflectors that act together through matrix products, and the fewest worth that.
const BLOCK: usize = 32;
const FEW: usize = 8;
/// Up to this many bytes, a matrix takes its reflectors one at a time; a panel of one block does up to four times as many.
const UNBLOCKED_BYTES: usize = 32 << 10;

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
    tail.scale(factor);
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

/// Multiplies `c` by a reflector from the left.
#[inline]
pub fn reflect_columns<T: Field>(c: Matrix<T>, v: Vector<T>, tau: T) {
    if tau != T::zero() {
        match product_work::<T>(c.rows, c.cols, 4) {
            ..PARALLEL_WORK => c.reflect(v.from(1), tau),
            work => share_columns(c.cols, work, &|cols| c.columns(cols).reflect(v.from(1), tau)),
        }
    }
}

/// Multiplies a small `c` by a reflector from the right. `spare` has two columns, as long as either side of `c`.
#[inline]
pub fn reflect_rows<T: Field>(c: Matrix<T>, v: Vector<T>, tau: T, spare: Matrix<T>) {
    if c.rows > FEW / 2 && tau != T::zero() {
        let (image, weights) = (spare.col(0).part(0..c.rows), spare.col(1).part(0..v.len));
        image.copy_from(c.col(0));
        image.add_image(1.0, c.from(0, 1), v.from(1).column());
        weights.update([v], |_, [x]| tau * x.conj());
        weights.set(0, tau);
        return c.subtract_outer(image, weights.column().transposed());
    }
    for row in 0..if tau == T::zero() { 0 } else { c.rows } {
        let factor = tau * (1..v.len).fold(c.get(row, 0), |sum, col| sum + c.get(row, col) * v.get(col));
        c.set(row, 0, c.get(row, 0) - factor);
        (1..v.len).for_each(|col| c.set(row, col, c.get(row, col) - factor * v.get(col).conj()));
    }
}

/// How to apply a sequence of reflectors.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Apply {
    Product,
    Adjoint,
    /// The product, to leading columns of the identity, whose zeros are skipped.
    ToIdentity,
}

/// Multiplies `c` from the left by the reflectors in the columns of `v`, which start on its diagonal. Meanwhile it
/// borrows the places on and just above that diagonal.
pub fn apply_reflectors<T: Field>(v: Matrix<T>, taus: Vector<T>, c: Matrix<T>, how: Apply) {
    let is_small = c.rows * c.cols * size_of::<T>() <= UNBLOCKED_BYTES / 2;
    if taus.len >= FEW && c.cols >= FEW && !is_small {
        return apply_blocks(v, taus, c, how);
    }
    for step in 0..if c.cols == 0 { 0 } else { taus.len } {
        let k = if how == Apply::Adjoint { step } else { taus.len - 1 - step };
        let tau = if how == Apply::Adjoint { taus.get(k).conj() } else { taus.get(k) };
        reflect_columns(c.from(k, if how == Apply::ToIdentity { k } else { 0 }), v.col(k).from(k), tau);
    }
}

/// Writes the product of each block of reflectors as `1 - v t v^H`, with `t` upper triangular. Then each thread takes
/// its own columns of `c` through all the blocks.
fn apply_blocks<T: Field>(v: Matrix<T>, taus: Vector<T>, c: Matrix<T>, how: Apply) {
    let (count, mut memory) = (taus.len, Memory::default());
    let width = count.min(if count.min(c.cols) >= 16 * BLOCK { 2 * BLOCK } else { BLOCK });
    let (spare, blocks) = (Matrix::zeros(&mut memory, width, 3 * count), count.div_ceil(width));
    let block = |index: usize| {
        let (start, end) = (index * width, count.min((index + 1) * width));
        let squares = [0, 1, 2].map(|i| spare.block(0..end - start, i * count + start..i * count + end));
        (start, v.block(start..v.rows, start..end), squares)
    };
    share(blocks, product_work::<T>(v.rows, count, width), &|index| {
        let (start, v, [borrowed, gram, t]) = block(index);
        for col in 0..v.cols {
            borrowed.col(col).part(0..col + 1).copy_from(v.col(col).part(0..col + 1));
            v.col(col).part(0..col).clear();
            v.set(col, col, T::one());
        }
        gram.set_product(v.adjoint(), v);
        for col in 0..v.cols {
            t.col(col).add_image(-1.0, t.columns(0..col), gram.block(0..col, col..col + 1));
            t.set(col, col, T::one());
            t.col(col).scale(taus.get(start + col));
        }
    });
    let work = product_work::<T>(c.rows, c.cols, 2 * count);
    let pieces = match piece_count(c.cols, work) {
        // The later columns of the identity take the most work.
        pieces @ 2.. if how == Apply::ToIdentity && blocks > 1 => 2 * pieces,
        pieces => pieces,
    };
    share(pieces, work, &|piece| {
        let (own, mut memory) = (even_part(c.cols, pieces, piece), Memory::default());
        let images = Matrix::zeros(&mut memory, width, 2 * own.len());
        for step in 0..blocks {
            let (start, v, [.., t]) = block(if how == Apply::Adjoint { step } else { blocks - 1 - step });
            let first = if how == Apply::ToIdentity { start.clamp(own.start, own.end) } else { own.start };
            let c = c.block(start..c.rows, first..own.end);
            let [projected, weighted] = [0, 1].map(|i| images.block(0..v.cols, i * c.cols..(i + 1) * c.cols));
            projected.set_product(v.adjoint(), c);
            weighted.set_product(if how == Apply::Adjoint { t.adjoint() } else { t }, projected);
            c.add_product(-1.0, v, weighted);
        }
    });
    for (_, v, [borrowed, ..]) in (0..blocks).map(block) {
        (0..v.cols).for_each(|col| v.col(col).part(0..col + 1).copy_from(borrowed.col(col).part(0..col + 1)));
    }
}

/// Leaves R in the upper triangle, and the reflectors of Q below it. Columns beyond those of `taus` are multiplied by
/// the adjoint of Q.
pub fn qr<T: Field>(a: Matrix<T>, taus: Vector<T>) {
    let most_bytes = if a.cols <= BLOCK { 4 * UNBLOCKED_BYTES } else { UNBLOCKED_BYTES };
    if taus.len <= FEW || a.rows * a.cols * size_of::<T>() <= most_bytes {
        for k in 0..taus.len {
            taus.set(k, make_reflector(a.col(k).from(k)));
            reflect_columns(a.from(k, k + 1), a.col(k).from(k), taus.get(k).conj());
        }
        return;
    }
    let width = if taus.len <= BLOCK { (taus.len / 2).next_multiple_of(FEW) } else { BLOCK };
    for start in (0..taus.len).step_by(width) {
        let end = taus.len.min(start + width);
        let (panel, taus) = (a.block(start..a.rows, start..end), taus.part(start..end));
        qr(panel, taus);
        apply_reflectors(panel, taus, a.from(start, end), Apply::Adjoint);
    }
}

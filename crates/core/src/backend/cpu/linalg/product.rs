//! Matrix products of views. No element of a result may belong to a factor.

use super::super::gemm::{self, Shape, multiply_in_place};
use super::super::scratch::{Memory, Scratch};
use super::matrix::{Field, Matrix, pitch};
use super::sharing::{half, piece_count, product_work, share, triangle_part};
use crate::dtype::Element;

/// Products of up to this many terms run on their operands where they lie.
const IN_PLACE: usize = 1 << 16;
/// The rows and the columns of a complex factor that are spelled out in real numbers at a time.
const EXPANDED: [usize; 2] = [64, 128];
/// A longer complex sum is halved, so that it does not drift.
const LONGEST_SUM: usize = 8192;
/// A triangle of up to this side is multiplied as a square.
const SMALL_TRIANGLE: usize = 32;

impl<T: Field> Matrix<'_, T> {
    /// `self += sign * a @ b`.
    pub fn add_product(self, sign: f64, a: Matrix<T>, b: Matrix<T>) {
        multiply(self, sign, true, a, b)
    }

    pub fn set_product(self, a: Matrix<T>, b: Matrix<T>) {
        multiply(self, 1.0, false, a, b)
    }

    /// [`Matrix::add_product`] for the lower triangle, and for whole blocks of 8 along the diagonal. It may or may not
    /// change any other element.
    pub fn add_lower_product(self, sign: f64, a: Matrix<T>, b: Matrix<T>) {
        let (n, work) = (self.rows, product_work::<T>(self.rows, self.rows, a.cols) / 2);
        let pieces = piece_count(n, work);
        share(pieces, work, &|piece| {
            let cols = triangle_part(n, pieces, piece);
            trapezium(self.block(cols.start..n, cols.clone()), sign, a.from(cols.start, 0), b.columns(cols));
        });
    }
}

/// Adds to the part of `c` that is not above its diagonal.
fn trapezium<T: Field>(c: Matrix<T>, sign: f64, a: Matrix<T>, b: Matrix<T>) {
    let n = c.cols;
    if n <= SMALL_TRIANGLE {
        c.add_product(sign, a, b);
    } else if c.rows > n {
        trapezium(c.rows_in(0..n), sign, a.rows_in(0..n), b);
        c.from(n, 0).add_product(sign, a.from(n, 0), b);
    } else {
        let cut = half(n);
        trapezium(c.columns(0..cut), sign, a, b.columns(0..cut));
        trapezium(c.from(cut, cut), sign, a.from(cut, 0), b.from(0, cut));
    }
}

fn multiply<T: Field>(c: Matrix<T>, sign: f64, accumulate: bool, a: Matrix<T>, b: Matrix<T>) {
    assert!([a.rows, b.rows, b.cols] == [c.rows, a.cols, c.cols] && !c.is_conjugated());
    let (c, a, b) = if c.has_columns() { (c, a, b) } else { (c.transposed(), b.transposed(), a.transposed()) };
    assert!(c.has_columns());
    if c.rows == 0 || c.cols == 0 {
        return;
    }
    if !accumulate && (a.cols == 0 || c.cols == 1) {
        (0..c.cols).for_each(|col| c.col(col).clear());
    }
    if a.cols == 0 {
    } else if c.cols == 1 && a.has_columns() && !a.is_conjugated() && (T::IS_COMPLEX || a.rows * a.cols <= IN_PLACE) {
        c.col(0).add_image(sign, a, b)
    } else if T::IS_COMPLEX {
        complex(c, sign, accumulate, a, b)
    } else {
        real(c, sign, accumulate, a, b)
    }
}

/// The product of the parts, where those of a complex element are two rows. The columns of `c` are contiguous, and
/// so are those of complex factors, of which `a` has a column for each row of parts in `b`.
fn real<T: Field>(c: Matrix<T>, sign: f64, accumulate: bool, a: Matrix<T>, b: Matrix<T>) {
    assert!(a.cols == b.rows * T::PARTS && (!T::IS_COMPLEX || a.has_columns() && b.has_columns()));
    // The kernels want contiguous rows, so they get the transposes.
    let shape = Shape { m: c.cols, n: c.rows * T::PARTS, k: a.cols };
    let of_parts = |matrix: Matrix<T>| gemm::Matrix::<T::Part> {
        ptr: matrix.at(0, 0).cast(),
        row_stride: matrix.strides()[1].wrapping_mul(T::PARTS as isize),
        col_stride: if matrix.has_columns() { 1 } else { matrix.strides()[0] },
    };
    let operands = [of_parts(c), of_parts(b), of_parts(a)];
    // SAFETY: the views are valid for this shape, which is not empty, and the level is one that was detected.
    unsafe {
        if a.has_columns() && (shape.m * shape.n).saturating_mul(shape.k) <= IN_PLACE && shape.k <= 512 {
            with_vector!(T::Part, multiply_in_place(shape, sign.cast(), accumulate, operands))
        } else {
            gemm::gemm(shape, 1, sign.cast(), accumulate, &|_| operands)
        }
    }
}

/// Each column of `a` is followed by i times itself, which makes a real product of it and the parts of `b`.
fn complex<T: Field>(c: Matrix<T>, sign: f64, accumulate: bool, a: Matrix<T>, b: Matrix<T>) {
    let (depth, mut memory) = (a.cols, Memory::default());
    if depth > LONGEST_SUM {
        let (cut, rest) = (half(depth), Matrix::zeros(&mut memory, c.rows, c.cols));
        complex(c, sign, accumulate, a.columns(0..cut), b.rows_in(0..cut));
        complex(rest, sign, false, a.from(0, cut), b.from(cut, 0));
        return (0..c.cols).for_each(|col| c.col(col).update([rest.col(col)], |sum, [part]| sum + part));
    }
    let (conjugates_a, unit) = (a.is_conjugated(), if b.is_conjugated() { -1.0 } else { 1.0 });
    let (a, b) = (a.as_stored(), if b.has_columns() { b.as_stored() } else { b.as_stored().copy_in(&mut memory) });
    share(c.rows.div_ceil(EXPANDED[0]), product_work::<T>(c.rows, c.cols, depth), &|piece| {
        let rows = piece * EXPANDED[0]..c.rows.min((piece + 1) * EXPANDED[0]);
        let (pitch, cols) = (pitch(rows.len()), 2 * depth.min(EXPANDED[1]));
        let mut scratch = Scratch::new(pitch * cols * size_of::<T>());
        // SAFETY: the scratch has room for these columns, and each is written before its values count.
        let spare = unsafe { Matrix::<T>::from_raw(scratch.ptr(), [rows.len(), cols], [1, pitch as isize]) };
        for start in (0..depth).step_by(EXPANDED[1]) {
            let steps = start..depth.min(start + EXPANDED[1]);
            let expanded = spare.columns(0..2 * steps.len());
            expanded.even_columns().copy_from(a.block(rows.clone(), steps.clone()));
            expanded.interleave_turned(conjugates_a, unit);
            real(c.rows_in(rows.clone()), sign, accumulate || start > 0, expanded, b.rows_in(steps));
        }
    });
}

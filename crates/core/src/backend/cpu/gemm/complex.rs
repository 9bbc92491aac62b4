//! A complex product as one real product, which reads the parts of the larger factor as they lie.

use std::ops::Range;

use num_complex::Complex;

use super::tiny::Term;
use super::{GemmElement, Matrix, Product, Shape, Update, blocked, blocks, deep, gemm, multiply_in_place};
use crate::backend::cpu::scratch::Scratch;
use crate::parallel;

/// Against fewer columns than this, copying a factor costs about as much as multiplying it.
const FEW: usize = 32;
/// The rows that are copied side by side, so that a transposed source's cache lines are used whole.
const BAND_ROWS: usize = 8;
/// A product of up to so many terms is done before the general kernel has made its plan.
const FEW_TERMS: usize = 4096;

type Operands<T> = [Matrix<Complex<T>>; 3];

/// [`gemm`] for complex numbers. The shape is not empty.
///
/// # Safety
/// As for [`gemm`].
pub unsafe fn multiply<T: GemmElement + PartialEq>(
    shape: Shape,
    batches: usize,
    alpha: Complex<T>,
    accumulate: bool,
    operands: &(dyn Fn(usize) -> Operands<T> + Sync),
) {
    let Shape { m, n, k } = shape;
    let is_transposed = m < n.min(FEW) && m <= k;
    let shape = if is_transposed { Shape { m: n, n: m, k } } else { shape };
    let multiply = |batches: Range<usize>| {
        let mut stages = Stages::default();
        for [c, a, b] in batches.map(operands) {
            let operands @ [_, a, _] = if is_transposed { [c, b, a].map(Matrix::transposed) } else { [c, a, b] };
            let has_dense_columns = shape.m == 1 || a.row_stride.unsigned_abs() < a.col_stride.unsigned_abs();
            // SAFETY: the caller's promise.
            unsafe {
                if (m * n).saturating_mul(k) <= FEW_TERMS {
                    in_place(shape, alpha, accumulate, operands, &mut stages)
                } else if shape.n < FEW && 2 * shape.n <= k && has_dense_columns {
                    by_parts(shape, alpha, accumulate, operands, &mut stages)
                } else {
                    by_blocks(shape, alpha, accumulate, operands, &mut stages)
                }
            }
        }
    };
    // Only the outermost region gets threads, so a few products leave them to the kernels.
    if batches < 2 * parallel::num_threads() {
        multiply(0..batches)
    } else {
        parallel::for_ranges(batches, (2 * batches * m * n).saturating_mul(k + 8), &multiply)
    }
}

/// Memory for stand-ins of `c`, `a` and `b`, each of which has one size throughout a batch.
type Stages = [Option<Scratch>; 3];

fn room<T: Copy>(stage: &mut Option<Scratch>, rows: usize, cols: usize) -> Matrix<T> {
    Matrix::row_major(
        stage.get_or_insert_with(|| Scratch::new((rows * cols).saturating_mul(size_of::<T>()))).ptr(),
        cols,
    )
}

/// Calls `visit` for each row and column, on several threads if there are many.
#[inline(always)]
fn for_elements(rows: usize, cols: usize, is_along_rows: bool, visit: impl Fn(usize, usize) + Sync + Copy) {
    parallel::for_ranges(rows.div_ceil(BAND_ROWS), 4 * rows * cols, &|bands| {
        // A private copy, or its fields would be read again after each store.
        let visit = { visit };
        for (top, height) in blocks(rows, BAND_ROWS).take(bands.end).skip(bands.start) {
            if is_along_rows {
                (top..top + height).for_each(|row| (0..cols).for_each(|col| visit(row, col)));
            } else {
                (0..cols).for_each(|col| (top..top + height).for_each(|row| visit(row, col)));
            }
        }
    });
}

/// The real matrix of twice the columns: `matrix` itself if its rows are contiguous, or else a copy.
unsafe fn real_rows<T: GemmElement>(
    mut matrix: Matrix<Complex<T>>,
    (rows, cols): (usize, usize),
    stage: &mut Option<Scratch>,
) -> Matrix<T> {
    if matrix.col_stride != 1 && cols > 1 {
        let (from, to) = (matrix, room::<Complex<T>>(stage, rows, cols));
        let is_along_rows = from.col_stride.unsigned_abs() < from.row_stride.unsigned_abs();
        // SAFETY: the caller's promise, and the stage has room for the matrix.
        for_elements(rows, cols, is_along_rows, move |row, col| unsafe { to.at(row, col).write(*from.at(row, col)) });
        matrix = to;
    }
    Matrix { ptr: matrix.ptr.cast(), row_stride: matrix.row_stride.wrapping_mul(2), col_stride: 1 }
}

/// `alpha * z`, where a real `alpha` keeps an infinite part out of the other.
#[inline(always)]
fn scaled<T: GemmElement + PartialEq>(z: Complex<T>, alpha: Complex<T>) -> Complex<T> {
    if alpha.im == T::ZERO { Complex::new(z.re.times(alpha.re), z.im.times(alpha.re)) } else { z.product(alpha) }
}

/// Sets `c` to `alpha` times the sums, plus the old `c` if `accumulate`.
#[inline(always)]
unsafe fn deliver<T: GemmElement + PartialEq>(
    Shape { m, n, .. }: Shape,
    (alpha, accumulate): (Complex<T>, bool),
    c: Matrix<Complex<T>>,
    sum: impl Fn(usize, usize) -> Complex<T> + Sync + Copy,
) {
    for_elements(m, n, c.col_stride == 1, move |row, col| {
        let (to, value) = (c.at(row, col), scaled(sum(row, col), alpha));
        // SAFETY: the caller's promise.
        unsafe { to.write(if accumulate { value.sum(*to) } else { value }) }
    });
}

/// The rows of `a` by a real matrix with a 2 x 2 block for each element of `b`.
unsafe fn by_blocks<T: GemmElement + PartialEq>(
    shape @ Shape { m, n, k }: Shape,
    alpha: Complex<T>,
    accumulate: bool,
    [c, a, b]: Operands<T>,
    [of_c, of_a, of_b]: &mut Stages,
) {
    let is_direct = alpha.im == T::ZERO && (c.col_stride == 1 || n == 1);
    let (sums, real) = (if is_direct { c } else { room(of_c, m, n) }, Shape { m, n: 2 * n, k: 2 * k });
    let update = Update { alpha: if is_direct { alpha.re } else { T::ONE }, accumulate: is_direct && accumulate };
    // SAFETY: the caller's promise, and the stages have room for their matrices.
    unsafe {
        let (real_sums, a) = (real_rows(sums, (m, n), &mut None), real_rows(a, (m, k), of_a));
        if m.min(n).min(k) >= FEW && real.k <= deep::MAX_DIRECT_DEPTH {
            let given = |_| [real_sums, a, b.cast()];
            let product = Product { has_complex_b: true, ..Product::new(real, 1, update, &given) };
            with_vector!(T, blocked::multiply(product))
        } else {
            let operands = [real_sums, a, blocks_of(b, (k, n), of_b)];
            gemm(real, 1, update.alpha, update.accumulate, &|_| operands)
        }
        if !is_direct {
            deliver(shape, (alpha, accumulate), c, move |row, col| *sums.at(row, col));
        }
    }
}

/// The whole matrix of blocks, laid out as `b` is, so that both are followed along their lines.
unsafe fn blocks_of<T: GemmElement>(
    b: Matrix<Complex<T>>,
    (k, n): (usize, usize),
    stage: &mut Option<Scratch>,
) -> Matrix<T> {
    let negated = |x: T| x.times(T::ZERO.minus(T::ONE));
    let is_by_columns = n == 1 || b.row_stride.unsigned_abs() < b.col_stride.unsigned_abs();
    let (from, lines, len) = if is_by_columns { (b.transposed(), n, k) } else { (b, k, n) };
    let to = room::<Complex<T>>(stage, 2 * lines, len);
    // SAFETY: the caller's promise, and the stage has room for the blocks.
    for_elements(lines, len, true, move |line, at| unsafe {
        let Complex { re, im } = *from.at(line, at);
        let (upper, lower) = if is_by_columns { (negated(im), im) } else { (im, negated(im)) };
        to.at(2 * line, at).write(Complex::new(re, upper));
        to.at(2 * line + 1, at).write(Complex::new(lower, re));
    });
    let blocks = Matrix::row_major(to.ptr.cast::<T>(), 2 * len);
    if is_by_columns { blocks.transposed() } else { blocks }
}

/// Each part of the columns of `a` by each part of the rows of `b`, which gives four sums for each result.
unsafe fn by_parts<T: GemmElement + PartialEq>(
    shape @ Shape { m, n, k }: Shape,
    alpha: Complex<T>,
    accumulate: bool,
    [c, a, b]: Operands<T>,
    [of_c, of_a, of_b]: &mut Stages,
) {
    let sums = room::<T>(of_c, 2 * n, 2 * m).transposed();
    // SAFETY: the caller's promise, and the stages have room for their matrices.
    unsafe {
        let operands = [sums, real_rows(a.transposed(), (k, m), of_a).transposed(), real_rows(b, (k, n), of_b)];
        gemm(Shape { m: 2 * m, n: 2 * n, k }, 1, T::ONE, false, &|_| operands);
        deliver(shape, (alpha, accumulate), c, move |row, col| {
            let part = |of_a: usize, of_b: usize| *sums.at(2 * row + of_a, 2 * col + of_b);
            Complex::new(part(0, 0).minus(part(1, 1)), part(0, 1).plus(part(1, 0)))
        });
    }
}

/// Each part of `a`, where it lies, by a copy of `b`.
unsafe fn in_place<T: GemmElement + PartialEq>(
    shape @ Shape { m, n, k }: Shape,
    alpha: Complex<T>,
    accumulate: bool,
    [c, a, b]: Operands<T>,
    [of_c, _, of_b]: &mut Stages,
) {
    // Rows are padded to whole vectors, since a masked store would cost more than their sums.
    let width = n.next_multiple_of(4);
    let (sums, padded) = (room::<Complex<T>>(of_c, 2 * m, width), room::<Complex<T>>(of_b, k, width));
    let [row_stride, col_stride] = [a.row_stride, a.col_stride].map(|stride| stride.wrapping_mul(2));
    let real = |rows: Matrix<Complex<T>>| Matrix::row_major(rows.ptr.cast::<T>(), 2 * width);
    // SAFETY: the caller's promise, and the stages have room for their matrices.
    unsafe {
        for row in 0..k {
            padded.at(row, width - 4).write_bytes(0, 4);
            match b.col_stride {
                1 => padded.at(row, 0).copy_from_nonoverlapping(b.at(row, 0), n),
                _ => (0..n).for_each(|col| padded.at(row, col).write(*b.at(row, col))),
            }
        }
        for part in 0..2 {
            let a = Matrix { ptr: a.ptr.cast::<T>().add(part), row_stride, col_stride };
            let operands = [real(sums.starting_at(part * m, 0)), a, real(padded)];
            with_vector!(T, multiply_in_place(Shape { n: 2 * width, ..shape }, T::ONE, false, operands));
        }
        let sum = move |row: usize, col: usize| {
            let (by_real, by_imaginary) = (*sums.at(row, 0).add(col), *sums.at(m + row, 0).add(col));
            Complex::new(by_real.re.minus(by_imaginary.im), by_real.im.plus(by_imaginary.re))
        };
        if accumulate || c.col_stride != 1 || alpha != Complex::new(T::ONE, T::ZERO) {
            return deliver(shape, (alpha, accumulate), c, sum);
        }
        (0..m).for_each(|row| (0..n).for_each(|col| c.at(row, 0).add(col).write(sum(row, col))));
    }
}

//! Views of matrices for the factorisations. Like cells, they are copied freely and written through any copy.

use std::marker::PhantomData;
use std::ops::Range;

use super::super::gemm::{self, copy_block};
use super::super::scratch::Memory;
pub use super::field::Field;
use crate::dtype::Element;
use crate::formula::simd::vectorised;
use crate::parallel;

/// Up to this many elements are written by plain loops.
const TINY: usize = 25;

/// Contiguous elements.
#[derive(Clone, Copy)]
pub struct Vector<'a, T> {
    ptr: *mut T,
    pub len: usize,
    memory: PhantomData<&'a mut [T]>,
}

#[derive(Clone, Copy)]
pub struct Matrix<'a, T> {
    ptr: *mut T,
    pub rows: usize,
    pub cols: usize,
    strides: [isize; 2],
    /// Whether `get` and the products read the conjugate.
    conj: bool,
    memory: PhantomData<&'a mut [T]>,
}

// SAFETY: the factorisations give each thread its own rows or columns to write.
unsafe impl<T: Sync> Sync for Matrix<'_, T> {}
// SAFETY: as above.
unsafe impl<T: Sync> Sync for Vector<'_, T> {}

impl<'a, T: Copy> Vector<'a, T> {
    #[inline(always)]
    pub fn over(memory: &'a mut [T]) -> Self {
        Vector { ptr: memory.as_mut_ptr(), len: memory.len(), memory: PhantomData }
    }

    #[inline(always)]
    pub fn ptr(self) -> *mut T {
        self.ptr
    }

    /// As a matrix of one column.
    #[inline(always)]
    pub fn column(self) -> Matrix<'a, T> {
        Matrix { ptr: self.ptr, rows: self.len, cols: 1, strides: [1, 0], conj: false, memory: PhantomData }
    }

    #[inline(always)]
    pub fn get(self, i: usize) -> T {
        assert!(i < self.len);
        // SAFETY: the element is in bounds, and no reference to it exists.
        unsafe { self.ptr.add(i).read() }
    }

    #[inline(always)]
    pub fn set(self, i: usize, value: T) {
        assert!(i < self.len);
        // SAFETY: as for `get`.
        unsafe { self.ptr.add(i).write(value) }
    }

    #[inline(always)]
    pub fn part(self, range: Range<usize>) -> Self {
        assert!(range.start <= range.end && range.end <= self.len);
        Vector { ptr: self.ptr.wrapping_add(range.start), len: range.end - range.start, ..self }
    }

    #[inline(always)]
    pub fn from(self, start: usize) -> Self {
        self.part(start..self.len)
    }

    #[inline(always)]
    pub fn copy_from(self, source: Vector<T>) {
        assert!(source.len == self.len);
        // SAFETY: both hold this many elements.
        unsafe { self.ptr.copy_from(source.ptr, self.len) }
    }

    #[inline(always)]
    pub fn check_lengths(self, others: &[Vector<T>]) {
        for other in others {
            assert!(other.len == self.len);
        }
    }

    /// Replaces each element with a function of it and its partners in `others`.
    #[inline(always)]
    pub fn update<const N: usize>(self, others: [Vector<T>; N], function: impl Fn(T, [T; N]) -> T) {
        self.check_lengths(&others);
        for i in 0..self.len {
            let mut partners = [self.get(i); N];
            for which in 0..N {
                // SAFETY: all the vectors have this length.
                partners[which] = unsafe { others[which].ptr.add(i).read() };
            }
            self.set(i, function(self.get(i), partners));
        }
    }
}

impl<T: Field> Vector<'_, T> {
    #[inline(always)]
    pub fn clear(self) {
        self.update([], |_, []| T::zero());
    }
}

impl<'a, T: Copy> Matrix<'a, T> {
    /// # Safety
    /// Every element is valid for `'a`, and is reached only through views.
    #[inline(always)]
    pub unsafe fn from_raw(ptr: *mut T, [rows, cols]: [usize; 2], strides: [isize; 2]) -> Self {
        Matrix { ptr, rows, cols, strides, conj: false, memory: PhantomData }
    }

    /// Columns that lie `pitch` apart in `memory`.
    #[inline(always)]
    pub fn over(memory: &'a mut [T], rows: usize, cols: usize, pitch: usize) -> Self {
        assert!(rows <= pitch && pitch.checked_mul(cols).is_some_and(|len| len <= memory.len()));
        // SAFETY: the elements lie within the borrowed slice.
        unsafe { Matrix::from_raw(memory.as_mut_ptr(), [rows, cols], [1, pitch as isize]) }
    }

    #[inline(always)]
    pub fn at(self, row: usize, col: usize) -> *mut T {
        self.ptr.wrapping_offset(row as isize * self.strides[0] + col as isize * self.strides[1])
    }

    #[inline(always)]
    pub fn strides(self) -> [isize; 2] {
        self.strides
    }

    /// Whether each column is contiguous.
    #[inline(always)]
    pub fn has_columns(self) -> bool {
        self.strides[0] == 1 || self.rows <= 1
    }

    #[inline(always)]
    pub fn is_conjugated(self) -> bool {
        self.conj
    }

    /// Without any conjugation.
    #[inline(always)]
    pub fn as_stored(self) -> Self {
        Matrix { conj: false, ..self }
    }

    #[inline(always)]
    pub fn block(self, rows: Range<usize>, cols: Range<usize>) -> Self {
        assert!(rows.start <= rows.end && rows.end <= self.rows && cols.start <= cols.end && cols.end <= self.cols);
        Matrix {
            ptr: self.at(rows.start, cols.start),
            rows: rows.end - rows.start,
            cols: cols.end - cols.start,
            ..self
        }
    }

    /// The block from an element to the lower right corner.
    #[inline(always)]
    pub fn from(self, row: usize, col: usize) -> Self {
        self.block(row..self.rows, col..self.cols)
    }

    #[inline(always)]
    pub fn columns(self, cols: Range<usize>) -> Self {
        self.block(0..self.rows, cols)
    }

    #[inline(always)]
    pub fn rows_in(self, rows: Range<usize>) -> Self {
        self.block(rows, 0..self.cols)
    }

    #[inline(always)]
    pub fn even_columns(self) -> Self {
        Matrix { cols: self.cols / 2, strides: [self.strides[0], 2 * self.strides[1]], ..self }
    }

    /// With the last column first.
    #[inline(always)]
    pub fn mirrored(self) -> Self {
        let strides = [self.strides[0], self.strides[1].wrapping_neg()];
        Matrix { ptr: self.at(0, self.cols.saturating_sub(1)), strides, ..self }
    }

    /// With the last row first.
    #[inline(always)]
    pub fn upside_down(self) -> Self {
        self.transposed().mirrored().transposed()
    }

    #[inline(always)]
    pub fn col(self, col: usize) -> Vector<'a, T> {
        assert!(col < self.cols && self.has_columns() && !self.conj);
        Vector { ptr: self.at(0, col), len: self.rows, memory: PhantomData }
    }

    #[inline(always)]
    pub fn transposed(self) -> Self {
        Matrix { rows: self.cols, cols: self.rows, strides: [self.strides[1], self.strides[0]], ..self }
    }

    #[inline(always)]
    pub fn set(self, row: usize, col: usize, value: T) {
        assert!(row < self.rows && col < self.cols);
        // SAFETY: the element is in bounds, and no reference to it exists.
        unsafe { self.at(row, col).write(value) }
    }

    #[inline(always)]
    pub fn fill(self, value: impl Fn(usize, usize) -> T) {
        for col in 0..self.cols {
            for row in 0..self.rows {
                self.set(row, col, value(row, col));
            }
        }
    }
}

/// How far apart to put columns of `rows` elements. Long ones are kept out of each other's cache sets.
#[inline(always)]
pub fn pitch(rows: usize) -> usize {
    if rows < 32 { rows } else { rows.next_multiple_of(8) | 8 }
}

impl<'a, T: Field> Matrix<'a, T> {
    /// Zeros in `memory`, which grows to fit.
    #[inline]
    pub fn zeros(memory: &'a mut Memory, rows: usize, cols: usize) -> Self {
        Matrix::over(memory.zeroed(pitch(rows) * cols), rows, cols, pitch(rows))
    }

    /// A copy in `memory`, with contiguous columns.
    pub fn copy_in<'b>(self, memory: &'b mut Memory) -> Matrix<'b, T> {
        let copy = Matrix::zeros(memory, self.rows, self.cols);
        copy.copy_from(self);
        copy
    }

    /// Takes a few columns at a time, so that a row-major `source` is read in whole cache lines.
    pub fn copy_from(self, source: Matrix<T>) {
        const WIDTH: usize = 16;
        assert!((self.rows, self.cols) == (source.rows, source.cols));
        if self.rows * self.cols <= TINY {
            return self.fill(|row, col| source.get(row, col));
        }
        let (to, from) = if self.has_columns() { (self, source) } else { (self.transposed(), source.transposed()) };
        parallel::for_ranges(to.cols.div_ceil(WIDTH), to.rows * to.cols, &|parts| {
            for start in parts.map(|part| part * WIDTH) {
                let cols = start..to.cols.min(start + WIDTH);
                to.columns(cols.clone()).copy_columns(from.columns(cols));
            }
        })
    }

    fn copy_columns(self, from: Matrix<T>) {
        fn cast<T, Bits>(matrix: Matrix<T>) -> gemm::Matrix<Bits> {
            gemm::Matrix { ptr: matrix.ptr.cast(), row_stride: matrix.strides[1], col_stride: matrix.strides[0] }
        }
        let is_plain = self.has_columns() && !from.conj;
        let is_aligned = (self.ptr.addr() | from.ptr.addr()).is_multiple_of(size_of::<T>());
        if is_plain && from.has_columns() {
            (0..self.cols).for_each(|col| self.col(col).copy_from(from.col(col)));
        } else if is_plain && is_aligned && size_of::<T>() <= size_of::<f64>() {
            // SAFETY: both are valid views of one shape, whose elements are moved as floats of their size, and the
            // level is one that was detected.
            unsafe {
                match size_of::<T>() {
                    4 => with_vector!(f32, copy_block(cast(from), cast(self), self.cols, self.rows)),
                    _ => with_vector!(f64, copy_block(cast(from), cast(self), self.cols, self.rows)),
                }
            }
        } else {
            self.transposed().fill(|col, row| from.get(row, col));
        }
    }

    #[inline(always)]
    pub fn get(self, row: usize, col: usize) -> T {
        assert!(row < self.rows && col < self.cols);
        // SAFETY: the element is in bounds, and no reference to it exists.
        let value = unsafe { self.at(row, col).read() };
        if T::IS_COMPLEX && self.conj { value.conj() } else { value }
    }

    #[inline(always)]
    pub fn conjugated(self) -> Self {
        Matrix { conj: T::IS_COMPLEX && !self.conj, ..self }
    }

    #[inline(always)]
    pub fn adjoint(self) -> Self {
        self.transposed().conjugated()
    }

    #[inline]
    pub fn set_identity(self) {
        if self.rows * self.cols <= TINY {
            return self.fill(|row, col| if row == col { T::one() } else { T::zero() });
        }
        parallel::for_ranges(self.cols, self.rows * self.cols, &|cols| {
            for col in cols {
                self.col(col).clear();
                if col < self.rows {
                    self.set(col, col, T::one());
                }
            }
        });
    }

    /// Zeros what is above the diagonal.
    pub fn clear_upper(self) {
        (1..self.cols).for_each(|col| self.col(col).part(0..col.min(self.rows)).clear());
    }

    /// Zeros what is below the diagonal.
    pub fn clear_lower(self) {
        (0..self.cols.min(self.rows)).for_each(|col| self.col(col).from(col + 1).clear());
    }

    /// Completes a square from its lower triangle.
    #[inline]
    pub fn make_hermitian(self) {
        for col in 0..self.cols {
            self.set(col, col, T::of(self.get(col, col).re()));
            (0..col).for_each(|row| self.set(row, col, self.get(col, row).conj()));
        }
    }

    #[inline]
    pub fn swap_columns(self, a: usize, b: usize) {
        let (first, second) = (self.col(a), self.col(b));
        if a != b {
            // SAFETY: different columns of a matrix that is written lie apart.
            unsafe { std::ptr::swap_nonoverlapping(first.ptr, second.ptr, self.rows) }
        }
    }

    #[inline(always)]
    pub fn swap_rows(self, a: usize, b: usize) {
        for col in 0..self.cols {
            let held = self.get(a, col);
            self.set(a, col, self.get(b, col));
            self.set(b, col, held);
        }
    }

    /// The greatest magnitude of a real or imaginary part, or NaN if there is one.
    pub fn largest_part(self) -> f64 {
        // The compiler vectorises a search among integers.
        let largest = vectorised(
            #[inline(always)]
            move |_| {
                let (mut largest, bits) = (0, |part: T::Part| part.cast::<f64>().abs().to_bits() as i64);
                for col in 0..self.cols {
                    let column = self.col(col);
                    for row in 0..column.len {
                        let [re, im] = column.get(row).parts();
                        largest = bits(re).max(bits(im)).max(largest);
                    }
                }
                largest
            },
        );
        f64::from_bits(largest as u64)
    }

    /// Brings the entries, by a power of two, to where their products neither overflow nor underflow. Gives the factor
    /// that undoes it, or `None` if an entry is not finite.
    pub fn normalise(self) -> Option<f64> {
        const LIMIT: i32 = 200;
        let largest = self.largest_part();
        let is_finite = largest.is_finite();
        let exponent = if largest > 0.0 && is_finite { libm::ilogb(largest) } else { 0 };
        let excess = exponent - exponent.clamp(-LIMIT, LIMIT);
        if excess == 0 {
            return is_finite.then_some(1.0);
        }
        self.fill(|row, col| self.get(row, col) * T::of(libm::scalbn(1.0, -excess)));
        Some(libm::scalbn(1.0, excess))
    }
}

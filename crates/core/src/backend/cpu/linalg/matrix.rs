//! Views of matrices for the factorisations. Like cells, they are copied freely and written through any copy.

use std::marker::PhantomData;
use std::ops::{Neg, Range};

use num_traits::Num;

use super::super::gemm::{self, GemmElement, Shape, copy_block};
use super::super::scratch::Memory;
use crate::dtype::{C64, C128, Element, divide};
use crate::formula::simd::vectorised;
use crate::parallel;

/// A real or complex number type.
pub trait Field: Element + Num + Neg<Output = Self> {
    type Part: GemmElement + Element;
    const IS_COMPLEX: bool = size_of::<Self>() > size_of::<Self::Part>();

    fn conj(self) -> Self;

    /// A quotient that overflows only if it must.
    fn over(self, divisor: Self) -> Self;

    #[inline(always)]
    fn of(real: f64) -> Self {
        real.cast()
    }

    #[inline(always)]
    fn re(self) -> f64 {
        self.cast()
    }

    /// The sum of the parts' magnitudes, which serves wherever a size need only be roughly right.
    #[inline(always)]
    fn size(self) -> f64 {
        if Self::IS_COMPLEX { self.cast::<C128>().l1_norm() } else { self.re().abs() }
    }
}

macro_rules! fields {
    ($($type:ty: $part:ty, $conj:expr, $over:expr;)+) => {$(
        impl Field for $type {
            type Part = $part;

            #[inline(always)]
            fn conj(self) -> Self {
                $conj(&self)
            }

            #[inline(always)]
            fn over(self, divisor: Self) -> Self {
                $over(self, divisor)
            }
        }
    )+};
}

fields! {
    f32: f32, Clone::clone, std::ops::Div::div;
    f64: f64, Clone::clone, std::ops::Div::div;
    C64: f32, C64::conj, divide;
    C128: f64, C128::conj, divide;
}

/// Elements that a loop takes at once. Its groups start on cache lines, but for a first and a last that overlap them.
const LANES: usize = 16;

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
    /// Whether `get` and `multiply` read the conjugate.
    conj: bool,
    memory: PhantomData<&'a mut [T]>,
}

// SAFETY: the factorisations give each thread its own rows or columns to write.
unsafe impl<T: Sync> Sync for Matrix<'_, T> {}
// SAFETY: as above.
unsafe impl<T: Sync> Sync for Vector<'_, T> {}

impl<T: Copy> Vector<'_, T> {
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
    pub fn load<const N: usize>(self) -> [T; N] {
        assert!(N == self.len);
        // SAFETY: as for `get`.
        unsafe { self.ptr.cast::<[T; N]>().read() }
    }

    #[inline(always)]
    pub fn store<const N: usize>(self, values: [T; N]) {
        assert!(N == self.len);
        // SAFETY: as for `get`.
        unsafe { self.ptr.cast::<[T; N]>().write(values) }
    }

    /// Replaces each element with a function of it and its partners in `others`, which lie apart from it.
    #[inline(always)]
    pub fn update<const N: usize>(self, others: [Vector<T>; N], function: impl Fn(T, [T; N]) -> T) {
        assert!(others.iter().all(|other| other.len == self.len));
        // SAFETY: all the vectors have this length, and every group lies within it.
        unsafe {
            let Some(last) = self.len.checked_sub(LANES) else {
                for i in 0..self.len {
                    self.ptr.add(i).write(self.updated::<N, 1>(&others, &function, i)[0]);
                }
                return;
            };
            let (head, tail) =
                (self.updated::<N, LANES>(&others, &function, 0), self.updated(&others, &function, last));
            let mut start = LANES - self.ptr.addr() % 64 / size_of::<T>();
            while start < last {
                self.ptr.add(start).cast::<[T; LANES]>().write(self.updated(&others, &function, start));
                start += LANES;
                // Otherwise the compiler vectorises across the groups, with gathers and scatters.
                std::hint::black_box(());
            }
            self.ptr.cast::<[T; LANES]>().write(head);
            self.ptr.add(last).cast::<[T; LANES]>().write(tail);
        }
    }

    /// # Safety
    /// Every vector has `COUNT` elements from `start` on.
    #[inline(always)]
    unsafe fn updated<const N: usize, const COUNT: usize>(
        self,
        others: &[Vector<T>; N],
        function: &impl Fn(T, [T; N]) -> T,
        start: usize,
    ) -> [T; COUNT] {
        // SAFETY: the caller's promise.
        unsafe {
            let mut group = self.ptr.add(start).cast::<[T; COUNT]>().read();
            for (lane, value) in group.iter_mut().enumerate() {
                let mut partners = [*value; N];
                for (partner, other) in partners.iter_mut().zip(others) {
                    *partner = other.ptr.add(start + lane).read();
                }
                *value = function(*value, partners);
            }
            group
        }
    }
}

impl<T: Field> Vector<'_, T> {
    /// `self -= factor * other`.
    #[inline(always)]
    pub fn subtract(self, factor: T, other: Vector<T>) {
        self.update([other], |x, [y]| x - factor * y);
    }

    /// The inner product, with this vector conjugated.
    #[inline(always)]
    pub fn dot(self, other: Vector<T>) -> T {
        assert_eq!(self.len, other.len);
        // SAFETY: both hold this many elements.
        unsafe { super::dot::dot(self.ptr, other.ptr, self.len) }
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
    fn at(self, row: usize, col: usize) -> *mut T {
        self.ptr.wrapping_offset(row as isize * self.strides[0] + col as isize * self.strides[1])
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
    pub fn col(self, col: usize) -> Vector<'a, T> {
        assert!(col < self.cols && (self.strides[0] == 1 || self.rows <= 1) && !self.conj);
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
        (0..self.cols).for_each(|col| (0..self.rows).for_each(|row| self.set(row, col, value(row, col))));
    }

    /// Visits ranges of columns, on several threads if `work` repays that. Mark `visit` `#[inline(always)]`.
    #[inline(always)]
    pub fn for_columns(self, work: usize, visit: impl Fn(usize) + Sync) {
        parallel::for_ranges(self.cols, work, &|cols| {
            vectorised(
                #[inline(always)]
                |_| {
                    for col in cols {
                        visit(col);
                    }
                },
            )
        });
    }
}

impl<'a, T: Field> Matrix<'a, T> {
    /// Zeros in `memory`, which grows to fit. The columns of a large one are kept out of each other's cache sets.
    pub fn zeros(memory: &'a mut Memory, rows: usize, cols: usize) -> Self {
        let pitch = if rows < 32 { rows } else { rows.next_multiple_of(8) | 8 };
        Matrix::over(memory.zeroed(pitch * cols), rows, cols, pitch)
    }

    /// Takes a few columns at a time, so that a row-major `source` is read in whole cache lines.
    pub fn copy_from(self, source: Matrix<T>) {
        const WIDTH: usize = 8;
        assert!((self.rows, self.cols) == (source.rows, source.cols));
        parallel::for_ranges(self.cols.div_ceil(WIDTH), 4 * self.rows * self.cols, &|parts| {
            for start in parts.map(|part| part * WIDTH) {
                let [to, from] = [self, source].map(|matrix| matrix.columns(start..self.cols.min(start + WIDTH)));
                if T::IS_COMPLEX || to.strides[0] != 1 || to.rows < WIDTH {
                    to.transposed().fill(|col, row| from.get(row, col));
                    continue;
                }
                let [source, target] = [from, to].map(|matrix| gemm::Matrix::<T::Part> {
                    ptr: matrix.ptr.cast(),
                    row_stride: matrix.strides[1],
                    col_stride: matrix.strides[0],
                });
                // SAFETY: both are valid views of one shape, a real type is its own part, and the level was detected.
                unsafe { with_vector!(T::Part, copy_block(source, target, to.cols, to.rows)) }
            }
        })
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

    #[inline(always)]
    pub fn set_identity(self) {
        self.fill(|row, col| if row == col { T::one() } else { T::zero() });
    }

    #[inline(always)]
    pub fn swap_rows(self, a: usize, b: usize) {
        for col in 0..self.cols {
            let held = self.get(a, col);
            self.set(a, col, self.get(b, col));
            self.set(b, col, held);
        }
    }

    /// `self += sign * a @ b`. No element of this matrix may belong to a factor.
    pub fn add_product(self, sign: f64, a: Matrix<T>, b: Matrix<T>) {
        let shape = Shape { m: self.rows, n: self.cols, k: a.cols };
        assert!([a.rows, b.rows, b.cols] == [shape.m, shape.k, shape.n] && !self.conj);
        let parts = 1 + usize::from(T::IS_COMPLEX);
        for (i, j) in (0..parts).flat_map(|i| (0..parts).map(move |j| (i, j))).filter(|_| shape.m * shape.n > 0) {
            let flips =
                [i == 1 && j == 1, i == 1 && a.conj, j == 1 && b.conj].into_iter().filter(|&flips| flips).count();
            let part = |matrix: Matrix<T>, part: usize| gemm::Matrix {
                ptr: matrix.ptr.cast::<T::Part>().wrapping_add(part),
                row_stride: matrix.strides[0].wrapping_mul(parts as isize),
                col_stride: matrix.strides[1].wrapping_mul(parts as isize),
            };
            let operands = [part(self, i ^ j), part(a, i), part(b, j)];
            // SAFETY: the views are valid for these shapes, and callers keep the output apart from the factors.
            unsafe { gemm::gemm(shape, 1, if flips % 2 == 0 { sign } else { -sign }.cast(), true, &|_| operands) };
        }
    }

    /// Brings the entries, by a power of two, to where their products neither overflow nor underflow. Gives the factor
    /// that undoes it, or `None` if an entry is not finite.
    pub fn normalise(self) -> Option<f64> {
        const LIMIT: i32 = 200;
        let (mut largest, mut is_finite) = (0f64, true);
        for col in 0..self.cols {
            for row in 0..self.rows {
                let size = (self.get(row, col) * T::of(0.5)).size();
                (largest, is_finite) = (if size > largest { size } else { largest }, is_finite & size.is_finite());
            }
        }
        let exponent = if largest > 0.0 && is_finite { libm::ilogb(largest) } else { 0 };
        let excess = exponent - exponent.clamp(-LIMIT, LIMIT);
        if excess == 0 {
            return is_finite.then_some(1.0);
        }
        self.fill(|row, col| self.get(row, col) * T::of(libm::scalbn(1.0, -excess)));
        Some(libm::scalbn(1.0, excess))
    }
}

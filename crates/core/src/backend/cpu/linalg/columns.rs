//! Loops along contiguous columns: inner products, scaling, and products of a matrix and a vector.

// Constant trip counts over indices are what lets the compiler keep the arrays in registers.
#![expect(clippy::needless_range_loop)]

use super::matrix::{Field, Matrix, Vector};
use super::packet::{Divisor, Inner, Packet, Simd};
use crate::dtype::Element;
use crate::formula::simd::vectorised;

/// Fewer elements or bytes than these take plain loops, which finish before a kernel is chosen.
const SHORT: usize = 4;
const SHORT_BYTES: usize = 32;
/// Columns that are read side by side.
const GROUP: usize = 4;
/// Long sums go in chunks of this many elements, so that they do not drift.
const CHUNK: usize = 1024;

impl<T: Field> Vector<'_, T> {
    #[inline(always)]
    fn is_short(self) -> bool {
        self.len < SHORT.max(SHORT_BYTES / size_of::<T>())
    }

    /// The inner product, with this vector conjugated.
    #[inline(always)]
    pub fn dot(self, other: Vector<T>) -> T {
        if !self.is_short() {
            return dot(self, other);
        }
        let mut sum = T::zero();
        for i in 0..self.len {
            sum = sum + self.get(i).conj() * other.get(i);
        }
        sum
    }

    #[inline(always)]
    pub fn scale(self, factor: T) {
        if self.is_short() { self.update([], |x, []| x * factor) } else { scale(self, factor) }
    }

    #[inline(always)]
    pub fn divide(self, divisor: T) {
        if self.is_short() { self.update([], |x, []| x.over(divisor)) } else { divide(self, divisor) }
    }

    /// `self -= factor * other`.
    #[inline(always)]
    pub fn subtract(self, factor: T, other: Vector<T>) {
        if self.is_short() { self.update([other], |x, [y]| x - factor * y) } else { subtract(self, factor, other) }
    }

    /// `self += sign * a @ weights`, where `weights` is one column with any stride.
    #[inline]
    pub fn add_image(self, sign: f64, a: Matrix<T>, weights: Matrix<T>) {
        assert!((a.rows, a.cols) == (self.len, weights.rows));
        if !self.is_short() {
            return add_image(self, T::of(sign), a, weights);
        }
        for row in 0..self.len {
            let sum = (0..a.cols).fold(T::zero(), |sum, col| sum + a.get(row, col) * weights.get(col, 0));
            self.set(row, if sign < 0.0 { self.get(row) - sum } else { self.get(row) + sum });
        }
    }

    /// The first of the largest elements, and its size. NaN counts as zero.
    #[inline(always)]
    pub fn largest(self) -> (usize, f64) {
        if self.is_short() {
            let mut best = (0, 0.0);
            for i in 0..self.len {
                let size = self.get(i).size();
                best = if size > best.1 { (i, size) } else { best };
            }
            return best;
        }
        self.largest_by_keys()
    }

    fn largest_by_keys(self) -> (usize, f64) {
        let key = vectorised(
            #[inline(always)]
            move |_| {
                let mut key = T::Key::default();
                for i in 0..self.len {
                    key = key.max(self.get(i).key());
                }
                key
            },
        );
        let place = (0..self.len).position(|i| self.get(i).key() == key).unwrap_or(0);
        (place, self.get(place).size().max(0.0))
    }
}

impl<T: Field> Matrix<'_, T> {
    /// `self -= column @ row`.
    #[inline(always)]
    pub fn subtract_outer(self, column: Vector<T>, row: Matrix<T>) {
        if !column.is_short() {
            return subtract_outer(self, column, row);
        }
        for col in 0..self.cols {
            self.col(col).subtract(row.get(0, col), column);
        }
    }

    /// Sets each odd column to the one before it times `sign * i`, after conjugating that if asked.
    pub fn interleave_turned(self, conjugates: bool, sign: f64) {
        if !self.col(0).is_short() {
            return interleave_turned(self, conjugates, sign);
        }
        for col in (0..self.cols).step_by(2) {
            self.col(col).update([], |x, []| if conjugates { x.conj() } else { x });
            self.col(col + 1).copy_from(self.col(col));
            self.col(col + 1).scale(T::from_parts([0f64.cast(), sign.cast()]));
        }
    }

    /// Multiplies from the left by `1 - tau v v^H`, where `v` is 1 followed by `tail`.
    #[inline]
    pub fn reflect(self, tail: Vector<T>, tau: T) {
        if !tail.is_short() {
            return reflect(self, tail, tau);
        }
        for column in (0..self.cols).map(|col| self.col(col)) {
            let factor = tau * (column.get(0) + tail.dot(column.from(1)));
            column.set(0, column.get(0) - factor);
            column.from(1).subtract(factor, tail);
        }
    }
}

/// Sets each packet of `y` to a function of its partners in `sources`, each of which is `y` or lies apart from it. The
/// first packet overlaps the second, so that a column which shrinks from the top keeps the places of the rest.
///
/// # Safety
/// The processor has `V`'s instruction set.
#[inline(always)]
unsafe fn write<V: Simd<Element = T::Part>, T: Field, const N: usize>(
    y: Vector<T>,
    sources: [Vector<T>; N],
    function: impl Fn([Packet<V, T>; N]) -> Packet<V, T>,
) {
    assert!(!y.is_short());
    y.check_lengths(&sources);
    let step = Packet::<V, T>::LEN;
    // SAFETY: the caller's promise, and every packet lies within the vectors.
    unsafe {
        let mut partners = [Packet::zero(); N];
        if size_of::<V>() > SHORT_BYTES && y.len < step {
            for i in 0..N {
                partners[i] = Packet::load_first(sources[i].ptr(), y.len);
            }
            return function(partners).store_first(y.ptr(), y.len);
        }
        for i in 0..N {
            partners[i] = Packet::load(sources[i].ptr());
        }
        let (head, mut at) = (function(partners), (y.len - 1) % step + 1);
        while at < y.len {
            for i in 0..N {
                partners[i] = Packet::load(sources[i].ptr().add(at));
            }
            function(partners).store(y.ptr().add(at));
            at += step;
        }
        head.store(y.ptr());
    }
}

/// `y += x * factor`.
///
/// # Safety
/// As for [`write`].
#[inline(always)]
unsafe fn add_multiple<V: Simd<Element = T::Part>, T: Field>(y: Vector<T>, x: Vector<T>, factor: T) {
    // SAFETY: the caller's promise.
    unsafe {
        write::<V, T, 2>(
            y,
            [y, x],
            #[inline(always)]
            |[y, x]| y.plus_times(x, factor),
        )
    }
}

/// The inner products of the conjugate of `x` with each of `others`.
///
/// # Safety
/// As for [`write`].
#[inline(always)]
unsafe fn dots<V: Simd<Element = T::Part>, T: Field, const N: usize>(x: Vector<T>, others: [Vector<T>; N]) -> [T; N] {
    x.check_lengths(&others);
    let (step, mut totals, mut at) = (Packet::<V, T>::LEN, [T::zero(); N], 0);
    while at < x.len {
        // SAFETY: the caller's promise, and every load ends within the vectors.
        unsafe {
            let (end, mut sums) = (x.len.min(at + CHUNK), [Inner::<V, T>::zero(); N]);
            while at + step <= end {
                let own = Packet::load(x.ptr().add(at));
                for i in 0..N {
                    sums[i].include(own, Packet::load(others[i].ptr().add(at)));
                }
                at += step;
            }
            if at < end {
                let own = Packet::load_first(x.ptr().add(at), end - at);
                for i in 0..N {
                    sums[i].include(own, Packet::load_first(others[i].ptr().add(at), end - at));
                }
                at = end;
            }
            for i in 0..N {
                totals[i] = totals[i] + sums[i].total();
            }
        }
    }
    totals
}

kernel! {
    fn dot(x: Vector<T>, y: Vector<T>) -> T {
        // SAFETY: a kernel has its instruction set.
        unsafe { dots::<V, T, 1>(x, [y])[0] }
    }
}

kernel! {
    fn scale(x: Vector<T>, factor: T) {
        // SAFETY: a kernel has its instruction set.
        unsafe { write::<V, T, 1>(x, [x], #[inline(always)] |[x]| x.times(factor)) }
    }
}

kernel! {
    fn divide(x: Vector<T>, divisor: T) {
        let divisor = Divisor::new(divisor);
        // SAFETY: a kernel has its instruction set.
        unsafe { write::<V, T, 1>(x, [x], #[inline(always)] |[x]| x.over(divisor)) }
    }
}

kernel! {
    fn subtract(y: Vector<T>, factor: T, x: Vector<T>) {
        // SAFETY: a kernel has its instruction set.
        unsafe { add_multiple::<V, T>(y, x, -factor) }
    }
}

kernel! {
    fn subtract_outer(c: Matrix<T>, column: Vector<T>, row: Matrix<T>) {
        for col in 0..c.cols {
            // SAFETY: a kernel has its instruction set.
            unsafe { add_multiple::<V, T>(c.col(col), column, -row.get(0, col)) }
        }
    }
}

kernel! {
    fn add_image(y: Vector<T>, sign: T, a: Matrix<T>, weights: Matrix<T>) {
        let whole = a.cols / GROUP * GROUP;
        for first in (0..whole).step_by(GROUP) {
            let (mut columns, mut factors) = ([y; GROUP + 1], [sign; GROUP]);
            for i in 0..GROUP {
                (columns[i], factors[i]) = (a.col(first + i), sign * weights.get(first + i, 0));
            }
            // SAFETY: a kernel has its instruction set.
            unsafe {
                write::<V, T, { GROUP + 1 }>(y, columns, #[inline(always)] |columns| {
                    let mut y = columns[GROUP];
                    for i in 0..GROUP {
                        y = y.plus_times(columns[i], factors[i]);
                    }
                    y
                })
            }
        }
        for col in whole..a.cols {
            // SAFETY: as above.
            unsafe { add_multiple::<V, T>(y, a.col(col), sign * weights.get(col, 0)) }
        }
    }
}

kernel! {
    fn interleave_turned(a: Matrix<T>, conjugates: bool, sign: f64) {
        let unit = T::from_parts([0f64.cast(), sign.cast()]);
        for col in (0..if T::IS_COMPLEX { a.cols } else { 0 }).step_by(2) {
            // SAFETY: a kernel has its instruction set.
            unsafe {
                let (own, turned) = (a.col(col), a.col(col + 1));
                if conjugates {
                    write::<V, T, 1>(own, [own], #[inline(always)] |[x]| x.conj());
                }
                write::<V, T, 1>(turned, [own], #[inline(always)] |[x]| x.times(unit));
            }
        }
    }
}

kernel! {
    fn reflect(c: Matrix<T>, tail: Vector<T>, tau: T) {
        let below = c.from(1, 0);
        for first in (0..c.cols).step_by(GROUP) {
            let mut columns = [tail; GROUP];
            for i in 0..GROUP {
                columns[i] = below.col((first + i).min(c.cols - 1));
            }
            // SAFETY: a kernel has its instruction set.
            let sums = unsafe { dots::<V, T, GROUP>(tail, columns) };
            for col in first..c.cols.min(first + GROUP) {
                let factor = tau * (c.get(0, col) + sums[col - first]);
                c.set(0, col, c.get(0, col) - factor);
                // SAFETY: as above.
                unsafe { add_multiple::<V, T>(below.col(col), tail, -factor) }
            }
        }
    }
}

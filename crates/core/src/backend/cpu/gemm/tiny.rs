//! Plain loops, for products so small or so thin that they finish before a kernel is set up.

use num_complex::Complex;

use super::{GemmElement, Matrix, Shape};
use crate::backend::cpu::scratch::list_of;
use crate::parallel;

const MAX_PRODUCTS: usize = 128;
/// A longer sum repays vectors even if it is the only one.
const MAX_DEPTH: usize = 16;

/// What these loops multiply: the elements of the kernels, and complex numbers of them.
pub trait Term: Copy + Sync {
    const NOUGHT: Self;
    fn sum(self, other: Self) -> Self;
    fn product(self, other: Self) -> Self;
}

impl<T: GemmElement> Term for T {
    const NOUGHT: T = T::ZERO;

    #[inline(always)]
    fn sum(self, other: T) -> T {
        self.plus(other)
    }
    #[inline(always)]
    fn product(self, other: T) -> T {
        self.times(other)
    }
}

impl<T: GemmElement> Term for Complex<T> {
    const NOUGHT: Self = Complex::new(T::ZERO, T::ZERO);

    #[inline(always)]
    fn sum(self, other: Self) -> Self {
        Complex::new(self.re.plus(other.re), self.im.plus(other.im))
    }
    #[inline(always)]
    fn product(self, Complex { re, im }: Self) -> Self {
        Complex::new(self.re.times(re).minus(self.im.times(im)), self.re.times(im).plus(self.im.times(re)))
    }
}

#[inline]
pub fn suits(Shape { m, n, k }: Shape) -> bool {
    (m * n).saturating_mul(k) <= MAX_PRODUCTS && k <= MAX_DEPTH
}

/// In the units of [`crate::parallel::PARALLEL_WORK`].
#[inline]
pub fn work(Shape { m, n, k }: Shape) -> usize {
    (m * n).saturating_mul(4 * (k + 2))
}

/// Multiplies `count` sets of `[c, a, b]`, each of which lies its `steps` of bytes after the one before. A sum is
/// multiplied by `alpha`, if there is one.
///
/// # Safety
/// As for [`gemm`](super::gemm).
pub unsafe fn multiply<T: Term>(
    shape: Shape,
    (alpha, accumulate): (Option<T>, bool),
    operands: [Matrix<T>; 3],
    (count, steps): (usize, [isize; 3]),
) {
    let multiply = match shape.k {
        2 => of_depth::<T, 2>,
        3 => of_depth::<T, 3>,
        4 => of_depth::<T, 4>,
        _ => of_depth::<T, 0>,
    };
    // SAFETY: the caller's promise.
    unsafe { multiply(shape, (alpha, accumulate), operands, (count, steps)) }
}

/// `DEPTH` is the shape's, or 0 to leave it open.
unsafe fn of_depth<T: Term, const DEPTH: usize>(
    Shape { m, n, k }: Shape,
    (alpha, accumulate): (Option<T>, bool),
    [mut c, mut a, mut b]: [Matrix<T>; 3],
    (count, steps): (usize, [isize; 3]),
) {
    for _ in 0..count {
        for row in 0..m {
            for col in 0..n {
                // SAFETY: the caller's promise; the indices are within the shape.
                unsafe {
                    let mut sum = T::NOUGHT;
                    for step in 0..if DEPTH == 0 { k } else { DEPTH } {
                        sum = (*a.at(row, step)).product(*b.at(step, col)).sum(sum);
                    }
                    let (to, scaled) = (c.at(row, col), alpha.map_or(sum, |alpha| sum.product(alpha)));
                    // Volatile, or the compiler prepares these short loops for vectors, at more than their cost.
                    to.write_volatile(if accumulate { scaled.sum(*to) } else { scaled });
                }
            }
        }
        (c, a, b) = (c.shifted(steps[0]), a.shifted(steps[1]), b.shifted(steps[2]));
    }
}

/// The dot product of the first row of `a` and the first column of `b`, for those that vectors cannot follow. Chunks
/// of it are added pairwise.
///
/// # Safety
/// Both have `len` elements, which is not 0.
pub unsafe fn dot<T: Term>(a: Matrix<T>, b: Matrix<T>, len: usize) -> T {
    const CHAINS: usize = 4;
    const CHUNK: usize = 512;
    let chunk = |index: usize| {
        let (mut sums, first) = ([T::NOUGHT; CHAINS], index * CHUNK);
        // SAFETY: the caller's promise; only steps below `len` are asked for.
        let term = |step: usize| unsafe { (*a.at(0, step)).product(*b.at(step, 0)) };
        let rounds = CHUNK.min(len - first) / CHAINS;
        for round in 0..rounds {
            for (chain, sum) in sums.iter_mut().enumerate() {
                *sum = sum.sum(term(first + round * CHAINS + chain));
            }
        }
        let rest = (first + rounds * CHAINS..len.min(first + CHUNK)).map(term);
        sums.into_iter().chain(rest).fold(T::NOUGHT, T::sum)
    };
    if len <= CHUNK {
        return chunk(0);
    }
    let mut sums = list_of(std::iter::repeat_n(T::NOUGHT, len.div_ceil(CHUNK)));
    let shared = Matrix::row_major(sums.as_mut_ptr(), 0);
    parallel::for_ranges(sums.len(), len.saturating_mul(size_of::<T>()), &|chunks| {
        // SAFETY: each task has its own sums.
        chunks.for_each(|index| unsafe { shared.at(0, index).write(chunk(index)) })
    });
    while sums.len() > 1 {
        let half = sums.len().div_ceil(2);
        (half..sums.len()).for_each(|at| sums[at - half] = sums[at - half].sum(sums[at]));
        sums.truncate(half);
    }
    sums[0]
}

//! Inner products of contiguous elements. Long sums go in chunks, so that they do not drift.

use super::super::gemm::{GemmElement, Vector, lane_total};
use super::matrix::Field;

const CHUNK: usize = 2048;

/// The inner product, with `x` conjugated.
///
/// # Safety
/// Both hold `len` elements.
#[inline(always)]
pub unsafe fn dot<T: Field>(x: *const T, y: *const T, len: usize) -> T {
    let mut total = T::zero();
    for start in (0..len.div_ceil(CHUNK)).map(|chunk| chunk * CHUNK) {
        // SAFETY: the chunk lies within both, a real type is its own part, and the level is one that was detected.
        total = total
            + unsafe {
                let (x, y, len) = (x.add(start), y.add(start), CHUNK.min(len - start));
                if T::IS_COMPLEX || len < 8 {
                    portable(x, y, len)
                } else {
                    crate::Element::cast(with_vector!(T::Part, real(x.cast(), y.cast(), len)))
                }
            };
    }
    total
}

/// # Safety
/// As for [`dot`].
#[inline(always)]
unsafe fn portable<T: Field>(x: *const T, y: *const T, len: usize) -> T {
    // SAFETY: it is called with positions below `len`.
    let term = |i: usize| unsafe { x.add(i).read().conj() * y.add(i).read() };
    let mut sums = [T::zero(); 4];
    for group in 0..len / 4 {
        for (lane, sum) in sums.iter_mut().enumerate() {
            *sum = *sum + term(4 * group + lane);
        }
    }
    (len / 4 * 4..len).fold((sums[0] + sums[2]) + (sums[1] + sums[3]), |total, i| total + term(i))
}

/// Written in vectors, since the compiler shuffles the lanes of a plain loop in every step.
///
/// # Safety
/// As for [`dot`], on a processor that has the vector's instruction set.
#[inline(always)]
unsafe fn real<V: Vector>(x: *const V::Element, y: *const V::Element, len: usize) -> V::Element {
    let mut total = V::Element::ZERO;
    // SAFETY: every load stays below `len`.
    unsafe {
        V::compiled(
            #[inline(always)]
            || {
                let (mut sums, mut at) = ([V::splat(V::Element::ZERO); 4], 0);
                while at + 4 * V::LANES <= len {
                    for sum in &mut sums {
                        *sum = V::load(x.add(at)).times_plus(V::load(y.add(at)), *sum);
                        at += V::LANES;
                    }
                }
                let mut rest = V::splat(V::Element::ZERO);
                while at < len {
                    let count = V::LANES.min(len - at);
                    rest = V::load_first(x.add(at), count).times_plus(V::load_first(y.add(at), count), rest);
                    at += count;
                }
                total = lane_total(sums[0].plus(sums[2]).plus(sums[1].plus(sums[3])).plus(rest));
            },
        )
    }
    total
}

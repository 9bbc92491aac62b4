//! Weighted sums of whole lines of contiguous elements, which every pass of a separable filter is made of.

use std::ops::Range;

use super::planes::LANES;
use super::taps::{Sum, Taps};
use crate::backend::Resampled;
use crate::backend::cpu::scratch::list_of;
use crate::dtype::DType;
use crate::formula::simd::{Isa, vectorised};
use crate::formula::vmath::madd;

/// What lines hold. Bytes are summed in fixed point.
trait Term: Copy {
    type Weight: Copy;
    type Total: Copy;
    const NOTHING: Self::Total;
    fn add_to(self, isa: Isa, total: Self::Total, weight: Self::Weight) -> Self::Total;
    fn finish<const N: usize>(totals: [Self::Total; N], divisor: f64) -> [Self; N];
}

macro_rules! float_terms {
    ($($type:ty),+) => {$(
        impl Term for $type {
            type Weight = Self;
            type Total = Self;
            const NOTHING: Self = 0.0;

            #[inline(always)]
            fn add_to(self, isa: Isa, total: Self, weight: Self) -> Self {
                madd(isa, self, weight, total)
            }
            #[inline(always)]
            fn finish<const N: usize>(mut totals: [Self; N], divisor: f64) -> [Self; N] {
                if divisor != 1.0 {
                    for total in &mut totals {
                        *total /= divisor as Self;
                    }
                }
                totals
            }
        }
    )+};
}
float_terms!(f32, f64);

impl Term for u8 {
    type Weight = i16;
    type Total = i32;
    const NOTHING: i32 = 0;

    #[inline(always)]
    fn add_to(self, _: Isa, total: i32, weight: i16) -> i32 {
        total.wrapping_add(i32::from(self).wrapping_mul(weight.into()))
    }
    /// The divisor is a power of two, of at least 2.
    #[inline(always)]
    fn finish<const N: usize>(totals: [i32; N], divisor: f64) -> [u8; N] {
        let (one, mut bytes) = (divisor as i32, [0; N]);
        for lane in 0..N {
            bytes[lane] = totals[lane].wrapping_add(one >> 1).wrapping_shr(one.trailing_zeros()).clamp(0, 255) as u8;
        }
        bytes
    }
}

/// The sums of one pass, with their weights rounded.
pub struct Table {
    pub sums: Vec<Sum>,
    weights: Weights,
    /// The old pixels that a line holds.
    pub source: Range<usize>,
}

enum Weights {
    Single(Vec<f32>),
    Double(Vec<f64>),
    Fixed(Vec<i16>),
}

impl Table {
    /// For the whole axis, unless `band` is given.
    pub fn new(axis: &Resampled, is_transposed: bool, band: Option<Range<usize>>, dtype: DType) -> Table {
        let (old, new) = if is_transposed { (axis.output, axis.input) } else { (axis.input, axis.output) };
        let mut taps = if is_transposed { Taps::transposed } else { Taps::new }(axis, band.clone().unwrap_or(0..new));
        let source = if band.is_some() { Sum::source(&taps.sums) } else { 0..old };
        let weights = match dtype {
            DType::F32 => Weights::Single(list_of(taps.weights.iter().map(|&weight| weight as f32))),
            DType::F64 => Weights::Double(taps.weights),
            _ => {
                // As many bits of fraction as leave each weight within an `int16`, and the sums within an `int32`.
                let greatest = taps.weights.iter().fold(0.0, |greatest, &weight| weight.max(greatest));
                let one =
                    (2..=22).map(|bits| f64::from(1 << bits)).rfind(|one| one * greatest < 32767.5).unwrap_or(2.0);
                taps.sums.iter_mut().for_each(|sum| sum.divisor = one);
                Weights::Fixed(list_of(
                    taps.weights.iter().map(|&weight| (weight * one + 0.5f64.copysign(weight)) as i16),
                ))
            }
        };
        Table { sums: taps.sums, weights, source }
    }

    /// From `outer` sets of the source's lines of `inner` elements, to as many sets with a line for each of `sums`.
    ///
    /// # Safety
    /// Both hold that many packed elements of the table's dtype.
    pub unsafe fn add_lines(&self, sums: &[Sum], source: &Range<usize>, [to, from]: [*mut u8; 2], shape: [usize; 2]) {
        // SAFETY: the caller's promise.
        unsafe {
            match &self.weights {
                Weights::Single(weights) => add_lines::<f32>(sums, weights, source, to.cast(), from.cast(), shape),
                Weights::Double(weights) => add_lines::<f64>(sums, weights, source, to.cast(), from.cast(), shape),
                Weights::Fixed(weights) => add_lines::<u8>(sums, weights, source, to.cast(), from.cast(), shape),
            }
        }
    }
}

/// # Safety
/// As for [`Table::add_lines`], and the sums read only lines of the source.
unsafe fn add_lines<T: Term>(
    sums: &[Sum],
    weights: &[T::Weight],
    source: &Range<usize>,
    to: *mut T,
    from: *const T,
    [outer, inner]: [usize; 2],
) {
    #[inline(always)]
    unsafe fn add<T: Term, const N: usize>(
        isa: Isa,
        to: *mut T,
        from: *const T,
        pitch: usize,
        terms: (&[T::Weight], f64),
    ) {
        let (mut totals, mut from) = ([T::NOTHING; N], from);
        for &weight in terms.0 {
            // SAFETY: the caller's promise.
            let values = unsafe { from.cast::<[T; N]>().read() };
            for lane in 0..N {
                totals[lane] = values[lane].add_to(isa, totals[lane], weight);
            }
            from = from.wrapping_add(pitch);
        }
        // SAFETY: the caller's promise.
        unsafe { to.cast::<[T; N]>().write(T::finish(totals, terms.1)) }
    }
    let (origin, len) = (source.start, source.len());
    vectorised(
        #[inline(always)]
        move |isa| {
            let mut to = to;
            for set in 0..outer {
                for sum in sums {
                    let from = from.wrapping_add((set * len + sum.first).wrapping_sub(origin).wrapping_mul(inner));
                    let (terms, mut at) = ((&weights[sum.weights.clone()], sum.divisor), 0);
                    // SAFETY: the caller's promise. The last vector overlaps the one before it, to stay in the line.
                    unsafe {
                        while at + 4 * LANES <= inner {
                            add::<T, { 4 * LANES }>(isa, to.add(at), from.wrapping_add(at), inner, terms);
                            at += 4 * LANES;
                        }
                        if at + 2 * LANES <= inner {
                            add::<T, { 2 * LANES }>(isa, to.add(at), from.wrapping_add(at), inner, terms);
                            at += 2 * LANES;
                        }
                        while at < inner {
                            if inner >= LANES {
                                at = at.min(inner - LANES);
                                add::<T, LANES>(isa, to.add(at), from.wrapping_add(at), inner, terms);
                                at += LANES;
                            } else {
                                add::<T, 1>(isa, to.add(at), from.wrapping_add(at), inner, terms);
                                at += 1;
                            }
                        }
                        to = to.add(inner);
                    }
                }
            }
        },
    )
}

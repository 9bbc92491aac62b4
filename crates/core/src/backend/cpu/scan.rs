//! Running sums, products and extremes.

use super::lanes::Lanes;
use super::sort::{Keyed, with_keyed};
use crate::backend::Scan;
use crate::dtype::{C128, DType, Element};
use crate::error::Result;
use crate::formula::simd::vectorised;
use crate::formula::vmath;
use crate::strided::Snapshot;

pub fn scan(scan: Scan, out: &Snapshot, input: &Snapshot, dim: usize) -> Result<()> {
    let lanes = Lanes { dim, cost: 8, spare: 0 };
    match (scan, out.dtype().computed(), out.dtype().widest()) {
        #[cfg(target_arch = "x86_64")]
        (Scan::Sum, DType::F32, _) if crate::formula::simd::Level::current() >= crate::formula::simd::Level::Avx2 => {
            // SAFETY: the level's features were detected.
            lanes.run(out, [input], |out, [values], _| unsafe { running_sum(out, values) })
        }
        (Scan::Sum, DType::F32, _) => running::<f32, _>(lanes, out, input, 0f64, |a, b| a + b),
        (Scan::Sum, _, DType::F64) => running::<f64, _>(lanes, out, input, 0f64, |a, b| a + b),
        (Scan::Sum, _, DType::C128) => running::<C128, _>(lanes, out, input, C128::ZERO, |a, b| a + b),
        (Scan::Sum, ..) => running::<i64, _>(lanes, out, input, 0, i64::wrapping_add),
        (Scan::Product, _, DType::F64) => running::<f64, _>(lanes, out, input, 1f64, |a, b| a * b),
        (Scan::Product, _, DType::C128) => running::<C128, _>(lanes, out, input, C128::ONE, |a, b| a * b),
        (Scan::Product, ..) => running::<i64, _>(lanes, out, input, 1, i64::wrapping_mul),
        (Scan::LogSumExp, _, DType::C128) => {
            running::<C128, _>(lanes, out, input, C128::from(f64::NEG_INFINITY), complex_logaddexp)
        }
        (Scan::LogSumExp, ..) => {
            Lanes { cost: 32, ..lanes }.run(out, [input], |out, [values], _| running_logsumexp(out, values))
        }
        (Scan::ArgExtreme { largest }, ..) => with_keyed!(input.dtype(), T => {
            lanes.run(out, [input], |out, [values]: [&[T]; 1], _| running_extreme(out, values, largest))
        }),
    }
}

fn running<T: Element, A: Element>(
    lanes: Lanes,
    out: &Snapshot,
    input: &Snapshot,
    empty: A,
    merge: impl Fn(A, A) -> A + Sync,
) -> Result<()> {
    lanes.run(out, [input], |out: &mut [T], [values]: [&[T]; 1], _| {
        let mut total = empty;
        for (out, value) in out.iter_mut().zip(values) {
            total = merge(total, value.cast());
            *out = total.cast();
        }
    })
}

/// Sums within a group of four do not wait for the total, and in double precision they are all but exact.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
fn running_sum(out: &mut [f32], values: &[f32]) {
    use std::arch::x86_64::*;

    let ((groups, out_left), (given, left)) = (out.as_chunks_mut::<4>(), values.as_chunks::<4>());
    let mut total = _mm256_setzero_pd();
    for (out, values) in groups.iter_mut().zip(given) {
        // SAFETY: a group is four floats.
        let values = _mm256_cvtps_pd(unsafe { _mm_loadu_ps(values.as_ptr()) });
        let pairs = _mm256_add_pd(values, _mm256_unpacklo_pd(_mm256_setzero_pd(), values));
        let sums = _mm256_add_pd(
            pairs,
            _mm256_blend_pd::<0b0011>(_mm256_permute4x64_pd::<0b01_01_01_01>(pairs), _mm256_setzero_pd()),
        );
        // SAFETY: as above.
        unsafe { _mm_storeu_ps(out.as_mut_ptr(), _mm256_cvtpd_ps(_mm256_add_pd(total, sums))) };
        total = _mm256_add_pd(total, _mm256_permute4x64_pd::<0xff>(sums));
    }
    let mut total = _mm256_cvtsd_f64(total);
    for (out, &value) in out_left.iter_mut().zip(left) {
        total += f64::from(value);
        *out = total as f32;
    }
}

fn running_extreme<T: Keyed>(positions: &mut [i64], values: &[T], largest: bool) {
    let mut best = 0;
    for (i, (position, &value)) in positions.iter_mut().zip(values).enumerate() {
        if value.is_nan() || if largest { value >= values[best] } else { value <= values[best] } {
            best = i;
        }
        *position = best as i64;
    }
}

fn complex_logaddexp(a: C128, b: C128) -> C128 {
    let (top, other) = if a.re > b.re { (a, b) } else { (b, a) };
    if other.re == f64::NEG_INFINITY { top } else { top + (1.0 + (other - top).exp()).ln() }
}

/// Keeps the greatest value so far apart from the sum of the others' ratios to it, so that the exponentials and the
/// logarithms are independent of each other and vectorise.
fn running_logsumexp(out: &mut [f64], values: &[f64]) {
    const BLOCK: usize = 256;
    let (mut top, mut others) = (f64::NEG_INFINITY, 0.0);
    let (mut tops, mut rises) = ([0.0; BLOCK], [false; BLOCK]);
    vectorised(
        #[inline(always)]
        |isa| {
            for (out, values) in out.chunks_mut(BLOCK).zip(values.chunks(BLOCK)) {
                for (((gap, &value), own_top), rises) in out.iter_mut().zip(values).zip(&mut tops).zip(&mut rises) {
                    (*gap, *rises) = (if value == top { 0.0 } else { -(value - top).abs() }, value > top);
                    top = if *rises { value } else { top };
                    *own_top = top;
                }
                for gap in out.iter_mut() {
                    *gap = vmath::exp(isa, *gap);
                }
                for (ratio, &rises) in out.iter_mut().zip(&rises) {
                    others = if rises { (others + 1.0) * *ratio } else { others + *ratio };
                    *ratio = others;
                }
                for (others, top) in out.iter_mut().zip(&tops) {
                    *others = top + vmath::log1p(isa, *others);
                }
            }
        },
    )
}

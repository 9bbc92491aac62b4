//! Running sums, products and extremes.

use std::ops::{Add, Mul};

use super::CHECKED_DTYPE;
use super::lanes::{Across, Lanes};
use crate::backend::{Choice, Scan};
use crate::dtype::{C64, C128, DType, Element};
use crate::error::Result;
use crate::formula::kernel::tuned_for;
use crate::formula::simd::vectorised;
use crate::formula::vmath;
use crate::strided::{LoopNest, Snapshot};

pub fn scan(scan: Scan, out: &Snapshot, input: &Snapshot, dim: usize) -> Result<()> {
    let lanes = Lanes { dim, cost: 8, spare: 0 };
    match (scan, out.dtype().computed()) {
        (Scan::Sum, DType::F32) => running::<f32, _>(lanes, out, input, 0f64, f64::add, by_fours::<false>()),
        (Scan::Sum, DType::F64) => running::<f64, _>(lanes, out, input, 0f64, f64::add, None),
        (Scan::Sum, DType::C64) => running::<C64, _>(lanes, out, input, C128::ZERO, |a, b| a + b, None),
        (Scan::Sum, DType::C128) => running::<C128, _>(lanes, out, input, C128::ZERO, |a, b| a + b, None),
        (Scan::Sum, _) => running::<i64, _>(lanes, out, input, 0, i64::wrapping_add, None),
        (Scan::Product, DType::F32) => running::<f32, _>(lanes, out, input, 1f64, f64::mul, by_fours::<true>()),
        (Scan::Product, DType::F64) => running::<f64, _>(lanes, out, input, 1f64, f64::mul, None),
        (Scan::Product, DType::C64) => running::<C64, _>(lanes, out, input, C128::ONE, |a, b| a * b, None),
        (Scan::Product, DType::C128) => running::<C128, _>(lanes, out, input, C128::ONE, |a, b| a * b, None),
        (Scan::Product, _) => running::<i64, _>(lanes, out, input, 1, i64::wrapping_mul, None),
        (Scan::LogSumExp, DType::C64 | DType::C128) => {
            running::<C128, _>(lanes, out, input, C128::from(f64::NEG_INFINITY), complex_logaddexp, None)
        }
        (Scan::LogSumExp, _) => {
            Lanes { cost: 32, ..lanes }.run(out, [input], |out, [values], _| running_logsumexp(out, values))
        }
        (Scan::ArgExtreme { largest }, _) => super::sort::choose(Choice::Running { largest }, (out, None), input, dim),
    }
}

/// A shorter lane does not repay vectors, nor staging if there are only a few elements in all.
const SHORT: usize = 16;
const FEW: usize = 4096;

/// Scans a lane from its start.
type Quick<T> = fn(&mut [T], &[T]);

fn running<T: Element, A: Element>(
    lanes: Lanes,
    out: &Snapshot,
    input: &Snapshot,
    empty: A,
    merge: impl Fn(A, A) -> A + Sync,
    quick: Option<Quick<T>>,
) -> Result<()> {
    if out.numel() <= FEW && out.sizes[lanes.dim] < SHORT && [out.dtype(), input.dtype()] == [T::DTYPE; 2] {
        where_they_lie::<T, A>(out, input, lanes.dim, empty, merge);
        return Ok(());
    }
    // Lanes that run backwards are read where they lie, from their ends.
    let is_reversed = out.strides()[lanes.dim] < 0;
    let forwards = |operand: &Snapshot| {
        operand.view(|geometry| {
            geometry.reverse(lanes.dim);
            Ok(())
        })
    };
    let turned = if is_reversed { Some([forwards(out)?, forwards(input)?]) } else { None };
    let [out, input] = turned.as_ref().map_or([out, input], |turned| turned.each_ref());

    let lane = |out: &mut [T], [values]: [&[T]; 1], _: &mut [u128]| {
        let (len, mut total) = (out.len().min(values.len()), empty);
        let step = |at: usize| {
            total = merge(total, values[at].cast());
            out[at] = total.cast();
        };
        match quick {
            _ if is_reversed => (0..len).rev().for_each(step),
            Some(quick) if len >= SHORT => quick(out, values),
            _ => (0..len).for_each(step),
        }
    };
    let across: Across<T, T, 1> = &|mut out, [values], mut state| {
        let merge = &merge;
        tuned_for::<T, _>(
            #[inline(always)]
            move |_| {
                let (width, len) = (values.width, values.len);
                let totals = &mut state.filled(empty)[..width];
                for done in 0..len {
                    let at = if is_reversed { len - 1 - done } else { done };
                    let (out, row) = (&mut out.row_mut(at)[..width], &values.row(at)[..width]);
                    for lane in 0..width {
                        let total = merge(totals[lane], row[lane].cast());
                        (totals[lane], out[lane]) = (total, total.cast());
                    }
                }
            },
        )
    };
    lanes.run_or(out, [input], lane, Some((across, 0)))
}

fn where_they_lie<T: Element, A: Element>(
    out: &Snapshot,
    input: &Snapshot,
    dim: usize,
    empty: A,
    merge: impl Fn(A, A) -> A,
) {
    let mut sizes = out.sizes.clone();
    let len = std::mem::replace(&mut sizes[dim], 1).min(input.sizes[dim]) as isize;
    // The strides are counted in elements.
    let plan = LoopNest::new(&sizes, &[(out, 1), (input, 1)]);
    let (beside, steps) = (plan.axis(0), [out.strides[dim], input.strides[dim]]);
    let (to, from) = (out.ptr().cast::<T>(), input.ptr().cast::<T>());
    for offsets in (0..if out.numel() == 0 { 0 } else { plan.steps(1) }).map(|outer| plan.offsets(1, outer)) {
        for lane in 0..beside.size as isize {
            let (place, mut total) =
                (|i: usize, at: isize| offsets[i] + lane * beside.strides[i] + at * steps[i], empty);
            for at in 0..len {
                // SAFETY: the plan was made from these snapshots, and both have `len` elements in each lane.
                unsafe {
                    total = merge(total, from.offset(place(1, at)).read().cast());
                    to.offset(place(0, at)).write(total.cast());
                }
            }
        }
    }
}

/// With `total[i] = grad[i] + input[i + 1] * total[i + 1]`, the gradient is that times the product of the elements
/// before `i`. Nothing is divided, so a factor may be zero. The products wait in `out`, since they fit it where the
/// forward result did; the totals may not.
pub fn product_backward(out: &Snapshot, grad: &Snapshot, input: &Snapshot, dim: usize) -> Result<()> {
    /// Zero prevails over a total that has overflowed.
    #[inline(always)]
    fn times<A: Element + Mul<Output = A>>(factor: A, total: A) -> A {
        let zero = 0i64.cast();
        if factor == zero { zero } else { factor * total }
    }
    fn run<T: Element, A: Element + Add<Output = A> + Mul<Output = A>>(
        out: &Snapshot,
        inputs: [&Snapshot; 2],
        dim: usize,
    ) -> Result<()> {
        let [zero, one]: [A; 2] = [0i64, 1].map(Element::cast);
        let lane = |out: &mut [T], [grad, input]: [&[T]; 2], _: &mut [u128]| {
            let (len, mut later, mut earlier) = (out.len(), zero, one);
            let (grad, input) = (&grad[..len], &input[..len]);
            for at in 0..len {
                (out[at], earlier) = (earlier.cast(), earlier * input[at].cast());
            }
            for at in (0..len).rev() {
                let total = grad[at].cast::<A>() + later;
                (out[at], later) = (times(out[at].cast(), total).cast(), times(input[at].cast(), total));
            }
        };
        let across: Across<T, T, 2> = &|mut out, [grad, input], mut state| {
            tuned_for::<T, _>(
                #[inline(always)]
                move |_| {
                    let width = out.width;
                    let (later, earlier) = (&mut state.filled(zero)[..width], &mut state.filled(one)[..width]);
                    for at in 0..out.len {
                        let (out, input) = (&mut out.row_mut(at)[..width], &input.row(at)[..width]);
                        for lane in 0..width {
                            (out[lane], earlier[lane]) = (earlier[lane].cast(), earlier[lane] * input[lane].cast());
                        }
                    }
                    for at in (0..out.len).rev() {
                        let (out, grad, input) =
                            (&mut out.row_mut(at)[..width], &grad.row(at)[..width], &input.row(at)[..width]);
                        for lane in 0..width {
                            let total = grad[lane].cast::<A>() + later[lane];
                            (out[lane], later[lane]) =
                                (times(out[lane].cast(), total).cast(), times(input[lane].cast(), total));
                        }
                    }
                },
            )
        };
        Lanes { dim, cost: 16, spare: 0 }.run_or(out, inputs, lane, Some((across, 0)))
    }
    match grad.dtype().computed() {
        DType::F32 => run::<f32, f64>(out, [grad, input], dim),
        DType::F64 => run::<f64, f64>(out, [grad, input], dim),
        DType::C64 => run::<C64, C128>(out, [grad, input], dim),
        DType::C128 => run::<C128, C128>(out, [grad, input], dim),
        _ => unreachable!("{CHECKED_DTYPE}"),
    }
}

fn by_fours<const IS_PRODUCT: bool>() -> Option<Quick<f32>> {
    #[cfg(target_arch = "x86_64")]
    if crate::formula::simd::Level::current() >= crate::formula::simd::Level::Avx2 {
        // SAFETY: the level's features were detected.
        return Some(|out, values| unsafe { running_by_fours::<IS_PRODUCT>(out, values) });
    }
    None
}

/// Sums or products within a group of four do not wait for the total, and in double precision they are all but exact.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
fn running_by_fours<const IS_PRODUCT: bool>(out: &mut [f32], values: &[f32]) {
    use std::arch::x86_64::*;

    let ((groups, out_left), (given, left)) = (out.as_chunks_mut::<4>(), values.as_chunks::<4>());
    let merge = |a, b| if IS_PRODUCT { _mm256_mul_pd(a, b) } else { _mm256_add_pd(a, b) };
    let empty = _mm256_set1_pd(if IS_PRODUCT { 1.0 } else { 0.0 });
    let mut total = empty;
    for (out, values) in groups.iter_mut().zip(given) {
        // SAFETY: a group is four floats.
        let values = _mm256_cvtps_pd(unsafe { _mm_loadu_ps(values.as_ptr()) });
        let pairs = merge(values, _mm256_unpacklo_pd(empty, values));
        let own = merge(pairs, _mm256_blend_pd::<0b0011>(_mm256_permute4x64_pd::<0b01_01_01_01>(pairs), empty));
        // SAFETY: as above.
        unsafe { _mm_storeu_ps(out.as_mut_ptr(), _mm256_cvtpd_ps(merge(total, own))) };
        total = merge(total, _mm256_permute4x64_pd::<0xff>(own));
    }
    let mut total = _mm256_cvtsd_f64(total);
    for (out, &value) in out_left.iter_mut().zip(left) {
        total = if IS_PRODUCT { total * f64::from(value) } else { total + f64::from(value) };
        *out = total as f32;
    }
}

fn complex_logaddexp(a: C128, b: C128) -> C128 {
    let (top, other) = if a.re > b.re { (a, b) } else { (b, a) };
    if other.re == f64::NEG_INFINITY { top } else { top + (1.0 + (other - top).exp()).ln() }
}

/// Keeps the greatest value so far apart from the sum of the others' ratios to it, so that the exponentials and the
/// logarithms are independent of each other and vectorise.
fn running_logsumexp(out: &mut [f64], values: &[f64]) {
    const BLOCK: usize = 64;
    vectorised(
        #[inline(always)]
        move |isa| {
            let (mut top, mut others) = (f64::NEG_INFINITY, 0.0);
            // The greatest value before each element, and after the last.
            let (mut tops, mut factors) = ([0.0; BLOCK + 1], [0.0; BLOCK]);
            for (out, values) in out.chunks_mut(BLOCK).zip(values.chunks(BLOCK)) {
                let len = out.len().min(values.len()).min(BLOCK);
                for i in 0..len {
                    (tops[i], top) = (top, if values[i] > top { values[i] } else { top });
                }
                tops[len] = top;
                for i in 0..len {
                    let ratio = vmath::exp(isa, if values[i] == tops[i] { 0.0 } else { -(values[i] - tops[i]).abs() });
                    (out[i], factors[i]) = (ratio, if values[i] > tops[i] { ratio } else { 1.0 });
                }
                for i in 0..len {
                    others = vmath::madd(isa, others, factors[i], out[i]);
                    out[i] = others;
                }
                for i in 0..len {
                    out[i] = tops[i + 1] + vmath::log1p(isa, out[i]);
                }
            }
        },
    )
}

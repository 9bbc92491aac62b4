//! Softmax, its logarithms and their gradients.

mod backward;
mod panel;

pub use backward::backward;
use panel::panel;
use parking_lot::Mutex;

use super::CHECKED_DTYPE;
use super::lanes::Lanes;
use super::scratch::list_of;
use super::sort::count;
use crate::backend::Softmax;
use crate::backend::chain::SHORT_LANE;
use crate::dtype::{Element, greater, with_element};
use crate::error::Result;
use crate::formula::extremum::Extreme;
use crate::formula::reduce::grouped_sum;
use crate::formula::simd::vectorised;
use crate::formula::vmath::{self, Real};
use crate::parallel;
use crate::strided::Snapshot;

const BLOCK: usize = 1024;
/// The share of a long lane that a thread takes at a time.
const PART: usize = 1 << 14;

pub fn softmax(form: Softmax, out: &Snapshot, input: &Snapshot, dim: usize) -> Result<()> {
    with_element!(out.dtype().computed(), T: Float => Lanes { dim, cost: 6, spare: 0 }.run_or(
        out,
        [input],
        |out, [values], _| lane::<T>(form, out, values),
        Some((&|out, [values], state| vectorised(#[inline(always)] |isa| panel::<T>(isa, form, out, values, state)), SHORT_LANE)),
    ))
    .expect(CHECKED_DTYPE)
}

pub fn lane<T: Real + Element + Extreme>(form: Softmax, out: &mut [T], values: &[T]) {
    if values.len() >= 2 * PART {
        return long_lane(form, out, values);
    }
    let top = greatest(values);
    let totals = add_terms(form, out, values, top);
    finish(form, out, values, top, totals)
}

/// Threads share each step. The parts have a fixed size, so the result does not depend on them.
#[inline(never)]
fn long_lane<T: Real + Element + Extreme>(form: Softmax, out: &mut [T], values: &[T]) {
    let is_whole = form != Softmax::LogSumExp;
    let mut outs = out.chunks_mut(PART).filter(|_| is_whole);
    let parts =
        values.chunks(PART).map(|values| Mutex::new((outs.next().unwrap_or_default(), values, T::zero(), [0.0; 2])));
    let (parts, work) = (list_of(parts), values.len().saturating_mul(4));
    parallel::run(parts.len(), work, &|at| {
        let (_, values, top, _) = &mut *parts[at].lock();
        *top = greatest(values);
    });
    let top = parts.iter().map(|part| part.lock().2).fold(T::neg_infinity(), greater);
    parallel::run(parts.len(), work, &|at| {
        let (out, values, _, totals) = &mut *parts[at].lock();
        *totals = add_terms(form, out, values, top);
    });
    let totals = parts.iter().map(|part| part.lock().3).fold([0.0; 2], |a, b| [a[0] + b[0], a[1] + b[1]]);
    if !is_whole {
        drop(parts);
        return finish(form, out, values, top, totals);
    }
    parallel::run(parts.len(), work, &|at| {
        let (out, values, ..) = &mut *parts[at].lock();
        finish(form, out, values, top, totals)
    });
}

#[inline(never)]
fn greatest<T: Real + Extreme>(values: &[T]) -> T {
    vectorised(
        #[inline(always)]
        move |_| if values.is_empty() { T::neg_infinity() } else { T::extreme(values, true) },
    )
}

/// Adds up `exp(values - top)`, which the plain form also leaves in `out`. The terms of the maxima are exactly 1, and the
/// other forms count those apart, which keeps the digits of a total that is barely above 1.
#[inline(never)]
fn add_terms<T: Real>(form: Softmax, out: &mut [T], values: &[T], top: T) -> [f64; 2] {
    vectorised(
        #[inline(always)]
        move |isa| {
            let (mut maxima, mut others) = (0.0, 0.0);
            let mut room = std::mem::MaybeUninit::<[T; BLOCK]>::uninit();
            for (i, block) in values.chunks(BLOCK).enumerate() {
                let len = block.len();
                let start = if form == Softmax::Plain {
                    out[i * BLOCK..][..len].as_mut_ptr()
                } else {
                    room.as_mut_ptr().cast()
                };
                // A last vector that reaches back is quicker than a scalar tail.
                let whole = if len < 8 { len } else { len / 8 * 8 };
                let mut stretch = 0..whole;
                loop {
                    for at in stretch.clone() {
                        // SAFETY: both are as long as the block.
                        unsafe { start.add(at).write(vmath::exp(isa, *block.get_unchecked(at) - top)) };
                    }
                    if stretch.end == len {
                        break;
                    }
                    stretch = len - 8..len;
                }
                // SAFETY: these were just written.
                let terms = unsafe { std::slice::from_raw_parts(start, len) };
                if form == Softmax::Plain {
                    others += grouped_sum(terms, |term| term);
                } else {
                    maxima += count(terms, |term| term == T::one()) as f64;
                    others += grouped_sum(terms, |term| if term == T::one() { T::zero() } else { term });
                }
            }
            [maxima, others]
        },
    )
}

#[inline(never)]
fn finish<T: Real>(form: Softmax, out: &mut [T], values: &[T], top: T, [maxima, others]: [f64; 2]) {
    vectorised(
        #[inline(always)]
        move |isa| {
            if form == Softmax::Plain {
                let scale = T::nearest(1.0 / others);
                for term in out {
                    *term = *term * scale;
                }
                return;
            }
            let log_total: f64 = vmath::log1p(isa, maxima - 1.0 + others);
            if form == Softmax::LogSumExp {
                return out[0] = if top.is_infinite() { top } else { T::nearest(top.as_f64() + log_total) };
            }
            let log_total = T::nearest(log_total);
            for at in 0..out.len().min(values.len()) {
                out[at] = values[at] - top - log_total;
            }
        },
    )
}

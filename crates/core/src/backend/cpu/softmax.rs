//! Softmax, its logarithms and their gradients.

use super::CHECKED_DTYPE;
use super::lanes::{Across, Lanes, Panel, State, WIDEST};
use super::sort::count;
use crate::backend::Softmax;
use crate::dtype::{Element, with_element};
use crate::error::Result;
use crate::formula::extremum::Extreme;
use crate::formula::reduce::grouped_sum;
use crate::formula::simd::{Isa, vectorised};
use crate::formula::vmath::{self, Real};
use crate::strided::Snapshot;

const BLOCK: usize = 1024;
/// A shorter lane leaves too many exponentials to a scalar tail.
const SHORT: usize = 32;

pub fn softmax(form: Softmax, out: &Snapshot, input: &Snapshot, dim: usize) -> Result<()> {
    with_element!(out.dtype().computed(), T: Float => Lanes { dim, cost: 6, spare: 0 }.run_or(
        out,
        [input],
        |out, [values], _| vectorised(#[inline(always)] |isa| lane::<T>(isa, form, out, values)),
        Some((&|out, [values], state| vectorised(#[inline(always)] |isa| panel::<T>(isa, form, out, values, state)), SHORT)),
    ))
    .expect(CHECKED_DTYPE)
}

#[inline(always)]
fn lane<T: Real + Element + Extreme>(isa: Isa, form: Softmax, out: &mut [T], values: &[T]) {
    let top = if values.is_empty() { T::neg_infinity() } else { T::extreme(values, true) };
    if form == Softmax::LogSumExp && top.is_infinite() {
        return out[0] = top;
    }
    // The terms of the maxima are exactly 1. Counting them apart keeps the digits of a total that is barely above 1.
    let (mut maxima, mut others) = (0.0, 0.0);
    let mut terms = std::mem::MaybeUninit::<[T; BLOCK]>::uninit();
    for (i, block) in values.chunks(BLOCK).enumerate() {
        let start = if form == Softmax::Plain { out[i * BLOCK..].as_mut_ptr() } else { terms.as_mut_ptr().cast() };
        for (j, &x) in block.iter().enumerate() {
            // SAFETY: `out` is as long as `values` in the plain form, and `terms` is as long as a block.
            unsafe { start.add(j).write(vmath::exp(isa, x - top)) };
        }
        // SAFETY: these were just written.
        let terms = unsafe { std::slice::from_raw_parts(start, block.len()) };
        if form == Softmax::Plain {
            others += grouped_sum(terms, |term| term);
        } else {
            maxima += count(terms, |term| term == T::one()) as f64;
            others += grouped_sum(terms, |term| if term == T::one() { T::zero() } else { term });
        }
    }
    if form == Softmax::Plain {
        let scale: T = Element::cast(1.0 / others);
        return out.iter_mut().for_each(|term| *term = *term * scale);
    }
    let log_total: f64 = vmath::log1p(isa, maxima - 1.0 + others);
    if form == Softmax::LogSumExp {
        return out[0] = Element::cast(top.cast::<f64>() + log_total);
    }
    let log_total: T = Element::cast(log_total);
    for (out, &x) in out.iter_mut().zip(values) {
        *out = x - top - log_total;
    }
}

/// Visits each row's `exp(values - tops)`. Several rows go through one loop, so that narrow ones fill its vectors.
#[inline(always)]
fn for_terms<T: Real>(values: &Panel<T>, tops: &[T], mut visit: impl FnMut(usize, &[T])) {
    #[inline(never)]
    fn exponentiate<T: Real>(terms: &mut [T]) {
        vectorised(
            #[inline(always)]
            move |isa| {
                for term in terms {
                    *term = vmath::exp(isa, *term);
                }
            },
        )
    }
    let (width, mut room) = (tops.len(), std::mem::MaybeUninit::<[T; WIDEST]>::uninit());
    assert!(width <= WIDEST);
    let together = (WIDEST / width).min(values.len);
    let used = (together * width).next_multiple_of(16);
    // SAFETY: the room holds this many, since its size is a multiple of 16, and zeros are floats.
    let terms = unsafe {
        room.as_mut_ptr().cast::<T>().write_bytes(0, used);
        std::slice::from_raw_parts_mut(room.as_mut_ptr().cast::<T>(), used)
    };
    for first in (0..values.len).step_by(together) {
        let rows = together.min(values.len - first);
        for row in 0..rows {
            let (terms, values) = (&mut terms[row * width..][..width], &values.row(first + row)[..width]);
            for lane in 0..width {
                terms[lane] = values[lane] - tops[lane];
            }
        }
        exponentiate(&mut terms[..(rows * width).next_multiple_of(16)]);
        for row in 0..rows {
            visit(first + row, &terms[row * width..][..width]);
        }
    }
}

/// The steps of [`lane`], for lanes side by side.
#[inline(always)]
fn panel<T: Real + Element>(isa: Isa, form: Softmax, mut out: Panel<T>, values: Panel<T>, mut state: State) {
    let width = values.width;
    let (tops, others) = (&mut state.filled(T::neg_infinity())[..width], &mut state.filled(0f64)[..width]);
    // This passes over NaN, which shows in the total.
    for at in 0..values.len {
        let row = &values.row(at)[..width];
        for lane in 0..width {
            tops[lane] = tops[lane].max(row[lane]);
        }
    }
    let ends = &mut state.filled(T::zero())[..width];
    if form == Softmax::Plain {
        for_terms(
            &values,
            tops,
            #[inline(always)]
            |at, terms| {
                let (out, terms) = (&mut out.row_mut(at)[..width], &terms[..width]);
                for lane in 0..width {
                    (out[lane], others[lane]) = (terms[lane], others[lane] + terms[lane].as_f64());
                }
            },
        );
        for lane in 0..width {
            ends[lane] = T::nearest(1.0 / others[lane]);
        }
        for at in (0..values.len).rev() {
            let out = &mut out.row_mut(at)[..width];
            for lane in 0..width {
                out[lane] = out[lane] * ends[lane];
            }
        }
        return;
    }
    let maxima = &mut state.filled(0f64)[..width];
    for_terms(
        &values,
        tops,
        #[inline(always)]
        |_, terms| {
            let terms = &terms[..width];
            for lane in 0..width {
                let term = terms[lane].as_f64();
                let whole = if term == 1.0 { 1.0 } else { 0.0 };
                (others[lane], maxima[lane]) = (others[lane] + (term - whole), maxima[lane] + whole);
            }
        },
    );
    let is_total = form == Softmax::LogSumExp;
    for lane in 0..width {
        let log_total = vmath::log1p(isa, maxima[lane] - 1.0 + others[lane]);
        ends[lane] = T::nearest(if is_total { tops[lane].as_f64() + log_total } else { log_total });
    }
    if is_total {
        for (lane, out) in out.row_mut(0).iter_mut().enumerate() {
            let is_top = tops[lane].is_infinite() && (0..values.len).all(|at| !values.row(at)[lane].is_nan());
            *out = if is_top { tops[lane] } else { ends[lane] };
        }
        return;
    }
    for at in (0..values.len).rev() {
        let (out, row) = (&mut out.row_mut(at)[..width], &values.row(at)[..width]);
        for lane in 0..width {
            out[lane] = row[lane] - tops[lane] - ends[lane];
        }
    }
}

/// The gradient of the input, from that of the `output`.
pub fn backward(is_log: bool, out: &Snapshot, grad: &Snapshot, output: &Snapshot, dim: usize) -> Result<()> {
    with_element!(grad.dtype().computed(), T: Float => match is_log {
        true => gradient::<T, true>(out, [grad, output], dim),
        false => gradient::<T, false>(out, [grad, output], dim),
    })
    .expect(CHECKED_DTYPE)
}

fn gradient<T: Real + Element, const IS_LOG: bool>(out: &Snapshot, inputs: [&Snapshot; 2], dim: usize) -> Result<()> {
    let lane = |out: &mut [T], [grad, output]: [&[T]; 2], _: &mut [u128]| {
        vectorised(
            #[inline(always)]
            move |isa| {
                let len = out.len();
                let (grad, output, mut total) = (&grad[..len], &output[..len], 0.0);
                if IS_LOG {
                    total = grouped_sum(grad, |term| term);
                } else {
                    for start in (0..len).step_by(BLOCK) {
                        // The start of the result holds each block's terms meanwhile.
                        let size = BLOCK.min(len - start);
                        let (terms, grad, output) =
                            (&mut out[..size], &grad[start..][..size], &output[start..][..size]);
                        for i in 0..size {
                            terms[i] = grad[i] * output[i];
                        }
                        total += grouped_sum(terms, |term| term);
                    }
                }
                let total = T::nearest(total);
                for i in 0..len {
                    out[i] = if IS_LOG {
                        grad[i] - vmath::exp(isa, output[i]) * total
                    } else {
                        (grad[i] - total) * output[i]
                    };
                }
            },
        )
    };
    let across: Across<T, T, 2> = &|mut out, [grad, output], mut state| {
        vectorised(
            #[inline(always)]
            move |_| {
                let width = out.width;
                let (wide, totals) = (&mut state.filled(0f64)[..width], &mut state.filled(T::zero())[..width]);
                for at in 0..out.len {
                    let (grad, output) = (&grad.row(at)[..width], &output.row(at)[..width]);
                    for lane in 0..width {
                        wide[lane] += (if IS_LOG { grad[lane] } else { grad[lane] * output[lane] }).as_f64();
                    }
                }
                for lane in 0..width {
                    totals[lane] = T::nearest(wide[lane]);
                }
                if IS_LOG {
                    return for_terms(
                        &output,
                        state.filled(T::zero()),
                        #[inline(always)]
                        |at, shares| {
                            let (out, grad) = (&mut out.row_mut(at)[..width], &grad.row(at)[..width]);
                            for (lane, &share) in shares[..width].iter().enumerate() {
                                out[lane] = grad[lane] - share * totals[lane];
                            }
                        },
                    );
                }
                for at in (0..out.len).rev() {
                    let (out, grad, output) =
                        (&mut out.row_mut(at)[..width], &grad.row(at)[..width], &output.row(at)[..width]);
                    for lane in 0..width {
                        out[lane] = (grad[lane] - totals[lane]) * output[lane];
                    }
                }
            },
        )
    };
    Lanes { dim, cost: 4, spare: 0 }.run_or(out, inputs, lane, Some((across, if IS_LOG { SHORT / 2 } else { 8 })))
}

//! Softmax, its logarithms and their gradients.

use super::CHECKED_DTYPE;
use super::lanes::{Across, Lanes, Panel, State};
use crate::backend::Softmax;
use crate::dtype::{Element, greater, with_element};
use crate::error::Result;
use crate::formula::extremum::Extreme;
use crate::formula::reduce::grouped_sum;
use crate::formula::simd::{Isa, vectorised};
use crate::formula::vmath::{self, Real};
use crate::strided::Snapshot;

const BLOCK: usize = 1024;

pub fn softmax(form: Softmax, out: &Snapshot, input: &Snapshot, dim: usize) -> Result<()> {
    with_element!(out.dtype().computed(), T: Float => Lanes { dim, cost: 6, spare: 0 }.run_or(
        out,
        [input],
        |out, [values], _| vectorised(#[inline(always)] |isa| lane::<T>(isa, form, out, values)),
        Some(&|out, [values], state| vectorised(#[inline(always)] |isa| panel::<T>(isa, form, out, values, state))),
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
        let mut count = 0u32;
        for (j, &x) in block.iter().enumerate() {
            let is_maximum = (form != Softmax::Plain) & (x - top == T::zero());
            count += u32::from(is_maximum);
            let term = vmath::exp(isa, x - top);
            // SAFETY: `out` is as long as `values` in the plain form, and `terms` is as long as a block.
            unsafe { start.add(j).write(if is_maximum { T::zero() } else { term }) };
        }
        maxima += f64::from(count);
        // SAFETY: these were just written.
        others += grouped_sum(unsafe { std::slice::from_raw_parts(start, block.len()) }, |term| term);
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

/// The steps of [`lane`], for lanes side by side.
#[inline(always)]
fn panel<T: Real + Element>(isa: Isa, form: Softmax, mut out: Panel<T>, values: Panel<T>, mut state: State) {
    let (tops, others) = (state.filled(T::neg_infinity()), state.filled(0f64));
    for at in 0..values.len {
        for (top, &x) in tops.iter_mut().zip(values.row(at)) {
            *top = greater(*top, x);
        }
    }
    if form == Softmax::Plain {
        for at in 0..values.len {
            for (((out, &x), &top), total) in
                out.row_mut(at).iter_mut().zip(values.row(at)).zip(&*tops).zip(&mut *others)
            {
                let term = vmath::exp(isa, x - top);
                (*out, *total) = (term, *total + term.as_f64());
            }
        }
        let scales = tops;
        for (scale, total) in scales.iter_mut().zip(&*others) {
            *scale = T::nearest(1.0 / total);
        }
        for at in (0..values.len).rev() {
            for (term, &scale) in out.row_mut(at).iter_mut().zip(&*scales) {
                *term = *term * scale;
            }
        }
        return;
    }
    let maxima = state.filled(0f64);
    for at in 0..values.len {
        for (((&x, &top), total), count) in values.row(at).iter().zip(&*tops).zip(&mut *others).zip(&mut *maxima) {
            let (term, is_maximum) = (vmath::exp(isa, x - top), x - top == T::zero());
            *total += (if is_maximum { T::zero() } else { term }).as_f64();
            *count += (if is_maximum { T::one() } else { T::zero() }).as_f64();
        }
    }
    let log_totals = others;
    for (total, count) in log_totals.iter_mut().zip(&*maxima) {
        *total = vmath::log1p(isa, count - 1.0 + *total);
    }
    if form == Softmax::LogSumExp {
        for ((out, &top), log_total) in out.row_mut(0).iter_mut().zip(&*tops).zip(&*log_totals) {
            *out = if top.is_infinite() { top } else { T::nearest(top.as_f64() + log_total) };
        }
        return;
    }
    for at in (0..values.len).rev() {
        for (((out, &x), &top), &log) in out.row_mut(at).iter_mut().zip(values.row(at)).zip(&*tops).zip(&*log_totals) {
            *out = x - top - T::nearest(log);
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
    #[inline(always)]
    fn result<T: Real, const IS_LOG: bool>(isa: Isa, grad: T, output: T, total: T) -> T {
        if IS_LOG { grad - vmath::exp(isa, output) * total } else { (grad - total) * output }
    }
    let lane = |out: &mut [T], [grad, output]: [&[T]; 2], _: &mut [u128]| {
        vectorised(
            #[inline(always)]
            |isa| {
                let mut total = 0.0;
                for (grad, output) in grad.chunks(BLOCK).zip(output.chunks(BLOCK)) {
                    // The start of the result holds each block's terms meanwhile.
                    let terms = &mut out[..grad.len()];
                    if !IS_LOG {
                        for ((term, &grad), &output) in terms.iter_mut().zip(grad).zip(output) {
                            *term = grad * output;
                        }
                    }
                    total += grouped_sum(if IS_LOG { grad } else { terms }, |term| term);
                }
                for ((out, &grad), &output) in out.iter_mut().zip(grad).zip(output) {
                    *out = result::<T, IS_LOG>(isa, grad, output, T::nearest(total));
                }
            },
        )
    };
    let across: Across<T, T, 2> = &|mut out, [grad, output], mut state| {
        vectorised(
            #[inline(always)]
            |isa| {
                let totals = state.filled(0f64);
                for at in 0..out.len {
                    for ((total, &grad), &output) in totals.iter_mut().zip(grad.row(at)).zip(output.row(at)) {
                        *total += (if IS_LOG { grad } else { grad * output }).as_f64();
                    }
                }
                for at in (0..out.len).rev() {
                    let given = grad.row(at).iter().zip(output.row(at));
                    for ((out, (&grad, &output)), &total) in out.row_mut(at).iter_mut().zip(given).zip(&*totals) {
                        *out = result::<T, IS_LOG>(isa, grad, output, T::nearest(total));
                    }
                }
            },
        )
    };
    Lanes { dim, cost: 4, spare: 0 }.run_or(out, inputs, lane, Some(across))
}

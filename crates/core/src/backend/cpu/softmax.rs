//! Softmax and its logarithms, a lane at a time.

use super::CHECKED_DTYPE;
use super::lanes::Lanes;
use crate::backend::Softmax;
use crate::dtype::{Element, with_element};
use crate::error::Result;
use crate::formula::extremum::Extreme;
use crate::formula::reduce::grouped_sum;
use crate::formula::simd::{Isa, vectorised};
use crate::formula::vmath::{self, Real};
use crate::strided::Snapshot;

const BLOCK: usize = 1024;

pub fn softmax(form: Softmax, out: &Snapshot, input: &Snapshot, dim: usize) -> Result<()> {
    let lanes = Lanes { dim, cost: 6, spare: 0 };
    with_element!(out.dtype().computed(), T: Float => lanes.run(out, [input], |out, [values], _| {
        vectorised(#[inline(always)] |isa| lane::<T>(isa, form, out, values))
    }))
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

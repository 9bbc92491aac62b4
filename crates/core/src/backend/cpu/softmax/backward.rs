//! The gradients of softmax and of its logarithm.

use super::panel::for_terms;
use super::{BLOCK, SHORT_LANE};
use crate::backend::CHECKED_DTYPE;
use crate::backend::cpu::lanes::{Across, Lanes};
use crate::dtype::{Element, with_element};
use crate::error::Result;
use crate::formula::reduce::grouped_sum;
use crate::formula::simd::vectorised;
use crate::formula::vmath::{self, Real};
use crate::strided::Snapshot;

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
                for at in 0..out.len {
                    let (out, grad, output) =
                        (&mut out.row_mut(at)[..width], &grad.row(at)[..width], &output.row(at)[..width]);
                    for lane in 0..width {
                        out[lane] = (grad[lane] - totals[lane]) * output[lane];
                    }
                }
            },
        )
    };
    Lanes { dim, cost: 4, spare: 0 }.run_or(out, inputs, lane, Some((across, if IS_LOG { SHORT_LANE / 2 } else { 8 })))
}

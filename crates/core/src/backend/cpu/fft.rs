//! Fourier transforms, a lane at a time.

use std::slice;

use num_complex::Complex;
use rtensor_fft::{HasRoom, Plans, Precision};

use super::CHECKED_DTYPE;
use super::lanes::Lanes;
use crate::backend::Fourier;
use crate::dtype::{Element, with_element};
use crate::error::Result;
use crate::storage::cache::FFT_PLANS;
use crate::storage::check_room;
use crate::strided::Snapshot;

const PLANNED_LENGTHS: &str = "the lanes and the scratch have the plan's lengths";

pub fn fft(
    form: Fourier,
    scale: f64,
    taper: Option<&Snapshot>,
    out: &Snapshot,
    input: &Snapshot,
    dim: usize,
) -> Result<()> {
    if out.numel() == 0 {
        return Ok(());
    }
    with_element!(out.dtype().real(), T: Float => transform::<T>(form, scale.cast(), taper, out, input, dim))
        .expect(CHECKED_DTYPE)
}

fn transform<T: Precision + Element>(
    form: Fourier,
    scale: T,
    taper: Option<&Snapshot>,
    out: &Snapshot,
    input: &Snapshot,
    dim: usize,
) -> Result<()>
where
    Complex<T>: Element,
{
    let len = match form {
        Fourier::FromReal { len } | Fourier::ToReal { len } => len,
        Fourier::Complex { .. } => out.sizes()[dim],
    };
    let lanes = |numbers: usize| Lanes {
        dim,
        cost: len.ilog2() as usize + 1,
        spare: numbers.div_ceil(size_of::<u128>() / size_of::<Complex<T>>()),
    };
    // The plans for real data overwrite their input, so they get a copy, which is also where the scale goes.
    match form {
        Fourier::Complex { inverse } => {
            let plan = planned(|plans, has_room| T::complex_plan(plans, len, inverse, has_room))?;
            let scratch = plan.get_inplace_scratch_len().max(plan.get_immutable_scratch_len());
            lanes(scratch).run(out, [input], |out: &mut [Complex<T>], [values], spare| {
                if scale == T::one() {
                    return plan.process_immutable_with_scratch(values, out, numbers(spare));
                }
                copy_scaled(out, values, scale);
                plan.process_with_scratch(out, numbers(spare));
            })
        }
        Fourier::FromReal { .. } => {
            let (plan, pairs) = (planned(|plans, has_room| T::from_real_plan(plans, len, has_room))?, len.div_ceil(2));
            let taper = taper.map(|taper| {
                assert!(taper.dtype() == T::DTYPE && taper.is_contiguous() && taper.numel() == len);
                // SAFETY: the snapshot of the taper is this many contiguous elements of this type.
                unsafe { slice::from_raw_parts(taper.ptr().cast::<T>(), len) }
            });
            lanes(pairs + 1 + plan.get_scratch_len()).run(out, [input], |out, [values]: [&[T]; 1], spare| {
                let (copy, scratch) = spare.split_at_mut((len * size_of::<T>()).div_ceil(size_of::<u128>()));
                let copy = &mut numbers(copy)[..len];
                match taper {
                    Some(taper) => {
                        copy.iter_mut().zip(values).zip(taper).for_each(|((out, &x), &w)| *out = x * w * scale)
                    }
                    None => copy_scaled(copy, values, scale),
                }
                copy[values.len()..].fill(T::zero());
                plan.process_with_scratch(copy, out, numbers(scratch)).expect(PLANNED_LENGTHS);
            })
        }
        Fourier::ToReal { .. } => {
            let (plan, bins) = (planned(|plans, has_room| T::to_real_plan(plans, len, has_room))?, len / 2 + 1);
            lanes(bins + plan.get_scratch_len()).run(out, [input], |out, [values]: [&[Complex<T>]; 1], spare| {
                let (copy, scratch) = numbers::<Complex<T>>(spare).split_at_mut(bins);
                copy_scaled(copy, values, scale);
                copy[0].im = T::zero();
                if len.is_multiple_of(2) {
                    copy[bins - 1].im = T::zero();
                }
                plan.process_with_scratch(copy, out, scratch).expect(PLANNED_LENGTHS);
            })
        }
    }
}

/// rustfft aborts if it is refused memory, so the room for a plan is made sure of first.
fn planned<P>(plan: impl FnOnce(&mut Plans, HasRoom) -> Option<P>) -> Result<P> {
    let mut plans = FFT_PLANS.take(|_| true).unwrap_or_default();
    let (plan, bytes) = (plan(&mut plans, |bytes| check_room(bytes, 1).is_ok()), plans.bytes());
    FFT_PLANS.put(plans, bytes);
    plan.ok_or_else(|| error!(OutOfMemory, "not enough memory to plan the transform"))
}

fn copy_scaled<T: Copy, V: Copy + std::ops::Mul<T, Output = V>>(out: &mut [V], values: &[V], scale: T) {
    out.iter_mut().zip(values).for_each(|(out, &value)| *out = value * scale);
}

/// Working memory as real or complex floats.
fn numbers<T: Element>(spare: &mut [u128]) -> &mut [T] {
    // SAFETY: the bytes are the same, no element is more aligned than `u128`, and any bits make a float.
    unsafe { slice::from_raw_parts_mut(spare.as_mut_ptr().cast(), size_of_val(spare) / size_of::<T>()) }
}

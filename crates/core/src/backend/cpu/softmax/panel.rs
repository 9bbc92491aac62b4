//! Softmax of lanes side by side.

use crate::backend::Softmax;
use crate::backend::cpu::lanes::{Panel, State, WIDEST};
use crate::dtype::Element;
use crate::formula::simd::{Isa, vectorised};
use crate::formula::vmath::{self, Real};

/// Visits each row's `exp(values - tops)`. Several rows go through one loop, so that narrow ones fill its vectors.
#[inline(always)]
pub fn for_terms<T: Real>(values: &Panel<T>, tops: &[T], mut visit: impl FnMut(usize, &[T])) {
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

/// It takes the same steps as a single lane does.
#[inline(always)]
pub fn panel<T: Real + Element>(isa: Isa, form: Softmax, mut out: Panel<T>, values: Panel<T>, mut state: State) {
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
        for at in 0..values.len {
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
    for at in 0..values.len {
        let (out, row) = (&mut out.row_mut(at)[..width], &values.row(at)[..width]);
        for lane in 0..width {
            out[lane] = row[lane] - tops[lane] - ends[lane];
        }
    }
}

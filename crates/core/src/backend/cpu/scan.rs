//! Running sums, products and extremes.

use super::lanes::Lanes;
use super::rank::{Keyed, with_keyed};
use crate::backend::Scan;
use crate::dtype::{C128, DType, Element};
use crate::error::Result;
use crate::plan::Pinned;

pub fn scan(scan: Scan, out: &Pinned, input: &Pinned, dim: usize) -> Result<()> {
    let lanes = Lanes { dim, cost: 8, spare: 0 };
    match (scan, out.dtype().computed(), out.dtype().widest()) {
        (Scan::Sum, DType::F32, _) => running::<f32, _>(lanes, out, input, 0f64, |a, b| a + b),
        (Scan::Sum, _, DType::F64) => running::<f64, _>(lanes, out, input, 0f64, |a, b| a + b),
        (Scan::Sum, _, DType::C128) => running::<C128, _>(lanes, out, input, C128::ZERO, |a, b| a + b),
        (Scan::Sum, ..) => running::<i64, _>(lanes, out, input, 0, i64::wrapping_add),
        (Scan::Product, _, DType::F64) => running::<f64, _>(lanes, out, input, 1f64, |a, b| a * b),
        (Scan::Product, _, DType::C128) => running::<C128, _>(lanes, out, input, C128::ONE, |a, b| a * b),
        (Scan::Product, ..) => running::<i64, _>(lanes, out, input, 1, i64::wrapping_mul),
        (Scan::ArgExtreme { largest }, ..) => with_keyed!(input.dtype(), T => {
            lanes.run(out, [input], |out, [values]: [&[T]; 1], _| running_extreme(out, values, largest))
        }),
    }
}

fn running<T: Element, A: Element>(lanes: Lanes, out: &Pinned, input: &Pinned, empty: A, merge: impl Fn(A, A) -> A + Sync) -> Result<()> {
    lanes.run(out, [input], |out: &mut [T], [values]: [&[T]; 1], _| {
        let mut total = empty;
        for (out, value) in out.iter_mut().zip(values) {
            total = merge(total, value.cast());
            *out = total.cast();
        }
    })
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

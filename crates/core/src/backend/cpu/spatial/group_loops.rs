//! The vector loops of [`groups`](super::groups).

use std::ops::Range;
use std::slice;

use crate::backend::cpu::gemm::{Matrix, blocks, prefetch};
use crate::dtype::bf16;
use crate::formula::simd::{Isa, vectorised};
use crate::formula::vmath::{Real, madd};
use crate::formula::{round_to_bf16, widen_bf16};

const LANES: usize = 16;
/// The interleaved rows that are added at a time.
pub const BAND: usize = 4;

/// # Safety
/// The row has this many elements.
#[inline(always)]
pub unsafe fn line<'a, T: Copy>(rows: Matrix<T>, row: usize, len: usize) -> &'a [T] {
    // SAFETY: the caller's promise.
    unsafe { slice::from_raw_parts(rows.at(row, 0), len) }
}

/// Passes `visit` the ranges that cover a line, and meanwhile fetches as many elements at each address `ahead`.
#[inline(always)]
pub fn for_parts<T>(len: usize, ahead: &[*const T], mut visit: impl FnMut(Range<usize>)) {
    for (start, count) in blocks(len, if ahead.is_empty() { len } else { 1024 / size_of::<T>() }) {
        for next in ahead {
            for line in 0..(count * size_of::<T>()).div_ceil(64) {
                prefetch(next.wrapping_add(start).wrapping_byte_add(64 * line));
            }
        }
        visit(start..start + count);
    }
}

/// How the elements of a line lie in memory, for loops that compute in `T`.
pub trait Stored<T>: Copy {
    fn widen(self) -> T;
    fn narrow(value: T) -> Self;
}

impl<T: Real> Stored<T> for T {
    #[inline(always)]
    fn widen(self) -> T {
        self
    }
    #[inline(always)]
    fn narrow(value: T) -> T {
        value
    }
}

/// A `bfloat16` that is converted in registers.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Brain(bf16);

impl<T: Real> Stored<T> for Brain {
    #[inline(always)]
    fn widen(self) -> T {
        T::nearest(widen_bf16(self.0).into())
    }
    #[inline(always)]
    fn narrow(value: T) -> Brain {
        Brain(round_to_bf16(value.as_f64() as f32))
    }
}

#[inline(always)]
pub fn map_line<T: Real, S: Stored<T>>(
    isa: Isa,
    out: &mut [S],
    values: &[S],
    grads: Option<&[S]>,
    factors: impl Fn(usize) -> [T; 3],
    scale: impl Fn(usize) -> T,
) {
    let (values, half) = (&values[..out.len()], T::nearest(0.5));
    match grads.map(|grads| &grads[..out.len()]) {
        None => {
            for at in 0..out.len() {
                let [centre, slope, shift] = factors(at);
                out[at] = S::narrow(madd(isa, madd(isa, values[at].widen(), half, centre), slope, shift));
            }
        }
        Some(grads) => {
            for at in 0..out.len() {
                let [centre, slope, shift] = factors(at);
                let own = madd(isa, madd(isa, values[at].widen(), half, centre), slope, shift);
                out[at] = S::narrow(madd(isa, grads[at].widen(), scale(at), own));
            }
        }
    }
}

/// Adds one element's terms to the two sums.
#[inline(always)]
fn add_terms<T: Real, const GRAD: bool>(
    isa: Isa,
    [first, second]: [f64; 2],
    value: T,
    grad: T,
    centre: f64,
) -> [f64; 2] {
    let gap = value.as_f64() - centre;
    let factor = if GRAD { grad.as_f64() } else { gap };
    [first + factor, madd(isa, factor, gap, second)]
}

/// Adds some rows in turn, so that the sums are loaded and stored once for all of them.
///
/// # Safety
/// The operands have those rows, with an element for each centre.
#[inline(always)]
pub unsafe fn add_across<S: Copy, T: Real, const GRAD: bool, const LINES: usize>(
    isa: Isa,
    [firsts, seconds]: [&mut [f64]; 2],
    [values, grads]: [Matrix<S>; 2],
    centres: &[f64],
    widen: impl Fn(S) -> T,
) {
    let (firsts, seconds) = (&mut firsts[..centres.len()], &mut seconds[..centres.len()]);
    for at in 0..centres.len() {
        let mut sums = [firsts[at], seconds[at]];
        for row in 0..LINES {
            // SAFETY: the caller's promise.
            let (value, grad) = unsafe { (*values.at(row, 0).add(at), *grads.at(row, 0).add(at)) };
            sums = add_terms::<T, GRAD>(isa, sums, widen(value), widen(grad), centres[at]);
        }
        [firsts[at], seconds[at]] = sums;
    }
}

/// [`add_across`] on whole bands of `bfloat16`, which is widened in registers.
///
/// # Safety
/// The operands have `height` rows, with an element for each centre.
pub unsafe fn add_brain(
    [firsts, seconds]: [&mut [f64]; 2],
    rows: [Matrix<bf16>; 2],
    height: usize,
    centres: &[f64],
    has_grad: bool,
    is_centred: bool,
) {
    vectorised(
        #[inline(always)]
        |isa| {
            for row in (0..height).step_by(BAND) {
                let band = rows.map(|rows| rows.starting_at(row, 0));
                // SAFETY: the caller's promise.
                unsafe {
                    match has_grad {
                        true if !is_centred => add_products(isa, &mut seconds[..centres.len()], band),
                        false if !is_centred => add_products(isa, &mut seconds[..centres.len()], [band[0]; 2]),
                        true => add_across::<_, _, true, BAND>(isa, [firsts, seconds], band, centres, widen_bf16),
                        false => add_across::<_, _, false, BAND>(isa, [firsts, seconds], band, centres, widen_bf16),
                    }
                }
            }
        },
    )
}

/// # Safety
/// The operands have a band of rows, with an element for each total.
#[inline(always)]
unsafe fn add_products(isa: Isa, totals: &mut [f64], [left, right]: [Matrix<bf16>; 2]) {
    for (at, total) in totals.iter_mut().enumerate() {
        let mut sum = *total;
        for row in 0..BAND {
            // SAFETY: the caller's promise.
            let (a, b) = unsafe { (*left.at(row, 0).add(at), *right.at(row, 0).add(at)) };
            sum = madd(isa, widen_bf16(a).into(), widen_bf16(b).into(), sum);
        }
        *total = sum;
    }
}

/// The two sums of [`super::groups::Unit::sums`] over one run of values. `grads` has their length, and counts only with `GRAD`.
#[inline(always)]
pub fn sum_along<T: Real, S: Stored<T>, const GRAD: bool>(
    isa: Isa,
    values: &[S],
    grads: &[S],
    centre: f64,
) -> [f64; 2] {
    let grads = &grads[..values.len()];
    let (chunks, of_grads) = (values.as_chunks::<LANES>().0, grads.as_chunks::<LANES>().0);
    let (mut firsts, mut seconds, mut sums) = ([0.0; LANES], [0.0; LANES], [0.0; 2]);
    for chunk in 0..chunks.len() {
        for at in 0..LANES {
            [firsts[at], seconds[at]] = add_terms::<T, GRAD>(
                isa,
                [firsts[at], seconds[at]],
                chunks[chunk][at].widen(),
                of_grads[chunk][at].widen(),
                centre,
            );
        }
    }
    for at in chunks.len() * LANES..values.len() {
        sums = add_terms::<T, GRAD>(isa, sums, values[at].widen(), grads[at].widen(), centre);
    }
    if chunks.is_empty() { sums } else { [total(firsts) + sums[0], total(seconds) + sums[1]] }
}

/// Out of line, since the compiler otherwise narrows the main loop's vectors to suit the end of this tree.
#[inline(never)]
pub fn total<const N: usize>(lanes: [f64; N]) -> f64 {
    let mut four = [lanes[0], lanes[1], lanes[2], lanes[3]];
    for at in 4..N {
        four[at % 4] += lanes[at];
    }
    (four[0] + four[2]) + (four[1] + four[3])
}

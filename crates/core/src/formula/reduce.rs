//! Turns a reduction's functions of elements into its two vectorised loops.

use std::hint::{black_box, select_unpredictable};

use super::kernel::{conjure, tuned_for};
use super::vmath::Real;
use super::widen_bf16;
use crate::dtype::{DType, Element, bf16};
use crate::formula::extremum::Extreme;

/// Independent accumulators along a contiguous run: they fill the vector units and shorten each chain of roundings.
const LANES: usize = 32;

/// Contiguous rows that start `pitch` bytes apart.
#[derive(Clone, Copy)]
pub struct Rows {
    pub first: *const u8,
    pub pitch: isize,
}

impl Rows {
    #[inline(always)]
    fn row(self, index: usize) -> *const u8 {
        self.first.wrapping_offset(index as isize * self.pitch)
    }
}

/// Writes `count` results, each from `len` elements and one centre.
type Loop = unsafe fn(results: *mut u8, source: Rows, centres: *const f64, len: usize, count: usize);

#[derive(Clone, Copy)]
pub struct ReduceKernel {
    /// One result from each contiguous row.
    pub(crate) rows: Loop,
    /// One result from each column of contiguous rows.
    pub(crate) columns: Loop,
    /// `columns` for `bfloat16` elements, where they lie.
    pub(crate) bf16_columns: Option<Loop>,
    pub accumulator: DType,
}

/// Folds a slice in a fixed order that vectorises.
#[inline(always)]
pub(crate) fn fold_lanes<T: Copy, A: Copy>(
    values: &[T],
    empty: A,
    lift: impl Fn(T) -> A,
    merge: impl Fn(A, A) -> A,
) -> A {
    let Some(last) = values.last_chunk::<LANES>() else { return fold_in_turn(values, empty, &lift, &merge) };
    let (mut lanes, mut tail) = fold_chunks(values, empty, &lift, &merge);
    if tail.len() >= 8 {
        let is_new = in_tail(std::mem::take(&mut tail).len());
        for lane in 0..LANES {
            lanes[lane] = merge(lanes[lane], select_unpredictable(is_new[lane] < 0, lift(last[lane]), empty));
        }
    }
    fold_in_turn(tail, merge_eight(narrowed(lanes, &merge), &merge), &lift, &merge)
}

/// The accumulators after all whole chunks, and the values that are left.
#[inline(always)]
fn fold_chunks<'a, T: Copy, A: Copy>(
    values: &'a [T],
    empty: A,
    lift: &impl Fn(T) -> A,
    merge: &impl Fn(A, A) -> A,
) -> ([A; LANES], &'a [T]) {
    let (mut lanes, (chunks, tail)) = ([empty; LANES], values.as_chunks::<LANES>());
    for chunk in chunks {
        for lane in 0..LANES {
            lanes[lane] = merge(lanes[lane], lift(chunk[lane]));
        }
    }
    (lanes, tail)
}

/// A tail is quickest as the end of one more chunk, which reaches back over values that have been counted. This is
/// negative for the others.
#[inline(always)]
fn in_tail(len: usize) -> &'static [i32] {
    static SIGNS: [[i32; LANES]; 2] = [[0; LANES], [-1; LANES]];
    &SIGNS.as_flattened()[len % LANES..][..LANES]
}

#[inline(always)]
fn fold_in_turn<T: Copy, A: Copy>(values: &[T], mut total: A, lift: &impl Fn(T) -> A, merge: &impl Fn(A, A) -> A) -> A {
    for &value in values {
        total = merge(total, lift(value));
    }
    total
}

#[inline(always)]
fn narrowed<A: Copy>(lanes: [A; LANES], merge: &impl Fn(A, A) -> A) -> [A; 8] {
    let lanes = black_box(lanes);
    let mut eight = [lanes[0]; 8];
    for lane in 0..8 {
        eight[lane] = merge(merge(lanes[lane], lanes[lane + 16]), merge(lanes[lane + 8], lanes[lane + 24]));
    }
    eight
}

/// Out of line, since the compiler otherwise narrows the main loop's vectors to suit the end of this tree.
#[inline(never)]
fn merge_eight<A: Copy>(mut lanes: [A; 8], merge: &impl Fn(A, A) -> A) -> A {
    for width in [4, 2, 1] {
        for lane in 0..width {
            lanes[lane] = merge(lanes[lane], lanes[lane + width]);
        }
    }
    lanes[0]
}

impl ReduceKernel {
    /// `lift` takes an element and its result's centre to an accumulator; `merge` joins two, and ignores `empty`.
    pub fn new<T: Element, A: Element, E, L, M>(_empty: E, _lift: L, _merge: M) -> ReduceKernel
    where
        E: Fn() -> A + Copy,
        L: Fn(T, f64) -> A + Copy,
        M: Fn(A, A) -> A + Copy,
    {
        // SAFETY: this function was given an `E`, an `L` and an `M`; the driver supplies the rows, centres and room.
        let rows: Loop = |results, source, centres, len, count| unsafe {
            tuned_for::<T, _>(
                #[inline(always)]
                move |_| {
                    for i in 0..count {
                        let row = std::slice::from_raw_parts(source.row(i).cast::<T>(), len);
                        let centre = centres.add(i).read();
                        let total = fold_lanes(row, conjure::<E>()(), |x| conjure::<L>()(x, centre), conjure::<M>());
                        results.cast::<A>().add(i).write(total);
                    }
                },
            )
        };
        // SAFETY: as above.
        let columns: Loop = |results, source, centres, len, count| unsafe {
            tuned_for::<T, _>(
                #[inline(always)]
                move |_| {
                    let (results, lift, merge) = (results.cast::<A>(), conjure::<L>(), conjure::<M>());
                    let empty = black_box(conjure::<E>()());
                    (0..count).for_each(|i| results.add(i).write(empty));
                    // A bare choice between two floats would become a masked store, which is slow on some processors.
                    // Merging with the hidden `empty` prevents that.
                    let may_choose =
                        const { matches!((T::DTYPE, A::DTYPE), (DType::F32, DType::F32) | (DType::F64, DType::F64)) };
                    let add = |i: usize, more: A| {
                        let merged = merge(results.add(i).read(), more);
                        results.add(i).write(if may_choose { merge(merged, empty) } else { merged })
                    };
                    let at = |row: usize, i: usize| lift(source.row(row).cast::<T>().add(i).read(), *centres.add(i));
                    for row in (0..len / 4).map(|group| 4 * group) {
                        for i in 0..count {
                            let group = merge(merge(at(row, i), at(row + 1, i)), merge(at(row + 2, i), at(row + 3, i)));
                            add(i, group);
                        }
                    }
                    for row in len / 4 * 4..len {
                        for i in 0..count {
                            add(i, at(row, i));
                        }
                    }
                },
            )
        };
        ReduceKernel { rows, columns, bf16_columns: None, accumulator: A::DTYPE }
    }
}

impl ReduceKernel {
    /// Replaces the loop over rows with `row`, which is given contiguous elements and perhaps none.
    pub fn with_rows<T: Element, A: Element, F: Fn(&[T]) -> A + Copy>(self, _row: F) -> ReduceKernel {
        assert!(self.accumulator == A::DTYPE);
        // SAFETY: this function was given an `F`; the driver supplies the rows, and room for a result from each.
        let rows: Loop = |results, source, _, len, count| unsafe {
            tuned_for::<T, _>(
                #[inline(always)]
                move |_| {
                    for i in 0..count {
                        let row = std::slice::from_raw_parts(source.row(i).cast::<T>(), len);
                        results.cast::<A>().add(i).write(conjure::<F>()(row));
                    }
                },
            )
        };
        ReduceKernel { rows, ..self }
    }

    /// Speeds up a float32 sum, which widening limits, by adding groups of four before it.
    pub fn with_groups(self) -> ReduceKernel {
        let bf16_columns = Some(grouped_columns::<bf16> as Loop);
        ReduceKernel { columns: grouped_columns::<f32>, bf16_columns, ..self }.with_grouped_terms(|x| x)
    }

    /// Likewise for the rows of a float32 sum of some `term` of each element.
    pub fn with_grouped_terms<F: Fn(f32) -> f32 + Copy>(self, _term: F) -> ReduceKernel {
        self.with_rows(
            #[inline(always)]
            |row: &[f32]| {
                // SAFETY: this function was given an `F`.
                let term = unsafe { conjure::<F>() };
                match grouped_sum(row, term) {
                    total if total.is_finite() => total,
                    _ => fold_lanes(row, 0.0, |x| f64::from(term(x)), |a, b| a + b),
                }
            },
        )
    }

    /// Likewise for the rows of a sum of squares about zero.
    pub fn with_grouped_squares(self) -> ReduceKernel {
        self.with_rows(
            #[inline(always)]
            |row: &[f32]| match grouped_sum(row, |x| x * x) {
                // No square has overflowed, and those that underflowed do not matter.
                total @ 1e-25..f64::MAX => total,
                _ => fold_lanes(row, 0.0, |x| f64::from(x) * f64::from(x), |a, b| a + b),
            },
        )
    }

    /// For the rows of a real product, which the compiler leaves scalar if the tail is one more chunk.
    pub fn with_product_rows<T: Element + Real>(self) -> ReduceKernel {
        self.with_rows(
            #[inline(always)]
            |row: &[T]| {
                let (lift, times) = (|x: T| x.as_f64(), |a: f64, b: f64| a * b);
                let (lanes, tail) = fold_chunks(row, 1.0, &lift, &times);
                let whole = if row.len() < LANES { 1.0 } else { merge_eight(narrowed(lanes, &times), &times) };
                fold_in_turn(tail, whole, &lift, &times)
            },
        )
    }

    /// For the rows of a floating-point maximum, or minimum.
    pub fn with_extreme_rows<T: Element + Extreme + Real, const LARGEST: bool>(self) -> ReduceKernel {
        self.with_rows(
            #[inline(always)]
            |row: &[T]| match (row.is_empty(), LARGEST) {
                (false, _) => T::extreme(row, LARGEST),
                (true, true) => T::neg_infinity(),
                (true, false) => T::infinity(),
            },
        )
    }
}

/// A [`Loop`] that sums columns of `float32` or `bfloat16`, in groups of four rows and then in double precision.
unsafe fn grouped_columns<S: Element>(results: *mut u8, source: Rows, _: *const f64, len: usize, count: usize) {
    // SAFETY: the driver supplies contiguous rows of `S`, and room for a result from each column.
    unsafe {
        tuned_for::<f32, _>(
            #[inline(always)]
            move |_| {
                let totals = std::slice::from_raw_parts_mut(results.cast::<f64>(), count);
                let at = |row: usize, i: usize| {
                    let element = source.row(row).cast::<S>().add(i);
                    if const { matches!(S::DTYPE, DType::BF16) } {
                        widen_bf16(element.cast::<bf16>().read())
                    } else {
                        element.cast::<f32>().read()
                    }
                };
                let group =
                    |row: usize, i: usize| f64::from((at(row, i) + at(row + 1, i)) + (at(row + 2, i) + at(row + 3, i)));
                totals.as_mut_ptr().write_bytes(0, count);
                for row in (0..len / 8).map(|pair| 8 * pair) {
                    for (i, total) in totals.iter_mut().enumerate() {
                        *total += group(row, i) + group(row + 4, i);
                    }
                }
                // A group may overflow although the whole sum does not.
                let is_finite = len < 8 || totals.iter().fold(true, |all, total| all & total.is_finite());
                if !is_finite {
                    totals.fill(0.0);
                }
                for row in if is_finite { len / 8 * 8 } else { 0 }..len {
                    for (i, total) in totals.iter_mut().enumerate() {
                        *total += f64::from(at(row, i));
                    }
                }
            },
        )
    }
}

/// The sum of each value's `term`, added in groups of four in their own precision and then in double.
#[inline(always)]
pub(crate) fn grouped_sum<T: Real>(values: &[T], term: impl Fn(T) -> T) -> f64 {
    let add = |a: f64, b: f64| a + b;
    let Some(last) = values.last_chunk::<LANES>() else {
        return fold_in_turn(values, 0.0, &|x| term(x).as_f64(), &add);
    };
    let (mut rest, mut eight) = (values, [0.0; 8]);
    // More accumulators repay merging them only in a long run.
    if values.len() >= 32 * LANES {
        let (groups, mut lanes);
        ((groups, rest), lanes) = (values.as_chunks::<{ 4 * LANES }>(), [0.0; LANES]);
        for group in groups {
            for lane in 0..LANES {
                let at = |part: usize| term(group[part * LANES + lane]);
                lanes[lane] += ((at(0) + at(1)) + (at(2) + at(3))).as_f64();
            }
        }
        eight = narrowed(lanes, &add);
    }
    let (groups, tail) = rest.as_chunks::<LANES>();
    for group in groups {
        for (lane, total) in eight.iter_mut().enumerate() {
            let at = |part: usize| term(group[part * 8 + lane]);
            *total += ((at(0) + at(1)) + (at(2) + at(3))).as_f64();
        }
    }
    let is_new = in_tail(tail.len());
    for (lane, total) in eight.iter_mut().enumerate() {
        let at =
            |part: usize| select_unpredictable(is_new[part * 8 + lane] < 0, term(last[part * 8 + lane]), T::zero());
        *total += ((at(0) + at(1)) + (at(2) + at(3))).as_f64();
    }
    merge_eight(eight, &add)
}

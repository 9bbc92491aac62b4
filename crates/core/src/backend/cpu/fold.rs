//! Turns a reduction's functions of elements into its two vectorised loops.

use super::grid::Grid;
use super::kernel::{conjure, tuned_for};
use crate::dtype::{DType, Element};

/// Independent accumulators along a contiguous run: they fill the vector units and shorten each chain of roundings.
const LANES: usize = 32;

/// Writes `count` results, each from `len` elements and one centre.
type Loop = unsafe fn(results: *mut u8, source: Grid, centres: *const f64, len: usize, count: usize);

#[derive(Clone, Copy)]
pub struct FoldKernel {
    /// One result from each contiguous row.
    pub(super) rows: Loop,
    /// One result from each column of contiguous rows.
    pub(super) columns: Loop,
    pub accumulator: DType,
}

/// Folds a slice in a fixed order that vectorises.
#[inline(always)]
pub(super) fn fold_lanes<T: Copy, A: Copy>(
    values: &[T],
    empty: A,
    lift: impl Fn(T) -> A,
    merge: impl Fn(A, A) -> A,
) -> A {
    let (chunks, tail) = values.as_chunks::<LANES>();
    let mut total = empty;
    if !chunks.is_empty() {
        let mut lanes = [empty; LANES];
        for chunk in chunks {
            for lane in 0..LANES {
                lanes[lane] = merge(lanes[lane], lift(chunk[lane]));
            }
        }
        total = merge_lanes(lanes, &merge);
    }
    for &value in tail {
        total = merge(total, lift(value));
    }
    total
}

/// Out of line, since the compiler otherwise narrows the main loop's vectors to suit the end of this tree.
#[inline(never)]
fn merge_lanes<A: Copy>(mut lanes: [A; LANES], merge: &impl Fn(A, A) -> A) -> A {
    for width in [16, 8, 4, 2, 1] {
        for lane in 0..width {
            lanes[lane] = merge(lanes[lane], lanes[lane + width]);
        }
    }
    lanes[0]
}

impl FoldKernel {
    /// `lift` takes an element and its result's centre to an accumulator; `merge` joins two, and ignores `empty`.
    pub fn new<T: Element, A: Element, E, L, M>(_empty: E, _lift: L, _merge: M) -> FoldKernel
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
                        let row = std::slice::from_raw_parts(source.at(0, i).ptr.cast::<T>(), len);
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
                    (0..count).for_each(|i| results.add(i).write(conjure::<E>()()));
                    let at =
                        |row: usize, i: usize| lift(source.at(0, row).ptr.cast::<T>().add(i).read(), *centres.add(i));
                    for row in (0..len / 4).map(|group| 4 * group) {
                        for i in 0..count {
                            let group = merge(merge(at(row, i), at(row + 1, i)), merge(at(row + 2, i), at(row + 3, i)));
                            results.add(i).write(merge(results.add(i).read(), group));
                        }
                    }
                    for row in len / 4 * 4..len {
                        for i in 0..count {
                            results.add(i).write(merge(results.add(i).read(), at(row, i)));
                        }
                    }
                },
            )
        };
        FoldKernel { rows, columns, accumulator: A::DTYPE }
    }
}

impl FoldKernel {
    /// Speeds up the rows of a float32 sum, which widening limits, by adding groups of four before it.
    pub fn with_grouped_rows(self) -> FoldKernel {
        assert!(self.accumulator == DType::F64);
        // SAFETY: the driver supplies contiguous float32 rows, and room for a result from each.
        let rows: Loop = |results, source, _, len, count| unsafe {
            tuned_for::<f32, _>(
                #[inline(always)]
                move |_| {
                    for i in 0..count {
                        let row = std::slice::from_raw_parts(source.at(0, i).ptr.cast::<f32>(), len);
                        results.cast::<f64>().add(i).write(grouped_sum(row));
                    }
                },
            )
        };
        FoldKernel { rows, ..self }
    }
}

#[inline(always)]
fn grouped_sum(values: &[f32]) -> f64 {
    let add = |a: f64, b: f64| a + b;
    let (groups, tail) = values.as_chunks::<{ 4 * LANES }>();
    let mut lanes = [0.0; LANES];
    for group in groups {
        for lane in 0..LANES {
            let at = |part: usize| group[part * LANES + lane];
            lanes[lane] += f64::from((at(0) + at(1)) + (at(2) + at(3)));
        }
    }
    let head = if groups.is_empty() { 0.0 } else { merge_lanes(lanes, &add) };
    // A group may overflow although the whole sum does not.
    if head.is_finite() {
        head + fold_lanes(tail, 0.0, f64::from, add)
    } else {
        fold_lanes(values, 0.0, f64::from, add)
    }
}

//! The epilogue that nearly every convolutional network has, in a form that a kernel applies to its sums in registers.

// Constant trip counts over indices are what lets the compiler keep the arrays in registers.
#![expect(clippy::needless_range_loop)]

use crate::backend::chain::{Action, Chain, Input, Link, Memory, Place};
use crate::backend::cpu::gemm::{FloatVector, prefetch};
use crate::dtype::{DType, Element};

/// Batch norm, an addition and a clamp, any of which may be absent, on `float32` rows that have a column for each channel.
#[derive(Clone, Copy, Default)]
pub struct Tail {
    /// The mean, the slope and the bias of each column.
    norm: Option<[*const f32; 3]>,
    /// A matrix, and the elements from one of its rows to the next.
    addend: Option<(*const f32, usize)>,
    bounds: Option<[f32; 2]>,
}

// SAFETY: it is only addresses, of memory that nothing writes while the epilogue runs.
unsafe impl Sync for Tail {}

impl Tail {
    /// The chain, if it has this form for rows of `width`, and stores nothing but its last value, over `result`.
    pub(super) fn of(chain: &Chain, memory: Memory, result: usize, width: usize) -> Option<Tail> {
        let last = &chain.links.last()?.out;
        let is_in_place = memory.stored == [last.value] && memory.of(last.value).ptr() == memory.of(result).ptr();
        if !is_in_place || chain.links.iter().any(|link| chain.pitch_of(&link.out, width) != Some(width)) {
            return None;
        }
        let is_given = |place: &Place| place.value != result && chain.links.iter().all(|x| x.out.value != place.value);
        let matrix = |input: &Input| match input {
            Input::Tensor(place) if place.dtype == DType::F32 && is_given(place) => {
                let first = memory.of(place.value).ptr().wrapping_add(place.offset).cast_const().cast::<f32>();
                Some((first, chain.pitch_of(place, width)?))
            }
            _ => None,
        };
        let row = |input: &Input| matrix(input).filter(|&(_, pitch)| pitch == 0).map(|(first, _)| first);
        let bound = |input: &Input| match *input {
            Input::Number(number) => Some(f32::from_scalar(number)).filter(|bound| !bound.is_nan()),
            Input::Tensor(_) => None,
        };
        let (mut tail, mut previous) = (Tail::default(), result);
        for Link { action, out, inputs, .. } in &chain.links {
            let Action::Map(map, DType::F32) = action else { return None };
            let is_previous =
                |input: &Input| matches!(input, Input::Tensor(x) if x.value == previous && x.dtype == DType::F32);
            if out.dtype != DType::F32 || tail.bounds.is_some() {
                return None;
            }
            match (map.name, &inputs[..]) {
                ("BATCH_NORM", [x, mean, slope, bias]) if is_previous(x) && previous == result => {
                    tail.norm = Some([row(mean)?, row(slope)?, row(bias)?])
                }
                ("add", [x, y]) if (is_previous(x) || is_previous(y)) && tail.addend.is_none() => {
                    tail.addend = Some(matrix(if is_previous(x) { y } else { x })?)
                }
                ("relu", [x]) if is_previous(x) => tail.bounds = Some([0.0, f32::INFINITY]),
                ("hardtanh", [x, low, high]) if is_previous(x) => tail.bounds = Some([bound(low)?, bound(high)?]),
                _ => return None,
            }
            previous = out.value;
        }
        Some(tail)
    }

    /// Fetches what a row will need from `column` on.
    #[inline(always)]
    pub fn prefetch(&self, row: usize, column: usize) {
        if let Some((first, pitch)) = self.addend {
            prefetch(first.wrapping_add(row * pitch + column));
        }
    }

    /// Finishes the vectors from `column` on in each of these rows, with the roundings of the operators themselves.
    ///
    /// # Safety
    /// The result has those elements, and the processor has `V`'s instruction set.
    #[inline(always)]
    pub unsafe fn apply<V: FloatVector, const ROWS: usize, const VECTORS: usize>(
        &self,
        values: &mut [[V; VECTORS]; ROWS],
        rows: [usize; ROWS],
        column: usize,
    ) {
        // SAFETY: the caller's promise; each operand has an element for each of the result's.
        unsafe {
            if let Some([mean, slope, bias]) = self.norm {
                for vector in 0..VECTORS {
                    let at = column + vector * V::LANES;
                    let shift = V::load(mean.add(at)).times(V::splat(-0.5));
                    let (slope, bias) = (V::load(slope.add(at)).times(V::splat(2.0)), V::load(bias.add(at)));
                    for row in 0..ROWS {
                        let centred = values[row][vector].times_plus(V::splat(0.5), shift);
                        values[row][vector] = centred.times_plus(slope, bias);
                    }
                }
            }
            if let Some((first, pitch)) = self.addend {
                for row in 0..ROWS {
                    for vector in 0..VECTORS {
                        let term = V::load(first.add(rows[row] * pitch + column + vector * V::LANES));
                        values[row][vector] = values[row][vector].plus(term);
                    }
                }
            }
            if let Some([low, high]) = self.bounds {
                for row in 0..ROWS {
                    for vector in 0..VECTORS {
                        values[row][vector] = values[row][vector].clamp(V::splat(low), V::splat(high));
                    }
                }
            }
        }
    }

    /// Finishes a stored rectangle of rows that are `pitch` apart, which starts at `first`, in this row and column.
    ///
    /// # Safety
    /// As for [`Tail::apply`], and the width is in whole vectors.
    pub(super) unsafe fn apply_in_place<V: FloatVector>(
        &self,
        (first, pitch): (*mut f32, usize),
        [row, column]: [usize; 2],
        [width, height]: [usize; 2],
    ) {
        // SAFETY: the caller's promise.
        unsafe {
            V::compiled(
                #[inline(always)]
                move || {
                    const ROWS: usize = 6;
                    let tail = *self;
                    for down in (0..height).step_by(ROWS) {
                        // Spare rows repeat the last, and store what it stores.
                        let own: [usize; ROWS] = std::array::from_fn(|at| (down + at).min(height - 1));
                        for across in (0..width / V::LANES).map(|vector| vector * V::LANES) {
                            let mut values = [[V::splat(0.0)]; ROWS];
                            for at in 0..ROWS {
                                values[at][0] = V::load(first.add(own[at] * pitch + across));
                            }
                            tail.apply(&mut values, own.map(|down| row + down), column + across);
                            for at in 0..ROWS {
                                values[at][0].store(first.add(own[at] * pitch + across));
                            }
                        }
                    }
                },
            )
        }
    }
}

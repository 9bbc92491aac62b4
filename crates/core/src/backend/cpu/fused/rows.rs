//! Normalising each row of a matrix by its own statistics.

use std::ops::Range;
use std::slice;

use super::stage::{Stage, write_back};
use super::{check_operand, update};
use crate::backend::SUMMED_ROWS;
use crate::backend::cpu::CHECKED_DTYPE;
use crate::backend::cpu::gemm::blocks;
use crate::backend::cpu::grid::Grid;
use crate::backend::cpu::spatial::{for_parts, sum_along, total};
use crate::dtype::{DType, Element, with_element};
use crate::error::Result;
use crate::formula::reduce::fold_lanes;
use crate::formula::simd::{Isa, vectorised};
use crate::formula::vmath::{Real, madd};
use crate::parallel;
use crate::strided::Snapshot;

const LANES: usize = 8;
const ONE_PASS_LEN: usize = 1 << 14;
/// The elements that are widened or gathered at a time, unless one row has more.
const STAGED: usize = 2048;
const EXTREME_UNIT: f64 = (1u64 << 40) as f64;

/// `(values - mean) / sqrt(variance + eps) * weight + bias`.
pub struct Normalisation<'a> {
    pub values: &'a Snapshot,
    pub weight: Option<&'a Snapshot>,
    /// For each row, its mean and its inverse deviation, in `float64`.
    pub statistics: &'a Snapshot,
    /// Otherwise the mean counts as 0.
    pub is_centred: bool,
}

/// # Safety
/// The operand is a contiguous matrix of `T` with this row, which nothing else writes while the slice lives.
#[inline(always)]
unsafe fn row<'a, T>(operand: &Snapshot, index: usize) -> &'a mut [T] {
    let len = operand.sizes()[1];
    // SAFETY: the caller's promise.
    unsafe { slice::from_raw_parts_mut(operand.ptr().cast::<T>().add(index * len), len) }
}

/// # Safety
/// As for [`row`].
#[inline(always)]
unsafe fn read<'a, T>(operand: &Snapshot, index: usize) -> &'a [T] {
    let len = operand.sizes()[1];
    // SAFETY: the caller's promise.
    unsafe { slice::from_raw_parts(operand.ptr().cast::<T>().add(index * len), len) }
}

/// Passes some rows of matrices to `visit`, with their index, in the dtype `T`: a row of `out` to fill, and
/// one of each input.
///
/// # Safety
/// The matrices have the same shape and these rows, and those of `out` are the caller's to write.
#[inline(always)]
unsafe fn for_rows<T: Element, const N: usize>(
    rows: Range<usize>,
    (out, out_stage): (&Snapshot, &mut Stage<T>),
    (inputs, stages): ([&Snapshot; N], &mut [Stage<T>; N]),
    mut visit: impl FnMut(usize, &mut [T], [&[T]; N]),
) {
    #[inline(always)]
    fn rows_from(matrix: &Snapshot, first: usize) -> Grid {
        let (dtype, size) = (matrix.dtype(), matrix.dtype().size() as isize);
        Grid {
            ptr: matrix.ptr(),
            step: matrix.strides[1].wrapping_mul(size),
            pitch: matrix.strides[0].wrapping_mul(size),
            dtype,
        }
        .at(0, first)
    }
    let len = out.sizes()[1];
    for (first, count) in blocks(rows.len(), (STAGED / len).max(1)).map(|(at, count)| (rows.start + at, count)) {
        // SAFETY: the caller's promise, and the stages have room for this many rows.
        unsafe {
            let results = out_stage.rows_for(rows_from(out, first), len);
            let mut given = [results; N];
            for at in 0..N {
                given[at] = stages[at].read_rows(rows_from(inputs[at], first), count, len);
            }
            for row in 0..count {
                let mut inputs = [&[][..]; N];
                for at in 0..N {
                    inputs[at] = slice::from_raw_parts(given[at].at(row, 0), len);
                }
                visit(first + row, slice::from_raw_parts_mut(results.at(row, 0), len), inputs);
            }
            write_back(results, rows_from(out, first), count, len);
        }
    }
}

/// Takes a value to its standard score. What rounding the mean loses matters if the mean dwarfs the spread.
#[inline(always)]
fn scorer<T: Real>(isa: Isa, mean: f64, scale: f64) -> impl Fn(T) -> T + Copy {
    // An exact change of unit keeps the difference and the scale of an extreme row in range.
    let unit = match scale {
        ..1e-30 => 1.0 / EXTREME_UNIT,
        1e30.. if mean.abs() < 1.0 => EXTREME_UNIT,
        _ => 1.0,
    };
    let centre = T::nearest(mean * unit);
    let (loss, scale, unit) = (T::nearest(mean * unit - centre.as_f64()), T::nearest(scale / unit), T::nearest(unit));
    #[inline(always)]
    move |x| (madd(isa, x, unit, -centre) - loss) * scale
}

/// The sums of `pulled` and of its products with `score`. They are wide, but for groups of four.
#[inline(always)]
fn gradient_sums<T: Real>(pulled: &[T], values: &[T], score: impl Fn(T) -> T) -> [f64; 2] {
    let values = &values[..pulled.len()];
    let (grads, chunks) = (pulled.as_chunks::<{ 4 * LANES }>().0, values.as_chunks::<{ 4 * LANES }>().0);
    let (mut plain, mut scored, mut rest) = ([0.0; LANES], [0.0; LANES], [0.0; 2]);
    for chunk in 0..grads.len() {
        let (grads, mut products) = (grads[chunk], chunks[chunk]);
        for at in 0..4 * LANES {
            products[at] = grads[at] * score(products[at]);
        }
        for at in 0..LANES {
            let (b, c, d) = (at + LANES, at + 2 * LANES, at + 3 * LANES);
            plain[at] += ((grads[at] + grads[b]) + (grads[c] + grads[d])).as_f64();
            scored[at] += ((products[at] + products[b]) + (products[c] + products[d])).as_f64();
        }
    }
    for at in grads.len() * 4 * LANES..pulled.len() {
        rest = [rest[0] + pulled[at].as_f64(), rest[1] + (pulled[at] * score(values[at])).as_f64()];
    }
    if grads.is_empty() { rest } else { [total(plain) + rest[0], total(scored) + rest[1]] }
}

impl Normalisation<'_> {
    fn check<'a>(&self, alike: &[&Snapshot], parameters: impl IntoIterator<Item = &'a Snapshot>) -> Result<()> {
        let (sizes, dtype) = (self.values.sizes(), self.values.dtype());
        dtype.check_float()?;
        check_operand(self.statistics, &[sizes[0], 2], DType::F64)?;
        alike.iter().chain([&self.values]).try_for_each(|matrix| check_operand(matrix, sizes, dtype))?;
        parameters.into_iter().try_for_each(|parameter| check_operand(parameter, &[1, sizes[1]], dtype.computed()))
    }

    fn stage<T: Element>(&self) -> Stage<T> {
        Stage::new(STAGED.max(self.values.sizes()[1]))
    }

    /// Fills `out` and the statistics. The parameters are matrices of one row, in the dtype of kernels.
    pub fn forward(&self, out: &Snapshot, bias: Option<&Snapshot>, eps: f64) -> Result<()> {
        self.check(&[out], self.weight.into_iter().chain(bias))?;
        let (dtype, work) = (out.dtype().computed(), 3 * out.numel());
        with_element!(dtype, T: Float => parallel::for_ranges(out.sizes()[0], work, &|rows| {
            let (mut stage, mut stages) = (self.stage::<T>(), [self.stage()]);
            // SAFETY: the operands have these rows, and each task writes its own.
            vectorised(#[inline(always)] |isa| unsafe {
                for_rows(rows, (out, &mut stage), ([self.values], &mut stages), #[inline(always)] |index, out, [values]| {
                    self.forward_row(isa, out, values, bias, eps, index)
                })
            })
        }))
        .expect(CHECKED_DTYPE);
        Ok(())
    }

    #[inline(always)]
    fn moments<T: Real>(&self, values: &[T]) -> (f64, f64) {
        let (count, add) = (values.len() as f64, |a, b| a + b);
        // About one of its own values, a row's squares exceed its scatter at most `count` times. Double precision has
        // room for that loss if the values are single, which saves a pass.
        if let (true, 4, 1..=ONE_PASS_LEN) = (self.is_centred, size_of::<T>(), values.len()) {
            let first = values[0].as_f64();
            let [sum, square] = sums_about(values, first);
            return (first + sum / count, (square - sum * (sum / count)) / count);
        }
        let mean = if self.is_centred { fold_lanes(values, 0.0, T::as_f64, add) / count } else { 0.0 };
        (mean, fold_lanes(values, 0.0, |x| (x.as_f64() - mean) * (x.as_f64() - mean), add) / count)
    }

    /// The mean and inverse deviation of an extreme row. Multiplying it by `factor` brings its squares in range.
    #[cold]
    fn careful_statistics<T: Real>(&self, values: &[T], eps: f64, factor: f64) -> (f64, f64) {
        let (count, add, scaled) = (values.len() as f64, |a, b| a + b, |x: T| x.as_f64() * factor);
        // Summing gaps gives a constant row its exact mean.
        let first = scaled(values[0]);
        let mean =
            if self.is_centred { first + fold_lanes(values, 0.0, |x| scaled(x) - first, add) / count } else { 0.0 };
        let deviation = (fold_lanes(values, 0.0, |x| (scaled(x) - mean).powi(2), add) / count).sqrt() / factor;
        (mean / factor, deviation.hypot(eps.sqrt()).recip())
    }

    #[inline(always)]
    unsafe fn forward_row<T: Real>(
        &self,
        isa: Isa,
        out: &mut [T],
        values: &[T],
        bias: Option<&Snapshot>,
        eps: f64,
        index: usize,
    ) {
        // SAFETY: the caller's promise, which is that of `row`.
        let (statistics, weight, bias) = unsafe {
            (row::<f64>(self.statistics, index), self.weight.map(|x| read::<T>(x, 0)), bias.map(|x| read::<T>(x, 0)))
        };
        let (mean, variance) = self.moments(values);
        let (mean, scale) = match variance + eps {
            square if size_of::<T>() == 8 && !square.is_normal() => {
                self.careful_statistics(values, eps, 2f64.powi(if square < 1.0 { 600 } else { -600 }))
            }
            // So slight a spread may be only the error of the mean.
            _ if size_of::<T>() == 8 && variance < 1e-24 * mean * mean => self.careful_statistics(values, eps, 1.0),
            square => (mean, square.sqrt().recip()),
        };
        statistics.copy_from_slice(&[mean, scale]);
        let score = scorer::<T>(isa, mean, scale);
        for_parts(
            values.len(),
            &[values.as_ptr_range().end],
            #[inline(always)]
            |part| {
                let (out, values) = (&mut out[part.clone()], &values[part.clone()]);
                match (weight.map(|weight| &weight[part.clone()]), bias.map(|bias| &bias[part.clone()])) {
                    (Some(weight), Some(bias)) => {
                        update(out, |_, at| madd(isa, score(values[at]), weight[at], bias[at]))
                    }
                    (Some(weight), None) => update(out, |_, at| score(values[at]) * weight[at]),
                    (None, Some(bias)) => update(out, |_, at| score(values[at]) + bias[at]),
                    (None, None) => update(out, |_, at| score(values[at])),
                }
            },
        );
    }

    /// Fills `out` with the gradient of the values. Each of `sums` gets a row for every [`SUMMED_ROWS`]; those add up
    /// to the gradients of the weight and of the bias.
    pub fn backward(&self, out: &Snapshot, grad: &Snapshot, sums: Option<[&Snapshot; 2]>) -> Result<()> {
        self.check(&[out, grad], self.weight)?;
        let (rows, dtype) = (out.sizes()[0], out.dtype().computed());
        let step = if sums.is_some() { SUMMED_ROWS } else { 1 };
        with_element!(dtype, T: Float => parallel::for_ranges(rows.div_ceil(step), 4 * out.numel(), &|parts| {
            let (mut stage, mut stages) = (self.stage::<T>(), [self.stage(), self.stage()]);
            let (own, inputs) = (parts.start * step..rows.min(parts.end * step), [grad, self.values]);
            // SAFETY: the operands have these rows, and each task writes its own.
            vectorised(#[inline(always)] |isa| unsafe {
                let mut open = None;
                for_rows(own, (out, &mut stage), (inputs, &mut stages), #[inline(always)] |index, out, [grad, values]| {
                    if index % SUMMED_ROWS == 0 {
                        open = sums.map(|sums| sums.map(|sum| row::<T>(sum, index / SUMMED_ROWS)));
                        open.iter_mut().flatten().for_each(|sum| sum.fill(0.0));
                    }
                    self.backward_row(isa, out, grad, values, &mut open, index)
                })
            })
        }))
        .expect(CHECKED_DTYPE);
        Ok(())
    }

    #[inline(always)]
    unsafe fn backward_row<T: Real>(
        &self,
        isa: Isa,
        out: &mut [T],
        grad: &[T],
        values: &[T],
        sums: &mut Option<[&mut [T]; 2]>,
        index: usize,
    ) {
        // SAFETY: the caller's promise, which is that of `row`.
        let (statistics, weight) =
            unsafe { (read::<f64>(self.statistics, index), self.weight.map(|x| read::<T>(x, 0))) };
        let (score, scale) = (scorer::<T>(isa, statistics[0], statistics[1]), T::nearest(statistics[1]));
        let (len, grad, values) = (out.len(), &grad[..out.len()], &values[..out.len()]);
        match weight.map(|weight| &weight[..len]) {
            None => out.copy_from_slice(grad),
            Some(weight) => update(out, |_, at| grad[at] * weight[at]),
        }
        let [plain, scored] = gradient_sums(out, values, score);
        let shift = T::nearest(if self.is_centred { plain / len as f64 } else { 0.0 });
        let slope = T::nearest(scored / len as f64);
        for_parts(
            len,
            &[grad.as_ptr_range().end, values.as_ptr_range().end],
            #[inline(always)]
            |part| {
                let (grad, values) = (&grad[part.clone()], &values[part.clone()]);
                update(&mut out[part.clone()], |pulled, at| {
                    madd(isa, -slope, score(values[at]), pulled - shift) * scale
                });
                if let Some([of_weight, of_bias]) = sums {
                    update(&mut of_weight[part.clone()], |sum, at| madd(isa, grad[at], score(values[at]), sum));
                    update(&mut of_bias[part], |sum, at| sum + grad[at]);
                }
            },
        );
    }
}

/// Out of line, since within a larger function the compiler leaves this loop scalar.
#[inline(never)]
fn sums_about<T: Real>(values: &[T], centre: f64) -> [f64; 2] {
    vectorised(
        #[inline(always)]
        |isa| sum_along::<T, T, false>(isa, values, values, centre),
    )
}

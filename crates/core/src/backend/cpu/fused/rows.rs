//! Normalising each row of a contiguous matrix by its own statistics.

use std::ops::Range;
use std::slice;

use super::check_operand;
use super::stage::{Stage, write_back};
use crate::backend::SUMMED_ROWS;
use crate::backend::cpu::CHECKED_DTYPE;
use crate::backend::cpu::gemm::{blocks, prefetch};
use crate::backend::cpu::grid::Grid;
use crate::dtype::{DType, Element, with_element};
use crate::error::Result;
use crate::formula::reduce::fold_lanes;
use crate::formula::simd::vectorised;
use crate::formula::vmath::Real;
use crate::parallel;
use crate::strided::Snapshot;

const LANES: usize = 16;
const ONE_PASS_LEN: usize = 1 << 14;
/// The elements of half precision that are widened at a time, unless one row has more.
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

/// Passes some rows of contiguous matrices to `visit`, with their index, in the dtype `T`: a row of `out` to fill, and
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
    let len = out.sizes()[1];
    let step = if out.dtype() == T::DTYPE { rows.len() } else { (STAGED / len).max(1) };
    for (first, count) in blocks(rows.len(), step).map(|(at, count)| (rows.start + at, count)) {
        let block_of = |matrix: &Snapshot| Grid::packed(matrix.ptr(), matrix.dtype(), len).at(0, first);
        // SAFETY: the caller's promise, and the stages have room for `step` rows. No tile has gaps.
        unsafe {
            let given: [_; N] = std::array::from_fn(|at| stages[at].read_rows(block_of(inputs[at]), count, len));
            let results = out_stage.rows_for(block_of(out), len);
            for row in 0..count {
                let (mut inputs, start) = ([&[][..]; N], row * len);
                for (input, tile) in inputs.iter_mut().zip(given) {
                    *input = slice::from_raw_parts(tile.ptr.add(start), len);
                }
                visit(first + row, slice::from_raw_parts_mut(results.ptr.add(start), len), inputs);
            }
            write_back(results, block_of(out), count, len);
        }
    }
}

/// Takes a value to its standard score. What rounding the mean loses matters if the mean dwarfs the spread.
#[inline(always)]
fn scorer<T: Real>(mean: f64, scale: f64) -> impl Fn(T) -> T {
    // An exact change of unit keeps the difference and the scale of an extreme row in range.
    let unit = match scale {
        ..1e-30 => 1.0 / EXTREME_UNIT,
        1e30.. if mean.abs() < 1.0 => EXTREME_UNIT,
        _ => 1.0,
    };
    let centre = T::nearest(mean * unit);
    let [loss, scale, unit] = [mean * unit - centre.as_f64(), scale / unit, unit].map(T::nearest);
    #[inline(always)]
    move |x| (x * unit - centre - loss) * scale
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
            vectorised(#[inline(always)] |_| unsafe {
                for_rows(rows, (out, &mut stage), ([self.values], &mut stages), #[inline(always)] |index, out, [values]| {
                    self.forward_row(out, values, bias, eps, index)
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
            let (first, (chunks, left)) = (values[0].as_f64(), values.as_chunks::<LANES>());
            let (mut sums, mut squares) = ([0.0; LANES], [0.0; LANES]);
            for chunk in chunks {
                for lane in 0..LANES {
                    let gap = chunk[lane].as_f64() - first;
                    (sums[lane], squares[lane]) = (sums[lane] + gap, squares[lane] + gap * gap);
                }
            }
            let gaps = left.iter().map(|x| x.as_f64() - first);
            let (sum, square) = gaps.fold((total(sums), total(squares)), |(a, b), gap| (a + gap, b + gap * gap));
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
        out: &mut [T],
        values: &[T],
        bias: Option<&Snapshot>,
        eps: f64,
        index: usize,
    ) {
        // SAFETY: the caller's promise, which is that of `row`.
        let (statistics, [weight, bias]) = unsafe {
            let parameters = [self.weight, bias].map(|parameter| parameter.map(|parameter| read::<T>(parameter, 0)));
            (row::<f64>(self.statistics, index), parameters)
        };
        // The next row arrives while this one is worked on.
        for at in (0..values.len().min(2048)).step_by(64 / size_of::<T>()) {
            prefetch(values.as_ptr().wrapping_add(values.len() + at));
        }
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
        let score = scorer::<T>(mean, scale);
        if let (Some(weight), Some(bias)) = (weight, bias) {
            for (((out, &x), &weight), &bias) in out.iter_mut().zip(values).zip(weight).zip(bias) {
                *out = score(x) * weight + bias;
            }
            return;
        }
        for (out, &x) in out.iter_mut().zip(values) {
            *out = score(x);
        }
        for (out, &weight) in out.iter_mut().zip(weight.unwrap_or(&[])) {
            *out = *out * weight;
        }
        for (out, &bias) in out.iter_mut().zip(bias.unwrap_or(&[])) {
            *out = *out + bias;
        }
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
            vectorised(#[inline(always)] |_| unsafe {
                let mut open = None;
                for_rows(own, (out, &mut stage), (inputs, &mut stages), #[inline(always)] |index, out, [grad, values]| {
                    if index % SUMMED_ROWS == 0 {
                        open = sums.map(|sums| sums.map(|sum| row::<T>(sum, index / SUMMED_ROWS)));
                        open.iter_mut().flatten().for_each(|sum| sum.fill(0.0));
                    }
                    self.backward_row(out, grad, values, &mut open, index)
                })
            })
        }))
        .expect(CHECKED_DTYPE);
        Ok(())
    }

    #[inline(always)]
    unsafe fn backward_row<T: Real>(
        &self,
        out: &mut [T],
        grad: &[T],
        values: &[T],
        sums: &mut Option<[&mut [T]; 2]>,
        index: usize,
    ) {
        // SAFETY: the caller's promise, which is that of `row`.
        let (statistics, weight) =
            unsafe { (read::<f64>(self.statistics, index), self.weight.map(|x| read::<T>(x, 0))) };
        let (score, scale) = (scorer::<T>(statistics[0], statistics[1]), T::nearest(statistics[1]));
        if let Some([of_weight, of_bias]) = sums {
            for (((of_weight, of_bias), &x), &grad) in
                of_weight.iter_mut().zip(of_bias.iter_mut()).zip(values).zip(grad)
            {
                (*of_weight, *of_bias) = (*of_weight + grad * score(x), *of_bias + grad);
            }
        }
        match weight {
            None => out.copy_from_slice(grad),
            Some(weight) => {
                for ((out, &grad), &weight) in out.iter_mut().zip(grad).zip(weight) {
                    *out = grad * weight;
                }
            }
        }
        let ((grads, grads_left), (chunks, values_left)) = (out.as_chunks::<LANES>(), values.as_chunks::<LANES>());
        let mut lanes = [0.0; LANES];
        for (grads, values) in grads.iter().zip(chunks) {
            for lane in 0..LANES {
                lanes[lane] += (grads[lane] * score(values[lane])).as_f64();
            }
        }
        for ((lane, &grad), &x) in lanes.iter_mut().zip(grads_left).zip(values_left) {
            *lane += (grad * score(x)).as_f64();
        }
        let plain = if self.is_centred { fold_lanes(out, 0.0, T::as_f64, |a, b| a + b) } else { 0.0 };
        let [shift, slope] = [plain, total(lanes)].map(|sum| T::nearest(sum / values.len() as f64));
        for (out, &x) in out.iter_mut().zip(values) {
            *out = (*out - shift - slope * score(x)) * scale;
        }
    }
}

/// Out of line, for the reason that `merge_lanes` is.
#[inline(never)]
fn total(lanes: [f64; LANES]) -> f64 {
    lanes.as_chunks::<4>().0.iter().map(|&[a, b, c, d]| (a + b) + (c + d)).sum()
}

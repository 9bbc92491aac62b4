//! The maximum of each window. The first of equal maxima wins, and the last NaN beats them all.
//!
//! The vectors run along the channels, so planes are interleaved a block at a time.

use std::ops::Range;

use super::planes::{Block, LANES, Planes, Room, Tiling, check, merge_batches};
use super::taps::{covering, outermost, plane_sizes};
use crate::backend::cpu::gemm::Matrix;
use crate::backend::cpu::scratch::push;
use crate::backend::{Filter, Resampled};
use crate::dtype::{DType, Element, Scalar, bf16, f16, is_nan};
use crate::error::Result;
use crate::formula::simd::vectorised;
use crate::parallel;
use crate::strided::Snapshot;

/// From this many channels on, it pays to pad them to a vector.
const FEW_CHANNELS: usize = 3;

/// The windows of a block: along each axis, the pixels from the first that each reads to the last.
#[derive(Default)]
struct Windows {
    spans: [Vec<Range<usize>>; 3],
    dilations: [usize; 3],
    /// Of the old images.
    sizes: [usize; 3],
    /// The first pixel of each row that the current windows read.
    rows: Vec<usize>,
}

/// The maxima of `N` channels over some `columns` of these `rows`, and their pixels, or -1 if there are none.
///
/// # Safety
/// Each of those pixels has `N` elements, `pitch` times its index from `origin`.
#[inline(always)]
unsafe fn search<T: Element + PartialOrd, I: Element, const N: usize>(
    (origin, pitch): (*const T, isize),
    (rows, columns, step): (&[usize], &Range<usize>, usize),
    least: T,
) -> ([T; N], [I; N]) {
    let index = |pixel: i64| I::from_scalar(Scalar::Int(pixel.into()));
    let first = rows.first().filter(|_| !columns.is_empty()).map_or(-1, |row| (row + columns.start) as i64);
    // NaN is followed apart, which keeps it out of the chain of comparisons.
    let (mut best, mut places, mut nans) = ([least; N], [index(first); N], [index(-1); N]);
    for row in rows {
        let mut pixel = row + columns.start;
        while pixel < row + columns.end {
            // SAFETY: the caller's promise.
            let values = unsafe { origin.wrapping_offset(pixel as isize * pitch).cast::<[T; N]>().read() };
            let here = index(pixel as i64);
            for lane in 0..N {
                let value = values[lane];
                places[lane] = std::hint::select_unpredictable(value > best[lane], here, places[lane]);
                best[lane] = if value > best[lane] { value } else { best[lane] };
                nans[lane] = if is_nan(value) { here } else { nans[lane] };
            }
            pixel += step;
        }
    }
    for lane in 0..N {
        let has_nan = nans[lane] != index(-1);
        best[lane] = if has_nan { T::from_scalar(Scalar::Float(f64::NAN)) } else { best[lane] };
        places[lane] = if has_nan { nans[lane] } else { places[lane] };
    }
    (best, places)
}

impl Windows {
    /// Fills a row of `values` and of `indices` for each window, from the rows of `pixels`, which start with `first`.
    ///
    /// # Safety
    /// The matrices have those rows, of `channels` contiguous elements.
    unsafe fn pool<T: Element + PartialOrd, I: Element>(
        &mut self,
        (values, indices): (Matrix<T>, Option<Matrix<I>>),
        (pixels, first): (Matrix<T>, usize),
        channels: usize,
        least: T,
    ) {
        let pixels =
            (pixels.ptr.wrapping_offset(-(first as isize) * pixels.row_stride).cast_const(), pixels.row_stride);
        let (Windows { spans: [slices, heights, widths], dilations, sizes, rows }, mut result) = (self, 0);
        for (slices, heights) in slices.iter().flat_map(|slices| heights.iter().map(move |heights| (slices, heights))) {
            rows.clear();
            for z in slices.clone().step_by(dilations[0]) {
                heights.clone().step_by(dilations[1]).for_each(|y| push(rows, (z * sizes[1] + y) * sizes[2]));
            }
            let (rows, widths, step) = (&rows[..], &widths[..], dilations[2]);
            macro_rules! pool {
                ($lanes:expr, $window:expr, $columns:expr, $at:expr) => {{
                    let from = (pixels.0.wrapping_add($at), pixels.1);
                    let (best, places) = search::<T, I, { $lanes }>(from, (rows, $columns, step), least);
                    values.at(result + $window, 0).add($at).cast::<[T; $lanes]>().write(best);
                    if let Some(indices) = indices {
                        indices.at(result + $window, 0).add($at).cast::<[I; $lanes]>().write(places);
                    }
                }};
            }
            if channels < LANES {
                for at in 0..channels {
                    for (window, columns) in widths.iter().enumerate() {
                        // SAFETY: the caller's promise.
                        unsafe { pool!(1, window, columns, at) }
                    }
                }
            } else {
                vectorised(
                    #[inline(always)]
                    move |_| {
                        for (window, columns) in widths.iter().enumerate() {
                            let mut at = 0;
                            // SAFETY: the caller's promise. The last vector overlaps the one before it.
                            unsafe {
                                while size_of::<T>() == 4 && at + 2 * LANES <= channels {
                                    if indices.is_some() {
                                        pool!(2 * LANES, window, columns, at);
                                    } else {
                                        // A search of its own, from which the compiler drops the places.
                                        let from = (pixels.0.wrapping_add(at), pixels.1);
                                        let (best, _) =
                                            search::<T, I, { 2 * LANES }>(from, (rows, columns, step), least);
                                        values.at(result + window, 0).add(at).cast::<[T; 2 * LANES]>().write(best);
                                    }
                                    at += 2 * LANES;
                                }
                                while at < channels {
                                    at = at.min(channels - LANES);
                                    pool!(LANES, window, columns, at);
                                    at += LANES;
                                }
                            }
                        }
                    },
                )
            }
            result += widths.len();
        }
    }
}

/// The windows that a sample places. Rounding decides where, so the arithmetic is in the sample's `dtype`.
fn fractional_spans(axis: &Resampled, kernel: usize, sample: f64, dtype: DType) -> impl Iterator<Item = Range<usize>> {
    let round = move |x: f64| match dtype {
        DType::F64 => x,
        DType::F16 => f16::from_f32(x as f32).to_f64(),
        DType::BF16 => bf16::from_f32(x as f32).to_f64(),
        _ => f64::from(x as f32),
    };
    let (kernel, count) = (kernel.min(axis.input), axis.output);
    let last = axis.input - kernel;
    let step = round(round(last as f64) / round((count.max(2) - 1) as f64));
    let place = move |offset: f64| round(offset * step) as i64;
    let origin = place(sample);
    (0..count).map(move |at| {
        let start = place(round(round(at as f64) + sample)).saturating_sub(origin).clamp(0, last as i64) as usize;
        let start = if at + 1 == count { last } else { start };
        start..start + kernel
    })
}

pub fn maxima(
    axes: &[Resampled; 3],
    values: &Snapshot,
    indices: Option<&Snapshot>,
    input: &Snapshot,
    samples: Option<&Snapshot>,
) -> Result<()> {
    let (mut from, [old, new]) = (Planes::of(input)?, plane_sizes(axes));
    let own = from.dtype();
    check(input, from.sizes[2] == old && (own.is_float() || own.is_integer()))?;
    let mut to = from.beside(values, new, own)?;
    let mut indices = indices.map(|indices| from.beside(indices, new, DType::I64)).transpose()?;
    let samples = samples.map(|samples| from.beside(samples, samples.sizes().last().map_or(0, |&n| n.min(3)), own));
    let mut samples = samples.transpose()?;
    let interleaved = from.is_interleaved();
    if !interleaved {
        merge_batches([Some(&mut from), Some(&mut to), indices.as_mut(), samples.as_mut()]);
    }
    let ([batch, channels, _], lead) = (from.sizes, outermost(axes));
    let (pixels, len) = (old.max(new), axes[lead].output);
    let tiling = match () {
        () if samples.is_some() => Tiling::by_planes(batch, channels, len),
        () if interleaved => Tiling::new([batch, channels, pixels], len, channels, 1),
        () if channels < FEW_CHANNELS => Tiling::new([batch, channels, pixels], len, 1, 1),
        () => Tiling::new([batch, channels, pixels], len, 2 * LANES, 3),
    };
    let least = if own.is_float() { f64::NEG_INFINITY.into() } else { Scalar::Int(own.integer_range().0) };
    let pool = Pool { axes, lead, from, to, indices, samples, least };
    let run = match own {
        _ if (own.computed() == DType::F32 || own.size() <= 2) && old <= i32::MAX as usize => Pool::block::<f32, i32>,
        _ if own.is_float() => Pool::block::<f64, i64>,
        DType::U64 => Pool::block::<u64, i64>,
        _ => Pool::block::<i64, i64>,
    };
    let taps = |axis: &Resampled| match axis.filter {
        Filter::Fractional { kernel, .. } => 2 * kernel,
        _ => axis.span(axis.output / 2).len().max(1),
    };
    let work = axes.iter().map(taps).fold(2 * to.numel(), usize::saturating_mul).max(from.numel());
    let dilations = axes.map(|axis| if let Filter::Window(axis, _) = axis.filter { axis.dilation } else { 1 });
    parallel::for_ranges(tiling.count(), work, &|tasks| {
        let mut windows = Windows { dilations, sizes: axes.map(|axis| axis.input), ..Default::default() };
        let (mut rooms, mut listed) = (<[Room; 3]>::default(), None);
        for (band, image, channels) in tasks.map(|task| tiling.task(task)) {
            if pool.samples.is_some() || listed != Some(band.start) {
                pool.list(&mut windows, &band, [image, channels.start], listed.is_none());
                listed = Some(band.start);
            }
            // SAFETY: the operands have the axes' sizes, and each task has its own blocks of the results.
            unsafe { run(&pool, &mut windows, &mut rooms, (band, image, channels)) }
        }
    });
    Ok(())
}

struct Pool<'a> {
    axes: &'a [Resampled; 3],
    /// The axis that is cut into bands.
    lead: usize,
    from: Planes,
    to: Planes,
    indices: Option<Planes>,
    samples: Option<Planes>,
    least: Scalar,
}

impl Pool<'_> {
    /// Lists the windows of a band of one plane. Unless it `is_first`, those that cannot have changed are kept.
    fn list(&self, windows: &mut Windows, band: &Range<usize>, [image, channel]: [usize; 2], is_first: bool) {
        let mut numbers = [0.0f64; 3];
        if let Some(samples) = &self.samples {
            let block = samples.block(image, &(channel..channel + 1), &(0..samples.sizes[2]), false);
            // SAFETY: the plane has these samples, of which there are at most three.
            unsafe { block.copy_to(Matrix::row_major(numbers.as_mut_ptr(), block.width)) };
        }
        for (dim, (axis, spans)) in self.axes.iter().zip(&mut windows.spans).enumerate() {
            if let Filter::Fractional { kernel, sample } = axis.filter {
                spans.clear();
                let placed = fractional_spans(axis, kernel, numbers[sample], self.from.dtype());
                for span in placed {
                    push(spans, span);
                }
            } else if is_first || dim == self.lead {
                spans.clear();
                if dim == self.lead { band.clone() } else { 0..axis.output }.for_each(|at| push(spans, axis.span(at)));
            }
        }
        assert!(windows.spans[self.lead].len() == band.len(), "fractional windows need samples");
    }

    /// # Safety
    /// The task's blocks of the results are the caller's to write, and `windows` are those of its band.
    unsafe fn block<T: Element + PartialOrd, I: Element>(
        &self,
        windows: &mut Windows,
        [of_pixels, of_values, of_indices]: &mut [Room; 3],
        (band, image, channels): (Range<usize>, usize, Range<usize>),
    ) {
        let (axis, read) = (&self.axes[self.lead], covering(windows.spans[self.lead].iter().cloned()));
        let (old, new) = (self.from.sizes[2] / axis.input, self.to.sizes[2] / axis.output);
        let source = self.from.block(image, &channels, &(read.start * old..read.end * old), true);
        let part = |planes: &Planes| planes.block(image, &channels, &(band.start * new..band.end * new), true);
        let is_padded = (FEW_CHANNELS..LANES).contains(&channels.len());
        fn rows_for<T: Element>(room: &mut Room, block: Block, is_padded: bool) -> Matrix<T> {
            if is_padded { room.padded_rows_for(block, LANES) } else { room.rows_for(block, false) }
        }
        let (pixels, values) = (rows_for(of_pixels, source, is_padded), rows_for(of_values, part(&self.to), is_padded));
        let indices = self.indices.as_ref().map(|indices| rows_for::<I>(of_indices, part(indices), is_padded));
        let width = if is_padded { LANES } else { channels.len() };
        // SAFETY: the caller's promise; the spans lie within the images.
        unsafe {
            source.copy_to(pixels);
            windows.pool((values, indices), (pixels, read.start * old), width, T::from_scalar(self.least));
            part(&self.to).copy_from(values);
            if let Some((planes, indices)) = self.indices.as_ref().zip(indices) {
                part(planes).copy_from(indices);
            }
        }
    }
}

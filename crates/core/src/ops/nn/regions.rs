//! RoI Align. Each bin of a box is a weighted sum of pixels, the same for every channel. The host lists the weights as
//! a sparse matrix, some boxes at a time, and the images' device multiplies by it or, for the gradient, by its transpose.

use std::ops::Range;

use crate::backend::{Call, Primitive, submit};
use crate::dtype::{DType, Element};
use crate::error::Result;
use crate::formula::vmath::Real;
use crate::geometry::checked_sizes;
use crate::record::{NOTHING, input, record};
use crate::storage::check_room;
use crate::tensor::Tensor;

/// The entries and rows that are listed at a time, unless one box has more.
const ENTRIES: usize = 1 << 18;
const MOST_SAMPLES: i64 = 1 << 12;

/// A sparse matrix, by rows.
struct Matrix<T> {
    starts: Vec<i64>,
    columns: Vec<i64>,
    weights: Vec<T>,
}

impl<T: Real + Element> Matrix<T> {
    fn new() -> Self {
        Matrix { starts: vec![0], columns: Vec::new(), weights: Vec::new() }
    }

    fn height(&self) -> usize {
        self.starts.len() - 1
    }

    fn reserve(&mut self, rows: usize, entries: usize) -> Result<()> {
        let room =
            [self.starts.try_reserve(rows), self.columns.try_reserve(entries), self.weights.try_reserve(entries)];
        ensure!(room.iter().all(|room| room.is_ok()), OutOfMemory, "not enough memory for {entries} weights");
        Ok(())
    }

    fn end_row(&mut self) {
        self.starts.push(self.columns.len() as i64);
    }

    fn rows(&self) -> impl Iterator<Item = (&[i64], &[T])> {
        let spans = self.starts.windows(2).map(|ends| ends[0] as usize..ends[1] as usize);
        spans.map(|span| (&self.columns[span.clone()], &self.weights[span]))
    }

    /// Adds to the open row, whose columns run in one direction, so that only the last few can be the same.
    fn add(&mut self, column: usize, weight: T) {
        let recent = (self.starts[self.height()] as usize).max(self.columns.len().saturating_sub(3));
        match (recent..self.columns.len()).find(|&at| self.columns[at] == column as i64) {
            Some(at) => self.weights[at] = self.weights[at] + weight,
            None => {
                self.columns.push(column as i64);
                self.weights.push(weight);
            }
        }
    }

    fn transposed(&self, width: usize) -> Result<Self> {
        let (mut result, entries) = (Matrix::new(), self.columns.len());
        result.reserve(width + 1, entries)?;
        result.columns.resize(entries, 0);
        result.weights.resize(entries, T::zero());
        // Shifted by one, each row's start is its cursor, and ends as the next row's start.
        result.starts.resize(width + 2, 0);
        self.columns.iter().for_each(|&column| result.starts[column as usize + 2] += 1);
        (2..width + 2).for_each(|at| result.starts[at] += result.starts[at - 1]);
        for (row, (columns, weights)) in self.rows().enumerate() {
            for (&column, &weight) in columns.iter().zip(weights) {
                let cursor = &mut result.starts[column as usize + 1];
                (result.columns[*cursor as usize], result.weights[*cursor as usize]) = (row as i64, weight);
                *cursor += 1;
            }
        }
        result.starts.pop();
        Ok(result)
    }

    /// If few of the `width` columns have entries, numbers those afresh, and gives their old numbers.
    fn drop_empty_columns(&mut self, width: usize) -> Result<Option<Vec<i64>>> {
        check_room(width, 2 * size_of::<i64>())?;
        let mut numbers = vec![0; width];
        self.columns.iter().for_each(|&column| numbers[column as usize] = 1);
        let used: Vec<i64> = (0..width as i64).filter(|&column| numbers[column as usize] != 0).collect();
        if used.len() > width / 3 {
            return Ok(None);
        }
        used.iter().zip(0..).for_each(|(&column, number)| numbers[column as usize] = number);
        self.columns.iter_mut().for_each(|column| *column = numbers[*column as usize]);
        Ok(Some(used))
    }

    /// `table` is a contiguous matrix of `T`, with some columns.
    fn times(&self, table: &Tensor) -> Result<Tensor> {
        let sizes = [self.height(), table.size(1)?];
        if self.columns.is_empty() {
            return table.new_zeros(&sizes);
        }
        let (starts, columns) = (beside(table, &self.starts)?.snapshot()?, beside(table, &self.columns)?.snapshot()?);
        let (weights, table) = (beside(table, &self.weights)?.snapshot()?, table.snapshot()?);
        let result = table.new_empty(&sizes, T::DTYPE)?;
        submit(Call::new(Primitive::Spmm, &[&result], &[&starts, &columns, &weights, &table].map(Into::into)))?;
        Ok(Tensor::from_snapshot(result))
    }
}

fn beside<T: Element>(neighbour: &Tensor, values: &[T]) -> Result<Tensor> {
    Tensor::from_slice(values, &[values.len()])?.to_device(neighbour.device())
}

/// A batch of images as a contiguous matrix of `dtype`, with a row for each pixel.
fn pixel_rows(images: &Tensor, dtype: DType) -> Result<Tensor> {
    images.permute(&[0, 2, 3, 1])?.to_dtype(dtype)?.contiguous()?.flatten(0, 2)
}

/// The reverse of [`pixel_rows`].
fn fill_images(images: &Tensor, rows: &Tensor) -> Result<()> {
    let pixels = images.permute(&[0, 2, 3, 1])?;
    pixels.copy_from(&rows.reshaped(&pixels.sizes())?).map(drop)
}

#[derive(Clone, Copy)]
pub(crate) struct RoiAlign {
    /// The shape of the images.
    images: [usize; 4],
    bins: [usize; 2],
    scale: f64,
    /// Along each side of a bin. 0 asks for about one to a pixel.
    samples: usize,
    is_aligned: bool,
}

impl RoiAlign {
    pub fn new(images: &[usize], bins: &[i64], scale: f64, samples: i64, is_aligned: bool) -> Result<RoiAlign> {
        let Ok(images) = images.try_into() else { bail!(Runtime, "expected a batch of 2-D images, got {images:?}") };
        let (&[rows @ columns] | &[rows, columns]) = &checked_sizes(bins)?[..] else {
            bail!(Runtime, "expected 1 or 2 output sizes, got {bins:?}")
        };
        ensure!(samples <= MOST_SAMPLES, Runtime, "expected a sampling_ratio of at most {MOST_SAMPLES}, got {samples}");
        Ok(RoiAlign { images, bins: [rows, columns], scale, samples: samples.max(0) as usize, is_aligned })
    }

    fn pooled_sizes(self, operand: &Tensor, boxes: &Tensor) -> Result<[usize; 4]> {
        let &[count, 5] = &boxes.sizes()[..] else {
            bail!(Runtime, "expected boxes of shape [K, 5], got {:?}", boxes.sizes())
        };
        operand.dtype().check_float().and(boxes.dtype().check_float())?;
        operand.device().check_same(boxes.device())?;
        Ok([count, self.images[1], self.bins[0], self.bins[1]])
    }

    /// The weight of each pixel in each bin, along the `dim` of the planes on which a box runs between these `ends`.
    fn weights_along<T: Real + Element>(self, dim: usize, ends: [T; 2]) -> Result<Matrix<T>> {
        let (len, bins, mut weights) = (self.images[2 + dim], self.bins[dim], Matrix::new());
        let real = |count: usize| T::nearest(count as f64);
        let shift = T::nearest(if self.is_aligned { 0.5 } else { 0.0 });
        let [start, end] = ends.map(|end| end * T::nearest(self.scale) - shift);
        let step = if self.is_aligned { end - start } else { (end - start).max(T::one()) } / real(bins);
        let count = if self.samples > 0 { self.samples } else { step.ceil().as_f64() as usize };
        // Adaptive samples are at least half a pixel apart, so of a huge box only so many can be in the image.
        let most = if self.samples > 0 { count } else { count.min(2 * len + 8) };
        for bin in 0..bins {
            weights.reserve(1, 2 * most + 1)?;
            let edge = start + real(bin) * step;
            let skipped =
                if most < count { ((-2.0 - edge.as_f64()) * count as f64 / step.as_f64()) as usize } else { 0 };
            if !(end - start).is_finite() {
                weights.add(0, T::nan());
            }
            for sample in (skipped..count).take(most) {
                let place = edge + (real(sample) + T::nearest(0.5)) * step / real(count);
                if place >= -T::one() && place <= real(len) {
                    let place = place.max(T::zero()).min(real(len - 1));
                    let low = (place.as_f64() as usize).min(len - 1);
                    let beyond = place - real(low);
                    weights.add(low, (T::one() - beyond) / real(count));
                    weights.add((low + 1).min(len - 1), beyond / real(count));
                }
            }
            weights.end_row();
        }
        Ok(weights)
    }

    /// Passes runs of boxes to `visit`, with a matrix that has a row for each of their bins and a column for each pixel.
    fn for_runs<T: Real + Element>(
        self,
        boxes: &Tensor,
        entries: usize,
        mut visit: impl FnMut(Range<i64>, Matrix<T>) -> Result<()>,
    ) -> Result<()> {
        let ([batch, _, height, width], numbers) = (self.images, boxes.to_vec::<T>()?);
        let (boxes, mut matrix, mut first) = (numbers.as_chunks().0, Matrix::new(), 0);
        for (&[image, left, top, right, bottom], end) in boxes.iter().zip(1..) {
            let image = image.as_f64();
            let is_known = (0.0..batch as f64).contains(&image);
            ensure!(is_known, Index, "expected boxes in one of {batch} images, got one in image {image}");
            let (down, across) = (self.weights_along(0, [top, bottom])?, self.weights_along(1, [left, right])?);
            matrix.reserve(down.height() * across.height(), down.columns.len().saturating_mul(across.columns.len()))?;
            for (ys, y_weights) in down.rows() {
                for (xs, x_weights) in across.rows() {
                    for (&y, &weight) in ys.iter().zip(y_weights) {
                        let line = (image as i64 * height as i64 + y) * width as i64;
                        matrix.columns.extend(xs.iter().map(|&x| line + x));
                        matrix.weights.extend(x_weights.iter().map(|&other| weight * other));
                    }
                    matrix.end_row();
                }
            }
            if matrix.height() + matrix.columns.len() >= entries || end == boxes.len() as i64 {
                visit(first..end, std::mem::replace(&mut matrix, Matrix::new()))?;
                first = end;
            }
        }
        Ok(())
    }

    fn pool<T: Real + Element>(self, pooled: &Tensor, images: &Tensor, boxes: &Tensor) -> Result<()> {
        let ([batch, channels, height, width], mut table) = (self.images, None);
        let (plane, count) = (height * width, pooled.size(0)? as i64);
        self.for_runs::<T>(boxes, ENTRIES, |run, mut matrix| {
            // A few small boxes do not repay transposing the whole of the images.
            if run == (0..count)
                && channels > 1
                && images.has_format(crate::MemoryFormat::Contiguous)
                && let Some(mut used) = matrix.drop_empty_columns(batch * plane)?
            {
                let others = ((channels - 1) * plane) as i64;
                used.iter_mut().for_each(|pixel| *pixel += *pixel / plane as i64 * others);
                let by_channel = images.flat()?.unfold(0, images.numel() as i64 - others, plane as i64)?;
                let pixels = by_channel.select_found(1, &beside(images, &used)?)?;
                table = Some(pixels.t()?.to_dtype(T::DTYPE)?.contiguous()?);
            }
            let table = match &mut table {
                Some(table) => table,
                none => none.insert(pixel_rows(images, T::DTYPE)?),
            };
            fill_images(&pooled.narrow(0, run.start, run.end - run.start)?, &matrix.times(table)?)
        })
    }

    fn spread<T: Real + Element>(self, images: &Tensor, pooled: &Tensor, boxes: &Tensor) -> Result<()> {
        let (pixels, mut sum) = (images.numel() / self.images[1], None::<Tensor>);
        // Each run makes whole images, so it must be long enough to repay that.
        self.for_runs::<T>(boxes, ENTRIES.max(4 * pixels), |run, matrix| {
            let rows = pixel_rows(&pooled.narrow(0, run.start, run.end - run.start)?, T::DTYPE)?;
            let term = matrix.transposed(pixels)?.times(&rows)?;
            sum = Some(if let Some(sum) = &sum { sum.add_in_place(&term)? } else { term });
            Ok(())
        })?;
        sum.map_or(Ok(()), |sum| fill_images(images, &sum))
    }

    /// The map from images to bins is linear, so it and its transpose are each other's gradients.
    fn run(self, operand: &Tensor, boxes: &Tensor, sizes: [usize; 4], is_forward: bool) -> Result<Tensor> {
        let result = if operand.numel() == 0 || sizes.contains(&0) || !operand.has_values() {
            operand.new_zeros(&sizes)?
        } else {
            let result = Tensor::empty(&sizes, operand.options())?;
            let fill = match (is_forward, operand.dtype()) {
                (true, DType::F64) => RoiAlign::pool::<f64>,
                (true, _) => RoiAlign::pool::<f32>,
                (false, DType::F64) => RoiAlign::spread::<f64>,
                (false, _) => RoiAlign::spread::<f32>,
            };
            fill(self, &result, &operand.detach(), boxes).map(|()| result)?
        };
        let (name, boxes) = (if is_forward { "roi_align" } else { "_roi_align_backward" }, boxes.detach());
        record(name, &[operand.into(), (&boxes).into()], &[input(1), NOTHING], result, move |context, _| {
            let transposed = if is_forward { RoiAlign::backward } else { RoiAlign::forward };
            transposed(self, context.grad(), &context.input(1)?)
        })
    }

    pub fn forward(self, images: &Tensor, boxes: &Tensor) -> Result<Tensor> {
        let (wanted, got) = (self.images, images.sizes());
        ensure!(*got == wanted, Runtime, "expected images of shape {wanted:?}, got {got:?}");
        self.run(images, boxes, self.pooled_sizes(images, boxes)?, true)
    }

    pub fn backward(self, grad: &Tensor, boxes: &Tensor) -> Result<Tensor> {
        let (wanted, got) = (self.pooled_sizes(grad, boxes)?, grad.sizes());
        ensure!(*got == wanted, Runtime, "expected a gradient of shape {wanted:?}, got {got:?}");
        self.run(grad, boxes, self.images, false)
    }
}

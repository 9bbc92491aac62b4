//! Sampling images at the points of a grid, and its two gradients.
//!
//! With enough channels and points, a block of channels is interleaved, so that a tap reads or writes whole vectors.
//! Otherwise the vectors run along the points of one plane.

use std::ops::Range;

use super::blend::{Job, by_channels, by_points};
use super::corners::{Coordinate, Corners, MOST_PIXELS, TILE};
use super::planes::{LANES, Planes, Room, check};
use crate::backend::Sampling;
use crate::backend::cpu::gemm::{MAX_LANES, Matrix, blocks};
use crate::dtype::DType;
use crate::error::Result;
use crate::formula::vmath::Real;
use crate::parallel;
use crate::strided::Snapshot;

/// The elements of an image that are interleaved at a time, unless the fewest channels have more.
const INTERLEAVED: usize = 1 << 17;
const CHANNELS: Range<usize> = 16..256;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pass {
    Forward,
    /// Their gradient.
    Images,
    /// Its gradient.
    Grid,
}

struct Sampler<'a> {
    sampling: &'a Sampling,
    pass: Pass,
    images: Planes,
    grid: Planes,
    /// The samples, or their gradient.
    samples: Planes,
    of_grid: Option<Planes>,
    /// How a block of the images is laid out, and whether the vectors run along its channels.
    interleaved: bool,
    by_channels: bool,
    /// The channels of a block, and the tasks of an image.
    width: usize,
    per_image: usize,
    /// If the tasks are too few for the threads, the work in each block, which they share instead. Otherwise 0.
    shared_work: usize,
}

pub fn run(sampling: &Sampling, pass: Pass, operands: [&Snapshot; 3], of_grid: Option<&Snapshot>) -> Result<()> {
    let (images, points) = (Planes::of(operands[0])?, Planes::of(operands[1])?.sizes[2]);
    let ([batch, channels, pixels], dtype) = (images.sizes, images.dtype());
    let fits = pixels == sampling.sizes[..sampling.rank].iter().product() && pixels <= MOST_PIXELS;
    check(operands[0], fits && dtype.is_float())?;
    let grid = Planes::new(operands[1], [batch, sampling.rank, points], dtype)?;
    let samples = images.beside(operands[2], points, dtype)?;
    let of_grid = of_grid.map(|of_grid| grid.beside(of_grid, points, dtype.computed())).transpose()?;
    let taps = sampling.interpolation.weights().len().pow(sampling.rank as u32);
    let is_dense = points.saturating_mul(taps) >= pixels;
    let by_channels = channels >= LANES && (images.is_interleaved() || is_dense);
    // Once the planes outgrow the cache, even a few are better off sharing its lines.
    let interleaved =
        by_channels || images.is_interleaved() || is_dense && channels > 1 && channels * pixels > 4 * INTERLEAVED;
    let width = match images.is_interleaved() && dtype == dtype.computed() && pass != Pass::Images {
        true => CHANNELS.end,
        false => (INTERLEAVED / pixels).clamp(CHANNELS.start, CHANNELS.end) / CHANNELS.start * CHANNELS.start,
    };
    // The blocks of an image add to the gradient of its grid in turn.
    let (width, per_image) = (width.min(channels), if pass == Pass::Grid { 1 } else { channels.div_ceil(width) });
    let work = (samples.numel() + 4 * grid.numel()).saturating_mul(2 * taps).saturating_add(images.numel());
    let is_shared = pass != Pass::Images && batch * per_image < 2 * parallel::num_threads() && points >= 32 * TILE;
    let shared_work = if is_shared { work / batch / channels.div_ceil(width) } else { 0 };
    let sampler = Sampler {
        sampling,
        pass,
        images,
        grid,
        samples,
        of_grid,
        interleaved,
        by_channels,
        width,
        per_image,
        shared_work,
    };
    let run = if dtype == DType::F64 { Sampler::run::<f64> } else { Sampler::run::<f32> };
    parallel::blocking(work, &|| {
        // SAFETY: the operands' shapes agree, and each task has its own part of the result.
        parallel::for_ranges(batch * per_image, if is_shared { 0 } else { work }, &|tasks| unsafe {
            run(&sampler, tasks)
        })
    });
    Ok(())
}

/// A thread's working memory for a tile of points.
struct Workspace<'a, T: Real> {
    corners: Corners<'a, T>,
    of_weights: Vec<[T; TILE]>,
    /// The samples, in rows that are padded to whole vectors.
    tile: Vec<T>,
    pitch: usize,
}

impl Sampler<'_> {
    fn workspace<T: Coordinate>(&self) -> Workspace<'_, T> {
        let corners = Corners::<T>::new(self.sampling, self.pass == Pass::Grid);
        let of_weights = vec![[T::zero(); TILE]; if self.pass == Pass::Grid { corners.taps.len() } else { 0 }];
        let (rows, pitch) = match self.by_channels {
            true => (self.samples.sizes[2].min(TILE), self.width.next_multiple_of(MAX_LANES)),
            false => (self.width, TILE),
        };
        Workspace { corners, of_weights, tile: vec![T::zero(); rows * pitch], pitch }
    }

    /// # Safety
    /// These tasks' parts of the result are the caller's to write.
    unsafe fn run<T: Coordinate>(&self, tasks: Range<usize>) {
        let (mut room, mut workspace) = (Room::default(), self.workspace::<T>());
        let ([_, channels, len], tiles) = (self.images.sizes, self.samples.sizes[2].div_ceil(TILE));
        for (image, own) in tasks.map(|task| (task / self.per_image, task % self.per_image)) {
            for (first, count) in blocks(channels, self.width).skip(own).step_by(self.per_image) {
                let channels = &(first..first + count);
                let block = self.images.block(image, channels, &(0..len), self.interleaved);
                let rows = room.rows_for::<T>(block, self.interleaved && !self.by_channels);
                let planes = &if self.interleaved { rows.transposed() } else { rows };
                // SAFETY: the caller's promise, and each thread has its own pixels, and then its own points.
                unsafe {
                    if self.pass == Pass::Images {
                        block.clear(rows);
                        self.sample(&mut workspace, *planes, image, channels, 0..tiles);
                        block.copy_from(rows);
                    } else if self.shared_work == 0 {
                        block.copy_to(rows);
                        self.sample(&mut workspace, *planes, image, channels, 0..tiles);
                    } else {
                        let (block, rows) = (&block, &rows);
                        parallel::for_ranges(len, len * count, &|part| {
                            let rows = Matrix { ptr: planes.at(0, part.start), ..*rows };
                            block.pixels(part, self.interleaved).copy_to(rows)
                        });
                        parallel::for_ranges(tiles, self.shared_work, &|tiles| {
                            self.sample(&mut self.workspace(), *planes, image, channels, tiles)
                        });
                    }
                }
            }
        }
    }

    /// # Safety
    /// As for [`Sampler::run`], and `planes` has a row for each of these channels of the image.
    unsafe fn sample<T: Coordinate>(
        &self,
        Workspace { corners, of_weights, tile, pitch }: &mut Workspace<T>,
        planes: Matrix<T>,
        image: usize,
        channels: &Range<usize>,
        tiles: Range<usize>,
    ) {
        let (rank, total, tile) =
            (self.sampling.rank, self.samples.sizes[2], Matrix::row_major(tile.as_mut_ptr(), *pitch));
        for points in tiles.map(|tile| tile * TILE..total.min((tile + 1) * TILE)) {
            let (samples, count) = (self.samples.block(image, channels, &points, self.by_channels), points.len());
            let coordinates = Matrix::row_major(corners.coordinates.as_mut_ptr().cast::<T>(), TILE);
            // SAFETY: the caller's promise. Every tap's pixel is within the image, and the tile holds these samples.
            unsafe {
                self.grid.block(image, &(0..rank), &points, false).copy_to(coordinates);
                // A few interleaved channels are packed, so the step between their pixels is short.
                corners.find(count, if self.by_channels { 1 } else { planes.col_stride as usize });
                let in_place = !self.by_channels && count.is_multiple_of(LANES);
                let tile = in_place.then(|| samples.rows(false)).flatten().unwrap_or(tile);
                if self.pass != Pass::Forward {
                    samples.copy_to(tile);
                }
                let job =
                    Job { pass: self.pass, taps: &corners.taps, planes, tile, points: count, channels: channels.len() };
                match self.by_channels {
                    true => with_vector!(T, by_channels(&job, of_weights)),
                    false => by_points(&job, of_weights),
                }
                if self.pass == Pass::Forward {
                    samples.copy_from(tile);
                }
                let Some(of_grid) = &self.of_grid else { continue };
                corners.pull_back(of_weights, count);
                let sums = of_grid.block(image, &(0..rank), &points, false).grid;
                for (row, terms) in corners.coordinates[..rank].iter().enumerate() {
                    for (point, &term) in terms[..count].iter().enumerate() {
                        let sum = sums.at(point, row).ptr.cast::<T>();
                        sum.write(if channels.start == 0 { term } else { *sum + term });
                    }
                }
            }
        }
    }
}

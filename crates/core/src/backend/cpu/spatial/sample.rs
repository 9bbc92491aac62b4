//! Sampling images at the points of a grid, and its two gradients.
//!
//! With enough channels and points, a block of channels is interleaved, so that a tap reads or writes whole vectors.
//! Otherwise the vectors run along the points of one plane.

use std::ops::Range;

use num_traits::Zero;

use super::corners::{Coordinate, Corners, MOST_PIXELS, TILE, Tap, masked};
use super::planes::{LANES, Planes, Room, check};
use crate::backend::Sampling;
use crate::backend::cpu::gemm::{GemmElement, MAX_LANES, Matrix, Vector, blocks, lane_total, prefetch};
use crate::backend::cpu::scratch::Memory;
use crate::dtype::DType;
use crate::error::Result;
use crate::formula::simd::vectorised;
use crate::formula::vmath::{Real, madd};
use crate::parallel;
use crate::strided::Snapshot;

/// The elements of an image that are interleaved at a time, unless the fewest channels have more.
const INTERLEAVED: usize = 1 << 17;
const CHANNELS: Range<usize> = 16..256;
/// Tricubic sampling has the most.
const MOST_TAPS: usize = 64;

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
    interleaved: bool,
    /// For one channel of one point.
    work: usize,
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
    let is_ready = images.is_interleaved() && dtype == dtype.computed();
    let interleaved = channels >= LANES && (images.is_interleaved() || points.saturating_mul(taps) >= pixels);
    let width = match is_ready && pass != Pass::Images {
        true => CHANNELS.end,
        false => (INTERLEAVED / pixels).clamp(CHANNELS.start, CHANNELS.end) / CHANNELS.start * CHANNELS.start,
    };
    let sampler = Sampler { sampling, pass, images, grid, samples, of_grid, interleaved, work: 2 * taps };
    let run = if dtype == DType::F64 { Sampler::block::<f64> } else { Sampler::block::<f32> };
    // The blocks of an image add to the gradient of its grid in turn.
    let per_image = if pass == Pass::Grid { 1 } else { channels.div_ceil(width) };
    // If the tasks are few, the threads share the points of each instead.
    let is_shared = pass != Pass::Images && batch * per_image < 2 * parallel::num_threads() && points >= 16 * TILE;
    let work = (samples.numel() + 4 * grid.numel()).saturating_mul(sampler.work) + images.numel();
    parallel::blocking(work, &|| {
        parallel::for_ranges(batch * per_image, if is_shared { 0 } else { work }, &|tasks| {
            let mut room = Room::default();
            for (image, own) in tasks.map(|task| (task / per_image, task % per_image)) {
                for (first, count) in blocks(channels, width).skip(own).step_by(per_image) {
                    // SAFETY: the operands' shapes agree, and each task has its own part of the result.
                    unsafe { run(&sampler, &mut room, image, first..first + count, is_shared) }
                }
            }
        })
    });
    Ok(())
}

impl Sampler<'_> {
    /// # Safety
    /// This part of the result is the caller's to write. The gradient of the images is not `is_shared`.
    unsafe fn block<T: Coordinate>(&self, room: &mut Room, image: usize, channels: Range<usize>, is_shared: bool) {
        let block = self.images.block(image, &channels, &(0..self.images.sizes[2]), self.interleaved);
        let (pixels, points) = (room.rows_for::<T>(block, false), self.samples.sizes[2]);
        let work = if is_shared { (points * (channels.len() + LANES)).saturating_mul(self.work) } else { 0 };
        // SAFETY: the caller's promise, and each thread has its own points.
        unsafe {
            if self.pass == Pass::Images {
                block.clear(pixels)
            } else {
                block.copy_to(pixels)
            }
            let pixels = &pixels;
            parallel::for_ranges(points.div_ceil(TILE), work, &|tiles| self.tiles(*pixels, image, &channels, tiles));
            if self.pass == Pass::Images {
                block.copy_from(*pixels);
            }
        }
    }

    /// # Safety
    /// As for [`Sampler::block`], and `pixels` stands for these channels of the image.
    unsafe fn tiles<T: Coordinate>(
        &self,
        pixels: Matrix<T>,
        image: usize,
        channels: &Range<usize>,
        tiles: Range<usize>,
    ) {
        let (rank, width, total) = (self.sampling.rank, channels.len(), self.samples.sizes[2]);
        let (mut corners, mut memory) = (Corners::<T>::new(self.sampling, self.pass == Pass::Grid), Memory::default());
        let mut of_weights = vec![[T::zero(); TILE]; if self.pass == Pass::Grid { corners.taps.len() } else { 0 }];
        // The samples of a tile. Its rows are padded to whole vectors.
        let (rows, pitch) =
            if self.interleaved { (total.min(TILE), width.next_multiple_of(MAX_LANES)) } else { (width, TILE) };
        let tile = Matrix::row_major(memory.zeroed::<T>(rows * pitch).as_mut_ptr(), pitch);
        for points in tiles.map(|tile| tile * TILE..total.min((tile + 1) * TILE)) {
            let (samples, count) = (self.samples.block(image, channels, &points, self.interleaved), points.len());
            let coordinates = Matrix::row_major(corners.coordinates.as_mut_ptr().cast::<T>(), TILE);
            // SAFETY: the caller's promise. Every tap's pixel is within the image, and the tile holds these samples.
            unsafe {
                self.grid.block(image, &(0..rank), &points, false).copy_to(coordinates);
                corners.find(count);
                if self.pass != Pass::Forward {
                    samples.copy_to(tile);
                }
                let job = Job { pass: self.pass, taps: &corners.taps, pixels, tile, points: count, channels: width };
                match self.interleaved {
                    true => with_vector!(T, by_channels(&job, &mut of_weights)),
                    false => by_points(&job, &mut of_weights),
                }
                if self.pass == Pass::Forward {
                    samples.copy_from(tile);
                }
                let Some(of_grid) = &self.of_grid else { continue };
                corners.pull_back(&of_weights, count);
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

/// A pass over a tile of points. The pass for the grid gives the gradients of the taps' weights.
#[derive(Clone, Copy)]
struct Job<'a, T: Real> {
    pass: Pass,
    taps: &'a [Tap<T>],
    pixels: Matrix<T>,
    tile: Matrix<T>,
    points: usize,
    channels: usize,
}

/// # Safety
/// The matrices have a row for each channel, the tile's of [`TILE`] elements.
unsafe fn by_points<T: Coordinate>(job: &Job<T>, of_weights: &mut [[T; TILE]]) {
    #[inline(always)]
    unsafe fn gather<T: Real>(plane: *const T, tap: &Tap<T>, chunk: usize) -> [T; LANES] {
        let (pixels, masks) = (&tap.pixels.as_chunks::<LANES>().0[chunk], &tap.masks.as_chunks::<LANES>().0[chunk]);
        let mut values = [T::zero(); LANES];
        for lane in 0..LANES {
            // SAFETY: the caller's promise.
            values[lane] = masked(unsafe { *plane.add(pixels[lane] as u32 as usize) }, masks[lane]);
        }
        values
    }
    let Job { pass, taps, pixels, tile, points, channels } = *job;
    let chunks = points.min(TILE).div_ceil(LANES);
    // SAFETY: the caller's promise. Lanes past the last point hold earlier pixels, which are within the image too.
    vectorised(
        #[inline(always)]
        move |isa| unsafe {
            if pass == Pass::Grid {
                of_weights.as_flattened_mut().fill(T::zero());
            }
            for (plane, row) in (0..channels).map(|channel| (pixels.at(channel, 0), tile.at(channel, 0))) {
                match pass {
                    Pass::Forward => {
                        for chunk in 0..chunks {
                            let mut sums = [T::zero(); LANES];
                            for tap in taps {
                                let (values, weights) =
                                    (gather(plane, tap, chunk), tap.weights.as_chunks::<LANES>().0[chunk]);
                                for lane in 0..LANES {
                                    sums[lane] = madd(isa, values[lane], weights[lane], sums[lane]);
                                }
                            }
                            row.cast::<[T; LANES]>().add(chunk).write(sums);
                        }
                    }
                    Pass::Images => {
                        for point in 0..points.min(TILE) {
                            let grad = *row.add(point);
                            for tap in taps {
                                let sum = plane.add(tap.pixels[point] as usize);
                                *sum = madd(isa, masked(grad, tap.masks[point]), tap.weights[point], *sum);
                            }
                        }
                    }
                    Pass::Grid => {
                        for (tap, sums) in taps.iter().zip(&mut *of_weights) {
                            for (chunk, sums) in sums.as_chunks_mut::<LANES>().0[..chunks].iter_mut().enumerate() {
                                let (values, grads) =
                                    (gather(plane, tap, chunk), row.cast::<[T; LANES]>().add(chunk).read());
                                let mut totals = *sums;
                                for lane in 0..LANES {
                                    totals[lane] = madd(isa, values[lane], grads[lane], totals[lane]);
                                }
                                *sums = totals;
                            }
                        }
                    }
                }
            }
        },
    )
}

/// # Safety
/// The matrices have a row for each pixel and each point, the tile's padded to whole vectors, and the processor has
/// `V`'s instruction set.
unsafe fn by_channels<V: Vector>(job: &Job<V::Element>, of_weights: &mut [[V::Element; TILE]])
where
    V::Element: Real,
{
    let Job { pass, taps, pixels, tile, points, channels } = *job;
    let (zero, whole, points) = (<V::Element as GemmElement>::ZERO, channels / V::LANES * V::LANES, points.min(TILE));
    // SAFETY: the caller's promise. Only the last vector of a pixel is partial.
    unsafe {
        V::compiled(
            #[inline(always)]
            move || {
                let mut found = [(pixels.ptr, zero, 0); MOST_TAPS];
                for point in 0..points {
                    let (row, mut count) = (tile.at(point, 0), 0);
                    for (corner, tap) in taps.iter().enumerate() {
                        prefetch(pixels.at(tap.pixels[(point + 8) % TILE] as usize, 0));
                        found[count % MOST_TAPS] =
                            (pixels.at(tap.pixels[point] as usize, 0), tap.weights[point], corner);
                        count += usize::from(!tap.masks[point].is_zero());
                    }
                    let found = &found[..count];
                    match pass {
                        Pass::Forward => {
                            let mut at = 0;
                            while at + 2 * V::LANES <= whole {
                                let (mut low, mut high) = (V::splat(zero), V::splat(zero));
                                for &(pixel, weight, _) in found {
                                    low = V::load(pixel.add(at)).times_plus(V::splat(weight), low);
                                    high = V::load(pixel.add(at + V::LANES)).times_plus(V::splat(weight), high);
                                }
                                low.store(row.add(at));
                                high.store(row.add(at + V::LANES));
                                at += 2 * V::LANES;
                            }
                            while at < channels {
                                let (mut sum, lanes) = (V::splat(zero), V::LANES.min(channels - at));
                                for &(pixel, weight, _) in found {
                                    sum = V::load_first(pixel.add(at), lanes).times_plus(V::splat(weight), sum);
                                }
                                sum.store(row.add(at));
                                at += V::LANES;
                            }
                        }
                        Pass::Images => {
                            for &(pixel, weight, _) in found {
                                let (weight, mut at) = (V::splat(weight), 0);
                                while at < whole {
                                    V::load(row.add(at))
                                        .times_plus(weight, V::load(pixel.add(at)))
                                        .store(pixel.add(at));
                                    at += V::LANES;
                                }
                                if at < channels {
                                    let sum = V::load_first(pixel.add(at), channels - at);
                                    V::load(row.add(at))
                                        .times_plus(weight, sum)
                                        .store_first(pixel.add(at), channels - at);
                                }
                            }
                        }
                        Pass::Grid => {
                            for &(pixel, _, corner) in found {
                                let (mut sum, mut at) = (V::splat(zero), 0);
                                while at < whole {
                                    sum = V::load(pixel.add(at)).times_plus(V::load(row.add(at)), sum);
                                    at += V::LANES;
                                }
                                if at < channels {
                                    sum = V::load_first(pixel.add(at), channels - at)
                                        .times_plus(V::load(row.add(at)), sum);
                                }
                                of_weights[corner][point] = lane_total(sum);
                            }
                        }
                    }
                }
            },
        )
    }
}

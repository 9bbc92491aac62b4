//! The forward pass of a depthwise convolution whose `float32` images are channels-last. It reads the pixels where they
//! lie, through a table in which padding is a pixel of zeros. Each sum has the bits that `direct` gives it.

// Constant trip counts over indices are what lets the compiler keep the arrays in registers.
#![expect(clippy::needless_range_loop)]

use std::ops::Range;

use super::array::{Array, CHANNEL, GROUP, IMAGE, SPACE};
use super::kernels::{DEPTH, POINTS};
use super::plan::Problem;
use super::{Shared, parts};
use crate::backend::cpu::chain::{Epilogue, Tail};
use crate::backend::cpu::gemm::{FloatVector, prefetch};
use crate::backend::cpu::packed::{self, Packer};
use crate::backend::cpu::scratch::Memory;
use crate::dtype::DType;
use crate::error::Result;
use crate::parallel;
use crate::strided::Snapshot;

/// The results that an epilogue is given at a time.
const FINISHED: usize = 4096;

pub fn suits(problem @ Problem { source, filters, results, .. }: &Problem) -> bool {
    let channels = results.sizes[GROUP];
    [filters.sizes[IMAGE], filters.sizes[CHANNEL]] == [1; 2]
        && !problem.walks[0].is_transposed
        && [source.dtype, results.dtype] == [DType::F32; 2]
        && channels.is_multiple_of(problem.kernels.lanes)
        && problem.terms() <= DEPTH
        && source.strides[GROUP] == 1
        && results.is_dense_by_pixels()
}

struct Pass {
    problem: Problem,
    channels: usize,
    /// A row of all the channels for each tap.
    filters: Shared<f32>,
    bias: Shared<f32>,
    zeros: Shared<f32>,
    /// For each tap, its place in the window along each axis, and its offset in the source.
    taps: Vec<([isize; 3], isize)>,
    /// From a pixel to the one that the same tap reads for the next points.
    ahead: usize,
    tail: Tail,
}

/// # Safety
/// As for [`direct::solve`](super::direct::solve), and the problem [`suits`].
pub unsafe fn solve(problem: Problem, bias: *mut u8, weight: &Snapshot, epilogue: Option<&Epilogue>) -> Result<()> {
    let (Problem { walks, source, filters, .. }, channels) = (problem, problem.results.sizes[GROUP]);
    let pack = |memory: *mut u8| {
        let mut rows = Array::interleaved(memory, DType::F32, filters.sizes, channels);
        rows.strides[GROUP] = 1;
        // SAFETY: the caller's promise, and the memory was sized for the filters.
        unsafe { rows.copy_from(&filters) };
        true
    };
    // The images decide the order of the axes, and so that of the taps.
    let (bytes, plan) =
        (filters.len() * size_of::<f32>(), [filters.sizes, filters.strides.map(|stride| stride as usize)]);
    let form = packed::kept_or_new(weight, Packer::Depthwise, plan.as_flattened(), bytes, true, &pack)?
        .expect("it was asked for");
    let tap = |mut index: usize| {
        let (mut place, mut offset) = ([0; 3], 0isize);
        for (dim, walk) in walks.iter().enumerate().rev() {
            (place[dim], index) = ((index % walk.axis.kernel * walk.axis.dilation) as isize, index / walk.axis.kernel);
            offset = offset.wrapping_add(place[dim].wrapping_mul(source.strides[SPACE + dim]));
        }
        (place, offset)
    };
    let (mut zeros, tail) = (Memory::default(), epilogue.and_then(|epilogue| epilogue.take_tail(channels)));
    let finisher = epilogue.filter(|_| tail.is_none()).and_then(|epilogue| epilogue.take(channels));
    let pass = Pass {
        problem,
        channels,
        filters: Shared(form.ptr().cast()),
        bias: Shared(bias.cast()),
        zeros: Shared(zeros.zeroed(channels).as_mut_ptr()),
        taps: (0..problem.terms()).map(tap).collect(),
        ahead: (POINTS * walks[2].axis.stride).wrapping_mul(source.strides[SPACE + 2] as usize),
        tail: tail.unwrap_or_default(),
    };
    let places = problem.places();
    parallel::for_ranges(places.div_ceil(POINTS), problem.work(), &|groups| {
        // SAFETY: it gets this thread's results, once those are done.
        let mut finish = finisher.as_ref().map(|finisher| unsafe { finisher.worker() });
        let mut table = vec![[std::ptr::null(); POINTS]; pass.taps.len()];
        let run = FINISHED.div_ceil(channels).next_multiple_of(POINTS);
        for pixels in parts(groups.start * POINTS..places.min(groups.end * POINTS), run) {
            // SAFETY: the caller's promise; each thread has its own results, and the vector is one that the processor has.
            unsafe { with_vector!(f32, Pass::compute(&pass, pixels.clone(), &mut table)) };
            let first = problem.results.at((pixels.start * channels) as isize);
            finish.iter_mut().for_each(|finish| finish(first, channels, pixels.len()));
        }
    });
    Ok(())
}

impl Pass {
    /// Lists in one column of the table what each tap reads for the result at this image and place.
    #[inline(always)]
    fn locate(&self, [image, place @ ..]: [usize; 4], table: &mut [[*const f32; POINTS]], point: usize) {
        let Problem { walks, source, .. } = &self.problem;
        let (mut corner, mut offset, mut is_inside) = ([0; 3], image as isize * source.strides[IMAGE], true);
        let last = self.taps[self.taps.len() - 1].0;
        for dim in 0..3 {
            let axis = &walks[dim].axis;
            corner[dim] = (place[dim] * axis.stride) as isize - axis.padding as isize;
            offset = offset.wrapping_add(corner[dim].wrapping_mul(source.strides[SPACE + dim]));
            is_inside &= corner[dim] >= 0 && corner[dim] + last[dim] < axis.input as isize;
        }
        let first = source.ptr.cast::<f32>().wrapping_offset(offset).cast_const();
        if is_inside {
            return table.iter_mut().zip(&self.taps).for_each(|(row, tap)| row[point] = first.wrapping_offset(tap.1));
        }
        for (row, (tap, offset)) in table.iter_mut().zip(&self.taps) {
            let exists = (0..3).all(|dim| ((corner[dim] + tap[dim]) as usize) < walks[dim].axis.input);
            row[point] = if exists { first.wrapping_offset(*offset) } else { self.zeros.at(0) };
        }
    }

    unsafe fn compute<V: FloatVector>(&self, pixels: Range<usize>, table: &mut [[*const f32; POINTS]]) {
        let [images, _, _, depth, height, width] = self.problem.results.sizes;
        let (sizes, mut position, mut rest) = ([images, depth, height, width], [0; 4], pixels.start);
        for dim in (0..4).rev() {
            (position[dim], rest) = (rest % sizes[dim], rest / sizes[dim]);
        }
        for own in parts(pixels, POINTS) {
            // Spare points repeat the last.
            let rows = std::array::from_fn(|point| (own.start + point).min(own.end - 1));
            for point in 0..POINTS {
                self.locate(position, table, point);
                for dim in (0..4).rev().take_while(|_| point + 1 < own.len() || point + 1 == POINTS) {
                    position[dim] = if position[dim] + 1 < sizes[dim] { position[dim] + 1 } else { 0 };
                    if position[dim] > 0 {
                        break;
                    }
                }
            }
            let pairs = self.channels / (2 * V::LANES) * 2 * V::LANES;
            // SAFETY: the caller's promise; the table has whole pixels, and the channels are whole vectors.
            unsafe {
                self.tiles::<V, 2>(table, rows, 0..pairs);
                if pairs < self.channels {
                    self.tiles::<V, 1>(table, rows, pairs..self.channels);
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn tiles<V: FloatVector, const VECTORS: usize>(
        &self,
        table: &[[*const f32; POINTS]],
        rows: [usize; POINTS],
        channels: Range<usize>,
    ) {
        // SAFETY: the caller's promise.
        unsafe {
            V::compiled(
                #[inline(always)]
                move || {
                    let (zero, results, pitch) = (V::splat(0.0), self.problem.results.ptr.cast::<f32>(), self.channels);
                    for tile in 0..channels.len() / (VECTORS * V::LANES) {
                        let channel = channels.start + tile * VECTORS * V::LANES;
                        let (mut sums, mut filters) = ([[zero; VECTORS]; POINTS], self.filters.at(channel));
                        for pixels in table {
                            let mut weights = [zero; VECTORS];
                            for vector in 0..VECTORS {
                                weights[vector] = V::load(filters.add(vector * V::LANES));
                            }
                            filters = filters.wrapping_add(pitch);
                            for point in 0..POINTS {
                                // The pixels are too many streams for the processor to follow.
                                prefetch(pixels[point].wrapping_add(channel + VECTORS * V::LANES));
                                for vector in 0..VECTORS {
                                    let values = V::load(pixels[point].add(channel + vector * V::LANES));
                                    sums[point][vector] = values.times_plus(weights[vector], sums[point][vector]);
                                }
                            }
                        }
                        for point in 0..POINTS {
                            prefetch(results.wrapping_add((rows[point] + POINTS) * pitch + channel));
                            prefetch(table[table.len() - 1][point].wrapping_add(self.ahead.wrapping_add(channel)));
                            for vector in 0..VECTORS {
                                let bias = V::load(self.bias.at(channel + vector * V::LANES));
                                sums[point][vector] = sums[point][vector].plus(bias);
                            }
                        }
                        self.tail.apply(&mut sums, rows, channel);
                        for point in 0..POINTS {
                            for vector in 0..VECTORS {
                                let to = results.add(rows[point] * pitch + channel + vector * V::LANES);
                                sums[point][vector].store(to);
                            }
                        }
                    }
                },
            )
        }
    }
}

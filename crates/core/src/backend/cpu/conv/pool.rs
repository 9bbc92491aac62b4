//! Max pooling. The first of equal maxima wins, and any NaN beats what came before it.

use std::ops::Range;
use std::slice;

use super::runs::{self, Runs, inside};
use super::{Shared, part};
use crate::backend::cpu::gemm::{GemmElement, Vector};
use crate::backend::cpu::scratch::list_of;
use crate::backend::{Axis, Window};
use crate::dtype::{DType, Element, Scalar};
use crate::error::Result;
use crate::formula::simd::vectorised;
use crate::parallel;
use crate::strided::Snapshot;

/// The outputs that every tap passes over in turn.
const TILE: usize = 1024;
/// With narrower rows or more taps, it is better to go window by window.
const LEAST_WIDTH: usize = 4;
const MAX_TAPS: usize = 1024;
/// The index of a window that holds only padding.
const NOWHERE: i64 = -1;

/// Operands of `images` images, in which each pixel holds `channels` contiguous values. Every unsafe method needs
/// valid memory behind them.
struct Pool<T> {
    window: Window,
    images: usize,
    channels: usize,
    pixels: usize,
    positions: usize,
    least: T,
    input: Shared<T>,
    values: Shared<T>,
    indices: Option<Shared<i64>>,
}

pub fn max_pool(window: &Window, values: &Snapshot, indices: Option<&Snapshot>, input: &Snapshot) -> Result<()> {
    let own = input.dtype();
    let dtype = if own.is_float() || own == DType::U64 { own.computed() } else { DType::I64 };
    let least = if own.is_float() { f64::NEG_INFINITY.into() } else { Scalar::Int(own.integer_range().0) };
    let source = input.clone().converted(dtype)?;
    let results =
        if dtype == own { values.clone() } else { Snapshot::allocate((**values).clone(), dtype, input.device())? };
    let operands = (&results, indices, &source);
    // SAFETY: the operator checked the shapes, and gave all the operands one dense layout.
    unsafe {
        match dtype {
            DType::F32 => Pool::<f32>::new(window, operands, least).run(),
            DType::F64 => Pool::<f64>::new(window, operands, least).run(),
            DType::U64 => Pool::<u64>::new(window, operands, least).by_windows(),
            _ => Pool::<i64>::new(window, operands, least).run(),
        }
    }
    if dtype != own {
        values.assign(&results)?;
    }
    Ok(())
}

#[inline(always)]
fn beats<T: PartialOrd>(value: T, best: T) -> bool {
    (value > best) | value.partial_cmp(&value).is_none()
}

/// Lets `rivals` challenge `values`, and notes `index` where they win.
#[inline(always)]
fn challenge<T: PartialOrd + Copy>(values: &mut [T], indices: Option<&mut [i64]>, rivals: &[T], index: i64) {
    let Some(indices) = indices else {
        return values.iter_mut().zip(rivals).for_each(|(best, &x)| *best = if beats(x, *best) { x } else { *best });
    };
    for ((best, place), &x) in values.iter_mut().zip(indices).zip(rivals) {
        (*best, *place) = if beats(x, *best) { (x, index) } else { (*best, *place) };
    }
}

impl<T: Element + PartialOrd> Pool<T> {
    fn new(
        window: &Window,
        (values, indices, input): (&Snapshot, Option<&Snapshot>, &Snapshot),
        least: Scalar,
    ) -> Self {
        let channels = if input.is_contiguous() { 1 } else { input.sizes()[1] };
        let (pixels, positions) = (window.count(|axis| axis.input), window.count(|axis| axis.output));
        Pool {
            window: *window,
            images: input.numel() / pixels / channels,
            channels,
            pixels,
            positions,
            least: T::from_scalar(least),
            input: Shared::of(input),
            values: Shared::of(values),
            indices: indices.map(Shared::of),
        }
    }

    fn work(&self) -> usize {
        let taps = self.window.count(|axis| axis.kernel.min(axis.input));
        (self.images * self.positions * self.channels).saturating_mul(taps)
    }

    /// These results, set to the least value and `index`.
    #[inline(always)]
    #[expect(clippy::mut_from_ref, reason = "each task asks for its own results")]
    unsafe fn cleared(&self, results: Range<usize>, index: i64) -> (&mut [T], Option<&mut [i64]>) {
        #[inline(always)]
        unsafe fn filled<'a, T: Copy>(start: *mut T, len: usize, value: T) -> &'a mut [T] {
            // SAFETY: the caller's promise, and the elements are written before they are lent.
            unsafe {
                (0..len).for_each(|i| start.add(i).write(value));
                slice::from_raw_parts_mut(start, len)
            }
        }
        let (start, len) = (results.start, results.len());
        // SAFETY: the caller's promise.
        unsafe {
            let indices = self.indices.as_ref().map(|indices| filled(indices.at(start), len, index));
            (filled(self.values.at(start), len, self.least), indices)
        }
    }

    /// For each axis, the first coordinate that the window at `position` reads, and how many it does.
    #[inline(always)]
    fn extent(&self, mut position: usize) -> [(usize, usize); 3] {
        let mut extent = [(0, 0); 3];
        for (axis, extent) in self.window.0.iter().zip(&mut extent).rev() {
            let start = position % axis.output * axis.stride;
            let is_whole =
                start >= axis.padding && start + (axis.kernel - 1) * axis.dilation < axis.padding + axis.input;
            let taps = if is_whole { 0..axis.kernel } else { inside(axis, axis.kernel, axis.dilation, start) };
            *extent = ((start + taps.start * axis.dilation).saturating_sub(axis.padding), taps.len());
            position /= axis.output;
        }
        extent
    }

    fn first_pixel(&self, [(z, slices), (y, rows), (x, columns)]: [(usize, usize); 3]) -> i64 {
        let [_, height, width] = self.window.0;
        if slices * rows * columns == 0 { NOWHERE } else { ((z * height.input + y) * width.input + x) as i64 }
    }

    /// Pools `channels` channels of one window.
    #[inline(always)]
    unsafe fn window(&self, result: usize, channels: usize) {
        let [depth, height, width] = self.window.0;
        let extent @ [(z, slices), (y, rows), (x, columns)] = self.extent(result % self.positions);
        let image = self.input.at(result / self.positions * self.pixels * channels);
        // SAFETY: the caller's promise; the extent is within the image.
        unsafe {
            let (values, mut indices) =
                self.cleared(result * channels..(result + 1) * channels, self.first_pixel(extent));
            for slice in 0..slices {
                for row in 0..rows {
                    let row = (z + slice * depth.dilation) * height.input + y + row * height.dilation;
                    for column in 0..columns {
                        let pixel = row * width.input + x + column * width.dilation;
                        let rivals = slice::from_raw_parts(image.add(pixel * channels), channels);
                        challenge(values, indices.as_deref_mut(), rivals, pixel as i64);
                    }
                }
            }
        }
    }

    /// Any vectors run along the channels.
    unsafe fn by_windows(&self) {
        parallel::for_ranges(self.images * self.positions, self.work(), &|results| {
            if self.channels == 1 {
                // SAFETY: the caller's promise; each task has its own results.
                return results.for_each(|result| unsafe { self.window(result, 1) });
            }
            vectorised(
                #[inline(always)]
                |_| {
                    for result in results {
                        // SAFETY: as above.
                        unsafe { self.window(result, self.channels) }
                    }
                },
            )
        });
    }
}

impl<T: Element + PartialOrd + GemmElement> Pool<T> {
    unsafe fn run(&self) {
        let suits_taps = self.window.0[2].output >= LEAST_WIDTH && self.window.count(|axis| axis.kernel) <= MAX_TAPS;
        // SAFETY: the caller's promise, and the vector is one that the processor has.
        unsafe {
            if suits_taps && self.channels == 1 { with_vector!(T, Self::by_taps(self)) } else { self.by_windows() }
        }
    }

    /// The vectors run along the rows of the output.
    unsafe fn by_taps<V: Vector<Element = T>>(&self) {
        let step = self.window.0[2].stride;
        parallel::for_ranges(self.positions.div_ceil(TILE) * self.images, self.work(), &|tasks| {
            let (mut runs, mut rivals) = (Runs::new(&self.window, 0), [self.least; TILE]);
            // For each result of the tile, the pixel that the first tap would read, and for each tap its distance.
            let (mut corners, mut cornered, distances) = (Vec::new(), 0..0, self.distances());
            for task in tasks {
                let (tile, image) = (part(self.positions, TILE, task / self.images), task % self.images);
                let (input, first) = (self.input.at(image * self.pixels), image * self.positions + tile.start);
                let (rivals, runs) = (&mut rivals[..tile.len()], runs.of(tile.clone()));
                // SAFETY: the caller's promise; the runs lie within the image and this task's own tile.
                unsafe {
                    let (values, mut indices) = self.cleared(first..first + tile.len(), NOWHERE);
                    V::compiled(
                        #[inline(always)]
                        || {
                            for runs in runs.chunk_by(|a, b| a.tap == b.tap) {
                                runs::fill::<V>(rivals.as_mut_ptr(), rivals.len(), self.least);
                                for run in runs {
                                    runs::copy::<V>(
                                        rivals.as_mut_ptr().add(run.at),
                                        input.add(run.from),
                                        step,
                                        run.len,
                                    );
                                }
                                challenge(values, indices.as_deref_mut(), rivals, runs[0].tap as i64);
                            }
                        },
                    );
                    let Some(indices) = indices else { continue };
                    if cornered != tile {
                        (corners, cornered) =
                            (tile.clone().map(|position| self.corner(position)).collect(), tile.clone());
                    }
                    for ((index, corner), position) in indices.iter_mut().zip(&corners).zip(tile) {
                        *index = match *index {
                            NOWHERE => self.first_pixel(self.extent(position)),
                            tap => corner.wrapping_add(distances[tap as usize]) as i64,
                        };
                    }
                }
            }
        });
    }

    /// The flat index of the `index`th point of a lattice with `size` points `spacing` apart on each axis, which starts
    /// `before` the image. It wraps, since only sums that land in the image are used.
    fn lattice_point(&self, mut index: usize, lattice: impl Fn(&Axis) -> [usize; 3]) -> usize {
        let (mut pixel, mut pitch) = (0usize, 1);
        for axis in self.window.0.iter().rev() {
            let [size, spacing, before] = lattice(axis);
            pixel = pixel.wrapping_add((index % size * spacing).wrapping_sub(before).wrapping_mul(pitch));
            (index, pitch) = (index / size, pitch * axis.input);
        }
        pixel
    }

    fn corner(&self, position: usize) -> usize {
        self.lattice_point(position, |axis| [axis.output, axis.stride, axis.padding])
    }

    fn distances(&self) -> Vec<usize> {
        let taps = if self.indices.is_some() { self.window.count(|axis| axis.kernel) } else { 0 };
        list_of((0..taps).map(|tap| self.lattice_point(tap, |axis| [axis.kernel, axis.dilation, 0])))
    }
}

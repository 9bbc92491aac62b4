//! Max pooling. The first of equal maxima wins, and any NaN beats what came before it.

use std::ops::Range;
use std::slice;

use super::runs::{self, Runs, inside};
use super::{Shared, part};
use crate::backend::cpu::fused::update;
use crate::backend::cpu::gemm::{GemmElement, Vector};
use crate::backend::cpu::scratch::list_of;
use crate::backend::cpu::spatial::maxima;
use crate::backend::{Axis, Divisor, Resampled, Window};
use crate::dtype::{DType, Element};
use crate::error::Result;
use crate::formula::vmath::Real;
use crate::geometry::Geometry;
use crate::parallel;
use crate::strided::Snapshot;

/// The outputs that every tap passes over in turn.
const TILE: usize = 1024;
/// With narrower rows, smaller planes or more taps, it is better to go window by window, across the planes. For indices
/// that is so as soon as the planes fill a vector.
const LEAST_WIDTH: usize = 4;
const LEAST_POSITIONS: usize = 64;
const MANY_PLANES: usize = 8;
const MAX_TAPS: usize = 1024;
/// Rows of this many outputs repay a loop for each tap, which reads the input where it lies.
const LONG_ROW: usize = 128;
/// The index of a window that holds only padding.
const NOWHERE: i64 = -1;

/// Contiguous operands of `images` planes. Every unsafe method needs valid memory behind them.
struct Pool<T> {
    window: Window,
    images: usize,
    pixels: usize,
    positions: usize,
    least: T,
    input: Shared<T>,
    values: Shared<T>,
    indices: Option<Shared<i64>>,
}

pub fn max_pool(window: &Window, values: &Snapshot, indices: Option<&Snapshot>, input: &Snapshot) -> Result<()> {
    let suits_taps = window.0[2].output >= LEAST_WIDTH
        && window.count(|axis| axis.kernel) <= MAX_TAPS
        && window.count(|axis| axis.output) >= LEAST_POSITIONS
        && (indices.is_none() || input.numel() / window.count(|axis| axis.input) < MANY_PLANES);
    let operands = (values, indices, input);
    // SAFETY: the operator checked the shapes, and gave all the operands one dense layout.
    unsafe {
        match input.dtype() {
            DType::F32 if suits_taps && input.is_contiguous() => Pool::<f32>::new(window, operands).run(),
            DType::F64 if suits_taps && input.is_contiguous() => Pool::<f64>::new(window, operands).run(),
            _ => return by_windows(window, values, indices, input),
        }
    }
    Ok(())
}

fn by_windows(window: &Window, values: &Snapshot, indices: Option<&Snapshot>, input: &Snapshot) -> Result<()> {
    let (pixels, positions) = (window.count(|axis| axis.input), window.count(|axis| axis.output));
    let planes = input.numel() / pixels;
    let channels = if input.is_contiguous() { planes } else { input.sizes()[1] };
    let view = |operand: &Snapshot, pixels: usize| {
        operand.view(|layout| {
            let order = if input.is_contiguous() { [2, 1, 0] } else { [1, 2, 0] };
            *layout =
                Geometry { offset: layout.offset, ..Geometry::packed(&[planes / channels, channels, pixels], order)? };
            Ok(())
        })
    };
    let indices = indices.map(|indices| view(indices, positions)).transpose()?;
    let axes = window.0.map(|axis| Resampled::window(axis, Divisor::Pixels));
    maxima(&axes, &view(values, positions)?, indices.as_ref(), &view(input, pixels)?, None)
}

#[inline(always)]
fn beats<T: PartialOrd>(value: T, best: T) -> bool {
    (value > best) | value.partial_cmp(&value).is_none()
}

/// The rival if it [`beats`] the best. Written as that choice, it would compile to a masked store, which is slow.
#[inline(always)]
fn winner<T: Real>(rival: T, best: T) -> T {
    let (greater, nan) = (if rival > best { rival } else { best }, if rival.is_nan() { rival } else { T::zero() });
    T::decode(greater.encode() | nan.encode())
}

/// Lets `rivals` challenge `values`, and notes `index` where they win.
#[inline(always)]
fn challenge<T: Real>(values: &mut [T], indices: Option<&mut [i64]>, rivals: &[T], index: i64) {
    let (len, rivals) = (values.len(), &rivals[..values.len()]);
    let Some(indices) = indices.map(|indices| &mut indices[..len]) else {
        for at in 0..len {
            values[at] = winner(rivals[at], values[at]);
        }
        return;
    };
    for at in 0..len {
        // Each challenge has a greater index than those before it.
        indices[at] = indices[at].max(if beats(rivals[at], values[at]) { index } else { NOWHERE });
        values[at] = winner(rivals[at], values[at]);
    }
}

/// Lets every `step`th of `rivals` challenge `values`. The common steps get loops of their own.
///
/// # Safety
/// There are that many rivals.
#[inline(always)]
unsafe fn challenge_in_place<T: Real>(values: &mut [T], rivals: *const T, step: usize) {
    #[inline(always)]
    unsafe fn by_step<T: Real>(values: &mut [T], rivals: *const T, step: usize) {
        update(values, |best, at| {
            // SAFETY: the caller's promise.
            let rival = unsafe { *rivals.add(at * step) };
            winner(rival, best)
        })
    }
    // SAFETY: the caller's promise.
    unsafe {
        match step {
            1 => by_step(values, rivals, 1),
            2 => by_step(values, rivals, 2),
            _ => by_step(values, rivals, step),
        }
    }
}

impl<T: Element + Real + GemmElement> Pool<T> {
    fn new(window: &Window, (values, indices, input): (&Snapshot, Option<&Snapshot>, &Snapshot)) -> Self {
        let (pixels, positions) = (window.count(|axis| axis.input), window.count(|axis| axis.output));
        Pool {
            window: *window,
            images: input.numel() / pixels,
            pixels,
            positions,
            least: T::from_scalar(f64::NEG_INFINITY.into()),
            input: Shared::of(input),
            values: Shared::of(values),
            indices: indices.map(Shared::of),
        }
    }

    fn work(&self) -> usize {
        let taps = self.window.count(|axis| axis.kernel.min(axis.input));
        (self.images * self.positions).saturating_mul(taps)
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

    unsafe fn run(&self) {
        // SAFETY: the caller's promise, and the vector is one that the processor has.
        unsafe { with_vector!(T, Self::by_taps(self)) }
    }

    /// The vectors run along the rows of the output.
    unsafe fn by_taps<V: Vector<Element = T>>(&self) {
        let (step, tiles) = (self.window.0[2].stride, self.positions.div_ceil(TILE));
        let is_long = self.indices.is_none() && self.window.0[2].output >= LONG_ROW;
        parallel::for_ranges(tiles * self.images, self.work(), &|tasks| {
            let (mut runs, mut rivals) = (Runs::new(&self.window, 0), [self.least; TILE]);
            // For each result of the tile, the pixel that the first tap would read, and for each tap its distance.
            let (mut corners, mut cornered, distances) = (Vec::new(), 0..0, self.distances());
            for task in tasks {
                // A few long runs are quickly found again, and their memory is better read in order.
                let (tile, image) =
                    if is_long { (task % tiles, task / tiles) } else { (task / self.images, task % self.images) };
                let tile = part(self.positions, TILE, tile);
                let (input, first) = (self.input.at(image * self.pixels), image * self.positions + tile.start);
                let (rivals, runs) = (&mut rivals[..tile.len()], runs.of(tile.clone()));
                // SAFETY: the caller's promise; the runs lie within the image and this task's own tile.
                unsafe {
                    let (values, mut indices) = self.cleared(first..first + tile.len(), NOWHERE);
                    V::compiled(
                        #[inline(always)]
                        || {
                            if is_long {
                                for run in runs {
                                    challenge_in_place(&mut values[run.at..][..run.len], input.add(run.from), step);
                                }
                                return;
                            }
                            for runs in runs.chunk_by(|a, b| a.tap == b.tap) {
                                if runs.iter().map(|run| run.len).sum::<usize>() < rivals.len() {
                                    runs::fill::<V>(rivals.as_mut_ptr(), rivals.len(), self.least);
                                }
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

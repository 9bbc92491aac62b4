//! The fast depthwise kernel. A plane is copied into a frame of zeros, so that every tap can read whole vectors and
//! the sums stay in registers.

use super::convolve::Problem;
use super::runs;
use super::{Shared, parts};
use crate::backend::cpu::gemm::{GemmElement, Vector};
use crate::backend::cpu::scratch::Scratch;
use crate::backend::{Axis, Window};
use crate::parallel;

/// A larger frame would not stay in the cache.
const MAX_FRAME: usize = 1 << 17;
/// Independent sums, which hide the latency of an addition.
const CHAINS: usize = 8;

/// One vector of results.
#[derive(Clone, Copy)]
struct Piece {
    /// Where in the frame its first tap reads.
    from: usize,
    to: usize,
    lanes: usize,
}

/// A depthwise pass from the planes of `source` to those of `results`.
pub struct Framed<'a, T: GemmElement> {
    problem: &'a Problem<T>,
    window: Window,
    is_flipped: bool,
    source: &'a Shared<T>,
    results: &'a Shared<T>,
}

fn framed_size(axis: &Axis) -> usize {
    (axis.padding + axis.input).max((axis.output - 1) * axis.stride + (axis.kernel - 1) * axis.dilation + 1)
}

/// The offsets of a lattice's points in row-major order, given the count and the spacing on each axis.
fn lattice([(slices, dz), (rows, dy), (columns, dx)]: [(usize, usize); 3]) -> impl Iterator<Item = usize> {
    (0..slices).flat_map(move |z| (0..rows).flat_map(move |y| (0..columns).map(move |x| z * dz + y * dy + x * dx)))
}

impl<'a, T: GemmElement> Framed<'a, T> {
    pub fn output(problem: &'a Problem<T>) -> Option<Self> {
        let (window, source, results) = (problem.window, &problem.input, &problem.output);
        Framed { problem, window, is_flipped: false, source, results }.if_small()
    }

    /// Without a stride, the input is a convolution of the output with the flipped filter.
    pub fn input(problem: &'a Problem<T>) -> Option<Self> {
        let mut window = problem.window;
        for axis in &mut window.0 {
            let padding = ((axis.kernel - 1) * axis.dilation).checked_sub(axis.padding).filter(|_| axis.stride == 1)?;
            *axis = Axis { input: axis.output, output: axis.input, padding, ..*axis };
        }
        Framed { problem, window, is_flipped: true, source: &problem.output, results: &problem.input }.if_small()
    }

    fn if_small(self) -> Option<Self> {
        (self.window.count(framed_size) <= MAX_FRAME).then_some(self)
    }

    pub unsafe fn run<V: Vector<Element = T>>(&self) {
        let (problem, [depth, height, width]) = (self.problem, self.window.0);
        let (pixels, positions) = (self.window.count(|axis| axis.input), self.window.count(|axis| axis.output));
        let (row, slice) = (framed_size(&width), framed_size(&width) * framed_size(&height));
        let corner = depth.padding * slice + height.padding * row + width.padding;
        let rows: Vec<usize> = lattice([(depth.input, slice), (height.input, row), (1, 0)]).collect();
        let axes = [(depth, slice), (height, row), (width, 1)];
        let mut taps: Vec<usize> = lattice(axes.map(|(axis, pitch)| (axis.kernel, axis.dilation * pitch))).collect();
        if self.is_flipped {
            taps.reverse();
        }
        let starts = lattice([(depth.output, depth.stride * slice), (height.output, height.stride * row), (1, 0)]);
        let pieces = starts.enumerate().flat_map(|(row, start)| {
            parts(0..width.output, V::LANES).map(move |xs| Piece {
                from: start + xs.start * width.stride,
                to: row * width.output + xs.start,
                lanes: xs.len(),
            })
        });
        let mut pieces: Vec<Piece> = pieces.collect();
        pieces.resize(pieces.len().next_multiple_of(CHAINS), pieces[pieces.len() - 1]);
        // With a step of 1 or 2, the spare lanes of a row's last vector are read too.
        let frame_len = self.window.count(framed_size) + 2 * V::LANES;

        parallel::for_ranges(problem.images * problem.groups, problem.work(), &|planes| {
            let mut scratch = Scratch::new(frame_len * size_of::<T>());
            let (frame, rows, taps, pieces) = (scratch.ptr::<T>(), &rows[..], &taps[..], &pieces[..]);
            // SAFETY: the caller's promise; the frame covers the plane and every tap, and the results are this task's.
            unsafe {
                V::compiled(
                    #[inline(always)]
                    move || {
                        runs::fill::<V>(frame, frame_len, T::ZERO);
                        for plane in planes {
                            let (source, channel) = (self.source.at(plane * pixels), plane % problem.groups);
                            for (index, &row) in rows.iter().enumerate() {
                                runs::copy::<V>(
                                    frame.add(corner + row),
                                    source.add(index * width.input),
                                    1,
                                    width.input,
                                );
                            }
                            let filter = (problem.weight.at(channel * taps.len()).cast_const(), problem.bias(channel));
                            let results = self.results.at(plane * positions);
                            match width.stride {
                                1 => sum::<V>(results, frame, pieces, taps, filter, 1),
                                2 => sum::<V>(results, frame, pieces, taps, filter, 2),
                                step => sum::<V>(results, frame, pieces, taps, filter, step),
                            }
                        }
                    },
                )
            }
        });
    }
}

/// # Safety
/// The pieces lie within `results`, and with any of the taps within `frame`. There is a weight for each tap.
#[inline(always)]
unsafe fn sum<V: Vector>(
    results: *mut V::Element,
    frame: *const V::Element,
    pieces: &[Piece],
    taps: &[usize],
    (weights, bias): (*const V::Element, V::Element),
    step: usize,
) {
    for pieces in pieces.as_chunks::<CHAINS>().0 {
        // SAFETY: the caller's promise.
        unsafe {
            let mut sums = [V::splat(bias); CHAINS];
            for (tap, &offset) in taps.iter().enumerate() {
                let (factor, shifted) = (V::splat(*weights.add(tap)), frame.add(offset));
                for chain in 0..CHAINS {
                    let Piece { from, lanes, .. } = pieces[chain];
                    let values = runs::load::<V>(shifted.add(from), step, if step <= 2 { V::LANES } else { lanes });
                    sums[chain] = values.times_plus(factor, sums[chain]);
                }
            }
            for chain in 0..CHAINS {
                runs::store(sums[chain], results.add(pieces[chain].to), pieces[chain].lanes);
            }
        }
    }
}

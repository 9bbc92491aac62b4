//! The pixels around each of a tile of points, and their weights.

use num_traits::{Bounded, Zero};

use super::planes::LANES;
use crate::backend::cpu::gemm::GemmElement;
use crate::backend::{Interpolation, Padding, Sampling};
use crate::dtype::Element;
use crate::formula::simd::vectorised;
use crate::formula::vmath::Real;

/// The points that are sampled at a time.
pub const TILE: usize = 64;
/// The index of a pixel is an `i32`, even times a few channels.
pub const MOST_PIXELS: usize = i32::MAX as usize / LANES;

/// `f32` or `f64`, with the conversions that vectorise.
pub trait Coordinate: Real + Element + GemmElement {
    fn to_nearest_even(self) -> Self;
    /// # Safety
    /// The value is within the range of `i32`.
    unsafe fn to_index(self) -> i32;
}

macro_rules! coordinates {
    ($($type:ty),+) => {$(
        impl Coordinate for $type {
            #[inline(always)]
            fn to_nearest_even(self) -> Self {
                self.round_ties_even()
            }
            #[inline(always)]
            unsafe fn to_index(self) -> i32 {
                // SAFETY: the caller's promise.
                unsafe { self.to_int_unchecked() }
            }
        }
    )+};
}
coordinates!(f32, f64);

/// One pixel for each point. Every index is within the images, whether or not the pixel exists.
#[derive(Clone)]
pub struct Tap<T: Real> {
    pub pixels: [i32; TILE],
    /// All ones if the pixel exists, and otherwise zeros.
    pub masks: [T::Encoding; TILE],
    pub weights: [T; TILE],
}

#[inline(always)]
pub fn masked<T: Real>(value: T, mask: T::Encoding) -> T {
    T::decode(value.encode() & mask)
}

pub struct Corners<'a, T: Real> {
    sampling: &'a Sampling,
    /// A row for each coordinate of the points, the last dimension's first.
    pub coordinates: [[T; TILE]; 3],
    /// The taps along each dimension, and the slopes of their weights if those are wanted.
    along: Vec<Tap<T>>,
    slopes: Vec<[T; TILE]>,
    spare: Tap<T>,
    /// Each combination of a tap along every dimension. A pixel that does not exist has no weight.
    pub taps: Vec<Tap<T>>,
}

/// Brings positions outside an axis back, unless the padding is zeros, and gives their slopes the same treatment.
#[inline(always)]
fn pad<T: Coordinate>(sampling: &Sampling, len: usize, places: &mut [T], slopes: &mut [T]) {
    let (zero, last, slopes) = (T::zero(), T::nearest((len - 1) as f64), &mut slopes[..places.len()]);
    let (edge, span) = if sampling.align_corners { (zero, last) } else { (T::nearest(-0.5), T::nearest(len as f64)) };
    if sampling.padding == Padding::Reflection && span > zero {
        let period = span + span;
        for at in 0..places.len() {
            let (place, distance) = (places[at], (places[at] - edge).abs());
            let folded = distance - (distance / period).floor() * period;
            slopes[at] = if (folded > span) != (place < edge) { -slopes[at] } else { slopes[at] };
            places[at] = if folded > span { period - folded } else { folded } + edge;
        }
    }
    if sampling.padding != Padding::Zeros {
        for at in 0..places.len() {
            let (place, low) = (places[at], if places[at] < zero { zero } else { places[at] });
            slopes[at] = if (place > zero) & (place < last) { slopes[at] } else { zero };
            places[at] = if low > last { last } else { low };
        }
    }
}

impl<'a, T: Coordinate> Corners<'a, T> {
    pub fn new(sampling: &'a Sampling, with_slopes: bool) -> Self {
        let (count, zeros) = (sampling.interpolation.weights().len(), [T::zero(); TILE]);
        let blank = Tap { pixels: [0; TILE], masks: [T::Encoding::zero(); TILE], weights: zeros };
        Corners {
            sampling,
            coordinates: [zeros; 3],
            along: vec![blank.clone(); count * sampling.rank],
            slopes: vec![zeros; usize::from(with_slopes) * count * sampling.rank],
            taps: vec![blank.clone(); count.pow(sampling.rank as u32)],
            spare: blank,
        }
    }

    /// The place in `along` of the tap that a corner has on a dimension.
    #[inline(always)]
    fn tap_of(sampling: &Sampling, corner: usize, dim: usize) -> usize {
        let count = sampling.interpolation.weights().len();
        dim * count + ((corner >> (count.ilog2() as usize * (sampling.rank - 1 - dim))) & (count - 1))
    }

    /// Finds the taps of the first `count` points, and of whatever fills their last vector. The index of each pixel is
    /// multiplied by `step`, of at most [`LANES`].
    pub fn find(&mut self, count: usize, step: usize) {
        let (sampling, count) = (self.sampling, count.min(TILE).div_ceil(LANES) * LANES);
        vectorised(
            #[inline(always)]
            |_| {
                for dim in 0..sampling.rank {
                    self.find_along(dim, count);
                }
                for (corner, joined) in self.taps.iter_mut().enumerate() {
                    let (last, mut outer) = (sampling.rank - 1, &self.along[Self::tap_of(sampling, corner, 0)]);
                    if sampling.rank == 3 {
                        let middle = &self.along[Self::tap_of(sampling, corner, 1)];
                        join(&mut self.spare, [outer, middle], [sampling.sizes[1], 1], count);
                        outer = &self.spare;
                    }
                    let inner = &self.along[Self::tap_of(sampling, corner, last)];
                    join(joined, [outer, inner], [sampling.sizes[last] * step, step], count);
                }
            },
        )
    }

    #[inline(always)]
    fn find_along(&mut self, dim: usize, count: usize) {
        let (sampling, len, count) = (self.sampling, self.sampling.sizes[dim], count.min(TILE));
        let (zero, last, polynomials) = (T::zero(), T::nearest((len - 1) as f64), sampling.interpolation.weights());
        let (scale, shift) = if sampling.align_corners { (len - 1, 0.0) } else { (len, 0.5) };
        let (scale, shift) = (T::nearest(scale as f64 / 2.0), T::nearest(shift));
        let (mut slopes, mut lefts, mut spots) = ([scale; TILE], [zero; TILE], [zero; TILE]);
        let places = &mut self.coordinates[sampling.rank - 1 - dim][..count];
        for place in &mut *places {
            *place = (*place + T::one()) * scale - shift;
        }
        if sampling.interpolation != Interpolation::Cubic {
            pad(sampling, len, places, &mut slopes);
        }
        for at in 0..count {
            lefts[at] = if polynomials.len() == 1 { places[at].to_nearest_even() } else { places[at].floor() };
            places[at] = places[at] - lefts[at];
        }
        for (at, &[a, b, c, d]) in polynomials.iter().enumerate() {
            let (a, b, c, d) = (T::nearest(a), T::nearest(b), T::nearest(c), T::nearest(d));
            let tap = &mut self.along[dim * polynomials.len() + at];
            let offset = T::nearest(at as f64 - ((polynomials.len() - 1) / 2) as f64);
            for point in 0..count {
                spots[point] = lefts[point] + offset;
            }
            if sampling.interpolation == Interpolation::Cubic {
                // The weights are written later, and serve here as slopes that nothing needs.
                pad(sampling, len, &mut spots[..count], &mut tap.weights);
            }
            for point in 0..count {
                let (spot, x) = (spots[point], places[point]);
                let low = if spot > zero { spot } else { zero };
                let inside = if low < last { low } else { last };
                // SAFETY: it is from 0 to about the length of the axis, even for NaN.
                tap.pixels[point] = unsafe { inside.to_index() }.min(len as i32 - 1);
                tap.masks[point] = if inside == spot { T::Encoding::max_value() } else { T::Encoding::zero() };
                tap.weights[point] = ((d * x + c) * x + b) * x + a;
            }
            if let Some(own) = self.slopes.get_mut(dim * polynomials.len() + at) {
                for point in 0..count {
                    let x = places[point];
                    own[point] = ((d * T::nearest(3.0) * x + (c + c)) * x + b) * slopes[point];
                }
            }
        }
    }

    /// Replaces the coordinates by their gradients, given those of each tap's weights.
    pub fn pull_back(&mut self, of_weights: &[[T; TILE]], count: usize) {
        let (sampling, count, ones) = (self.sampling, count.min(TILE), [T::one(); TILE]);
        vectorised(
            #[inline(always)]
            |_| {
                for own in 0..sampling.rank {
                    let mut sums = [T::zero(); TILE];
                    for (corner, (tap, grads)) in self.taps.iter().zip(of_weights).enumerate() {
                        let [a, b, c] = [0, 1, 2].map(|dim| match dim {
                            _ if dim >= sampling.rank => &ones,
                            _ if dim == own => &self.slopes[Self::tap_of(sampling, corner, dim)],
                            _ => &self.along[Self::tap_of(sampling, corner, dim)].weights,
                        });
                        for at in 0..count {
                            sums[at] = sums[at] + masked(a[at] * b[at] * c[at] * grads[at], tap.masks[at]);
                        }
                    }
                    self.coordinates[sampling.rank - 1 - own] = sums;
                }
            },
        )
    }
}

/// Extends a corner by a tap along the next dimension. Their indices count in these `steps`.
#[inline(always)]
fn join<T: Real>(joined: &mut Tap<T>, [corner, tap]: [&Tap<T>; 2], steps: [usize; 2], count: usize) {
    for point in 0..count.min(TILE) {
        let mask = corner.masks[point] & tap.masks[point];
        let outer = corner.pixels[point].wrapping_mul(steps[0] as i32);
        joined.pixels[point] = outer.wrapping_add(tap.pixels[point].wrapping_mul(steps[1] as i32));
        (joined.masks[point], joined.weights[point]) = (mask, masked(corner.weights[point] * tap.weights[point], mask));
    }
}

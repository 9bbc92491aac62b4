//! The sums over the taps of a tile of points, for sampling and for its gradients.

use num_traits::Zero;

use super::corners::{Coordinate, TILE, Tap, masked};
use super::planes::LANES;
use super::sample::Pass;
use crate::backend::cpu::gemm::{GemmElement, Matrix, Vector, lane_total, prefetch};
use crate::formula::simd::vectorised;
use crate::formula::vmath::{Real, madd};

/// Tricubic sampling has the most.
const MOST_TAPS: usize = 64;

/// A pass over a tile of points. The pass for the grid gives the gradients of the taps' weights.
#[derive(Clone, Copy)]
pub struct Job<'a, T: Real> {
    pub pass: Pass,
    pub taps: &'a [Tap<T>],
    /// A row for each channel.
    pub planes: Matrix<T>,
    pub tile: Matrix<T>,
    pub points: usize,
    pub channels: usize,
}

/// # Safety
/// The planes have every tap's pixels, and the tile a row of [`TILE`] elements for each channel.
pub unsafe fn by_points<T: Coordinate>(job: &Job<T>, of_weights: &mut [[T; TILE]]) {
    #[inline(always)]
    unsafe fn gather<T: Real>(plane: Matrix<T>, tap: &Tap<T>, chunk: usize) -> [T; LANES] {
        let (pixels, masks) = (&tap.pixels.as_chunks::<LANES>().0[chunk], &tap.masks.as_chunks::<LANES>().0[chunk]);
        let mut values = [T::zero(); LANES];
        for lane in 0..LANES {
            // SAFETY: the caller's promise.
            values[lane] = masked(unsafe { *plane.at(0, pixels[lane] as u32 as usize) }, masks[lane]);
        }
        values
    }
    let Job { pass, taps, planes, tile, points, channels } = *job;
    let chunks = points.min(TILE).div_ceil(LANES);
    // SAFETY: the caller's promise. Lanes past the last point hold earlier pixels, which are within the image too.
    vectorised(
        #[inline(always)]
        move |isa| unsafe {
            if pass == Pass::Grid {
                of_weights.as_flattened_mut().fill(T::zero());
            }
            for (plane, row) in (0..channels).map(|channel| (planes.starting_at(channel, 0), tile.at(channel, 0))) {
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
                                let sum = plane.at(0, tap.pixels[point] as usize);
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
/// The planes are interleaved and have every tap's pixels, the tile has a row of whole vectors for each point, and the
/// processor has `V`'s instruction set.
pub unsafe fn by_channels<V: Vector>(job: &Job<V::Element>, of_weights: &mut [[V::Element; TILE]])
where
    V::Element: Real,
{
    let Job { pass, taps, planes, tile, points, channels } = *job;
    let (zero, whole, points) = (<V::Element as GemmElement>::ZERO, channels / V::LANES * V::LANES, points.min(TILE));
    // SAFETY: the caller's promise. Only the last vector of a pixel is partial.
    unsafe {
        V::compiled(
            #[inline(always)]
            move || {
                let mut found = [(planes.ptr, zero, 0); MOST_TAPS];
                for point in 0..points {
                    let (row, mut count) = (tile.at(point, 0), 0);
                    for (corner, tap) in taps.iter().enumerate() {
                        prefetch(planes.at(0, tap.pixels[(point + 8) % TILE] as usize));
                        found[count % MOST_TAPS] =
                            (planes.at(0, tap.pixels[point] as usize), tap.weights[point], corner);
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
                                        .times_plus(V::load_first(row.add(at), channels - at), sum);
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

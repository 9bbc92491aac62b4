//! The sums over the taps of a tile of points, for sampling and for its gradients.

use num_traits::Zero;

use super::corners::{Coordinate, TILE, Tap, masked};
use super::planes::LANES;
use super::sample::Pass;
use crate::backend::cpu::gemm::{GemmElement, Matrix, Vector, lane_total, prefetch};
use crate::formula::simd::{Isa, vectorised};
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
/// The planes have every tap's pixels, and the tile a row of whole vectors for each channel.
pub unsafe fn by_points<T: Coordinate>(job: &Job<T>, of_weights: &mut [[T; TILE]]) {
    // SAFETY: the caller's promise.
    vectorised(
        #[inline(always)]
        move |isa| unsafe {
            if job.pass == Pass::Grid {
                of_weights.as_flattened_mut().fill(T::zero());
            }
            // Three channels at a time share the work of finding a pixel.
            for first in 0..job.channels / 3 {
                some_planes::<T, 3>(isa, job, 3 * first, of_weights);
            }
            for first in job.channels / 3 * 3..job.channels {
                some_planes::<T, 1>(isa, job, first, of_weights);
            }
        },
    )
}

/// # Safety
/// The plane has the tap's pixels.
#[inline(always)]
unsafe fn gather<T: Real>(plane: *const T, tap: &Tap<T>, chunk: usize) -> [T; LANES] {
    let (offsets, masks) = (&tap.pixels.as_chunks::<LANES>().0[chunk], &tap.masks.as_chunks::<LANES>().0[chunk]);
    let mut values = [T::zero(); LANES];
    for lane in 0..LANES {
        // SAFETY: the caller's promise.
        values[lane] = masked(unsafe { *plane.add(offsets[lane] as u32 as usize) }, masks[lane]);
    }
    values
}

#[inline(always)]
fn add_products<T: Real>(isa: Isa, mut sums: [T; LANES], a: [T; LANES], b: [T; LANES]) -> [T; LANES] {
    for lane in 0..LANES {
        sums[lane] = madd(isa, a[lane], b[lane], sums[lane]);
    }
    sums
}

/// # Safety
/// As for [`by_points`], and there are `N` channels from `first` on.
#[inline(always)]
unsafe fn some_planes<T: Coordinate, const N: usize>(
    isa: Isa,
    job: &Job<T>,
    first: usize,
    of_weights: &mut [[T; TILE]],
) {
    let (Job { pass, taps, planes, tile, .. }, points) = (*job, job.points.min(TILE));
    let (mut starts, mut rows) = ([planes.ptr; N], [tile.ptr.cast::<[T; LANES]>(); N]);
    for at in 0..N {
        (starts[at], rows[at]) = (planes.at(first + at, 0), tile.at(first + at, 0).cast());
    }
    // SAFETY: the caller's promise. The taps of the lanes past the last point are within the image too.
    unsafe {
        match pass {
            Pass::Forward => {
                for chunk in 0..points.div_ceil(LANES) {
                    let mut sums = [[T::zero(); LANES]; N];
                    for tap in taps {
                        let weights = tap.weights.as_chunks::<LANES>().0[chunk];
                        for at in 0..N {
                            sums[at] = add_products(isa, sums[at], gather(starts[at], tap, chunk), weights);
                        }
                    }
                    for at in 0..N {
                        rows[at].add(chunk).write(sums[at]);
                    }
                }
            }
            Pass::Images => {
                for point in 0..points {
                    let mut grads = [T::zero(); N];
                    for at in 0..N {
                        grads[at] = *rows[at].cast::<T>().add(point);
                    }
                    for tap in taps {
                        let (offset, mask, weight) = (tap.pixels[point] as usize, tap.masks[point], tap.weights[point]);
                        for at in 0..N {
                            let sum = starts[at].add(offset);
                            *sum = madd(isa, masked(grads[at], mask), weight, *sum);
                        }
                    }
                }
            }
            Pass::Grid => {
                for (corner, tap) in taps.iter().enumerate() {
                    for chunk in 0..points.div_ceil(LANES) {
                        let own = &mut of_weights[corner].as_chunks_mut::<LANES>().0[chunk];
                        let mut sums = *own;
                        for at in 0..N {
                            sums = add_products(isa, sums, gather(starts[at], tap, chunk), rows[at].add(chunk).read());
                        }
                        *own = sums;
                    }
                }
            }
        }
    }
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

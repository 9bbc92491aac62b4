//! Convolution of each channel with a filter of its own. No input is used twice per tap, so packing would not pay.
//! These loops go tap by tap, and serve whatever [`Framed`] does not.

use super::convolve::{Problem, Wide};
use super::framed::Framed;
use super::runs::{self, Run, Runs};
use super::{part, parts};
use crate::backend::cpu::gemm::{GemmElement, MAX_LANES, Vector};
use crate::backend::cpu::scratch::list_of;
use crate::parallel;

/// The outputs that every tap passes over in turn. They and their inputs stay in the L1 cache.
const TILE: usize = 2048;
/// Bounds the number of runs of a large kernel.
const MAX_RUNS: usize = 1 << 16;

fn tile_len<T: GemmElement>(problem: &Problem<T>) -> usize {
    let most = (MAX_RUNS / problem.taps).max(1).saturating_mul(problem.window.0[2].output).min(TILE);
    problem.positions.div_ceil(problem.positions.div_ceil(most))
}

pub unsafe fn output<V: Vector>(problem: &Problem<V::Element>) {
    if let Some(framed) = Framed::output(problem) {
        // SAFETY: the caller's promise.
        return unsafe { framed.run::<V>() };
    }
    let Problem { groups, pixels, taps, positions, .. } = *problem;
    let (planes, len, step) = (problem.images * groups, tile_len(problem), problem.step());
    parallel::for_ranges(positions.div_ceil(len) * planes, problem.work(), &|tasks| {
        let mut runs = Runs::new(&problem.window, 0);
        for task in tasks {
            let (tile, plane) = (part(positions, len, task / planes), task % planes);
            let (input, output) = (problem.input.at(plane * pixels), problem.output.at(plane * positions + tile.start));
            let (filter, len, runs) = (problem.weight.at(plane % groups * taps), tile.len(), runs.of(tile));
            // SAFETY: the caller's promise; the runs lie within the plane and this task's own tile.
            unsafe {
                V::compiled(
                    #[inline(always)]
                    move || {
                        runs::fill::<V>(output, len, problem.bias(plane % groups));
                        for &Run { tap, at, from, len } in runs {
                            runs::collect(output.add(at), input.add(from), step, len, V::splat(*filter.add(tap)));
                        }
                    },
                )
            }
        }
    });
}

pub unsafe fn input<V: Vector>(problem: &Problem<V::Element>) {
    if let Some(framed) = Framed::input(problem) {
        // SAFETY: the caller's promise.
        return unsafe { framed.run::<V>() };
    }
    let Problem { groups, pixels, taps, positions, .. } = *problem;
    let step = problem.step();
    parallel::for_ranges(problem.images * groups, problem.work(), &|planes| {
        let mut runs = Runs::new(&problem.window, 0);
        for tile in parts(0..positions, tile_len(problem)) {
            let (start, runs) = (tile.start, runs.of(tile));
            for plane in planes.clone() {
                let (input, output) = (problem.input.at(plane * pixels), problem.output.at(plane * positions + start));
                let filter = problem.weight.at(plane % groups * taps);
                // SAFETY: the caller's promise; the runs lie within this task's own plane and the tile.
                unsafe {
                    V::compiled(
                        #[inline(always)]
                        move || {
                            if start == 0 {
                                runs::fill::<V>(input, pixels, problem.bias(plane % groups));
                            }
                            for &Run { tap, at, from, len } in runs {
                                runs::spread::<V>(input.add(from), output.add(at), step, len, *filter.add(tap));
                            }
                        },
                    )
                }
            }
        }
    });
}

pub unsafe fn weight<V: Vector>(problem: &Problem<V::Element>) {
    let Problem { groups, pixels, taps, positions, .. } = *problem;
    let (len, step) = (tile_len(problem), problem.step());
    // Small images go together, since adding up the lanes costs as much as several runs.
    let len = if len < positions { len } else { len * (TILE / 4 / len).max(1) };
    parallel::for_ranges(problem.shares * groups, problem.work(), &|tasks| {
        let mut runs = Runs::new(&problem.window, groups * pixels);
        for share in tasks.start / groups..tasks.end.div_ceil(groups) {
            let channels = tasks.start.saturating_sub(share * groups)..groups.min(tasks.end - share * groups);
            for tile in parts(problem.share(problem.images * positions, share), len) {
                // The outputs of a channel are not contiguous from one image to the next.
                let placed = |run: &Run| {
                    let at = tile.start + run.at;
                    Run { at: at / positions * groups * positions + at % positions, ..*run }
                };
                let runs: Vec<Run> = list_of(runs.of(tile.clone()).iter().map(placed));
                for channel in channels.clone() {
                    let (input, output) = (problem.input.at(channel * pixels), problem.output.at(channel * positions));
                    let totals = problem.totals.at((share * groups + channel) * taps);
                    // SAFETY: the caller's promise; the runs lie within the channel, and the totals are this task's.
                    unsafe { add_products::<V>(totals, input, output, step, &runs) }
                }
            }
        }
    });
}

/// Adds to each tap's total the products of the inputs and outputs of its runs.
unsafe fn add_products<V: Vector>(
    totals: *mut Wide<V::Element>,
    input: *const V::Element,
    output: *const V::Element,
    step: usize,
    runs: &[Run],
) {
    // SAFETY: the caller's promise.
    unsafe {
        V::compiled(
            #[inline(always)]
            move || {
                let (mut sums, mut lanes) = (V::splat(GemmElement::ZERO), [GemmElement::ZERO; MAX_LANES]);
                for (index, &Run { tap, at, from, len }) in runs.iter().enumerate() {
                    sums = runs::dot(sums, output.add(at), input.add(from), step, len);
                    if runs.get(index + 1).is_none_or(|next| next.tap != tap) {
                        std::mem::replace(&mut sums, V::splat(GemmElement::ZERO)).store(lanes.as_mut_ptr());
                        let total = totals.add(tap);
                        *total = lanes[..V::LANES].iter().fold(*total, |total, lane| total.plus(lane.widen()));
                    }
                }
            },
        )
    }
}

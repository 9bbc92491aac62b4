//! The inner loops. Each keeps a tile of sums in registers, and finds its terms in a frame through tables of offsets.

// Constant trip counts over indices are what lets the compiler keep the arrays in registers.
#![expect(clippy::needless_range_loop)]

use std::ops::Range;

use super::array::{Array, IMAGE, SPACE};
use crate::backend::cpu::gemm::{GemmElement, Vector, blocks, lane_total, prefetch};
use crate::backend::cpu::scratch::push;

/// The points of a tile whose vectors run along channels.
pub const POINTS: usize = 6;
/// The terms that are summed in a register before they are added to the result.
pub const DEPTH: usize = 256;

/// What a vector holds neighbours of.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lanes {
    /// The result's channels, which share each value of the frame.
    Channels,
    /// The channels of a depthwise convolution, which each have their own values.
    Groups,
    Pixels,
}

/// An offset in the frame, and one in the other operand that it belongs with.
#[derive(Clone, Copy)]
pub struct Point {
    pub from: isize,
    pub to: isize,
}

/// The first point of each row of `array`, where the frame has this `layout`.
pub fn for_rows(layout: &Array, array: &Array, mut visit: impl FnMut(Point)) {
    let moved = |Point { from, to }: Point, dim: usize| {
        let (from_step, to_step) = (layout.strides[dim], array.strides[dim]);
        (0..array.sizes[dim] as isize).map(move |at| Point { from: from + at * from_step, to: to + at * to_step })
    };
    for image in moved(Point { from: 0, to: 0 }, IMAGE) {
        moved(image, SPACE).for_each(|slice| moved(slice, SPACE + 1).for_each(&mut visit));
    }
}

/// Makes `points` those of all the pixels of `array`.
pub fn list_pixels(points: &mut Vec<Point>, layout: &Array, array: &Array) {
    let (from_step, to_step) = (layout.strides[SPACE + 2], array.strides[SPACE + 2]);
    points.clear();
    for_rows(layout, array, |Point { from, to }| {
        for x in 0..array.sizes[SPACE + 2] as isize {
            push(points, Point { from: from + x * from_step, to: to + x * to_step });
        }
    });
}

/// For each point and channel, the sum over the steps of the frame at `point.from + step` times a factor.
///
/// A kernel needs valid memory behind all of that, in whole vectors, and the instruction set of its vector.
#[derive(Clone, Copy)]
pub struct Sums<'a> {
    pub frame: *const u8,
    pub points: &'a [Point],
    pub steps: &'a [isize],
    pub channels: usize,
    /// Panels of `width` channels, with a row for each step. Where lanes are pixels, a panel is one channel.
    pub factors: *const u8,
    pub panel_stride: usize,
    pub width: usize,
    /// A sum goes to `point.to`, plus this stride for each channel. It is 1 unless lanes are pixels.
    pub results: *mut u8,
    pub channel_stride: usize,
    /// A term for each channel. With none, the sums are added to the results.
    pub bias: Option<*const u8>,
    /// Where lanes are pixels, there may be several groups, this far apart in the frame, the factors and the results.
    pub groups: usize,
    pub group_strides: [isize; 3],
}

/// The kernels of one element type, so that the drivers need not be generic.
#[derive(Clone, Copy)]
pub struct Kernels {
    pub lanes: usize,
    pub panel_width: usize,
    pub along_channels: unsafe fn(&Sums),
    pub along_groups: unsafe fn(&Sums),
    pub along_pixels: unsafe fn(&Sums),
    pub dots: unsafe fn(&Sums),
}

pub fn of<V: Vector>() -> Kernels {
    Kernels {
        lanes: V::LANES,
        panel_width: V::TILE_COLS,
        along_channels: along_channels::<V, false>,
        along_groups: along_channels::<V, true>,
        along_pixels: along_pixels::<V>,
        dots: dots::<V>,
    }
}

impl<'a> Sums<'a> {
    #[inline(always)]
    fn of_group<T>(&self, group: usize) -> Sums<'a> {
        let bytes = |operand: usize| self.group_strides[operand] * (group * size_of::<T>()) as isize;
        Sums {
            frame: self.frame.wrapping_offset(bytes(0)),
            factors: self.factors.wrapping_offset(bytes(1)),
            results: self.results.wrapping_offset(bytes(2)),
            bias: self.bias.map(|bias| bias.wrapping_add(group * self.channels * size_of::<T>())),
            ..*self
        }
    }

    /// The same sums in parts of about equal depth, of which each adds to the one before.
    fn in_parts<T>(&self) -> impl Iterator<Item = Sums<'a>> {
        let (whole, len) = (*self, self.steps.len());
        blocks(len, if len > DEPTH { len.div_ceil(len.div_ceil(DEPTH)) } else { len }).map(move |(first, depth)| Sums {
            steps: &whole.steps[first..][..depth],
            factors: whole.factors.wrapping_add(first * whole.width * size_of::<T>()),
            bias: whole.bias.filter(|_| first == 0),
            ..whole
        })
    }
}

unsafe fn along_channels<V: Vector, const DEPTHWISE: bool>(sums: &Sums) {
    let vectors = sums.channels.div_ceil(V::LANES);
    let (whole, rest) = (vectors / V::TILE_VECTORS, vectors % V::TILE_VECTORS);
    for sums in sums.in_parts::<V::Element>() {
        // Large filters come from memory, so each strip fetches its share of the rows that follow these.
        let (row_bytes, strips) = (sums.width * size_of::<V::Element>(), sums.points.len().div_ceil(POINTS));
        let step = row_bytes.div_ceil(strips.max(1));
        for (at, points) in sums.points.chunks(POINTS).enumerate() {
            let ahead = [sums.steps.len() * (row_bytes + at * step), step];
            // SAFETY: the caller's promise; each tile is as wide as its panel.
            unsafe {
                match whole {
                    0 => {}
                    _ if const { V::TILE_VECTORS == 4 } => strip::<V, 4, DEPTHWISE>(&sums, points, 0..whole, ahead),
                    _ => strip::<V, 2, DEPTHWISE>(&sums, points, 0..whole, ahead),
                }
                match rest {
                    1 => strip::<V, 1, DEPTHWISE>(&sums, points, whole..whole + 1, ahead),
                    2 if const { V::TILE_VECTORS == 4 } => {
                        strip::<V, 2, DEPTHWISE>(&sums, points, whole..whole + 1, ahead)
                    }
                    3 if const { V::TILE_VECTORS == 4 } => {
                        strip::<V, 3, DEPTHWISE>(&sums, points, whole..whole + 1, ahead)
                    }
                    _ => {}
                }
            }
        }
    }
}

/// A few points by some panels. Their terms stay in the L1 cache while the panels stream past. It fetches from
/// `ahead` bytes into each panel on.
unsafe fn strip<V: Vector, const VECTORS: usize, const DEPTHWISE: bool>(
    job: &Sums,
    points: &[Point],
    panels: Range<usize>,
    [ahead, ahead_step]: [usize; 2],
) {
    // SAFETY: the caller's promise. Spare rows repeat the last point, and are not stored.
    unsafe {
        V::compiled(
            #[inline(always)]
            move || {
                let zero = V::splat(GemmElement::ZERO);
                for panel in panels {
                    let channel = panel * V::TILE_COLS;
                    let results = job.results.cast::<V::Element>().add(channel);
                    let mut starts = [job.frame.cast::<V::Element>().add(if DEPTHWISE { channel } else { 0 }); POINTS];
                    for row in 0..POINTS {
                        let point = points[row.min(points.len() - 1)];
                        starts[row] = starts[row].offset(point.from);
                        prefetch(results.offset(point.to));
                    }
                    let mut factors = job.factors.cast::<V::Element>().add(panel * job.panel_stride);
                    let (mut sums, width) = ([[zero; VECTORS]; POINTS], job.width);
                    let mut next = factors.wrapping_byte_add(ahead);
                    for &step in job.steps {
                        prefetch(next);
                        next = next.wrapping_byte_add(ahead_step);
                        let mut weights = [zero; VECTORS];
                        for vector in 0..VECTORS {
                            weights[vector] = V::load(factors.add(vector * V::LANES));
                        }
                        factors = factors.wrapping_add(width);
                        for row in 0..POINTS {
                            let term = starts[row].offset(step);
                            for vector in 0..VECTORS {
                                let values =
                                    if DEPTHWISE { V::load(term.add(vector * V::LANES)) } else { V::splat(*term) };
                                sums[row][vector] = values.times_plus(weights[vector], sums[row][vector]);
                            }
                        }
                    }
                    let bias = job.bias.map(|bias| bias.cast::<V::Element>().add(channel));
                    for row in 0..POINTS {
                        if let Some(point) = points.get(row) {
                            let to = results.offset(point.to);
                            for vector in 0..VECTORS {
                                let before = V::load(bias.unwrap_or(to).add(vector * V::LANES));
                                sums[row][vector].plus(before).store(to.add(vector * V::LANES));
                            }
                        }
                    }
                }
            },
        )
    }
}

/// Each point starts a vector of pixels.
unsafe fn along_pixels<V: Vector>(sums: &Sums) {
    for sums in sums.in_parts::<V::Element>() {
        // SAFETY: the caller's promise.
        unsafe {
            match sums.channels {
                1 => runs::<V, 1, 8>(&sums),
                2 => runs::<V, 2, 4>(&sums),
                count if count.next_multiple_of(3) < count.next_multiple_of(4) => runs::<V, 3, 3>(&sums),
                _ => runs::<V, 4, 3>(&sums),
            }
        }
    }
}

unsafe fn runs<V: Vector, const CHANNELS: usize, const VECTORS: usize>(all: &Sums) {
    // SAFETY: the caller's promise. Spare vectors and channels repeat the last, and are not stored.
    unsafe {
        V::compiled(
            #[inline(always)]
            move || {
                let (all, zero) = (*all, V::splat(GemmElement::ZERO));
                for group in 0..all.groups {
                    let job = all.of_group::<V::Element>(group);
                    for points in job.points.chunks(VECTORS) {
                        let mut starts = [job.frame.cast::<V::Element>(); VECTORS];
                        for vector in 0..VECTORS {
                            starts[vector] = starts[vector].offset(points[vector.min(points.len() - 1)].from);
                        }
                        for (first, channels) in blocks(job.channels, CHANNELS) {
                            let mut filters = [job.factors.cast::<V::Element>(); CHANNELS];
                            for row in 0..CHANNELS {
                                filters[row] = filters[row].add((first + row.min(channels - 1)) * job.panel_stride);
                            }
                            let mut sums = [[zero; VECTORS]; CHANNELS];
                            for (index, &step) in job.steps.iter().enumerate() {
                                let mut values = [zero; VECTORS];
                                for vector in 0..VECTORS {
                                    values[vector] = V::load(starts[vector].offset(step));
                                }
                                for row in 0..CHANNELS {
                                    let weight = V::splat(*filters[row].add(index));
                                    for vector in 0..VECTORS {
                                        sums[row][vector] = values[vector].times_plus(weight, sums[row][vector]);
                                    }
                                }
                            }
                            for row in 0..CHANNELS {
                                let channel = first + row.min(channels - 1);
                                let results = job.results.cast::<V::Element>().add(channel * job.channel_stride);
                                let bias =
                                    job.bias.map_or(GemmElement::ZERO, |bias| *bias.cast::<V::Element>().add(channel));
                                for vector in 0..VECTORS {
                                    if row < channels && vector < points.len() {
                                        let to = results.offset(points[vector].to);
                                        let before = if job.bias.is_some() { V::splat(bias) } else { V::load(to) };
                                        sums[row][vector].plus(before).store(to);
                                    }
                                }
                            }
                        }
                    }
                }
            },
        )
    }
}

/// Adds to the result for each channel and step the sum over the points, each of which starts a row of `width` pixels,
/// of the frame times the factors at `point.to`. Nothing is read beyond a row.
unsafe fn dots<V: Vector>(sums: &Sums) {
    // SAFETY: the caller's promise.
    unsafe {
        match (sums.channels, sums.steps.len()) {
            (1, ..=4) => dot_tiles::<V, 1, 4>(sums),
            (1, _) => dot_tiles::<V, 1, 9>(sums),
            (count, _) if count.is_multiple_of(3) => dot_tiles::<V, 3, 3>(sums),
            _ => dot_tiles::<V, 2, 5>(sums),
        }
    }
}

unsafe fn dot_tiles<V: Vector, const CHANNELS: usize, const STEPS: usize>(all: &Sums) {
    // SAFETY: the caller's promise. Spare steps and channels repeat the last, and are not stored.
    unsafe {
        V::compiled(
            #[inline(always)]
            move || {
                let (all, zero) = (*all, V::splat(GemmElement::ZERO));
                for group in 0..all.groups {
                    let job = all.of_group::<V::Element>(group);
                    let (whole, rest) = (job.width / V::LANES, job.width % V::LANES);
                    for (first_step, steps) in blocks(job.steps.len(), STEPS) {
                        let mut starts = [job.frame.cast::<V::Element>(); STEPS];
                        for step in 0..STEPS {
                            starts[step] = starts[step].offset(job.steps[first_step + step.min(steps - 1)]);
                        }
                        for (first, channels) in blocks(job.channels, CHANNELS) {
                            let mut planes = [job.factors.cast::<V::Element>(); CHANNELS];
                            for row in 0..CHANNELS {
                                planes[row] = planes[row].add((first + row.min(channels - 1)) * job.panel_stride);
                            }
                            let mut sums = [[zero; STEPS]; CHANNELS];
                            macro_rules! add_vector {
                            ($point:ident + $x:expr, $load:ident($($lanes:ident)?)) => {
                                let (mut factors, x) = ([zero; CHANNELS], $x as isize);
                                for row in 0..CHANNELS {
                                    factors[row] = V::$load(planes[row].offset($point.to + x) $(, $lanes)?);
                                }
                                for step in 0..STEPS {
                                    let values = V::$load(starts[step].offset($point.from + x) $(, $lanes)?);
                                    for row in 0..CHANNELS {
                                        sums[row][step] = values.times_plus(factors[row], sums[row][step]);
                                    }
                                }
                            };
                        }
                            for point in job.points {
                                for vector in 0..whole {
                                    add_vector!(point + vector * V::LANES, load());
                                }
                            }
                            for point in if rest > 0 { job.points } else { &[] } {
                                add_vector!(point + whole * V::LANES, load_first(rest));
                            }
                            let totals = sums;
                            for (row, totals) in totals[..channels].iter().enumerate() {
                                let to = job.results.cast::<V::Element>().add((first + row) * job.channel_stride);
                                for (step, &total) in totals[..steps].iter().enumerate() {
                                    let to = to.add(first_step + step);
                                    *to = (*to).plus(lane_total(total));
                                }
                            }
                        }
                    }
                }
            },
        )
    }
}

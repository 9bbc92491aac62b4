//! Tiles of results, and the frames that hold what a tile reads.
//!
//! A frame has zeros for padding, and may split a strided or dilated axis into segments in which neighbouring results
//! read neighbouring pixels. Whatever the window, a term is at the offset of its place plus that of its channel and tap.

use std::ops::Range;

use smallvec::SmallVec;

use super::array::{Array, CHANNEL, GROUP, IMAGE, SPACE};
use super::kernels::Lanes;
use super::part;
use super::plan::Problem;
use crate::backend::Axis;
use crate::backend::cpu::gemm::MAX_LANES;
use crate::backend::cpu::scratch::list_of;

/// A tile's images, and its places along each axis.
pub type Tile = [Range<usize>; 4];

/// How a pass goes along one axis, from the source's pixels to the result's. Each place has one result, or for a
/// transposed convolution a stride of them.
#[derive(Clone, Copy)]
pub struct Walk {
    pub axis: Axis,
    pub is_transposed: bool,
    /// Whether a frame keeps the source's pixels in their order, so that places are a stride apart in it.
    pub is_verbatim: bool,
}

/// Some taps, which alone serve one of the results at each place.
#[derive(Clone, Copy)]
pub struct Phase {
    pub result: usize,
    pub first_tap: usize,
    pub tap_step: usize,
    pub taps: usize,
}

fn gcd(a: usize, b: usize) -> usize {
    if b == 0 { a } else { gcd(b, a % b) }
}

impl Walk {
    pub fn results(&self) -> usize {
        if self.is_transposed { self.axis.input } else { self.axis.output }
    }

    pub fn result_step(&self) -> usize {
        if self.is_transposed { self.axis.stride } else { 1 }
    }

    pub fn source_step(&self) -> usize {
        if self.is_transposed { 1 } else { self.axis.stride }
    }

    /// The source's pixels from one of a segment's to the next.
    fn segment_step(&self) -> usize {
        if self.is_verbatim { 1 } else { self.source_step() }
    }

    pub fn places(&self) -> usize {
        self.results().div_ceil(self.result_step())
    }

    /// The input that a tap joins to the first output.
    fn input_of(&self, tap: usize) -> isize {
        (tap * self.axis.dilation) as isize - self.axis.padding as isize
    }

    /// The source's pixel that a tap reads at the first place.
    fn start(&self, tap: usize) -> isize {
        if self.is_transposed { -self.input_of(tap).div_euclid(self.axis.stride as isize) } else { self.input_of(tap) }
    }

    /// Taps this far apart fall on the same pixels of a stride.
    fn period(&self) -> usize {
        (self.axis.stride / gcd(self.axis.stride, self.axis.dilation)).min(self.axis.kernel)
    }

    /// Those that have taps and results.
    pub fn phases(&self) -> SmallVec<[Phase; 2]> {
        let tap_step = if self.is_transposed { self.period() } else { 1 };
        let phase = |first_tap: usize| Phase {
            result: self.input_of(first_tap).rem_euclid(self.result_step() as isize) as usize,
            first_tap,
            tap_step,
            taps: (self.axis.kernel - first_tap).div_ceil(tap_step),
        };
        (0..tap_step).map(phase).filter(|phase| phase.result < self.results()).collect()
    }

    /// The segments for a run of places. Taps share one if what they read overlaps or touches.
    pub fn line(&self, places: usize) -> Line {
        let Axis { kernel, stride, dilation, .. } = self.axis;
        let (gap, segments, reach) = match self.is_transposed {
            _ if self.is_verbatim => (1, 1, (places - 1) * (stride - 1) + (kernel - 1) * dilation),
            true => (dilation.div_ceil(stride), 1, (self.start(0) - self.start(kernel - 1)) as usize),
            false => {
                let gap = dilation / gcd(stride, dilation);
                (gap, self.period(), (kernel - 1) / self.period() * gap)
            }
        };
        let (segments, reach) = if gap <= places { (segments, reach) } else { (kernel, 0) };
        Line { walk: *self, segments, len: places + reach }
    }
}

/// One axis of a frame.
#[derive(Clone, Copy)]
pub struct Line {
    walk: Walk,
    pub segments: usize,
    pub len: usize,
}

impl Line {
    /// The source's pixel at which a segment starts, for the first place.
    fn origin(&self, segment: usize) -> isize {
        let is_reversed = self.walk.is_transposed && self.segments == 1;
        self.walk.start(if is_reversed { self.walk.axis.kernel - 1 } else { segment })
    }

    /// A tap's segment, and its first pixel there.
    fn locate(&self, tap: usize) -> [isize; 2] {
        let segment = tap % self.segments;
        [segment as isize, (self.walk.start(tap) - self.origin(segment)) / self.walk.segment_step() as isize]
    }

    /// The part of a segment that is not padding, and where that starts in a source of `size` pixels.
    fn inside(&self, segment: usize, place: usize, size: usize) -> (Range<usize>, usize) {
        let step = self.walk.segment_step();
        let origin = self.origin(segment) + (place * self.walk.source_step()) as isize;
        let reaching = |pixel: isize| ((pixel - origin).max(0) as usize).div_ceil(step).min(self.len);
        let inside = reaching(0)..reaching(size as isize);
        let first = origin + (inside.start * step) as isize;
        (inside, first as usize)
    }
}

/// How images and places are cut into tiles.
#[derive(Clone, Copy)]
pub struct Tiling {
    pub sizes: [usize; 4],
    pub extents: [usize; 4],
}

impl Tiling {
    /// Tiles of at most `most` places, about equal in size.
    pub fn new(images: usize, walks: &[Walk; 3], most: usize) -> Tiling {
        /// Rows are cut no shorter than this for the sake of a taller tile, whose rows share what they read.
        const LONG_ROW: usize = 128;
        let even = |size: usize, most: usize| size.div_ceil(size.div_ceil(most.max(1)));
        let [depth, height, width] = walks.map(|walk| walk.places());
        let x = even(width, (most / height.min(4)).max(LONG_ROW).min(most));
        let rows = most / x;
        let y = even(height, (rows / depth).max(rows.isqrt()));
        let z = even(depth, rows / y);
        Tiling { sizes: [images, depth, height, width], extents: [even(images, rows / y / z), z, y, x] }
    }

    pub fn count(&self) -> usize {
        self.sizes.iter().zip(self.extents).map(|(size, extent)| size.div_ceil(extent)).product()
    }

    pub fn tile(&self, mut index: usize) -> Tile {
        let mut tile = Tile::default();
        for dim in (0..4).rev() {
            let parts = self.sizes[dim].div_ceil(self.extents[dim]);
            (tile[dim], index) = (part(self.sizes[dim], self.extents[dim], index % parts), index / parts);
        }
        tile
    }
}

/// The results of a tile.
pub fn results_of(mut results: Array, walks: &[Walk; 3], [images, places @ ..]: &Tile) -> Array {
    for (dim, (walk, places)) in walks.iter().zip(places).enumerate() {
        let step = walk.result_step();
        results = results.narrowed(SPACE + dim, &(places.start * step..walk.results().min(places.end * step)));
    }
    results.narrowed(IMAGE, images)
}

/// A stride of at least `len` that does not keep to a few sets of the cache.
pub fn spread(len: usize) -> usize {
    if len.is_multiple_of(4 * MAX_LANES) { len + MAX_LANES } else { len }
}

/// The layout of a frame, which is the same for every tile.
pub struct Frame {
    lines: [Line; 3],
    /// The first segment, at no address.
    pixels: Array,
    /// The same, with the strides from place to place.
    pub layout: Array,
    segment_strides: [isize; 3],
    /// Its elements, with room for a vector that starts at the last.
    pub len: usize,
    /// Whether spare lanes read elements that no tile has filled.
    is_read_beyond: bool,
}

impl Frame {
    /// The pixels of one channel.
    pub fn pixels(walks: &[Walk; 3], extents: [usize; 4]) -> usize {
        let lines = walks.iter().zip(&extents[1..]).map(|(walk, &places)| walk.line(places));
        lines.fold(extents[0], |pixels, line| pixels.saturating_mul(line.segments).saturating_mul(line.len))
    }

    /// Unless lanes are pixels, there is one group.
    pub fn new(problem: &Problem, lanes: Lanes, extents: [usize; 4], [groups, channels]: [usize; 2]) -> Frame {
        let Problem { walks, dtype, .. } = problem;
        let is_interleaved = lanes == Lanes::Groups || lanes == Lanes::Channels && problem.source.is_interleaved();
        let lines @ [z, y, x] = [0, 1, 2].map(|dim| walks[dim].line(extents[dim + 1]));
        let (sizes, pixels) = ([extents[0], groups, channels, z.len, y.len, x.len], Frame::pixels(walks, extents));
        let pitch = if lanes == Lanes::Groups {
            channels
        } else if is_interleaved {
            spread(channels)
        } else {
            1
        };
        let mut layout = Array::interleaved(std::ptr::null_mut(), *dtype, sizes, pitch);
        let mut len = pixels.saturating_mul(pitch);
        if !is_interleaved {
            let plane = spread(pixels);
            len = plane.saturating_mul(groups * channels);
            (layout.strides[GROUP], layout.strides[CHANNEL]) = (plane.wrapping_mul(channels) as isize, plane as isize);
        }
        let segment = layout.strides[IMAGE] * extents[0] as isize;
        let segment_strides = [y.segments * x.segments, x.segments, 1].map(|count| count as isize * segment);
        let (pixels, len) = (layout, len.saturating_add(MAX_LANES));
        for (dim, walk) in walks.iter().enumerate().filter(|(_, walk)| walk.is_verbatim) {
            layout.strides[SPACE + dim] *= walk.axis.stride as isize;
        }
        Frame { lines, pixels, layout, segment_strides, len, is_read_beyond: lanes != Lanes::Channels }
    }

    /// The offsets of the terms of one result: for each of `channels` in turn, each of these taps.
    pub fn steps(&self, phases: &[Phase; 3], channels: usize) -> Vec<isize> {
        let [zs, ys, xs] = [0, 1, 2].map(|dim| -> SmallVec<[isize; 8]> {
            let Phase { first_tap, tap_step, taps, .. } = phases[dim];
            let places = (0..taps).map(|tap| self.lines[dim].locate(first_tap + tap * tap_step));
            let (apart, pitch) = (self.segment_strides[dim], self.pixels.strides[SPACE + dim]);
            places.map(|[segment, pixel]| segment * apart + pixel * pitch).collect()
        });
        let taps = zs.len() * ys.len() * xs.len();
        let (mut steps, mut at) = (list_of(std::iter::repeat_n(0, channels * taps)), 0);
        for z in &zs {
            for y in &ys {
                xs.iter().for_each(|x| (steps[at], at) = (z + y + x, at + 1));
            }
        }
        for at in taps..steps.len() {
            steps[at] = steps[at - taps] + self.layout.strides[CHANNEL];
        }
        steps
    }

    /// Copies what a tile reads of `source`. `zeroed` remembers the places whose padding `memory` has.
    ///
    /// # Safety
    /// `memory` holds the frame, and `source` is valid and has no more groups or channels than that.
    pub unsafe fn fill(&self, memory: *mut u8, source: Array, tile: &Tile, zeroed: &mut Option<[usize; 3]>) {
        let source = source.narrowed(IMAGE, &tile[0]);
        let [zs, ys, xs] = [0, 1, 2].map(|dim| -> SmallVec<[_; 4]> {
            let (line, size) = (&self.lines[dim], source.sizes[SPACE + dim]);
            (0..line.segments).map(|segment| line.inside(segment, tile[dim + 1].start, size)).collect()
        });
        // Along an axis with no padding, all tiles are alike.
        let places = [(0, &zs), (1, &ys), (2, &xs)].map(|(dim, parts)| {
            let is_padded = parts.iter().any(|(inside, _)| inside.len() < self.lines[dim].len);
            if is_padded { tile[dim + 1].start } else { usize::MAX }
        });
        let before = zeroed.replace(places);
        if before != Some(places) && places != [usize::MAX; 3] || before.is_none() && self.is_read_beyond {
            // SAFETY: the caller's promise.
            unsafe { memory.write_bytes(0, self.len * self.layout.dtype.size()) };
        }
        let cut = |[to, from]: [Array; 2], dim: usize, (segment, (inside, first)): (usize, &(Range<usize>, usize))| {
            let to = Array { ptr: to.at(segment as isize * self.segment_strides[dim]), ..to };
            let step = self.lines[dim].walk.segment_step();
            [to.narrowed(SPACE + dim, inside), from.stepped(SPACE + dim, *first, step, inside.len())]
        };
        let whole = [Array { ptr: memory, sizes: source.sizes, ..self.pixels }, source];
        for slices in zs.iter().enumerate().map(|z| cut(whole, 0, z)) {
            for rows in ys.iter().enumerate().map(|y| cut(slices, 1, y)) {
                for [to, from] in xs.iter().enumerate().map(|x| cut(rows, 2, x)) {
                    // SAFETY: the caller's promise; these pixels are inside both.
                    unsafe { to.copy_from(&from) };
                }
            }
        }
    }
}

//! Chooses what the vectors of a pass run along, and how much a task takes on.

use super::array::{Array, CHANNEL, GROUP, IMAGE, SPACE};
use super::frame::{Frame, Tiling, Walk};
use super::kernels::{Kernels, Lanes, POINTS};
use crate::dtype::DType;

/// A task's frame and results stay in the second-level cache.
const TASK_BYTES: usize = 160 << 10;
/// Fewer places would not repay streaming the filters, so a tile has them unless its frame gets very large.
const LEAST_PLACES: usize = 192;
const MOST_PLACES: usize = 4096;
const MOST_FRAME_BYTES: usize = 4 << 20;
/// The channels of an interleaved operand that are moved together, so that its cache lines are used whole.
const LINE_CHANNELS: usize = 16;
const MANY_TAPS: usize = 25;

/// A pass from `source` and `filters` to `results`. That for the weight finds the filters from the other two instead.
#[derive(Clone, Copy)]
pub struct Problem {
    pub walks: [Walk; 3],
    pub source: Array,
    pub filters: Array,
    pub results: Array,
    /// That of the kernels.
    pub dtype: DType,
    pub kernels: Kernels,
}

/// The share of `len`, rounded up to a multiple of `unit`, that is of use.
fn filled(len: usize, unit: usize) -> f32 {
    len as f32 / len.next_multiple_of(unit) as f32
}

impl Problem {
    /// In the units of [`crate::parallel::PARALLEL_WORK`].
    pub fn work(&self) -> usize {
        let products = self.places().saturating_mul(self.filters.len());
        (products / self.kernels.lanes).saturating_add(self.source.len()).saturating_add(self.results.len())
    }

    pub fn places(&self) -> usize {
        self.walks.iter().fold(self.source.sizes[IMAGE], |count, walk| count * walk.places())
    }

    /// The weights that make one channel of the results.
    pub fn terms(&self) -> usize {
        self.filters.sizes[CHANNEL..].iter().product()
    }

    fn suits_groups(&self) -> bool {
        let [outputs, groups, inputs, ..] = self.filters.sizes;
        let (across, lanes) = (&self.walks[2], self.kernels.lanes);
        // Planes repay their transposition if they have many taps, or results that a vector of pixels would scatter.
        let is_repaid = groups >= 2 * lanes && (self.terms() >= MANY_TAPS || across.result_step() > 1);
        let has_short_rows = 2 * across.places() <= lanes;
        [outputs, inputs] == [1; 2]
            && 2 * groups >= lanes
            && (self.source.is_interleaved() || has_short_rows || is_repaid)
    }

    /// The share of the peak that vectors of channels reach. A tile of a single vector has too few sums.
    fn speed_along_channels(&self) -> f32 {
        let (channels, lanes) = (self.results.sizes[CHANNEL], self.kernels.lanes);
        filled(channels, lanes) * if channels <= lanes { 0.7 } else { 1.0 }
    }

    pub fn lanes_of_result(&self) -> Lanes {
        if self.suits_groups() {
            return Lanes::Groups;
        }
        let ([height, width], lanes) = ([1, 2].map(|dim| self.walks[dim].places()), self.kernels.lanes);
        let spanned = (height - 1) * self.walks[2].line(width).len + width;
        let covered = spanned.next_multiple_of(lanes).min(height * width.next_multiple_of(lanes));
        let speed_along_pixels = 0.85 * (height * width) as f32 / covered as f32;
        // Roughly the cycles for one result: its products, and its delivery.
        let phases: usize = self.walks.iter().map(Walk::result_step).fold(1, usize::saturating_mul);
        let products = self.terms() as f32 / phases as f32 / (2 * lanes) as f32;
        let deliveries = match self.results.is_interleaved() {
            true => [0.0, 0.7],
            false => [0.5, if self.walks[2].result_step() > 1 { 1.0 } else { 0.2 }],
        };
        let is_quicker =
            products / speed_along_pixels + deliveries[1] < products / self.speed_along_channels() + deliveries[0];
        if is_quicker { Lanes::Pixels } else { Lanes::Channels }
    }

    pub fn lanes_of_weight(&self) -> Lanes {
        if self.suits_groups() {
            return Lanes::Groups;
        }
        let speed_along_pixels = 0.6 * filled(self.walks[2].places(), self.kernels.lanes);
        let is_quicker = speed_along_pixels > self.speed_along_channels() * filled(self.terms(), POINTS);
        if is_quicker { Lanes::Pixels } else { Lanes::Channels }
    }

    /// The problem as such vectors see it. Where lanes are groups, those become the channels of a single group.
    pub fn along(mut self, lanes: Lanes) -> Problem {
        // Whole rows are quicker to copy, if the taps leave no gaps in them.
        for walk in self.walks.iter_mut().filter(|walk| lanes != Lanes::Pixels && !walk.is_transposed) {
            walk.is_verbatim = walk.axis.dilation == 1 && walk.axis.stride <= walk.axis.kernel;
        }
        if lanes != Lanes::Groups {
            return self;
        }
        let [source, results] = [self.source, self.results].map(|images| images.swapped(GROUP, CHANNEL));
        Problem { source, results, filters: self.filters.swapped(GROUP, IMAGE), ..self }
    }

    pub fn panel_width(&self, lanes: Lanes) -> usize {
        let channels = self.results.sizes[CHANNEL].next_multiple_of(self.kernels.lanes);
        if lanes == Lanes::Pixels { 1 } else { channels.min(self.kernels.panel_width) }
    }

    /// The groups of a task, and the tiles, if a task has these channels of each group in its frame and its results.
    /// Tiles span small images until they have `least` places, and are cut so that there may be `tasks` tasks.
    pub fn cut(&self, lanes: Lanes, [framed, channels]: [usize; 2], least: usize, tasks: usize) -> (usize, Tiling) {
        let ([images, all_groups, ..], size) = (self.source.sizes, self.dtype.size());
        let count = |of_walk: fn(&Walk) -> usize| self.walks.iter().map(of_walk).fold(1, usize::saturating_mul);
        let read = count(|walk| walk.source_step().min(walk.axis.kernel)).saturating_mul(framed);
        let written = if lanes == Lanes::Pixels { 1 } else { count(|walk| walk.result_step().min(walk.results())) };
        let place_bytes = read.saturating_add(written * channels).saturating_mul(size);
        let mut groups = 1;
        if lanes == Lanes::Pixels {
            let is_interleaved = self.source.is_interleaved() || self.results.is_interleaved();
            let together = if is_interleaved { LINE_CHANNELS.div_ceil(framed.min(channels)) } else { 1 };
            let places = self.source.sizes[SPACE..].iter().product::<usize>().max(least.min(self.places()));
            groups = (TASK_BYTES / place_bytes / places).min(all_groups / tasks).max(together).min(all_groups);
        }
        let shared = self.places().div_ceil(tasks.div_ceil(all_groups.div_ceil(groups)));
        let mut places = (TASK_BYTES / place_bytes / groups).min(shared).clamp(LEAST_PLACES, MOST_PLACES);
        loop {
            let tiling = Tiling::new(images, &self.walks, places);
            let bytes = Frame::pixels(&self.walks, tiling.extents).saturating_mul(groups * framed * size);
            if bytes <= MOST_FRAME_BYTES || places <= LEAST_PLACES / 8 {
                return (groups, tiling);
            }
            places /= 2;
        }
    }
}

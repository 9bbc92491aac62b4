//! The old pixels that each new one comes from, along one axis, and their weights.

use std::f64::consts::PI;
use std::ops::Range;

use crate::backend::cpu::conv::inside;
use crate::backend::cpu::scratch::{list_of, push};
use crate::backend::{Blend, Divisor, Filter, Resampled};

impl Blend {
    fn centre(self, at: usize) -> f64 {
        if self.is_aligned { at as f64 * self.step } else { (at as f64 + 0.5) * self.step - 0.5 }
    }

    fn stretch(self) -> f64 {
        if self.antialias { self.step.max(1.0) } else { 1.0 }
    }

    fn weight(self, distance: f64) -> f64 {
        let (x, a) = (distance.abs(), if self.antialias { -0.5 } else { -0.75 });
        let sinc = |x: f64| if x == 0.0 { 1.0 } else { (PI * x).sin() / (PI * x) };
        match self.radius {
            radius if x >= radius as f64 => 0.0,
            1 => 1.0 - x,
            2 if x <= 1.0 => (x * (a + 2.0) - (a + 3.0)) * (x * x) + 1.0,
            2 => (x - 1.0) * ((x - 2.0) * (x - 2.0)) * a,
            _ => sinc(x) * sinc(x / 3.0),
        }
    }

    /// Appends a weight for each pixel of a new pixel's span.
    #[inline]
    fn weigh(self, at: usize, span: Range<usize>, weights: &mut Vec<f64>) {
        let (start, centre) = (weights.len(), self.centre(at));
        if self.antialias {
            span.for_each(|pixel| push(weights, self.weight((pixel as f64 - centre) / self.stretch())));
            let total: f64 = weights[start..].iter().sum();
            weights[start..].iter_mut().for_each(|weight| *weight = if total == 0.0 { 0.0 } else { *weight / total });
            return;
        }
        // Taps beyond an edge read the pixel on it.
        span.clone().for_each(|_| push(weights, 0.0));
        let (left, radius) = (floor(centre), self.radius as i64);
        for place in (1 - radius..radius + 1).map(|tap| left.saturating_add(tap)) {
            let pixel = place.clamp(span.start as i64, span.end as i64 - 1) as usize;
            weights[start + pixel - span.start] += self.weight(place as f64 - centre);
        }
    }
}

/// `f64::floor`, which the baseline has only as a library call.
fn floor(x: f64) -> i64 {
    let whole = x as i64;
    whole.saturating_sub(i64::from(whole as f64 > x))
}

impl Resampled {
    /// The old pixels from the first that a new one reads to the last. Without a dilation, neither end ever moves back.
    #[inline]
    pub(super) fn span(&self, at: usize) -> Range<usize> {
        let clamped = |place: i64| place.clamp(0, self.input as i64 - 1) as usize;
        let between = |first: i64, last: i64| clamped(first)..clamped(last) + 1;
        match self.filter {
            Filter::Same | Filter::Fractional { .. } => between(at as i64, at as i64),
            Filter::Nearest { step, shift } => {
                let place = (at as f64 + shift) * step;
                let place = if self.input.max(self.output) < 1 << 23 { place as f32 as i64 } else { place as i64 };
                between(place, place)
            }
            Filter::Blend(blend) if blend.antialias => {
                let (centre, reach) = (blend.centre(at), blend.radius as f64 * blend.stretch());
                between(floor(centre - reach).saturating_add(1), !floor(-(centre + reach)))
            }
            Filter::Blend(blend) => {
                let (left, radius) = (floor(blend.centre(at)), blend.radius as i64);
                between(left.saturating_sub(radius - 1), left.saturating_add(radius))
            }
            Filter::Window(ref axis, _) => {
                let start = at * axis.stride;
                let is_whole =
                    start >= axis.padding && start + (axis.kernel - 1) * axis.dilation < axis.padding + axis.input;
                let taps = if is_whole { 0..axis.kernel } else { inside(axis, axis.kernel, axis.dilation, start) };
                let place = |tap: usize| (start + tap * axis.dilation - axis.padding) as i64;
                if taps.is_empty() { 0..0 } else { between(place(taps.start), place(taps.end - 1)) }
            }
            Filter::Adaptive => {
                let scaled = |at: usize, less: usize| match at.checked_mul(self.input) {
                    Some(product) => ((product - less) / self.output) as i64,
                    None => ((at as u128 * self.input as u128 - less as u128) / self.output as u128) as i64,
                };
                between(scaled(at, 0), scaled(at + 1, 1))
            }
        }
    }

    /// What the sum of an unweighted span of `len` pixels is divided by.
    #[inline]
    fn divisor(&self, at: usize, len: usize) -> f64 {
        match self.filter {
            Filter::Window(_, Divisor::Fixed(divisor)) => divisor,
            Filter::Window(axis, Divisor::PixelsAndPadding) => {
                axis.kernel.min(axis.input + 2 * axis.padding - at * axis.stride) as f64
            }
            _ => len as f64,
        }
    }
}

/// One result: the sum of consecutive pixels from `first` on, each times one of these `weights`, over `divisor`.
pub struct Sum {
    pub first: usize,
    pub weights: Range<usize>,
    pub divisor: f64,
}

impl Sum {
    /// Covers the pixels that these sums read, and is not empty.
    pub fn source(sums: &[Sum]) -> Range<usize> {
        covering(sums.iter().map(|sum| sum.first..sum.first + sum.weights.len()))
    }
}

/// Some consecutive rows of an axis's matrix, or of its transpose.
pub struct Taps {
    pub sums: Vec<Sum>,
    pub weights: Vec<f64>,
}

impl Taps {
    pub fn new(axis: &Resampled, results: Range<usize>) -> Taps {
        let Filter::Blend(blend) = axis.filter else {
            // Windows may be long and overlap, so they share their weights.
            let sums = list_of(results.map(|at| {
                let span = axis.span(at);
                Sum { first: span.start, weights: 0..span.len(), divisor: axis.divisor(at, span.len()) }
            }));
            let longest = sums.iter().map(|sum| sum.weights.end).max().unwrap_or(0);
            return Taps { sums, weights: list_of(std::iter::repeat_n(1.0, longest)) };
        };
        let mut weights = Vec::with_capacity(results.len().min(1 << 10) * 4);
        let sums = list_of(results.map(|at| {
            let (span, start) = (axis.span(at), weights.len());
            blend.weigh(at, span.clone(), &mut weights);
            Sum { first: span.start, weights: start..weights.len(), divisor: 1.0 }
        }));
        Taps { sums, weights }
    }

    pub fn transposed(axis: &Resampled, results: Range<usize>) -> Taps {
        let first_that = |holds: &dyn Fn(Range<usize>) -> bool| {
            let mut open = 0..axis.output;
            while !open.is_empty() {
                let middle = open.start + open.len() / 2;
                open = if holds(axis.span(middle)) { open.start..middle } else { middle + 1..open.end };
            }
            open.start
        };
        let readers = match results.len() == axis.input {
            true => 0..axis.output,
            false => first_that(&|span| span.end > results.start)..first_that(&|span| span.start >= results.end),
        };
        let forward = Taps::new(axis, readers.clone());
        let is_blend = matches!(axis.filter, Filter::Blend(_));
        let mut weights = match is_blend {
            true => Vec::with_capacity(forward.weights.len().min(1 << 12)),
            false => list_of(forward.sums.iter().map(|sum| sum.divisor.recip())),
        };
        // The new pixels that read an old one.
        let (mut first, mut end) = (0, 0);
        let sums = list_of(results.map(|pixel| {
            end += forward.sums[end..].iter().take_while(|sum| sum.first <= pixel).count();
            first += forward.sums[first..end].iter().take_while(|sum| sum.first + sum.weights.len() <= pixel).count();
            let start = weights.len();
            for sum in forward.sums[first..end].iter().take_while(|_| is_blend) {
                push(&mut weights, forward.weights[sum.weights.clone()].get(pixel - sum.first).copied().unwrap_or(0.0));
            }
            let own = if is_blend { start..weights.len() } else { first..end };
            Sum { first: readers.start + first, weights: own, divisor: 1.0 }
        }));
        Taps { sums, weights }
    }
}

/// The least range that holds all of `spans`, or the first pixel if they are empty.
pub fn covering(spans: impl Iterator<Item = Range<usize>>) -> Range<usize> {
    spans.filter(|span| !span.is_empty()).reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or(0..1)
}

/// The pixels in a plane of the old images, and of the new.
pub fn plane_sizes(axes: &[Resampled; 3]) -> [usize; 2] {
    [axes.iter().map(|axis| axis.input).product(), axes.iter().map(|axis| axis.output).product()]
}

/// The axis that is cut into bands.
pub fn outermost(axes: &[Resampled; 3]) -> usize {
    axes.iter().position(|axis| axis.input > 1 || axis.output > 1).unwrap_or(2)
}

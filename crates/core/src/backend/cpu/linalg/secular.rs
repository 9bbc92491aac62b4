//! The secular equation `1 + sum(link^2 / (pole - x)) = 0`, which has a root after each pole. For singular values, the
//! poles and roots are squared in it.
//!
//! A root is held as its offset from the nearer pole, so that its distance to every pole has all its digits. Several
//! roots are found side by side, in the lanes of vectors.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::super::scratch::Memory;
use super::Patience;
use super::divide::Form;
use super::matrix::{Matrix, Vector};
use crate::formula::simd::vectorised;
use crate::parallel;

const LANES: usize = 8;
type Lanes = [f64; LANES];

/// Convergence is quadratic, so after a step of this relative size the error is one of rounding.
const LAST_STEP: f64 = 1e-8;

#[derive(Clone, Copy)]
pub struct Secular<'a> {
    /// 1 if the equation has squares, or else 0.
    squared: f64,
    poles: Vector<'a, f64>,
    links: Vector<'a, f64>,
    origins: Vector<'a, f64>,
    offsets: Vector<'a, f64>,
}

/// The terms of the poles before each root and after it, and their derivatives.
#[derive(Default)]
struct Sums {
    before: Lanes,
    after: Lanes,
    before_slope: Lanes,
    after_slope: Lanes,
}

/// The root between 0 and 1 of `constant - near / t + far / (1 - t)`.
#[inline(always)]
fn model_root(constant: f64, near: f64, far: f64) -> f64 {
    let (linear, other) = (constant + near + far, constant - near + far);
    let root = (other * other + 4.0 * near * far).sqrt();
    let (above, below) = if linear > 0.0 { (2.0 * near, linear + root) } else { (linear - root, 2.0 * constant) };
    above / below
}

impl<'a> Secular<'a> {
    /// Takes ascending poles with links that are not zero, all of about size 1 or less. Gives `None` if it stalls.
    pub fn solve(form: Form, terms: impl ExactSizeIterator<Item = [f64; 2]>, memory: &'a mut Memory) -> Option<Self> {
        let all = Matrix::zeros(memory, terms.len(), 4);
        let [poles, links, origins, offsets] = std::array::from_fn(|col| all.col(col));
        for (i, [pole, link]) in terms.enumerate() {
            poles.set(i, pole);
            links.set(i, link);
        }
        let secular = Secular { squared: f64::from(form == Form::Bidiagonal), poles, links, origins, offsets };
        let (bound, converged) = (links.dot(links), AtomicBool::new(true));
        secular.for_groups(16, &|first| {
            let found = vectorised(
                #[inline(always)]
                move |_| secular.find_roots(first, bound),
            );
            converged.fetch_and(found, Relaxed);
        });
        converged.into_inner().then_some(secular)
    }

    /// Visits the first of each group of lanes. `cost` is the work for each pair of a lane and a pole.
    fn for_groups(self, cost: usize, visit: &(dyn Fn(usize) + Sync)) {
        let count = self.poles.len;
        parallel::for_ranges(count.div_ceil(LANES), cost * count * count, &|groups| {
            groups.for_each(|group| visit(group * LANES))
        });
    }

    /// `a - b`, or the difference of their squares.
    #[inline(always)]
    fn gap(self, a: f64, b: f64) -> f64 {
        (a - b) * (self.squared * a + (self.squared * b + (1.0 - self.squared)))
    }

    #[inline(always)]
    fn evaluate(self, origins: &Lanes, spans: &Lanes, shares: &Lanes) -> Sums {
        let mut sums = Sums::default();
        for i in 0..self.poles.len {
            let (pole, weight) = (self.poles.get(i), self.links.get(i) * self.links.get(i));
            for lane in 0..LANES {
                let reciprocal = 1.0 / (self.gap(pole, origins[lane]) - spans[lane] * shares[lane]);
                let term = weight * reciprocal;
                let before = if term < 0.0 { term } else { 0.0 };
                let after = term - before;
                sums.before[lane] += before;
                sums.after[lane] += after;
                sums.before_slope[lane] += before * reciprocal;
                sums.after_slope[lane] += after * reciprocal;
            }
        }
        sums
    }

    /// Each root is a share of the signed span from its origin to the pole on its other side. A step solves a model
    /// with only those two poles, whose weights match the slopes on each side, or else it bisects.
    #[inline(always)]
    fn find_roots(self, first: usize, bound: f64) -> bool {
        let last = self.poles.len - 1;
        let (mut origins, mut spans, mut shares) = ([0.0; LANES], [0.0; LANES], [0.5; LANES]);
        for lane in 0..LANES {
            let i = last.min(first + lane);
            origins[lane] = self.poles.get(i);
            spans[lane] = if i == last { 2.0 * bound } else { self.gap(self.poles.get(i + 1), origins[lane]) };
        }
        let middle = self.evaluate(&origins, &spans, &shares);
        for lane in 0..LANES {
            let (i, value) = (last.min(first + lane), 1.0 + middle.before[lane] + middle.after[lane]);
            let mut weights = [self.links.get(i).powi(2), if i == last { 0.0 } else { self.links.get(i + 1).powi(2) }];
            if value < 0.0 && i < last {
                (origins[lane], spans[lane], weights) = (self.poles.get(i + 1), -spans[lane], [weights[1], weights[0]]);
            }
            // At first the two poles keep their own weights, and the others count as a constant.
            let share = model_root(value * spans[lane] + 2.0 * (weights[0] - weights[1]), weights[0], weights[1]);
            shares[lane] = if share > 0.0 && share < 0.5 { share } else { 0.5 };
        }
        let (mut lows, mut highs, mut are_found) = ([0.0; LANES], [0.5; LANES], [0u64; LANES]);
        for _ in 0..Patience::LIMIT {
            let sums = self.evaluate(&origins, &spans, &shares);
            for lane in 0..LANES {
                let (span, share) = (spans[lane], shares[lane]);
                let value = 1.0 + sums.before[lane] + sums.after[lane];
                let (before, after) = (sums.before_slope[lane], sums.after_slope[lane]);
                let (near_slope, far_slope) = if span > 0.0 { (before, after) } else { (after, before) };
                let (near, far) = (span * share, span * (1.0 - share));
                let constant = span * (value + near * near_slope - far * far_slope);
                let next = model_root(constant, near * near * near_slope, far * far * far_slope);
                let (low, high) = if value * span < 0.0 { (share, highs[lane]) } else { (lows[lane], share) };
                let is_last_step = (next - share).abs() <= LAST_STEP * share;
                let stays = (are_found[lane] != 0)
                    | (value.abs() <= 2.0 * f64::EPSILON * (1.0 - sums.before[lane] + sums.after[lane]))
                    | (high - low <= 2.0 * f64::EPSILON * high);
                let next = if is_last_step | (low < next) & (next < high) { next } else { (low + high) / 2.0 };
                (lows[lane], highs[lane], shares[lane]) = (low, high, if stays { share } else { next });
                are_found[lane] = u64::from(stays | is_last_step);
            }
            if are_found == [1; LANES] {
                for lane in 0..LANES.min(last + 1 - first) {
                    self.origins.set(first + lane, origins[lane]);
                    self.offsets.set(first + lane, spans[lane] * shares[lane]);
                }
                return true;
            }
        }
        false
    }

    /// Replaces the links with those for which the roots are exact, which makes the vectors orthogonal.
    pub fn fit_links(self) {
        let count = self.poles.len;
        self.for_groups(4, &|first| {
            let poles: Lanes = std::array::from_fn(|lane| self.poles.get((first + lane).min(count - 1)));
            let squares = vectorised(
                #[inline(always)]
                move |_| {
                    let mut squares = [1.0; LANES];
                    for i in 0..count {
                        let (pole, origin, offset) = (self.poles.get(i), self.origins.get(i), self.offsets.get(i));
                        for lane in 0..LANES {
                            let apart = self.gap(pole, poles[lane]);
                            squares[lane] *=
                                (offset - self.gap(poles[lane], origin)) / if apart == 0.0 { 1.0 } else { apart };
                        }
                    }
                    squares
                },
            );
            for i in first..count.min(first + LANES) {
                self.links.set(i, squares[i - first].sqrt().copysign(self.links.get(i)));
            }
        });
    }

    pub fn pole(self, index: usize) -> f64 {
        self.poles.get(index)
    }

    pub fn link(self, index: usize) -> f64 {
        self.links.get(index)
    }

    pub fn value(self, root: usize) -> f64 {
        let (origin, offset) = (self.origins.get(root), self.offsets.get(root));
        if self.squared == 0.0 { origin + offset } else { (origin * origin + offset).sqrt() }
    }

    /// A multiple of a root's right vector, for the poles and links in any order.
    pub fn vector(self, root: usize, poles: &[f64], links: &[f64], out: Vector<f64>) {
        let (origin, offset) = (self.origins.get(root), self.offsets.get(root));
        let (poles, links) = (&poles[..out.len], &links[..out.len]);
        vectorised(
            #[inline(always)]
            move |_| {
                for i in 0..out.len {
                    out.set(i, links[i] / (self.gap(poles[i], origin) - offset));
                }
            },
        )
    }
}

//! The gradient of distances. Vectors run along the rows, so no sum crosses lanes however few the features are.

use super::entries::Pairs;
use super::order::{Order, half_power};
use crate::backend::Call;
use crate::backend::cpu::elements;
use crate::backend::cpu::gemm::{GemmElement, Matrix, blocks, copy_block};
use crate::backend::cpu::scratch::Memory;
use crate::dtype::Element;
use crate::formula::simd::{Isa, vectorised};
use crate::formula::vmath::{self, Real, madd};
use crate::parallel;

/// Columns are added in the points' own precision this many at a time, and those sums in double precision.
const RUN: usize = 64;
/// The features of a task, and those whose sums are in registers together.
const TASK_FEATURES: usize = 192;
const CHAINS: usize = 3;

/// A run of columns against a panel of rows.
struct Block<'a, T, const W: usize> {
    /// The rows, feature by feature.
    panel: &'a [[T; W]],
    /// The first column's coordinates from the panel's first feature on, and the step to the next column.
    columns: &'a [T],
    pitch: usize,
    /// For each column.
    grads: &'a mut [[T; W]],
    distances: &'a [[T; W]],
    totals: &'a mut [[f64; W]],
}

/// The derivative of a distance in one coordinate of its difference, which is 0 where that is 0. For `Two`, the
/// division by the distance is left to the caller.
#[inline(always)]
fn slope<T: Real>(isa: Isa, order: Order, difference: T, distance: T) -> T {
    let size = difference.abs();
    let sign = |counts: bool| if counts & (size > T::zero()) { T::one().copysign(difference) } else { T::zero() };
    let ratio = if distance == T::zero() { T::zero() } else { difference / distance };
    let power = match order {
        Order::Zero => return T::zero(),
        Order::One => return sign(true),
        Order::Two => return difference,
        Order::Infinite => return sign(size == distance),
        Order::Halves(halves) => half_power(ratio.abs(), halves - 2),
        Order::Other(p) => vmath::exp(isa, T::nearest(p - 1.0) * vmath::log(isa, ratio.abs())),
    };
    if ratio == T::zero() { T::zero() } else { power.copysign(ratio) }
}

impl<T: Real, const W: usize> Block<'_, T, W> {
    /// Divides the gradients by the distances, unless a quotient would lose its digits.
    #[inline(always)]
    fn try_dividing(&mut self) -> bool {
        let grads = self.grads.as_flattened_mut();
        let (distances, mut doubtful) = (&self.distances.as_flattened()[..grads.len()], 0u32);
        for at in 0..grads.len() {
            let (size, is_zero) =
                ((grads[at] / distances[at]).abs(), (grads[at] == T::zero()) | (distances[at] == T::zero()));
            doubtful += u32::from(!(is_zero | (size >= T::min_positive_value()) & (size < T::infinity())));
        }
        for at in 0..if doubtful == 0 { grads.len() } else { 0 } {
            grads[at] = if distances[at] == T::zero() { grads[at] * T::zero() } else { grads[at] / distances[at] };
        }
        doubtful == 0
    }

    #[inline(always)]
    fn add<const N: usize>(&mut self, isa: Isa, order: Order) {
        for (first, count) in blocks(self.panel.len(), N) {
            let mut features = [first; N];
            for (chain, feature) in features.iter_mut().enumerate() {
                *feature += chain.min(count - 1);
            }
            let (mut sums, distances) = ([[T::zero(); W]; N], &self.distances[..self.grads.len()]);
            for (column, grads) in self.grads.iter().enumerate() {
                for chain in 0..N {
                    // SAFETY: the panel has this feature, and so has each column of the run.
                    let (x, &y) = unsafe {
                        (
                            self.panel.get_unchecked(features[chain]),
                            self.columns.get_unchecked(column * self.pitch + features[chain]),
                        )
                    };
                    for lane in 0..W {
                        let slope = slope(isa, order, x[lane] - y, distances[column][lane]);
                        sums[chain][lane] = madd(isa, slope, grads[lane], sums[chain][lane]);
                    }
                }
            }
            add_wide(&mut self.totals[first..][..count], &{ sums });
        }
    }

    fn run(&mut self, p: f64) {
        macro_rules! add {
            ($chains:expr, $order:expr) => {
                vectorised(
                    #[inline(always)]
                    |isa| self.add::<$chains>(isa, $order),
                )
            };
        }
        let divides = p == 2.0
            && vectorised(
                #[inline(always)]
                |_| self.try_dividing(),
            );
        match Order::new(p) {
            Order::Zero => {}
            Order::One => add!(CHAINS, Order::One),
            Order::Two if divides => add!(CHAINS, Order::Two),
            Order::Infinite => add!(CHAINS, Order::Infinite),
            Order::Two | Order::Halves(3..) => add!(1, Order::Halves((2.0 * p) as u32)),
            Order::Halves(_) | Order::Other(_) => add!(1, Order::Other(p)),
        }
    }
}

/// Out of line, or the compiler narrows the vectors of the sums to those of the totals.
#[inline(never)]
fn add_wide<T: Real, const W: usize>(totals: &mut [[f64; W]], sums: &[[T; W]]) {
    for (feature, totals) in totals.iter_mut().enumerate() {
        (0..W).for_each(|lane| totals[lane] += sums[feature][lane].as_f64());
    }
}

/// The operands of the call have been checked.
pub fn of_rows<T: Real + Element + GemmElement, const W: usize>(p: f64, call: &Call) {
    let (out, [rows, columns, grad, distances]) = (call.writes[0], [0, 1, 2, 3].map(|at| call.read(at)));
    let (&[batch, n, features], m) = (rows.sizes(), columns.sizes()[1]) else { unreachable!("a batch of matrices") };
    let (x, y, down, across) =
        (elements::<T>(rows), elements::<T>(columns), n.div_ceil(W), features.div_ceil(TASK_FEATURES));
    let depth = features.div_ceil(across);
    parallel::for_ranges(
        batch * down * across,
        (batch * n).saturating_mul(m).saturating_mul(features / 4 + 4),
        &|tasks| {
            let (mut memory, mut wide, run) = (Memory::default(), Memory::default(), RUN.min(m));
            let (panel, staged) = memory.zeroed::<T>((depth + 2 * run) * W).split_at_mut(depth * W);
            let (grads, lengths) = staged.as_chunks_mut::<W>().0.split_at_mut(run);
            for task in tasks {
                let (matrix, top, first) = (task / across / down, task / across % down * W, task % across * depth);
                let (height, depth, corner) =
                    (W.min(n - top), depth.min(features - first), (matrix * n + top) * features + first);
                let from = Matrix::row_major(x[corner..].as_ptr().cast_mut(), features).transposed();
                // SAFETY: the rows have these features, and the panel has room for them.
                unsafe { with_vector!(T, copy_block(from, Matrix::row_major(panel.as_mut_ptr(), W), depth, height)) };
                let totals = wide.zeroed::<f64>(depth * W).as_chunks_mut::<W>().0;
                for (left, width) in blocks(m, run) {
                    let pairs = Pairs { matrix, top, height, left, width, points: m };
                    pairs.read(grads.as_flattened_mut(), W, grad);
                    if p != 1.0 {
                        pairs.read(lengths.as_flattened_mut(), W, distances);
                    }
                    // Spare lanes must not look doubtful.
                    grads
                        .iter_mut()
                        .take(if height < W { width } else { 0 })
                        .for_each(|lanes| lanes[height..].fill(T::zero()));
                    let columns = &y[(matrix * m + left) * features + first..];
                    let (panel, grads) = (&panel.as_chunks().0[..depth], &mut grads[..width]);
                    Block { panel, columns, pitch: features, grads, distances: lengths, totals }.run(p);
                }
                for row in 0..height {
                    for (feature, totals) in totals.iter().enumerate() {
                        // SAFETY: the result has the shape of the rows, and these elements are this task's.
                        unsafe {
                            out.ptr().cast::<T>().add(corner + row * features + feature).write(T::nearest(totals[row]))
                        };
                    }
                }
            }
        },
    );
}

//! The gradient of Euclidean distances as a matrix product: `x * sum(w) - w @ y`, where `w` is the gradient of each
//! distance over that distance. Pairs that would cancel in it are added by subtracting.

use std::slice;

use super::dots::{Centred, FEATURES};
use super::entries::Pairs;
use crate::backend::cpu::elements;
use crate::backend::cpu::gemm::{GemmElement, Matrix, Shape, blocks, gemm};
use crate::backend::cpu::scratch::Memory;
use crate::backend::{Call, TRUSTED_SHARE};
use crate::dtype::Element;
use crate::formula::simd::vectorised;
use crate::formula::vmath::Real;
use crate::parallel;

/// The most rows of a task, and the columns that are multiplied at a time.
const ROWS: usize = 96;
const COLUMNS: usize = 256;

/// Finds the gradient of the rows, unless the features are few or a square comes near to overflowing. The operands of
/// the call have been checked.
pub fn try_of_rows<T: Real + Element + GemmElement>(call: &Call) -> bool {
    let (out, [rows, columns, grad, distances]) = (call.writes[0], [0, 1, 2, 3].map(|at| call.read(at)));
    let (&[batch, n, features], m) = (rows.sizes(), columns.sizes()[1]) else { unreachable!("a batch of matrices") };
    if features < *FEATURES.start() {
        return false;
    }
    let (x, y, centred) = (elements::<T>(rows), elements::<T>(columns), Centred::<T>::new(batch * (n + m), features));
    // Each matrix has its rows and then its columns, about the first of those.
    parallel::for_ranges(2 * batch, 2 * (x.len() + y.len()), &|sides| {
        for (matrix, side) in sides.map(|at| (at / 2, at % 2)) {
            let ((points, count), origin) = ([(x, n), (y, m)][side], &y[matrix * m * features..][..features]);
            let points = &points[matrix * count * features..][..count * features];
            // SAFETY: there is room for these points, which are this task's.
            unsafe { centred.fill(matrix * (n + m) + side * n, points, origin) };
        }
    });
    // SAFETY: every point has been filled.
    let (points, squares) = (centred.points, unsafe { centred.squares() });
    if !squares.iter().all(|&square| square < T::max_value() * T::epsilon()) {
        return false;
    }
    let down = n.div_ceil(ROWS).next_multiple_of(if n > ROWS { 2 } else { 1 });
    let (pitch, run) = (n.div_ceil(down).next_multiple_of(24), COLUMNS.min(m));
    let (down, results) = (n.div_ceil(pitch), Matrix::row_major(out.ptr().cast::<T>(), features));
    parallel::for_ranges(batch * down, (batch * n).saturating_mul(m).saturating_mul(features / 8 + 4), &|tasks| {
        let mut memory = Memory::default();
        let (grads, rest) = memory.zeroed::<T>(3 * pitch * run).split_at_mut(pitch * run);
        let (lengths, weights) = rest.split_at_mut(pitch * run);
        for (matrix, top) in tasks.map(|task| (task / down, task % down * pitch)) {
            let (height, first) = (pitch.min(n - top), matrix * (n + m));
            let (mut limits, mut totals, results) =
                ([T::zero(); ROWS], [0.0; ROWS], results.starting_at(matrix * n + top, 0));
            let least = T::min_positive_value() / (T::epsilon() * T::epsilon());
            for (limit, &square) in limits.iter_mut().zip(&squares[first + top..][..height]) {
                *limit = (square * T::nearest(TRUSTED_SHARE)).max(least).sqrt();
            }
            // SAFETY: these rows of the result are this task's, and one is held at a time.
            let result = |row: usize| unsafe { slice::from_raw_parts_mut(results.at(row, 0), features) };
            for (left, width) in blocks(m, run) {
                let pairs = Pairs { matrix, top, height, left, width, points: m };
                pairs.read(grads, pitch, grad);
                pairs.read(lengths, pitch, distances);
                let mut has_close = [false; COLUMNS];
                for (column, has_close) in has_close[..width].iter_mut().enumerate() {
                    let own = column * pitch..column * pitch + height;
                    *has_close =
                        weigh(&mut weights[own.clone()], &grads[own.clone()], &lengths[own], &limits, &mut totals);
                }
                let of_columns = Matrix::row_major(weights.as_mut_ptr(), pitch).transposed();
                let operands = [results, of_columns, points.starting_at(first + n + left, 0)];
                // SAFETY: as above, and the weights and points are as many as the shape says.
                unsafe { gemm(Shape { m: height, n: features, k: width }, 1, -T::one(), left > 0, &|_| operands) };
                for column in (0..width).filter(|&column| has_close[column]) {
                    let other = &y[(matrix * m + left + column) * features..][..features];
                    for (row, at) in
                        (column * pitch..).take(height).enumerate().filter(|&(_, at)| weights[at] == T::zero())
                    {
                        let own = &x[(matrix * n + top + row) * features..][..features];
                        add_close(result(row), [own, other], grads[at], lengths[at]);
                    }
                }
            }
            for (row, &total) in totals[..height].iter().enumerate() {
                // SAFETY: the point has been filled.
                let (result, own) =
                    (result(row), unsafe { slice::from_raw_parts(points.at(first + top + row, 0), features) });
                for feature in 0..features {
                    result[feature] = result[feature] + own[feature] * T::nearest(total);
                }
            }
        }
    });
    true
}

/// Finds the weights of one column and adds them to the rows' totals. Tells whether any pair is left out, with a weight
/// of 0: one that is no longer than its limit, or whose weight would lose its digits.
fn weigh<T: Real>(weights: &mut [T], grads: &[T], lengths: &[T], limits: &[T], totals: &mut [f64]) -> bool {
    vectorised(
        #[inline(always)]
        |_| {
            let (len, mut left_out) = (weights.len(), 0u32);
            let (grads, lengths, limits, totals) = (&grads[..len], &lengths[..len], &limits[..len], &mut totals[..len]);
            for row in 0..len {
                let (weight, is_far) = (grads[row] / lengths[row], lengths[row] > limits[row]);
                let is_trusted = is_far & (weight.abs() >= T::min_positive_value()) & (weight.abs() < T::infinity());
                left_out += u32::from(!is_trusted & (grads[row] != T::zero()));
                weights[row] = if is_trusted { weight } else { T::zero() };
            }
            for row in 0..len {
                totals[row] += weights[row].as_f64();
            }
            left_out > 0
        },
    )
}

fn add_close<T: Real>(result: &mut [T], [own, other]: [&[T]; 2], grad: T, length: T) {
    if grad == T::zero() || length == T::zero() && grad.is_finite() {
        return;
    }
    vectorised(
        #[inline(always)]
        |_| {
            let (own, other) = (&own[..result.len()], &other[..result.len()]);
            for feature in 0..result.len() {
                result[feature] = result[feature] + (own[feature] - other[feature]) / length * grad;
            }
        },
    )
}

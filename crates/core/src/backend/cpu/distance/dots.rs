//! Euclidean distances from `|x|² + |y|² - 2 x·y`, which takes one operation per coordinate instead of two.

use super::Task;
use super::order::{Order, scaled_distance};
use crate::backend::cpu::gemm::{GemmElement, Matrix, Shape, gemm};
use crate::backend::cpu::scratch::Memory;
use crate::backend::{MOST_MULTIPLIED_FEATURES, TRUSTED_SHARE};
use crate::dtype::Element;
use crate::formula::simd::{Isa, vectorised};
use crate::formula::vmath::Real;

/// Fewer features do not repay the extra passes, and have many close pairs.
pub const FEATURES: std::ops::RangeInclusive<usize> = 24..=MOST_MULTIPLIED_FEATURES;
/// If more than one pair in this many is close, subtracting throughout is quicker.
const CROWDED: usize = 64;

impl<T: Real + Element + GemmElement, const W: usize> Task<'_, T, W> {
    /// Computes leading rows until one has many close pairs, and gives their number.
    pub fn compute_by_dots(&self) -> usize {
        let (features, (n, m), mut memory) = (self.features, self.counts(), Memory::default());
        let (centred, squares) = memory.zeroed::<T>((n + m) * (features + 1)).split_at_mut((n + m) * features);
        // Measured from one of the points, an offset that all share does not cancel.
        let origin = self.point(self.columns, 0);
        vectorised(
            #[inline(always)]
            |isa| {
                for (at, square) in squares.iter_mut().enumerate() {
                    let point = if at < n { self.point(self.rows, at) } else { self.point(self.columns, at - n) };
                    let centred = &mut centred[at * features..][..features];
                    for feature in 0..features {
                        centred[feature] = point[feature] - origin[feature];
                    }
                    *square = Order::Two.total(isa, point, origin);
                }
            },
        );
        let points = Matrix::row_major(centred.as_mut_ptr(), features);
        let operands = [Matrix::row_major(self.out, self.pitch), points, points.starting_at(n, 0).transposed()];
        // SAFETY: the memory holds the rows and then the columns, and these entries belong to this task alone.
        unsafe { gemm(Shape { m: n, n: m, k: features }, 1, T::nearest(-2.0), false, &|_| operands) };
        vectorised(
            #[inline(always)]
            |isa| {
                let mut row = 0;
                while row < n && self.finish_dots(isa, row, squares[row], &squares[n..]) {
                    row += 1;
                }
                row
            },
        )
    }

    /// Turns one row of dot products into distances, unless too many of them cancel.
    #[inline(always)]
    fn finish_dots(&self, isa: Isa, row: usize, own: T, squares: &[T]) -> bool {
        // SAFETY: no other reference to the row is alive.
        let (x, out) = (self.point(self.rows, row), unsafe { self.out_row(row) });
        let (limit, squares, mut doubtful) = (own * T::nearest(TRUSTED_SHARE), &squares[..out.len()], 0u32);
        for column in 0..out.len() {
            let total = out[column] + (own + squares[column]);
            let is_trusted = (total > limit) & !Order::Two.is_doubtful(total);
            doubtful += u32::from(!is_trusted);
            out[column] = if is_trusted { total.sqrt() } else { -T::one() };
        }
        if doubtful as usize > 1 + out.len() / CROWDED {
            return false;
        }
        for column in 0..out.len() {
            if doubtful == 0 {
                break;
            } else if out[column] < T::zero() {
                let y = self.point(self.columns, column);
                let total = Order::Two.total(isa, x, y);
                out[column] = if Order::Two.is_doubtful(total) { scaled_distance(2.0, x, y) } else { total.sqrt() };
                doubtful -= 1;
            }
        }
        true
    }
}

//! Euclidean distances from `|x|² + |y|² - 2 x·y`, which takes one operation per coordinate instead of two.

use std::slice;

use super::{HEIGHT, Order, RUN, Task, scaled_distance};
use crate::backend::TRUSTED_SHARE;
use crate::backend::cpu::scratch::Scratch;
use crate::formula::simd::Isa;
use crate::formula::vmath::{Real, madd};

/// Fewer features do not repay the extra passes, and have many close pairs.
pub const FEATURES: std::ops::RangeInclusive<usize> = 24..=RUN;
/// If more than one pair in this many is close, subtracting throughout is quicker.
const CROWDED: usize = 64;

impl<T: Real, const W: usize> Task<'_, T, W> {
    /// Computes leading rows until one has many close pairs, and gives their number.
    #[inline(always)]
    pub fn compute_by_dots(&self, isa: Isa) -> usize {
        let (features, (n, m)) = (self.features, self.counts());
        // Measured from one of the points, an offset that all share does not cancel.
        let origin = self.point(self.columns, 0);
        let count = self.panels.len() + m.div_ceil(W);
        let mut scratch = Scratch::new(count * size_of::<[T; W]>());
        // SAFETY: the scratch has room for this many, and each is written before it is read.
        let spare: &mut [[T; W]] = unsafe { slice::from_raw_parts_mut(scratch.ptr(), count) };
        let (panels, squares) = spare.split_at_mut(self.panels.len());
        for (i, panel) in panels.chunks_mut(features).enumerate() {
            let mut sums = [T::zero(); W];
            for ((centred, y), &origin) in panel.iter_mut().zip(&self.panels[i * features..]).zip(origin) {
                for lane in 0..W {
                    centred[lane] = y[lane] - origin;
                }
                Order::Two.add_row(isa, &mut sums, origin, y);
            }
            squares[i] = sums;
        }

        let mut centred = [[T::zero(); RUN]; HEIGHT];
        for top in (0..n).step_by(HEIGHT) {
            for (row, centred) in (top..n).zip(&mut centred) {
                for ((centred, &x), &origin) in centred.iter_mut().zip(self.point(self.rows, row)).zip(origin) {
                    *centred = x - origin;
                }
            }
            self.store_tiles(isa, Order::Dot, top, centred.each_ref().map(|x| &x[..features]), panels);
            for row in top..n.min(top + HEIGHT) {
                if !self.finish_dots(isa, row, origin, squares.as_flattened()) {
                    return top;
                }
            }
        }
        n
    }

    /// Turns one row of dot products into distances, unless too many of them cancel.
    #[inline(always)]
    fn finish_dots(&self, isa: Isa, row: usize, origin: &[T], squares: &[T]) -> bool {
        // SAFETY: no other reference to the row is alive.
        let (x, out) = (self.point(self.rows, row), unsafe { self.out_row(row) });
        let own = Order::Two.total(isa, x, origin);
        let (limit, mut doubtful) = (own * T::nearest(TRUSTED_SHARE), 0u32);
        for (dot, &other) in out.iter_mut().zip(squares) {
            let total = madd(isa, T::nearest(-2.0), *dot, own + other);
            let is_trusted = (total > limit) & !Order::Two.is_doubtful(total);
            doubtful += u32::from(!is_trusted);
            *dot = if is_trusted { total.sqrt() } else { -T::one() };
        }
        if doubtful as usize > 1 + out.len() / CROWDED {
            return false;
        }
        let marked = out.iter_mut().zip(self.columns.chunks(self.features)).filter(|(out, _)| **out < T::zero());
        for (out, y) in marked.take(doubtful as usize) {
            let total = Order::Two.total(isa, x, y);
            *out = if Order::Two.is_doubtful(total) { scaled_distance(2.0, x, y) } else { total.sqrt() };
        }
        true
    }
}

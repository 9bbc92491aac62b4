//! Euclidean distances from `|x|² + |y|² - 2 x·y`, which takes one operation per coordinate instead of two.

use super::Task;
use super::order::{Order, scaled_distance};
use crate::backend::cpu::gemm::{GemmElement, MAX_LANES, Matrix, Shape, Vector, gemm, lane_total};
use crate::backend::cpu::scratch::Scratch;
use crate::backend::{MOST_MULTIPLIED_FEATURES, TRUSTED_SHARE};
use crate::dtype::Element;
use crate::formula::simd::{Isa, vectorised};
use crate::formula::vmath::Real;

/// Fewer features do not repay the extra passes, and have many close pairs.
pub const FEATURES: std::ops::RangeInclusive<usize> = 24..=MOST_MULTIPLIED_FEATURES;
/// If more than one pair in this many is close, subtracting throughout is quicker.
const CROWDED: usize = 64;

/// Points less an origin, and the squares of their lengths.
pub struct Centred<T> {
    pub points: Matrix<T>,
    squares: Matrix<T>,
    count: usize,
    _memory: Scratch,
}

// SAFETY: it is only memory. The callers of its unsafe methods answer for races.
unsafe impl<T: Sync> Sync for Centred<T> {}

impl<T: GemmElement> Centred<T> {
    /// Room for that many points.
    pub fn new(count: usize, features: usize) -> Self {
        let pitch = features.next_multiple_of(MAX_LANES);
        let mut memory = Scratch::new(count.saturating_mul((pitch + 1) * size_of::<T>()));
        let points = Matrix::row_major(memory.ptr(), pitch);
        Centred { points, squares: Matrix::row_major(points.at(count, 0), 1), count, _memory: memory }
    }

    /// # Safety
    /// There is room for `points` from `first` on, which no other thread uses, and `origin` is one point.
    pub unsafe fn fill(&self, first: usize, points: &[T], origin: &[T]) {
        let (to, squares) = (self.points.starting_at(first, 0), self.squares.at(first, 0));
        // SAFETY: the caller's promise, and the vector is one that the processor has.
        unsafe { with_vector!(T, centre(to, squares, points, origin)) }
    }

    /// # Safety
    /// Every point has been filled.
    pub unsafe fn squares(&self) -> &[T] {
        // SAFETY: the caller's promise.
        unsafe { std::slice::from_raw_parts(self.squares.ptr, self.count) }
    }
}

unsafe fn centre<V: Vector>(
    to: Matrix<V::Element>,
    squares: *mut V::Element,
    points: &[V::Element],
    origin: &[V::Element],
) {
    let (features, whole) = (origin.len(), origin.len() / V::LANES * V::LANES);
    // SAFETY: the caller's promise; the rows of `to` are whole vectors, and nothing is read beyond a point.
    unsafe {
        V::compiled(
            #[inline(always)]
            move || {
                for row in 0..points.len() / features {
                    let (from, origin, to) = (points.as_ptr().add(row * features), origin.as_ptr(), to.at(row, 0));
                    let mut sums = V::splat(GemmElement::ZERO);
                    for vector in 0..whole / V::LANES {
                        let at = vector * V::LANES;
                        let centred = V::load(from.add(at)).minus(V::load(origin.add(at)));
                        centred.store(to.add(at));
                        sums = centred.times_plus(centred, sums);
                    }
                    if let rest @ 1.. = features - whole {
                        let centred =
                            V::load_first(from.add(whole), rest).minus(V::load_first(origin.add(whole), rest));
                        centred.store(to.add(whole));
                        sums = centred.times_plus(centred, sums);
                    }
                    squares.add(row).write(lane_total(sums));
                }
            },
        )
    }
}

impl<T: Real + Element + GemmElement, const W: usize> Task<'_, T, W> {
    /// Computes leading rows until one has many close pairs, and gives their number.
    pub fn compute_by_dots(&self) -> usize {
        let (features, (n, m)) = (self.features, self.counts());
        // Measured from one of the points, an offset that all share does not cancel.
        let centred = Centred::<T>::new(n + m, features);
        // SAFETY: there is room for the rows and then the columns, and this fills it.
        let (points, squares) = unsafe {
            centred.fill(0, self.rows, self.point(self.columns, 0));
            centred.fill(n, self.columns, self.point(self.columns, 0));
            (centred.points, centred.squares())
        };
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
        #[expect(clippy::needless_range_loop)]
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

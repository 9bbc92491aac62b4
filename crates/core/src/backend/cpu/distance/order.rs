//! The sums of powers that each order of a norm takes.

use crate::formula::reduce::fold_lanes;
use crate::formula::simd::Isa;
use crate::formula::vmath::{self, Real, madd};

/// The rows of a tile. Its columns are a panel: as many points as fill a cache line, stored feature by feature.
pub const HEIGHT: usize = 4;
/// Features are added in the points' own precision this many at a time, and those sums in double precision.
const RUN: usize = 128;

/// Each function of it is inlined for a known variant, so that every order gets its own loops.
#[derive(Clone, Copy, PartialEq)]
pub enum Order {
    Zero,
    One,
    Two,
    Infinite,
    /// A small multiple of 1/2, whose powers are products.
    Halves(u32),
    Other(f64),
}

/// `x` to the power of `halves / 2`, which is below 8.
#[inline(always)]
pub fn half_power<T: Real>(x: T, halves: u32) -> T {
    let factor = |bit: u32, power: T| if halves & bit == 0 { T::one() } else { power };
    factor(1, x.sqrt()) * factor(2, x) * (factor(4, x * x) * factor(8, x * x * (x * x)))
}

impl Order {
    pub fn new(p: f64) -> Order {
        match p {
            0.0 => Order::Zero,
            1.0 => Order::One,
            2.0 => Order::Two,
            f64::INFINITY => Order::Infinite,
            _ if p < 8.0 && (2.0 * p).fract() == 0.0 => Order::Halves((2.0 * p) as u32),
            _ => Order::Other(p),
        }
    }

    #[inline(always)]
    fn add<T: Real>(self, isa: Isa, total: T, x: T, y: T) -> T {
        let (difference, size) = (x - y, (x - y).abs());
        match self {
            Order::Zero => total + if size > T::zero() { T::one() } else { size },
            Order::Two => madd(isa, difference, difference, total),
            Order::One | Order::Infinite => self.merge(total, size),
            Order::Halves(halves) => total + half_power(size, halves),
            Order::Other(p) => total + T::nearest(vmath::exp(isa, p * vmath::log(isa, size.as_f64()))),
        }
    }

    #[inline(always)]
    fn merge<T: Real>(self, a: T, b: T) -> T {
        // Magnitudes are ordered as their bits are, with NaN the greatest.
        if matches!(self, Order::Infinite) { T::decode(a.encode().max(b.encode())) } else { a + b }
    }

    #[inline(always)]
    pub fn root<T: Real>(self, isa: Isa, total: T) -> T {
        let p = match self {
            Order::Two => return total.sqrt(),
            Order::Halves(halves) => f64::from(halves) / 2.0,
            Order::Other(p) => p,
            _ => return total,
        };
        T::nearest(vmath::exp(isa, vmath::log(isa, total.as_f64()) / p))
    }

    /// Whether powers in this total may have overflowed or underflowed.
    #[inline(always)]
    pub fn is_doubtful<T: Real>(self, total: T) -> bool {
        let least = T::min_positive_value() / (T::epsilon() * T::epsilon());
        matches!(self, Order::Two | Order::Halves(_) | Order::Other(_)) & ((total < least) | (total == T::infinity()))
    }

    /// The total for one pair of points.
    #[inline(always)]
    pub fn total<T: Real>(self, isa: Isa, x: &[T], y: &[T]) -> T {
        const LANES: usize = 16;
        let ((x_vectors, x_tail), (y_vectors, y_tail)) = (x.as_chunks::<LANES>(), y.as_chunks::<LANES>());
        let mut total = x_tail.iter().zip(y_tail).fold(T::zero(), |sum, (&x, &y)| self.add(isa, sum, x, y)).as_f64();
        for (x_run, y_run) in x_vectors.chunks(RUN).zip(y_vectors.chunks(RUN)) {
            let mut sums = [T::zero(); LANES];
            for (x, y) in x_run.iter().zip(y_run) {
                for lane in 0..LANES {
                    sums[lane] = self.add(isa, sums[lane], x[lane], y[lane]);
                }
            }
            total = self.merge(total, fold_lanes(&sums, 0.0, T::as_f64, |a, b| self.merge(a, b)));
        }
        T::nearest(total)
    }

    /// The totals for `HEIGHT` points against a panel, over some of the features.
    #[inline(always)]
    fn run<T: Real, const W: usize>(self, isa: Isa, rows: [&[T]; HEIGHT], panel: &[[T; W]]) -> [[T; W]; HEIGHT] {
        let [mut a, mut b, mut c, mut d] = [[T::zero(); W]; HEIGHT];
        let len = panel.len();
        let (xa, xb, xc, xd) = (&rows[0][..len], &rows[1][..len], &rows[2][..len], &rows[3][..len]);
        for feature in 0..len {
            if matches!(self, Order::Infinite) {
                // A maximum may be taken in any order, so the compiler would run its vectors along the features.
                std::hint::black_box(());
            }
            self.add_row(isa, &mut a, xa[feature], &panel[feature]);
            self.add_row(isa, &mut b, xb[feature], &panel[feature]);
            self.add_row(isa, &mut c, xc[feature], &panel[feature]);
            self.add_row(isa, &mut d, xd[feature], &panel[feature]);
        }
        [a, b, c, d]
    }

    #[inline(always)]
    fn add_row<T: Real, const W: usize>(self, isa: Isa, totals: &mut [T; W], x: T, y: &[T; W]) {
        for lane in 0..W {
            totals[lane] = self.add(isa, totals[lane], x, y[lane]);
        }
    }

    #[inline(always)]
    pub fn tile<T: Real, const W: usize>(self, isa: Isa, rows: [&[T]; HEIGHT], panel: &[[T; W]]) -> [[T; W]; HEIGHT] {
        if panel.len() <= RUN {
            return self.run(isa, rows, panel);
        }
        let (mut totals, mut sums) = ([[0.0; W]; HEIGHT], [[T::zero(); W]; HEIGHT]);
        for (i, part) in panel.chunks(RUN).enumerate() {
            sums = self.run(isa, rows.map(|row| &row[i * RUN..]), part);
            for (total, sum) in totals.as_flattened_mut().iter_mut().zip(sums.as_flattened_mut()) {
                *total = self.merge(*total, sum.as_f64());
                *sum = T::nearest(*total);
            }
        }
        sums
    }
}

/// One distance, with the differences divided by the greatest before they are raised to `p`.
#[inline(never)]
pub fn scaled_distance<T: Real>(p: f64, x: &[T], y: &[T]) -> T {
    let greatest = Order::Infinite.total(Isa::BASELINE, x, y);
    if greatest == T::zero() || !greatest.is_finite() {
        return greatest;
    }
    let powers = x.iter().zip(y).map(|(&x, &y)| ((x - y).abs().as_f64() / greatest.as_f64()).powf(p));
    T::nearest(powers.sum::<f64>().powf(p.recip()) * greatest.as_f64())
}

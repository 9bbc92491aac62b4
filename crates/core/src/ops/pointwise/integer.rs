//! Division, divisors and powers of integers. No processor divides vectors of them, but below 2^50 doubles do so exactly.

use num_traits::{PrimInt, WrappingNeg};

use crate::dtype::Element;
use crate::formula::blocks::{Aligned, LANES, Lanes, filled, lanes};
use crate::formula::simd::{Isa, vectorised};
use crate::formula::vmath::{from_integer, nearest_integer, to_integer};

const SHORT_BITS: u32 = 50;

/// The quotient rounded towards zero, and its remainder. Operators refuse a zero divisor beforehand.
#[inline(always)]
pub fn truncated_division<T: PrimInt + WrappingNeg>(x: T, y: T) -> (T, T) {
    x.checked_div(&y).map_or((x.wrapping_neg(), T::zero()), |quotient| (quotient, x - quotient * y))
}

#[inline(always)]
pub fn floored_division<T: PrimInt + WrappingNeg>(x: T, y: T) -> (T, T) {
    let (quotient, rest) = truncated_division(x, y);
    let is_behind = !rest.is_zero() & ((rest < T::zero()) != (y < T::zero()));
    let (step, back) = if is_behind { (T::one(), y) } else { (T::zero(), T::zero()) };
    (quotient - step, rest + back)
}

/// Whether either is too large for [`short_division`].
#[inline(always)]
pub fn is_long<T: PrimInt + Element>(x: T, y: T) -> bool {
    let offset = if T::min_value().is_zero() { 0 } else { 1 << (SHORT_BITS - 1) };
    let bits = x.cast::<u64>().wrapping_add(offset) | y.cast::<u64>().wrapping_add(offset);
    size_of::<T>() == 8 && bits >> SHORT_BITS != 0
}

/// The quotient and its remainder. One that is not whole is too far from an integer for the division to round to it.
#[inline(always)]
pub fn short_division<T: Element>(isa: Isa, x: T, y: T, floors: bool) -> (T, T) {
    let (x, y) = (from_integer(x.cast()), from_integer(y.cast()));
    let (ratio, nearest) = (x / y, nearest_integer(x / y));
    // Instruction sets with FMA also round in one step.
    let quotient = match (isa.fma, floors) {
        (true, true) => ratio.floor(),
        (true, false) => ratio.trunc(),
        (false, true) => nearest - if nearest > ratio { 1.0 } else { 0.0 },
        (false, false) => nearest - if nearest.abs() > ratio.abs() { 1f64.copysign(ratio) } else { 0.0 },
    };
    (to_integer(quotient).cast(), to_integer(x - quotient * y).cast())
}

#[inline(always)]
fn magnitude<T: PrimInt + Element>(x: T) -> u64 {
    if T::min_value().is_zero() { x.cast() } else { x.cast::<i64>().unsigned_abs() }
}

/// The bits that any element has set.
#[inline(always)]
fn union(values: &Lanes<u64>) -> u64 {
    let mut bits = 0;
    for value in values {
        bits |= value;
    }
    bits
}

/// Euclid's algorithm, on all pairs in step.
fn euclid(x: &Lanes<u64>, y: &Lanes<u64>) -> Lanes<u64> {
    if (union(x) | union(y)) >> SHORT_BITS != 0 {
        return lanes(|i| {
            let (mut a, mut b) = (x[i], y[i]);
            while b != 0 {
                (a, b) = (b, a % b);
            }
            a
        });
    }
    vectorised(
        #[inline(always)]
        |_| {
            let (mut a, mut b, mut divisors) = (filled(0f64), filled(0f64), [0; LANES]);
            for i in 0..LANES {
                (a[i], b[i]) = (from_integer(x[i] as i64), from_integer(y[i] as i64));
            }
            let mut left = 1;
            while left != 0 {
                left = 0;
                for i in 0..LANES {
                    let rest = (a[i] - nearest_integer(a[i] / b[i]) * b[i]).abs();
                    // A plain choice of the old value would become a masked store, which some processors are slow at.
                    let (kept, rest) = if b[i] == 0.0 { (a[i], 0.0) } else { (0.0, rest) };
                    (a[i], b[i]) = (b[i] + kept, rest);
                    left |= b[i].to_bits();
                }
            }
            for i in 0..LANES {
                divisors[i] = to_integer(a[i]) as u64;
            }
            divisors
        },
    )
}

pub fn common_divisors<T: PrimInt + Element>(x: &Lanes<T>, y: &Lanes<T>) -> Lanes<T> {
    let divisors = euclid(&lanes(|i| magnitude(x[i])), &lanes(|i| magnitude(y[i])));
    lanes(|i| divisors[i].cast())
}

/// One that overflows wraps, and then loses its sign.
pub fn common_multiples<T: PrimInt + Element>(x: &Lanes<T>, y: &Lanes<T>) -> Lanes<T> {
    let (x, y) = (lanes(|i| magnitude(x[i])), lanes(|i| magnitude(y[i])));
    let divisors = euclid(&x, &y);
    lanes(|i| magnitude((x[i] / divisors[i].max(1)).wrapping_mul(y[i]).cast::<T>()).cast())
}

/// By squaring, all in step.
fn wrapping_powers(bases: Lanes<u64>, exponents: &Lanes<u64>) -> Lanes<u64> {
    vectorised(
        #[inline(always)]
        |_| {
            let (mut powers, mut bases) = (filled(1u64), Aligned(bases));
            for bit in 0..u64::BITS - union(exponents).leading_zeros() {
                for i in 0..LANES {
                    powers[i] = powers[i].wrapping_mul(if exponents[i] >> bit & 1 == 1 { bases[i] } else { 1 });
                    bases[i] = bases[i].wrapping_mul(bases[i]);
                }
            }
            *powers
        },
    )
}

/// A negative power is 0, unless the base is 1 or -1.
pub fn integer_powers<T: PrimInt + Element>(x: &Lanes<T>, y: &Lanes<T>) -> Lanes<T> {
    let exponents = lanes(|i| if y[i] < T::zero() { y[i] & T::one() } else { y[i] }.cast());
    let powers = wrapping_powers(lanes(|i| x[i].cast()), &exponents);
    lanes(|i| if (y[i] < T::zero()) & (magnitude(x[i]) != 1) { T::zero() } else { powers[i].cast() })
}

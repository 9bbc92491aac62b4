//! What lets one function body serve both float widths.

use num_traits::{Float, PrimInt, WrappingAdd, WrappingSub};

use super::Isa;

/// `f32` or `f64`.
pub trait Real: Float {
    /// The unsigned integer of the same width.
    type Encoding: PrimInt + WrappingAdd + WrappingSub;
    const FRACTION_BITS: usize;
    const EXPONENT_BIAS: f64;

    fn encode(self) -> Self::Encoding;
    fn decode(bits: Self::Encoding) -> Self;
    fn nearest(value: f64) -> Self;
    fn as_f64(self) -> f64;
}

macro_rules! impl_real {
    ($float:ty, $encoding:ty) => {
        impl Real for $float {
            type Encoding = $encoding;
            const FRACTION_BITS: usize = <$float>::MANTISSA_DIGITS as usize - 1;
            const EXPONENT_BIAS: f64 = (<$float>::MAX_EXP - 1) as f64;

            #[inline(always)]
            fn encode(self) -> $encoding {
                self.to_bits()
            }
            #[inline(always)]
            fn decode(bits: $encoding) -> Self {
                Self::from_bits(bits)
            }
            #[inline(always)]
            fn nearest(value: f64) -> Self {
                value as Self
            }
            #[inline(always)]
            fn as_f64(self) -> f64 {
                self.into()
            }
        }
    };
}

impl_real!(f32, u32);
impl_real!(f64, u64);

/// `a * b + c`, with one rounding where the instruction set has FMA and two elsewhere.
#[inline(always)]
pub fn madd<T: Real>(isa: Isa, a: T, b: T, c: T) -> T {
    if isa.fma { a.mul_add(b, c) } else { a * b + c }
}

/// `a * b + c` for a `c` that cancels most of the product, which is not rounded first even without FMA.
#[inline(always)]
pub(super) fn residual<T: Real>(isa: Isa, a: T, b: T, c: T) -> T {
    if isa.fma {
        return a.mul_add(b, c);
    }
    // Dekker's product, from halves whose own products are exact.
    let splitter = by_width::<T>(4097.0, 134_217_729.0);
    let (a_head, b_head) = (a * splitter - (a * splitter - a), b * splitter - (b * splitter - b));
    let (a_tail, b_tail, product) = (a - a_head, b - b_head, a * b);
    (product + c) + (a_head * b_head - product + a_head * b_tail + a_tail * b_head + a_tail * b_tail)
}

#[inline(always)]
pub(super) fn is_single<T: Real>() -> bool {
    size_of::<T>() == size_of::<f32>()
}

#[inline(always)]
pub(super) fn by_width<T: Real>(single: f64, double: f64) -> T {
    T::nearest(if is_single::<T>() { single } else { double })
}

/// The power of two at which neighbouring floats are 1 apart, so that the low bits of the encoding are an integer.
#[inline(always)]
pub(super) fn integer_scale<T: Real>() -> T {
    T::nearest((1u64 << T::FRACTION_BITS) as f64)
}

/// The integer nearest to `x * factor`: as a float, and plus `offset` in the low bits of an encoding.
///
/// Unlike `round` and `as`, this vectorises on every instruction set. The product must be well below 2^22.
#[inline(always)]
pub(super) fn round_product<T: Real>(isa: Isa, x: T, factor: f64, offset: f64) -> (T, T::Encoding) {
    let shift = integer_scale::<T>() * T::nearest(1.5) + T::nearest(offset);
    let shifted = madd(isa, x, T::nearest(factor), shift);
    (shifted - shift, shifted.encode())
}

/// Unlike `min`, keeps a NaN and takes one instruction.
#[inline(always)]
pub(super) fn at_most<T: Real>(x: T, limit: T) -> T {
    if x > limit { limit } else { x }
}

/// Unlike `max`, keeps a NaN and takes one instruction.
#[inline(always)]
pub(super) fn at_least<T: Real>(x: T, limit: T) -> T {
    if x < limit { limit } else { x }
}

/// `x`, or the nearer of `-limit` and `limit` if it lies beyond them.
#[inline(always)]
pub(super) fn within<T: Real>(x: T, limit: T) -> T {
    at_least(at_most(x, limit), -limit)
}

/// `x`, negated if the top bit of `bits` is set.
#[inline(always)]
pub(super) fn flip_sign<T: Real>(x: T, bits: T::Encoding) -> T {
    T::decode(x.encode() ^ (bits & T::neg_zero().encode()))
}

/// A constant to twice the precision of `f64`: the nearest `f64`, and what that leaves out.
#[derive(Clone, Copy)]
pub(super) struct Extended(pub f64, pub f64);

impl Extended {
    pub const LN_2: Extended = Extended(std::f64::consts::LN_2, 2.3190468138462996e-17);
    pub const QUARTER_PI: Extended = Extended(std::f64::consts::FRAC_PI_4, 3.061616997868383e-17);

    /// The nearest `T`, and what that leaves out.
    #[inline(always)]
    pub fn rounded<T: Real>(self) -> (T, T) {
        (T::nearest(self.0), self.minus(T::nearest(self.0)))
    }

    /// A head and a tail. The head is short enough that its product with any exponent of `T` is exact.
    #[inline(always)]
    pub fn split<T: Real>(self) -> (T, T) {
        let exponent_bits = 8 * size_of::<T>() - 1 - T::FRACTION_BITS;
        let head = T::decode(T::nearest(self.0).encode() >> exponent_bits << exponent_bits);
        (head, self.minus(head))
    }

    #[inline(always)]
    pub fn minus<T: Real>(self, head: T) -> T {
        T::nearest(self.0 - head.as_f64() + self.1)
    }
}

/// The coefficients for each width, from the constant term up.
pub(super) struct Polynomial {
    pub single: &'static [f64],
    pub double: &'static [f64],
}

impl Polynomial {
    /// Up to this many terms, one chain of multiply-adds is short enough to overlap with the next element's.
    const CHAIN_TERMS: usize = 7;
    /// And up to this many, two are.
    const TWO_CHAIN_TERMS: usize = 18;

    #[inline(always)]
    pub fn at<T: Real>(&self, isa: Isa, x: T) -> T {
        let terms = if is_single::<T>() { self.single } else { self.double };
        if terms.len() <= Self::CHAIN_TERMS {
            return horner(isa, x, terms, 1);
        }
        // The constant term comes last and alone, so that the sum is rounded only once at its full size.
        let (square, fourth) = (x * x, (x * x) * (x * x));
        let (odd, even) = if terms.len() <= Self::TWO_CHAIN_TERMS {
            (horner(isa, square, &terms[1..], 2), horner(isa, square, &terms[2..], 2))
        } else {
            (
                madd(isa, horner(isa, fourth, &terms[3..], 4), square, horner(isa, fourth, &terms[1..], 4)),
                madd(isa, horner(isa, fourth, &terms[4..], 4), square, horner(isa, fourth, &terms[2..], 4)),
            )
        };
        madd(isa, madd(isa, even, x, odd), x, T::nearest(terms[0]))
    }
}

/// The polynomial whose coefficients are every `step`th of `terms`.
#[inline(always)]
fn horner<T: Real>(isa: Isa, x: T, terms: &[f64], step: usize) -> T {
    let degree = (terms.len() - 1) / step;
    let mut sum = T::nearest(terms[degree * step]);
    for done in 0..degree {
        sum = madd(isa, sum, x, T::nearest(terms[(degree - 1 - done) * step]));
    }
    sum
}

//! The number types of the factorisations.

use std::ops::{Div, Neg};

use num_traits::Num;

use super::super::gemm::GemmElement;
use crate::dtype::{C64, C128, Element, divide};

/// A real or complex number type.
pub trait Field: Element + Num + Neg<Output = Self> {
    type Part: GemmElement + Element + Div<Output = Self::Part>;
    /// An integer as wide as a part.
    type Key: Ord + Copy + Default;
    const PARTS: usize = size_of::<Self>() / size_of::<Self::Part>();
    const IS_COMPLEX: bool = Self::PARTS > 1;

    fn conj(self) -> Self;

    /// A quotient that overflows only if it must.
    fn over(self, divisor: Self) -> Self;

    fn parts(self) -> [Self::Part; 2];

    fn from_parts(parts: [Self::Part; 2]) -> Self;

    /// Sorts as [`Field::size`] does, with NaN as zero. The compiler vectorises a search among integers.
    fn key(self) -> Self::Key;

    #[inline(always)]
    fn of(real: f64) -> Self {
        real.cast()
    }

    #[inline(always)]
    fn re(self) -> f64 {
        self.cast()
    }

    /// The sum of the parts' magnitudes, which serves wherever a size need only be roughly right.
    #[inline(always)]
    fn size(self) -> f64 {
        if Self::IS_COMPLEX { self.cast::<C128>().l1_norm() } else { self.re().abs() }
    }
}

macro_rules! fields {
    ($($type:ty: $part:ty, $key:ty, $conj:expr, $over:expr, $parts:expr, $from_parts:expr;)+) => {$(
        impl Field for $type {
            type Part = $part;
            type Key = $key;

            #[inline(always)]
            fn conj(self) -> Self {
                $conj(&self)
            }

            #[inline(always)]
            fn over(self, divisor: Self) -> Self {
                $over(self, divisor)
            }

            #[inline(always)]
            fn parts(self) -> [$part; 2] {
                $parts(self)
            }

            #[inline(always)]
            fn from_parts([re, im]: [$part; 2]) -> Self {
                $from_parts(re, im)
            }

            #[inline(always)]
            fn key(self) -> $key {
                let [re, im] = self.parts();
                let size = if Self::IS_COMPLEX { re.abs() + im.abs() } else { re.abs() };
                (if size > 0.0 { size } else { 0.0 }).to_bits() as $key
            }
        }
    )+};
}

fields! {
    f32: f32, i32, Clone::clone, Div::div, |x| [x, 0.0], |re, _| re;
    f64: f64, i64, Clone::clone, Div::div, |x| [x, 0.0], |re, _| re;
    C64: f32, i32, C64::conj, divide, |z: C64| [z.re, z.im], C64::new;
    C128: f64, i64, C128::conj, divide, |z: C128| [z.re, z.im], C128::new;
}

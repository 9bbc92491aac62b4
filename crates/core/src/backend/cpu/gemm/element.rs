//! The element types, and the vector that each uses on each instruction set.

use std::ops::{Add, Mul};

#[cfg(target_arch = "aarch64")]
use super::neon::{F32x4, F64x2};
use super::vector::{Portable, Vector};
#[cfg(target_arch = "x86_64")]
use super::x86::{F32x8, F32x16, F64x4, F64x8, I32x8, I64x4};
use crate::formula::simd::Isa;

/// NEON has 32 registers, SSE only 16.
const BASELINE_TILE_VECTORS: usize = if cfg!(target_arch = "aarch64") { 4 } else { 2 };
#[cfg(not(target_arch = "aarch64"))]
type F32x4 = Portable<f32, 4, BASELINE_TILE_VECTORS>;
#[cfg(not(target_arch = "aarch64"))]
type F64x2 = Portable<f64, 2, BASELINE_TILE_VECTORS>;
type I32x4 = Portable<i32, 4, BASELINE_TILE_VECTORS>;
type I64x2 = Portable<i64, 2, BASELINE_TILE_VECTORS>;

/// A type that [`gemm`](super::gemm) multiplies. Integers wrap.
pub trait GemmElement: Copy + Sync + 'static {
    const ZERO: Self;
    const ONE: Self;
    /// Holds the total of a very long sum.
    type Wide: GemmElement;
    type Baseline: Vector<Element = Self>;
    #[cfg(target_arch = "x86_64")]
    type Avx2: Vector<Element = Self>;
    #[cfg(target_arch = "x86_64")]
    type Avx512: Vector<Element = Self>;

    fn plus(self, other: Self) -> Self;
    fn minus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
    /// Fused only where every processor of the architecture can do that.
    fn times_plus(self, factor: Self, addend: Self) -> Self;
    fn widen(self) -> Self::Wide;
    fn narrow(wide: Self::Wide) -> Self;
}

macro_rules! element {
    ($type:ty, $wide:ty, $baseline:ty, $avx2:ty, $avx512:ty, $plus:expr, $times:expr, $fused:expr) => {
        impl GemmElement for $type {
            const ZERO: Self = 0 as Self;
            const ONE: Self = 1 as Self;
            type Wide = $wide;
            type Baseline = $baseline;
            #[cfg(target_arch = "x86_64")]
            type Avx2 = $avx2;
            #[cfg(target_arch = "x86_64")]
            type Avx512 = $avx512;

            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                $plus(self, other)
            }
            #[inline(always)]
            fn minus(self, other: Self) -> Self {
                self.plus(other.times(-Self::ONE))
            }
            #[inline(always)]
            fn times(self, other: Self) -> Self {
                $times(self, other)
            }
            #[inline(always)]
            fn times_plus(self, factor: Self, addend: Self) -> Self {
                if Isa::BASELINE.fma { $fused(self, factor, addend) } else { self.times(factor).plus(addend) }
            }
            #[inline(always)]
            fn widen(self) -> $wide {
                self.into()
            }
            #[inline(always)]
            fn narrow(wide: $wide) -> Self {
                wide as Self
            }
        }
    };
}

element!(f32, f64, F32x4, F32x8, F32x16, f32::add, f32::mul, f32::mul_add);
element!(f64, f64, F64x2, F64x4, F64x8, f64::add, f64::mul, f64::mul_add);
element!(i32, i32, I32x4, I32x8, I32x8, i32::wrapping_add, i32::wrapping_mul, |x: i32, y, z| x.times(y).plus(z));
element!(i64, i64, I64x2, I64x4, I64x4, i64::wrapping_add, i64::wrapping_mul, |x: i64, y, z| x.times(y).plus(z));

//! What the integer kernels need from a SIMD register, a scalar model of one, and AVX2's.

use std::array;

use super::group_scale;
use crate::backend::Packing;
use crate::backend::cpu::gemm::{Portable, Vector};

/// A 32-bit word for each row of a tile. Every method needs its instruction set, and valid memory.
pub trait Words: Copy {
    /// A `float32` for each row. Its `compiled` enables the instructions of both.
    type Floats: Vector<Element = f32>;

    unsafe fn splat(word: i32) -> Self;
    unsafe fn load(from: *const u8) -> Self;
    /// The [`Packing::LEVELS`] of each byte's low half, and of its high half.
    unsafe fn levels(self) -> [Self; 2];
    /// The even bytes as pairs of 16 bits, and the odd ones.
    unsafe fn pairs(self) -> [Self; 2];
    /// Adds the dot product of two signed pairs to each word.
    unsafe fn plus_products(self, a: Self, b: Self) -> Self;
    /// Adds the dot product of four bytes below 128 with four signed ones to each word.
    unsafe fn plus_byte_products(self, a: Self, b: Self) -> Self;
    unsafe fn floats(self) -> Self::Floats;
    /// The scales at the start of a block.
    unsafe fn scales(block: *const u8) -> Self::Floats;
}

#[derive(Clone, Copy)]
#[cfg_attr(target_arch = "aarch64", allow(dead_code))]
pub struct Scalar([i32; Packing::LANES]);

impl Words for Scalar {
    type Floats = Portable<f32, { Packing::LANES }, 2>;

    #[inline(always)]
    unsafe fn splat(word: i32) -> Self {
        Self([word; Packing::LANES])
    }
    #[inline(always)]
    unsafe fn load(from: *const u8) -> Self {
        // SAFETY: the caller's promise.
        Self(unsafe { from.cast::<[[u8; 4]; Packing::LANES]>().read() }.map(i32::from_le_bytes))
    }
    #[inline(never)]
    unsafe fn levels(self) -> [Self; 2] {
        let level = |byte: u8| Packing::LEVELS[usize::from(byte & 15)];
        [0, 4].map(|shift| Self(self.0.map(|word| i32::from_le_bytes((word >> shift).to_le_bytes().map(level)))))
    }
    #[inline(always)]
    unsafe fn pairs(self) -> [Self; 2] {
        [Self(self.0.map(|word| word & 0x00ff_00ff)), Self(self.0.map(|word| word >> 8 & 0x00ff_00ff))]
    }
    #[inline(never)]
    unsafe fn plus_products(self, a: Self, b: Self) -> Self {
        let dot = |a: i32, b: i32| (i32::from(a as i16) * i32::from(b as i16)).wrapping_add((a >> 16) * (b >> 16));
        Self(array::from_fn(|lane| self.0[lane].wrapping_add(dot(a.0[lane], b.0[lane]))))
    }
    #[inline(never)]
    unsafe fn plus_byte_products(self, a: Self, b: Self) -> Self {
        let dot = |a: i32, b: i32| [0, 8, 16, 24].map(|at| i32::from((a >> at) as u8) * i32::from((b >> at) as i8));
        Self(array::from_fn(|lane| dot(a.0[lane], b.0[lane]).into_iter().fold(self.0[lane], i32::wrapping_add)))
    }
    #[inline(always)]
    unsafe fn floats(self) -> Self::Floats {
        // SAFETY: the array has a value for each lane.
        unsafe { Self::Floats::load(self.0.map(|word| word as f32).as_ptr()) }
    }
    #[inline(never)]
    unsafe fn scales(block: *const u8) -> Self::Floats {
        // SAFETY: the caller's promise, and the array has a value for each lane.
        unsafe {
            Self::Floats::load(array::from_fn::<_, { Packing::LANES }, _>(|lane| group_scale(block, lane)).as_ptr())
        }
    }
}

#[cfg(target_arch = "x86_64")]
pub use x86::Avx2;

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;
    use std::mem::transmute;

    use super::{Packing, Words};
    use crate::backend::cpu::gemm::GemmElement;
    use crate::backend::cpu::grouped::{SCALE_BIAS, SCALE_MASK};

    #[derive(Clone, Copy)]
    pub struct Avx2(__m256i);

    impl Words for Avx2 {
        type Floats = <f32 as GemmElement>::Avx2;

        methods! {
            fn splat(word: i32) -> Self = Self(_mm256_set1_epi32(word));
            fn load(from: *const u8) -> Self = Self(_mm256_loadu_si256(from.cast()));
            fn levels(self) -> [Self; 2] = {
                let table = _mm256_broadcastsi128_si256(transmute::<[u8; 16], __m128i>(Packing::LEVELS));
                let (high, mask) = (_mm256_srli_epi16::<4>(self.0), _mm256_set1_epi8(15));
                [
                    Self(_mm256_shuffle_epi8(table, _mm256_and_si256(self.0, mask))),
                    Self(_mm256_shuffle_epi8(table, _mm256_and_si256(high, mask))),
                ]
            };
            fn pairs(self) -> [Self; 2] =
                [Self(_mm256_and_si256(self.0, _mm256_set1_epi16(255))), Self(_mm256_srli_epi16::<8>(self.0))];
            fn plus_products(self, a: Self, b: Self) -> Self =
                Self(in_order(_mm256_add_epi32(self.0, _mm256_madd_epi16(a.0, b.0))));
            fn plus_byte_products(self, a: Self, b: Self) -> Self =
                self.plus_products(Self(_mm256_maddubs_epi16(a.0, b.0)), Self(_mm256_set1_epi16(1)));
            fn floats(self) -> Self::Floats = transmute::<__m256, Self::Floats>(_mm256_cvtepi32_ps(self.0));
            fn scales(block: *const u8) -> Self::Floats = {
                // Each word gets the two bytes that hold its 12 bits, which then move to its top.
                let places = _mm256_setr_epi16(-1, 0x100, -1, 0x201, -1, 0x403, -1, 0x504, -1, 0x706, -1, 0x807, -1, 0xa09, -1, 0xb0a);
                let bytes = _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(_mm_loadu_si128(block.cast())), places);
                let codes = _mm256_srai_epi32::<4>(_mm256_sllv_epi32(bytes, _mm256_setr_epi32(4, 0, 4, 0, 4, 0, 4, 0)));
                let bits = _mm256_and_si256(codes, _mm256_set1_epi32(SCALE_MASK as i32));
                transmute::<__m256i, Self::Floats>(_mm256_or_si256(bits, _mm256_set1_epi32(SCALE_BIAS as i32)))
            };
        }
    }

    /// Keeps the compiler from regrouping integer sums, for which it would spill their terms.
    #[inline]
    #[target_feature(enable = "avx2")]
    fn in_order(mut sums: __m256i) -> __m256i {
        // SAFETY: there are no instructions.
        unsafe { std::arch::asm!("/* {0} */", inout(ymm_reg) sums, options(pure, nomem, nostack, preserves_flags)) };
        sums
    }
}

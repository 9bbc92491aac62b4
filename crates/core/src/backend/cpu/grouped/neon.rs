//! [`Words`] as two NEON registers.

use std::arch::aarch64::*;
use std::arch::asm;
use std::array::from_fn;
use std::mem::transmute;

use super::lanes::Words;
use super::{SCALE_BIAS, SCALE_MASK};
use crate::backend::Packing;
use crate::backend::cpu::gemm::Portable;

/// With `DOTS`, its instruction set includes the extension `dotprod`.
#[derive(Clone, Copy)]
pub struct Neon<const DOTS: bool>([int32x4_t; 2]);

impl<const DOTS: bool> Words for Neon<DOTS> {
    type Floats = Portable<f32, { Packing::LANES }, 2>;

    methods! {
        fn splat(word: i32) -> Self = Self([vdupq_n_s32(word); 2]);
        fn load(from: *const u8) -> Self = Self(from_fn(|half| vreinterpretq_s32_u8(vld1q_u8(from.add(16 * half)))));
        fn levels(self) -> [Self; 2] = {
            let level = |codes| vreinterpretq_s32_u8(vqtbl1q_u8(vld1q_u8(Packing::LEVELS.as_ptr()), codes));
            let bytes = self.0.map(|words| vreinterpretq_u8_s32(words));
            [Self(bytes.map(|x| level(vandq_u8(x, vdupq_n_u8(15))))), Self(bytes.map(|x| level(vshrq_n_u8::<4>(x))))]
        };
        fn pairs(self) -> [Self; 2] = [
            Self(self.0.map(|words| vandq_s32(words, vdupq_n_s32(0x00ff_00ff)))),
            Self(self.0.map(|words| vreinterpretq_s32_u16(vshrq_n_u16::<8>(vreinterpretq_u16_s32(words))))),
        ];
        fn plus_products(self, a: Self, b: Self) -> Self = Self(from_fn(|half| {
            let (a, b) = (vreinterpretq_s16_s32(a.0[half]), vreinterpretq_s16_s32(b.0[half]));
            vaddq_s32(self.0[half], vpaddq_s32(vmull_s16(vget_low_s16(a), vget_low_s16(b)), vmull_high_s16(a, b)))
        }));
        fn plus_byte_products(self, a: Self, b: Self) -> Self = Self(from_fn(|half| {
            let (mut sums, a, b) = (self.0[half], vreinterpretq_s8_s32(a.0[half]), vreinterpretq_s8_s32(b.0[half]));
            if !DOTS {
                // Two products fit 16 bits, since `a` is not negative.
                return vpadalq_s16(sums, vpaddq_s16(vmull_s8(vget_low_s8(a), vget_low_s8(b)), vmull_high_s8(a, b)));
            }
            asm!(
                ".arch_extension dotprod", "sdot {0:v}.4s, {1:v}.16b, {2:v}.16b",
                inout(vreg) sums, in(vreg) a, in(vreg) b, options(pure, nomem, nostack, preserves_flags),
            );
            sums
        }));
        fn floats(self) -> Self::Floats = transmute::<[float32x4_t; 2], Self::Floats>(self.0.map(|x| vcvtq_f32_s32(x)));
        fn scales(block: *const u8) -> Self::Floats = transmute::<[uint32x4_t; 2], Self::Floats>([0u8, 6].map(|first| {
            // Each word gets the two bytes that hold its 12 bits, which then move to its top.
            let places = [0, 1, 3, 4].map(|at| [255, 255, first + at, first + at + 1]);
            let bytes = vreinterpretq_s32_u8(vqtbl1q_u8(vld1q_u8(block), vld1q_u8(places.as_ptr().cast())));
            let codes = vreinterpretq_u32_s32(vshrq_n_s32::<4>(vshlq_s32(bytes, vld1q_s32([4, 0, 4, 0].as_ptr()))));
            vorrq_u32(vandq_u32(codes, vdupq_n_u32(SCALE_MASK)), vdupq_n_u32(SCALE_BIAS))
        }));
    }
}

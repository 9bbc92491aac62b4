//! Conversions of `float16` with NEON. Rust has no stable intrinsics for them.

use std::arch::aarch64::*;
use std::arch::asm;

use super::{DType, Inputs, Kernel};
use crate::dtype::f16;

pub fn kernel(from: DType, to: DType) -> Option<Kernel> {
    match (from, to) {
        (DType::F16, DType::F32) => Some(Kernel::of_loop(widen, &[DType::F16], to)),
        (DType::F32, DType::F16) => Some(Kernel::of_loop(narrow, &[DType::F32], to)),
        _ => None,
    }
}

#[inline(always)]
pub fn widened_halves(halves: uint16x8_t) -> [float32x4_t; 2] {
    let (low, high);
    // SAFETY: every aarch64 processor has these instructions, which touch only their registers.
    unsafe {
        asm!(
            "fcvtl {0:v}.4s, {2:v}.4h", "fcvtl2 {1:v}.4s, {2:v}.8h",
            out(vreg) low, out(vreg) high, in(vreg) halves, options(pure, nomem, nostack),
        )
    };
    [low, high]
}

unsafe fn widen(out: *mut u8, inputs: Inputs, len: usize) {
    let (out, input) = (out.cast::<f32>(), inputs[0].cast::<f16>());
    // SAFETY: both hold `len` elements.
    unsafe {
        for i in (0..len / 8).map(|block| 8 * block) {
            let [low, high] = widened_halves(vld1q_u16(input.add(i).cast()));
            vst1q_f32_x2(out.add(i), float32x4x2_t(low, high));
        }
        (len / 8 * 8..len).for_each(|i| out.add(i).write(input.add(i).read().to_f32()));
    }
}

unsafe fn narrow(out: *mut u8, inputs: Inputs, len: usize) {
    let (out, input) = (out.cast::<f16>(), inputs[0].cast::<f32>());
    // SAFETY: both hold `len` elements, and the instructions are as in `widened_halves`.
    unsafe {
        for i in (0..len / 8).map(|block| 8 * block) {
            let (low, high) = (vld1q_f32(input.add(i)), vld1q_f32(input.add(i + 4)));
            let halves: uint16x8_t;
            asm!(
                "fcvtn {0:v}.4h, {1:v}.4s", "fcvtn2 {0:v}.8h, {2:v}.4s",
                out(vreg) halves, in(vreg) low, in(vreg) high, options(pure, nomem, nostack),
            );
            vst1q_u16(out.add(i).cast(), halves);
        }
        (len / 8 * 8..len).for_each(|i| out.add(i).write(f16::from_f32(input.add(i).read())));
    }
}

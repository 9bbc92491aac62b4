//! Conversions of half precision with AVX2 and AVX-512.

use std::arch::x86_64::*;

use super::{DType, Inputs, Kernel, round_to_bf16, widen_bf16};
use crate::backend::cpu::gemm::prefetch;
use crate::dtype::{bf16, f16};
use crate::formula::simd::Level;

/// In elements: the next tile, which memory can deliver while this one is worked on.
const AHEAD: usize = 2048;

pub fn kernel(from: DType, to: DType) -> Option<Kernel> {
    match (from, to) {
        _ if Level::current() < Level::Avx2 => None,
        (DType::BF16, DType::F32) => Some(Kernel::of_loop(widen_brain, &[DType::BF16], to)),
        (DType::F32, DType::BF16) if Level::current() == Level::Avx2 => {
            Some(Kernel::of_loop(narrow_brain, &[DType::F32], to))
        }
        (DType::F16, DType::F32) => Some(Kernel::of_loop(widen, &[DType::F16], to)),
        (DType::F32, DType::F16) => {
            let run = if Level::current() == Level::Avx512 { narrow_by_lines } else { narrow };
            Some(Kernel::of_loop(run, &[DType::F32], to))
        }
        _ => None,
    }
}

#[target_feature(enable = "avx2")]
unsafe fn widen_brain(out: *mut u8, inputs: Inputs, len: usize) {
    let (out, input) = (out.cast::<f32>(), inputs[0].cast::<bf16>());
    // SAFETY: both hold `len` elements.
    unsafe {
        for start in (0..len / 32).map(|block| 32 * block) {
            prefetch(input.wrapping_add(start + AHEAD));
            for i in [0, 8, 16, 24].map(|offset| start + offset) {
                let words = _mm256_cvtepu16_epi32(_mm_loadu_si128(input.add(i).cast()));
                _mm256_storeu_si256(out.add(i).cast(), _mm256_slli_epi32::<16>(words));
            }
        }
        (len / 32 * 32..len).for_each(|i| out.add(i).write(widen_bf16(input.add(i).read())));
    }
}

/// [`round_to_bf16`], with one shuffle for two vectors where the compiler takes four.
#[target_feature(enable = "avx2")]
unsafe fn narrow_brain(out: *mut u8, inputs: Inputs, len: usize) {
    let (out, input) = (out.cast::<bf16>(), inputs[0].cast::<f32>());
    let round = |values: __m256| {
        let bits = _mm256_castps_si256(values);
        let odd = _mm256_and_si256(_mm256_srli_epi32::<16>(bits), _mm256_set1_epi32(1));
        let rounded = _mm256_add_epi32(_mm256_add_epi32(bits, _mm256_set1_epi32(0x7fff)), odd);
        let is_nan = _mm256_castps_si256(_mm256_cmp_ps::<_CMP_UNORD_Q>(values, values));
        let quiet = _mm256_or_si256(bits, _mm256_set1_epi32(1 << 22));
        _mm256_srli_epi32::<16>(_mm256_blendv_epi8(rounded, quiet, is_nan))
    };
    // SAFETY: both hold `len` elements.
    unsafe {
        for i in (0..len / 16).map(|block| 16 * block) {
            prefetch(out.wrapping_add(i + AHEAD));
            let (low, high) = (round(_mm256_loadu_ps(input.add(i))), round(_mm256_loadu_ps(input.add(i + 8))));
            let halves = _mm256_permute4x64_epi64::<0b11_01_10_00>(_mm256_packus_epi32(low, high));
            _mm256_storeu_si256(out.add(i).cast(), halves);
        }
        (len / 16 * 16..len).for_each(|i| out.add(i).write(round_to_bf16(input.add(i).read())));
    }
}

#[target_feature(enable = "avx,f16c")]
unsafe fn widen(out: *mut u8, inputs: Inputs, len: usize) {
    let (out, input) = (out.cast::<f32>(), inputs[0].cast::<f16>());
    // SAFETY: both hold `len` elements.
    unsafe {
        for i in (0..len / 8).map(|block| 8 * block) {
            _mm256_storeu_ps(out.add(i), _mm256_cvtph_ps(_mm_loadu_si128(input.add(i).cast())));
        }
        (len / 8 * 8..len).for_each(|i| out.add(i).write(input.add(i).read().to_f32()));
    }
}

#[target_feature(enable = "avx512f")]
unsafe fn narrow_by_lines(out: *mut u8, mut inputs: Inputs, len: usize) {
    let (out, input, whole) = (out.cast::<f16>(), inputs[0].cast::<f32>(), len / 16 * 16);
    // SAFETY: both hold `len` elements.
    unsafe {
        for i in (0..len / 16).map(|block| 16 * block) {
            let halves = _mm512_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(_mm512_loadu_ps(input.add(i)));
            _mm256_storeu_si256(out.add(i).cast(), halves);
        }
        inputs[0] = input.add(whole).cast();
        narrow(out.add(whole).cast(), inputs, len - whole);
    }
}

#[target_feature(enable = "avx,f16c")]
unsafe fn narrow(out: *mut u8, inputs: Inputs, len: usize) {
    let (out, input) = (out.cast::<f16>(), inputs[0].cast::<f32>());
    // SAFETY: both hold `len` elements.
    unsafe {
        let halves = |i: usize| _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(_mm256_loadu_ps(input.add(i)));
        for i in (0..len / 16).map(|block| 16 * block) {
            prefetch(out.wrapping_add(i + AHEAD));
            _mm256_storeu_si256(out.add(i).cast(), _mm256_set_m128i(halves(i + 8), halves(i)));
        }
        if len % 16 >= 8 {
            _mm_storeu_si128(out.add(len / 16 * 16).cast(), halves(len / 16 * 16));
        }
        (len / 8 * 8..len).for_each(|i| out.add(i).write(f16::from_f32(input.add(i).read())));
    }
}

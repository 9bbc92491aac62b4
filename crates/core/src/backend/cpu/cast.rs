//! The conversion loops, which exist once and serve every kernel.

use crate::dtype::{Bool, DType, Element, bf16, with_element};
use crate::formula::kernel::{Inputs, Kernel};
use crate::formula::simd::{Level, vectorised};
use crate::formula::vmath::Real;
use crate::formula::{round_to_bf16, widen_bf16};

pub fn kernel(from: DType, to: DType) -> Kernel {
    if from == to {
        return with_element!(from, T => Kernel::of_loop(copy::<T>, &[T::DTYPE], to));
    }
    #[cfg(target_arch = "x86_64")]
    if let Some(kernel) = x86::kernel(from, to) {
        return kernel;
    }
    match (from, to) {
        (DType::BF16, DType::F32) => Kernel::new::<f32, _, _, _>(|_, (x,): (bf16,)| widen_bf16(x)),
        (DType::F32, DType::BF16) => Kernel::new::<f32, _, _, _>(|_, (x,): (f32,)| round_to_bf16(x)),
        (DType::F32, DType::F64) => tuned::<f32, f64>(),
        (DType::F64, DType::F32) => tuned::<f64, f32>(),
        (DType::I64, DType::F32) => tuned::<i64, f32>(),
        (DType::Bool, DType::F32) => tuned::<Bool, f32>(),
        (DType::Bool, DType::I64) => tuned::<Bool, i64>(),
        (DType::U8, DType::F32) => tuned::<u8, f32>(),
        (DType::F32, DType::Bool) => tuned::<f32, Bool>(),
        (DType::F64, DType::Bool) => tuned::<f64, Bool>(),
        (DType::I64, DType::Bool) => tuned::<i64, Bool>(),
        (DType::I64, DType::I32) => tuned::<i64, i32>(),
        (DType::F32, _) if to.is_integer() => {
            with_element!(to, D: Integer => truncating::<f32, D>()).expect("it is one")
        }
        (DType::F64, _) if to.is_integer() => {
            with_element!(to, D: Integer => truncating::<f64, D>()).expect("it is one")
        }
        _ => with_element!(from, S => with_element!(to, D => rare::<S, D>())),
    }
}

const fn is_narrow_float(dtype: DType) -> bool {
    dtype.is_float8() || matches!(dtype, DType::F16 | DType::BF16)
}

/// A cast that saturates does not vectorise, but within the range of `i32` none is needed.
fn truncating<S: Element + Real, D: Element>() -> Kernel {
    #[inline(always)]
    fn is_short<S: Real>(x: S) -> bool {
        x.abs() < S::nearest(i32::MAX.into())
    }
    Kernel::screened::<f32, (S,), D, _, _, _>(
        #[inline(always)]
        |_, (x,)| {
            let short = if is_short(x) { x } else { S::zero() };
            // SAFETY: it is finite, and in range.
            let whole: i32 = unsafe {
                match S::DTYPE {
                    DType::F32 => Element::cast::<f32>(short).to_int_unchecked(),
                    _ => short.as_f64().to_int_unchecked(),
                }
            };
            whole.cast()
        },
        #[inline(always)]
        |_, (x,)| !is_short(x),
        |(x,)| Element::cast(x),
    )
}

fn rare<S: Element, D: Element>() -> Kernel {
    if const {
        let has_single = matches!(S::DTYPE, DType::F32) || matches!(D::DTYPE, DType::F32);
        (is_narrow_float(S::DTYPE) || is_narrow_float(D::DTYPE)) && !has_single
    } {
        // SAFETY: a kernel's caller provides `len` elements of each of its dtypes.
        let run = |out, inputs, len| unsafe { through_single([S::DTYPE, D::DTYPE], out, inputs, len) };
        Kernel::of_loop(run, const { &[S::DTYPE] }, D::DTYPE)
    } else {
        // `u8` selects the baseline alone.
        Kernel::new::<u8, _, _, _>(|_, (x,): (S,)| x.cast::<D>())
    }
}

/// Spares the narrow floats a loop for every other.
///
/// # Safety
/// The first input holds `len` elements of `from`, and `out` as many of `to`.
#[inline(never)]
unsafe fn through_single([from, to]: [DType; 2], out: *mut u8, inputs: Inputs, len: usize) {
    const TILE: usize = 512;
    let (widen, narrow) = (kernel(from, DType::F32), kernel(DType::F32, to));
    let (mut tile, mut sources) = (std::mem::MaybeUninit::<[f32; TILE]>::uninit(), inputs);
    let tile = tile.as_mut_ptr().cast::<u8>();
    for start in (0..len).step_by(TILE) {
        let count = TILE.min(len - start);
        // SAFETY: `count` elements fit the tile, and follow `start` in both operands.
        unsafe {
            sources[0] = inputs[0].add(start * from.size());
            (widen.run)(tile, sources, count);
            sources[0] = tile;
            (narrow.run)(out.add(start * to.size()), sources, count);
        }
    }
}

fn tuned<S: Element, D: Element>() -> Kernel {
    Kernel::new::<f32, _, _, _>(|_, (x,): (S,)| x.cast::<D>())
}

unsafe fn copy<T>(out: *mut u8, inputs: Inputs, len: usize) {
    // SAFETY: both hold `len` elements.
    unsafe { copy_bytes(out, inputs[0], len * size_of::<T>()) }
}

/// The C library turns to `rep movsb` from a few kilobytes, which within the caches is slower than a vector loop.
///
/// # Safety
/// Both hold `len` bytes, and are the same or apart.
#[inline]
pub(super) unsafe fn copy_bytes(to: *mut u8, from: *const u8, len: usize) {
    const LINE: usize = 64;
    // SAFETY: the caller's promise.
    unsafe {
        if len < 2 << 10 || Level::current() == Level::Baseline {
            return to.copy_from(from, len);
        }
        // Hidden from the compiler, which would otherwise call the library after all.
        let zero = std::hint::black_box(0u8);
        vectorised(
            #[inline(always)]
            move |_| {
                let copy_line = |at: usize| {
                    let mut line = from.add(at).cast::<[u8; LINE]>().read();
                    line.iter_mut().for_each(|byte| *byte ^= zero);
                    to.add(at).cast::<[u8; LINE]>().write(line)
                };
                let mut at = to.align_offset(LINE);
                copy_line(0);
                while at + LINE < len {
                    copy_line(at);
                    at += LINE;
                }
                copy_line(len - LINE);
            },
        )
    }
}

#[cfg(target_arch = "x86_64")]
mod x86 {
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
}

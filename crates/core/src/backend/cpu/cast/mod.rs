//! The conversion loops, which exist once and serve every kernel.

#[cfg(target_arch = "aarch64")]
pub mod neon;
#[cfg(target_arch = "x86_64")]
mod x86;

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
    #[cfg(target_arch = "aarch64")]
    if let Some(kernel) = neon::kernel(from, to) {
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

//! Writes a result that no cache could keep straight to memory, which saves reading the lines that it replaces.

use std::arch::x86_64::{__m128i, _mm_sfence, _mm_stream_si128};
use std::mem::MaybeUninit;

use crate::formula::kernel::{Inputs, Kernel};

pub const FROM_BYTES: usize = 32 << 20;
/// Short, so that reading and writing overlap.
const STAGED_VECTORS: usize = 32;

/// # Safety
/// As for the kernel's own loop, and `out` is aligned to 16 bytes.
pub unsafe fn run(kernel: &Kernel, mut out: *mut u8, mut inputs: Inputs, len: usize) {
    let mut stage = MaybeUninit::<[__m128i; STAGED_VECTORS]>::uninit();
    let step = size_of_val(&stage) / kernel.output.size();
    // SAFETY: the steps and the rest cover `len` elements, and the kernel fills the stage before it is read. The fence
    // orders the stores before any other access.
    unsafe {
        for _ in 0..len / step {
            (kernel.run)(stage.as_mut_ptr().cast(), inputs, step);
            for &vector in stage.assume_init_ref() {
                _mm_stream_si128(out.cast(), vector);
                out = out.add(size_of_val(&vector));
            }
            inputs.iter_mut().zip(kernel.inputs).for_each(|(input, dtype)| *input = input.add(step * dtype.size()));
        }
        _mm_sfence();
        (kernel.run)(out, inputs, len % step)
    }
}

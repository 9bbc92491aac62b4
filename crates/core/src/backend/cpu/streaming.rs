//! Writes a result that no cache could keep straight to memory, which saves reading the lines that it replaces.

use std::arch::x86_64::{__m128i, _mm_sfence, _mm_stream_si128};
use std::mem::MaybeUninit;

use crate::formula::kernel::{Inputs, Kernel, MAX_INPUTS};

/// Short, so that reading and writing overlap.
const STAGED_VECTORS: usize = 32;

/// Whether a call that writes and reads this many bytes would push most of its result out of the caches.
pub fn pays(written: usize, read: usize) -> bool {
    written >= 32 << 20 || written >= 8 << 20 && written.saturating_add(read) >= 72 << 20
}

/// Orders this thread's streamed stores before any other access.
pub fn fence() {
    // SAFETY: SSE is part of x86-64.
    unsafe { _mm_sfence() }
}

/// # Safety
/// As for the kernel's own loop, and `out` is aligned to 16 bytes. A [`fence`] must follow before the result is used.
#[allow(clippy::needless_range_loop)] // only plain loops are sure to be inlined
pub unsafe fn run(kernel: &Kernel, mut out: *mut u8, mut inputs: Inputs, len: usize) {
    let mut stage = MaybeUninit::<[__m128i; STAGED_VECTORS]>::uninit();
    let step = size_of_val(&stage) / kernel.output.size();
    let mut strides = [0; MAX_INPUTS];
    for i in 0..kernel.inputs.len() {
        strides[i] = step * kernel.inputs[i].size();
    }
    // SAFETY: the steps and the rest cover `len` elements, and the kernel fills the stage before it is read.
    unsafe {
        for _ in 0..len / step {
            (kernel.run)(stage.as_mut_ptr().cast(), inputs, step);
            for &vector in stage.assume_init_ref() {
                _mm_stream_si128(out.cast(), vector);
                out = out.add(size_of_val(&vector));
            }
            for i in 0..kernel.inputs.len() {
                inputs[i] = inputs[i].add(strides[i]);
            }
        }
        (kernel.run)(out, inputs, len % step)
    }
}

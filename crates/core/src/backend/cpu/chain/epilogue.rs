//! Runs a pointwise chain on each part of a product or a convolution, as soon as that is finished and still in the cache.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::{Script, Tiling, Worker};
use crate::backend::chain::{Chain, Memory};
use crate::backend::cpu::{conv, product};
use crate::backend::{Call, Primitive};
use crate::error::Result;

/// A pointwise chain that [follows](Chain::follows) the `result` of a call, and writes over nothing else that it or the
/// call reads.
pub struct Epilogue<'a> {
    chain: &'a Chain,
    memory: Memory<'a>,
    result: usize,
    is_taken: AtomicBool,
}

/// An epilogue that is ready for rectangles of the result.
pub struct Finisher {
    tiling: Tiling,
    script: Script,
    /// The result's address, and the size of its elements.
    start: usize,
    size: usize,
}

/// Runs a call, and tells whether its kernel ran the chain too.
///
/// # Safety
/// The chain is as [`Epilogue`] describes, and the memory as for [`run`](super::run).
pub unsafe fn execute_with(call: &Call, chain: &Chain, memory: Memory, result: usize) -> Result<bool> {
    let epilogue = Epilogue { chain, memory, result, is_taken: false.into() };
    match call.op {
        Primitive::Gemm { alpha, .. } => product::product_then(
            [call.writes[0], call.read(0), call.read(1)],
            call.optional(2),
            alpha,
            Some(&epilogue),
        ),
        Primitive::Convolve { convolution, unknown } => {
            conv::convolve(convolution, unknown, call.by_role(unknown), call.optional(2), Some(&epilogue))
        }
        _ => unreachable!("only products and convolutions have epilogues"),
    }?;
    Ok(epilogue.is_taken.into_inner())
}

impl Epilogue<'_> {
    /// For a kernel that sees the result as rows of `width` elements. If there is one, the kernel must pass it every
    /// element once.
    pub fn take(&self, width: usize) -> Option<Finisher> {
        let mut sizes = self.chain.loops();
        if width < 8 || !sizes[0].is_multiple_of(width) {
            return None;
        } else if sizes[0] > width {
            sizes.insert(1, sizes[0] / width);
            sizes[0] = width;
        }
        let tiling = Tiling::new(self.chain, sizes);
        let script = Script::new(self.chain, &tiling, self.memory, Some(self.result)).ok()?;
        let result = self.memory.of(self.result);
        self.is_taken.store(true, Relaxed);
        Some(Finisher { start: result.address(), size: result.len() / tiling.total(), tiling, script })
    }
}

impl Finisher {
    pub fn width(&self) -> usize {
        self.tiling.sizes[0]
    }

    /// Gives one thread a function of a rectangle's first element, its width and its height.
    ///
    /// # Safety
    /// Each rectangle that it is given lies in the result, is finished, and is that thread's.
    pub unsafe fn worker(&self) -> impl FnMut(*const u8, usize, usize) {
        // SAFETY: the epilogue's memory outlives its call.
        let mut worker = unsafe { Worker::new(&self.tiling, &self.script) };
        move |first, width, height| {
            let index = (first.addr() - self.start) / self.size;
            let (row, column) = (index / self.width(), index % self.width());
            assert!(column + width <= self.width() && (row + height) * self.width() <= self.tiling.total());
            // SAFETY: the caller's promise.
            unsafe { worker.run_rectangle(column..column + width, row..row + height, false) }
        }
    }
}

//! Runs a pointwise chain on each part of a product or a convolution, as soon as that is finished and still in the cache.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::{Script, Tail, Tiling, Worker};
use crate::backend::chain::{Chain, Memory};
use crate::backend::cpu::gemm::Vector;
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
    /// The same in one loop, for rectangles of whole vectors.
    tail: Option<Tail>,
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
    /// For a kernel that sees the result as rows of `width` channels, and may yet give up.
    pub fn tail(&self, width: usize) -> Option<Tail> {
        Tail::of(self.chain, self.memory, self.result, width)
    }

    /// Says that the kernel applies the chain to every element.
    pub fn mark_taken(&self) {
        self.is_taken.store(true, Relaxed);
    }

    /// If there is one, the kernel must apply it to every element.
    pub fn take_tail(&self, width: usize) -> Option<Tail> {
        self.tail(width).inspect(|_| self.mark_taken())
    }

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
        self.mark_taken();
        let (start, size) = (result.address(), result.len() / tiling.total());
        Some(Finisher { start, size, tiling, script, tail: self.tail(width) })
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
        fn lanes<V: Vector>() -> usize {
            V::LANES
        }
        let mut worker = None;
        move |first, width, height| {
            let index = (first.addr() - self.start) / self.size;
            let (row, column) = (index / self.width(), index % self.width());
            assert!(column + width <= self.width() && (row + height) * self.width() <= self.tiling.total());
            // SAFETY: the caller's promise; the epilogue's memory outlives its call.
            unsafe {
                if let Some(tail) = self.tail.filter(|_| width.is_multiple_of(with_vector!(f32, lanes()))) {
                    let rows = (first.cast_mut().cast(), self.width());
                    return with_vector!(f32, Tail::apply_in_place(&tail, rows, [row, column], [width, height]));
                }
                let worker = worker.get_or_insert_with(|| Worker::new(&self.tiling, &self.script));
                worker.run_rectangle(column..column + width, row..row + height, false)
            }
        }
    }
}
